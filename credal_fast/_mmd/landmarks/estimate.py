"""How many landmarks and how many pairs reach a tolerance soonest, and when the exact sums are quicker.

The plan comes from a model of the times, never from a clock, so a seed repeats its result. A pilot predicts the
residuals. A round that misses the tolerance is discarded, and sizes the next. csrc/cpu/landmarks.cpp makes the same
choices, and a test compares the two.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64
from credal_fast._backends.protocol import Job, Terms
from credal_fast._backends.random import FIRST_LANDMARK_ROUND
from credal_fast._backends.shuffle import Shuffle
from credal_fast._mmd.exact import SelfSums, Sums, within
from credal_fast._mmd.landmarks.basis import COUNTS, PROBE_ROWS, Pilot, pool_rows
from credal_fast._mmd.landmarks.rounds import Batching, WeightedSample, run_round

# Shares of the exact sums' time. What is spent before giving up on landmarks stays within the second.
PILOT_BUDGET, BUDGET = 0.06, 0.25
# A round aims at this share of the tolerance, so that few miss it: keeping only the rounds that pass could bias them.
_AIM = 0.8
# A few similar rows that no landmark is near may meet in no batch, and leave no trace among the residuals. So the
# variance counts this many more pairs of the largest residual, 1. A Poisson count then stays within two standard errors
# of its mean at least 95% of the time, however small that is.
_UNSEEN_PAIRS = 3
_FEWEST_BLOCKS, _FEWEST_BLOCKS_PER_BATCH, _SMALLEST_BATCH, _MOST_BATCHES = 256, 4, 256, 1024
_TABLE_SUMS = 1 << 19  # with few landmarks, as many more batches as keep batches * landmarks within it
_LARGEST_BATCH_VALUES, _BATCH_NANOSECONDS = 1 << 25, 2e5


class EstimatedSums(NamedTuple):
    sums: Sums
    standard_error: float
    """Of `sums.unbiased` and of `sums.biased`, around their exact values."""
    landmarks: int


class Schedule(NamedTuple):
    layout: Batching
    repeats: int
    """Rounds to average, where one would need batches that are too large to hold."""
    nanoseconds: float


class Costs:
    """Rough times in nanoseconds, on two cores. Only their ratios matter."""

    def __init__(self, terms: Terms, width: int, rows: int, job: Job) -> None:
        seen = max(len(term.columns or range(width)) for term in terms)
        self._pair = (0.12 + 0.004 * seen) * (3 if job.dtype == FLOAT64 else 1)
        self._rows, self._width = rows, width
        self.exact = self._pair * rows**2 / 2

    def basis(self, count: int) -> float:
        values = count * (pool_rows(count) + count + 2 * PROBE_ROWS) + PROBE_ROWS**2
        return 2e6 + values * (3 * self._pair + 10) + 0.05 * count**2 * (count / 3 + PROBE_ROWS)

    def projection(self, count: int) -> float:
        return self._rows * (2 * self._pair * count + 100 + 2 * self._width)

    def plan(self, count: int, share: float) -> Schedule:
        """The quickest schedule with `count` landmarks that sees at least that share of the residuals."""
        fewest = math.ceil(self._rows * self._width / _LARGEST_BATCH_VALUES)
        most = max(min(self._rows // _SMALLEST_BATCH, max(_MOST_BATCHES, _TABLE_SUMS // count)), 1)
        # More batches than this would cost more than they save.
        quickest = math.sqrt(2 * self.exact / (_BATCH_NANOSECONDS + 0.6 * count**2))
        wanted = min(most, max(quickest, 1), (1 - 1 / _FEWEST_BLOCKS_PER_BATCH) / min(max(share, 1e-9), 0.5))
        repeats = math.ceil(fewest / wanted) if fewest <= most else math.ceil(share * fewest / 0.75)
        batches = max(int(wanted * repeats) if fewest <= most else 0, fewest)
        layout = Batching(batches, max(_FEWEST_BLOCKS_PER_BATCH, math.ceil(_FEWEST_BLOCKS / batches)))
        others = 2 * self.exact / batches + batches * (_BATCH_NANOSECONDS + 0.1 * layout.blocks * count**2)
        return Schedule(layout, repeats, repeats * (self.projection(count) + others))


def estimate(
    terms: Terms, x: WeightedSample, y: WeightedSample, job: Job, seed: int, tolerance: float | None = None
) -> EstimatedSums | None:
    """For a bounded kernel and 2 rows or more a side. None if the exact sums are about as quick.

    The default tolerance is a third of the exact MMD²'s standard deviation without a shift, with rounding on top. One
    that is given includes the rounding.
    """
    rows = x.size + y.size
    costs = Costs(terms, x.rows.shape[1], rows, job)
    counts = [c for c in COUNTS if sum(map(costs.basis, COUNTS[: COUNTS.index(c) + 1])) <= PILOT_BUDGET * costs.exact]
    if not counts or costs.projection(counts[0]) > BUDGET * costs.exact:
        return None
    pilot = Pilot.of_each(terms, x.rows, y.rows, counts[-1], seed, job)
    limit = math.inf if tolerance is None else tolerance
    if tolerance is None:
        tolerance = math.sqrt(2 * pilot.square) * (x.squares + y.squares) / 3
    if not tolerance > 0:
        return None
    # The pairs within a much smaller sample weigh the most and cost the least, so they are all computed.
    whole = [side.size**2 <= 1e-3 * rows**2 or side.size <= 1024 for side in (x, y)]
    coefficients = np.array([[1.0 - whole[0], -1.0], [-1.0, 1.0 - whole[1]]])
    squares = np.array([x.squares, y.squares])
    unseen = _UNSEEN_PAIRS * (2 * float(np.abs(coefficients * np.outer(squares, squares)).max())) ** 2

    def plan(count: int, seen: float) -> Schedule:
        """A share p of the residuals gives the variance seen / p + unseen / p²."""
        half, aim = seen / 2, _AIM * tolerance
        return costs.plan(count, min((half / aim + math.sqrt((half / aim) ** 2 + unseen)) / aim, 1.0))

    spent, best = 0.0, None
    for count in counts:
        if best is not None and costs.basis(count) + costs.projection(count) >= best[1].nanoseconds:
            break
        basis, spent = pilot.basis(count), spent + costs.basis(count)
        schedule = plan(count, 2 * pilot.residual(basis).square * float(squares @ np.abs(coefficients) @ squares))
        best = (basis, schedule) if best is None or schedule.nanoseconds < best[1].nanoseconds else best
    assert best is not None
    (basis, chosen), first_stream = best, FIRST_LANDMARK_ROUND
    while (spent := spent + chosen.nanoseconds) <= BUDGET * costs.exact:
        # A second round is rare, so the first takes most of the progress.
        step, job = job.split(0.9, 0.1)
        rounds = [
            run_round(basis, (x, y), coefficients, chosen.layout, Shuffle(rows, seed, stream), part)
            for stream, part in enumerate(step._replace(averaged=True).split(*[1.0] * chosen.repeats), first_stream)
        ]
        means = np.mean([one.means for one in rounds], axis=0)
        variance = sum(one.variance for one in rounds) / len(rounds) ** 2
        first_stream, share = first_stream + chosen.repeats, chosen.repeats * chosen.layout.share
        error = math.sqrt(variance + unseen / share**2)
        if error <= tolerance:
            within_x, within_y = (_within(terms, side, means[i, i], whole[i], job) for i, side in enumerate((x, y)))
            sums = Sums(within_x, within_y, float(means[0, 1] + means[1, 0]) / 2)
            if (error := math.hypot(error, pilot.rounding(sums.unbiased))) <= limit:
                return EstimatedSums(sums, error, len(basis.factor))
            return None if job.dtype == FLOAT64 else estimate(terms, x, y, job._replace(dtype=FLOAT64), seed, limit)
        if chosen.layout.batches == 1:  # all pairs were seen, so nothing but the exact sums can do better
            break
        chosen = plan(len(basis.factor), variance * share)
    return None


def _within(terms: Terms, side: WeightedSample, mean: float, whole: bool, job: Job) -> SelfSums:
    if whole:
        rows = side.rows if side.support is None else side.rows[side.support]
        return within(terms, rows, side.weights, job._replace(report=None))
    return SelfSums(float(mean), side.squares, 1 - side.squares)
