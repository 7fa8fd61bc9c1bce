"""Samples as scikit-learn takes them: strictly 2-D, and dense or sparse."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, as_float_array
from credal_fast._arrays.device import is_on_device
from credal_fast._arrays.samples import not_finite


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def dense(matrix: Any) -> Array:
    array: Array = matrix.toarray() if is_sparse(matrix) else matrix
    return array


def as_matrix(value: Any, name: str) -> Any:
    """A float array, or a CSR matrix without repeated entries. NaN passes."""
    matrix = value if is_sparse(value) else as_float_array(value, name)
    if is_on_device(matrix):
        raise TypeError(f"{name} is on a CUDA device; use credal_fast.gram, or move it to the host")
    if len(matrix.shape) != 2 or 0 in matrix.shape:
        raise ValueError(f"{name} must have shape (rows, columns), with at least one of each; got {matrix.shape}")
    if not is_sparse(matrix):
        return matrix.astype(FLOAT64) if getattr(value, "itemsize", None) == 2 else matrix  # float16 is not float32
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {matrix.dtype}")
    matrix = value.tocsr().astype(FLOAT32 if value.dtype == FLOAT32 else FLOAT64, copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def require_finite(x: Any, y: Any) -> float:
    """Returns a bound on every |<x_i, y_j>|."""
    largest = _largest_entry(x, "X")
    return float(largest * (largest if y is x else _largest_entry(y, "Y")) * x.shape[1])


def _largest_entry(matrix: Any, name: str) -> float:
    values = matrix.data if is_sparse(matrix) else matrix
    high, low = float(values.max(initial=0)), float(values.min(initial=0))
    if math.isfinite(high) and math.isfinite(low):
        return max(high, -low)
    if not is_sparse(matrix):
        raise not_finite(matrix, name, int(np.isfinite(matrix).all(axis=1).argmin()))
    entry = int(np.isfinite(values).argmin())
    row = np.searchsorted(matrix.indptr, entry, side="right") - 1
    raise ValueError(f"{name} has a non-finite value ({values[entry]}) in row {row}, column {matrix.indices[entry]}")
