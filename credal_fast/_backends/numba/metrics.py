"""Distances or dot products of some rows of x and some rows of y, a few columns at a time.

Wide rows get their squared distances from the BLAS, by the expansion s = ‖u‖² + ‖v‖² - 2 u·v on centred rows u and v.
Its error is c * eps * (‖u‖² + ‖v‖²), where c is about 2, and half the number of terms if every rounding goes one way.
That moves a kernel value by the error times |k'(s)|, and |s k'(s)| is at most 1/e. So keeping only the pairs with

    ‖u‖² + ‖v‖² < (_FREE_SHARE / max|k'| + _DISTANCE_SHARE * s) * tolerance / (c * eps)

holds each value within the tolerance. The others are computed again, from differences.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._backends.numba import loops
from credal_fast._backends.numba.jit import read_only
from credal_fast._backends.numba.threads import Workspace, stop_if_cancelled
from credal_fast._backends.protocol import VALUE_TOLERANCE

RowPairs: TypeAlias = tuple[Array, Array]
"""Positions among the rows of x, and as many among those of y."""

_FREE_SHARE, _DISTANCE_SHARE = 0.3, 1.6  # 0.3 + 1.6 / e leaves a tenth of the tolerance to the profile
# Errors on repeated rows do not average out, and a mean of values is held to less than each value is. So c counts as
# at least this, and a pair that is this many times nearer to each other than to the centre is never kept.
_LEAST_ROUNDINGS = {FLOAT32: 70, FLOAT64: 300}
_DUPLICATE_RATIO = {FLOAT32: 1024.0, FLOAT64: 65536.0}

_FEWEST_EXPANDED_COLUMNS = 8
_REPAIR_COST = 8  # one listed pair costs about as much as this many pairs of a tile of differences

# The most columns in one sum. Rounding errors grow with its length, and so does the wait for a cancelled call.
_DIFFERENCE_COLUMNS, _PRODUCT_COLUMNS, _LISTED_COLUMNS = 128, 384, 2048


class Measure:
    """A metric on `columns` (None for all), each multiplied by its entry of `inverse`.

    `steepness` is the largest |dk/ds| of the kernels that use it. None asks for differences, never the expansion.
    """

    def __init__(
        self, metric: int, columns: tuple[int, ...] | None, inverse: Array, dtype: np.dtype, steepness: float | None
    ) -> None:
        self.metric, self.inverse, self._dtype = metric, inverse, dtype
        self._columns = None if columns is None else np.array(columns)
        self._working_inverse, self._space = inverse.astype(dtype), Workspace()
        width = len(inverse)
        self._guard = None
        if metric == loops.SQUARED and steepness is not None and width >= _FEWEST_EXPANDED_COLUMNS:
            chunks = -(-width // _PRODUCT_COLUMNS)
            roundings = max((width / chunks + chunks) / 2 + 6, _LEAST_ROUNDINGS[dtype])
            room = VALUE_TOLERANCE[dtype] / (roundings * float(np.finfo(dtype).epsneg))
            limits = room * _FREE_SHARE / steepness, room * _DISTANCE_SHARE, _DUPLICATE_RATIO[dtype]
            self._guard = tuple(map(dtype.type, limits))
        self.nanoseconds = width * dtype.itemsize * (0.005 if self._guard or metric == loops.DOT else 0.02)
        """For one pair of a tile, roughly."""

    def tile(self, x: Array, y: Array) -> Array:
        """The metric of all pairs, in an array that this thread's next call overwrites."""
        out = self._space.array("metric", (len(x), len(y)), self._dtype)
        if self.metric == loops.DOT:
            for (a, b, span), part in self._summed(x, y, _PRODUCT_COLUMNS, out):
                np.matmul(a * self.inverse[span], (b * self.inverse[span]).T, out=part)
        elif not (self._guard and self._expand(x, y, self._guard, out)):
            for (a, b, span), part in self._summed(x, y, _DIFFERENCE_COLUMNS, out):
                loops.differences(a, b.T.copy(), self._working_inverse[span], self.metric == loops.SQUARED, part)
        return out

    def listed(self, x: Array, y: Array, pairs: RowPairs) -> Array:
        """The metric of these pairs, in float64."""
        out = np.zeros(len(pairs[0]))
        for a, b, span in self.chunks(x, y, _LISTED_COLUMNS, np.result_type(x, y)):
            loops.add_listed(a, b, self.inverse[span], self.metric, *pairs, out)
        return out

    def extreme(self, x: Array, y: Array, pairs: RowPairs) -> tuple[Array, Array]:
        """The Euclidean distances of these pairs as sizes * 2**powers, however small or large they are."""
        sums, powers = np.zeros(len(pairs[0])), np.zeros(len(pairs[0]), np.intc)
        for a, b, span in self.chunks(x, y, _DIFFERENCE_COLUMNS // 8, FLOAT64):
            loops.add_extreme(a, b, self.inverse[span], *pairs, sums, powers)
        return np.sqrt(sums), powers

    def chunks(self, x: Array, y: Array, most: int, dtype: np.dtype) -> Iterator[tuple[Array, Array, slice]]:
        """Both sides on up to `most` columns at a time, and the place of those columns in `inverse`."""
        width = len(self.inverse)
        step = math.ceil(width / math.ceil(width / most))
        for start in range(0, width, step):
            stop_if_cancelled()
            span = slice(start, start + step)
            picked = span if self._columns is None else self._columns[span]
            yield read_only(x[:, picked], dtype), read_only(y[:, picked], dtype), span

    def _summed(self, x: Array, y: Array, most: int, out: Array) -> Iterator[tuple[tuple[Array, Array, slice], Array]]:
        """Each chunk, with an array for the caller to fill. `out` ends as the sum of those."""
        for index, chunk in enumerate(self.chunks(x, y, most, self._dtype)):
            part = self._space.array("part", out.shape, out.dtype) if index else out
            yield chunk, part
            if index:
                out += part

    def _expand(self, x: Array, y: Array, guard: tuple[float, ...], out: Array) -> bool:
        """Fill `out` by the expansion, or give up if too many pairs cancel."""
        m, norms = len(x), np.zeros(len(x) + len(y))
        for (a, b, span), part in self._summed(x, y, _PRODUCT_COLUMNS, out):
            rows = self._space.array("centred", (len(norms) + 1, a.shape[1]), out.dtype)
            loops.centre_rows(a, b, self._working_inverse[span], rows[-1], rows[:-1], norms)
            np.matmul(rows[:m], rows[m:-1].T, out=part)
        norms = norms.astype(out.dtype, copy=False)
        cancelled = loops.expand(out, norms[:m], norms[m:], *guard)
        if cancelled > out.size // _REPAIR_COST + min(out.shape):  # a tile on the diagonal has that many zeros
            return False
        if cancelled:
            places = np.flatnonzero(out < 0)
            out.reshape(-1)[places] = self.listed(x, y, np.divmod(places, len(y)))
        return True
