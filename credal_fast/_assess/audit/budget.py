"""The interval from a fixed number of uniform draws: the shortest on average under a prior (Pratt, 1961).

Each possible number K of errors in the batch accepts a range of counts in the sample, which has a chance of at least
1 - delta under K. Of those ranges it takes the one that the prior finds least likely. The interval spans the K that
accept the count that was seen. In a large batch, neighbouring K share a range.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._assess.audit.plan import Prior

_MOST_BLOCKS = 2000
# Covers the rounding of the tails, and the counts too far out to be listed.
_LEVEL_MARGIN = 1e-9


class Acceptance(NamedTuple):
    """Block i holds the K from `starts[i]` to below `starts[i + 1]`, and accepts the counts `least[i]` to `most[i]`."""

    starts: Array
    least: Array
    most: Array

    def errors(self, fewest: int, most: int) -> tuple[int, int]:
        """The least and greatest K that accept any of these counts."""
        blocks = np.flatnonzero((self.least <= most) & (self.most >= fewest))
        first, last = (blocks[0], blocks[-1]) if len(blocks) else (0, len(self.least) - 1)
        return int(self.starts[first]), int(self.starts[last + 1]) - 1


@lru_cache(maxsize=32)
def acceptance(rows: int, budget: int, prior: Prior, delta: float) -> Acceptance:
    spaced = np.round((rows + 1) * np.sin(np.linspace(0, math.pi / 2, _MOST_BLOCKS + 1)) ** 2).astype(np.int64)
    starts = np.arange(rows + 2) if rows <= _MOST_BLOCKS else np.unique(spaced)
    masses = np.diff(prior.below(np.clip((starts - 0.5) / rows, 0, 1)))
    ends = [
        (_hypergeometric(rows, budget, a), _hypergeometric(rows, budget, b - 1)) for a, b in pairwise(starts.tolist())
    ]
    expected = np.zeros(budget + 1)
    for mass, both in zip(masses, ends, strict=True):
        for first, chances in both:
            expected[first : first + len(chances)] += mass * chances / 2
    expected_below, level = np.append(0, expected.cumsum()), delta * (1 - _LEVEL_MARGIN)

    ranges = []
    # Low counts are likeliest under a block's first K, and high ones under its last.
    for (first, lows), (other, highs) in ends:
        below = np.append(0, lows.cumsum()[:-1])
        below = below[below <= level]
        least = first + np.arange(len(below))
        most = other + len(highs) - 1 - np.searchsorted(highs[::-1].cumsum(), level - below, side="right")
        best = int(np.argmin(expected_below[most + 1] - expected_below[least]))
        ranges.append((least[best], most[best]))
    return Acceptance(starts, *np.array(ranges).T)


def _hypergeometric(rows: int, drawn: int, errors: int) -> tuple[int, Array]:
    """The first count of errors in the sample that is worth listing, and the chances from there on."""
    mean = drawn * errors / rows
    reach = 12 * math.sqrt(mean * (1 - errors / rows)) + 50
    first, last = max(0, drawn + errors - rows, int(mean - reach)), min(drawn, errors, int(mean + reach))
    k = np.arange(first, last, dtype=float)
    logs = np.append(0, np.log((errors - k) * (drawn - k) / ((k + 1) * (rows - errors - drawn + k + 1))).cumsum())
    chances = np.exp(logs - logs.max())
    return first, chances / chances.sum()
