"""A table of values as colours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from credal_fast._arrays.convert import Array
from credal_fast._plots import axes

_MOST_TICKS = 24


def plot_heat(ax: Any, values: Array, rows: Sequence[str], columns: Sequence[str], what: str) -> Any:
    ax = axes(ax, (6.5, 5.5))
    image = ax.imshow(values, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
    for names, set_ticks, turn in ((rows, ax.set_yticks, 0), (columns, ax.set_xticks, 90)):
        step = -(-len(names) // _MOST_TICKS)
        set_ticks(range(0, len(names), step), names[::step], rotation=turn, parse_math=False)
    ax.figure.colorbar(image, ax=ax, label=what)
    return ax
