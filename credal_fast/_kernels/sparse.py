"""Gaussian and Laplacian Gram matrices of sparse samples.

Both kernels are products over the columns. The engine takes the columns that many pairs of rows share, made dense. On
the others, a distance is N(x) + N(y) - 2 overlap(x, y), where only shared entries overlap: N is ‖·‖² and the overlap
the dot product, or N is ‖·‖₁ and the overlap (|x| + |y| - |x - y|) / 2.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._arrays.matrices import dense, is_sparse, require_finite
from credal_fast._arrays.spans import spans
from credal_fast._kernels.families import Gaussian, Laplacian
from credal_fast._kernels.gram import gram

_ALWAYS_DENSE_WIDTH = 128
_SHARED_PAIRS = 1 / 256  # a shared entry costs about as much as this many dense ones
_STRIP_VALUES = 1 << 17
_SAFE_SIZE = 64.0  # up to this gamma N, the rounding of the expansion is far below 1e-11
_VANISHED = 50.0


def gram_by_distance(kernel: Gaussian | Laplacian, x: Any, y: Any) -> Array:
    """Either sample may be dense."""
    if not (is_sparse(x) or is_sparse(y)):
        return _engine(kernel, x, y)
    from scipy.sparse import csr_matrix

    require_finite(x, y)
    if x.shape[1] <= _ALWAYS_DENSE_WIDTH:
        return _engine(kernel, x, y)
    x, y = (csr_matrix(x),) * 2 if y is x else (csr_matrix(x), csr_matrix(y))
    x_share, y_share = (np.bincount(side.indices, minlength=side.shape[1]) / side.shape[0] for side in (x, y))
    common = x_share * y_share > _SHARED_PAIRS
    if common.all():
        return _engine(kernel, x, y)
    if not common.any():
        return _multiply_by_kernel(np.ones((x.shape[0], y.shape[0]), x.dtype), kernel, x, y)
    matrix = _engine(kernel, *_columns(x, y, common))
    return _multiply_by_kernel(matrix, kernel, *_columns(x, y, ~common))


def _columns(x: Any, y: Any, chosen: Array) -> tuple[Any, Any]:
    part = x[:, chosen]
    return part, part if y is x else y[:, chosen]


def _engine(kernel: Gaussian | Laplacian, x: Any, y: Any) -> Array:
    matrix: Array = gram(dense(x), None if y is x else dense(y), kernel=kernel, progress=False)
    return matrix


def _multiply_by_kernel(matrix: Array, kernel: Gaussian | Laplacian, x: Any, y: Any) -> Array:
    squared = isinstance(kernel, Gaussian)
    x, y = x.astype(FLOAT64, copy=False), y.astype(FLOAT64, copy=False)
    right, step = y.T.tocsr(), max(1, _STRIP_VALUES // y.shape[0])
    with np.errstate(over="ignore", invalid="ignore"):  # such pairs are recomputed
        x_sizes, y_sizes = _sizes(x, squared) * kernel.gamma, _sizes(y, squared) * kernel.gamma
        for top in range(0, len(matrix), step):
            rows, sizes = x if len(matrix) <= step else x[top : top + step], x_sizes[top : top + step]
            exponents = (rows @ right).toarray() if squared else _absolute_overlaps(rows, right)
            exponents *= 2 * (kernel.gamma or 0)
            exponents -= sizes[:, None]
            exponents -= y_sizes
            if sizes.max() + y_sizes.max() > _SAFE_SIZE:
                both = sizes[:, None] + y_sizes
                # A pair is right if its error, in proportion to `both`, is small against the decay of its value.
                i, j = np.nonzero(~(exponents < -np.minimum(both / 2, _VANISHED + both * 1e-9)) & (both > _SAFE_SIZE))
                for span in spans(len(i), _STRIP_VALUES):
                    exponents[i[span], j[span]] = -_sizes(rows[i[span]] - y[j[span]], squared) * kernel.gamma
            matrix[top : top + step] *= np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)
    return matrix


def _rows_of_entries(matrix: Any) -> Array:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _sizes(matrix: Any, squared: bool) -> Any:
    """N of each row."""
    return np.bincount(_rows_of_entries(matrix), matrix.data**2 if squared else abs(matrix.data), matrix.shape[0])


def _absolute_overlaps(rows: Any, right: Any) -> Array:
    """Σ_k min(|x_k|, |y_k|) over the columns where the signs agree. `right` is y transposed."""
    starts = right.indptr[rows.indices]
    counts = right.indptr[rows.indices + 1] - starts
    partners = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
    aligned = right.data[partners] * np.repeat(np.sign(rows.data), counts)
    overlaps = np.minimum(np.maximum(aligned, 0), np.repeat(abs(rows.data), counts))
    shape = rows.shape[0], right.shape[1]
    places = np.repeat(_rows_of_entries(rows) * shape[1], counts) + right.indices[partners]
    return np.bincount(places, overlaps, shape[0] * shape[1]).astype(FLOAT64, copy=False).reshape(shape)
