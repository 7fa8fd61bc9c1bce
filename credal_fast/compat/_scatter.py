"""The dense product of two sparse matrices. Importing this module imports Numba.

SciPy would build a sparse product first, in two passes, which takes several times as long as adding each term in place.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.numba.jit import Entry
from credal_fast._backends.numba.threads import run_tasks
from credal_fast._backends.protocol import Job
from credal_fast._backends.select import select_backend

_STRIP_ROWS = 256


@Entry
def _add_rows(left: tuple[Array, Array, Array], right: tuple[Array, Array, Array], top: int, out: Array) -> None:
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
        _add_rows(left.dtype, *parts, top, product[top : top + _STRIP_ROWS])

    fill(0)  # compiles on the calling thread, where Ctrl-C can stop it
    if others := range(_STRIP_ROWS, len(product), _STRIP_ROWS):
        run_tasks(others, len(others), lambda _: fill, lambda *_: None, Job(select_backend("numba"), left.dtype))
    return product
