"""The lower and upper risk against the radius of an MMD ball."""

from __future__ import annotations

from typing import Any

from credal_fast._arrays.convert import Array
from credal_fast._plots import axes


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
) -> Any:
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
    ax.set_title(title, fontsize="medium", loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize="small")
    return ax
