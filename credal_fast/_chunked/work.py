"""Work on chunks of rows, whose results are added up in a fixed order: here one piece after another, or on Dask."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credal_fast._arrays.spans import Report, reports

Parts: TypeAlias = dict[int, NDArray[Any]]
"""Pieces of a result, by their place in it. Pieces with the same place add up."""


class Chunk(NamedTuple):
    """Rows that are not read yet: `finish(source[rows])`."""

    source: Any
    rows: slice | NDArray[Any]
    finish: Callable[[Any], NDArray[Any]]

    def read(self) -> NDArray[Any]:
        return self.finish(self.source[self.rows])


class Work(NamedTuple):
    """`function(report, *arguments)`, with each `Chunk` among the arguments read first. It must pickle."""

    function: Callable[..., Parts]
    arguments: tuple[Any, ...]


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
    """Holds the chunks of one piece of work at a time, and keeps those that the next one needs too."""
    total: Parts = {}
    held: dict[int, tuple[Chunk, NDArray[Any]]] = {}
    for step, work in zip(reports(report, shares), works, strict=True):
        chunks = {id(argument): argument for argument in work.arguments if isinstance(argument, Chunk)}
        held = {key: entry for key, entry in held.items() if key in chunks}
        held |= {key: (chunk, chunk.read()) for key, chunk in chunks.items() if key not in held}
        result = work.function(step, *(held[id(a)][1] if isinstance(a, Chunk) else a for a in work.arguments))
        total |= added({place: total[place] for place in result if place in total}, result)
    return total
