"""The values of a kernel on a tile or a list of pairs. Terms that can share a metric share its computation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._backends.numba.loops import SQUARED
from credal_fast._backends.numba.metrics import Measure, RowPairs
from credal_fast._backends.numba.profiles import Formula, formula_of
from credal_fast._backends.numba.threads import Workspace, stop_if_cancelled
from credal_fast._backends.protocol import Term, Terms

_SHARED_SIGMA_RATIO = 1024.0  # so that a metric that overflows for one of the terms that share it is huge for all
_HIGHEST_METRIC = {FLOAT32: 1e28, FLOAT64: 1e200}  # leaves room for the largest factor of a formula


class _Member(NamedTuple):
    position: int
    term: Term
    formula: Formula

    @property
    def sigma(self) -> float:
        return self.term.sigma if self.formula.has_sigma else 1.0


class Evaluator:
    """A kernel on rows of this width, at `dtype` or better. Several threads may use it at once.

    With `by_differences`, distances are right to their last digits, and not only as far as the kernel needs.
    """

    def __init__(self, terms: Terms, width: int, dtype: np.dtype, by_differences: bool = False) -> None:
        self._groups = _group(terms)
        inverses = [_inverse_units(group[0], width) for group in self._groups]
        self.dtype = dtype if _fits_float32(self._groups, inverses) else FLOAT64
        self.measures = []
        for group, inverse in zip(self._groups, inverses, strict=True):
            first = group[0]
            steepness = max(member.formula.steepness * (first.sigma / member.sigma) ** 2 for member in group)
            allowed = None if by_differences else steepness
            self.measures.append(Measure(first.formula.metric, first.term.columns, inverse, self.dtype, allowed))
        self.nanoseconds = sum(measure.nanoseconds for measure in self.measures) + len(terms) * self.dtype.itemsize / 4
        """For one pair of a tile, roughly."""
        self.space, self._count = Workspace(), len(terms)

    def values(self, x: Array, y: Array, pairs: RowPairs | None = None) -> Array:
        """The kernel on all pairs, or on the listed ones, in an array that this thread's next call may overwrite."""
        parts = self.each_term(x, y, pairs)
        _, first = next(parts)
        if self._count == 1:
            return first
        total = self.space.copy("total", first, first.dtype)
        for _, values in parts:
            total += values
        return total

    def each_term(self, x: Array, y: Array, pairs: RowPairs | None = None) -> Iterator[tuple[int, Array]]:
        """The position of each term and its weighted values, which the next term's may overwrite."""
        for measure, group in zip(self.measures, self._groups, strict=True):
            metric = measure.tile(x, y) if pairs is None else measure.listed(x, y, pairs)
            for member in group:
                stop_if_cancelled()
                s = metric if member is group[-1] else self.space.copy("shared", metric, metric.dtype)
                values = apply_formula(member.formula, group[0].sigma / member.sigma, s, measure, x, y, pairs)
                if member.term.weight != 1:
                    values *= member.term.weight
                yield member.position, values


def apply_formula(
    formula: Formula, ratio: float, s: Array, measure: Measure, x: Array, y: Array, pairs: RowPairs | None = None
) -> Array:
    """Kernel values from the metric s, which is overwritten. The measure's unit is `ratio` bandwidths."""
    factor = ratio**2 if formula.metric == SQUARED else ratio
    if formula.extreme is None:
        return formula.value(s, factor)
    places = np.flatnonzero((s < formula.lowest) | (s > _HIGHEST_METRIC[s.dtype]))
    values = formula.value(s, factor)
    if len(places):
        chosen = np.divmod(places, len(y)) if pairs is None else (pairs[0][places], pairs[1][places])
        sizes, powers = measure.extreme(x, y, chosen)
        values.reshape(-1)[places] = formula.extreme(sizes * ratio, powers)
    return values


def _group(terms: Terms) -> list[list[_Member]]:
    """The terms that share a metric, with the shortest bandwidth first: that is the metric's unit."""
    members = [_Member(position, term, formula_of(term)) for position, term in enumerate(terms)]
    kinds: dict[tuple[Any, ...], list[list[_Member]]] = {}
    for member in sorted(members, key=lambda member: member.sigma):
        kind = member.formula.metric, member.formula.has_sigma, member.term.columns, member.term.scale
        groups = kinds.setdefault(kind, [])
        if not groups or member.sigma > groups[-1][0].sigma * _SHARED_SIGMA_RATIO:
            groups.append([])
        groups[-1].append(member)
    return [group for groups in kinds.values() for group in groups]


def _inverse_units(member: _Member, width: int) -> Array:
    columns, scale = member.term.columns, member.term.scale
    units = np.ones(width if columns is None else len(columns)) if scale is None else np.array(scale)
    return 1 / (member.sigma * units)


def _fits_float32(groups: list[list[_Member]], inverses: list[Array]) -> bool:
    """Long sums need float64's digits, and extreme units its range."""
    return (
        sum(map(len, groups)) <= 64
        and all(member.formula.fits_float32 for group in groups for member in group)
        and all(len(inverse) <= 1 << 14 and inverse.min() > 1e-31 and inverse.max() < 1e31 for inverse in inverses)
    )
