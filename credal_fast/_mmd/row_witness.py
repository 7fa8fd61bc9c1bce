"""The sums of MMD², with the witness at the samples' own rows, in one pass over the pairs.

Large samples get the witness's means over random bins, which cost no more than the sums do.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, Array, to_host
from credal_fast._arrays.power import whole_power
from credal_fast._backends.protocol import Groups, Job, Terms
from credal_fast._backends.random import Stream
from credal_fast._backends.shuffle import Shuffle
from credal_fast._chunked.lazy import LazyRows
from credal_fast._mmd import pairless
from credal_fast._mmd.exact import SelfSums, Sums, exact_sums

# Up to this many pooled rows² times (columns + 32), a sum for each row is as quick as sums by bins.
_MOST_WORK_BY_ROWS = 5e8
_FEWEST_BINS, _MOST_BINS, _USUAL_BIN_ROWS = 128, 512, 32
_FEWEST_AVERAGED_ROWS = 1024
_PROBE_ROWS = 32


class _BinSums(NamedTuple):
    """For each bin of a sample, its rows' sums with that sample's other rows, the other sample, and themselves."""

    within: Array
    across: Array
    diagonal: Array
    sizes: Array | int


class Witness(NamedTuple):
    """For each bin of one sample. It is positive where that sample is the denser one."""

    pulls: Array
    """How far the bin moves the unbiased MMD². Their squares add up to this sample's part of its variance."""
    whole: Array
    """The mean witness with no row left out. Only this shows a row that is like no other."""


def sums_and_witness(terms: Terms, x: Array, y: Array, job: Job, seed: int) -> tuple[Sums, list[Witness]]:
    """The witness may overflow."""
    m, n = len(x), len(y)
    if pairless.applies(terms, x, m * n):
        at_x, at_y = np.split(pairless.witness(terms, x, y), [m])
        sides = [Witness(2 * (at - at.mean()) / (len(at) * (len(at) - 1)) ** 0.5, at) for at in (at_x, -at_y)]
        return exact_sums(terms, x, y, job), sides
    if (m + n) ** 2 * (x.shape[1] + 32) <= _MOST_WORK_BY_ROWS and LazyRows not in map(type, (x, y)):
        return _summed(_by_rows(terms, x, y, job), m, n)
    bins = _bins(m, seed, Stream.SHUFFLE_X), _bins(n, seed, Stream.SHUFFLE_Y)
    job = job._replace(averaged=min(m, n) >= _FEWEST_AVERAGED_ROWS)
    if job.averaged and job.dtype == FLOAT32 and type(x) is type(y) is np.ndarray:
        # As one sample the rows may be rounded to bytes, as in `mmd2`, while the MMD is small enough for that.
        pooled, trusted = _by_pooled_bins(terms, x, y, bins, job._replace(split_rows=min(m, n)))
        if (found := _summed(pooled, m, n))[0].unbiased <= trusted:
            return found
    return _summed(_by_bins(terms, x, y, bins, job), m, n)


