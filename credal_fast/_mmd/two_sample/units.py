"""What a permutation moves: single rows, or bins of rows, or the caller's groups, or bins of those.

Each sample's rows go at random into bins of one size, and left-over rows keep their sample. The permutations of whole
bins are a subgroup of all permutations, so the level stays exact and the statistic is unchanged, but a permutation
costs bins² and not rows² (Domingo-Enrich, Dwivedi and Mackey, 2025). csrc/common/two_sample.cpp has the same rule.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import Groups, Job
from credal_fast._backends.random import Stream
from credal_fast._backends.shuffle import Shuffle
from credal_fast._messages import Argument, Message

Bins: TypeAlias = int | Literal["auto"] | None

MOST_SINGLE_ROWS = 2048  # up to here, permuting single rows takes milliseconds
_ALL_BINS, _FEWEST_BINS = 256, 16  # in both samples, and in the smaller one
_SMALLEST_BIN = 4
_MOST_BINS_PER_BIN = 32  # of the larger sample, for each of the smaller one's


class Units(NamedTuple):
    """The pooled rows in runs. The first `len(given)` runs move, in random order; up to two more keep their sample.

    One sample is marked: the one with fewer rows, or fewer groups. The pooled rows are numbered with it first.
    """

    groups: Groups
    given: Array
    """Whether each run that moves is of the marked sample."""
    fixed: Array
    """The same for each run that stays."""
    marks_x: bool

    @property
    def single_rows(self) -> bool:
        return len(self.given) == int(self.groups.sizes.sum())

    def labels(self, permutations: int, seed: int, job: Job) -> Array:
        """The marks of the runs that move, as `Backend.random_labels` packs them: the given ones, then random ones."""
        padded = np.zeros(-(-len(self.given) // 32) * 32, dtype=bool)
        padded[: len(self.given)] = self.given
        given = np.packbits(padded, bitorder="little").view("<u4").astype(np.uint32)
        random = job.backend.random_labels(len(self.given), int(self.given.sum()), permutations, seed, job)
        return np.column_stack([given, random])


def check_bins(bins: object) -> Bins:
    if isinstance(bins, str):
        if bins != "auto":
            raise ValueError(f'bins must be "auto", None or a number of bins, got {bins!r}')
        return "auto"
    return None if bins is None else scalars.integer(bins, "bins", 2)


def bin_size(bins: Bins, m: int, n: int, noun: str = "rows") -> int:
    """How many of the m and n rows, or groups, move together."""
    fewer = min(m, n)
    if bins == "auto":
        size = fewer // max(_FEWEST_BINS, _ALL_BINS * fewer // (m + n))
        return size if m + n > MOST_SINGLE_ROWS and size >= _SMALLEST_BIN else 1
    if bins is not None and bins > fewer:
        template = "{bins} is more than the {count} {noun} of the smaller sample"
        raise ValueError(Message("many_bins", template, bins=Argument("bins", bins), count=fewer, noun=noun))
    return 1 if bins is None else fewer // bins


def of_rows(m: int, n: int, bins: Bins, seed: int, job: Job, *, few: bool = False) -> Units:
    """With `few`, even bins of one row are limited in number, as larger ones are."""
    return _binned(m, n, bin_size(bins, m, n), seed, job, few)


def of_groups(x: Groups, y: Groups, bins: Bins, seed: int, job: Job) -> Units:
    """Both have an order, which takes every row of their sample."""
    m, n = len(x.sizes), len(y.sizes)
    units = _binned(m, n, bin_size(bins, m, n, "groups"), seed, job)
    first, second = (x, y) if units.marks_x else (y, x)
    assert first.order is not None
    assert second.order is not None
    rows = np.concatenate([first.order, second.order + len(first.order)])
    sizes = np.concatenate([first.sizes, second.sizes])
    starts, sizes = (np.cumsum(sizes) - sizes)[units.groups.order], sizes[units.groups.order]
    order = rows[np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(rows))]
    totals = np.add.reduceat(sizes, np.cumsum(units.groups.sizes) - units.groups.sizes)
    return units._replace(groups=Groups(totals, order))


def _binned(m: int, n: int, size: int, seed: int, job: Job, few: bool = False) -> Units:
    # The smaller sample is marked: the sum within the other comes from a difference, which must not be small.
    ones, zeros = sorted((m, n))
    marked = ones // size
    is_single = size == 1 and not few
    others = zeros if is_single else min(zeros // size, _MOST_BINS_PER_BIN * marked)
    places = to_host(job.backend.permutation(marked + others, seed, Stream.POOLED_ROWS))
    if is_single:
        return Units(Groups(np.ones(m + n, np.int64), places), places < marked, np.zeros(0, bool), m <= n)
    small, small_rest = np.split(Shuffle(ones, seed, Stream.SHUFFLE_X)[:], [marked * size])
    large, large_rest = np.split(Shuffle(zeros, seed, Stream.SHUFFLE_Y)[:] + ones, [others * size])
    order = np.concatenate([np.concatenate([small, large]).reshape(-1, size)[places].ravel(), small_rest, large_rest])
    rests = np.array([len(small_rest), len(large_rest)], np.int64)
    sizes = np.concatenate([np.full(len(places), size, np.int64), rests[rests > 0]])
    return Units(Groups(sizes, order), places < marked, np.array([True, False])[rests > 0], m <= n)
