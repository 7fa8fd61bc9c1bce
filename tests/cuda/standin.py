"""A strict stand-in for CuPy, whose device memory is host memory that the emulator knows of.

It offers only what CuPy 13 and 14 have, and refuses what they refuse: implicit conversion to NumPy, and arithmetic
between host and device arrays. It is stricter in one way: every operation must have the array's device selected.
"""

import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np

register_memory = None  # set by the emulator
downloads = []  # the shape of each array that was copied to the host
memory_limit = None
memory_in_use = memory_peak = 0


class _Current(threading.local):
    device = 0
    stream = None


_current = _Current()


class OutOfMemoryError(MemoryError):
    pass


class _Selectable:
    def __enter__(self):
        self._before = getattr(_current, self._role)
        setattr(_current, self._role, self._selection())
        return self

    def __exit__(self, *details):
        setattr(_current, self._role, self._before)


class Device(_Selectable):
    _role = "device"

    def __init__(self, device=None):
        self.id = _current.device if device is None else device

    def _selection(self):
        return self.id


class Stream(_Selectable):
    _role = "stream"

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.waits = 0 if null else id(self), 0

    def _selection(self):
        return self

    def synchronize(self):
        self.waits += 1


Stream.null, Stream.ptds = Stream(null=True), Stream()
Stream.ptds.ptr = 2


def get_current_stream():
    return _current.stream or Stream.null


def _account(size):
    global memory_in_use, memory_peak
    memory_in_use += size
    memory_peak = max(memory_peak, memory_in_use)


class _Memory:
    """Exactly as many bytes as were asked for, so that the sanitizer sees an access past the end. New ones are NaN."""

    def __init__(self, size):
        if memory_limit is not None and memory_in_use + size > memory_limit:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self.bytes, self.device = np.full(size, 255, np.uint8), _current.device
        self.address = self.bytes.ctypes.data
        register_memory(self.address, size, self.device)
        _account(size)
        weakref.finalize(self, _free, self.address, size, self.bytes).atexit = False


def _free(address, size, kept_until_now):
    register_memory(address, 0, -1)
    _account(-size)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.address + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.address + offset)


def alloc(size):
    return MemoryPointer(_Memory(size), 0)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        memory = (memptr or alloc(int(np.prod(shape)) * np.dtype(dtype).itemsize)).mem
        offset = memptr.ptr - memory.address if memptr else 0
        self._memory, self._values = memory, np.ndarray(shape, dtype, memory.bytes, offset, strides, order)

    @property
    def data(self):
        return MemoryPointer(self._memory, self._values.ctypes.data - self._memory.address)

    @property
    def device(self):
        return Device(self._memory.device)

    @property
    def T(self):
        return self._view(self._values.T)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes"):
            return getattr(self._values, name)
        if name == "sort" and not self._values.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        if name in ("all", "any", "copy", "cumsum", "max", "mean", "min", "ravel", "sort", "std", "sum"):
            return lambda *args, **kwargs: _apply(getattr(np.ndarray, name), (self, *args), kwargs)
        raise AttributeError(f"the stand-in for cupy.ndarray has no {name}; add it if CuPy has")

    def astype(self, dtype, order="K", *, copy=True):
        return _apply(np.ndarray.astype, (self, dtype, order), {"copy": copy})

    def reshape(self, *shape):
        return _apply(np.ndarray.reshape, (self, *shape), {})

    def get(self):
        downloads.append(self.shape)
        return _unwrap(self).copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self.get().item())

    def __bool__(self):
        return bool(self.get())

    def __reduce__(self):
        return asarray, (self.get(),)

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if all(part is None or part is ... or isinstance(part, (slice, int, np.integer)) for part in parts):
            return self._view(self._values[parts if any(part is ... for part in parts) else (*parts, ...)])
        return asarray(_unwrap(self)[_unwrap(key, host=True)])

    def __setitem__(self, key, value):
        _unwrap(self)[_unwrap(key, host=True)] = _unwrap(value)

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if method != "__call__" or ufunc.__name__ not in _UFUNCS:
            return NotImplemented
        return _apply(ufunc, inputs, kwargs)

    def __array_function__(self, function, types, args, kwargs):
        if function.__name__ == "may_share_memory":
            return function(*(array._values for array in args))
        if function.__name__ == "einsum":  # which alone copies host operands to the device
            common = np.result_type(*(operand.dtype for operand in args[1:]))  # and all of them to one type
            args = (args[0], *(asarray(operand, common) for operand in args[1:]))
        if function.__name__ not in _FUNCTIONS or not set(kwargs) <= set(_FUNCTIONS[function.__name__]):
            return NotImplemented
        return _apply(function, args, kwargs)

    def _view(self, values):
        view = object.__new__(ndarray)
        view._memory, view._values = self._memory, values
        return view


_UFUNCS = {
    *("add", "subtract", "multiply", "divide", "power", "negative", "absolute", "minimum", "maximum"),
    *("floor", "sqrt", "square", "exp", "expm1", "isfinite", "bitwise_and", "bitwise_or", "invert"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
}
# With the keywords that CuPy's take.
_FUNCTIONS = {
    "concatenate": ("axis", "dtype"),
    "einsum": (),
    "empty_like": ("dtype", "order", "shape"),
    "lexsort": (),
    "partition": ("axis",),
    "sort": ("axis",),
    "where": (),
}


def _unwrap(value, host=False):
    if isinstance(value, ndarray):
        if value._memory.device != _current.device:
            raise ValueError(f"an array on device {value._memory.device} is used while {_current.device} is current")
        return value._values
    if isinstance(value, (tuple, list)):
        return type(value)(_unwrap(item, host) for item in value)
    if isinstance(value, np.ndarray) and not host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value


def _apply(function, args, kwargs):
    """A device warns of nothing, and even a reduction to one number stays on it."""
    with np.errstate(all="ignore"):
        result = function(*_unwrap(args), **{name: _unwrap(value) for name, value in kwargs.items()})
    out = kwargs.get("out", ())
    for given in (*(out if isinstance(out, tuple) else (out,)), *args):
        if isinstance(given, ndarray) and np.may_share_memory(result, given._values):
            return given if result is given._values else given._view(result)
    return None if result is None else asarray(result)


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a.astype(dtype or a.dtype, copy=False)
    values = np.asarray(a, dtype)
    array = empty(values.shape, values.dtype, "F" if np.isfortran(values) else "C")
    array._values[...] = values
    return array


def ascontiguousarray(a, dtype=None):
    return a.astype(dtype or a.dtype, "C", copy=False)


def from_dlpack(array):
    kind, number = array.__dlpack_device__()
    if kind != 2:
        raise TypeError("CPU arrays cannot be directly imported to CuPy")
    with Device(number):
        return array.__dlpack__(stream=get_current_stream().ptr or 1)


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    alloc=alloc,
    get_current_stream=get_current_stream,
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
)
module = sys.modules[__name__]
