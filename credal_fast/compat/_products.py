"""Dot-product kernels through BLAS, in the samples' own precision.

The engine computes these kernels in float64 whatever the input, to keep its promise of accuracy. On wide float32 rows
that is half the rate of the tools that these adapters replace, so there they multiply as those tools do.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array, is_tensor
from credal_fast.compat._matrices import dense, is_sparse, require_finite

_WIDEST_FOR_ENGINE = 32  # up to here the product costs less than the passes over its result, which the engine fuses
_HIGHEST_DEGREE = 1024
_CACHED_VALUES = 1 << 15
_BLOCK_ROWS = 1024
_FEWEST_BLOCK_ROWS = 256


def suits_engine(width: int, degree: float, gamma: float) -> bool:
    return width <= _WIDEST_FOR_ENGINE and gamma > 0 and float(degree).is_integer() and degree <= _HIGHEST_DEGREE


def linear_matrix(x: Any, y: Any, dense_output: bool = True) -> Any:
    bound = require_finite(x, y)
    with np.errstate(over="ignore", invalid="ignore"):
        product: Any = _sparse_product(x, y) if dense_output and is_sparse(x) and is_sparse(y) else x @ y.T
    if bound > float(np.finfo(x.dtype).max) / 2:
        _require_representable(product.data if is_sparse(product) else product)
    return product


def _sparse_product(x: Any, y: Any) -> Array:
    """By strips, whose sparse form stays in the cache."""
    right, step = y.T.tocsr(), max(1, 8 * _CACHED_VALUES // y.shape[0])
    if x.shape[0] <= step:
        return dense(x @ right)
    product = np.empty((x.shape[0], y.shape[0]), x.dtype)
    for top in range(0, len(product), step):
        (x[top : top + step] @ right).toarray(out=product[top : top + step])
    return product


def polynomial_matrix(x: Any, y: Any, degree: float, gamma: float, coef0: float) -> Array:
    matrix: Array = linear_matrix(x, y)
    lines = matrix if matrix.flags.c_contiguous else matrix.T
    step = max(1, _CACHED_VALUES // lines.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        for top in range(0, len(lines), step):
            strip = lines[top : top + step]
            strip *= gamma
            strip += coef0
            if not degree.is_integer() and strip.min() < 0:
                raise ValueError(f"degree={degree} is not whole, and gamma <x, y> + coef0 is negative for some rows")
            strip[...] = _power(strip, int(degree)) if degree.is_integer() else strip**degree
            _require_representable(strip)
    return matrix


def polynomial_mmd2(x: Any, y: Any, degree: int, gamma: float, coef0: float) -> Any:
    """The unbiased MMD² of two arrays or two tensors, as a float64 scalar of their library. It may not be finite."""

    def total(a: Any, b: Any, skip_own: bool = False) -> Any:
        if is_tensor(a):
            values = _power(a.new_full((), coef0).addmm(a, b.T, alpha=gamma), degree)
            return (values.clone().fill_diagonal_(0) if skip_own else values).sum(1).double().sum()
        values = _power(a @ b.T * gamma + coef0, degree)
        if skip_own:
            np.fill_diagonal(values, 0)
        return values.sum(1).sum(dtype=np.float64)

    def own(sample: Any) -> Any:
        blocks = _blocks(sample, min(max(-(-len(sample) // 4), _FEWEST_BLOCK_ROWS), _BLOCK_ROWS))
        sums = [total(a, a, True) for a in blocks]
        sums += [2 * total(a, b) for i, a in enumerate(blocks) for b in blocks[:i]]
        return sum(sums[1:], sums[0]) / (len(sample) * (len(sample) - 1))

    with _without_autocast(x), np.errstate(over="ignore", invalid="ignore"):
        cross = [total(a, b) for a in _blocks(x, _BLOCK_ROWS) for b in _blocks(y, _BLOCK_ROWS)]
        return own(x) + own(y) - sum(cross[1:], cross[0]) * (2 / (len(x) * len(y)))


def _blocks(sample: Any, size: int) -> list[Any]:
    if len(sample) <= size:
        return [sample]
    return list(sample.split(size)) if is_tensor(sample) else np.split(sample, range(size, len(sample), size))


def _without_autocast(sample: Any) -> Any:
    if not is_tensor(sample):
        return nullcontext()
    import torch

    kind = sample.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def _power(base: Any, degree: int) -> Any:
    """By squaring, since NumPy's general power is many times slower."""
    if is_tensor(base):
        return base**degree
    if degree == 1:
        return base
    square = _power(base * base, degree // 2)
    if degree % 2:
        square *= base
    return square


def _require_representable(values: Array) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"the kernel values overflow {values.dtype}; rescale the data")
