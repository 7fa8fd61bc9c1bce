"""A thread's scratch, and the copying of rows into the two layouts that the register tile reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64
from credal_fast._backends.numba.jit import compiled
from credal_fast._backends.numba.memory import Buffer, Matrix, Pointer, at, doubles, element, row_address, singles
from credal_fast._backends.numba.plan import DOT, EXPANSION, Plan, Tables
from credal_fast._backends.numba.vector_loops import DOT_STEP, PANEL_BYTES, TILE, dot

CHUNK = 128
"""The features summed in one chain. Rounding errors on repeated values grow with its length."""

_CENTRE_ROWS = 32
_STRIP_BYTES = 1 << 21
_MOST_STRIP_TILES = 8

_ZEROS, _ONES = Buffer(np.zeros(CHUNK)), Buffer(np.ones(CHUNK))


class Side(NamedTuple):
    """The rows [start, start + size) of a sample, as one side of a tile, and where their expansion is packed."""

    matrix: Matrix
    start: int
    size: int
    packed: Pointer
    norms: Pointer


class Scratch(NamedTuple):
    """In the plan's dtype, but for `centre`, `zeros`, `ones` and `sums`, which are float64.

    Another thread sets the integer at `cancelled` when the result is no longer wanted.
    """

    panel: int
    strip: int
    packed_features: int
    metric: Pointer
    values: Pointer
    line: Pointer
    left_chunk: Pointer
    right_chunk: Pointer
    left_packed: Pointer
    right_packed: Pointer
    left_norms: Pointer
    right_norms: Pointer
    centre: Pointer
    zeros: Pointer
    ones: Pointer
    sums: Pointer
    cancelled: Pointer


def strip_columns(plan: Plan) -> int:
    """How many rows of y are packed at once, to be used with every row of x in a box."""
    tile_bytes = TILE * max(1, plan.packed_features) * plan.dtype.itemsize
    return TILE * min(max(_STRIP_BYTES // tile_bytes, 1), _MOST_STRIP_TILES)


def new_scratch(plan: Plan, columns: int, cancelled: Buffer) -> Scratch:
    """For boxes of at most this many columns."""
    tiles = -(-min(strip_columns(plan), columns) // TILE)
    depth = min(CHUNK, len(plan.tables.column.array))
    packed, norms = TILE * plan.packed_features, TILE * plan.tables.passes
    sizes = (TILE * TILE, TILE * TILE, CHUNK, TILE * depth, TILE * depth, packed, tiles * packed, norms, tiles * norms)
    working = [Buffer.zeros(size, plan.dtype) for size in sizes]
    centre, sums = Buffer.zeros(plan.packed_features, FLOAT64), Buffer.zeros(TILE, FLOAT64)
    panel = PANEL_BYTES // plan.dtype.itemsize
    return Scratch._make((panel, tiles * TILE, plan.packed_features, *working, centre, _ZEROS, _ONES, sums, cancelled))


@compiled
def _load_line(
    x: Matrix, row: int, column: Pointer, run: bool, shift: Pointer, by: Pointer, depth: int, out: Pointer
) -> None:
    """out = (x[row, column] - shift) * by, computed in float64. `run` says that the columns are consecutive."""
    start = row_address(x, row)
    if not run or x.column_stride != x.item_size:
        for k in range(depth):
            out[k] = (element(x, start, column[k]) - shift[k]) * by[k]
    elif x.item_size == 4:
        narrow = at(singles(start), column[0])
        for k in range(depth):
            out[k] = (narrow[k] - shift[k]) * by[k]
    else:
        wide = at(doubles(start), column[0])
        for k in range(depth):
            out[k] = (wide[k] - shift[k]) * by[k]


@compiled
def pack_chunk(
    plan: Tables, work: Scratch, p: int, method: int, side: Side, skip: int, panel: int, out: Pointer
) -> None:
    """Copy up to CHUNK features of pass p, after the first `skip`, as out[i // panel, feature, i % panel].

    Values are centred for the expansion, which also adds their squares to `work.sums`, and scaled for any dot product.
    """
    first = plan.feature_start[p] + skip
    depth = min(CHUNK, plan.feature_start[p + 1] - first)
    shift = at(work.centre, plan.packed_start[p] + skip) if method == EXPANSION else work.zeros
    by = at(plan.inverse, first) if method == EXPANSION or method == DOT else work.ones  # noqa: SIM109
    line, run = work.line, plan.consecutive[p] != 0
    for k in range(depth, -(-depth // DOT_STEP) * DOT_STEP):
        line[k] = 0
    for i in range(side.size):
        _load_line(side.matrix, side.start + i, at(plan.column, first), run, shift, by, depth, line)
        if method == EXPANSION:
            work.sums[i] += dot(line, line, depth)
        lane = i & (panel - 1)
        place = at(out, (i - lane) * depth + lane)
        for k in range(depth):
            place[k * panel] = line[k]


@compiled
def pack_expansions(plan: Tables, work: Scratch, side: Side, panel: int) -> None:
    """Fill `side.packed` and `side.norms` for every pass that uses the expansion."""
    for p in range(plan.passes):
        first, last = plan.packed_start[p], plan.packed_start[p + 1]
        if first == last:
            continue
        for i in range(side.size):
            work.sums[i] = 0
        for skip in range(0, last - first, CHUNK):
            pack_chunk(plan, work, p, plan.method[p], side, skip, panel, at(side.packed, (first + skip) * TILE))
        for i in range(side.size):
            side.norms[p * TILE + i] = work.sums[i]


@compiled
def choose_centre(plan: Tables, work: Scratch, y: Matrix, start: int, count: int) -> None:
    """The mean of a few of these rows. A poor centre costs time but not accuracy, since every pair is checked."""
    used = min(count, _CENTRE_ROWS)
    share = 1 / used
    for k in range(work.packed_features):
        work.centre[k] = 0
    for i in range(used):
        row = row_address(y, start + i * count // used)
        for p in range(plan.passes):
            centre, column = at(work.centre, plan.packed_start[p]), at(plan.column, plan.feature_start[p])
            for k in range(plan.packed_start[p + 1] - plan.packed_start[p]):
                centre[k] += element(y, row, column[k]) * share
