"""The unbiased MMD² of the given split of the pooled rows, and of random ones.

The rows are shuffled first. Under the null hypothesis the given labels are then one more uniform label vector,
independent of the matrix that the backend sees, and go through the same arithmetic. So the test is exact whatever the
rounding, as long as everything else depends on the B + 1 vectors symmetrically. Rows that are read from a
file stay where they lie, and there the tolerance for ties covers the rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._arrays.device import is_on_device
from credal_fast._arrays.memory import require_memory
from credal_fast._arrays.spans import spans
from credal_fast._backends.protocol import AVERAGED_GROUP_ROWS, Groups, Job, LabelSums, Terms
from credal_fast._chunked.lazy import CHUNK_BYTES, LazyRows, is_mapped, pooled
from credal_fast._chunked.storage import COPY_BYTES
from credal_fast._messages import Message
from credal_fast._mmd.exact import without_linear_offset
from credal_fast._mmd.landmarks.basis import DOT
from credal_fast._mmd.overflow import finite
from credal_fast._mmd.two_sample import probe
from credal_fast._mmd.two_sample.units import MOST_SINGLE_ROWS, Units, of_rows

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

_MARKS_AT_ONCE = 1 << 18
# With fewer than one bin in this many marked, looking up their pairs is quicker than a matrix product.
_SPARSE_MARKS = 6


class Splits(NamedTuple):
    """Each field has a row for each kernel."""

    mmd2: Array
    """The given split first, and then the random ones."""
    tolerance: Array
    """A column: how far apart rounding can put two equal values of `mmd2`."""
    rms: Array
    """A column: the root mean square of the off-diagonal kernel values."""


def relabel(
    terms: Terms, separate: bool, x: Array, y: Array, job: Job, permutations: int, seed: int, units: Units | None = None
) -> Splits:
    """With `separate`, each term is a kernel of its own. Both samples have at least 2 rows. Bins are the default."""
    units = units or of_rows(len(x), len(y), "auto", seed, job)
    samples = [x, y] if units.marks_x else [y, x]
    # A few rows can be too wide to pool, as sparse ones are. Each is then a bin of its own.
    is_wide = len(x) + len(y) <= MOST_SINGLE_ROWS and (x.size + y.size) * x.dtype.itemsize > COPY_BYTES
    if is_chunked := (is_wide or not units.single_rows) and not all(map(_is_in_memory, samples)):
        *samples, job = without_linear_offset(terms, samples[0], samples[1], job)
        z, groups = pooled(*samples), units.groups
    else:
        z, groups = _shuffled(samples, units.groups.order), Groups(units.groups.sizes)
        z, _, job = without_linear_offset(terms, z, z[:0], job)
        averages = not units.single_rows and min(map(len, samples)) >= max(AVERAGED_GROUP_ROWS, len(z) / 4)
        samples, job = [z], job.as_asked()._replace(averaged=averages)
    if len(z) <= _FEW_ROWS:
        job = job._replace(dtype=FLOAT64)
    labels_job, sums_job = job.split(100 * len(units.given), len(z) ** 2)
    labels = units.labels(permutations, seed, labels_job)

    def compute(terms: Terms, job: Job) -> Splits:
        repeats = job.dtype == FLOAT32 and probe.often_repeat(probe.some_values(terms, samples, job))
        if units.single_rows and not is_chunked:
            ones = np.full(labels.shape[1], units.given.sum())
            return _splits(job.backend.label_sums(terms, separate, z, labels, job), ones, len(z), job.dtype, repeats)
        job = job._replace(averaged=job.averaged and not repeats)
        # Bytes may serve while no split's MMD² is large. Bins of the caller's groups give splits of unlike sizes.
        for split_rows in (min(len(x), len(y)) if np.ptp(groups.sizes[: len(units.given)]) == 0 else 0, 0):
            split_job = job._replace(split_rows=split_rows)
            sums = job.backend.group_sums(terms, z, groups, None, None, split_job, separate=separate, squares=True)
            splits = splits_of_bins(sums.pairs, sums.squares, units, labels, job, repeats)
            if splits.mmd2.max() <= sums.trusted_mmd2:
                break
        return splits

    return in_enough_precision(compute, terms, separate, sums_job)


def in_enough_precision(compute: Callable[[Terms, Job], Splits], terms: Terms, separate: bool, job: Job) -> Splits:
    """Computes again in float64 each kernel whose splits float32 blurs."""
    splits = compute(terms, job)
    if job.dtype == FLOAT32:
        blurred = splits.tolerance[:, 0] > _LARGEST_SHARE * splits.mmd2.std(axis=1)
        again = np.flatnonzero(blurred | (splits.rms[:, 0] < _SMALLEST_FLOAT32_RMS))
        if len(again):
            chosen = tuple(terms[index] for index in again) if separate else terms
            for whole, part in zip(splits, compute(chosen, job._replace(dtype=FLOAT64)), strict=True):
                whole[again] = part
    return splits


def splits_of_bins(
    pairs: Array, squares: Array, units: Units, labels: Array, job: Job, repeats: bool = False
) -> Splits:
    """From symmetric sums over the pairs i ≠ j between the runs of `units`, of shape (kernels, runs, runs).

    `labels` are `units.labels`. `squares` holds each kernel's Σk², or zeros. `job.dtype` is what the sums were computed
    in, and `repeats` says whether kernel values often repeat.
    """
    count, moving, marked = labels.shape[1], len(units.given), int(units.given.sum())
    within, marginal, ones = np.empty((len(pairs), count)), np.empty((len(pairs), count)), np.empty(count)
    add_up = _by_lookup if _SPARSE_MARKS * marked < moving else _by_product
    with np.errstate(over="ignore", invalid="ignore"):  # checked below
        row_sums = pairs.sum(axis=2)
        for span in spans(count, max(1, _MARKS_AT_ONCE // moving)):
            words = np.ascontiguousarray(labels[:, span].T, "<u4").view(np.uint8)
            marks = np.unpackbits(words, axis=1, count=pairs.shape[1], bitorder="little").view(bool)
            marks[:, moving:] = units.fixed
            within[:, span], totals = add_up(pairs, np.vstack([row_sums, units.groups.sizes]), marks, job)
            marginal[:, span], ones[span] = totals[:-1], totals[-1]
        sums = LabelSums(within, marginal, row_sums.sum(axis=1), squares)
    finite(np.max([np.abs(part).max() for part in sums]))
    return _splits(sums, ones, int(units.groups.sizes.sum()), job.dtype, repeats)


def _by_product(pairs: Array, vectors: Array, marks: Array, job: Job) -> tuple[Array, Array]:
    """For each row of `marks`: each matrix's sum over the pairs of marked runs, and each vector's over those runs."""
    marks = marks.astype(FLOAT64)
    within, products = np.empty((len(pairs), len(marks))), np.empty_like(marks)
    for k, matrix in enumerate(pairs):
        # Unlike BLAS, the same on any thread count.
        job.backend.gram(DOT, marks, matrix, products, job._replace(dtype=FLOAT64, report=None))
        within[k] = np.multiply(products, marks, out=products).sum(axis=1)
    return within, np.array([np.multiply(marks, vector, out=products).sum(axis=1) for vector in vectors])


def _by_lookup(pairs: Array, vectors: Array, marks: Array, job: Job) -> tuple[Array, Array]:
    """As `_by_product`. Each row of `marks` has equally many."""
    runs = marks.shape[1]
    chosen = (np.flatnonzero(marks).reshape(len(marks), -1) - runs * np.arange(len(marks))[:, None]).T.copy()
    flat = pairs.reshape(len(pairs), -1)
    within = flat.take(chosen * (runs + 1), axis=1).sum(axis=1)
    for place in range(1, len(chosen)):
        within += 2 * flat.take(chosen[place] * runs + chosen[:place], axis=1).sum(axis=1)
    return within, vectors.take(chosen, axis=1).sum(axis=1)


def _is_in_memory(sample: Array) -> bool:
    return not isinstance(sample, LazyRows) or (sample.direct is not None and not is_mapped(sample.direct))


def _shuffled(samples: list[Array], order: Array | None) -> Array:
    """The pooled rows in this order."""
    if any(map(is_on_device, samples)):
        return np.concatenate(samples)[order]
    (m, width), n, dtype = samples[0].shape, len(samples[1]), np.result_type(*(sample.dtype for sample in samples))
    remedy = Message("remedy", "`method='block'` reads them a chunk at a time, and so do bins of a memory map")
    require_memory((m + n) * width * dtype.itemsize, f"pooling {m:,} and {n:,} rows", remedy)
    z, places = np.empty((m + n, width), dtype), np.empty(m + n, np.int64)
    places[order] = np.arange(m + n)
    for sample, sample_places in zip(samples, np.split(places, [m]), strict=True):
        for span in spans(len(sample), max(1, CHUNK_BYTES // z[0].nbytes)):
            z[sample_places[span]] = sample[span]
    return z


def _splits(sums: LabelSums, ones: Array, rows: int, dtype: np.dtype, repeats: bool) -> Splits:
    """`ones` counts the marked rows of each split."""
    ones = ones.astype(FLOAT64)
    zeros, pairs = rows - ones, rows * (rows - 1)
    total = sums.total[:, None]
    across = sums.marginal - sums.within
    small = sums.within / (ones * (ones - 1))
    large = (total - sums.marginal - across) / (zeros * (zeros - 1))
    cross = across / (ones * zeros)
    rounding = _TIE[dtype] * (1 / ones + 1 / zeros).max() + _SUM_ROUNDING
    if repeats:
        rounding += _REPEATED_ROUNDING * ones.max() ** 0.5 / rows
    rms = np.maximum(np.sqrt(sums.squares[:, None] / pairs), np.abs(total) / pairs)  # the squares may have underflowed
    return Splits((small - cross) + (large - cross), rounding * rms, rms)
