"""Kernel mean matching: weights on the source rows that bring their mean embedding close to the target's.

The weights aim at the least D + `SPREAD_COST` ‖w‖₂ on the simplex, D being the MMD from the weighted source to the
target. They see no loss and no norm. A bound holds for any weights, so the search may cut corners; only D is exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._backends.protocol import Job, Terms
from credal_fast._fits.low_rank import weights_by_landmarks
from credal_fast._fits.simplex import onto_simplex
from credal_fast._kernels.gram import host_gram
from credal_fast._mmd.bracket import root, rounding_allowance
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.exact import Sums, within
from credal_fast._mmd.landmarks.basis import Pilot
from credal_fast._mmd.landmarks.estimate import EstimatedSums, estimate
from credal_fast._mmd.landmarks.rounds import WeightedSample

# The reweighted bound charges norm * D + about 1.4 ‖w‖₂, so this is its best trade-off at a norm near 1.4.
SPREAD_COST = 1.0

# Up to this many source rows their Gram matrix is stored: 32 MB.
DENSE_ROWS = 2048
# Beyond it, landmarks give the weights: as few as leave this share of the centred kernel's mean square.
_LANDMARKS, _TARGET_RESIDUAL = (128, 256, 512), 1e-3
# Past so many source rows, whose passes take most of the time, that share grows with them, up to this factor.
_THRIFTY_ROWS, _THRIFT = 100_000, 5
# If they leave more than this, a source of up to so many rows gets a few steps with exact products too.
_RESIDUAL_TO_REFINE, _MOST_REFINED_ROWS, _EXACT_PRODUCTS = 0.05, 100_000, 10
# The accuracy of an averaged float32 MMD². Sums from landmarks need be no better, nor within this share of their noise.
_SUM_ERROR, _NOISE_SHARE = 1e-6, 0.02

# The unweighted MMD² is no part of the bound, so this share of it is accuracy enough.
_MMD_SHARE = 0.01

_STORED_PRODUCTS = 300
_TOLERANCE = 1e-3


class Matching(NamedTuple):
    weights: Array
    distance: float
    """The MMD from the weighted source to the target, rounded up."""
    sums: Sums
    """Without weights."""
    is_approximate: bool = False
    """Whether the sums come from landmarks. `distance` is then rounded up by two standard errors."""


def match(
    terms: Terms, x: Array, y: Array, job: Job, seed: int, *, final_dtype: np.dtype = FLOAT64, rigorous: bool = True
) -> Matching:
    """`final_dtype` is that of the sums behind D. Near 0, float32's rounding allowance alone would make it 0.009.

    Unless D must be `rigorous`, that of a large source comes from averaged sums, or from landmarks.
    """
    m, n = len(x), len(y)
    if m <= DENSE_ROWS:
        return _exact(terms, x, y, None, job._replace(dtype=final_dtype))
    search_job, sums_job = job.split(1e4, m + n if rigorous else 1e4)
    pilot = Pilot.of_each(terms, x, y, _LANDMARKS[-1], seed, job)
    counts = [count for count in _LANDMARKS if count <= max(m // 8, _LANDMARKS[0])]
    basis, residual = pilot.spanning(counts, _TARGET_RESIDUAL * min(max(m / _THRIFTY_ROWS, 1), _THRIFT))
    weights, spanned = weights_by_landmarks(basis, residual, x, y, SPREAD_COST, search_job, seed)
    refines = residual.square > _RESIDUAL_TO_REFINE * pilot.square and m <= _MOST_REFINED_ROWS
    if rigorous:
        return _exact(terms, x, y, weights, sums_job._replace(dtype=final_dtype), refines)
    found = None if refines else _approximate(terms, x, y, weights, spanned, sums_job, seed)
    return found or _exact(terms, x, y, weights, sums_job._replace(averaged=True), refines)


def _exact(terms: Terms, x: Array, y: Array, start: Array | None, job: Job, refines: bool = False) -> Matching:
    """Without a `start`, the search is on the stored Gram matrix."""
    m, n = len(x), len(y)
    cross_job, y_job, x_job, final_job, *search_jobs = job.split(
        m * n, n * n / 2, m * m / 2, m * m / 2, *[m * m / 2] * (_EXACT_PRODUCTS if refines else 0)
    )
    cross = to_host(job.backend.product(terms, x, y, np.ones((n, 1)), cross_job))[:, 0] / n
    within_y = within(terms, y, None, y_job)
    sums = Sums(within(terms, x, None, x_job), within_y, float(cross.mean()))
    warn_if_degenerate(sums, terms, x, y, final_job)

    def multiply(v: Array) -> Array:
        return to_host(job.backend.product(terms, x, None, v[:, None], search_jobs.pop(0)))[:, 0]

    if start is None:
        gram = host_gram(terms, x, job._replace(report=None))
        weights = _descend(gram.__matmul__, cross, within_y.biased, np.full(m, 1 / m), _STORED_PRODUCTS)
    else:
        weights = _descend(multiply, cross, within_y.biased, start, _EXACT_PRODUCTS) if refines else start
    square = Sums(within(terms, x, weights, final_job), within_y, float(weights @ cross)).biased
    allowance = min(rounding_allowance(job), _SUM_ERROR if job.averaged else math.inf)
    return _better(weights, square + allowance, sums, allowance)


def _approximate(
    terms: Terms, x: Array, y: Array, weights: Array, least: float, job: Job, seed: int
) -> Matching | None:
    """None if the exact sums are about as quick. The unweighted MMD² is at `least` so much."""
    found: list[EstimatedSums] = []
    target = WeightedSample(y)
    for source, step in zip((WeightedSample(x), WeightedSample.weighted(x, weights)), job.split(1, 1), strict=True):
        tolerance = max(_NOISE_SHARE * (source.squares + target.squares), _SUM_ERROR)
        tolerance = tolerance if found else max(tolerance, _MMD_SHARE * least)
        estimated = estimate(terms, source, target, step, seed, tolerance) if len(y) > 1 else None
        if estimated is None:
            return None
        found.append(estimated)
    plain, weighted = found
    warn_if_degenerate(plain.sums, terms, x, y, job)
    square = weighted.sums.biased + 2 * weighted.standard_error
    return _better(weights, square, plain.sums, 2 * plain.standard_error)._replace(is_approximate=True)


def _better(weights: Array, square: float, sums: Sums, allowance: float) -> Matching:
    """These weights, whose D² is at most `square`, or equal ones if those do as well."""
    equal = np.full(len(weights), 1 / len(weights))
    if _objective(square, weights) > _objective(sums.biased + allowance, equal):
        weights, square = equal, sums.biased + allowance
    return Matching(weights, root(square), sums)


def _descend(multiply: Callable[[Array], Array], cross: Array, within_y: float, weights: Array, products: int) -> Array:
    """The best weights seen in at most `products` products, by accelerated projected gradient descent.

    D² = w'Kw - 2 w'cross + within_y, and `multiply` gives K w.
    Each step is one on D² + λ‖w‖², where λ = SPREAD_COST * D / ‖w‖ makes its gradient parallel to the objective's.
    K w is carried along linearly, so that a step takes one product, and it also shows whether the step was too long.
    """
    image = multiply(weights)

    def square(w: Array, kw: Array) -> float:
        return float(w @ (kw - 2 * cross)) + within_y

    value = best_value = _objective(square(weights, image), weights)
    best, point, point_image = weights, weights, image
    # The top eigenvalue of the centred K is at most its trace, and usually far below; a bad guess is corrected.
    curvature, momentum, checkpoint = max(1e-3 * len(weights), 1.0), 0, value
    for step in range(1, products):
        penalty = SPREAD_COST * max(root(square(weights, image)), 1e-6) / float(np.linalg.norm(weights))
        gradient = point_image - cross + penalty * point
        moved = onto_simplex(point - gradient / (curvature + penalty))
        moved_image = multiply(moved)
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
