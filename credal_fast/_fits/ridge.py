"""Kernel ridge regression with an intercept, on a Gram matrix that is small enough to decompose.

With G = (K + λI)⁻¹, the intercept is c = 1'Gl / 1'G1 and the coefficients are a = G(l - c). The intercept is there
because constants are not in these kernels' function spaces: without it a constant loss would get a large norm.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job, Terms
from credal_fast._backends.random import Stream, generator
from credal_fast._kernels.gram import host_gram

# One eigendecomposition of this size takes a fraction of a second, and its matrix 8 MB.
FIT_ROWS = 1000
# A larger one may take seconds on a busy machine, where the BLAS's threads wait for one another.
_QUICK_ROWS = 100

# λ is not divided by the number of rows. Four steps make a factor of ten.
PENALTIES = tuple(10.0 ** (step / 4) for step in range(16, -13, -1))


class RidgeFit(NamedTuple):
    """The function intercept + Σ coefficients_i k(x_i, ·). For several fits at once, each field has a row for each."""

    intercept: Array
    coefficients: Array
    norm: Array
    """The RKHS norm of the function less its intercept."""
    residuals: Array
    """For each row, its value less the prediction of the fit to all other rows."""

    @property
    def error(self) -> float:
        """The mean squared leave-one-out residual."""
        return float(np.mean(self.residuals**2))


class Ridge:
    """One eigendecomposition of a Gram matrix of at least 2 rows. Each fit then takes quadratic time."""

    def __init__(self, gram: Array) -> None:
        eigenvalues, self._vectors = _decomposed(gram)
        self._eigenvalues = np.maximum(eigenvalues, 0.0)
        self._squares = self._vectors**2
        self._ones = self._vectors.sum(axis=0)

    def fit(self, values: Array, penalty: float | Array) -> RidgeFit:
        """Either argument may have a row for each of several fits."""
        inverse = 1 / (self._eigenvalues + penalty)
        mean = values.mean(axis=-1)
        rotated, solved_ones = (values - mean[..., None]) @ self._vectors, inverse * self._ones
        total = solved_ones @ self._ones
        offset = (rotated * solved_ones).sum(axis=-1) / total
        solved = inverse * (rotated - offset[..., None] * self._ones)
        coefficients = solved @ self._vectors.T
        # The leave-one-out residual is a_i / (G_ii - (G1)_i² / 1'G1).
        leverage = inverse @ self._squares.T - (solved_ones @ self._vectors.T) ** 2 / total[..., None]
        return RidgeFit(mean + offset, coefficients, np.sqrt(solved**2 @ self._eigenvalues), coefficients / leverage)

    def fits(self, values: Array) -> dict[float, RidgeFit]:
        """For each of the `PENALTIES`, from the largest down."""
        together = self.fit(values, np.array(PENALTIES)[:, None])
        return dict(zip(PENALTIES, map(RidgeFit, *together), strict=True))


def _decomposed(gram: Array) -> tuple[Array, Array]:
    """LAPACK does not answer Ctrl-C, so a large matrix goes to another thread, and an interrupt abandons it."""
    if len(gram) <= _QUICK_ROWS:
        return np.linalg.eigh(gram)
    pool = ThreadPoolExecutor(1)
    future = pool.submit(np.linalg.eigh, gram)
    pool.shutdown(wait=False)
    while not wait([future], timeout=0.05).done:  # a wait with no end misses a signal that another thread caught
        pass
    return future.result()


def leave_one_out(terms: Terms, x: Array, values: Array, job: Job) -> RidgeFit:
    """The best fit of `values` on all rows of x, which `fit_rows` keeps few. Compare kernels by its `error`."""
    return min(Ridge(host_gram(terms, x, job)).fits(values).values(), key=lambda fit: fit.error)


def constant_error(values: Array) -> float:
    """The leave-one-out error of predicting the mean: what a fit must beat to explain anything."""
    return float(values.var()) * (len(values) / (len(values) - 1)) ** 2


def fit_rows(rows: int, seed: int, limit: int = FIT_ROWS) -> Array:
    """The sorted positions of at most `limit` seeded random rows."""
    if rows <= limit:
        return np.arange(rows)
    return np.sort(generator(seed, Stream.RIDGE_ROWS).choice(rows, limit, replace=False))
