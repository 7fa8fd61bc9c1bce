"""Named numbers, one above the other, each with its interval."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from credal_fast._plots import axes, finished, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_estimates(ax: Any, estimates: Mapping[Any, Sequence[float]], quantity: str, title: str) -> Axes:
    """Each estimate is its value, followed by the two ends of its interval if it has one."""
    ax = axes(ax, (6.5, min(1.5 + 0.3 * len(estimates), 12)))
    for place, (value, *ends) in enumerate(estimates.values()):
        ax.plot(ends, [place] * len(ends), color="tab:blue", linewidth=6, alpha=0.35, solid_capstyle="butt")
        ax.plot(value, place, "o", color="tab:blue")
    ax.axvline(0, color="dimgray", linewidth=1)
    ax.set_yticks(range(len(estimates)), [*map(label, estimates)], parse_math=False)
    ax.set(xlabel=quantity, ylim=(len(estimates) - 0.4, -0.6))
    return finished(ax, title, legend=None)


def plot_metrics(ax: Any, metrics: Mapping[str, Sequence[float]], limits: Mapping[str, float]) -> Axes:
    """Each metric is (source, estimate, lower, upper)."""
    ax = axes(ax, (7.5, 1.4 + 0.4 * len(metrics)))
    places = range(len(metrics))
    sources, estimates, lowers, uppers = zip(*metrics.values(), strict=True)
    ax.hlines(places, lowers, uppers, color="tab:blue", linewidth=6, alpha=0.35, label="range")
    ax.plot(estimates, places, "o", color="tab:blue", label="target, estimated")
    ax.plot(sources, places, "|", color="black", markersize=14, mew=2, label="source")
    for name, limit in limits.items():
        place = list(metrics).index(name)
        ax.vlines(
            limit, place - 0.4, place + 0.4, color="tab:red", linestyle="--", label=f"{name}: tolerance {limit:.6g}"
        )
    ax.set_yticks(places, list(metrics))
    ax.set_ylim(len(metrics) - 0.4, -0.6)
    return finished(ax, "Quality on the target, without its labels (estimated)")
