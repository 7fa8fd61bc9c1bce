"""Each column's unit: its standard deviation, made proof against wild cells, rare values and rounding noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, to_host
from credal_fast._arrays.device import beside
from credal_fast._arrays.spans import spans

Scaling: TypeAlias = bool | Literal["auto"]
"""True scales each column apart. So does "auto", the default for a table, except for the columns of an embedding."""
Measure: TypeAlias = Callable[..., Array]
"""`column_spreads`, with some of its options set."""

_CHUNK_VALUES = 1 << 18
# Of a larger sample, evenly spaced rows say which cells are wild. A table's limit is higher.
_RANKED_VALUES, _RANKED_TABLE_VALUES, _RANKED_ROWS = 1 << 20, 1 << 24, 256
# No column of an embedding spreads this many times wider than the median one.
_EMBEDDING_RATIO = 20
WILD_SHARE = 0.02
# A cell is wild if it lies this many times the range of the ordinary cells beyond them: for normal ones, 20 deviations.
FENCE = 5.0


def column_spreads(
    x: Array, *, constant: float = 1.0, least_share: float = 0.1, wild: bool = True, every_row: bool = False
) -> Array:
    """The standard deviation of each column's cells, but for `wild` ones. A column that does not vary gets `constant`.

    It is raised to `least_share` of their range, so that one rare value cannot put its row far from all the others.
    With `every_row`, far more rows are ranked to find the wild cells, so that the order of the rows does not matter.
    """
    low, high = (to_host(end).astype(FLOAT64) for end in (x.min(axis=0), x.max(axis=0)))
    tamed, chunks = np.zeros(len(low), bool), spans(len(x), max(1, _CHUNK_VALUES // len(low)))
    if wild:
        ranked = max((_RANKED_TABLE_VALUES if every_row else _RANKED_VALUES) // len(low), _RANKED_ROWS)
        floor, ceiling = _fences(x[:: -(-len(x) // ranked)])
        tamed = (low < floor) | (high > ceiling)
    if tamed.any():
        low, high = np.full(len(low), np.inf), np.full(len(low), -np.inf)
        for chunk in map(x.__getitem__, chunks):
            tame = (chunk >= beside(floor, chunk)) & (chunk <= beside(ceiling, chunk))
            low = np.minimum(low, to_host(np.where(tame, chunk, np.inf).min(axis=0)))
            high = np.maximum(high, to_host(np.where(tame, chunk, -np.inf).max(axis=0)))
    half_range, is_noise = high / 2 - low / 2, differ_by_rounding(low, high)
    varies = (half_range > 0) & ~is_noise
    unit, middle = np.where(varies, half_range, 1.0), low / 2 + high / 2
    sums, squares, counts = np.zeros((3, len(low)))
    for chunk in map(x.__getitem__, chunks):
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


def embedding_spread(x: Array, measure: Measure) -> float | None:
    """One divisor for all columns if they plainly share a unit: the root of their mean variance. Otherwise None.

    Scaling each would magnify the columns that carry only noise. Such a quiet column reaches 0, as a dead unit or a
    pixel at the edge does. One that does not, such as an age among prices, has a unit of its own.
    """
    spreads = measure(x, constant=0.0, least_share=0.0)
    usual = float(np.median(spreads[spreads > 0])) if spreads.any() else 0.0
    is_quiet = (spreads > 0) & (spreads < usual / _EMBEDDING_RATIO)
    if not usual or spreads.max() > _EMBEDDING_RATIO * usual or (to_host(x.min(axis=0))[is_quiet] > 0).any():
        return None
    return float(np.hypot.reduce(spreads)) / math.sqrt(len(spreads))


def differ_by_rounding(low: Array, high: Array) -> Array:
    """Whether two float64 numbers are one number: but for their last bits, or once as float32 and once not."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = low.astype(FLOAT32)
        is_cast = (narrow == high.astype(FLOAT32)) & ((narrow == low) | (narrow == high))
        is_near = is_cast | (high / 2 - low / 2 <= 4 * np.finfo(FLOAT64).eps * np.abs(low))
    return np.asarray(is_near & ~((low == np.floor(low)) & (high == np.floor(high))))


def _fences(rows: Array) -> tuple[Array, Array]:
    ordered = np.sort(rows.T, axis=1)
    # By chance a sample has more than its share of wild cells.
    expected = WILD_SHARE * len(rows)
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
        reach = np.where(high > low, FENCE * (high - low), np.inf)
        return low - reach, high + reach
