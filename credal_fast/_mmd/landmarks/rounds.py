"""One round of the landmark estimator: the projected sums over all pairs, corrected on a random share of them.

The pooled rows are shuffled and cut into blocks, and a few consecutive blocks make a batch. All kernel values within a
batch are computed. Pairs within a block count as they are. Pairs in different blocks count by their projection, plus
the residuals seen between the blocks of each batch, scaled up to all such pairs. Every pair of rows is equally likely
to be seen, so this is unbiased for the exact sums, whatever the landmarks and however their kernel values are rounded.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._arrays.device import beside
from credal_fast._arrays.spans import spans
from credal_fast._backends.protocol import Groups, Job, Terms
from credal_fast._backends.shuffle import Shuffle
from credal_fast._chunked import lazy
from credal_fast._chunked.backend import run_tasks
from credal_fast._chunked.work import Chunk, Parts, joined
from credal_fast._mmd.landmarks.basis import Basis, products, sums_at

_SUMS_AT_ONCE = 1024


class WeightedSample(NamedTuple):
    """A sample, with equal weights or with the positive `weights` of its rows `support`, which sum to 1."""

    rows: Array
    weights: Array | None = None
    support: Array | None = None

    @classmethod
    def weighted(cls, rows: Array, weights: Array) -> WeightedSample:
        return cls(rows, weights[weights > 0], np.flatnonzero(weights))

    @property
    def size(self) -> int:
        return len(self.rows if self.support is None else self.support)

    @property
    def squares(self) -> float:
        """The sum of the squared weights."""
        return 1 / self.size if self.weights is None else float(np.square(self.weights).sum())

    def chunk(self, numbers: Array) -> Chunk | None:
        if not len(numbers):
            return None
        numbers = numbers if self.support is None else self.support[numbers]
        if isinstance(self.rows, lazy.LazyRows):
            return self.rows.chunk(numbers)
        return Chunk(self.rows, numbers, _unchanged)


class Batching(NamedTuple):
    batches: int
    blocks: int
    """The number of blocks in each batch."""

    @property
    def share(self) -> float:
        """The share of all pairs whose residuals are seen."""
        return (self.blocks - 1) / (self.blocks * self.batches)


class Round(NamedTuple):
    means: Array
    """2 by 2: Σ w_i w_j k_ij over the pairs i ≠ j within x, across, and within y."""
    variance: float
    """The variance of the sum of `means` times the coefficients that were given, as the residuals show it."""


def run_round(
    basis: Basis,
    sides: tuple[WeightedSample, WeightedSample],
    coefficients: Array,
    layout: Batching,
    order: Shuffle,
    job: Job,
) -> Round:
    batches, blocks = layout
    ends = np.arange(batches * blocks + 1) * len(order) // (batches * blocks)
    on_dask, width = any(lazy.is_on_dask(side.rows) for side in sides), sides[0].rows.shape[1]
    rows = lazy.LazyRows.over(sides[0].rows).chunk_rows(True) if on_dask else lazy.CHUNK_BYTES // 8 // width
    cuts = np.unique(np.linspace(0, batches, min(batches, math.ceil(len(order) / max(rows, 1))) + 1).astype(int))
    landmarks = Chunk(basis.landmarks, slice(None), _unchanged)

    def arguments() -> Iterator[tuple[Any, ...]]:
        for first, last in pairwise(cuts.tolist()):
            block_ends = ends[first * blocks : last * blocks + 1]
            numbers = order[block_ends[0] : block_ends[-1]]
            in_y = numbers >= sides[0].size
            y_sizes = np.add.reduceat(in_y, block_ends[:-1] - block_ends[0], dtype=np.int64)
            sizes = np.stack([np.diff(block_ends) - y_sizes, y_sizes]).reshape(2, -1, blocks)
            picks = numbers[~in_y], numbers[in_y] - sides[0].size
            weights = [None if s.weights is None else s.weights[p] for s, p in zip(sides, picks, strict=True)]
            yield *map(WeightedSample.chunk, sides, picks), weights, sizes, landmarks, first

    table = joined(run_tasks(_sum_batches, basis.terms, arguments(), np.diff(cuts).tolist(), job))
    scales = np.repeat([1 / side.size if side.weights is None else 1.0 for side in sides], blocks)
    table *= scales[:, None]
    exact, totals = table[..., : 2 * blocks] * scales, np.zeros((2, len(basis.factor)))
    for span in spans(batches, max(_SUMS_AT_ONCE // (2 * blocks), 1)):
        values = table[span, :, 2 * blocks :]
        coordinates = basis.coordinates(values.reshape(-1, values.shape[-1]), job).reshape(values.shape)
        totals += coordinates.reshape(len(values), 2, blocks, -1).sum(axis=(0, 2))
        exact[span] -= products(coordinates)
    # By batch, by two blocks, and by the two sides.
    left = exact.reshape(batches, 2, blocks, 2, blocks).transpose(0, 2, 4, 1, 3)
    within, between = np.einsum("baast->st", left), left[:, ~np.eye(blocks, dtype=bool)]
    block_pairs, batch_pairs = (float(np.square(np.diff(cut).astype(float)).sum()) for cut in (ends, ends[::blocks]))
    factor = (len(order) ** 2 - block_pairs) / (batch_pairs - block_pairs)
    residuals = (between * coefficients).sum(axis=(2, 3))  # each comes twice
    means = products(totals) + within + factor * between.sum(axis=(0, 1))
    return Round(means, 2 * factor**2 * residuals.size * float(residuals.var(ddof=2)))


def _unchanged(rows: Array) -> Array:
    return rows


def _sum_batches(
    job: Job, terms: Terms, x: Any, y: Any, weights: list[Array | None], sizes: Array, landmarks: Array, first: int
) -> Parts:
    """For each batch, a row for each side and block: its sums with each of those, and then at each landmark.

    `sizes` is by side, batch and block. Rows of equal weight count as 1 each.
    """
    _, batches, blocks = sizes.shape
    table = np.zeros((batches, 2 * blocks, 2 * blocks + len(landmarks)))
    ends, is_plain = np.cumsum(sizes.sum(axis=2), axis=1), weights[0] is None and weights[1] is None
    for side, rows in enumerate((x, y) if is_plain else ()):
        if rows is not None:
            filled = sizes[side] > 0
            at_landmarks = sums_at(terms, rows, Groups(sizes[side][filled]), landmarks, job._replace(report=None))
            table[:, side * blocks : (side + 1) * blocks, 2 * blocks :][filled] = at_landmarks
    for batch, step in enumerate(job.split(*[1.0] * batches)):
        block_sizes = sizes[:, batch].ravel()
        cuts = [slice(end - size.sum(), end) for end, size in zip(ends[:, batch], sizes[:, batch], strict=True)]
        z = np.concatenate([rows[cut] for rows, cut in zip((x, y), cuts, strict=True) if rows is not None])
        present, groups = np.flatnonzero(block_sizes), Groups(block_sizes[block_sizes > 0])
        pairs_job, landmarks_job = step.split(len(z) / 2, len(landmarks))
        if is_plain:
            pairs = job.backend.group_sums(terms, z, groups, None, None, pairs_job).pairs[0]
        else:
            w = [np.ones(c.stop - c.start) if w is None else w[c] for w, c in zip(weights, cuts, strict=True)]
            v = np.zeros((len(z), len(present)))
            v[np.arange(len(z)), groups.labels()] = np.concatenate(w)
            pairs = np.einsum("ia,ib->ab", v, to_host(job.backend.product(terms, z, None, beside(v, z), pairs_job)) - v)
            values = to_host(job.backend.product(terms, landmarks, z, beside(v, z), landmarks_job)).T
            table[batch, present, 2 * blocks :] = values
        table[batch, present[:, None], present] = pairs
    return {first: table}
