"""Weighted sums of kernel values with their derivatives: term by term, by float64 differences.

With u = (x - y) / (scale * sigma) and r = ‖u‖, the derivative of k(r) by u is k'(r) u / r, and that by log sigma is
-r k'(r). Under the Manhattan metric, the sign of u replaces u / r. The sums over u never cancel, wherever the rows lie.
"""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.numba import loops
from credal_fast._backends.numba.distances import distances
from credal_fast._backends.numba.evaluator import Evaluator, apply_formula
from credal_fast._backends.numba.profiles import formula_of
from credal_fast._backends.numba.tiles import PairTile, Tiling
from credal_fast._backends.protocol import Gradient, Job, Term, Terms

_CHUNK_COLUMNS = 64


def gradient(terms: Terms, x: Array, y: Array | None, w: Array, job: Job) -> Gradient:
    """May hold values that are not finite."""
    result = Gradient(np.zeros(len(x)), np.zeros(x.shape), np.zeros((len(x), len(terms))))
    for index, step in enumerate(job.split(*[1] * len(terms))):
        _add_term(terms[index], x, y, w, result._replace(log_sigmas=result.log_sigmas[:, index]), step)
    return result


def _add_term(term: Term, x: Array, y: Array | None, w: Array, result: Gradient, job: Job) -> None:
    kernel, formula = Evaluator((term,), x.shape[1], FLOAT64, by_differences=True), formula_of(term)
    (measure,), other, squared = kernel.measures, x if y is None else y, formula.metric == loops.SQUARED

    def differentiate(tile: PairTile) -> Gradient:
        a, b, weights = x[tile.rows], other[tile.columns], w[tile.columns] * term.weight
        s = measure.tile(a, b)
        values = apply_formula(formula, 1.0, kernel.space.copy("values", s, FLOAT64), measure, a, b)
        # Where r overflows the slope is 0, and their product must be too.
        r = np.minimum(distances(s, measure, a, b), np.finfo(FLOAT64).max, out=s) if formula.metric != loops.DOT else s
        factors = np.multiply(formula.slope(r, values), weights, out=kernel.space.array("factors", s.shape, FLOAT64))
        if y is None and tile.rows == tile.columns:
            np.fill_diagonal(values, 0)
            np.fill_diagonal(factors, 0)
        log_sigmas = -np.einsum("ij,ij->i", factors, r) if formula.has_sigma else np.zeros(len(a))
        if squared:
            factors /= r
            factors[r == 0] = 0
        rows = np.empty((len(a), len(measure.inverse)))
        for u, v, span in measure.chunks(a, b, _CHUNK_COLUMNS, FLOAT64):
            inverse, part = measure.inverse[span], np.empty(u.shape)
            if formula.metric == loops.DOT:
                np.matmul(factors, v * inverse, out=part)
            else:
                loops.weighted_directions(u, v.T.copy(), inverse, squared, factors, part)
            rows[:, span] = part * inverse
        return Gradient(values @ weights, rows, log_sigmas)

    def merge(tile: PairTile, part: Gradient) -> None:
        result.values[tile.rows] += part.values
        result.log_sigmas[tile.rows] += part.log_sigmas
        result.rows[tile.rows, slice(None) if term.columns is None else list(term.columns)] += part.rows

    Tiling(kernel, len(x), len(other)).run(differentiate, merge, job, 10 + kernel.nanoseconds)
