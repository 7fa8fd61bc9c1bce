"""Each column's unit: its standard deviation, made proof against wild cells, rare values and rounding noise."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, to_host
from credal_fast._arrays.device import beside

_CHUNK_VALUES = 1 << 18
# Of a larger sample, evenly spaced rows say which cells are wild.
_RANKED_VALUES, _RANKED_ROWS = 1 << 20, 256
_WILD_SHARE = 0.02
# A cell is wild if it lies this many times the range of the ordinary cells beyond them: for normal ones, 20 deviations.
_FENCE = 5.0


def column_spreads(x: Array, *, constant: float = 1.0, least_share: float = 0.1, wild: bool = True) -> Array:
    """The standard deviation of each column's cells, but for `wild` ones. A column that does not vary gets `constant`.

    It is raised to `least_share` of their range, so that one rare value cannot put its row far from all the others.
    """
    low, high = (to_host(end).astype(FLOAT64) for end in (x.min(axis=0), x.max(axis=0)))
    tamed = np.zeros(len(low), bool)
    if wild:
        floor, ceiling = _fences(x[:: -(-len(x) // max(_RANKED_VALUES // len(low), _RANKED_ROWS))])
        tamed = (low < floor) | (high > ceiling)
    if tamed.any():
        low, high = np.full(len(low), np.inf), np.full(len(low), -np.inf)
        for chunk in _chunks(x):
            tame = (chunk >= beside(floor, chunk)) & (chunk <= beside(ceiling, chunk))
            low = np.minimum(low, to_host(np.where(tame, chunk, np.inf).min(axis=0)))
            high = np.maximum(high, to_host(np.where(tame, chunk, -np.inf).max(axis=0)))
    half_range, is_noise = high / 2 - low / 2, differ_by_rounding(low, high)
    varies = (half_range > 0) & ~is_noise
    unit, middle = np.where(varies, half_range, 1.0), low / 2 + high / 2
    sums, squares, counts = np.zeros((3, len(low)))
    for chunk in _chunks(x):
        centre = beside(middle, chunk)
        if tamed.any():
            wild_cells = (chunk < beside(low, chunk)) | (chunk > beside(high, chunk))
            chunk, counts = np.where(wild_cells, centre, chunk), counts - to_host(wild_cells.sum(axis=0))
        scaled = (chunk - centre) / beside(unit, chunk)  # no square overflows
        sums += to_host(scaled.sum(axis=0))
        squares += to_host(np.square(scaled).sum(axis=0))
        counts += len(chunk)
    variance = squares / counts - (sums / counts) ** 2
    quiet = np.maximum(constant, np.where(is_noise, 1e4 * half_range, 0.0)) if constant else 0.0
    return np.where(varies, unit * np.sqrt(np.maximum(variance, (2 * least_share) ** 2)), quiet)


def differ_by_rounding(low: Array, high: Array) -> Array:
    """Whether two float64 numbers are one number: but for their last bits, or once as float32 and once not."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = low.astype(FLOAT32)
        is_cast = (narrow == high.astype(FLOAT32)) & ((narrow == low) | (narrow == high))
        is_near = is_cast | (high / 2 - low / 2 <= 4 * np.finfo(FLOAT64).eps * np.abs(low))
    return np.asarray(is_near & ~((low == np.floor(low)) & (high == np.floor(high))))


def _chunks(x: Array) -> Iterator[Array]:
    step = max(1, _CHUNK_VALUES // x.shape[1])
    return (x[start : start + step] for start in range(0, len(x), step))


def _fences(rows: Array) -> tuple[Array, Array]:
    ordered = np.sort(rows.T, axis=1)
    # By chance a sample has more than its share of wild cells.
    expected = _WILD_SHARE * len(rows)
    cut = min(math.ceil(expected + 3 * math.sqrt(expected)), len(rows) // 5)
    low, high = (to_host(ordered[:, place]).astype(FLOAT64) for place in (cut, -1 - cut))
    # Where one value fills the middle, as with a rare flag, the few others are the spread, and may have wild ones too.
    for column in np.flatnonzero((low == high) | differ_by_rounding(low, high)):
        cells = to_host(ordered[column])
        others = cells[(cells < low[column]) | (cells > high[column])]
        if len(others):
            cut = min((len(others) - 1) // 2, max(len(others) // 4, 1))
            low[column], high[column] = min(low[column], others[cut]), max(high[column], others[-1 - cut])
    with np.errstate(over="ignore"):
        reach = np.where(high > low, _FENCE * (high - low), np.inf)
        return low - reach, high + reach
