"""Cutting a matrix of pairs into tasks. The cuts depend on the problem alone, never on the number of threads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from credal_fast._backends.numba.vector_loops import TILE

# In the units of `Plan.cost`. The longest task takes some tens of milliseconds, so that progress and Ctrl-C are seen
# in time; the shortest is long enough to hide the Python around it.
LONGEST_TASK, SHORTEST_TASK = 1 << 30, 1 << 25
_TASKS_WANTED = 128


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def task_size(work: int) -> int:
    """How much of this much work one task should do."""
    return min(max(work // _TASKS_WANTED, SHORTEST_TASK), LONGEST_TASK)


class Grid:
    """The boxes that cover m x n pairs of the given cost; if symmetric, those that reach the upper triangle.

    A box is a whole number of strips wide where it can be, and has no side beyond `longest_side`.
    """

    def __init__(self, m: int, n: int, symmetric: bool, cost: int, strip: int, longest_side: int = 1 << 16) -> None:
        self._m, self._n, self._symmetric = m, n, symmetric
        # A thin box is dominated by the packing of its long side.
        pairs = task_size(max(m, TILE) * max(n, TILE) * cost // (1 + symmetric)) // cost
        width = min(_whole_tiles(min(strip, math.isqrt(pairs))), n)
        self.height = _whole_tiles(min(pairs // max(width, TILE), longest_side))
        self.width = _whole_tiles(width + TILE - 1)
        if self.height > m:
            self.width *= max(1, min(pairs // max(m, TILE), longest_side) // self.width)

    def __iter__(self) -> Iterator[Box]:
        for left in range(0, self._n, self.width):
            right = min(left + self.width, self._n)
            end = right if self._symmetric else self._m
            for top in range(0, end, self.height):
                yield Box(top, min(top + self.height, end), left, right)

    def __len__(self) -> int:
        lefts = range(0, self._n, self.width)
        if not self._symmetric:
            return len(lefts) * -(-self._m // self.height)
        return sum(-(-min(left + self.width, self._n) // self.height) for left in lefts)


def _whole_tiles(count: int) -> int:
    return max(count // TILE, 1) * TILE
