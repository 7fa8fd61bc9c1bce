"""Codes in a numeric column, such as 999 for "never", which lie far from its other values.

No divisor suits such a column: one that fits the codes hides the other values, and one that fits those makes the codes
outweigh every other column. So a code is read as the others' median, and a flag beside the column says which it was.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._tables.scaling import FENCE, WILD_SHARE, column_spreads

_MOST_CODES, _FEWEST_OTHERS, _LEAST_SHARE = 3, 10, 0.002
# How many codes a column may have below and above its other values, the most first.
_SIDES = [(below, count - below) for count in range(_MOST_CODES, 0, -1) for below in range(count + 1)]
_PROBE_ROWS, _PROBE_VALUES = 4096, 1 << 18
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Codes(NamedTuple):
    values: tuple[float, ...]
    middle: float = 0.0
    """What each is read as."""
    step: float = 1.0
    """The flag of the first code is this far below 0, and that of the second twice as far. A gap's is above 0."""

    @classmethod
    def from_stored(cls, stored: Any) -> Codes:
        values, middle, step = stored
        return cls(tuple(map(float, values)), float(middle), float(step))

    def ranks(self, cells: Array) -> Array:
        """1 for the first code, 2 for the second, and 0 for other cells. A fraction matches in either precision."""
        ranks = np.zeros(len(cells))
        with np.errstate(over="ignore"):
            for rank, code in enumerate(self.values, 1):
                dtype = FLOAT64 if code.is_integer() else FLOAT32
                ranks[cells.astype(dtype, copy=False) == dtype.type(code)] = rank
        return ranks

    def fitted(self, cells: Array) -> Codes:
        """On finite cells. The step is such that the column's divisor standardizes its flag too."""
        ranks = self.ranks(cells)
        others = np.sort(cells[ranks == 0])
        middle = float(others[len(others) // 2]) if len(others) else 0.0
        spreads = column_spreads(np.column_stack([np.where(ranks, middle, cells), ranks]), every_row=True)
        return Codes(self.values, middle, float(spreads[0] / spreads[1]))


def shows_codes(samples: Sequence[Array]) -> bool:
    """Whether some of the pooled rows suggest codes in any column.

    They are taken at strides of the golden ratio, which no period in the rows keeps in step with. Most columns are
    cleared at once, for want of ties or of a wide step between two neighbours.
    """
    share = min(_PROBE_ROWS, max(_PROBE_VALUES // samples[0].shape[1], 512)) / sum(map(len, samples))
    if share < 1:
        places = [np.sort(np.arange(share * len(sample)) * _GOLDEN_RATIO % 1) * len(sample) for sample in samples]
        samples = [sample[rows.astype(np.int64)] for sample, rows in zip(samples, places, strict=True)]
    ordered = np.concatenate([sample[:] for sample in samples]).T.copy()  # slicing reads a lazy sample
    ordered.sort(axis=1)
    ordered = ordered[(ordered[:, 1:] == ordered[:, :-1]).any(axis=1)]
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.fmax(np.diff(ordered, axis=1), 0)
        widest, narrowest = steps.max(axis=1, initial=0), steps.min(axis=1, initial=np.inf, where=steps > 0)
        is_suspect = (widest > FENCE * narrowest) & (widest > steps.sum(axis=1) / (_MOST_CODES + 1))
    return any(far_codes(cells, WILD_SHARE / 2) for cells in ordered[is_suspect])  # these rows may have too few


def find_codes(cells: Array, rows: Array | None) -> tuple[float, ...]:
    """Of one column, as (rows, 1). Only `rows` have a say, unless so few values fill them that they could show none."""
    if rows is not None:
        counts = np.unique(cells[rows][np.isfinite(cells[rows])], return_counts=True)[1]
        cells = cells[rows] if np.sort(counts)[:-_MOST_CODES].sum() >= _FEWEST_OTHERS else cells
    return far_codes(cells) if shows_codes([cells]) else ()


def far_codes(cells: Array, share: float = WILD_SHARE) -> tuple[float, ...]:
    """The repeated values at the ends that would be wild cells, were they not more than this share."""
    values, counts = np.unique(cells[np.isfinite(cells)].astype(FLOAT64), return_counts=True)
    total = counts.sum()
    repeated = np.flatnonzero(counts >= max(2, _LEAST_SHARE * total))
    for below, above in (pair for pair in _SIDES if sum(pair) <= len(repeated)):
        chosen = np.append(repeated[:below], repeated[len(repeated) - above :])
        coded = counts[chosen].sum()
        if share * total < coded <= total - _FEWEST_OTHERS:
            cut = int(WILD_SHARE * (total - coded))
            ends = np.searchsorted(np.delete(counts, chosen).cumsum(), [cut + 1, total - coded - cut])
            low, high = np.delete(values, chosen)[ends].tolist()
            codes = values[chosen].tolist()
            if all(0 < FENCE * (high - low) < max(low - code, code - high) for code in codes):
                return tuple(codes)
    return ()
