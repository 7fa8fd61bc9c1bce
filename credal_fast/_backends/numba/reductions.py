"""What becomes of a tile of kernel values. Every sum is in float64."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from credal_fast._backends.numba.jit import compiled
from credal_fast._backends.numba.memory import Buffer, Matrix, Pointer, at, doubles, singles
from credal_fast._backends.numba.packing import Scratch, Side
from credal_fast._backends.numba.vector_loops import PANEL_BYTES, REGISTER_ROWS, TILE, add_scaled_row, dot, multiply

STORE, SUM, PRODUCT, MOMENTS = range(4)

PRODUCT_PANEL = PANEL_BYTES // 8

_UNUSED = Buffer(np.zeros(1))


class Sink(NamedTuple):
    """A reduction and its operands. Each box also has two totals, called `first` and `second` here.

    STORE    writes `out`, and its mirror image if the box is symmetric; `first` is positive if a value is not finite.
    SUM      has the weighted sum in `first`; for a symmetric box, that over i < j, with the diagonal's in `second`.
    PRODUCT  adds K @ `y_factors` to `x_sums`; for a symmetric box, the part below the diagonal goes to `y_sums`.
    MOMENTS  is PRODUCT, with the sum of the squares in `first` and `second` as for SUM.

    Factors and sums cover the box, padded with zeros to whole tiles, as [column // panel, row, column % panel].
    """

    kind: int
    out: Matrix = Matrix()
    x_weights: Matrix = Matrix()
    y_weights: Matrix = Matrix()
    panel: int = 1
    panels: int = 0
    x_rows: int = 0
    y_rows: int = 0
    x_factors: Pointer = _UNUSED
    y_factors: Pointer = _UNUSED
    x_sums: Pointer = _UNUSED
    y_sums: Pointer = _UNUSED
    wide_values: Pointer = _UNUSED


@compiled
def _store_line(address: int, stride: int, item_size: int, values: Pointer, step: int, count: int) -> bool:
    """Returns whether all are finite."""
    finite = True
    if item_size == 4 and stride == 4:
        narrow = singles(address)
        for k in range(count):
            narrow[k] = values[k * step]
            finite &= abs(narrow[k]) < math.inf
    elif item_size == 4:
        for k in range(count):
            singles(address + k * stride)[0] = values[k * step]
            finite &= abs(singles(address + k * stride)[0]) < math.inf
    else:
        for k in range(count):
            doubles(address + k * stride)[0] = values[k * step]
            finite &= abs(values[k * step]) < math.inf
    return finite


@compiled
def store(out: Matrix, values: Pointer, x: Side, y: Side, symmetric: bool) -> bool:
    """Returns whether all values are finite."""
    on_diagonal = symmetric and x.start == y.start
    if on_diagonal:
        for i in range(x.size):
            for j in range(i):
                values[i * TILE + j] = values[j * TILE + i]
    finite = True
    for mirrored in range(2 if symmetric and not on_diagonal else 1):
        rows, columns, row_step, step = (y, x, 1, TILE) if mirrored else (x, y, TILE, 1)
        for i in range(rows.size):
            address = out.address + (rows.start + i) * out.row_stride + columns.start * out.column_stride
            finite &= _store_line(
                address, out.column_stride, out.item_size, at(values, i * row_step), step, columns.size
            )
    return finite


@compiled
def _weight(weights: Matrix, row: int) -> float:
    return doubles(weights.address + row * weights.row_stride)[0] if weights.address else 1.0


@compiled
def take_diagonal(sink: Sink, values: Pointer, x: Side, row: int, column: int) -> float:
    """Reduce the diagonal of a tile that lies on K's, at (row, column) of its box; clear it and all below."""
    total = 0.0
    for i in range(x.size):
        value, weight = np.float64(values[i * TILE + i]), _weight(sink.x_weights, x.start + i)
        total += value * value if sink.kind == MOMENTS else weight * value * weight
        for q in range(sink.panels):
            sums = at(sink.x_sums, (q * sink.x_rows + row + i) * sink.panel)
            factors = at(sink.y_factors, (q * sink.y_rows + column + i) * sink.panel)
            for k in range(sink.panel):
                sums[k] += value * factors[k]
        for j in range(i + 1):
            values[i * TILE + j] = 0
    return total


@compiled
def weighted_sum(sink: Sink, work: Scratch, x: Side, y: Side) -> float:
    for j in range(TILE):
        work.sums[j] = _weight(sink.y_weights, y.start + j) if j < y.size else 0.0
    total = 0.0
    for i in range(x.size):
        total += _weight(sink.x_weights, x.start + i) * dot(at(work.values, i * TILE), work.sums, TILE)
    return total


@compiled
def product(sink: Sink, values: Pointer, rows: int, columns: int, row: int, column: int, symmetric: bool) -> None:
    """For a tile of rows x columns at (row, column) of its box."""
    wide = sink.wide_values
    if sink.panel > 1:
        for k in range(rows * TILE):
            wide[k] = values[k]
    for q in range(sink.panels):
        x_place, y_place = (q * sink.x_rows + row) * sink.panel, (q * sink.y_rows + column) * sink.panel
        x_sums, y_factors = at(sink.x_sums, x_place), at(sink.y_factors, y_place)
        y_sums, x_factors = at(sink.y_sums, y_place), at(sink.x_factors, x_place)
        if sink.panel == 1:
            for i in range(rows):
                x_sums[i] += dot(at(values, i * TILE), y_factors, TILE)
                if symmetric:
                    add_scaled_row(y_sums, at(values, i * TILE), x_factors[i])
            continue
        for i in range(0, rows, REGISTER_ROWS):
            multiply(
                at(wide, i * TILE), TILE, 1, y_factors, columns, at(x_sums, i * PRODUCT_PANEL), PRODUCT_PANEL, True
            )
        for j in range(0, columns if symmetric else 0, REGISTER_ROWS):
            multiply(at(wide, j), 1, TILE, x_factors, rows, at(y_sums, j * PRODUCT_PANEL), PRODUCT_PANEL, True)
