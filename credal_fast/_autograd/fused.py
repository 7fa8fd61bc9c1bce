"""The C++ engine's primitives for training, which take a whole batch of problems, and each pair once.

Every tensor has `axes` leading axes that count problems. Each function returns None for a batch that the general
primitives must take, one problem at a time. Those also find and name what is wrong with the input.
"""

from __future__ import annotations

import ctypes
import functools
import math
import multiprocessing
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._autograd.function import torch
from credal_fast._autograd.operators import Settings
from credal_fast._backends import cpp
from credal_fast._backends.cpp import Batch, CppBackend
from credal_fast._backends.progress import open_meter
from credal_fast._backends.protocol import Job, Terms
from credal_fast._kernels.base import Kernel, describe
from credal_fast._tables.columns import Columns

_PROCESS = os.getpid()


def suits(settings: Settings, axes: int, *tensors: Any) -> bool:
    """The first two tensors are the samples."""
    x, y = tensors[:2]
    if cpp.UNAVAILABLE or settings.backend not in ("auto", "cpp") or x.shape[axes + 1 :] != y.shape[axes + 1 :]:
        return False
    if settings.precision == "int8" and torch.float64 in (x.dtype, y.dtype):  # narrowed only where that is harmless
        return False
    return all(part.is_cpu and part.is_floating_point() and part.ndim > axes and part.numel() for part in tensors)


def mmd2(
    x: Any, y: Any, kernels: Sequence[Kernel], by_x: bool, by_y: bool, settings: Settings, axes: int
) -> tuple[Any, Any, Any, Array] | None:
    """MMD², its gradients by x and by y if wanted, and for each problem those by the log of each term's sigma.

    `kernels` has one for all problems, or one for each.
    """
    batch = _Batch(x, y, kernels, settings, settings.result_type(x, y), axes)
    results = np.empty((batch.problems, 1 + len(batch.terms[0])))
    (x_gradient, x_rows), (y_gradient, y_rows) = (
        batch.empty(sample.shape) if wanted else (None, None) for sample, wanted in ((x, by_x), (y, by_y))
    )
    if not batch.run(CppBackend.batch_mmd2, settings.unbiased, results, x_rows, y_rows):
        return None
    values = results[:, 0].astype(batch.x.dtype).reshape(x.shape[:axes])
    return torch.from_numpy(values), x_gradient, y_gradient, results[:, 1:]


def product(x: Any, y: Any, v: Any, settings: Settings, axes: int) -> Any:
    """K(x, y) @ v."""
    batch = _Batch(x, y, [settings.kernel], settings, settings.result_type(x, y, v), axes)
    result, rows = batch.empty((*x.shape[: axes + 1], v.shape[-1]))
    return result if batch.run(CppBackend.batch_product, batch.rows(v), rows) else None


def product_gradients(x: Any, y: Any, v: Any, outer: Any, settings: Settings, axes: int) -> tuple[Any, Any] | None:
    """The derivatives of the sum of outer * (K(x, y) @ v), by x and by y."""
    batch = _Batch(x, y, [settings.kernel], settings, outer.dtype, axes)
    (by_x, x_rows), (by_y, y_rows) = batch.empty(x.shape), batch.empty(y.shape)
    is_done = batch.run(CppBackend.batch_product_gradients, batch.rows(outer), batch.rows(v), x_rows, y_rows)
    return (by_x, by_y) if is_done else None


class _Batch:
    """The engine reads and writes tensors as matrices of `dtype`, with one problem's rows after another's."""

    def __init__(self, x: Any, y: Any, kernels: Sequence[Kernel], settings: Settings, dtype: Any, axes: int) -> None:
        self._settings, self._dtype, self._axes = settings, dtype, axes
        self.problems, self.x, self.y = math.prod(x.shape[:axes]), self.rows(x), self.rows(y)
        self.terms = [_terms(kernel, self.x.shape[1]) for kernel in kernels]

    def rows(self, tensor: Any) -> Array:
        array = np.ascontiguousarray(
            (tensor if tensor.dtype == self._dtype else tensor.to(self._dtype)).numpy(force=True)
        )
        return array.reshape(math.prod(array.shape[: self._axes + 1]), -1)

    def empty(self, shape: Sequence[int]) -> tuple[Any, Array]:
        """A tensor, and its memory as rows."""
        tensor = torch.empty(shape, dtype=self._dtype, device="cpu")
        return tensor, self.rows(tensor)

    def run(self, primitive: Callable[..., bool], *arguments: Any) -> bool:
        meter, is_done = open_meter(self._settings.progress), False
        engine = CppBackend()
        job = Job(engine, self.x.dtype, self._settings.threads, meter.report if meter else None, averaged=True)
        try:
            is_done = primitive(engine, Batch(self.terms, self.problems, self.x, self.y, _team()), *arguments, job)
        finally:
            if meter:
                meter.close(is_done)
        return is_done


def _team() -> tuple[int, int]:
    """torch's threads, unless this may be a forked child, which lacks them and would wait for them for ever."""
    may_be_forked = os.getpid() != _PROCESS or multiprocessing.parent_process() is not None
    return 0 if may_be_forked else _openmp(), torch.get_num_threads()


@functools.cache
def _openmp() -> int:
    """The address of `GOMP_parallel` in the runtime that torch is linked to, or 0."""
    return ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p).value or 0


@functools.lru_cache(64)
def _terms(kernel: Kernel, width: int) -> Terms:
    return describe(kernel, Columns(width))
