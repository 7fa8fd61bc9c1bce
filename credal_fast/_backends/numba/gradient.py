"""Weighted sums of kernel values with their derivatives: term by term, by float64 differences.

With u = (x - y) / (scale * sigma) and r = ‖u‖, a radial kernel's derivative by x is k'(r) / r * u / (scale * sigma),
and its derivative by log sigma is -r k'(r). The sums over u never cancel, wherever the rows lie.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.numba.boxes import SHORTEST_TASK, Box, Grid
from credal_fast._backends.numba.jit import Entry, compiled
from credal_fast._backends.numba.memory import Buffer, Matrix, Pointer, at, element, row_address
from credal_fast._backends.numba.threads import run_tasks
from credal_fast._backends.numba.vector_loops import TILE, dot
from credal_fast._backends.protocol import Gradient, Job, Term, Terms

_FAMILIES = ("gaussian", "laplacian", "matern", "rational_quadratic", "energy", "polynomial")
_GAUSSIAN, _LAPLACIAN, _MATERN, _RATIONAL, _ENERGY, _POLYNOMIAL = range(len(_FAMILIES))

_BOX_SUMS = 1 << 19


class _Term(NamedTuple):
    family: int
    shape: float
    gamma: float
    coef0: float
    limit: float
    """Where |u| is cut off, for a kernel that has long vanished there; 0 * inf would be NaN."""
    width: int
    column: Pointer
    inverse: Pointer


@compiled
def _profile(term: _Term, r: float) -> tuple[float, float, float]:
    """k, the factor of the pair's direction, and dk/dlog(sigma). r is a distance, or else a dot product."""
    if term.family == _POLYNOMIAL:
        base = term.gamma * r + term.coef0
        lower = math.pow(base, term.shape - 1)
        return lower * base, term.shape * term.gamma * lower, 0.0
    if term.family == _ENERGY:
        return -r, -1 / r if r > 0 else 0.0, 0.0
    if term.family == _RATIONAL:
        t = r * r / (2 * term.shape)
        k = math.exp(-term.shape * (math.log1p(t) if t < 1e300 else 2 * math.log(r) - math.log(2 * term.shape)))
        return k, -k / (1 + t), 2 * term.shape * k / (1 + 1 / t)
    r = min(r, 1e4)
    if term.family == _GAUSSIAN:
        k = math.exp(-r * r / 2)
        return k, -k, k * r * r
    if term.family == _LAPLACIAN:
        k = math.exp(-r)
        return k, -k, k * r
    z = math.sqrt(2 * term.shape) * r
    e = math.exp(-z)
    if term.shape < 1:
        return e, -e / r if r > 0 else 0.0, e * r
    k, factor = ((1 + z) * e, -3 * e) if term.shape < 2 else ((1 + z + z * z / 3) * e, -5 / 3 * (1 + z) * e)
    return k, factor, -factor * r * r


@compiled
def _directions(term: _Term, x: Matrix, row: int, k: int, y_tile: Pointer, out: Pointer) -> float:
    """Feature k of u, or of the scaled y for a dot product, for each row of the tile. Returns that of the scaled x."""
    own: float = element(x, row, term.column[k])
    others, inverse, limit = at(y_tile, k * TILE), term.inverse[k], term.limit
    if term.family == _POLYNOMIAL:
        for j in range(TILE):
            out[j] = others[j] * inverse
    else:
        for j in range(TILE):
            out[j] = max(min((own - others[j]) * inverse, limit), -limit)
    return own * float(inverse)


@compiled
def _careful_norm(term: _Term, x: Matrix, row: int, y_column: Pointer) -> float:
    """‖u‖, where its square underflows or overflows."""
    norm = 0.0
    for k in range(term.width):
        u = (element(x, row, term.column[k]) - y_column[k * TILE]) * term.inverse[k]
        if u != 0:
            norm = math.hypot(norm, u)
    return norm


