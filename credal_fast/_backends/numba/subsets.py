"""The quadratic forms a'Ka of one tile, for many label vectors a held as bits.

For each group of four rows, a table holds the float64 sums of all 16 subsets, over a panel of two vectors of columns.
A label vector's bits for the rows pick one entry per group, and its bits for the columns mask the sum of those.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import FLOAT64
from credal_fast._backends.numba.jit import compiled
from credal_fast._backends.numba.lanes import DOUBLE, INT32, INT64, VECTOR_BYTES, Floats, Variable, emitted, steps
from credal_fast._backends.numba.memory import Buffer, Pointer, at
from credal_fast._backends.numba.vector_loops import TILE

_LANES = VECTOR_BYTES // 8
_PANEL = 2 * _LANES
_GROUP = 4
_SUBSETS = 1 << _GROUP
_GROUPS_PER_WORD = 32 // _GROUP

COST = 1
"""Of one pair and one label vector, in the units of `Plan.cost`."""


def new_tables() -> Buffer:
    return Buffer.zeros(TILE // _GROUP * _SUBSETS * _PANEL, FLOAT64)


def new_masks() -> Buffer:
    """For each pattern of bits, a vector of zeros and ones."""
    masks = Buffer.zeros(_LANES << _LANES, FLOAT64)
    masks.array[:] = (np.arange(1 << _LANES)[:, None] >> np.arange(_LANES) & 1).ravel()
    return masks


@emitted()
def _tabulate(builder: Any, rows: Floats, table: Floats) -> None:
    for half in (0, _LANES):
        sums = [table.zeros()]
        for row in range(_GROUP):
            own = (rows + row * TILE + half).load_wide()
            sums += [own, *(lower + own for lower in sums[1:])]
        for subset, total in enumerate(sums):
            (table + subset * _PANEL + half).store(total)


@emitted()
def _look_up(
    builder: Any, tables: Floats, masks: Floats, rows: Any, words: Any, columns: Any, bit: Any, count: Any, out: Any
) -> None:
    """`rows` and `columns` are the addresses of rows of the label array, and `out` that of `count` float64 sums."""

    def element(address: Any, kind: Any, index: Any) -> Any:
        return builder.gep(builder.inttoptr(address, kind.as_pointer()), [index])

    def entry(first: Floats, word: Any, shift: int, entries: int, size: int) -> Floats:
        bits = builder.and_(builder.lshr(word, INT64(shift)), INT64(entries - 1))
        place: Floats = first + builder.mul(bits, INT64(size))
        return place

    with steps(builder, count) as b:
        sums = [Variable(tables.zeros()) for _ in range(4)]  # two chains of additions for each half of the panel
        with steps(builder, words) as w:
            word = builder.zext(builder.load(element(rows, INT32, builder.add(builder.mul(w, count), b))), INT64)
            first = tables + builder.mul(w, INT64(_GROUPS_PER_WORD * _SUBSETS * _PANEL))
            for group in range(_GROUPS_PER_WORD):
                picked = entry(first + group * _SUBSETS * _PANEL, word, group * _GROUP, _SUBSETS, _PANEL)
                for half in range(2):
                    total = sums[2 * half + group % 2]
                    total.set(total.get() + (picked + half * _LANES).load())
        word = builder.lshr(builder.zext(builder.load(element(columns, INT32, b)), INT64), bit)
        low, high = (
            (sums[2 * half].get() + sums[2 * half + 1].get())
            * entry(masks, word, half * _LANES, 1 << _LANES, _LANES).load()
            for half in range(2)
        )
        place = element(out, DOUBLE, b)
        builder.store(builder.fadd(builder.load(place), (low + high).total()), place)


@compiled
def add_forms(
    values: Pointer,
    tables: Pointer,
    masks: Pointer,
    labels: int,
    count: int,
    tile: tuple[int, int, int, int],
    out: int,
) -> None:
    """out[b] += Σ a_i a_j values[i, j], for the tile (top, rows, left, columns). `labels` and `out` are addresses.

    The tile starts on a whole word both ways, and its columns beyond the last hold zeros.
    """
    top, rows, left, columns = tile
    for j in range(0, columns, _PANEL):
        for group in range((rows + _GROUP - 1) // _GROUP):  # no bit picks a row beyond the last
            _tabulate(at(values, group * _GROUP * TILE + j), at(tables, group * _SUBSETS * _PANEL))
        row_words, column_words = labels + top // 32 * count * 4, labels + (left + j) // 32 * count * 4
        _look_up(tables, masks, row_words, (rows + 31) // 32, column_words, j % 32, count, out)
