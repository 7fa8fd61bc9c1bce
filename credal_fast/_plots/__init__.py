"""Pictures, drawn from plain numbers. Matplotlib is an extra, imported on first use."""

from __future__ import annotations

from typing import Any

from credal_fast._messages import printable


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
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]
