"""Cutting a matrix of pairs into tasks. The cuts depend on the problem alone, never on the number of threads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from credal_fast._backends.numba.vector_loops import TILE

# In the units of `Plan.cost`: about a millisecond, which hides the Python around a task, and some tens of them.
SHORTEST_TASK, LONGEST_TASK = 1 << 25, 1 << 30
_TASKS_WANTED, _FEWEST_TASKS = 128, 12
_AMORTISING_PAIRS = 1 << 21  # in a smaller box, packing the rows takes over 2% of the time


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def task_size(work: int, efficient: int = 0) -> int:
    """How much of this much work one task should do, if it takes `efficient` to run at full speed."""
    return min(max(work // _TASKS_WANTED, min(work // _FEWEST_TASKS, efficient), SHORTEST_TASK), LONGEST_TASK)


class Grid:
    """The boxes that cover m x n pairs of the given cost; if symmetric, those that reach the upper triangle.

    A box is a whole number of strips wide where it can be, and has no side beyond `longest_side`.
    """

    def __init__(self, m: int, n: int, symmetric: bool, cost: int, strip: int, longest_side: int = 1 << 16) -> None:
        self._m, self._n, self._symmetric = m, n, symmetric
        # A thin box is dominated by the packing of its long side.
        self.work = max(m, TILE // 4) * max(n, TILE) * cost // (1 + symmetric)
        pairs = task_size(self.work, _AMORTISING_PAIRS * cost) // cost
        width = min(_whole_tiles(min(strip, math.isqrt(pairs))), n)
        self._height = _whole_tiles(min(pairs // max(width, TILE), longest_side))
        self._width = _whole_tiles(width + TILE - 1)
        if self._height > m:
            self._width *= max(1, min(pairs // max(m, TILE // 4), longest_side) // self._width)

    def __iter__(self) -> Iterator[Box]:
        for left in range(0, self._n, self._width):
            right = min(left + self._width, self._n)
            end = right if self._symmetric else self._m
            for top in range(0, end, self._height):
                yield Box(top, min(top + self._height, end), left, right)

    def __len__(self) -> int:
        lefts = range(0, self._n, self._width)
        if not self._symmetric:
            return len(lefts) * -(-self._m // self._height)
        return sum(-(-min(left + self._width, self._n) // self._height) for left in lefts)


def _whole_tiles(count: int) -> int:
    return max(count // TILE, 1) * TILE
