"""A shift between samples: its test, its size between groups or in each period, and the rows that show it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._plots import axes, finished, label, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 24
_RED, _GREY = "#c0392b", "#9aa5b1"


def plot_test(ax: Any, statistic: float, threshold: float, null: Array | None, title: str) -> Axes:
    """A test's statistic beside what chance gives."""
    ax = axes(ax, (6.5, 3.2))
    if null is not None:
        margin = 1e-9 * (float(abs(null).max()) or 1.0)  # values that differ by rounding alone leave no room for bins
        ends = null.min() - margin, null.max() + margin
        ax.hist(null, 40, range=ends, color="tab:blue", alpha=0.55, label="permuted samples")
    ax.axvline(statistic, color="black", label="these samples")
    if math.isfinite(threshold):
        ax.axvline(threshold, color="tab:red", linestyle="--", label="threshold")
    ax.set(xlabel="statistic", yticks=[])
    ax.spines["left"].set_visible(False)
    return finished(ax, title, legend={})


def plot_heat(ax: Any, values: Array, rows: Sequence[str], columns: Sequence[str], what: str) -> Any:
    """A table of values as colours."""
    ax = axes(ax, (6.5, 5.5))
    image = ax.imshow(values, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
    for names, set_ticks, turn in ((rows, ax.set_yticks, 0), (columns, ax.set_xticks, 90)):
        step = -(-len(names) // _MOST_TICKS)
        set_ticks(range(0, len(names), step), names[::step], rotation=turn, parse_math=False)
    ax.figure.colorbar(image, ax=ax, label=what)
    return ax


def plot_timeline(ax: Any, names: Sequence[str], mmds: Array, flags: Array, floor: float | None) -> Axes:
    """The MMD of each period of a report."""
    ax, places, heights = axes(ax, (8.5, 2.6)), np.arange(len(names)), np.nan_to_num(mmds)
    ax.bar(places, heights, 0.8, color=np.where(flags, _RED, _GREY))
    ax.plot(places[flags], heights[flags], "v", color=_RED, markersize=4, clip_on=False, label="flagged")
    if floor is not None:
        ax.axhline(floor, color="grey", linestyle="--", linewidth=1)
    ax.set(ylabel="MMD", xlim=(-0.7, len(names) - 0.3), ylim=(0, 1.15 * max(heights.max(), floor or 0, 0.02)))
    room = max(int(ax.figure.get_figwidth() * 8 / (max(map(len, names)) + 2)), 1)
    step = -(-len(names) // room)
    ax.set_xticks(range(0, len(names), step), names[::step], parse_math=False)
    return finished(ax, legend=None)


def plot_witness(ax: Any, source: Array, target: Array, rows: Array, deviations: Array, columns: list[str]) -> Any:
    """The witness on both samples, beside what is unusual about the most shifted target rows.

    `deviations` has a line for each of the target's `rows`, and an entry for each of `columns`.
    """
    ax = new_axes((10.5, 4.4), columns=2) if ax is None else ax
    if not hasattr(ax, "__len__") or len(ax) != 2:
        raise TypeError(f"ax must be a pair of Matplotlib axes, got {type(ax).__name__}")
    left, right = (axes(one, (0, 0)) for one in ax)
    _histograms(left, source, target, rows)
    _table(right, rows, deviations, columns)
    return left, right


def _histograms(ax: Any, source: Array, target: Array, rows: Array) -> None:
    reach = 1.05 * max(np.abs(source).max(), np.abs(target).max(), 1e-12)
    edges = np.linspace(-reach, reach, 51)
    for values, name, colour in ((source, "source", "tab:blue"), (target, "target", "tab:orange")):
        ax.hist(values, edges, weights=np.full(len(values), 1 / len(values)), color=colour, alpha=0.55, label=name)
    marks = f"{len(rows)} most shifted target rows"
    ax.plot(target[rows], np.zeros(len(rows)), "^", color="black", clip_on=False, zorder=3, label=marks)
    ax.axvline(0, ymax=0.78, color="dimgray", linewidth=1)
    ax.set(xlabel="← target is denser          witness          source is denser →", ylabel="share of rows")
    ax.locator_params(axis="x", nbins=6)
    ax.margins(y=0.3)
    finished(ax, "The witness at each row", legend={"loc": "upper left"})


def _table(ax: Any, rows: Array, deviations: Array, columns: list[str]) -> None:
    reach = max(float(np.abs(deviations).max()), 1.0)
    image = ax.imshow(deviations, cmap="PuOr_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    labels = [label(name) for name in columns]
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if max(map(len, labels)) > 3 else {}
    ax.set_xticks(range(len(labels)), labels, fontsize="small", parse_math=False, **slant)
    ax.set_yticks(range(len(rows)), [str(row) for row in rows], fontsize="small")
    ax.set(xlabel="column, the most changed first", ylabel="target row")
    ax.set_title("The most shifted target rows", fontsize="medium")
    ax.figure.colorbar(image, ax=ax, label="source spreads from the source mean")
