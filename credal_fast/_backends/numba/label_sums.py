"""Sums of K(z, z) over the groups of many label vectors. Each tile is computed once, and `subsets` contracts it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.numba import subsets
from credal_fast._backends.numba.boxes import SHORTEST_TASK, Box, Grid
from credal_fast._backends.numba.jit import Entry, compiled
from credal_fast._backends.numba.memory import Buffer, Matrix, Pointer, at
from credal_fast._backends.numba.metrics import _add_extremes, _expand, _fill
from credal_fast._backends.numba.packing import (
    Scratch,
    Side,
    choose_centre,
    new_scratch,
    pack_expansions,
    strip_columns,
)
from credal_fast._backends.numba.pairs import apply_term
from credal_fast._backends.numba.plan import EXPANSION, SQUARED, Plan, Tables, plan_kernel
from credal_fast._backends.numba.threads import run_tasks
from credal_fast._backends.numba.vector_loops import TILE, add_scaled_row, dot
from credal_fast._backends.protocol import Job, LabelSums, Terms

_LONGEST_SIDE = 1 << 12
_MARGINAL_BITS = 1 << 24  # between two chances for Ctrl-C


class _Sink(NamedTuple):
    """A box's sums over i < j.

    Each kernel has `width` entries of `out`: a quadratic form per vector, the sum of the squares, the `height` row
    sums, and the column sums.
    """

    separate: bool
    labels: Matrix
    vectors: int
    tables: Pointer
    masks: Pointer
    ones: Pointer
    out: Pointer
    out_address: int
    height: int
    width: int


def label_sums(terms: Terms, separate: bool, z: Array, labels: Array, job: Job) -> LabelSums:
    labels = np.ascontiguousarray(labels, np.uint32)
    rows, count = len(z), labels.shape[1]
    if len(labels) != -(-rows // 32) or (rows % 32 and (labels[-1] >> np.uint32(rows % 32)).any()):
        raise ValueError(f"labels must hold one bit for each of {rows} rows, and none beyond")
    plan, order = _separate_plan(terms, z, job) if separate else (plan_kernel(terms, z.shape[1], job.dtype), [0])
    kernels = len(order)
    within, row_sums, squares = np.zeros((kernels, count)), np.zeros((kernels, rows)), np.zeros(kernels)
    grid = Grid(rows, rows, True, plan.cost + kernels * subsets.COST * count, strip_columns(plan), _LONGEST_SIDE)

    def new_worker(cancelled: Buffer) -> Callable[[Box], Array]:
        operands = plan.tables, new_scratch(plan, rows, cancelled), Matrix.of(z)
        fixed = separate, Matrix.of(labels), count, subsets.new_tables(), subsets.new_masks(), Buffer(np.ones(TILE))

        def work(box: Box) -> Array:
            height, width = _padded(box.bottom - box.top), _padded(box.right - box.left)
            out = Buffer(np.zeros((kernels, count + 1 + height + width)))
            sink = _Sink(*fixed, out, out.address, height, out.array.shape[1])
            _reduce_box(plan.dtype, *operands, sink, tuple(box))
            return out.array

        if not _reduce_box.has(plan.dtype):  # compile on the calling thread, where Ctrl-C can stop it
            work(Box(0, 0, 0, 0))
        return work

    def merge(box: Box, out: Array) -> None:
        by_row, by_column = out[:, count + 1 :], out[:, count + 1 + _padded(box.bottom - box.top) :]
        with np.errstate(all="ignore"):  # the caller checks the result
            within[order] += out[:, :count]
            squares[order] += out[:, count]
            row_sums[order, box.top : box.bottom] += by_row[:, : box.bottom - box.top]
            row_sums[order, box.left : box.right] += by_column[:, : box.right - box.left]

    run_tasks(grid, len(grid), new_worker, merge, job, brief=grid.work < SHORTEST_TASK)
    with np.errstate(all="ignore"):
        return LabelSums(2 * within, _marginals(row_sums, labels), row_sums.sum(axis=1), 2 * squares)


def _separate_plan(terms: Terms, z: Array, job: Job) -> tuple[Plan, list[int]]:
    """The plan, which reorders the terms, and the position in `terms` of each. A weight of position + 1 reveals it."""
    tagged = tuple(term._replace(weight=index + 1.0) for index, term in enumerate(terms))
    tags = plan_kernel(tagged, z.shape[1], job.dtype).tables.weight.array
    return plan_kernel(terms, z.shape[1], job.dtype), [round(abs(tag)) - 1 for tag in tags]


def _padded(rows: int) -> int:
    return -(-rows // TILE) * TILE


def _marginals(row_sums: Array, labels: Array) -> Array:
    count, rows = labels.shape[1], row_sums.shape[1]
    marginals, words = np.zeros((len(row_sums), count)), Buffer(labels)
    step = max(1, _MARGINAL_BITS // max(count, 1))
    for sums, out in zip(row_sums, marginals, strict=True):
        for start in range(0, rows, step):
            part = Buffer(np.zeros((2, count)))
            _add_labelled(None, Buffer(sums), words, count, start, min(start + step, rows), part)
            out += part.array[0]
    return marginals


@Entry
def _add_labelled(sums: Pointer, labels: Pointer, count: int, start: int, stop: int, out: Pointer) -> None:
    """out[b] += Σ a_i sums[i]. Runs of rows are summed apart in out[count + b], which keeps the rounding small."""
    part = at(out, count)
    for i in range(start, stop):
        words, bit, value = at(labels, i // 32 * count), np.uint32(1 << i % 32), sums[i]
        for b in range(count):
            part[b] += value if words[b] & bit else 0.0
        if i % 256 == 255 or i == stop - 1:
            for b in range(count):
                out[b] += part[b]
                part[b] = 0


@compiled
def _measure(plan: Tables, work: Scratch, p: int, x: Side, y: Side) -> None:
    """Fill `work.metric` for pass p."""
    method = plan.method[p]
    while True:
        _fill(plan, work, p, method, x, y)
        if method != EXPANSION or _expand(plan, work, p, x, y):
            return
        method = SQUARED


@compiled
def _reduce_tile(sink: _Sink, kernel: int, values: Pointer, x: Side, y: Side, row: int, column: int) -> None:
    """For a tile at (row, column) of its box."""
    for i in range(x.size):
        for j in range(y.size, TILE):
            values[i * TILE + j] = 0
        for j in range(i + 1 if x.start == y.start else 0):
            values[i * TILE + j] = 0
    out = at(sink.out, kernel * sink.width)
    out[sink.vectors] += dot(values, values, x.size * TILE)
    by_row, by_column = at(out, sink.vectors + 1 + row), at(out, sink.vectors + 1 + sink.height + column)
    for i in range(x.size):
        by_row[i] += dot(at(values, i * TILE), sink.ones, TILE)
        add_scaled_row(by_column, at(values, i * TILE), 1.0)
    tile, forms = (x.start, x.size, y.start, y.size), sink.out_address + 8 * kernel * sink.width
    subsets.add_forms(values, sink.tables, sink.masks, sink.labels.address, sink.vectors, tile, forms)


@Entry
def _reduce_box(plan: Tables, work: Scratch, z: Matrix, sink: _Sink, box: tuple[int, int, int, int]) -> None:
    top, bottom, left, right = box
    last = plan.term_start[plan.passes] - 1
    for strip in range(left, right, work.strip):
        end = min(strip + work.strip, right)
        choose_centre(plan, work, z, strip, end - strip)
        for i in range(top, min(bottom, end), TILE):
            rows = Side(z, i, min(TILE, bottom - i), work.left_packed, work.left_norms)
            pack_expansions(plan, work, rows, min(1, work.panel))
            for j in range(max(strip, i), end, TILE):
                packed = at(work.right_packed, (j - strip) * work.packed_features)
                columns = Side(z, j, min(TILE, end - j), packed, at(work.right_norms, (j - strip) * plan.passes))
                if i == top:
                    pack_expansions(plan, work, columns, work.panel)
                for p in range(plan.passes):
                    _measure(plan, work, p, rows, columns)
                    for term in range(plan.term_start[p], plan.term_start[p + 1]):
                        if work.cancelled[0]:
                            return
                        for k in range(rows.size * TILE if sink.separate else 0):
                            work.values[k] = 0
                        if apply_term(plan, term, work.metric, work.values, rows.size * TILE):
                            _add_extremes(plan, work, p, term, rows, columns)
                        if sink.separate or term == last:
                            kernel = term if sink.separate else 0
                            _reduce_tile(sink, kernel, work.values, rows, columns, i - top, j - left)
