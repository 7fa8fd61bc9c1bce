"""The witness on both samples, beside what is unusual about the most shifted target rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._plots import axes, label


def plot_witness(ax: Any, source: Array, target: Array, rows: Array, deviations: Array, columns: list[str]) -> Any:
    """`deviations` has a line for each of the target's `rows`, and an entry for each of `columns`."""
    if ax is None:
        whole = axes(None, (10.5, 4.4))
        figure = whole.figure
        whole.remove()
        ax = figure.subplots(1, 2)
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
    ax.set_title("The witness at each row", fontsize="medium")
    ax.locator_params(axis="x", nbins=6)
    ax.margins(y=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", frameon=False, fontsize="small")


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
