"""Warnings for a bandwidth so far from the data's scale that MMD says nothing."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, to_host
from credal_fast._backends.protocol import Job, Terms
from credal_fast._messages import Message
from credal_fast._mmd.exact import Sums, exact_sums
from credal_fast._tables.scaling import differ_by_rounding
from credal_fast._warnings import warn

_VANISHING_MEAN = 1e-12
_PROBE_ROWS = 256


def is_bounded(terms: Terms) -> bool:
    """As `Kernel.bounded`."""
    return not any(term.weight and term.family in ("energy", "polynomial") for term in terms)


def warn_if_degenerate(sums: Sums, terms: Terms, x: Array, y: Array, job: Job) -> None:
    """Warns if a bounded kernel's values all vanish, or all are 1."""
    if not is_bounded(terms):
        return
    if sums.x.off_diagonal + sums.y.off_diagonal + sums.cross < _VANISHING_MEAN:
        template = (
            "all off-diagonal kernel values vanish: the bandwidth is too small for these data, so the result does not "
            "depend on them; use a larger `sigma`, or `sigma=None`"
        )
        warn(Message("narrow_kernel", template))
    elif 1 - sums.cross < (1e-6 if job.dtype == FLOAT32 else 1e-14) and _spread_is_tiny(terms, x, y, job):
        template = (
            "all kernel values are 1 to within rounding: the bandwidth is too large for these data, so the result is "
            "rounding noise; use a smaller `sigma`, or `sigma=None`"
        )
        warn(Message("wide_kernel", template))


def warn_if_terms_degenerate(values: Array | float, terms: Terms, x: Array, y: Array, job: Job) -> None:
    """The same for estimates of MMD² or a witness's values, which are all near 0 in either case."""
    largest = abs(values) if isinstance(values, float) else max(float(values.max()), -float(values.min()))
    if largest < 1e-6 and is_bounded(terms):
        x, y = (sample[:: max(1, len(sample) // _PROBE_ROWS)] for sample in (x, y))
        warn_if_degenerate(exact_sums(terms, x, y, job._replace(report=None)), terms, x, y, job)


def _spread_is_tiny(terms: Terms, x: Array, y: Array, job: Job) -> bool:
    """The mean is also near 1 if all rows are equal, or nearly all the weight is on equal rows. Neither is a fault."""
    low, high = np.minimum(x.min(axis=0), y.min(axis=0)), np.maximum(x.max(axis=0), y.max(axis=0))
    differs = to_host(low != high) & ~differ_by_rounding(*(to_host(end).astype(FLOAT64) for end in (low, high)))
    if not any(bool((differs if term.columns is None else differs[list(term.columns)]).any()) for term in terms):
        return False
    return job.backend.cross_sum(terms, low[None], high[None], None, None, job._replace(report=None)) > 0.9
