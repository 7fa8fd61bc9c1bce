"""The permutation test of a small batch against a `Reference`, whose pairs are summed once for all batches.

The reference's bins are drawn without regard to any value, so every batch can be tested against the same ones, and
each test is exact as in `units`. Their size is a power of two, so that batches of any size need few sets of them.
"""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._backends.protocol import Groups, Job, Terms
from credal_fast._backends.random import Stream
from credal_fast._backends.shuffle import Shuffle
from credal_fast._mmd.exact import without_linear_offset
from credal_fast._mmd.two_sample import probe
from credal_fast._mmd.two_sample.relabel import Splits, in_enough_precision, splits_of_bins
from credal_fast._mmd.two_sample.trial import Trial
from credal_fast._mmd.two_sample.units import Units

_FEWEST_ROWS = 1000  # of a reference; below this, permuting single rows is about as quick
_FEWEST_BATCH_BINS, _FEWEST_BINS, _MOST_REFERENCE_BINS = 12, 128, 256


def applies(trial: Trial) -> bool:
    """Otherwise the reference's pairs are a small part of the work, or the caller has said what to permute."""
    m, n = len(trial.x), len(trial.y)
    is_default = trial.options.method == "permutation" and trial.groups is None and trial.options.bins == "auto"
    return trial.stored is not None and is_default and m >= max(_FEWEST_ROWS, 2 * n)


def units_of(trial: Trial) -> Units:
    """The runs are the reference's bins, the batch's, the batch's left-over rows if any, and then the reference's."""
    m, n = len(trial.x), len(trial.y)
    size = 1 << (max(min(n // _FEWEST_BATCH_BINS, (m + n) // _FEWEST_BINS), 1).bit_length() - 1)
    x_bins, y_bins = min((m - 1) // size, _MOST_REFERENCE_BINS), n // size
    rests = [n % size, m - x_bins * size] if n % size else [m - x_bins * size]
    sizes = np.array([size] * (x_bins + y_bins) + rests, np.int64)
    return Units(Groups(sizes), np.arange(x_bins + y_bins) >= x_bins, np.arange(len(rests)) < len(rests) - 1, False)


def relabel(trial: Trial, terms: Terms, units: Units) -> Splits:
    stored, (_, permutations, _, seed, _) = trial.stored, trial.options
    assert stored is not None
    x, y, job = without_linear_offset(terms, trial.x, trial.y, trial.job)
    sizes, in_y = units.groups.sizes, np.append(units.given, units.fixed)
    batch = slice(int(in_y.argmax()), len(sizes) - 1)
    y_bins = Groups(sizes[batch], trial.job.backend.permutation(len(y), seed, Stream.SHUFFLE_Y))
    labels = units.labels(permutations, seed, job._replace(report=None))

    def compute(terms: Terms, job: Job) -> Splits:
        key = job.backend.name, job.dtype.name, x.dtype.name, int(sizes[0])
        x_job, y_job, cross_job = job.split((key not in stored) * len(x) ** 2 / 2, len(y) ** 2 / 2, len(x) * len(y))
        if key not in stored:  # threads that race here store equal values
            x_bins = Groups(sizes[~in_y], _order(len(x), int(sizes[-1])))
            stored[key] = x_bins, job.backend.group_sums(terms, x, x_bins, None, None, x_job, squares=True)
        x_bins, xx = stored[key]
        yy = job.backend.group_sums(terms, y, y_bins, None, None, y_job, squares=True)
        xy = job.backend.group_sums(terms, x, x_bins, y, y_bins, cross_job, squares=True)
        pairs, first = np.empty((len(sizes), len(sizes))), batch.start
        pairs[:first, :first], pairs[batch, batch] = xx.pairs[0, :-1, :-1], yy.pairs[0]
        pairs[-1, ~in_y] = pairs[~in_y, -1] = xx.pairs[0, -1]
        pairs[~in_y, batch], pairs[batch, ~in_y] = xy.pairs[0], xy.pairs[0].T
        return splits_of_bins(pairs[None], xx.squares + yy.squares + 2 * xy.squares, units, labels, job)

    # The three blocks are rounded each in its own way, which in float32 could break the ties of discrete data.
    if job.dtype == FLOAT32 and probe.often_repeat(probe.some_values(terms, [x, y], job)):
        job = job._replace(dtype=FLOAT64)
    return in_enough_precision(compute, terms, False, job)


def _order(rows: int, left_over: int) -> Array:
    """Random rows for the bins, and then the others as they lie, which is quicker to read."""
    order = Shuffle(rows, 0, Stream.SHUFFLE_X)[:]
    order[-left_over:].sort()
    return order
