"""The quadratic-time estimators, from the sums of three Gram matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.protocol import Job, RoundsToBytes, Terms
from credal_fast._messages import Argument, Message
from credal_fast._mmd import pairless

# Below this, the products of weights that make up an unbiased term may underflow in float32.
SMALLEST_FLOAT32_MASS = 1e-12

_FEWEST_BYTE_ROWS = 128  # spares a small call the question
_PROBE_ROWS = 64
_FAR_OFFSET = 32.0  # in units of a column's spread; its square times the rounding is still 1e-13


class SelfSums(NamedTuple):
    """Sums over one sample's Gram matrix, with weights that sum to 1."""

    off_diagonal: float
    diagonal: float
    off_diagonal_mass: float
    """1 - Σw², the total weight of the pairs i ≠ j."""

    @classmethod
    def of_totals(cls, off_diagonal: float, diagonal: float, rows: int, weights: Array | None = None) -> SelfSums:
        """From a backend's sums, in which absent weights are ones."""
        if weights is not None:
            return cls(off_diagonal, diagonal, _off_diagonal_mass(weights))
        return cls(off_diagonal / rows**2, diagonal / rows**2, (rows - 1) / rows)

    @property
    def biased(self) -> float:
        return self.off_diagonal + self.diagonal

    @property
    def unbiased(self) -> float:
        return self.off_diagonal / self.off_diagonal_mass


class Sums(NamedTuple):
    """Everything that the biased and the unbiased MMD² need."""

    x: SelfSums
    y: SelfSums
    cross: float
    """The weighted mean of K(x, y)."""

    @classmethod
    def of_totals(cls, sums: Sequence[float], m: int, n: int, wx: Array | None = None, wy: Array | None = None) -> Sums:
        """From a backend's `self_sums` of x and of y, and their `cross_sum`."""
        xx, x_trace, yy, y_trace, xy = sums[:5]
        cross = xy / ((m if wx is None else 1) * (n if wy is None else 1))
        return cls(SelfSums.of_totals(xx, x_trace, m, wx), SelfSums.of_totals(yy, y_trace, n, wy), cross)

    @property
    def biased(self) -> float:
        return self.x.biased + self.y.biased - 2 * self.cross

    @property
    def unbiased(self) -> float:
        return self.x.unbiased + self.y.unbiased - 2 * self.cross


def within(terms: Terms, x: Array, weights: Array | None, job: Job) -> SelfSums:
    if weights is not None and _off_diagonal_mass(weights) < SMALLEST_FLOAT32_MASS:
        job = job._replace(dtype=FLOAT64)
    if pairless.applies(terms, x, len(x) ** 2):
        return SelfSums.of_totals(*pairless.self_sums(terms, x, weights), len(x), weights)
    return SelfSums.of_totals(*job.backend.self_sums(terms, x, weights, job), len(x), weights)


def _off_diagonal_mass(weights: Array) -> float:
    """From running sums, since 1 - Σw² cancels when one weight dominates."""
    return 2 * float((weights[1:] * weights[:-1].cumsum()).sum())


def exact_sums(terms: Terms, x: Array, y: Array, job: Job, wx: Array | None = None, wy: Array | None = None) -> Sums:
    """Weights, where given, sum to 1."""
    m, n = len(x), len(y)
    if job.averaged and min(m, n) >= _FEWEST_BYTE_ROWS and hasattr(job.backend, "byte_sums"):
        found = cast(RoundsToBytes, job.backend).byte_sums(terms, x, y, wx, wy, job)
        if found is not None:
            return Sums.of_totals(found, m, n, wx, wy)
    x_job, y_job, cross_job = job.split(m * m / 2, n * n / 2, m * n)
    return Sums(within(terms, x, wx, x_job), within(terms, y, wy, y_job), across(terms, x, y, cross_job, wx, wy))


def across(terms: Terms, x: Array, y: Array, job: Job, wx: Array | None = None, wy: Array | None = None) -> float:
    if pairless.applies(terms, x, len(x) * len(y)):
        total = pairless.cross_sum(terms, x, y, wx, wy)
    else:
        total = job.backend.cross_sum(terms, x, y, wx, wy, job)
    return total / ((len(x) if wx is None else 1) * (len(y) if wy is None else 1))


def linear_offset(terms: Terms, x: Array) -> Array | None:
    """The centre of x's columns that lie far from the origin, if the kernel is linear or a mixture with such a term.

    Taking it off both samples changes no estimate of MMD², whose sums would otherwise cancel by its square.
    """
    if {term.shape for term in terms if term.family == "polynomial"} != {1}:
        return None
    probe = np.sort(x[:: max(1, len(x) // _PROBE_ROWS)].astype(FLOAT64), axis=0)
    low, centre, high = (probe[len(probe) * quarter // 4] for quarter in (1, 2, 3))
    # The limit keeps the subtraction from overflowing.
    offset: Array = centre * ((abs(centre) / _FAR_OFFSET > high / 2 - low / 2) & (abs(centre) < 1e200))
    return offset if offset.any() else None


def without_linear_offset(terms: Terms, x: Array, y: Array, job: Job) -> tuple[Array, Array, Job]:
    offset = linear_offset(terms, x)
    return (x, y, job) if offset is None else (x - offset, y - offset, job._replace(dtype=FLOAT64))


def exact_mmd2(sums: Sums, estimator: str, terms: Terms) -> float:
    if estimator == "unbiased":
        return sums.unbiased
    # A squared norm is below 0 by rounding alone, unless the kernel is not positive definite.
    return max(sums.biased, 0.0) if all(term.coef0 >= 0 for term in terms) else sums.biased


def require_pairs(rows: int, name: str) -> None:
    if rows < 2:
        template = "{sample} needs at least 2 rows for this estimator, got {rows}; `estimator='biased'` takes 1"
        raise ValueError(Message("few_rows", template, sample=Argument(name), rows=rows))
