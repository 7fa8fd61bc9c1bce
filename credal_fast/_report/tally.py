"""One plain column against the reference's, on all their rows, by exact tests of counts.

An event is a set of values, such as "at most the reference's median", "empty" or one category. Two groups of rows
differ in the column if the share of some event does. Sizes are in standard deviations: for numbers, how far the values
must be moved on average to be the reference's, and for a share, the change in its `angle`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._report.log import text_hashes
from credal_fast._report.seasons import Traits
from credal_fast._report.tails import angle, excess_pvalues, share_pvalues
from credal_fast._tables.codes import far_codes
from credal_fast._tables.mending import Column
from credal_fast._tables.scaling import column_spreads

_QUANTILES = np.array([0, 0.002, 0.01, 0.03, 0.08, 0.15, 0.25, 0.37, 0.5, 0.63, 0.75, 0.85, 0.92, 0.97, 0.99, 0.998, 1])
# Mean ranks are near enough to normal from this many rows on, if no cell holds half of them.
_RANKED_ROWS = 20
# In standard deviations: how far beyond the reference's range a value counts at most, and from where it is far outside.
_FARTHEST, _FAR = 10.0, 1.5
# A value is wild if it lies beyond that range by this many times its width. No season explains it.
_WILD = 20
# A value with this share of the rows is set against all the reference's that lie within so many deviations of it.
_SPIKE_SHARE, _SPIKE_WIDTH = 0.03, 0.05
_LISTED_LEVELS, _BUCKETS, _SCORED_LEVELS = 40, 8, 4
# Above this p-value nothing is a finding, and no size is worked out.
_WORTH_A_SIZE = 0.5


class Sign(NamedTuple):
    """One way in which a column may have moved. Each is judged against its own seasons."""

    aspect: str
    pvalue: float
    """Allows for the column's other signs."""
    size: float
    traits: Callable[[Array], Traits]


class Tally:
    """Of a column of vectors, it judges only the gaps."""

    def __init__(self, column: Column, reference: Array) -> None:
        self.column, self.reference = column, reference
        self.gaps = int(column.is_gap(reference).sum())
        self.filled = len(reference) - self.gaps
        values = column.values[reference]
        self.varies = self.filled > 0 and (self.gaps > 0 or bool((values != values[0]).any()))

    def signs(self, rows: Array) -> list[Sign]:
        gaps, known = int(self.column.is_gap(rows).sum()), len(self.reference)
        found = self._value_signs(rows) if self.filled and gaps < len(rows) else []
        if gaps or self.gaps:
            pvalue = 5 * float(share_pvalues(gaps, len(rows), self.gaps, known))
            size = abs(float(angle(gaps, len(rows)) - angle(self.gaps, known)))
            found.append(Sign("gaps", pvalue, size, self.gap_traits))
        return found

    def gap_traits(self, rows: Array) -> Traits:
        return Traits.of_shares(self.column.is_gap(rows).sum(), len(rows))

    def traits(self, rows: Array) -> Traits:
        return self.gap_traits(rows)

    def scores(self, rows: Array) -> Array:
        """A few functions of each row's value that span at most 1, as columns. The first says the most."""
        return np.empty((len(rows), 0), np.float32)

    def _value_signs(self, rows: Array) -> list[Sign]:
        return []


