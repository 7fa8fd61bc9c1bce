"""What becomes of the tiles of kernel values. Every sum is in float64, and may overflow: the backend checks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.numba import loops
from credal_fast._backends.numba.evaluator import Evaluator
from credal_fast._backends.numba.jit import read_only
from credal_fast._backends.numba.threads import stop_if_cancelled
from credal_fast._backends.numba.tiles import PairTile, Tiling
from credal_fast._backends.protocol import Groups, GroupSums, Job, LabelSums
from credal_fast._backends.shuffle import Shuffle

_MULTIPLY_NANOSECONDS = 0.05  # for one pair and one column of a float64 product
_MOST_COLUMNS = 1024  # of one product with a tile
_BIT_PLACES = np.arange(32, dtype=np.uint32)[:, None]


class WeightedRows(NamedTuple):
    """A sample, read in `order`. Absent weights are ones."""

    sample: Array
    weights: Array | None = None
    order: Array | Shuffle | None = None

    def take(self, span: slice) -> Array:
        return self.sample[span] if self.order is None else self.sample[self.order[span]]

    def weights_of(self, span: slice) -> Array:
        return read_only(np.ones(span.stop - span.start) if self.weights is None else self.weights[span], FLOAT64)


def gram(kernel: Evaluator, x: Array, y: Array | None, out: Array, job: Job) -> None:
    other = x if y is None else y

    def store(tile: PairTile) -> None:
        values = kernel.values(x[tile.rows], other[tile.columns]).astype(out.dtype, copy=False)
        if not np.isfinite(values).all():
            remedy = "rescale the data" if out.dtype == FLOAT64 else 'pass precision="float64" or rescale the data'
            raise ValueError(f"the kernel values overflow {out.dtype}; {remedy}")
        out[tile.rows, tile.columns] = np.maximum(values, values.T) if tile.on_diagonal else values
        if tile.mirrored:
            out[tile.columns, tile.rows] = values.T

    Tiling(kernel, len(x), None if y is None else len(y)).run(store, lambda tile, nothing: None, job, 1.0)


def sums(kernel: Evaluator, x: WeightedRows, y: WeightedRows | None, job: Job, size: int = 0, blocks: int = 1) -> Array:
    """The weighted sums off the diagonal and on it, as a (blocks, 2) array. Only K(x, x), without y, has a diagonal.

    With `size`, there is a row for each block of that many rows of the samples.
    """
    other, m = y or x, size or len(x.sample)
    totals, excess = [0.0] * blocks, [0.0] * blocks
    diagonals = np.zeros(blocks)

    def add_up(tile: PairTile) -> tuple[float, float]:
        values = kernel.values(x.take(tile.rows), other.take(tile.columns))
        u, v, diagonal = x.weights_of(tile.rows), other.weights_of(tile.columns), 0.0
        if tile.on_diagonal:
            diagonal = float((u * values.diagonal() * v).sum())
            np.fill_diagonal(values, 0)
        return loops.weighted_sum(values, u, v) * (1 + tile.mirrored), diagonal

    def merge(tile: PairTile, part: tuple[float, float]) -> None:
        block = tile.rows.start // m
        diagonals[block] += part[1]
        added = part[0] - excess[block]  # Kahan's summation, since a large problem has millions of tiles
        total = totals[block] + added
        totals[block], excess[block] = total, (total - totals[block]) - added

    Tiling(kernel, m, None if y is None else size or len(y.sample), blocks).run(add_up, merge, job)
    return np.column_stack([totals, diagonals])


def product(kernel: Evaluator, x: Array, y: Array | None, v: Array, job: Job) -> Array:
    other, out = x if y is None else y, np.zeros((len(x), v.shape[1]))

    def add_columns(factors: Array, sums: Array, step: Job) -> None:
        def multiply(tile: PairTile) -> tuple[Array, Array | None]:
            values = _widened(kernel, kernel.values(x[tile.rows], other[tile.columns]))
            mirror = values.T @ factors[tile.rows].copy() if tile.mirrored else None
            return values @ factors[tile.columns].copy(), mirror

        def merge(tile: PairTile, parts: tuple[Array, Array | None]) -> None:
            sums[tile.rows] += parts[0]
            if parts[1] is not None:
                sums[tile.columns] += parts[1]

        tiling = Tiling(kernel, len(x), None if y is None else len(y))
        tiling.run(multiply, merge, step, factors.shape[1] * _MULTIPLY_NANOSECONDS)

    spans = _spans(v.shape[1])
    for span, step in zip(spans, job.split(*(v[:, span].shape[1] for span in spans)), strict=True):
        add_columns(v[:, span], out[:, span], step)
    return out


def moments(kernel: Evaluator, x: Array, job: Job) -> tuple[Array, float]:
    row_sums, squares = np.zeros(len(x)), np.zeros(len(x))

    def add_up(tile: PairTile) -> tuple[Array, Array, float]:
        values = _widened(kernel, kernel.values(x[tile.rows], x[tile.columns]))
        return _margins(values)

    def merge(tile: PairTile, parts: tuple[Array, Array, float]) -> None:
        row_sums[tile.rows] += parts[0]
        squares[tile.rows.start] += parts[2] * (1 + tile.mirrored)
        if tile.mirrored:
            row_sums[tile.columns] += parts[1]

    Tiling(kernel, len(x), None).run(add_up, merge, job, 1.0)
    with np.errstate(over="ignore"):
        return row_sums, float(squares.sum())


def label_sums(kernel: Evaluator, kernels: int, z: Array, labels: Array, job: Job) -> LabelSums:
    """`kernels` is 1 for the sum of the terms, or else their number."""
    count = labels.shape[1]
    result = LabelSums(np.zeros((kernels, count)), np.zeros((kernels, count)), np.zeros(kernels), np.zeros(kernels))

    def unpacked(name: str, rows: slice, vectors: slice) -> Array:
        words = labels[rows.start // 32 : -(-rows.stop // 32), None, vectors]
        bits = (words >> _BIT_PLACES & 1).reshape(32 * len(words), -1)[: rows.stop - rows.start]
        return kernel.space.copy(name, bits, FLOAT64)

    def contract(tile: PairTile) -> LabelSums:
        x, y, part = z[tile.rows], z[tile.columns], LabelSums._make(map(np.zeros_like, result))
        held = None
        for index, narrow in kernel.each_term(x, y) if kernels > 1 else [(0, kernel.values(x, y))]:
            values, times = _widened(kernel, narrow), 1 + tile.mirrored
            if tile.on_diagonal:
                np.fill_diagonal(values, 0)
            by_row, by_column, squares = _margins(values)
            part.total[index], part.squares[index] = times * by_row.sum(), times * squares
            for vectors in _spans(count):
                stop_if_cancelled()
                if held != vectors:
                    a, b, held = unpacked("a", tile.rows, vectors), unpacked("b", tile.columns, vectors), vectors
                weighted = np.matmul(values, b, out=kernel.space.array("weighted", a.shape, FLOAT64))
                part.within[index, vectors] = times * np.einsum("ib,ib->b", a, weighted)
                part.marginal[index, vectors] = by_row @ a + (by_column @ b if tile.mirrored else 0)
        return part

    def merge(tile: PairTile, part: LabelSums) -> None:
        for total, added in zip(result, part, strict=True):
            total += added

    Tiling(kernel, len(z), None).run(contract, merge, job, kernels * (1 + count * _MULTIPLY_NANOSECONDS))
    return result


def group_sums(
    kernel: Evaluator, kernels: int, x: tuple[Array, Groups], y: tuple[Array, Groups] | None, squares: bool, job: Job
) -> GroupSums:
    """`kernels` is as in `label_sums`."""
    (rows, row_labels), (columns, column_labels) = (
        (WeightedRows(sample, order=groups.order), groups.labels()) for sample, groups in (x, y or x)
    )
    shape = kernels, len(x[1].sizes), len((y or x)[1].sizes)
    result = GroupSums(np.zeros(shape), np.zeros(shape[:2]), np.zeros(kernels))

    def add_up(tile: PairTile) -> GroupSums:
        a, b = rows.take(tile.rows), columns.take(tile.columns)
        tops, lefts = (
            np.flatnonzero(np.diff(labels, prepend=-1))
            for labels in (row_labels[tile.rows], column_labels[tile.columns])
        )
        part = GroupSums(np.zeros((kernels, len(tops), len(lefts))), np.zeros((kernels, len(tops))), np.zeros(kernels))
        for index, values in kernel.each_term(a, b) if kernels > 1 else [(0, kernel.values(a, b))]:
            if tile.on_diagonal:
                part.diagonal[index] = np.add.reduceat(values.diagonal(), tops, dtype=FLOAT64)
                values = np.triu(values, 1)
            by_row_group = np.zeros((len(tops), len(b)))
            squared = loops.add_rows(values, row_labels[tile.rows] - row_labels[tile.rows.start], by_row_group)
            part.squares[index] = squared if squares else 0.0
            part.pairs[index] = np.add.reduceat(by_row_group, lefts, axis=1)
        return part

    def merge(tile: PairTile, part: GroupSums) -> None:
        (_, height, width), top, left = part.pairs.shape, row_labels[tile.rows.start], column_labels[tile.columns.start]
        result.pairs[:, top : top + height, left : left + width] += part.pairs
        result.diagonal[:, top : top + height] += part.diagonal
        result.squares[:] += part.squares

    Tiling(kernel, len(row_labels), None if y is None else len(column_labels)).run(add_up, merge, job, kernels)
    if y is not None:
        return result
    with np.errstate(over="ignore", invalid="ignore"):
        return GroupSums(result.pairs + result.pairs.transpose(0, 2, 1), result.diagonal, 2 * result.squares)


def _widened(kernel: Evaluator, values: Array) -> Array:
    return values if values.dtype == FLOAT64 else kernel.space.copy("widened", values, FLOAT64)


def _margins(values: Array) -> tuple[Array, Array, float]:
    """The sums of the rows, of the columns and of the squares."""
    return values @ np.ones(values.shape[1]), np.ones(len(values)) @ values, float(np.vdot(values, values))


def _spans(columns: int) -> list[slice]:
    return [slice(start, start + _MOST_COLUMNS) for start in range(0, columns, _MOST_COLUMNS)]
