"""Interleaved timing: contenders take turns, so that a slow spell of the machine hits them all."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# BLAS and OpenMP threads spin for a while after a call, and would compete with the next contender.
_SETTLE_SECONDS = 0.15
_TURN_SECONDS = 0.25
# A contender slower than this is timed once.
SLOW_SECONDS = 4.0


@dataclass
class Contest:
    """`ours` against the best of `rivals`; `others` are only shown. All return the same value, within `tolerance`.

    `work` is how many times the rivals' work ours does. Where the values differ by design, `tolerance` is None.
    With `rivals_first` they are timed before ours is first called. `close` ends the processes that were started.
    """

    ours: Callable[[], Any]
    rivals: dict[str, Callable[[], Any]]
    target: float
    others: dict[str, Callable[[], Any]] = field(default_factory=dict)
    tolerance: float | None = 2e-5
    work: float = 1.0
    rivals_first: bool = False
    close: Callable[[], Any] = lambda: None

    def contenders(self) -> dict[str, Callable[[], Any]]:
        return {"ours": self.ours, **self.rivals, **self.others}

    def check(self, name: str, value: Any, ours: Any) -> None:
        """Raise unless a contender's value agrees with ours: a fast wrong answer is no result."""
        if self.tolerance is not None:
            np.testing.assert_allclose(value, ours, rtol=0, atol=self.tolerance, err_msg=f"{name} disagrees")


def duration(seconds: float) -> str:
    unit, name = (1.0, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{seconds / unit:.3g} {name}"


def turn_seconds(call: Callable[[], Any], seconds: float) -> float:
    """The mean time of a call that is repeated for at least this long."""
    start, count, elapsed = time.perf_counter(), 0, 0.0
    while count == 0 or elapsed < seconds:
        call()
        count, elapsed = count + 1, time.perf_counter() - start
    return elapsed / count


def interleaved_seconds(calls: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The median over rounds of each call's mean time within its turn."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if times[name] and times[name][0] > SLOW_SECONDS:
                continue
            time.sleep(_SETTLE_SECONDS)
            times[name].append(turn_seconds(call, _TURN_SECONDS))
    return {name: statistics.median(values) for name, values in times.items()}
