"""A risk interval above the terms that add up to its upper end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from credal_fast._plots import axes


def plot_certificate(
    ax: Any,
    *,
    interval: tuple[float, float],
    estimate: float,
    terms: Mapping[str, float],
    loss_range: tuple[float, float],
    max_risk: float | None,
    title: str,
) -> Any:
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
    ax.set_title(title, fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    handles = {label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    ax.legend(handles.values(), handles, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize="small")
    return ax
