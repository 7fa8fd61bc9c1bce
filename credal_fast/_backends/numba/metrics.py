"""One tile of kernel values. Entries beyond the sides' sizes hold leftovers, on which nothing may depend."""

from __future__ import annotations

from credal_fast._backends.numba.jit import compiled
from credal_fast._backends.numba.memory import at, row_address
from credal_fast._backends.numba.packing import CHUNK, Scratch, Side, pack_chunk
from credal_fast._backends.numba.pairs import apply_term, extreme_value, pair_metric
from credal_fast._backends.numba.plan import ABSOLUTE, EXPANSION, SQUARED, Tables
from credal_fast._backends.numba.vector_loops import (
    REGISTER_ROWS,
    TILE,
    absolute_differences,
    expand_row,
    multiply,
    squared_differences,
)

# Recomputing one pair costs about as much as this many pairs of a tile of differences.
_REPAIR_COST = 16


@compiled
def _fill(plan: Tables, work: Scratch, p: int, method: int, x: Side, y: Side) -> None:
    """Sum over the features of pass p, into `work.metric`. The expansion's rows are already packed."""
    first = plan.feature_start[p]
    width = plan.feature_start[p + 1] - first
    for skip in range(0, width, CHUNK):
        if work.cancelled[0]:
            return
        depth = min(CHUNK, width - skip)
        if method == EXPANSION:
            offset = (plan.packed_start[p] + skip) * TILE
            left, right = at(x.packed, offset), at(y.packed, offset)
        else:
            left, right = work.left_chunk, work.right_chunk
            pack_chunk(plan, work, p, method, x, skip, min(1, work.panel), left)
            pack_chunk(plan, work, p, method, y, skip, work.panel, right)
        inverse = at(plan.working_inverse, first + skip)
        for j in range(0, y.size, work.panel):
            panel = at(right, j * depth)
            for i in range(0, x.size, REGISTER_ROWS):
                rows, out = at(left, i * depth), at(work.metric, i * TILE + j)
                if method == SQUARED:
                    squared_differences(rows, panel, inverse, depth, out, skip > 0)
                elif method == ABSOLUTE:
                    absolute_differences(rows, panel, inverse, depth, out, skip > 0)
                else:
                    multiply(rows, depth, 1, panel, depth, out, TILE, skip > 0)


@compiled
def _expand(plan: Tables, work: Scratch, p: int, x: Side, y: Side) -> bool:
    """Turn dot products into squared distances, and recompute the pairs that cancel. Gives up if many do."""
    repairs = 0
    norms, free = at(y.norms, p * TILE), plan.free_norm[p]
    for i in range(x.size):
        row = at(work.metric, i * TILE)
        if expand_row(row, x.norms[p * TILE + i], norms, free, plan.norm_ratio, plan.duplicate_ratio):
            a = row_address(x.matrix, x.start + i)
            for j in range(y.size):
                if row[j] < 0:
                    repairs += 1
                    if repairs * _REPAIR_COST > (i + _REPAIR_COST) * y.size:
                        return False
                    row[j] = pair_metric(plan, p, x.matrix, a, y.matrix, row_address(y.matrix, y.start + j))
    return True


@compiled
def _add_extremes(plan: Tables, work: Scratch, p: int, term: int, x: Side, y: Side) -> None:
    for i in range(x.size):
        if work.cancelled[0]:
            return
        a = row_address(x.matrix, x.start + i)
        for j in range(y.size):
            if not plan.lowest[term] < work.metric[i * TILE + j] < plan.highest[term]:
                b = row_address(y.matrix, y.start + j)
                work.values[i * TILE + j] += extreme_value(plan, p, term, x.matrix, a, y.matrix, b)


@compiled
def evaluate_tile(plan: Tables, work: Scratch, x: Side, y: Side) -> None:
    """work.values[i * TILE + j] = k(x_i, y_j)."""
    for p in range(plan.passes):
        method = plan.method[p]
        while True:
            _fill(plan, work, p, method, x, y)
            if method != EXPANSION or _expand(plan, work, p, x, y):
                break
            method = SQUARED
        for term in range(plan.term_start[p], plan.term_start[p + 1]):
            if apply_term(plan, term, work.metric, work.values, x.size * TILE):
                _add_extremes(plan, work, p, term, x, y)
