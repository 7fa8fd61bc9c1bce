"""A monitored stream: the evidence of drift, the window's MMD, and the risk, one above the other."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._plots import axes, finished, new_axes


def plot_stream(
    ax: Any,
    points: Array,
    *,
    status: str | None,
    max_risk: float | None,
    log_threshold: float,
    alarm_row: int | None,
    detectable_shift: float | None,
    title: str,
) -> list[Any]:
    """Each point is a row, its log evidence, the MMD and its two ends, and with a `status` the two ends of the risk."""
    rows, log_evidence, mmds, count = points[:, 0], points[:, 1], points[:, 2:5], 2 if status is None else 3
    ax = new_axes((8.5, 2.1 * count + 0.5), count) if ax is None else ax
    panels = [axes(panel, (0, 0)) for panel in np.ravel(ax)]
    if len(panels) != count:
        raise ValueError(f"ax must be a sequence of {count} Matplotlib axes, one for each panel; got {len(panels)}")
    evidence, distance = panels[:2]
    powers, threshold = log_evidence / math.log(10), log_threshold / math.log(10)
    if np.abs(powers).max() > 100:  # evidence grows without limit, and would flatten the approach to the threshold
        evidence.set_yscale("symlog", linthresh=10, linscale=2)
        evidence.yaxis.set_major_formatter("{x:,.0f}")
    line = {"color": "tab:blue", "marker": "o", "markersize": 3, "markevery": [-1]}
    evidence.plot(rows, powers, **line, label="evidence of drift")
    evidence.axhline(threshold, color="tab:red", linestyle="--", label="alarm threshold")
    evidence.set_ylabel("log$_{10}$ evidence")

    distance.plot(rows, mmds[:, 0], **line, label="window")
    distance.fill_between(rows, *mmds[:, 1:].T, color="tab:blue", alpha=0.2, linewidth=0, label="interval, per look")
    if detectable_shift is not None:
        distance.axhline(detectable_shift, color="dimgray", linestyle=":", label=f"detectable: {detectable_shift:.2g}")
    # The first few rows make a window whose interval spans the whole range.
    distance.set(ylabel="MMD", ylim=(0, 1.1 * max(mmds[len(rows) // 10 :, 2].max(), detectable_shift or 0)))

    if status is not None:
        label = f"interval, per look\n({status})"
        panels[2].fill_between(rows, *points[:, 5:].T, color="tab:blue", alpha=0.2, linewidth=0, label=label)
        if max_risk is not None:
            panels[2].axhline(max_risk, color="tab:red", linestyle="--", label=f"max risk {max_risk:.6g}")
        panels[2].set(ylabel="risk", ylim=(0, 1))
    for panel in panels:
        if alarm_row is not None:
            panel.axvline(alarm_row, color="tab:red", linewidth=1, label="alarm" if panel is evidence else None)
        panel.set_xlim(0, max(rows[-1], 1))
        panel.tick_params(labelbottom=panel is panels[-1])
        finished(panel, title if panel is evidence else "", loc="left")
    panels[-1].set_xlabel("row of the stream")
    return panels