def distances_from_centre(terms: Terms, sample: Array, job: Job) -> Array:
    """Each row's distance in the kernel's space from a typical row, in linear time."""
    probe = sample[:: max(1, len(sample) // _PROBE_ROWS)]
    centre = np.sort(probe[:], axis=0)[len(probe) // 2][None]
    near = to_host(job.backend.product(terms, sample, centre, np.ones((1, 1)), job._replace(report=None)))[:, 0]
    squares = _diagonal(terms, sample) + _diagonal(terms, centre) - 2 * near
    return np.asarray(np.sqrt(np.maximum(squares, 0.0)))


def _diagonal(terms: Terms, z: Array) -> Array:
    """k(z, z) for each row."""
    diagonal = np.zeros(len(z))
    for term in terms:
        if term.family == "polynomial":
            for span, rows in pairless.chunks(term, z):
                norms = np.einsum("ij,ij->i", rows, rows)
                diagonal[span] += term.weight * whole_power(term.gamma * norms + term.coef0, int(term.shape))
        elif term.family != "energy":
            diagonal += term.weight
    return diagonal


def _summed(sides: list[_BinSums], m: int, n: int) -> tuple[Sums, list[Witness]]:
    cross, selves, witnesses = float(sides[0].across.sum()) / (m * n), [], []
    for (within, across, diagonal, sizes), rows, others in zip(sides, (m, n), (n, m), strict=True):
        selves.append(SelfSums.of_totals(float(within.sum()), float(diagonal.sum()), rows))
        across = across / others
        centred = within / (rows - 1) - across - (selves[-1].unbiased - cross) * sizes
        pulls = centred * (4 / (sizes * rows * (len(within) - 1))) ** 0.5
        witnesses.append(Witness(pulls, ((within + diagonal) / rows - across) / sizes))
    return Sums(selves[0], selves[1], cross), witnesses


def _by_rows(terms: Terms, x: Array, y: Array, job: Job) -> list[_BinSums]:
    z, m = np.concatenate([x, y]), len(x)
    members, diagonal = np.zeros((len(z), 2)), _diagonal(terms, z)
    members[:m, 0] = members[m:, 1] = 1
    with_x, with_y = to_host(job.backend.product(terms, z, None, members, job)).T
    return [
        _BinSums(with_x[:m] - diagonal[:m], with_y[:m], diagonal[:m], 1),
        _BinSums(with_y[m:] - diagonal[m:], with_x[m:], diagonal[m:], 1),
    ]


def _bins(rows: int, seed: int, stream: Stream) -> Groups:
    count = min(rows, max(_FEWEST_BINS, min(rows // _USUAL_BIN_ROWS, _MOST_BINS)))
    return Groups(np.diff(np.arange(count + 1, dtype=np.int64) * rows // count), Shuffle(rows, seed, stream)[:])


def _by_pooled_bins(
    terms: Terms, x: Array, y: Array, bins: tuple[Groups, Groups], job: Job
) -> tuple[list[_BinSums], float]:
    """The float is `GroupSums.trusted_mmd2`. The two samples' bins take turns, so the engine sees a shift early."""
    turns = np.concatenate([np.linspace(0, 1, len(side.sizes)) for side in bins]).argsort(kind="stable")
    sizes, in_y = np.append(bins[0].sizes, bins[1].sizes)[turns], turns >= len(bins[0].sizes)
    order, row_in_y = np.empty(len(x) + len(y), np.int64), np.repeat(in_y, sizes)
    order[~row_in_y], order[row_in_y] = np.asarray(bins[0].order), np.asarray(bins[1].order) + len(x)
    sums = job.backend.group_sums(terms, np.concatenate([x, y]), Groups(sizes, order), None, None, job)
    totals = [sums.pairs[0][:, side].sum(axis=1) for side in (~in_y, in_y)]
    return [
        _BinSums(totals[index][side], totals[1 - index][side], sums.diagonal[0, side], sizes[side])
        for index, side in enumerate((~in_y, in_y))
    ], sums.trusted_mmd2


def _by_bins(terms: Terms, x: Array, y: Array, bins: tuple[Groups, Groups], job: Job) -> list[_BinSums]:
    x_bins, y_bins = bins
    x_job, y_job, cross_job = job.split(len(x) ** 2 / 2, len(y) ** 2 / 2, len(x) * len(y))
    xx = job.backend.group_sums(terms, x, x_bins, None, None, x_job)
    yy = job.backend.group_sums(terms, y, y_bins, None, None, y_job)
    xy = job.backend.group_sums(terms, x, x_bins, y, y_bins, cross_job).pairs[0]
    return [
        _BinSums(xx.pairs[0].sum(axis=1), xy.sum(axis=1), xx.diagonal[0], x_bins.sizes),
        _BinSums(yy.pairs[0].sum(axis=1), xy.sum(axis=0), yy.diagonal[0], y_bins.sizes),
    ]
