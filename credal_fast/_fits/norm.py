"""The RKHS norm of the expected loss: a fitted stand-in for it, and a lower bound that can refute a given one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._backends.protocol import VALUE_TOLERANCE, Job, Terms
from credal_fast._backends.random import Stream, generator
from credal_fast._fits import ridge
from credal_fast._kernels.gram import host_gram

# In units of the loss's range. A fit shrinks toward 0 whatever it cannot see, while a loss that is free to cross its
# range away from the source needs a norm of at least 1 / sqrt(2).
SMALLEST_FITTED_NORM = 1.0

_REFUTING_FIT_ROWS = 500
_REFUTING_TEST_ROWS = 4000


def _stays_fitted(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: float, *others: Any) -> Any:
        result = operation(self, *others)
        return FittedNorm(result) if isinstance(result, float) else result

    return method


class FittedNorm(float):
    """An RKHS norm that was fitted to data. Passed back as `rkhs_norm`, it keeps the status "estimated".

    So does a multiple of it, a sum with it, or `round(norm, 2)`. `float(norm)` drops the mark, as NumPy's functions
    do, and makes the norm your own assumption.

    Examples
    --------
    >>> import credal_fast as cf
    >>> isinstance(2 * cf.FittedNorm(1.5), cf.FittedNorm)
    True
    """

    __module__ = "credal_fast"
    __slots__ = ()

    __add__ = __radd__ = _stays_fitted(float.__add__)
    __mul__ = __rmul__ = _stays_fitted(float.__mul__)
    __sub__ = _stays_fitted(float.__sub__)
    __truediv__ = _stays_fitted(float.__truediv__)
    __round__ = _stays_fitted(float.__round__)


class LossFit(NamedTuple):
    """A kernel ridge regression of losses in [0, 1] on at most `ridge.FIT_ROWS` rows."""

    centres: Array
    coefficients: Array
    norm: float = SMALLEST_FITTED_NORM
    low: float = SMALLEST_FITTED_NORM
    high: float = SMALLEST_FITTED_NORM
    """`norm` at ten times and at a tenth of the chosen penalty."""
    explained: float = 0.0
    """The share of the losses' variance that the fit predicts, leaving each row out in turn."""

    def mean_over(self, terms: Terms, sample: Array, job: Job) -> float:
        """The fitted function's mean, less its intercept."""
        sums = job.backend.cross_sum(terms, self.centres, sample, self.coefficients, None, job._replace(dtype=FLOAT64))
        return sums / len(sample)


def fit_losses(terms: Terms, x: Array, losses: Array, job: Job) -> LossFit:
    """The norm is that of the largest penalty whose leave-one-out error is within a standard error of the least.

    The least error is often nearly tied among norms a factor of ten apart; the smoothest of them varies much less.
    No seed chooses the rows, so that none can be tried until the norm is small.
    """
    rows = ridge.fit_rows(len(x), 0)
    centres, values = x[rows], losses[rows]
    if values.min() == values.max():
        return LossFit(centres, np.zeros(len(rows)))
    solver = ridge.Ridge(host_gram(terms, centres, job))
    fits = solver.fits(values)
    best = min(fits, key=lambda penalty: fits[penalty].error)
    chosen = next(penalty for penalty, fit in fits.items() if _as_good(fit, fits[best]))
    around = fits[chosen], solver.fit(values, 10 * chosen), solver.fit(values, best / 10)
    norm, low, high = (max(float(fit.norm), SMALLEST_FITTED_NORM) for fit in around)
    baseline = ridge.constant_error(values)
    explained = 1 - fits[best].error / baseline if baseline else 0.0
    return LossFit(centres, fits[best].coefficients, norm, low, high, explained)


def _as_good(fit: ridge.RidgeFit, best: ridge.RidgeFit) -> bool:
    excess = fit.residuals**2 - best.residuals**2
    return bool(excess.mean() <= excess.std() / math.sqrt(len(excess)))


def least_norm(terms: Terms, x: Array, losses: Array, slack: float, delta: float, job: Job, seed: int) -> float:
    """A lower bound, at level `delta`, on the norm of a fixed model's expected loss in [0, 1].

    For any a with sum 0 that does not depend on these losses l, the norm is at least
    (a'l - ‖a‖₂ sqrt(log(1/delta) / 2) - slack ‖a‖₁ / 2) / sqrt(a'Ka). Here a is the prediction of a fit on other rows.
    """
    fit_count = min(len(x) // 2, _REFUTING_FIT_ROWS)
    if fit_count < 2:
        return 0.0
    count = min(len(x), fit_count + _REFUTING_TEST_ROWS)
    fit_rows, test_rows = np.split(generator(seed, Stream.LOSS_FOLDS).choice(len(x), count, replace=False), [fit_count])
    job = job._replace(dtype=FLOAT64, report=None)
    centres, points = x[fit_rows], x[test_rows]
    fit = ridge.leave_one_out(terms, centres, losses[fit_rows], job)
    a = to_host(job.backend.product(terms, points, centres, fit.coefficients[:, None], job))[:, 0]
    if a.min() == a.max():
        return 0.0
    for _ in range(2):  # the second pass removes what rounding left of the mean
        a = a - a.mean()
        a /= np.abs(a).sum()
    noise = float(np.linalg.norm(a)) * math.sqrt(-math.log(delta) / 2)
    square = sum(job.backend.self_sums(terms, points, a, job))
    return max(float(a @ losses[test_rows]) - noise - slack / 2, 0.0) / math.sqrt(
        max(square, 0.0) + VALUE_TOLERANCE[FLOAT64]
    )
