"""From whatever a user holds to a float32 or float64 array, and back."""

from __future__ import annotations

import importlib
import sys
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credal_fast._arrays.device import beside, device_scope, finish_queued_work, from_cuda_tensor, is_on_device
from credal_fast._arrays.memory import require_memory

Array: TypeAlias = NDArray[Any]

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
_TABLES = "pass a table as a frame, as cf.files.read gives for a file"


class UnreadRows(ABC):
    """A sample that is too large to copy, and stands in for a 2-D float array until its rows are read."""

    @property
    @abstractmethod
    def given_shape(self) -> tuple[int, ...]:
        """The shape before each row was flattened."""

    @abstractmethod
    def whole(self, name: str) -> Array:
        """All rows, or an error about the argument `name` if they do not fit in memory."""


def float_dtype(dtype: np.dtype) -> np.dtype:
    """The type that values of this type are computed in."""
    return FLOAT32 if dtype.kind not in "bO" and dtype.itemsize <= (1 if dtype.kind in "iu" else 4) else FLOAT64


def holds_numbers(dtype: np.dtype) -> bool:
    """Real ones. bfloat16 and the 8-bit floats, which libraries add to NumPy, have no kind that says so."""
    return dtype.kind in "biuf" or dtype.name.startswith(("bfloat16", "float8"))


def is_dask_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_dask_collection(value: object) -> bool:
    return hasattr(value, "__dask_graph__") and bool(importlib.import_module("dask").is_dask_collection(value))


def computed(vector: Any) -> Any:
    """For an argument with a value per row, which the client may hold."""
    return vector.compute() if is_dask_array(vector) else vector


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_frame(value: object) -> bool:
    return hasattr(value, "to_numpy") and hasattr(value, "columns")


def as_float_array(value: Any, name: str) -> Array:
    """The values as float32 or float64, without a copy where they already are. NaN passes.

    What is on a CUDA device stays there, as a CuPy array.
    """
    if type(value) is np.ndarray:
        array = value
    elif is_on_device(value):
        return _from_device(value, name)
    elif is_tensor(value):
        array = _from_tensor(value, name)
        if is_on_device(array):
            return _from_device(array, name)
    elif isinstance(value, UnreadRows):
        return value.whole(name)
    elif is_frame(value):
        array = _from_frame(value, name)
    else:
        array = _from_other(value, name)
    dtype = array.dtype
    if (dtype is FLOAT32 or dtype is FLOAT64) and array.flags.aligned:
        return array
    if dtype.kind == "O":
        return _from_objects(array, name)
    if not holds_numbers(dtype):
        raise TypeError(f"{name} must hold real numbers, got dtype {dtype}")
    dtype = float_dtype(dtype)
    if array.dtype == dtype and array.flags.aligned:  # an unpickled dtype equals NumPy's own without being it
        return array.view(dtype)
    require_memory(array.size * dtype.itemsize, f"{name} as {dtype}", "pass a subsample, or a memory map of floats")
    with np.errstate(over="ignore"):  # the finiteness check names the row
        return array.astype(dtype, order="C")


def require_unmasked(value: Any, name: str) -> None:
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        row = np.argwhere(np.atleast_1d(value.mask))[0][0]
        raise ValueError(f"{name} has a masked value in row {row}; fill it or drop the row")


def to_host(array: Array) -> Array:
    """A backend's vector result as a NumPy array."""
    if is_on_device(array):
        with device_scope(array):
            return np.asarray(array.get())  # type: ignore[attr-defined]
    return np.asarray(array)


