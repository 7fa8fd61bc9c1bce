"""The compiled loops. In each, x and y hold some columns of some rows, and `inverse` is 1 / the unit of each column.

Subtracting before scaling keeps the error of a difference relative to the distance, wherever the rows lie.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._backends.numba.jit import compiled, subroutine

SQUARED, ABSOLUTE, DOT = range(3)
"""The metrics: Σ (x - y)², Σ |x - y| and Σ x y."""

_CENTRE_ROWS = 16


@subroutine
def _gap(squared: bool, a: Any, b: Any, inverse: Any) -> Any:
    gap = (a - b) * inverse
    return gap * gap if squared else abs(gap)


@compiled()
def differences(x: Array, y_columns: Array, inverse: Array, squared: bool, out: Array) -> None:
    """The SQUARED or ABSOLUTE metric of all pairs. `y_columns` is y transposed."""
    width, count = y_columns.shape
    for i in range(len(x)):
        for j in range(count):
            out[i, j] = 0
        for group in range(width // 4):  # four columns at a time spare loads, stores and roundings
            k = 4 * group
            a, b, c, d = x[i, k], x[i, k + 1], x[i, k + 2], x[i, k + 3]
            p, q, r, s = inverse[k], inverse[k + 1], inverse[k + 2], inverse[k + 3]
            for j in range(count):
                first = _gap(squared, a, y_columns[k, j], p) + _gap(squared, b, y_columns[k + 1, j], q)
                out[i, j] += first + _gap(squared, c, y_columns[k + 2, j], r) + _gap(squared, d, y_columns[k + 3, j], s)
        for k in range(width // 4 * 4, width):
            a, p = x[i, k], inverse[k]
            for j in range(count):
                out[i, j] += _gap(squared, a, y_columns[k, j], p)


@subroutine
def _summand(metric: int, a: float, b: float, inverse: float) -> Any:
    return (a * inverse) * (b * inverse) if metric == DOT else _gap(metric == SQUARED, a, b, inverse)


@compiled(reorder_sums=True)
def add_listed(x: Array, y: Array, inverse: Array, metric: int, x_rows: Array, y_rows: Array, out: Array) -> None:
    """Add the metric of x[x_rows[p]] and y[y_rows[p]] to out[p], in float64."""
    for pair in range(len(out)):
        i, j, total = x_rows[pair], y_rows[pair], 0.0
        for k in range(len(inverse)):
            total += _summand(metric, np.float64(x[i, k]), np.float64(y[j, k]), inverse[k])
        out[pair] += total


@compiled()
def add_extreme(x: Array, y: Array, inverse: Array, x_rows: Array, y_rows: Array, sums: Array, powers: Array) -> None:
    """`add_listed` for the SQUARED metric, held as sums * 4**powers, which can neither overflow nor underflow."""
    for pair in range(len(sums)):
        for k in range(len(inverse)):
            a, b = x[x_rows[pair], k], y[y_rows[pair], k]
            if a != b:
                halved = abs(a - b) == math.inf
                gap, gap_power = math.frexp(a / 2 - b / 2 if halved else a - b)
                unit, unit_power = math.frexp(inverse[k])
                power = gap_power + unit_power + halved
                top = power if sums[pair] == 0 or power > powers[pair] else powers[pair]
                earlier = math.ldexp(sums[pair], 2 * (powers[pair] - top))
                sums[pair], powers[pair] = earlier + math.ldexp((gap * unit) * (gap * unit), 2 * (power - top)), top


@compiled(reorder_sums=True)
def centre_rows(x: Array, y: Array, inverse: Array, centre: Array, out: Array, norms: Array) -> None:
    """Write the rows of x and then of y to `out`, centred and scaled, and add their squares to the float64 `norms`.

    The centre is the mean of a few rows of y. A poor one costs time but not accuracy, since `expand` checks each pair.
    """
    used = len(y) if len(y) < _CENTRE_ROWS else _CENTRE_ROWS
    for k in range(len(inverse)):
        total = 0.0
        for j in range(used):
            total += y[j * (len(y) // used), k]
        centre[k] = total / used
    for i in range(len(out)):
        row, total = x[i] if i < len(x) else y[i - len(x)], 0.0
        for k in range(len(inverse)):
            value = (row[k] - centre[k]) * inverse[k]
            out[i, k] = value
            total += np.float64(value) * np.float64(value)
        norms[i] += total


@compiled()
def expand(dots: Array, x_norms: Array, y_norms: Array, free: Any, ratio: Any, duplicate_ratio: Any) -> int:
    """Turn u·v into s = ‖u‖² + ‖v‖² - 2 u·v in place, or into -1 where that cancels. Returns the number of those.

    A pair is kept if ‖u‖² + ‖v‖² < free + ratio * s and < duplicate_ratio * s, which no NaN passes.
    """
    cancelled, mark = 0, dots.dtype.type(-1)
    for i in range(len(x_norms)):
        norm, in_row = x_norms[i], np.int32(0)
        for j in range(len(y_norms)):
            size = norm + y_norms[j]
            s = size - (dots[i, j] + dots[i, j])
            kept = (size < free + ratio * s) & (size < duplicate_ratio * s)
            dots[i, j] = s if kept else mark
            in_row = np.int32(in_row + (not kept))
        cancelled += int(in_row)
    return cancelled


@compiled(reorder_sums=True)
def weighted_sum(values: Array, x_weights: Array, y_weights: Array) -> float:
    """x_weights @ values @ y_weights, in float64."""
    total = 0.0
    for i in range(len(x_weights)):
        row = 0.0
        for j in range(len(y_weights)):
            row += values[i, j] * y_weights[j]
        total += x_weights[i] * row
    return total


@compiled(reorder_sums=True)
def add_rows(values: Array, targets: Array, out: Array) -> float:
    """Add each row of `values` to the float64 row out[targets[i]]. Returns the sum of their squares."""
    squares = 0.0
    for i in range(len(targets)):
        target = targets[i]
        for j in range(values.shape[1]):
            value = np.float64(values[i, j])
            out[target, j] += value
            squares += value * value
    return squares


@compiled(reorder_sums=True)
def weighted_directions(x: Array, y_columns: Array, inverse: Array, squared: bool, factors: Array, out: Array) -> None:
    """out[i, k] = Σ_j factors[i, j] u, for u = (x[i, k] - y[j, k]) * inverse[k], or its sign unless `squared`."""
    for i in range(len(x)):
        for k in range(len(inverse)):
            a, unit, total = x[i, k], inverse[k], 0.0
            for j in range(y_columns.shape[1]):
                total += _directed(squared, factors[i, j], (a - y_columns[k, j]) * unit)
            out[i, k] = total


@subroutine
def _directed(squared: bool, factor: float, u: float) -> float:
    if squared:
        return factor * u if factor != 0 else 0.0  # u may be infinite where the kernel has vanished
    return factor if u > 0 else -factor if u < 0 else 0.0


def decay(values: Array, rate: float) -> Array:
    """exp(-rate * values) in place, for values >= 0: exactly 1 at 0, and 0 well before the slow subnormal numbers."""
    _power_of_two(values.reshape(-1), values.dtype.type(-rate / math.log(2)), *_POWER_CONSTANTS[values.dtype])
    return values


@compiled()
def _power_of_two(values: Array, factor: Any, series: Any, rounder: Any, lowest: Any) -> None:
    """2**t is 2**round(t), written straight into a float's exponent, times a series in t - round(t)."""
    zero = values.dtype.type(0)
    for i in range(len(values)):
        t = values[i] * factor
        t = t if t > lowest else lowest
        rounded = t + rounder
        rest, total = t - (rounded - rounder), series[0]
        for k in range(1, len(series)):
            total = total * rest + series[k]
        values[i] = total * _low_bits_as_exponent(rounded) if t > lowest else zero


@subroutine
def _low_bits_as_exponent(number: Any) -> Any:
    if isinstance(number, np.float32):
        return np.int32(np.float32(number).view(np.int32) << 23).view(np.float32)
    return np.int64(np.float64(number).view(np.int64) << 52).view(np.float64)


def _power_constants(real: Any, terms: int) -> tuple[Any, ...]:
    bits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    series = tuple(real(math.log(2) ** k / math.factorial(k)) for k in reversed(range(terms)))
    # Adding the rounder to t leaves round(t) + bias in the low bits.
    return series, real(1.5 * 2.0**bits + bias), real(20 - bias)


# On [-1/2, 1/2], the remainder of Taylor's series is 5e-9 after 8 terms and 2e-16 after 13.
_POWER_CONSTANTS = {FLOAT32: _power_constants(np.float32, 8), FLOAT64: _power_constants(np.float64, 13)}
