"""The unbiased MMD² of the given split of the pooled rows, and of random ones.

The rows are shuffled first. Under the null hypothesis the given labels are then one more uniform label vector,
independent of the matrix that the backend sees, and go through the same arithmetic. So the test is exact whatever the
rounding, as long as everything else depends on the B + 1 vectors symmetrically.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, to_host
from credal_fast._backends.protocol import Job, Terms
from credal_fast._backends.random import Stream
from credal_fast._mmd.exact import SelfSums, Sums, without_linear_offset
from credal_fast._mmd.two_sample import probe

# Splits that tie in exact arithmetic come out within this many times rms(k) * (1/m + 1/n) of each other. The null's
# standard deviation is about 1.4 * rms(centred k) * (1/m + 1/n), so their ratio does not depend on the sizes.
_TIE = {FLOAT32: 4e-5, FLOAT64: 5e-13}
# The float64 sums round too, by this many times rms(k) at any size.
_SUM_ROUNDING = 1e-13
# Where kernel values repeat, so do the roundings of a tile's float32 sums. That adds this many times
# rms(k) * √(min(m, n)) / (m + n).
_REPEATED_ROUNDING = 1e-4
# A float32 tolerance above this share of the null's standard deviation would raise a p-value near 0.05 by over 0.001.
_LARGEST_SHARE = 0.01
# So few rows cost little in float64, and they tie often.
_FEW_ROWS = 128
# Kernel values below this have squares that underflow in float32.
_SMALLEST_FLOAT32_RMS = 1e-12


class Splits(NamedTuple):
    """Each field has a row for each kernel."""

    mmd2: Array
    """The given split first, and then the random ones."""
    tolerance: Array
    """A column: how far apart rounding can put two equal values of `mmd2`."""
    rms: Array
    """A column: the root mean square of the off-diagonal kernel values."""
    means: Array
    """For the given split, the off-diagonal means within the smaller sample, within the larger, and across."""

    def given_sums(self, m: int, n: int, weights: Array) -> Sums:
        """Of the weighted sum of the kernels, if that is 1 on the diagonal."""
        *own, cross = (self.means * weights[:, None]).sum(axis=0).tolist()
        sizes = sorted((m, n))
        small, large = (SelfSums.unweighted(k * s * (s - 1), s, s) for k, s in zip(own, sizes, strict=True))
        return Sums(small, large, cross) if m <= n else Sums(large, small, cross)


def relabel(terms: Terms, separate: bool, x: Array, y: Array, job: Job, permutations: int, seed: int) -> Splits:
    """With `separate`, each term is a kernel of its own. Both samples have at least 2 rows."""
    # Ones mark the smaller sample: the sum within the other comes from a difference, which must not be small.
    small, large = (x, y) if len(x) <= len(y) else (y, x)
    rows, ones = len(x) + len(y), len(small)
    order = to_host(job.backend.permutation(rows, seed, Stream.POOLED_ROWS))
    z = np.concatenate([small, large])[order]
    z, _, job = without_linear_offset(terms, z, z[:0], job)
    if rows <= _FEW_ROWS:
        job = job._replace(dtype=FLOAT64)
    labels_job, sums_job = job.split(100, rows)
    labels = np.column_stack(
        [_packed(order < ones), job.backend.random_labels(rows, ones, permutations, seed, labels_job)]
    )
    splits = _splits(terms, separate, z, ones, labels, sums_job)
    if job.dtype == FLOAT32:
        blurred = splits.tolerance[:, 0] > _LARGEST_SHARE * splits.mmd2.std(axis=1)
        again = np.flatnonzero(blurred | (splits.rms[:, 0] < _SMALLEST_FLOAT32_RMS))
        if len(again):
            chosen = tuple(terms[index] for index in again) if separate else terms
            sharper = _splits(chosen, separate, z, ones, labels, sums_job._replace(dtype=FLOAT64))
            for whole, part in zip(splits, sharper, strict=True):
                whole[again] = part
    return splits


def _packed(bits: Array) -> Array:
    padded = np.zeros(-(-len(bits) // 32) * 32, dtype=bool)
    padded[: len(bits)] = bits
    return np.packbits(padded, bitorder="little").view("<u4").astype(np.uint32)


def _splits(terms: Terms, separate: bool, z: Array, ones: int, labels: Array, job: Job) -> Splits:
    sums = job.backend.label_sums(terms, separate, z, labels, job)
    zeros, pairs = len(z) - ones, len(z) * (len(z) - 1)
    total = sums.total[:, None]
    across = sums.marginal - sums.within
    small = sums.within / (ones * (ones - 1))
    large = (total - sums.marginal - across) / (zeros * (zeros - 1))
    cross = across / (ones * zeros)
    rounding = _TIE[job.dtype] * (1 / ones + 1 / zeros) + _SUM_ROUNDING
    if job.dtype == FLOAT32 and probe.often_repeat(probe.some_values(terms, [z], job)):
        rounding += _REPEATED_ROUNDING * ones**0.5 / len(z)
    rms = np.maximum(np.sqrt(sums.squares[:, None] / pairs), np.abs(total) / pairs)  # the squares may have underflowed
    means = np.column_stack([small[:, 0], large[:, 0], cross[:, 0]])
    return Splits((small - cross) + (large - cross), rounding * rms, rms, means)
