"""What a gradient needs of each kernel: its value with its derivative, and the loops over one row of a tile."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from numba.core import types

from credal_fast._backends.numba.jit import compiled
from credal_fast._backends.numba.lanes import Floats, Lanes, Variable, emitted, steps
from credal_fast._backends.numba.vector_loops import TILE

GAUSSIAN, EXPONENTIAL, MATERN_32, MATERN_52, RATIONAL, ENERGY, POLYNOMIAL = range(7)

_VANISHED = 1e4  # every exponential profile is 0 from here on, and an infinite argument would give inf * 0


@compiled
def value_and_slope(code: int, z: float, shape: float) -> tuple[float, float]:
    """k and dk/dz, where z is distance / sigma, or for a polynomial its base."""
    if code == POLYNOMIAL:
        lower = z ** (int(shape) - 1)
        return lower * z, shape * lower
    if code == ENERGY:
        return -z, -1.0
    if code == RATIONAL:
        t = z * z / (2 * shape)
        if t > 1e30:  # 1 + t is t, which may have overflowed
            value = math.exp(-shape * (2 * math.log(z) - math.log(2 * shape)))
            return value, -2 * shape * value / z
        value = math.exp(-shape * math.log1p(t))
        return value, -z * value / (1 + t)
    z = min(z, _VANISHED)
    if code == GAUSSIAN:
        value = math.exp(-z * z / 2)
        return value, -z * value
    if code == EXPONENTIAL:
        value = math.exp(-z)
        return value, -value
    t = z * math.sqrt(3.0 if code == MATERN_32 else 5.0)
    decay = math.exp(-t)
    if code == MATERN_32:
        return (1 + t) * decay, -3 * z * decay
    return (1 + t + t * t / 3) * decay, -5 / 3 * z * (1 + t) * decay


def _pull(direction: Callable[[Lanes, Lanes], Lanes]) -> Any:
    @emitted(types.float64)
    def pull(builder: Any, slopes: Floats, entry: Any, line: Floats) -> Any:
        """Σ_j slopes[j] * direction(entry, line[j]) over a tile's row, in a fixed order."""
        total = Variable(slopes.zeros())
        entry = slopes.zeros().like(entry)
        with steps(builder, TILE, slopes.lanes) as j:
            total.set((slopes + j).load().fma(direction(entry, (line + j).load()), total.get()))
        return total.get().total()

    return pull


def _sign(a: Lanes, b: Lanes) -> Lanes:
    return a.like(1.0).where(a > b, a.like(-1.0).where(a < b, 0.0))


pull_differences = _pull(lambda a, b: a - b)
pull_signs = _pull(_sign)
pull_entries = _pull(lambda a, b: b)
