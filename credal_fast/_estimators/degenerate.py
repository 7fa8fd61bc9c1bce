"""Warnings for a bandwidth so far from the data's scale that MMD says nothing."""

from __future__ import annotations

from credal_fast._arrays.convert import FLOAT32, Array
from credal_fast._backends.protocol import Job, Terms
from credal_fast._estimators.exact import Sums, exact_sums
from credal_fast._warnings import warn

_VANISHING_MEAN = 1e-12
_PROBE_ROWS = 256


def warn_if_degenerate(sums: Sums, terms: Terms, x: Array, y: Array, job: Job) -> None:
    """For a bounded kernel."""
    if sums.x.off_diagonal + sums.y.off_diagonal + sums.cross < _VANISHING_MEAN:
        warn(
            "all off-diagonal kernel values vanish: the bandwidth is too small for these data, so the result does not "
            "depend on them; use a larger sigma, or sigma=None"
        )
    elif 1 - sums.cross < (1e-6 if job.dtype == FLOAT32 else 1e-14) and _rows_differ(terms, x, y):
        warn(
            "all kernel values are 1 to within rounding: the bandwidth is too large for these data, so the result is "
            "rounding noise; use a smaller sigma, or sigma=None"
        )


def warn_if_terms_degenerate(largest_term: float, terms: Terms, x: Array, y: Array, job: Job) -> None:
    """The same for paired estimators, whose terms are all near 0 in either case."""
    if largest_term < 1e-6:
        x, y = (sample[:: max(1, len(sample) // _PROBE_ROWS)] for sample in (x, y))
        warn_if_degenerate(exact_sums(terms, x, y, job._replace(report=None)), terms, x, y, job)


def _rows_differ(terms: Terms, x: Array, y: Array) -> bool:
    differs = (x.min(axis=0) != y.max(axis=0)) | (x.max(axis=0) != y.min(axis=0))
    return any(bool((differs if term.columns is None else differs[list(term.columns)]).any()) for term in terms)
