"""The four pictures of a run. Needs Matplotlib."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from bench.sweep import table
from bench.sweep.growth import Record
from bench.sweep.plan import BACKENDS, PEERS
from credal_fast._atomic import atomic_write
from credal_fast._mmd.mmd import ESTIMATORS

_COLOURS = {name: f"C{index}" for index, name in enumerate((*BACKENDS, *PEERS))}
_MARKERS = "os^vDPX"
# A logarithmic axis has no zero, and the system counts pages in batches of about this size.
_SMALLEST_MEGABYTES = 0.1


def draw(report: Record, folder: Path) -> list[str]:
    """Write each picture that has something to show, and return their names."""
    timed = [result for result in report["results"] if result["status"] == "ok"]
    figures = {
        "time.png": _against_rows(timed, lambda r: r["seconds"], "seconds"),
        "peak.png": _share_of_peak([r for r in timed if r["share_of_peak"] is not None]),
        "memory.png": _against_rows(
            [r for r in timed if r["peak_bytes"] is not None],
            lambda r: max(r["peak_bytes"] / 1e6, _SMALLEST_MEGABYTES),
            f"peak MB beyond the input (at least {_SMALLEST_MEGABYTES})",
        ),
        "error.png": _error([r for r in timed if r["draws"]]),
    }
    drawn = {name: figure for name, figure in figures.items() if figure.axes}
    for name, figure in drawn.items():
        entries = {text: line for ax in figure.axes for line, text in zip(*ax.get_legend_handles_labels(), strict=True)}
        figure.legend([entries[text] for text in sorted(entries)], sorted(entries), loc="outside right center")
        figure.suptitle(table.machine(report), fontsize="medium")
        with atomic_write(folder / name) as stream:
            figure.savefig(stream, format="png", dpi=120)
    return list(drawn)


def _groups(results: Iterable[Record], key: Callable[[Record], str]) -> dict[str, list[Record]]:
    """Each group in order of rows."""
    groups: dict[str, list[Record]] = {}
    for result in sorted(results, key=lambda r: r["rows"]):
        groups.setdefault(key(result), []).append(result)
    return dict(sorted(groups.items()))


def _grid_of_axes(titles: Iterable[str], x_label: str, y_label: str) -> tuple[Figure, list[Any]]:
    titles = list(titles)
    across = max(1, math.ceil(math.sqrt(len(titles))))
    down = max(1, math.ceil(len(titles) / across))
    figure = Figure(figsize=(4.6 * across + 2.8, 3.8 * down + 0.4), layout="constrained")
    for index, title in enumerate(titles, 1):
        ax = figure.add_subplot(down, across, index, title=title, xlabel=x_label, ylabel=y_label)
        ax.set(xscale="log", yscale="log")
        ax.grid(alpha=0.3)
    return figure, figure.axes


def _style(result: Record, results: list[Record]) -> dict[str, Any]:
    threads = sorted({r["threads"] for r in results}, reverse=True)
    return {
        "label": table.contender(result),
        "color": _COLOURS[result["contender"]],
        "linestyle": "-" if result["contender"] in BACKENDS else "--",
        "marker": _MARKERS[threads.index(result["threads"]) % len(_MARKERS)],
    }


def _tick(ax: Any, values: set[int]) -> None:
    """Mark the sizes that ran, leaving out those that would crowd the one before."""
    ticks, room = [min(values)], (max(values) / min(values)) ** (1 / 10)
    for value in sorted(values):
        if value > ticks[-1] * room:
            ticks.append(value)
    ax.set_xticks(ticks, map(EngFormatter(sep=""), ticks))
    ax.set_xticks([], minor=True)
    ax.set_xlim(min(values) / 1.3, max(values) * 1.3)


def _against_rows(results: list[Record], measure: Callable[[Record], float], label: str) -> Figure:
    """A plot for each problem that ran at several sizes or, if none did, for each problem."""
    problems = _groups(results, table.problem)
    problems = {name: group for name, group in problems.items() if group[0]["rows"] < group[-1]["rows"]} or problems
    figure, axes = _grid_of_axes(problems, "rows in each sample", label)
    for ax, group in zip(axes, problems.values(), strict=True):
        for series in _groups(group, table.contender).values():
            ax.plot([r["rows"] for r in series], [measure(r) for r in series], **_style(series[0], results))
        _tick(ax, {r["rows"] for r in group})
    return figure


def _share_of_peak(results: list[Record]) -> Figure:
    groups = _groups(results, lambda r: f"{r['estimator']}, {r['dtype']}")
    figure, axes = _grid_of_axes(groups, "columns (at the most rows run)", "share of the matrix product's rate")
    top = 1.05 * max([1, *(r["share_of_peak"] for r in results)])
    for ax, group in zip(axes, groups.values(), strict=True):
        for series in _groups(group, table.contender).values():
            shares = {r["columns"]: r["share_of_peak"] for r in series}
            ax.plot(sorted(shares), [shares[d] for d in sorted(shares)], **_style(series[0], results))
        ax.axhline(1, color="black", linewidth=0.8)
        ax.set(yscale="linear", ylim=(0, top))
        _tick(ax, {r["columns"] for r in group})
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _error(results: list[Record]) -> Figure:
    groups = _groups(results, lambda r: f"d = {r['columns']}, {r['dtype']}; {table.contender(r)}")
    figure, axes = _grid_of_axes(
        groups, "seconds (labels: rows in each sample)", "RMS error of MMD² against the closed form"
    )
    for ax, group in zip(axes, groups.values(), strict=True):
        for estimator, series in _groups(group, lambda r: r["estimator"]).items():
            index, points = ESTIMATORS.index(estimator), [(r["seconds"], r["rms_error"]) for r in series]
            ax.plot(*zip(*points, strict=True), label=estimator, color=f"C{index}", marker=_MARKERS[index])
            offset = (-8, -12) if estimator == "unbiased" else (4, 4)  # the two exact curves nearly coincide
            for result, point in zip(series, points, strict=True):
                ax.annotate(f"{result['rows']:,}", point, offset, textcoords="offset points", size=7, color=f"C{index}")
        ax.margins(0.12)
    return figure
