"""Single calls of the engine on the current device, on CuPy's current stream and with CuPy's allocator.

Samples and outputs are CuPy arrays. Weights, orders and right-hand sides may be anywhere. A call has finished when it
returns.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._arrays.device import is_on_device
from credal_fast._backends.protocol import Groups, Job, Metric, Terms

OVERFLOW = "the result overflows its floating-point type; rescale the data or use float64"

Order: TypeAlias = tuple[int, int, int, int] | None
"""The fields of a `Shuffle`, which the device computes, and the first of its places to take."""


class Device(NamedTuple):
    extension: Any
    cupy: Any
    tensor_cores: bool

    def put(self, array: Any) -> Any:
        """The array on the device; a copy only if it is on the host."""
        return array if is_on_device(array) else self.cupy.asarray(np.ascontiguousarray(array))

    def first_nonfinite_row(self, x: Array, job: Job) -> int:
        return int(self.extension.first_nonfinite_row(_layout(x), self._options(job)))

    def require_finite(self, result: Array, job: Job) -> None:
        if self.first_nonfinite_row(result, job) >= 0:
            raise ValueError(OVERFLOW)

    def gram(self, terms: Terms, x: Array, y: Array | None, out: Array, job: Job) -> None:
        self.extension.gram(terms, _layout(x), None if y is None else _layout(y), _layout(out), self._options(job))

    def cross_sum(self, terms: Terms, x: Array, y: Array, wx: Array | None, wy: Array | None, job: Job) -> float:
        wx, wy = self._vector(wx, FLOAT64), self._vector(wy, FLOAT64)
        options = self._options(job)
        return float(self.extension.cross_sum(terms, _layout(x), _layout(y), _address(wx), _address(wy), options))

    def self_sums(self, terms: Terms, x: Array, w: Array | None, job: Job) -> tuple[float, float]:
        w = self._vector(w, FLOAT64)
        sums: tuple[float, float] = self.extension.self_sums(terms, _layout(x), _address(w), self._options(job))
        return sums

    def product(self, terms: Terms, x: Array, y: Array, v: Array | None, job: Job) -> Array:
        """K(x, y) @ v. Without v, two columns: the row sums of K and of its squared entries."""
        out: Array = self.cupy.empty((len(x), 2 if v is None else v.shape[1]), FLOAT64)
        if v is None:
            self.extension.row_moments(terms, _layout(x), _layout(y), _layout(out), self._options(job))
        else:
            placed = self.put(v)
            self.extension.product(terms, _layout(x), _layout(y), _layout(placed), _layout(out), self._options(job))
        return out

    def paired(
        self, terms: Terms, x: Array, y: Array, orders: tuple[Order, Order], count: int, size: int | None, job: Job
    ) -> Array:
        """`count` block sums, or without a size linear terms."""
        out: Array = self.cupy.empty((count, 5) if size else (count,), FLOAT64)
        compute = self.extension.block_sums if size else self.extension.linear_terms
        compute(terms, _layout(x), _layout(y), *orders, count, size or 2, _address(out), self._options(job))
        return out

    def group_sums(
        self, terms: Terms, x: tuple[Array, Groups], y: tuple[Array, Groups] | None, squares: bool, job: Job
    ) -> Array:
        """On the host, as `sum_by_group` in csrc/cuda/primitives.hpp lays them out."""
        sides = [x] if y is None else [x, y]
        orders = [self._vector(groups.order, np.dtype(np.int64)) for _, groups in sides]
        given = [
            (_layout(rows), _address(order), groups.sizes.tolist())
            for (rows, groups), order in zip(sides, orders, strict=True)
        ]
        out = self.cupy.empty((len(x[1].sizes), len(sides[-1][1].sizes) + 2), FLOAT64)
        self.extension.group_sums(
            terms, given[0], None if y is None else given[1], squares, _address(out), self._options(job)
        )
        return to_host(out)

    def exact_sums(self, terms: Terms, x: Array, y: Array, job: Job) -> tuple[float, ...]:
        return tuple(self.extension.exact_sums(terms, _layout(x), _layout(y), self._options(job)))

    def linear_estimate(self, terms: Terms, x: Array, y: Array, seed: int | None, job: Job) -> tuple[float, ...]:
        return tuple(self.extension.linear_estimate(terms, _layout(x), _layout(y), seed, self._options(job)))

    def label_sums(
        self, terms: Terms, separate: bool, x: Array, y: Array | None, labels: tuple[Array, Array], job: Job
    ) -> Array:
        """On the host, a row for each kernel: `LabelSums`' fields side by side. With y, over the pairs across."""
        x_labels, y_labels = (self._vector(words, np.dtype(np.uint32)) for words in labels)
        count, samples = x_labels.shape[1], (_layout(x), None if y is None else _layout(y))
        sums = self.extension.label_sums(
            terms, separate, *samples, _address(x_labels), _address(y_labels), count, self._options(job)
        )
        return np.array(sums).reshape(-1, 2 * count + 2)

    def gradient(self, terms: Terms, x: Array, y: Array | None, w: Array, job: Job) -> Array:
        """A row for each of x: the value, the derivatives by the log of each sigma, and those by the row."""
        out: Array = self.cupy.empty((len(x), 1 + len(terms) + x.shape[1]), FLOAT64)
        exponent = math.frexp(float(abs(w).max()))[1]  # float32 must hold the weights and their products
        unit = 1.0 if abs(exponent) <= 30 else 2.0 ** min(max(exponent, -1000), 1000)
        w = self._vector(w if unit == 1 else w / unit, FLOAT64)
        samples = _layout(x), _layout(x if y is None else y)
        self.extension.gradient(terms, *samples, _address(w), y is None, _layout(out), self._options(job))
        if unit != 1:
            out *= unit
            self.require_finite(out, job)
        return out

    def median_distance(self, metric: Metric, x: Array, job: Job) -> float:
        return float(self.extension.median_distance(metric, _layout(x), self._options(job)))

    def _vector(self, values: Array | None, dtype: np.dtype) -> Any:
        return None if values is None else self.cupy.ascontiguousarray(self.put(values), dtype)

    def _options(self, job: Job) -> tuple[Any, ...]:
        cuda = self.cupy.cuda
        return job.dtype == FLOAT64, self.tensor_cores, cuda.get_current_stream().ptr, cuda.alloc, job.report


def _address(array: Any) -> int:
    return 0 if array is None else int(array.data.ptr)


def _layout(array: Any) -> tuple[int, ...]:
    size = array.itemsize
    return (array.data.ptr, size, *array.shape, *(stride // size for stride in array.strides))
