"""Work on panels of rows, whose results are added up in a fixed order: here one piece after another, or on Dask."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Report: TypeAlias = Callable[[float], None] | None
Parts: TypeAlias = dict[int, NDArray[Any]]
"""Pieces of a result, by their place in it. Pieces with the same place add up."""


class Panel(NamedTuple):
    """Rows that are not read yet: `finish(source[rows])`."""

    source: Any
    rows: slice | NDArray[Any]
    finish: Callable[[Any], NDArray[Any]]

    def read(self) -> NDArray[Any]:
        return self.finish(self.source[self.rows])


class Work(NamedTuple):
    """`function(report, *arguments)`, with each `Panel` among the arguments read first. It must pickle."""

    function: Callable[..., Parts]
    arguments: tuple[Any, ...]


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def span_pairs(rows: list[slice], columns: list[slice] | None) -> list[tuple[slice, slice]]:
    """Every pair, row by row. Without `columns`, the pairs of `rows` on and above the diagonal."""
    return [(own, other) for index, own in enumerate(rows) for other in (rows[index:] if columns is None else columns)]


def reports(report: Report, shares: Sequence[float]) -> Iterator[Report]:
    """A report for each step, within its share. A step is reported as it ends, since a short one reports nothing."""
    total, done = sum(shares), 0.0
    for share in shares:
        if report is None:
            yield None
            continue
        yield lambda part, start=done, size=share: report((start + part * size) / total)  # type: ignore[misc]
        done += share
        report(done / total)


def added(*results: Parts) -> Parts:
    total: Parts = {}
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the total
        for result in results:
            for place, part in result.items():
                total[place] = total[place] + part if place in total else part
    return total


def joined(parts: Parts) -> NDArray[Any]:
    return np.concatenate([parts[place] for place in sorted(parts)])


def run_here(works: Iterable[Work], shares: Sequence[float], report: Report) -> Parts:
    """Holds the panels of one piece of work at a time, and keeps those that the next one needs too."""
    total: Parts = {}
    held: dict[int, tuple[Panel, NDArray[Any]]] = {}
    for step, work in zip(reports(report, shares), works, strict=True):
        panels = {id(argument): argument for argument in work.arguments if isinstance(argument, Panel)}
        held = {key: entry for key, entry in held.items() if key in panels}
        held |= {key: (panel, panel.read()) for key, panel in panels.items() if key not in held}
        result = work.function(step, *(held[id(a)][1] if isinstance(a, Panel) else a for a in work.arguments))
        total |= added({place: total[place] for place in result if place in total}, result)
    return total
