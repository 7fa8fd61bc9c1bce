"""Landmarks, and an orthonormal basis of their embeddings (Nyström's method).

With C the Cholesky factor of the landmarks' Gram matrix plus a ridge, a row has the coordinates f(z) = C⁻¹ k(L, z).
f(z)·f(z') is the part of k(z, z') that the landmarks span, and the rest is the residual. Coordinates are linear in the
kernel values, so those of a sum over rows take one solve. csrc/cpu/basis.cpp makes the same choices.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, empty_beside, to_host
from credal_fast._arrays.device import beside
from credal_fast._arrays.spans import spans
from credal_fast._backends.blas import BLAS
from credal_fast._backends.protocol import VALUE_TOLERANCE, Groups, Job, Term, Terms
from credal_fast._backends.random import Stream
from credal_fast._backends.shuffle import Shuffle
from credal_fast._kernels.gram import host_gram

COUNTS = (64, 128, 256, 512, 1024, 1536, 2560)
PROBE_ROWS = 384
DOT = (Term("polynomial", shape=1),)

# A landmark is the mean of this many neighbouring rows. On smooth data that leaves a third of the residual of a row.
_NEIGHBOURS = 16
_LEAST_NEAR = 0.1
_POOL_PER_LANDMARK, _USUAL_POOL, _POINTS_AT_ONCE = 8, 4096, 256
# A quarter of the most that rounding moves MMD².
_ROUNDING = {FLOAT32: 2.5e-7, FLOAT64: 2.5e-13}
# Of the rows' variance in the kernel's space. It keeps the solve from magnifying the rounding of kernel values.
_RIDGE = 1e-6


class Basis(NamedTuple):
    terms: Terms
    landmarks: Array
    """On the samples' device."""
    factor: Array

    def coordinates(self, values: Array, job: Job | None = None) -> Array:
        """The coordinates for each row of kernel values at the landmarks. A row may be a sum of such rows.

        With a job, the solve goes panel by panel, so that the engine does most of it on all its threads.
        """
        if job is None:
            return _solved(self.factor, values.T, "N").T
        found, wide = np.array(values, FLOAT64), job._replace(dtype=FLOAT64, report=None)
        for panel in spans(len(self.factor), _POINTS_AT_ONCE):
            if panel.start:
                known = np.empty_like(found[:, panel])
                job.backend.gram(DOT, found[:, : panel.start], self.factor[panel, : panel.start], known, wide)
                found[:, panel] -= known
            found[:, panel] = _solved(self.factor[panel, panel], found[:, panel].T, "N").T
        return found

    def coefficients(self, direction: Array) -> Array:
        """The c for which f(z)·direction = k(z, L)·c."""
        return _solved(self.factor, direction, "T")

    def of_rows(self, rows: Array, job: Job) -> Array:
        return self.coordinates(_cross_gram(self.terms, rows, self.landmarks, job), job)

    def of_groups(self, sample: Array, groups: Groups, job: Job) -> Array:
        """The sum of the rows' coordinates over each group."""
        return self.coordinates(sums_at(self.terms, sample, groups, self.landmarks, job), job)


class Residual(NamedTuple):
    """What a basis leaves of the kernel, on rows that had no part in it."""

    square: float
    """The mean square of the residual between two different rows."""
    diagonal: float


