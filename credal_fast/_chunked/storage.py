"""Which samples a function leaves unread, and then reads a chunk at a time."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, cast

import numpy as np

from credal_fast._arrays.convert import Array, as_float_array, float_dtype, holds_numbers, is_dask_array
from credal_fast._arrays.matrices import as_matrix, is_sparse
from credal_fast._arrays.narrow import BFLOAT16, narrow_view
from credal_fast._backends import cpp
from credal_fast._chunked import lazy
from credal_fast._chunked.graphs import DaskSource
from credal_fast._chunked.lazy import LazyRows, SparseRows

# A sample in memory of up to this size is converted or copied whole, which is quicker.
COPY_BYTES = 1 << 26
# Fewer values of a narrow type are widened sooner than `LazyRows` is set up.
FEWEST_NARROW = 1 << 14


class Storage(IntEnum):
    """Where a function lets its samples stay. Beyond MEMORY it must be ready for `LazyRows`."""

    MEMORY = 0
    DISK = 1
    CLUSTER = 2
    NARROW = 3
    """As CLUSTER, and narrow types stay as they are at any size. It is for the C++ backend."""

    def open(self, value: Any, name: str) -> Array:
        """As `as_float_array`, but what is large or on Dask stays unread."""
        if (narrow := narrow_view(value)) is not None and narrow.size >= FEWEST_NARROW and not cpp.UNAVAILABLE:
            if self is Storage.NARROW:
                return _stand_in(narrow)
            if not is_large(narrow):  # NumPy takes several times as long on float16
                return cpp.extension.widened(narrow.reshape(len(narrow), -1)).reshape(narrow.shape)
        if is_sparse(value):
            rows = LazyRows.over(SparseRows(as_matrix(value.reshape(-1, 1) if value.ndim == 1 else value, name)))
            is_small = len(rows) * rows.row_bytes <= lazy.CHUNK_BYTES
            return rows.whole(name) if is_small or self is Storage.MEMORY else cast(Array, rows)
        if (type(value) is np.ndarray and 8 * value.size <= lazy.CHUNK_BYTES) or self is Storage.MEMORY:
            return as_float_array(value, name)
        if type(value) not in (np.ndarray, np.memmap, LazyRows):
            if self >= Storage.CLUSTER and is_dask_array(value):
                if not holds_numbers(value.dtype):
                    raise TypeError(f"{name} must hold real numbers, got dtype {value.dtype}")
                return _stand_in(DaskSource(value, name, float_dtype(value.dtype).itemsize))
            value = as_float_array(value, name)
        return _stand_in(value) if isinstance(value, LazyRows) or is_large(value) else as_float_array(value, name)


def is_large(array: Any) -> bool:
    """Whether an array of numbers on the host is too large to copy as floats."""
    if 8 * array.size <= lazy.CHUNK_BYTES or not isinstance(array, np.ndarray):
        return False
    size = array.size * float_dtype(array.dtype).itemsize
    is_numeric = holds_numbers(array.dtype) or array.dtype == BFLOAT16
    return is_numeric and size > (lazy.CHUNK_BYTES if lazy.is_mapped(array) else COPY_BYTES)


def _stand_in(source: Any) -> Array:
    return cast(Array, LazyRows.over(source))
