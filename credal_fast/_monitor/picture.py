"""The numbers behind the plot of a stream."""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._monitor.result import risk_interval, summarize, window_interval
from credal_fast._monitor.setup import Setup
from credal_fast._monitor.state import State, rows_used, trace_step
from credal_fast._plots.stream import Risk, plot_stream


def draw(ax: Any, state: State, setup: Setup) -> Any:
    if not state.rows:
        raise ValueError("there is nothing to plot before the first update")
    used = rows_used(state.rows, setup)
    counts = np.append(trace_step(used) * np.arange(1, len(state.trace) + 1), used)
    squares, log_evidence = np.vstack([state.trace, state.latest]).T
    sizes = np.minimum(counts, setup.window).tolist()
    mmds = [window_interval(square, size, setup) for square, size in zip(squares, sizes, strict=True)]
    result, risk = summarize(state, setup), None
    if result.status is not None:
        ends = np.array([risk_interval(mmd.upper, setup) for mmd in mmds])
        risk = Risk(ends, result.status, setup.settings.max_risk)
    title = "No alarm" if result.alarm_row is None else f"Alarm at row {result.alarm_row:,}"
    if result.suggested_thin:
        title += f". The stream is autocorrelated, so no level holds; try thin={result.suggested_thin}"
    return plot_stream(
        ax,
        (counts - 1) * setup.settings.thin,
        log_evidence,
        np.array(mmds),
        risk,
        log_threshold=setup.log_threshold,
        alarm_row=result.alarm_row,
        detectable_shift=setup.detectable_shift,
        title=title,
    )