class NumberTally(Tally):
    def __init__(self, column: Column, reference: Array) -> None:
        super().__init__(column, reference)
        self._known = known = self._sorted(reference) if self.filled else np.zeros(1)
        self._ordinary = ordinary = known[~np.isin(known, far_codes(known))]
        # A column that hardly varies is measured with its rare values, and a constant one by its rounding.
        spreads = (
            column_spreads(ordinary[:, None], constant=0.0, least_share=0.0, wild=wild)[0] for wild in (True, False)
        )
        self.unit = float(next(filter(None, spreads), max(abs(known[0]) * 1e-4, 1e-12)))
        marks = np.unique(known[(_QUANTILES * (len(known) - 1)).astype(int)])
        slack = np.minimum(2e-7 * np.abs(marks), 0.01 * self.unit) + 1e-9 * self.unit  # float32's rounding
        ties = np.searchsorted(known, marks, "right") - np.searchsorted(known, marks)
        is_low_edge = (ties > max(len(known) / 100, 1)) | (marks == known[0])
        self._edges = np.unique(np.append(marks + slack, (marks - slack)[is_low_edge]))
        self._hits = self._events(known)
        # The events that are traits. A share between two edges is not: it falls with the square of a seasonal shift.
        is_common = np.abs(self._hits[: len(self._edges)] / len(known) - 0.5) <= 0.45
        self._common = np.flatnonzero(is_common | ~is_common.any())

    def traits(self, rows: Array) -> Traits:
        values = self._sorted(rows)
        count, hits = len(values), self._events(values)
        extras = [math.nan] * 4
        if count > 1:
            # A calm period crowds a few values, and a default only one.
            scaled, counts = self.scaled(values), np.sort(np.append(np.unique(values, return_counts=True)[1], 0))
            second, first, outside = angle(np.append(counts[-2:], self._outside(values)), count)
            extras = [scaled.mean(), math.log(scaled.std() + 0.02), first - second, outside]
        found = Traits.of_shares(hits[self._common], count).plus(Traits.of_values(extras, 1 / max(count, 1)))
        cells = self._cells(self._hits, len(self._known)) / len(self._known)
        if cells.max() >= 0.5:  # a mean rank is then far from normal
            return found
        ranks = cells.cumsum() - cells / 2 - 0.5
        rank = float(self._cells(hits, count) @ ranks) / count if count else math.nan
        return Traits.of_values([rank], float(cells @ ranks**2) / max(count, 1), 1).plus(found)

    def scores(self, rows: Array) -> Array:
        values = self.column.values[rows]
        points, ranks = self._ranks
        centred = np.nan_to_num(np.interp(values, points, ranks) - 0.5)
        return np.column_stack([centred, np.abs(centred)])[:, : min(len(points) - 1, 2)].astype(np.float32)

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        points = np.unique(self._known[np.linspace(0, len(self._known) - 1, 17).astype(int)])
        points = np.clip(points, -1e300, 1e300)
        ends = np.searchsorted(self._known, points) + np.searchsorted(self._known, points, "right")
        return points, ends / (2 * len(self._known))

    def _sorted(self, rows: Array) -> Array:
        values = np.sort(self.column.values[rows].astype(FLOAT64, copy=False))
        return values[: np.searchsorted(values, np.nan)]

    def scaled(self, values: Array) -> Array:
        """In deviations from the reference's median, with the wildest pulled in. A code such as 999 counts as wild."""
        known = self._ordinary
        with np.errstate(over="ignore"):
            low, high = (known[[0, -1]] - known[len(known) // 2]) / self.unit
            scaled = (values - known[len(known) // 2]) / self.unit
        return np.asarray(np.clip(scaled, max(low, -30) - _FARTHEST, min(high, 30) + _FARTHEST))

    def _events(self, ordered: Array) -> Array:
        """How many lie below each edge; and for the spread, between two that are equally far from the middle."""
        below = np.searchsorted(ordered, self._edges, "right")
        return np.append(below, (below[::-1] - below)[: len(below) // 2])

    def _cells(self, hits: Array, count: int) -> Array:
        """From the counts of the events, those between the edges."""
        below = hits[: len(self._edges)]
        return np.asarray(np.concatenate([below, [count]]) - np.concatenate([[0], below]))

    def _outside(self, ordered: Array) -> int:
        ends = self._known[0] - _FAR * self.unit, self._known[-1] + _FAR * self.unit
        return int(len(ordered) - np.diff(np.searchsorted(ordered, ends))[0])

    def _value_signs(self, rows: Array) -> list[Sign]:
        values, known = self._sorted(rows), self._known
        hits, n, m = self._events(values), len(values), len(known)
        by_events = float(share_pvalues(hits, n, self._hits, m).min()) * len(hits)
        pvalue, size = min(by_events / 0.35, self._rank_pvalue(hits, n) / 0.35), 0.0
        if pvalue < _WORTH_A_SIZE:
            fewer, more = sorted((values, known), key=len)
            matched = fewer[((np.arange(len(more)) + 0.5) * (len(fewer) / len(more))).astype(int)]
            step = len(more) // 20_000 + 1
            first, second = self.scaled(matched[::step]), self.scaled(more[::step])
            size = max(float(np.abs(first - second).mean()), float(angle(self._outside(values), n)))
            if size > 0.2:  # a column that shrinks to nothing moves its values by under one deviation
                size = max(size, abs(math.log((first.std() + 0.02) / (second.std() + 0.02))))
        found = [Sign("values", pvalue, size, self.traits)]
        mode, count = _mode(values)
        if count >= max(_SPIKE_SHARE * n, 3):  # a default that stands in for lost values, or a cap
            width = _SPIKE_WIDTH * self.unit
            near = np.searchsorted(known, mode + width, "right") - np.searchsorted(known, mode - width)
            pvalue = float(excess_pvalues(count, n, near, m)) / _SPIKE_SHARE / 0.1
            found.append(Sign("spike", pvalue, float(angle(count, n) - angle(near, m)), self.traits))
        if (count := int(self.is_wild(values).sum())) > 1:
            # Even under a tail as heavy as Cauchy's, only one in `_WILD` of the values beyond a range are so far out.
            pvalue = float(excess_pvalues(count, n, 0, m)) / _WILD / 0.02
            found.append(Sign("wild", pvalue, float(angle(count, n)), _steady))
        return found

    def is_wild(self, values: Array) -> Array:
        low, high = self._known[[0, -1]].tolist()
        reach = _WILD * (high - low) or math.inf
        return np.asarray((values < low - reach) | (values > high + reach))

    def _rank_pvalue(self, hits: Array, n: int) -> float:
        """Wilcoxon's test on the cells between the edges, which is keener on a plain shift."""
        cells, total = self._cells(hits, n), n + len(self._known)
        pooled = cells + self._cells(self._hits, total - n)
        if min(n, total - n) < _RANKED_ROWS or 2 * pooled.max() >= total:
            return 1.0
        ranks = pooled.cumsum() - pooled / 2 - total / 2
        variance = n * (total - n) / (total * (total - 1)) * (pooled @ ranks**2)
        return float(2 * scipy.special.ndtr(-abs(cells @ ranks) / math.sqrt(variance)))


class CategoryTally(Tally):
    def __init__(self, column: Column, reference: Array) -> None:
        super().__init__(column, reference)
        self.known = self.counts(reference)
        seen = np.flatnonzero(self.known)
        self._listed = seen[np.argsort(-self.known[seen], kind="stable")][:_LISTED_LEVELS]
        # Many small levels that move together show in a few buckets, which their text alone assigns.
        self._buckets = (text_hashes(column.levels) % _BUCKETS).astype(int) if len(seen) > _LISTED_LEVELS else None

    def counts(self, rows: Array) -> Array:
        return np.bincount(self.column.values[rows] + 1, minlength=len(self.column.levels) + 1)[1:]

    def traits(self, rows: Array) -> Traits:
        counts = self.counts(rows)
        return Traits.of_shares(np.append(counts[self._listed], self._bucketed(counts)), counts.sum())

    def novelty_traits(self, rows: Array) -> Traits:
        """The share in levels that no other row of the reference has."""
        counts = self.counts(rows)
        is_known, is_all = rows.max() <= self.reference.max(), len(rows) == len(self.reference)
        is_new = self.known == (0 if not is_known else 1 if is_all else counts)
        return Traits.of_shares(counts[is_new].sum(), counts.sum())

    def scores(self, rows: Array) -> Array:
        levels = self._listed[: min(len(self._listed) - 1, _SCORED_LEVELS)]
        return np.asarray(self.column.values[rows][:, None] == levels, np.float32)

    def _bucketed(self, counts: Array) -> Array:
        return counts[:0] if self._buckets is None else np.bincount(self._buckets, counts, _BUCKETS)

    def _value_signs(self, rows: Array) -> list[Sign]:
        counts, m = self.counts(rows), self.filled
        n, tested = int(counts.sum()), counts + self.known >= 3
        hits, known = (np.append(side[tested], self._bucketed(side)) for side in (counts, self.known))
        found = []
        if len(hits):
            pvalues = share_pvalues(hits, n, known, m)
            cells = slice(None) if self._buckets is None else slice(-_BUCKETS, None)
            squares = 4 * np.square(np.sqrt(hits[cells] / n) - np.sqrt(known[cells] / m))
            spread_out = math.sqrt(max(squares.sum() - (len(squares) - 1) * (1 / n + 1 / m), 0))
            size = max(float(np.abs(angle(hits, n) - angle(known, m))[pvalues.argmin()]), spread_out)
            events = 1 if len(hits) == 2 and tested.all() else len(hits)  # of two levels, each mirrors the other
            found.append(Sign("values", float(pvalues.min()) * events / 0.6, size, self.traits))
        if new := int(counts[self.known == 0].sum()):
            # Unseen levels should have the share that the reference has in levels seen once (Good and Turing). That is
            # noisier than a plain count, so the counts are halved.
            once = int((self.known == 1).sum())
            pvalue = float(excess_pvalues(*np.array([new, n, once, m]) / (2 if once else 1))) / 0.2
            found.append(Sign("new", pvalue, float(angle(new, n) - angle(once, m)), self.novelty_traits))
        return found


def tally_of(column: Column, reference: Array) -> Tally:
    return {"number": NumberTally, "category": CategoryTally, "vector": Tally}[column.kind](column, reference)


def _steady(rows: Array) -> Traits:
    return Traits.of_shares(0, len(rows))


def _mode(ordered: Array) -> tuple[float, int]:
    """The commonest value and its count; or a count of 0 where a quick look shows that none is a spike."""
    sparse = ordered[:: max(int(_SPIKE_SHARE * len(ordered) / 2), 1)]
    if not (sparse[1:] == sparse[:-1]).any():
        return 0.0, 0
    values, counts = np.unique(ordered, return_counts=True)
    return float(values[counts.argmax()]), int(counts.max())
