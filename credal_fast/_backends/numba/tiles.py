"""Cutting a matrix of pairs into tiles. The cuts depend on the problem alone, never on the number of threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from credal_fast._backends.numba.evaluator import Evaluator
from credal_fast._backends.numba.threads import Result, run_in_order
from credal_fast._backends.protocol import Job

# A smaller tile would spend its time waiting for the GIL. Wide rows want a larger one, to repay their centring.
_SHORTEST_SIDE, _LONGEST_SIDE = 640, 1024
_LONGEST_THIN_SIDE = 4096
_SIDE_STEP = 32  # a word of a label vector, and a whole number of SIMD vectors


class PairTile(NamedTuple):
    rows: slice
    columns: slice
    mirrored: bool
    """Whether it also stands for its transpose, below the diagonal of a symmetric matrix."""
    on_diagonal: bool


class Tiling:
    """The tiles of m x n pairs. Without n, those on and above the diagonal of a symmetric m x m.

    With `blocks`, that many such matrices, one after another down the diagonal of a larger one.
    """

    def __init__(self, kernel: Evaluator, m: int, n: int | None, blocks: int = 1) -> None:
        self._symmetric, self._blocks, self._nanoseconds = n is None, blocks, kernel.nanoseconds
        self._m, self._n = m, n = m, m if n is None else n
        width = max(len(measure.inverse) for measure in kernel.measures)
        side = min(max(48 * math.isqrt(width), _SHORTEST_SIDE), _LONGEST_SIDE)
        self._height, self._width = _even_cut(m, side, n), _even_cut(n, side, m)

    def __iter__(self) -> Iterator[PairTile]:
        m, n, symmetric = self._m, self._n, self._symmetric
        for block in range(self._blocks):
            for top in range(0, m, self._height):
                rows = slice(block * m + top, block * m + min(top + self._height, m))
                for left in range(top if symmetric else 0, n, self._width):
                    columns = slice(block * n + left, block * n + min(left + self._width, n))
                    yield PairTile(rows, columns, symmetric and left > top, symmetric and left == top)

    def __len__(self) -> int:
        down, across = -(-self._m // self._height), -(-self._n // self._width)
        return self._blocks * (down * (down + 1) // 2 if self._symmetric else down * across)

    def run(
        self,
        work: Callable[[PairTile], Result],
        merge: Callable[[PairTile, Result], None],
        job: Job,
        extra_nanoseconds: float = 0.0,
    ) -> None:
        """`run_in_order` on the tiles. The extra time is that of the reduction, for each pair."""
        pairs = (self._height + _SIDE_STEP) * (self._width + _SIDE_STEP)  # a thin tile still has to read its rows
        run_in_order(work, merge, self, len(self), pairs * (self._nanoseconds + extra_nanoseconds), job)


def _even_cut(rows: int, side: int, other_rows: int) -> int:
    """A length that cuts the rows into about equal parts. It is longer than `side` if the other sample is short."""
    longest = min(max(side, side * side // other_rows), _LONGEST_THIN_SIDE)
    return min(rows, _SIDE_STEP * math.ceil(rows / math.ceil(rows / longest) / _SIDE_STEP))
