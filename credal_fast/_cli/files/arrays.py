"""NumPy's .npy, alone or inside an .npz, SciPy's sparse .npz, and safetensors."""

from __future__ import annotations

import io
import math
from typing import IO, cast

import numpy as np
import pyarrow as pa

from credal_fast._arrays.convert import Array
from credal_fast._chunked.lazy import LazyRows
from credal_fast._chunked.storage import is_large
from credal_fast._cli.files.table import Fault, Limits, Table, choose_member, optional_module, placeholder

_NOT_NUMBERS = {"U": "text", "S": "text", "M": "dates", "m": "durations", "c": "complex numbers", "V": "records"}
_SAFETENSORS_DTYPES = {
    "BOOL": "?",
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}


def read_npy(stream: IO[bytes], label: str, limits: Limits) -> Table:
    """Memory-mapped, if the stream is a file on disk."""
    try:
        if isinstance(stream, io.BufferedReader):
            array = np.load(stream.name, mmap_mode="r", allow_pickle=False)
        else:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        if "Python objects" not in str(error) and "Object arrays" not in str(error):
            raise
        raise ValueError(
            f"{label} holds pickled Python objects, which are never loaded because they can run code; "
            "save array.astype(float) instead"
        ) from error
    return _from_records(array, label, limits) if array.dtype.names else _from_array(array, label)


def read_sparse(stream: IO[bytes], label: str) -> Table:
    from scipy import sparse

    matrix = sparse.load_npz(stream)
    if matrix.dtype.kind in _NOT_NUMBERS or matrix.ndim != 2:
        raise ValueError(f"{label} is not a matrix of real numbers: it has shape {matrix.shape}, dtype {matrix.dtype}")
    if hasattr(matrix, "check_format"):  # an index out of range would crash whatever follows
        matrix.check_format()
    return Table(label, sparse.csr_array(matrix))


def read_safetensors(stream: IO[bytes], label: str, member: str | None) -> Table:
    safetensors = optional_module("safetensors", f"reading {label}")
    # The raw bytes, because the library's NumPy interface has no bfloat16.
    tensors = dict(safetensors.deserialize(stream.read()))
    tensor = tensors[choose_member(label, sorted(tensors), member, "tensor")]
    if tensor["dtype"] == "BF16":  # the upper half of a float32
        values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif tensor["dtype"] in _SAFETENSORS_DTYPES:
        values = np.frombuffer(tensor["data"], _SAFETENSORS_DTYPES[tensor["dtype"]])
    else:
        raise ValueError(f"{label} has the dtype {tensor['dtype']}; save it as float32")
    return _from_array(values.reshape(tensor["shape"]), label)


def _from_array(array: Array, label: str) -> Table:
    if array.dtype.kind in _NOT_NUMBERS:
        raise ValueError(f"{label} holds {_NOT_NUMBERS[array.dtype.kind]} (dtype {array.dtype}), not real numbers")
    if array.ndim > 2 and not array.flags.c_contiguous and is_large(array):  # reshaping would copy it
        return Table(label, cast(Array, LazyRows.over(array)))
    return Table(label, _as_matrix(array, label))


def _from_records(array: Array, label: str, limits: Limits) -> Table:
    if array.ndim != 1:
        raise ValueError(f"{label} must have one record per row, but its shape is {array.shape}")
    names: list[str] = []
    columns: list[Array] = []
    faults, cells = {}, {}
    limits.require_columns(sum(math.prod(array[name].shape[1:]) for name in array.dtype.names or ()), label)
    for name in array.dtype.names or ():
        values = array[name]
        if (kind := values.dtype.kind) in _NOT_NUMBERS:
            is_text = kind in "USM" and values.ndim == 1
            faults[len(names)] = Fault("text" if is_text else "unusable", _NOT_NUMBERS[kind])
            if is_text:
                cells[len(names)] = pa.array(values.astype(str), mask=np.isnat(values) if kind == "M" else None)
            values = placeholder(len(array))
        vectors = list(_as_matrix(values, label).T)
        names += [name] if values.ndim == 1 else [f"{name}[{i}]" for i in range(len(vectors))]
        columns += vectors
    return Table(label, columns, tuple(names), faults, cells)


def _as_matrix(array: Array, label: str) -> Array:
    if array.ndim == 0:
        raise ValueError(f"{label} holds a single number, not one row per observation")
    return array.reshape(len(array), math.prod(array.shape[1:]))