@Entry
def _add_box(
    term: _Term,
    x: Matrix,
    y: Matrix,
    w: Matrix,
    skip_diagonal: bool,
    box: tuple[int, int, int, int],
    scratch: Pointer,
    cancelled: Pointer,
    out: Pointer,
) -> None:
    """`out` has a row for each of the box's: the value, the derivative by log sigma, and one for each column."""
    top, bottom, left, right = box
    line, metric, factors, y_tile = scratch, at(scratch, TILE), at(scratch, 2 * TILE), at(scratch, 3 * TILE)
    is_radial = term.family != _LAPLACIAN and term.family != _POLYNOMIAL
    for start in range(left, right, TILE):
        size = min(TILE, right - start)
        for j in range(TILE):  # the last row fills the tile, with no weight
            row = row_address(y, start + min(j, size - 1))
            for k in range(term.width):
                y_tile[k * TILE + j] = element(y, row, term.column[k])
        for i in range(top, bottom):
            if cancelled[0]:
                return
            row, sums = row_address(x, i), at(out, (i - top) * (2 + term.width))
            for j in range(TILE):
                metric[j] = factors[j] = 0
            for k in range(term.width):
                own = _directions(term, x, row, k, y_tile, line)
                for j in range(TILE):
                    u = line[j]
                    metric[j] += u * u if is_radial else abs(u) if term.family == _LAPLACIAN else own * u
            value = by_log_sigma = 0.0
            for j in range(size):
                if skip_diagonal and start + j == i:
                    continue
                r = metric[j]
                if is_radial:
                    r = math.sqrt(r) if 1e-280 < r < 1e300 else _careful_norm(term, x, row, at(y_tile, j))
                k_value, factor, slope = _profile(term, r)
                weight = element(w, row_address(w, start + j), 0)
                value += weight * k_value
                by_log_sigma += weight * slope
                factors[j] = weight * factor
            sums[0] += value
            sums[1] += by_log_sigma
            for k in range(term.width):
                _directions(term, x, row, k, y_tile, line)
                if term.family == _LAPLACIAN:
                    for j in range(TILE):
                        line[j] = 1.0 if line[j] > 0 else -1.0 if line[j] < 0 else 0.0
                sums[2 + k] += dot(factors, line, TILE) * term.inverse[k]


def gradient(terms: Terms, x: Array, y: Array | None, w: Array, job: Job) -> Gradient:
    """May hold values that are not finite."""
    result = Gradient(np.zeros(len(x)), np.zeros(x.shape), np.zeros((len(x), len(terms))))
    for index, step in enumerate(job.split(*[1] * len(terms))):
        _add_term(terms[index], index, x, y, w, result, step)
    return result


def _add_term(term: Term, index: int, x: Array, y: Array | None, w: Array, result: Gradient, job: Job) -> None:
    columns = np.arange(x.shape[1], dtype=np.int64) if term.columns is None else np.array(term.columns, np.int64)
    width, family = len(columns), _FAMILIES.index(term.family)
    length = 1.0 if family in (_ENERGY, _POLYNOMIAL) else term.sigma
    inverse = 1 / (length * (np.ones(width) if term.scale is None else np.array(term.scale)))
    limit = math.inf if family in (_RATIONAL, _ENERGY) else 1e100
    numbers = map(float, (term.shape, term.gamma, term.coef0, limit))
    described = _Term._make((family, *numbers, width, Buffer(columns), Buffer(inverse)))
    operands = described, Matrix.of(x), Matrix.of(x if y is None else y), Matrix.of(w), y is None
    grid = Grid(len(x), len(w), False, 16 * width + 500, 16 * TILE, min(_BOX_SUMS // width, 1 << 14))

    def new_worker(cancelled: Buffer) -> Callable[[Box], Array]:
        scratch = Buffer.zeros((3 + width) * TILE, FLOAT64)

        def work(box: Box) -> Array:
            sums = Buffer(np.zeros((box.bottom - box.top, 2 + width)))
            _add_box(None, *operands, tuple(box), scratch, cancelled, sums)
            return sums.array

        if not _add_box.has(None):  # compile on the calling thread, where Ctrl-C can stop it
            work(Box(0, 0, 0, 0))
        return work

    def merge(box: Box, sums: Array) -> None:
        rows = slice(box.top, box.bottom)
        with np.errstate(all="ignore"):  # the caller checks the result
            sums *= term.weight
            result.values[rows] += sums[:, 0]
            result.log_sigmas[rows, index] += sums[:, 1]
            result.rows[rows, slice(None) if term.columns is None else columns] += sums[:, 2:]

    run_tasks(grid, len(grid), new_worker, merge, job, grid.work <= SHORTEST_TASK)
