"""A risk and its interval: by its terms, against the radius of an MMD ball, and as an audit's labels arrive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from credal_fast._arrays.convert import Array
from credal_fast._plots import axes, finished

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_certificate(
    ax: Any,
    *,
    interval: tuple[float, float],
    estimate: float,
    terms: Mapping[str, float],
    loss_range: tuple[float, float],
    max_risk: float | None,
    title: str,
) -> Axes:
    """The first of `terms` is a level on the loss's scale, and the others are added to it in turn."""
    ax = axes(ax, (7.5, 3.2))
    (lower, upper), (low, high) = interval, loss_range
    right = min(high, low + 1.35 * (max(upper, low if max_risk is None else max_risk) - low))
    ax.plot([lower, upper], [0, 0], color="black", linewidth=2.5, marker="|", markersize=16, mew=2.5, clip_on=False)
    ax.plot([estimate], [0], "o", color="white", mec="black", mew=1.5, markersize=8, clip_on=False, label="best guess")

    (first, level), *others = terms.items()
    labels = ["interval", f"{first}  {level:.3g}"]
    ax.barh(1, level - low, left=low, height=0.6, color="tab:gray", label="aleatoric")
    for name, value in others:
        if value > 0:
            ax.barh(len(labels), value, left=level, height=0.6, color="tab:blue", label="epistemic")
            labels.append(f"+ {name}  {value:.3g}")
            level += value
    if level > high:
        ax.plot([high], [len(labels) - 1], ">", color="black", clip_on=False, label="beyond the loss range")
    if max_risk is not None:
        ax.axvline(max_risk, color="tab:red", linestyle="--", label=f"tolerance {max_risk:.6g}")

    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=(low, right), ylim=(len(labels) - 0.4, -0.6), xlabel="risk")
    return finished(ax, title)


def plot_risk_curve(
    ax: Any,
    radii: Array,
    lower: Array,
    upper: Array,
    *,
    source_risk: float,
    source_interval: tuple[float, float],
    marked: tuple[float, float, float],
    max_risk: float | None,
    title: str,
) -> Axes:
    """`marked` is one radius with its lower and upper risk."""
    ax = axes(ax, (7.5, 4.0))
    ax.plot(radii, upper, color="tab:blue", label="upper risk")
    ax.plot(radii, lower, color="tab:blue", linestyle="-.", label="lower risk")
    ax.fill_between(radii, source_interval[1], upper, color="tab:blue", alpha=0.15, linewidth=0, label="shift")
    ax.fill_between(radii, lower, source_interval[0], color="tab:blue", alpha=0.15, linewidth=0)
    ax.fill_between(radii, *source_interval, color="tab:gray", alpha=0.35, linewidth=0, label="source sampling")
    ax.axhline(source_risk, color="dimgray", linewidth=1, label=f"source risk {source_risk:.3g}")
    radius, *ends = marked
    label = f"radius {radius:.3g}:\n{ends[0]:.3g} to {ends[1]:.3g}"
    ax.plot([radius, radius], ends, color="black", linewidth=2, marker="_", markersize=10, mew=2, label=label)
    if max_risk is not None:
        ax.axhline(max_risk, color="tab:red", linestyle="--", label=f"tolerance {max_risk:.6g}")
    ax.set(xlim=(radii[0], radii[-1]), xlabel="radius (MMD)", ylabel="risk")
    return finished(ax, title, loc="left")


def plot_audit(ax: Any, history: Sequence[tuple[int, float, float]], max_risk: float | None, subject: str) -> Axes:
    """`history` holds (labels, lower, upper)."""
    ax = axes(ax, (7.5, 3.2))
    counts, lowers, uppers = zip(*history, strict=True)
    ax.fill_between(counts, lowers, uppers, step="post", color="tab:blue", alpha=0.35, label="interval")
    ax.vlines(counts[-1], lowers[-1], uppers[-1], color="tab:blue", linewidth=3, label="now")
    if max_risk is not None:
        ax.axhline(max_risk, color="tab:red", linestyle="--", label=f"tolerance {max_risk:.6g}")
    ax.set(xlabel="labels", ylabel=subject)
    return finished(ax, f"The {subject}, as the labels came in (audited)")
