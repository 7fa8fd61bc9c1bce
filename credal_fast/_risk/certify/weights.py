"""Kernel mean matching: weights on the source rows that bring their mean embedding close to the target's.

The weights aim at the least D + `SPREAD_COST` ‖w‖₂ on the simplex, D being the MMD from the weighted source to the
target. They see no loss and no norm. A bound holds for any weights, so the search may cut corners; only D is exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, empty_beside, to_host
from credal_fast._backends.protocol import Job, Terms
from credal_fast._backends.random import Stream, generator
from credal_fast._kernels.ridge import host_gram
from credal_fast._mmd.bracket import root, rounding_allowance
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.exact import Sums, within

# The reweighted bound charges norm * D + about 1.4 ‖w‖₂, so this is its best trade-off at a norm near 1.4.
SPREAD_COST = 1.0

# Up to this many source rows their Gram matrix is stored: 32 MB.
DENSE_ROWS = 2048
# Beyond it, a low-rank copy of at most 256 MB is solved first, and then refined with a few exact products.
_LANDMARKS = 512
_LOW_RANK_VALUES = 1 << 25
EXACT_PRODUCTS = 10

_STORED_PRODUCTS = 300
_TOLERANCE = 1e-3


class Matching(NamedTuple):
    weights: Array
    distance: float
    """The MMD from the weighted source to the target, rounded up."""
    sums: Sums
    """Without weights."""


class _Problem(NamedTuple):
    """D(w)² = w'Kw - 2 w'cross + own."""

    multiply: Callable[[Array], Array]
    cross: Array
    own: float


def match(terms: Terms, x: Array, y: Array, job: Job, seed: int, *, final_dtype: np.dtype = FLOAT64) -> Matching:
    """`final_dtype` is that of the sums behind D. Near 0, float32's rounding allowance alone would make it 0.009."""
    m, n = len(x), len(y)
    search = m * m * (1 if m <= DENSE_ROWS else EXACT_PRODUCTS + 1)
    cross_job, y_job, x_job, search_job, final_job = job._replace(dtype=final_dtype).split(
        m * n, n * n / 2, m * m / 2, search, m * m / 2
    )
    cross = to_host(job.backend.product(terms, x, y, np.ones((n, 1)), cross_job))[:, 0] / n
    within_y = within(terms, y, None, y_job)
    sums = Sums(within(terms, x, None, x_job), within_y, float(cross.mean()))
    warn_if_degenerate(sums, terms, x, y, final_job)
    weights = _search(terms, x, y, cross, within_y.biased, search_job._replace(dtype=job.dtype), seed)
    square = Sums(within(terms, x, weights, final_job), within_y, float(weights @ cross)).biased
    if _objective(square, weights) > root(sums.biased) + SPREAD_COST / math.sqrt(m):
        weights, square = np.full(m, 1 / m), sums.biased
    return Matching(weights, root(square + rounding_allowance(final_job)), sums)


def _search(terms: Terms, x: Array, y: Array, cross: Array, own: float, job: Job, seed: int) -> Array:
    start = np.full(len(x), 1 / len(x))
    if len(x) <= DENSE_ROWS:
        return _descend(_Problem(host_gram(terms, x, job).__matmul__, cross, own), start, _STORED_PRODUCTS)
    first, *others = job.split(*[1.0] * (EXACT_PRODUCTS + 1))
    start = _descend(_low_rank(terms, x, y, own, first, seed), start, _STORED_PRODUCTS)
    steps = iter(others)

    def multiply(v: Array) -> Array:
        return to_host(job.backend.product(terms, x, None, v[:, None], next(steps)))[:, 0]

    return _descend(_Problem(multiply, cross, own), start, EXACT_PRODUCTS)


def _low_rank(terms: Terms, x: Array, y: Array, own: float, job: Job, seed: int) -> _Problem:
    """The problem with the source's embeddings projected on those of a few of its rows (Nyström's method)."""
    count = max(1, min(len(x), _LANDMARKS, _LOW_RANK_VALUES // len(x)))
    landmarks = x[np.sort(generator(seed, Stream.LANDMARKS).choice(len(x), count, replace=False))]
    job, quiet = job._replace(dtype=FLOAT64), job._replace(dtype=FLOAT64, report=None)
    block = empty_beside(x, (len(x), count), FLOAT64)
    job.backend.gram(terms, x, landmarks, block, job)
    block = to_host(block)
    values, vectors = np.linalg.eigh(host_gram(terms, landmarks, quiet))
    stable = values > 1e-8 * values[-1]
    whiten = vectors[:, stable] / np.sqrt(values[stable])
    target = to_host(job.backend.product(terms, landmarks, y, np.ones((len(y), 1)), quiet))[:, 0] / len(y)

    def expand(at_landmarks: Array) -> Array:
        return np.asarray(block @ (whiten @ (at_landmarks @ whiten)))

    return _Problem(lambda v: expand(v @ block), expand(target), own)


def _descend(problem: _Problem, weights: Array, products: int) -> Array:
    """The best weights seen in at most `products` products, by accelerated projected gradient descent.

    Each step is one on D² + λ‖w‖², where λ = SPREAD_COST * D / ‖w‖ makes its gradient parallel to the objective's.
    K w is carried along linearly, so that a step takes one product, and it also shows whether the step was too long.
    """
    image = problem.multiply(weights)

    def square(w: Array, kw: Array) -> float:
        return float(w @ (kw - 2 * problem.cross)) + problem.own

    value = best_value = _objective(square(weights, image), weights)
    best, point, point_image = weights, weights, image
    # The top eigenvalue of the centred K is at most its trace, and usually far below; a bad guess is corrected.
    curvature, momentum, checkpoint = max(1e-3 * len(weights), 1.0), 0, value
    for step in range(1, products):
        penalty = SPREAD_COST * max(root(square(weights, image)), 1e-6) / float(np.linalg.norm(weights))
        gradient = point_image - problem.cross + penalty * point
        moved = _onto_simplex(point - gradient / (curvature + penalty))
        moved_image = problem.multiply(moved)
        change = moved - point
        length = float(change @ change)
        if length < 1e-18 / len(weights):
            break
        seen = float(change @ (moved_image - point_image)) / length
        moved_value = _objective(square(moved, moved_image), moved)
        if moved_value < best_value:
            best, best_value = moved, moved_value
        if seen > curvature:
            curvature = 1.2 * seen
            if moved_value > value:
                continue
        else:
            curvature *= 0.95
        momentum = 0 if moved_value > value else momentum + 1
        share = momentum / (momentum + 3)
        point, point_image = moved + share * (moved - weights), moved_image + share * (moved_image - image)
        weights, image, value = moved, moved_image, moved_value
        if step % 25 == 0:
            if checkpoint - best_value < _TOLERANCE * best_value:
                break
            checkpoint = best_value
    return np.asarray(best / best.sum())


def _objective(square: float, weights: Array) -> float:
    return root(square) + SPREAD_COST * float(np.linalg.norm(weights))


def _onto_simplex(point: Array) -> Array:
    """The nearest vector that is non-negative and sums to 1: point less a threshold, cut off at 0."""
    descending = np.sort(point)[::-1]
    threshold = ((descending.cumsum() - 1) / np.arange(1, len(point) + 1)).max()
    return np.asarray(np.maximum(point - threshold, 0.0))
