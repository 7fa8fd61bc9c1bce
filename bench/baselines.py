"""What we are measured against: unbiased Gaussian MMD² as an expert, a library user and a beginner would write it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TILE = 1024
SHIFT = 0.25


def samples(rows: int, width: int, dtype: type = np.float32, seed: int = 0) -> tuple[Array, Array, float]:
    """Two normal samples a little apart, and about their median distance."""
    random = np.random.default_rng(seed)
    x, y = (random.standard_normal((rows, width), dtype=dtype) for _ in range(2))
    y += SHIFT
    return x, y, (2 * width) ** 0.5


def _from_sums(total: Callable[[Any, Any, bool], float], x: Any, y: Any) -> float:
    m, n = len(x), len(y)
    return (
        (total(x, x, True) - m) / (m * (m - 1))
        + (total(y, y, True) - n) / (n * (n - 1))
        - 2 * total(x, y, False) / (m * n)
    )


def _tiled(library: Any, x: Any, y: Any, sigma: float) -> float:
    """One product per tile with the norms folded in, exp in place in one buffer, and symmetric tiles once."""
    gamma = 0.5 / sigma**2
    buffer = library.empty(TILE * TILE, dtype=x.dtype)

    def extended(rows: Any, factor: float, norm_first: bool) -> Any:
        norms = -gamma * library.einsum("ij,ij->i", rows, rows)[:, None]
        ones = library.ones_like(norms)
        return library.hstack([factor * rows, norms, ones] if norm_first else [rows, ones, norms])

    def total(a: Any, b: Any, symmetric: bool) -> float:
        left, right, result = extended(a, 2 * gamma, True), extended(b, 1.0, False), 0.0
        for i in range(0, len(a), TILE):
            for j in range(i if symmetric else 0, len(b), TILE):
                rows, columns = left[i : i + TILE], right[j : j + TILE]
                tile = buffer[: len(rows) * len(columns)].reshape(len(rows), len(columns))
                library.matmul(rows, columns.T, out=tile)
                library.exp(tile, out=tile)
                result += float(tile.sum()) * (2 if symmetric and j > i else 1)
        return result

    return _from_sums(total, x, y)


def tiled_numpy(x: Array, y: Array, sigma: float) -> float:
    return _tiled(np, x, y, sigma)


def tiled_torch(x: Array, y: Array, sigma: float) -> float:
    import torch

    return _tiled(torch, torch.from_numpy(x), torch.from_numpy(y), sigma)


def plain_numpy(x: Array, y: Array, sigma: float) -> float:
    def total(a: Array, b: Array, symmetric: bool) -> float:
        squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
        return float(np.exp(squares * (-0.5 / sigma**2)).sum())

    return _from_sums(total, x, y)


def sklearn_mmd2(x: Array, y: Array, metric: str, gamma: float) -> float:
    from sklearn.metrics import pairwise

    kernel = {"rbf": pairwise.rbf_kernel, "laplacian": pairwise.laplacian_kernel}[metric]
    return _from_sums(lambda a, b, symmetric: float(kernel(a, None if symmetric else b, gamma=gamma).sum()), x, y)


def keops(x: Array, y: Array, sigma: float) -> float:
    from pykeops.numpy import LazyTensor

    def total(a: Array, b: Array, symmetric: bool) -> float:
        return float((-LazyTensor(a[:, None]).sqdist(LazyTensor(b[None]))).exp().sum(axis=1).sum(dtype=np.float64))

    scale = x.dtype.type(np.sqrt(0.5) / sigma)
    return _from_sums(total, x * scale, y * scale)


def linear_numpy(x: Array, y: Array, sigma: float) -> float:
    def kernel(a: Array, b: Array) -> Array:
        difference = a - b
        return np.exp(np.einsum("ij,ij->i", difference, difference) * (-0.5 / sigma**2))

    a, a2, b, b2 = x[0::2], x[1::2], y[0::2], y[1::2]
    return float((kernel(a, a2) + kernel(b, b2) - kernel(a, b2) - kernel(a2, b)).mean(dtype=np.float64))
