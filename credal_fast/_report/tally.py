"""One plain column, on all its rows, as counts in a few cells.

A set of cells is an event, such as "at most the median", "empty" or one category. Two groups of rows differ in the
column if the share of some event does. The cells are chosen on all rows together, so that they favour neither group.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence

import numpy as np
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job
from credal_fast._tables.features import level_counts
from credal_fast._tables.frames import Cells
from credal_fast._tables.scaling import differ_by_rounding

_QUANTILES = (0.002, 0.01, 0.03, 0.08, 0.15, 0.25, 0.37, 0.5, 0.63, 0.75, 0.85, 0.92, 0.97, 0.99, 0.998)
_QUANTILE_ROWS = 200_000
_OWN_CELLS, _SHARED_CELLS = 40, 8
# Mean ranks are near enough to normal from this many rows on, if no cell holds half of them.
_RANKED_ROWS = 20


class Tally:
    """`codes` has each row's cell. The last cell is for a missing value."""

    def __init__(self, codes: Array, events: Array) -> None:
        self.codes, self._events = codes.astype(np.uint8), events.astype(float)

    def counts(self, rows: Array) -> Array:
        return np.bincount(self.codes[rows], minlength=self._events.shape[1]).astype(float)

    def pvalues(self, reference: Array, groups: Sequence[Array], job: Job, *, inside: bool = False) -> Array:
        """Of each group against the reference; or if they lie `inside` it, against the rest of it."""
        own = np.array([self.counts(rows) for rows in groups])
        other = self.counts(reference) - own * inside
        return np.minimum(self._combined(own, other, reference, [] if inside else groups), 1.0)

    def distances(self, reference: Sequence[Array], groups: Sequence[Array], job: Job) -> Array:
        """From each of both lists to each of the first, by the events' shares on a scale of even noise."""
        hits, totals = self._hits(np.array([self.counts(rows) for rows in (*reference, *groups)]))
        angles = np.arcsin(np.sqrt(hits / np.maximum(totals, 1)))
        return np.array([np.linalg.norm(angles[: len(reference)] - own, axis=1) for own in angles])

    def _hits(self, counts: Array) -> tuple[Array, Array]:
        """The count of each event, and of the rows that it is a share of. Only "missing" is a share of all rows."""
        totals = np.repeat(counts[:, :-1].sum(axis=1, keepdims=True), len(self._events) + 1, axis=1)
        totals[:, -1] += counts[:, -1]
        return np.column_stack([counts @ self._events.T, counts[:, -1]]), totals

    def _combined(self, own: Array, other: Array, reference: Array, groups: Sequence[Array]) -> Array:
        pvalues = share_pvalues(*self._hits(own), *self._hits(other))
        return np.asarray(pvalues.min(axis=1) * pvalues.shape[1])


