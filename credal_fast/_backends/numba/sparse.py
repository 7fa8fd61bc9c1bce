"""The dense product of two sparse matrices. Importing this module imports Numba.

SciPy would build a sparse product first, in two passes, which takes several times as long as adding each term in place.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.numba.backend import NumbaBackend
from credal_fast._backends.numba.jit import compiled
from credal_fast._backends.numba.threads import run_in_order
from credal_fast._backends.protocol import Job

_STRIP_ROWS = 256


@compiled()
def _add_rows(out: Array, left: tuple[Array, Array, Array], right: tuple[Array, Array, Array], top: int) -> None:
    (starts, columns, values), (right_starts, right_columns, right_values) = left, right
    for i in range(len(out)):
        row = out[i]
        for j in range(len(row)):  # reading a fresh page of zeros before writing it would fault twice
            row[j] = 0
        for entry in range(starts[top + i], starts[top + i + 1]):
            k, value = columns[entry], values[entry]
            for other in range(right_starts[k], right_starts[k + 1]):
                row[right_columns[other]] += value * right_values[other]


def dense_product(left: Any, right: Any) -> Array:
    """Of two CSR matrices of one dtype."""
    # Copies, so that their types are always the same. Unsigned indices spare Numba a test for negative ones.
    parts = [(m.indptr.astype(np.uint64), m.indices.astype(np.uint64), m.data.copy()) for m in (left, right)]
    product = np.empty((left.shape[0], right.shape[1]), left.dtype)

    def fill(top: int) -> None:
        _add_rows(product[top : top + _STRIP_ROWS], parts[0], parts[1], top)

    tops, job = range(0, len(product), _STRIP_ROWS), Job(NumbaBackend(), left.dtype)
    run_in_order(fill, lambda top, nothing: None, tops, len(tops), 2.0 * _STRIP_ROWS * product.shape[1], job)
    return product
