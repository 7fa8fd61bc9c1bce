"""Arrays as compiled code sees them: typed pointers to scratch, and untyped strided views of the user's arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from credal_fast._arrays.convert import Array
from credal_fast._backends.numba.jit import compiled

_CACHE_LINE = 64

Pointer = Any
"""A `Buffer` in Python, and a pointer to its first element in compiled code."""


class Buffer:
    """A contiguous array, which this object keeps alive."""

    __slots__ = ("address", "array")

    def __init__(self, array: Array) -> None:
        self.array = array
        self.address: int = array.ctypes.data

    @classmethod
    def zeros(cls, count: int, dtype: np.dtype) -> Buffer:
        """Aligned, so that no vector straddles two cache lines."""
        spare = np.zeros(count + _CACHE_LINE // dtype.itemsize, dtype)
        start = -spare.ctypes.data % _CACHE_LINE // dtype.itemsize
        return cls(spare[start : start + count])


class _BufferType(types.CPointer):  # type: ignore[misc]
    pass


def _type_of_buffer(buffer: Buffer, context: Any) -> Any:
    return _BufferType(from_dtype(buffer.array.dtype))


def _unbox_buffer(kind: Any, buffer: Any, context: Any) -> Any:
    number = context.pyapi.object_getattr_string(buffer, "address")
    address = context.pyapi.long_as_voidptr(number)
    context.pyapi.decref(number)
    return NativeValue(context.builder.bitcast(address, context.context.get_value_type(kind)))


register_model(_BufferType)(models.PointerModel)
typeof_impl.register(Buffer)(_type_of_buffer)
unbox(_BufferType)(_unbox_buffer)


def _at(typing_context: Any, pointer: Any, offset: Any) -> Any:
    """pointer + offset."""
    return pointer(pointer, types.int64), lambda context, builder, signature, values: builder.gep(values[0], values[1:])


def _pointer_to(element: Any) -> Any:
    def cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    def from_address(typing_context: Any, address: Any) -> Any:
        return _BufferType(element)(types.int64), cast

    return intrinsic(from_address)


at = intrinsic(_at)
singles, doubles, integers = _pointer_to(types.float32), _pointer_to(types.float64), _pointer_to(types.int64)


class _Address(int):
    """Keeps its array alive, even for a thread that outlives a call which Ctrl-C cut short."""

    array: Array

    @classmethod
    def of(cls, array: Array) -> _Address:
        address = cls(array.ctypes.data)
        address.array = array
        return address


class Matrix(NamedTuple):
    """A 1-D or 2-D float array with any strides, in bytes, whose rows are taken in `order` if that is not 0."""

    address: int = 0
    row_stride: int = 0
    column_stride: int = 0
    item_size: int = 0
    order: int = 0

    @classmethod
    def of(cls, array: Array, order: Array | None = None) -> Matrix:
        """`order` is contiguous and int64."""
        order_address = 0 if order is None else _Address.of(order)
        return cls(_Address.of(array), array.strides[0], array.strides[-1], array.itemsize, order_address)


@compiled
def row_address(matrix: Matrix, row: int) -> int:
    if matrix.order:
        row = integers(matrix.order)[row]
    return matrix.address + row * matrix.row_stride


@compiled
def element(matrix: Matrix, row_start: int, column: int) -> Any:
    """As float64. `row_start` comes from `row_address`."""
    address = row_start + column * matrix.column_stride
    return doubles(address)[0] if matrix.item_size == 8 else np.float64(singles(address)[0])
