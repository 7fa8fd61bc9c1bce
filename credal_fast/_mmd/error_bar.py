"""The standard error of MMD², and the asymptotic interval that follows from it. Any kernel will do.

To first order, Var(MMD²) = 4 (var(w over X) / m + var(w over Y) / n), for the leave-one-out witness w. That vanishes
without a shift, but the noise in w then counts the second order twice, so the error is about 1.4 times too large there.

A sample tends to hold too few rare or extreme rows, and its variance then says too little. So the ends also leave room
for as many rows like its most extreme one as chance allows, and for larger ones as far as its tail suggests.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._backends.protocol import Job, Terms
from credal_fast._messages import Message
from credal_fast._mmd.bracket import Bracket, Plan, tally_of
from credal_fast._mmd.degenerate import is_bounded, warn_if_degenerate
from credal_fast._mmd.exact import exact_mmd2, without_linear_offset
from credal_fast._mmd.overflow import finite
from credal_fast._mmd.row_witness import Witness, distances_from_centre, sums_and_witness
from credal_fast._mmd.tally import Tally

# How far rounding may move MMD², for kernel values of about 1.
_ROUNDING = {FLOAT32: 1e-6, FLOAT64: 1e-12}
# A tail's index is read from a tenth of the values, and at most this many.
_TAIL_VALUES = 30
# Under a tail of index t, values that are this many times rarer are this to the power t times larger.
_RARER = 8.0
# A block's term is about a quadratic form of normal variables, so it is at most as skewed as the square of one.
_BLOCK_SKEWNESS = math.sqrt(8)


class _Extremes(NamedTuple):
    """How far some values reach from their median, and how many times further unseen ones may."""

    below: float
    above: float
    tail: float


def normal_bracket(terms: Terms, x: Array, y: Array, job: Job, plan: Plan) -> Bracket:
    """For samples that pass `require_rows`."""
    (x, y, job), bounded = without_linear_offset(terms, x, y, job), is_bounded(terms)
    if plan.estimator in ("linear", "block"):
        return _from_terms(terms, bounded, x, y, job, plan)
    with np.errstate(over="ignore", invalid="ignore"):  # checked below
        sums, sides = sums_and_witness(terms, x, y, job, plan.seed)
        error, below, above = _error_and_quantiles(sides, plan.delta)
        extremes = [_extremes(side.whole / len(side.whole), bounded) for side in sides]
    warn_if_degenerate(sums, terms, x, y, job)
    unbiased, biased, margin = sums.unbiased, sums.biased, above * error
    lower, upper = unbiased - below * error, unbiased + margin
    # The error grows with the MMD, so at the upper end it is larger than at the estimate. Solving for that end adds
    # twice the square of the MMD's margin, which the rows' whole variance in the kernel's space bounds.
    mmd_margin_squared = margin * (margin / (4 * biased)) if biased > 0 else math.inf
    upper += 2 * max(min(mmd_margin_squared, above**2 * (biased - unbiased)), 0.0)
    if biased > 0:
        # The witness over its norm is how far a row moves the MMD itself. A long fall takes that past 0 and up again.
        mmd, times = math.sqrt(max(unbiased, 0.0)), _most_expected(plan.delta) / math.sqrt(biased)
        least = max(mmd - times * max(side.below * side.tail for side in extremes), 0.0)
        most = mmd + times * max(max(side.below, side.above) * side.tail for side in extremes)
        lower, upper = min(lower, least * least), max(upper, finite(most * most))
    rounding = _ROUNDING[job.dtype] * (1.0 if bounded else abs(sums.cross))
    return _around(exact_mmd2(sums, plan.estimator, terms), lower - rounding, upper + rounding, error, bounded)


def _from_terms(terms: Terms, bounded: bool, x: Array, y: Array, job: Job, plan: Plan) -> Bracket:
    """Terms show rare rows only where two of them meet in a pair or block, so the rows themselves are looked at too."""
    if 2 * plan.size > min(len(x), len(y)):
        template = "`bound='normal'` needs two blocks of each sample, so `block_size` must be at most {most}"
        raise ValueError(Message("few_rows", template, most=min(len(x), len(y)) // 2))
    tally, times = tally_of(terms, x, y, job, plan, _ROUNDING[job.dtype]), _most_expected(plan.delta)
    with np.errstate(over="ignore", invalid="ignore"):  # checked below
        extremes = [_extremes(distances_from_centre(terms, sample, job), bounded) for sample in (x, y)]
    rows, farthest = tally.terms * plan.size, max(side.above for side in extremes)
    most = math.sqrt(max(tally.mean, 0.0)) + times * max(side.above * side.tail for side in extremes) / rows
    meetings = rows * (plan.size - 1) / 2
    return normal_from_tally(tally, bounded, plan, finite(most * most + times * farthest * farthest / meetings))


def normal_from_tally(tally: Tally, bounded: bool, plan: Plan, least_upper: float = 0.0) -> Bracket:
    """Student's interval for the mean of two or more independent terms.

    A few blocks tend to miss their long upper tail, and so to understate their mean, variance and skewness together.
    The upper end therefore allows for the most skewness that they can have.
    """
    error = finite(tally.deviation / math.sqrt(tally.terms))
    margin = _quantile(tally.terms - 1, plan.delta) * error + tally.allowance
    lean = _lean(_BLOCK_SKEWNESS / math.sqrt(tally.terms), plan.delta) if plan.estimator == "block" else 0.0
    upper = max(tally.mean + margin + lean * error, least_upper)
    return _around(tally.mean, tally.mean - margin, upper, error, bounded)


def _around(mmd2: float, lower: float, upper: float, error: float, bounded: bool) -> Bracket:
    squares, top = (finite(mmd2), min(lower, mmd2), max(upper, mmd2)), 2.0 if bounded else math.inf
    mmd, lower, upper = (math.sqrt(min(max(square, 0.0), top)) for square in squares)
    return Bracket(mmd, lower, upper, mmd2, error)


def _error_and_quantiles(sides: list[Witness], delta: float) -> tuple[float, float, float]:
    """The standard error, and how many of those to allow below and above.

    Student's, with Satterthwaite's degrees of freedom: about 2 k if k rare or extreme rows make up the variance. The
    side that they pull to gains the Cornish-Fisher term for skewness.
    """
    counts = [len(side.pulls) for side in sides]
    pulls = np.concatenate([side.pulls for side in sides])
    unit = finite(np.abs(pulls).max()) or 1.0  # so that no power overflows or vanishes
    pulls /= unit
    squares = pulls * pulls
    variances = np.add.reduceat(squares, [0, counts[0]]).tolist()
    variance = sum(variances) or 1.0
    squares /= variance
    evenly = sum((part / variance) ** 2 / count for part, count in zip(variances, counts, strict=True))
    doubt = float((squares * squares).sum()) - evenly  # the variance of the variance, over its square
    quantile = _quantile(1 / max(doubt / 2, 1 / (min(counts) - 1)), delta)
    lean = _lean(float((squares * pulls).sum()) / math.sqrt(variance), delta)
    return unit * math.sqrt(sum(variances)), quantile - min(lean, 0.0), quantile + max(lean, 0.0)


def _lean(skewness: float, delta: float) -> float:
    """How many standard errors an estimate's skewness moves Student's quantile, after Cornish and Fisher."""
    return skewness * (2 * _quantile(math.inf, delta) ** 2 + 1) / 6


def _extremes(values: Array, bounded: bool) -> _Extremes:
    ordered = np.sort(values)
    median = ordered.item(len(values) // 2)
    tail = 1.0 if bounded else _RARER ** _tail_index(np.abs(ordered - median))
    return _Extremes(median - ordered.item(0), ordered.item(-1) - median, tail)


def _tail_index(sizes: Array) -> float:
    """Hill's estimate, but for the widest gap: a cluster of outliers, or a few 1s among 0s, is no tail."""
    count = min(len(sizes) // 10, _TAIL_VALUES)
    largest = np.sort(sizes)[::-1][: count + 1].tolist()
    if count < 2 or not 0 < largest[0] < math.inf:
        return 0.0
    logs = [math.log(max(size / largest[0], 1e-6)) for size in largest]  # anything smaller may be rounding
    gaps = [rank * (logs[rank - 1] - logs[rank]) for rank in range(1, count + 1)]
    return (sum(gaps) - max(gaps)) / (count - 1)


@lru_cache
def _most_expected(delta: float) -> float:
    """The upper end of Poisson's interval for a count of 1: 5.57 at 95%."""
    from scipy.special import gammainccinv

    return float(gammainccinv(2, delta / 2))


def _quantile(degrees: float, delta: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(degrees, delta / 2))