class NumberTally(Tally):
    def __init__(self, name: Hashable, sides: Sequence[Cells], random: np.random.Generator) -> None:
        for side, own in zip(("the reference", "the current rows"), sides, strict=True):
            if own.kind != "number" and (own.kind == "time" or not own.is_empty):
                raise TypeError(f"column {name!r} is compared as a number, but in {side} it holds something else")
            if np.isinf(own.values).any():
                raise ValueError(f"column {name!r} is infinite in row {int(np.isinf(own.values).argmax())} of {side}")
        self.values = np.concatenate([np.full(len(own.values), np.nan) if own.levels else own.values for own in sides])
        some = self.values if len(self.values) <= _QUANTILE_ROWS else random.choice(self.values, _QUANTILE_ROWS)
        edges = _edges(np.sort(some[~np.isnan(some)]).astype(float))
        cells, places = np.arange(len(edges) + 2), np.arange(len(edges))[:, None]
        # At most each edge; and for the spread, between two edges that lie equally far from the middle.
        inner = (cells > places) & (cells <= places[::-1])
        events = np.concatenate([cells <= places, inner[: len(edges) // 2]])
        super().__init__(np.where(np.isnan(self.values), cells[-1], np.searchsorted(edges, self.values)), events)

    def _combined(self, own: Array, other: Array, reference: Array, groups: Sequence[Array]) -> Array:
        """Half the level goes to Wilcoxon's test on the cells, which is keener on a plain shift."""
        first, pooled = own[:, :-1], (own + other)[:, :-1]
        n, total = first.sum(axis=1), np.maximum(pooled.sum(axis=1), 2)
        ranks = pooled.cumsum(axis=1) - pooled / 2 - total[:, None] / 2
        variance = n * (total - n) / (total * (total - 1)) * (pooled * ranks**2).sum(axis=1)
        applies = (np.minimum(n, total - n) >= _RANKED_ROWS) & (2 * pooled.max(axis=1) < total)
        z = np.abs((first * ranks).sum(axis=1)) / np.sqrt(np.where(applies, variance, np.inf))
        return np.asarray(2 * np.minimum(super()._combined(own, other, reference, groups), 2 * scipy.special.ndtr(-z)))


class CategoryTally(Tally):
    """`levels` has every one, and `places` each row's position among them, or -1 for a missing one."""

    def __init__(self, sides: Sequence[Cells]) -> None:
        sides = [cells.as_levels() for cells in sides]
        counts = level_counts(sides)
        self.levels = sorted(
            (level for level in counts if level is not None), key=lambda level: (-counts[level], level)
        )
        place: dict[str | None, int] = {level: index for index, level in enumerate(self.levels)}
        self.places = np.concatenate(
            [np.array([place.get(own, -1) for own in c.levels], np.int32)[c.values] for c in sides]
        )
        shared = [
            hashlib.sha1(own.encode(errors="replace")).digest()[0] % _SHARED_CELLS for own in self.levels[_OWN_CELLS:]
        ]
        listed = min(len(self.levels), _OWN_CELLS)
        last = listed + _SHARED_CELLS * bool(shared)
        events = np.eye(last + 1)[:last]
        events = np.vstack([events, events[listed:].sum(axis=0)]) if shared else events
        super().__init__(np.array([*range(listed), *(listed + cell for cell in shared), last])[self.places], events)

    def level_counts(self, rows: Array) -> Array:
        return np.bincount(self.places[rows] + 1, minlength=len(self.levels) + 1)[1:]

    def novelty_pvalues(self, reference: Array, groups: Sequence[Array]) -> Array:
        """Of more rows in unseen levels than expected, which is the share of the reference in levels that it has once.

        That share (Good and Turing) is noisier than a plain count, so all counts are halved.
        """
        known = self.level_counts(reference)
        new = np.array([self.level_counts(rows)[known == 0].sum() for rows in groups])
        sizes, once = np.array([len(rows) for rows in groups]), (known == 1).sum()
        pvalues = share_pvalues(new / 2, sizes / 2, np.array(once / 2), np.array(len(reference) / 2))
        return np.where(new / sizes > once / len(reference), pvalues, 1.0)

    def _combined(self, own: Array, other: Array, reference: Array, groups: Sequence[Array]) -> Array:
        by_events = super()._combined(own, other, reference, groups)
        if len(self.levels) <= _OWN_CELLS or not groups:
            return by_events
        return np.asarray(2 * np.minimum(by_events, self.novelty_pvalues(reference, groups)))


def share_pvalues(hits: Array, rows: Array, other_hits: Array, other_rows: Array) -> Array:
    """Two-sided, by the likelihood ratio with a continuity correction. Far into the tail it stays close to Fisher's."""
    total, both = np.maximum(rows + other_rows, 1), hits + other_hits
    expected = np.array([rows * both, rows * (total - both), other_rows * both, other_rows * (total - both)]) / total
    excess = hits - expected[0]
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    seen = np.maximum(expected + np.array([excess, -excess, -excess, excess]), 0)
    return np.asarray(
        2 * scipy.special.ndtr(-np.sqrt(np.maximum(2 * scipy.special.rel_entr(seen, expected).sum(axis=0), 0)))
    )


def _edges(ordered: Array) -> Array:
    """Each lies in a gap between two values, and none between two that differ only by rounding."""
    gaps = np.flatnonzero((ordered[:-1] < ordered[1:]) & ~differ_by_rounding(ordered[:-1], ordered[1:]))
    if not len(gaps):
        return np.empty(0)
    after = np.searchsorted(gaps, np.array(_QUANTILES) * len(ordered))
    is_tied = gaps[np.minimum(after, len(gaps) - 1)] - gaps[np.maximum(after - 1, 0)] > len(ordered) / 100
    chosen = gaps[np.unique(np.clip(np.append(after, after[is_tied] - 1), 0, len(gaps) - 1))]
    return np.asarray(ordered[chosen] / 2 + ordered[chosen + 1] / 2)