class Pilot:
    """Random rows of two samples: a probe, on which bases are judged, and then the pool that they are made from."""

    def __init__(self, terms: Terms, x: Array, y: Array, numbers: Array, job: Job) -> None:
        """`numbers` count through x and then y. Any leading part of them must be a random sample too."""
        self._terms, self._job = terms, job._replace(report=None)
        in_x, rows = numbers < len(x), np.empty((len(numbers), x.shape[1]), np.result_type(x.dtype, y.dtype))
        rows[in_x], rows[~in_x] = to_host(x[numbers[in_x]]), to_host(y[numbers[~in_x] - len(x)])
        probe, self._pool = np.split(rows, [min(PROBE_ROWS, (len(x) + len(y)) // 3)])
        self._probe = beside(probe, x)
        self._gram = host_gram(terms, self._probe, self._job)
        self.square = centred_square(self._gram)
        """The mean square of the centred kernel between two rows, which sets the noise of the exact MMD²."""

    @classmethod
    def of_each(cls, terms: Terms, x: Array, y: Array, most: int, seed: int, job: Job) -> Pilot:
        """A pilot for bases of up to `most` landmarks. The samples take turns, as each weighs the same in the MMD."""
        rows = PROBE_ROWS + pool_rows(most)
        first, second = (
            Shuffle(len(x), seed, Stream.LANDMARKS)[:rows],
            Shuffle(len(y), seed, Stream.LANDMARKS_Y)[:rows],
        )
        turns = np.argsort(np.concatenate([np.arange(len(first)), np.arange(len(second))]), kind="stable")
        return cls(terms, x, y, np.concatenate([first, second + len(x)])[turns[:rows]], job)

    @classmethod
    def of_pooled(cls, terms: Terms, x: Array, y: Array, most: int, seed: int, job: Job) -> Pilot:
        """Every row is as likely as any other, whichever sample it is in, as a permutation test needs."""
        return cls(terms, x, y, Shuffle(len(x) + len(y), seed, Stream.LANDMARKS)[: PROBE_ROWS + pool_rows(most)], job)

    def basis(self, count: int) -> Basis:
        """A basis of `count` landmarks, or fewer from a small pool."""
        pool = self._pool[: pool_rows(count)]
        points = pool[:count]
        if len(pool) >= 2 * max(count, _NEIGHBOURS):
            placed = beside(pool, self._probe)
            points = np.concatenate([self._local_means(placed, span) for span in spans(count, _POINTS_AT_ONCE)])
        landmarks = beside(points, self._probe)
        gram = host_gram(self._terms, landmarks, self._job)
        gram[np.diag_indices(len(gram))] += _RIDGE * (1 - gram.mean()) + len(gram) * VALUE_TOLERANCE[FLOAT64]
        return Basis(self._terms, landmarks, cholesky(gram))

    def _local_means(self, pool: Array, points: slice) -> Array:
        near = _cross_gram(self._terms, pool[points], pool, self._job)
        nearest = np.argpartition(near, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:]
        means = sum(self._pool[column] / _NEIGHBOURS for column in nearest.T)
        # Under a narrow kernel a row has no such neighbours, and their mean would be close to no row at all.
        return np.where(np.take_along_axis(near, nearest[:, :1], axis=1) < _LEAST_NEAR, self._pool[points], means)

    def rounding(self, mmd2: float) -> float:
        """The part of an estimate's rounding error that no residual shows, since it is the same in every batch.

        That is a function of the pair of rows, which cancels between the three sums as far as the samples are alike.
        Where rows repeat, so do their errors, whether or not the samples differ.
        """
        rows, variance = len(self._gram), 1 - float(self._gram.mean())
        twins = (np.count_nonzero(self._gram > 1 - 1e-10) - rows) / max(rows * (rows - 1), 1)
        return _ROUNDING[self._job.dtype] * min(twins + math.sqrt(max(mmd2, 0) / max(variance, 1e-10)), 1.0)

    def spanning(self, counts: Sequence[int], share: float) -> tuple[Basis, Residual]:
        """The first of these sizes that leaves at most that share of `square`, or else the last."""
        for count in counts:
            residual = self.residual(basis := self.basis(count))
            if residual.square <= share * self.square:
                break
        return basis, residual

    def residual(self, basis: Basis) -> Residual:
        coordinates = basis.of_rows(self._probe, self._job._replace(dtype=FLOAT64))
        left = self._gram - products(coordinates)
        return Residual(_mean_square(left), max(float(left.diagonal().mean()), 0.0))


def cholesky(matrix: Array) -> Array:
    """The lower factor. The symmetric matrix is overwritten."""
    from scipy import linalg

    with BLAS:
        return np.asarray(linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))


@BLAS
def products(rows: Array) -> Array:
    """The dot products of every two rows, also within each of a stack of matrices."""
    return np.asarray(rows @ rows.swapaxes(-1, -2))


def _solved(factor: Array, values: Array, transposed: str) -> Array:
    from scipy.linalg import solve_triangular

    with BLAS:
        return np.asarray(solve_triangular(factor, values, lower=True, trans=transposed, check_finite=False))


def pool_rows(landmarks: int) -> int:
    return max(min(_POOL_PER_LANDMARK * landmarks, _USUAL_POOL), 2 * landmarks)


def sums_at(terms: Terms, sample: Any, groups: Groups, landmarks: Array, job: Job) -> Array:
    """Σ k(z, l) over the rows z of each group, for each landmark l."""
    each = Groups(np.ones(len(landmarks), np.int64))
    return np.asarray(job.backend.group_sums(terms, sample, groups, landmarks, each, job).pairs[0])


def _cross_gram(terms: Terms, x: Array, y: Array, job: Job) -> Array:
    gram = empty_beside(x, (len(x), len(y)), job.dtype)
    job.backend.gram(terms, x, y, gram, job)
    return to_host(gram)


def centred_square(gram: Array) -> float:
    """The mean square of the centred kernel between two rows."""
    means = (gram.sum(axis=0) - gram.diagonal()) / max(len(gram) - 1, 1)
    return _mean_square(gram - means - means[:, None] + means.mean())


def _mean_square(matrix: Array) -> float:
    """The mean square of the entries off the diagonal."""
    matrix = matrix - np.diag(matrix.diagonal())
    return float(np.einsum("ij,ij->", matrix, matrix)) / max(len(matrix) * (len(matrix) - 1), 1)