def empty_beside(array: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """A new array where `array` is: on the host, or on its device."""
    if not is_on_device(array):
        return np.empty(shape, dtype)
    with device_scope(array):
        empty: Array = sys.modules["cupy"].empty(shape, dtype)
    return empty


def like(result: Array, original: Any) -> Any:
    """`result` in the library, and on the device, that `original` came from."""
    if not is_tensor(original):
        return result if is_on_device(result) else beside(result, original)
    torch = sys.modules["torch"]
    if not is_on_device(result):
        return torch.from_numpy(result).to(original.device)
    finish_queued_work(result)
    with device_scope(result):
        # In torch's own memory: CuPy would hand its memory out again while one of torch's streams still reads it.
        tensor = torch.from_dlpack(result).clone()
        torch.cuda.current_stream(tensor.device).synchronize()
    return tensor


def _from_device(array: Any, name: str) -> Array:
    dtype, size = array.dtype, array.itemsize
    if not holds_numbers(dtype):
        raise TypeError(f"{name} must hold real numbers, got dtype {dtype}")
    if array.data.ptr % size or any(stride % size for stride in array.strides):
        raise ValueError(f"{name} is not aligned to its {size}-byte items, so the device cannot read it")
    with device_scope(array):
        floats: Array = array.astype(float_dtype(dtype), copy=False)
    return floats


def _from_tensor(tensor: Any, name: str) -> Array:
    torch = sys.modules["torch"]
    if torch.jit.is_tracing():
        raise RuntimeError("torch.jit.trace would record this result as a constant; use torch.compile, or no tracing")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            f"{name} requires a gradient, which this function would drop; "
            f"use credal_fast.torch.mmd2 for a differentiable MMD², or pass {name}.detach()"
        )
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is sparse; pass {name}.to_dense()")
    if tensor.device.type not in ("cpu", "cuda"):
        raise TypeError(f"{name} is on the device {tensor.device}; pass {name}.cpu()")
    if tensor.is_floating_point() and tensor.element_size() < 4:
        # NumPy asks for huge pages, which fill several times faster than torch's.
        on_host = tensor.device.type == "cpu"
        tensor = torch.from_numpy(np.empty(tensor.shape, FLOAT32)).copy_(tensor) if on_host else tensor.float()
    array: Array = from_cuda_tensor(tensor, name) if tensor.device.type == "cuda" else tensor.numpy(force=True)
    return array


def _from_frame(frame: Any, name: str) -> Array:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(frame, pandas.DataFrame):
        return np.asarray(frame.to_numpy())
    dtypes = frame.dtypes
    others = [column for column, dtype in dtypes.items() if dtype.kind not in "biuf"]
    if others:
        raise TypeError(f"{name} has columns that are not numeric: {others}; drop or encode them")
    narrow = all(dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize <= 4 for dtype in dtypes)
    return np.asarray(frame.to_numpy(dtype=FLOAT32 if narrow else FLOAT64, na_value=np.nan))


def _from_other(value: Any, name: str) -> Array:
    if value is None or isinstance(value, (str, bytes, dict, set)):
        raise TypeError(f"{name} must be an array of numbers, got {type(value).__name__}; {_TABLES}")
    if is_dask_collection(value) or (isinstance(value, (list, tuple)) and value and is_dask_collection(value[0])):
        raise TypeError(
            f"{name} is held by Dask, and would have to be gathered here; compute() it first if it fits in memory. "
            "mmd2, mmd_interval, certify, witness and median_bandwidth take samples as one dask.array.Array each"
        )
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    if isinstance(value, (list, tuple)) and value and any(type(row).__name__ == "MaskedArray" for row in value):
        value = np.ma.array(value)  # `asarray` would drop the rows' masks
    require_unmasked(value, name)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length") from error
    except (TypeError, RuntimeError) as error:  # such as a list of tensors that require gradients
        raise TypeError(f"{name} cannot be read as an array: {error}") from error


def _from_objects(array: Array, name: str) -> Array:
    # NumPy would parse "1.5"; text in a sample is more often a mistake than a number.
    if any(isinstance(item, (str, bytes)) for item in array.flat):
        raise TypeError(f"{name} must hold real numbers, but holds text; {_TABLES}")
    if any(isinstance(item, (np.complexfloating, np.datetime64, np.timedelta64)) for item in array.flat):
        raise TypeError(f"{name} must hold real numbers, but holds complex numbers or times")
    if (pandas := sys.modules.get("pandas")) is not None:  # its NA, as in a nullable boolean column, is no float
        array = np.where(pandas.isna(array), np.nan, array)
    try:
        return array.astype(FLOAT64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from error
