"""The tests without permutations, whose statistics have normal limits.

Each takes its variance as the null hypothesis implies it, so a sample without variance cannot fake certainty. Each
also subtracts half a step where the statistic lies on a lattice, as it does for discrete data; otherwise that is
negligible.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, to_host
from credal_fast._arrays.device import is_on_device
from credal_fast._arrays.memory import require_memory
from credal_fast._backends.protocol import Job, Terms
from credal_fast._backends.random import Stream
from credal_fast._backends.shuffle import Shuffle
from credal_fast._messages import Argument, Message
from credal_fast._mmd import paired
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._mmd.exact import without_linear_offset
from credal_fast._mmd.overflow import finite
from credal_fast._mmd.two_sample import probe, ranks
from credal_fast._mmd.two_sample.trial import Trial, Verdict
from credal_fast._warnings import warn

# Terms that differ by less than this share of the largest kernel value may differ by rounding alone.
_ROUNDING = {FLOAT32: 1e-6, FLOAT64: 1e-13}
# float32 terms that do not stand this far above their rounding are computed again in float64.
_CLEARANCE = 30.0
_SUBSETS_IN_TAIL, _MOST_SUBSETS = 10, 10_000


class NormalEstimate(NamedTuple):
    mmd2: float
    error: float
    """The standard error under the null hypothesis; 0 if rounding is all that the terms show."""
    half_step: float
    largest_z: float
    """The largest z-score that samples of these sizes can give."""
    null: Array | None = None
    """What `mmd2` comes to when the terms are dealt out anew, rounded up."""


def paired_test(trial: Trial) -> Verdict:
    """The mean of independent terms h, each of mean 0 under the null hypothesis: z = Σh / √Σh²."""
    terms, (method, _, _, seed, _) = trial.terms, trial.options
    x, y, job = without_linear_offset(terms, trial.x, trial.y, trial.job)
    size = paired.check_block_size(None, method, len(x), len(y))
    paired.announce_unused_rows(method, dict(zip(trial.names, (len(x), len(y)), strict=True)), size, True)

    def compute(job: Job) -> Array:
        return to_host(paired.paired_terms(terms, x, y, job, method, size, seed).unbiased)

    values, rounding = _above_rounding(compute, terms, x, y, job)
    count, steps = len(values), np.abs(values)[np.abs(values) > rounding]
    error, step = (_rms(values) / math.sqrt(count), float(steps.min())) if len(steps) else (0.0, 0.0)
    estimate = NormalEstimate(float((values / count).sum()), error, step / count, (count - 1) / math.sqrt(count))
    return _verdict(estimate, trial)._replace(rows=(count * size, count * size))


def cross_test(trial: Trial) -> Verdict:
    """Cross-MMD (Shekhar, Kim and Ramdas, 2022): one half of each sample gives a witness, which the other half scores.

    Under the null hypothesis the scores of both samples have one distribution, so their variance is pooled. The
    paper's separate variances reject far too often when one sample is small and the data are discrete. And a few skewed
    scores are far from normal, so the verdict also ranks their mean among those of random subsets of all scores.
    """
    terms, (_, _, alpha, seed, _) = trial.terms, trial.options
    x, y, job = without_linear_offset(terms, trial.x, trial.y, trial.job)
    if not is_on_device(x):
        size = 2 * (len(x) + len(y)) * x.shape[1] * max(x.itemsize, y.itemsize)  # joined, and then shuffled
        remedy = Message("remedy", "`method='block'` reads them a chunk at a time")
        require_memory(size, f"pooling {len(x):,} and {len(y):,} rows", remedy)
    m, n = len(x) // 2, len(y) // 2
    x_order = Shuffle(len(x), seed, Stream.SHUFFLE_X)
    y_order = Shuffle(len(y), seed, Stream.SHUFFLE_Y)
    scored = np.concatenate([x[x_order[:m]], y[y_order[:n]]])
    fitted = np.concatenate([x[x_order[m:]], y[y_order[n:]]])
    signs = np.repeat([1 / (len(x) - m), -1 / (len(y) - n)], [len(x) - m, len(y) - n])[:, None]

    def compute(job: Job) -> Array:
        scores = to_host(job.backend.product(terms, scored, fitted, signs, job))[:, 0]
        centred: Array = scores - (scores / len(scores)).sum()
        return centred

    values, rounding = _above_rounding(compute, terms, x, y, job)
    gaps, shares = np.diff(np.sort(values)), 1 / m + 1 / n
    error, step = 0.0, 0.0
    if np.abs(values).max() > rounding:
        error = _rms(values) * math.sqrt(shares * (m + n) / (m + n - 1))
        step = float(gaps[gaps > rounding].min(initial=gaps.max()))
    mmd2 = float((values[:m] / m).sum() - (values[m:] / n).sum())
    sign = 1 if m <= n else -1  # the scores add up to 0, so the smaller sample's sum gives the other's
    null = sign * shares * _dealt_again(values, min(m, n), alpha, job, seed) + rounding
    return _verdict(
        NormalEstimate(mmd2, error, step * shares / 2, (1 - shares / 2) * math.sqrt(m + n - 1), null), trial
    )


def _dealt_again(scores: Array, size: int, alpha: float, job: Job, seed: int) -> Array:
    """The sums of random subsets of this size. There are enough for the level, unless that is tiny."""
    count = min(max(math.ceil(_SUBSETS_IN_TAIL / alpha), 999), _MOST_SUBSETS) - 1
    words, sums = job.backend.random_labels(len(scores), size, count, seed, job._replace(report=None)), np.zeros(count)
    for bit in range(min(32, len(scores))):
        scores_at_bit = scores[bit::32]
        sums += scores_at_bit @ (words[: len(scores_at_bit)] >> np.uint32(bit) & np.uint32(1))
    return sums


def _verdict(estimate: NormalEstimate, trial: Trial) -> Verdict:
    method, _, alpha, _, _ = trial.options
    finite(abs(estimate.mmd2) / 2 + estimate.error / 2)
    verdict = _by_normal_limit(estimate, alpha)
    warn_if_terms_degenerate(estimate.error, trial.terms, trial.x, trial.y, trial.job)
    if estimate.largest_z > -NormalDist().inv_cdf(alpha):
        return verdict
    template = "with {m} and {n} rows the {method} test can never reject at {alpha}; use `method='permutation'`"
    level = Argument("alpha", alpha)
    warn(Message("never_rejects", template, m=len(trial.x), n=len(trial.y), method=method, alpha=level))
    return verdict._replace(threshold=math.inf, pvalue=max(verdict.pvalue, math.nextafter(alpha, 1)))


def _by_normal_limit(estimate: NormalEstimate, alpha: float) -> Verdict:
    if estimate.error == 0:
        return Verdict(estimate.mmd2, 1.0, abs(estimate.mmd2))
    threshold = estimate.half_step - NormalDist().inv_cdf(alpha) * estimate.error
    z = (estimate.mmd2 - estimate.half_step) / estimate.error
    pvalue = max(math.erfc(z / math.sqrt(2)) / 2, sys.float_info.min)
    if estimate.null is not None:
        # If no subset reaches the statistic, the normal limit says by how much.
        reached, count = int((estimate.null >= estimate.mmd2).sum()), len(estimate.null)
        pvalue = max(pvalue, (reached + 1) / (count + 1) if reached else 0.0)
        threshold = max(threshold, float(np.sort(estimate.null)[-max(ranks.rejecting_ranks(count, alpha), 1)]))
    # On the boundary the two roundings could disagree.
    pvalue = min(pvalue, alpha) if estimate.mmd2 > threshold else max(pvalue, math.nextafter(alpha, 1))
    return Verdict(estimate.mmd2, pvalue, threshold)


def _above_rounding(compute: Callable[[Job], Array], terms: Terms, x: Array, y: Array, job: Job) -> tuple[Array, float]:
    """The values, in float64 if float32 blurs them, and the size of their rounding."""
    largest = float(np.abs(probe.some_values(terms, [x, y], job)).max())
    values = compute(job)
    if job.dtype == FLOAT32 and _rms(values) <= _CLEARANCE * _ROUNDING[FLOAT32] * largest:
        job = job._replace(dtype=FLOAT64)
        values = compute(job)
    return values, _ROUNDING[job.dtype] * largest


def _rms(values: Array) -> float:
    top = float(np.abs(values).max())
    with np.errstate(under="ignore", invalid="ignore"):  # the verdict checks the result
        return top and top * math.sqrt(np.square(values / top).mean())
