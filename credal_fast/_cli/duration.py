"""Says how long an exact job will take, before it starts."""

from __future__ import annotations

import argparse
import math
import time
import warnings

from credal_fast._arrays.convert import Array
from credal_fast._backends.call import Call
from credal_fast._estimators.mmd import mmd2
from credal_fast._files.samples import Samples
from credal_fast._kernels.base import Kernel, fit_kernel
from credal_fast._risk.weights import EXACT_PRODUCTS

LONG_SECONDS = 120.0
# Pairs times (columns + 16) that even one slow core finishes sooner than that.
SHORT_WORK = 5e10

_PROBE_SECONDS = 0.1
_PROBE_VALUES = 1 << 22


def announce(samples: Samples, kernel: Kernel, args: argparse.Namespace, *, reweights: bool = False) -> None:
    x, y = samples.source.features, samples.target.features
    m, n = len(x), len(y)
    pairs = (m + n) ** 2 / 2
    # Reweighting sums in float64, once more over the source, and searches by products with the source's Gram matrix.
    summed, searched = (pairs + m * m / 2, m * m * EXACT_PRODUCTS) if reweights else (pairs, 0)
    if args.estimator in ("linear", "block") or (summed + searched) * (x.shape[1] + 16) < SHORT_WORK:
        return
    rate = _pair_rate(x, y, kernel, args, None)
    seconds = summed / (_pair_rate(x, y, kernel, args, "float64") if reweights else rate) + searched / rate
    if seconds >= LONG_SECONDS:
        flags = "--estimator block" + (" with --method ball" if getattr(args, "method", None) == "reweighted" else "")
        share = round(pairs / (2 * min(m, n) ** 1.5))
        args.console.fail(
            f"comparing all pairs of {m:,} and {n:,} rows will take about {in_words(seconds)}; "
            f"{flags} compares one pair in {share:,}, for a wider interval",
            kind="note",
        )


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{math.ceil(seconds)} seconds"


def _pair_rate(x: Array, y: Array, kernel: Kernel, args: argparse.Namespace, precision: str | None) -> float:
    """Pairs a second, on evenly spaced rows. It is the best of several runs, since the first may have to compile."""
    rows, rate = 128, 0.0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the job itself gives them
        while True:
            a, b = (sample[:: max(1, len(sample) // rows)] for sample in (x, y))
            with Call({"the source": a, "the target": b}, args.backend, args.threads, precision, False) as call:
                (a, b), kernel = call.samples, fit_kernel(kernel, call.samples, call.columns, call.job)
            start = time.perf_counter()
            mmd2(
                a,
                b,
                kernel=kernel,
                estimator="biased",
                backend=args.backend,
                threads=args.threads,
                precision=precision,
                progress=False,
            )
            seconds = time.perf_counter() - start
            rate = max(rate, (len(a) + len(b)) ** 2 / 2 / seconds)
            if rows > 128 and (seconds > _PROBE_SECONDS or rows > min(max(len(x), len(y)), _PROBE_VALUES / x.shape[1])):
                return rate
            rows *= 2
