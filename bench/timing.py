"""The one timer. Contenders take turns, so that a slow spell of the machine hits them all."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

Calls = Mapping[str, Callable[[], Any]]

# A contender slower than this is timed once.
SLOW_SECONDS = 4.0


def turns(calls: Calls, rounds: int = 5, *, repeat_for: float = 0.25, pause: float = 0.15) -> dict[str, list[float]]:
    """Each call's mean time in each of its turns. The caller warms the calls up, by checking their values.

    A turn repeats its call for `repeat_for` seconds, and at least once. It follows a `pause`, since BLAS and OpenMP
    threads spin for a while after a call, and would compete with the next contender.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if times[name] and times[name][0] > SLOW_SECONDS:
                continue
            time.sleep(pause)
            start, count, elapsed = time.perf_counter(), 0, 0.0
            while count == 0 or elapsed < repeat_for:
                call()
                count, elapsed = count + 1, time.perf_counter() - start
            times[name].append(elapsed / count)
    return times


def median_seconds(calls: Calls, rounds: int = 5, **options: float) -> dict[str, float]:
    """The median of each call's `turns`."""
    return {name: statistics.median(times) for name, times in turns(calls, rounds, **options).items()}


def once(call: Callable[[], Any]) -> tuple[Any, float]:
    """The value of one call, and its time."""
    values = []
    seconds = median_seconds({"": lambda: values.append(call())}, 1, repeat_for=0, pause=0)[""]
    return values[0], seconds


def duration(seconds: float) -> str:
    unit, name = (1.0, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{seconds / unit:.3g} {name}"
