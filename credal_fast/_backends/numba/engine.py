"""The walk over the tiles of boxes of pairs."""

from __future__ import annotations

from credal_fast._backends.numba.jit import Entry
from credal_fast._backends.numba.memory import Matrix, Pointer, at
from credal_fast._backends.numba.metrics import evaluate_tile
from credal_fast._backends.numba.packing import Scratch, Side, choose_centre, pack_expansions
from credal_fast._backends.numba.plan import Tables
from credal_fast._backends.numba.reductions import (
    MOMENTS,
    STORE,
    SUM,
    Sink,
    product,
    store,
    take_diagonal,
    weighted_sum,
)
from credal_fast._backends.numba.vector_loops import TILE, dot


@Entry
def reduce_boxes(
    plan: Tables,
    work: Scratch,
    x: Matrix,
    y: Matrix,
    sink: Sink,
    symmetric: bool,
    box: tuple[int, int, int, int],
    repeats: int,
    shift: int,
    totals: Pointer,
) -> None:
    """Reduce the box (top, bottom, left, right), `repeats` times, each `shift` further down the diagonal.

    Two totals for each go to `totals`. A symmetric box skips the tiles below the diagonal of K; its top and left
    must differ by whole tiles.
    """
    values = work.values
    for repeat in range(repeats):
        top, bottom = box[0] + repeat * shift, box[1] + repeat * shift
        left, right = box[2] + repeat * shift, box[3] + repeat * shift
        first = second = 0.0
        for strip in range(left, right, work.strip):
            end = min(strip + work.strip, right)
            choose_centre(plan, work, y, strip, end - strip)
            for i in range(top, min(bottom, end) if symmetric else bottom, TILE):
                rows = Side(x, i, min(TILE, bottom - i), work.left_packed, work.left_norms)
                pack_expansions(plan, work, rows, min(1, work.panel))
                for j in range(max(strip, i) if symmetric else strip, end, TILE):
                    packed = at(work.right_packed, (j - strip) * work.packed_features)
                    columns = Side(y, j, min(TILE, end - j), packed, at(work.right_norms, (j - strip) * plan.passes))
                    if i == top:
                        pack_expansions(plan, work, columns, work.panel)
                    evaluate_tile(plan, work, rows, columns)
                    if work.cancelled[0]:
                        return
                    if sink.kind == STORE:
                        first += 0.0 if store(sink.out, values, rows, columns, symmetric) else 1.0
                        continue
                    for row in range(rows.size):
                        for column in range(columns.size, TILE):
                            values[row * TILE + column] = 0
                    if symmetric and i == j:
                        second += take_diagonal(sink, values, rows, i - top, j - left)
                    if sink.kind == SUM:
                        first += weighted_sum(sink, work, rows, columns)
                    else:
                        product(sink, values, rows.size, columns.size, i - top, j - left, symmetric)
                    if sink.kind == MOMENTS:
                        first += dot(values, values, rows.size * TILE)
        totals[2 * repeat] = first
        totals[2 * repeat + 1] = second
