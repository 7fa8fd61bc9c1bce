"""The engine on threads: all pairs of two samples, for each kind of reduction."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.numba.boxes import SHORTEST_TASK, Box, Grid, task_size
from credal_fast._backends.numba.engine import reduce_boxes
from credal_fast._backends.numba.memory import Buffer, Matrix
from credal_fast._backends.numba.packing import new_scratch, strip_columns
from credal_fast._backends.numba.plan import Plan
from credal_fast._backends.numba.reductions import PRODUCT_PANEL, SUM, Sink
from credal_fast._backends.numba.threads import run_tasks
from credal_fast._backends.numba.vector_loops import TILE
from credal_fast._backends.protocol import Job

_FEWEST_PANEL_COLUMNS = 4
_BOX_FACTORS = 1 << 19  # the most factors, or sums, that one side of a box holds

MOST_PRODUCT_COLUMNS = 1024


class Walker:
    """One thread's engine."""

    def __init__(self, plan: Plan, x: Matrix, y: Matrix, symmetric: bool, columns: int, cancelled: Buffer) -> None:
        self._dtype, self._symmetric = plan.dtype, symmetric
        self._operands = plan.tables, new_scratch(plan, columns, cancelled), x, y
        if not reduce_boxes.has(plan.dtype):  # compile on the calling thread, where Ctrl-C can stop it
            self.reduce(Sink(SUM), Box(0, 0, 0, 0), repeats=0)

    def reduce(self, sink: Sink, box: Box, repeats: int = 1, shift: int = 0) -> Array:
        """The (repeats, 2) totals."""
        totals = Buffer(np.empty((repeats, 2)))
        reduce_boxes(self._dtype, *self._operands, sink, self._symmetric, tuple(box), repeats, shift, totals)
        return totals.array


def walk(
    plan: Plan, x: Matrix, y: Matrix | None, shape: tuple[int, int], sink: Sink, job: Job, blocks: int = 1
) -> Array:
    """The (blocks, 2) totals of matrices of this shape, one after another down the diagonal. Without y, symmetric."""
    m, n = shape
    grid = Grid(m, n, y is None, plan.cost, strip_columns(plan))
    block_cost = (m + 8) * max(n, TILE) * plan.cost
    batch = max(1, task_size(blocks * block_cost) // block_cost)
    firsts = range(0, blocks, batch)
    # Kahan's summation, since a large problem has millions of boxes.
    totals, excess = np.zeros((2, blocks, 2))

    def new_worker(cancelled: Buffer) -> Callable[[tuple[int, Box]], Array]:
        walker = Walker(plan, x, y or x, y is None, n, cancelled)

        def work(task: tuple[int, Box]) -> Array:
            first, box = task
            return walker.reduce(sink, Box._make(edge + first * m for edge in box), min(batch, blocks - first), m)

        return work

    def merge(task: tuple[int, Box], part: Array) -> None:
        rows = slice(task[0], task[0] + batch)
        with np.errstate(all="ignore"):  # the caller checks the result
            part -= excess[rows]
            total = totals[rows] + part
            excess[rows] = (total - totals[rows]) - part
        totals[rows] = total

    tasks = itertools.chain.from_iterable(zip(itertools.repeat(first), grid) for first in firsts)
    run_tasks(tasks, len(firsts) * len(grid), new_worker, merge, job, blocks * block_cost <= SHORTEST_TASK)
    return totals


def walk_product(plan: Plan, x: Array, y: Array | None, v: Array, kind: int, out: Array, job: Job) -> float:
    """Add K(x, y) @ v to `out`. For MOMENTS, returns the sum of the squares of K."""
    symmetric, columns = y is None, v.shape[1]
    panel = PRODUCT_PANEL if columns >= _FEWEST_PANEL_COLUMNS else 1
    panels = -(-columns // panel)
    cost = plan.cost + 2 * panels * panel * (1 + symmetric)
    grid = Grid(len(x), len(v), symmetric, cost, strip_columns(plan), min(_BOX_FACTORS // columns, 1 << 14))
    squares = 0.0

    def blank(rows: int) -> Buffer:
        return Buffer.zeros(panels * _padded(rows) * panel, FLOAT64)

    def parts(buffer: Buffer, matrix: Array) -> list[tuple[Array, Array]]:
        """Views of the same entries in both layouts: the whole panels, and the last one if it is not full."""
        whole, rest = divmod(columns, panel)
        packed = buffer.array.reshape(panels, -1, panel).transpose(1, 0, 2)[: len(matrix)]
        views = [(packed[:, :whole], matrix[:, : whole * panel].reshape(len(matrix), whole, panel))]
        return [*views, (packed[:, whole, :rest], matrix[:, whole * panel :])] if rest else views

    def factors(start: int, stop: int) -> Buffer:
        buffer = blank(stop - start)
        for packed, plain in parts(buffer, v[start:stop]):
            packed[...] = plain
        return buffer

    def new_worker(cancelled: Buffer) -> Callable[[Box], tuple[Sink, Array]]:
        walker = Walker(plan, Matrix.of(x), Matrix.of(x if y is None else y), symmetric, len(v), cancelled)
        common = Sink(kind, panel=panel, panels=panels)
        if panel > 1:
            common = common._replace(wide_values=Buffer.zeros(TILE * TILE, FLOAT64))

        def work(box: Box) -> tuple[Sink, Array]:
            height, width = box.bottom - box.top, box.right - box.left
            sink = common._replace(
                x_rows=_padded(height),
                y_rows=_padded(width),
                y_factors=factors(box.left, box.right),
                x_sums=blank(height),
            )
            if symmetric:
                sink = sink._replace(x_factors=factors(box.top, box.bottom), y_sums=blank(width))
            totals = walker.reduce(sink, box)
            return common._replace(x_sums=sink.x_sums, y_sums=sink.y_sums), totals

        return work

    def merge(box: Box, result: tuple[Sink, Array]) -> None:
        nonlocal squares
        sink, totals = result
        squares += 2 * float(totals[0, 0]) + float(totals[0, 1])
        views = parts(sink.x_sums, out[box.top : box.bottom])
        if symmetric:
            views += parts(sink.y_sums, out[box.left : box.right])
        with np.errstate(all="ignore"):  # the caller checks the result
            for packed, plain in views:
                plain += packed

    run_tasks(grid, len(grid), new_worker, merge, job, grid.work <= SHORTEST_TASK)
    return squares


def _padded(rows: int) -> int:
    return -(-rows // TILE) * TILE
