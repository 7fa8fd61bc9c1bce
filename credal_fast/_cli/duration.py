"""Says how long an exact job will take, before it starts."""

from __future__ import annotations

import argparse
import math
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

LONG_SECONDS = 120.0
# Pairs times (columns + 300) that even one slow core finishes sooner than that, with the twenty kernels of a grid too.
SHORT_WORK = 1e11

_PROBE_SECONDS, _PROBE_VALUES = 0.2, 1 << 23


def announce(args: argparse.Namespace, samples: Sequence[Any], job: Callable[[Any, Any], object], advice: str) -> None:
    """Times `job` on ever more of the rows. The growth from one size to the next is what the pairs cost."""
    x, y = (sample.data for sample in samples)
    m, n, width = x.shape[0], y.shape[0], x.shape[1]
    if (m + n) ** 2 / 2 * (width + 300) < SHORT_WORK or min(m, n) < 2:
        return
    probes: list[tuple[int, float]] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the job itself gives them
        for rows in (128 << doublings for doublings in range(32)):
            a, b = (sample[:: max(1, sample.shape[0] // rows)] for sample in (x, y))
            start = time.perf_counter()
            job(a, b)
            probes.append(((a.shape[0] + b.shape[0]) ** 2, time.perf_counter() - start))
            # The first run may have to compile.
            if len(probes) > 2 and (probes[-1][1] > _PROBE_SECONDS or 2 * rows > min(max(m, n), _PROBE_VALUES / width)):
                break
    (few, quick), (many, slow) = probes[-2:]
    seconds = (m + n) ** 2 * max(slow - quick, slow / 4) / max(many - few, 1)
    if seconds >= LONG_SECONDS:
        args.console.fail(
            f"comparing all pairs of {m:,} and {n:,} rows will take about {in_words(seconds)}; {advice}", kind="note"
        )


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{math.ceil(seconds)} seconds"
