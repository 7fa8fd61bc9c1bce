"""The challenger: a second model, fitted to the source's labels, whose disagreement with the first shows its errors."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import Job, Terms
from credal_fast._fits.ridge import PENALTIES, Ridge, fit_rows
from credal_fast._kernels.base import describe, fit_kernel
from credal_fast._kernels.families import Gaussian
from credal_fast._kernels.gram import host_gram
from credal_fast._kernels.holdout import standardized
from credal_fast._tables.samples import Columns
from credal_fast._tables.scaling import Scaling

# One eigendecomposition of this size takes about a second.
CHALLENGER_ROWS = 2000
# So many columns choose a penalty, and so many are solved between two chances for Ctrl-C.
_TRIED_COLUMNS, _SOLVED_COLUMNS = 64, 256


def feature_terms(x: Array, columns: Columns, standardize: Scaling, job: Job, seed: int) -> Terms:
    """A Gaussian kernel at the source's median distance."""
    rows = to_host(x[fit_rows(len(x), seed, 10 * CHALLENGER_ROWS)])
    kernel = standardized(Gaussian(), rows, columns, standardize)
    return describe(fit_kernel(kernel, [rows], columns, job._replace(report=None)), columns)


class Challenger:
    """Kernel ridge regression of each column of `values`, with exp(-distance / median) and a leave-one-out penalty.

    `source_scores` has a row for each row of x, from a fit that did not see that row. Each run of `shared` columns
    has one penalty, so that their scores can be compared.
    """

    def __init__(self, features: Terms, x: Array, values: Array, job: Job, seed: int, *, shared: int) -> None:
        self._terms = tuple(term._replace(family="matern", shape=0.5) for term in features)
        rows = fit_rows(len(x), seed, CHALLENGER_ROWS)
        self._centres, known = x[rows], values[rows].T
        gram_job, score_job = job.split(len(rows), len(x))
        solver = Ridge(host_gram(self._terms, self._centres, gram_job))
        self._intercepts, self._coefficients = np.empty(len(known)), np.empty(known.T.shape)
        left_out = np.empty(known.shape)
        for run in np.arange(len(known)).reshape(-1, shared):
            tried = known[run[fit_rows(shared, seed, _TRIED_COLUMNS)]]
            penalty = min(PENALTIES[::2], key=lambda penalty: solver.fit(tried, penalty).error)
            for part in np.array_split(run, 1 + shared // _SOLVED_COLUMNS):
                self._intercepts[part], coefficients, _, residuals = solver.fit(known[part], penalty)
                self._coefficients[:, part], left_out[part] = coefficients.T, known[part] - residuals
        self.source_scores = self.scores(x, score_job) if len(rows) < len(x) else np.empty(values.shape)
        self.source_scores[rows] = left_out.T

    def scores(self, y: Array, job: Job) -> Array:
        sums = job.backend.product(self._terms, to_host(y), self._centres, self._coefficients, job)
        return np.asarray(to_host(sums) + self._intercepts)
