"""The register tile, and the other loops whose order of summation must be fixed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba.core import types

from credal_fast._backends.numba.lanes import VECTOR_BYTES, Floats, Lanes, Variable, any_lane, emitted, steps

TILE = 96
"""The side of a tile of pairs: a multiple of REGISTER_ROWS and of every panel width."""

REGISTER_ROWS = 6
"""6 x 2 vectors of sums, 2 of the right operand and 1 of the left fit in 16 registers."""

PANEL_BYTES = 2 * VECTOR_BYTES
"""The right operand of a register tile is a panel: for each feature in turn, this many bytes of consecutive rows."""

DOT_STEP = 4 * VECTOR_BYTES // 8


def _register_tile(
    builder: Any,
    step: Callable[[Lanes, Lanes, Any, Lanes], Lanes],
    left_rows: list[Floats],
    left_step: Any,
    panel: Floats,
    depth: Any,
    out_rows: list[Floats],
    add: Any,
) -> None:
    """out[i, j] = Σ_k of `step` on left[i, k] and panel[k, j], plus what was there if `add`."""
    lanes = panel.lanes
    sums = [[Variable(panel.zeros()), Variable(panel.zeros())] for _ in left_rows]
    with steps(builder, depth) as k:
        feature = panel + builder.mul(k, k.type(2 * lanes))
        right = feature.load(), (feature + lanes).load()
        offset = k if left_step is None else builder.mul(k, left_step)
        for row, row_sums in zip(left_rows, sums, strict=True):
            left = (row + offset).broadcast()
            for half, total in zip(right, row_sums, strict=True):
                total.set(step(left, half, k, total.get()))
    places = [(row + half * lanes, sums[i][half]) for i, row in enumerate(out_rows) for half in range(2)]
    with builder.if_then(add):
        for place, total in places:
            total.set(total.get() + place.load())
    for place, total in places:
        place.store(total.get())


def _rows(builder: Any, first: Floats, stride: Any) -> list[Floats]:
    return [first + builder.mul(stride, stride.type(row)) for row in range(REGISTER_ROWS)]


@emitted()
def multiply(
    builder: Any, left: Floats, stride: Any, step: Any, panel: Floats, depth: Any, out: Floats, pitch: Any, add: Any
) -> None:
    """Σ_k left[i * stride + k * step] * panel[k, j], into out[i * pitch + j]."""
    left_rows, out_rows = _rows(builder, left, stride), _rows(builder, out, pitch)
    _register_tile(builder, lambda a, b, k, total: a.fma(b, total), left_rows, step, panel, depth, out_rows, add)


def _difference_tile(accumulate: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Any:
    @emitted()
    def differences(
        builder: Any, left: Floats, panel: Floats, inverse: Floats, depth: Any, out: Floats, add: Any
    ) -> None:
        def step(a: Lanes, b: Lanes, k: Any, total: Lanes) -> Lanes:
            return accumulate(a - b, (inverse + k).broadcast(), total)

        left_rows, out_rows = _rows(builder, left, depth), _rows(builder, out, depth.type(TILE))
        for half in (slice(0, 3), slice(3, 6)):  # a difference needs spare registers
            _register_tile(builder, step, left_rows[half], None, panel, depth, out_rows[half], add)

    return differences


def _add_square(difference: Lanes, inverse: Lanes, total: Lanes) -> Lanes:
    scaled = difference * inverse
    return scaled.fma(scaled, total)


# Subtracting before scaling keeps the error relative to the distance, wherever the rows lie.
squared_differences = _difference_tile(_add_square)
absolute_differences = _difference_tile(lambda difference, inverse, total: abs(difference).fma(inverse, total))


@emitted(types.boolean)
def expand_row(builder: Any, row: Floats, norm: Any, norms: Floats, free: Any, ratio: Any, duplicate_ratio: Any) -> Any:
    """Turn a tile's row of dot products into s = ‖u‖² + ‖v‖² - 2 u·v, and say whether any became -1.

    That marks a pair unless ‖u‖² + ‖v‖² < min(free + ratio * s, duplicate_ratio * s), which no NaN passes.
    """
    lowest = Variable(row.zeros())
    norm, free, ratio, duplicate_ratio = map(row.zeros().like, (norm, free, ratio, duplicate_ratio))
    with steps(builder, TILE, row.lanes) as j:
        size = (norms + j).load() + norm
        s = (row + j).load().fma(-2.0, size)
        s = s.where(size < s.fma(ratio, free).at_most(s * duplicate_ratio), -1.0)
        (row + j).store(s)
        lowest.set(lowest.get().at_most(s))
    return any_lane(builder, lowest.get() < 0.0)


@emitted(types.float64)
def dot(builder: Any, a: Floats, b: Floats, count: Any) -> Any:
    """In float64. `count` is rounded up to a multiple of DOT_STEP."""
    zero = a.load_wide().like(0.0)
    sums = [Variable(zero) for _ in range(4)]
    with steps(builder, count, DOT_STEP) as start:
        for index, total in enumerate(sums):
            offset = index * DOT_STEP // 4
            total.set((a + start + offset).load_wide().fma((b + start + offset).load_wide(), total.get()))
    return ((sums[0].get() + sums[1].get()) + (sums[2].get() + sums[3].get())).total()


@emitted()
def add_scaled_row(builder: Any, out: Floats, row: Floats, factor: Any) -> None:
    """out += factor * row, for a tile's row and a float64 `out`."""
    factor = out.zeros().like(factor)
    with steps(builder, TILE, out.lanes) as j:
        (out + j).store((row + j).load_wide().fma(factor, (out + j).load()))
