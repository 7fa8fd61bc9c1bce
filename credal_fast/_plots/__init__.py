"""Pictures, drawn from plain numbers. Matplotlib is an extra, imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from credal_fast._messages import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}
"""Where a legend hides nothing."""


def label(text: object, length: int = 22) -> str:
    """A user's text, cut to `length`, with escapes for what SVG cannot hold. Draw it with `parse_math=False`."""
    shown = printable(str(text))
    return shown if len(shown) <= length else shown[: length - 1] + "…"


def axes(ax: Any, size: tuple[float, float]) -> Any:
    """`ax`, or if it is None the axes of a new figure of that size in inches."""
    if ax is not None:
        if not hasattr(ax, "barh"):
            raise TypeError(f"ax must be Matplotlib axes, got {type(ax).__name__}")
        return ax
    return new_axes(size)


def new_axes(size: tuple[float, float], rows: int = 1, columns: int = 1) -> Any:
    """Those in one column share their x axis."""
    from matplotlib import pyplot

    return pyplot.subplots(rows, columns, sharex="col", figsize=size, layout="constrained")[1]


def finished(ax: Any, title: str = "", *, legend: dict[str, Any] | None = BESIDE, loc: str = "center") -> Axes:
    """With an open frame, a title at `loc`, and a legend that has each label once."""
    drawn: Axes = ax
    if title:
        ax.set_title(title, fontsize="medium", loc=loc)
    ax.spines[["top", "right"]].set_visible(False)
    if legend is not None:
        handles = {name: handle for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)}
        ax.legend(handles.values(), handles, frameon=False, fontsize="small", **legend)
    return drawn
