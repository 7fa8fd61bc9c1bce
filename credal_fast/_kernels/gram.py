"""Gram matrices: whole, block by block, or multiplied by a matrix without being stored."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, as_float_array, empty_beside, is_tensor, like, to_host
from credal_fast._arrays.device import is_on_device, require_one_place
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.memory import require_memory
from credal_fast._arrays.samples import not_finite
from credal_fast._arrays.spans import spans
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Terms
from credal_fast._call import Call
from credal_fast._chunked.lazy import LazyRows
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_resolved_kernel


def gram(
    X: Sample,
    Y: Sample | None = None,
    *,
    kernel: Kernel,
    out: Sample | None = None,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Any:
    """The (m, n) matrix of k(X[i], Y[j]). Without Y it is K(X, X), exactly symmetric.

    `kernel` must be resolved. `out`, if given, has the result's shape and dtype, and is filled and returned.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample, optional
        By default X.
    kernel : Kernel
        With a bandwidth that is given or fitted, as by `Gaussian().fit(X)`.
    out : array or memory map, optional
        Where to write the result.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.gram([0, 1], kernel=cf.Gaussian(1.0)).round(4).tolist()
    [[1.0, 0.6065], [0.6065, 1.0]]
    """
    call, terms = open_pair(X, Y, kernel, Storage.DISK, backend, threads, precision, progress)
    with call:
        x, y = call.samples[0], call.samples[-1]
        shape, job = (len(x), len(y)), call.job
        if out is None:
            others = "use gram_blocks or gram_matvec, pass a memory map as out=, or call mmd2, which stores no matrix"
            require_room(x, shape, job.dtype, "the Gram matrix", others)
            if is_tensor(X) and is_on_device(x):  # which saves a copy of the whole matrix
                out = cast(Any, X).new_empty(shape, dtype=getattr(sys.modules["torch"], job.dtype.name))
        result = empty_beside(x, shape, job.dtype) if out is None else _check_out(out, shape, call)
        if is_tensor(out):  # so that a backward pass that needs its old values raises
            sys.modules["torch"].autograd.graph.increment_version(out)
        job.backend.gram(terms, x, None if _is_symmetric(X, Y) else y, result, job)
        return like(result, X) if out is None else out


def gram_blocks(
    X: Sample,
    Y: Sample | None = None,
    *,
    kernel: Kernel,
    block_size: int = 4096,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Iterator[tuple[slice, slice, Any]]:
    """Yield (row slice, column slice, block) over the whole of `gram(X, Y)`, row by row. Each block is a new array.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample, optional
        By default X.
    kernel : Kernel
        With a bandwidth that is given or fitted, as by `Gaussian().fit(X)`.
    block_size : int
        The most rows and columns in a block.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [block.shape for _, _, block in cf.gram_blocks([0, 1, 2], kernel=cf.Linear(), block_size=2)]
    [(2, 2), (2, 1), (1, 2), (1, 1)]
    """
    size = scalars.integer(block_size, "block_size", 1)
    call, terms = open_pair(X, Y, kernel, Storage.DISK, backend, threads, precision, progress)
    x, y = call.samples[0], call.samples[-1]
    job = call.job._replace(report=None)
    require_room(x, (min(size, len(x)), min(size, len(y))), job.dtype, "a block", "pass a smaller block_size")

    def blocks() -> Iterator[tuple[slice, slice, Any]]:
        succeeded = False
        try:  # as a context, the call would keep its device selected between blocks
            for rows, columns in itertools.product(spans(len(x), size), spans(len(y), size)):
                block = empty_beside(x, (rows.stop - rows.start, columns.stop - columns.start), job.dtype)
                job.backend.gram(terms, x[rows], None if Y is None and rows == columns else y[columns], block, job)
                if call.job.report:
                    call.job.report((rows.start * len(y) + len(block) * columns.stop) / (len(x) * len(y)))
                yield rows, columns, like(block, X)
            succeeded = True
        finally:
            call.close(succeeded)

    return blocks()  # not a generator itself, so that bad input raises at the call


def gram_matvec(
    X: Sample,
    Y: Sample | None,
    V: ArrayLike,
    *,
    kernel: Kernel,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Any:
    """K(X, Y) @ V without storing K. V is (n,) or (n, p); Y=None stands for X.

    The result is float32 if X, Y and V all are.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample or None
        None stands for X.
    V : array
        A row for each row of Y.
    kernel : Kernel
        With a bandwidth that is given or fitted, as by `Gaussian().fit(X)`.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.gram_matvec([1, 2], [1, 3], [1, 1], kernel=cf.Linear()).tolist()
    [4.0, 8.0]
    """
    call, terms = open_pair(X, Y, kernel, Storage.DISK, backend, threads, precision, progress)
    with call:
        x, y, job = call.samples[0], call.samples[-1], call.job
        v = as_float_array(V, "V")
        if v.ndim not in (1, 2) or len(v) != len(y) or v.size == 0:
            raise ValueError(f"V must have shape ({len(y)},) or ({len(y)}, p) to match Y, got {v.shape}")
        if is_on_device(v):
            require_one_place({"X": x, "V": v})
        if v.dtype != FLOAT32 and precision is None:
            job = job._replace(dtype=FLOAT64)
        fewer = "pass fewer rows of X or fewer columns of V at a time"
        require_room(x, (len(x), v.size // len(y)), FLOAT64, "the product", fewer)
        matrix = v.reshape(len(y), -1).astype(FLOAT64, copy=False)
        row = job.backend.first_nonfinite_row(matrix, job._replace(report=None))
        if row >= 0:
            raise not_finite(matrix, "V", row)
        product = job.backend.product(terms, x, None if _is_symmetric(X, Y) else y, matrix, job.as_asked())
        return like(in_dtype(product.reshape(len(x), *v.shape[1:]), job.dtype), X)


def _is_symmetric(X: Any, Y: Any) -> bool:
    """Whether Y stands for X, which halves the work. A torch operator passes one sample as two tensors."""
    return Y is None or Y is X or (is_tensor(X) and is_tensor(Y) and X.dtype == Y.dtype and X.is_set_to(Y))


def in_dtype(result: Array, dtype: np.dtype) -> Array:
    """A float64 result in the dtype of the call."""
    if dtype == FLOAT32 and float(abs(result).max()) > float(np.finfo(FLOAT32).max):
        raise ValueError('the result overflows float32; pass precision="float64" or rescale the data')
    return result.astype(dtype, copy=False)


def open_pair(X: Any, Y: Any, kernel: Kernel, storage: Storage, *common: Any) -> tuple[Call, Terms]:
    """For a matrix of X against Y, or against itself. `common` is the backend, threads, precision and progress."""
    kernel, (backend, threads, precision, progress) = as_resolved_kernel(kernel), common
    samples = {"X": X} if Y is None else {"X": X, "Y": Y}
    call = Call(samples, backend, threads, precision, progress, storage=storage, keep=kernel._asks())
    return call, describe(kernel, call.columns)


def require_room(x: Array, shape: tuple[int, int], dtype: np.dtype, what: str, alternative: str) -> None:
    if not is_on_device(x):  # there, CuPy's allocation fails at once
        size = shape[0] * shape[1] * dtype.itemsize
        require_memory(size, f"{what} of {shape[0]:,} x {shape[1]:,} {dtype.type.__name__} values", alternative)


def _check_out(out: Any, shape: tuple[int, int], call: Call) -> Array:
    if is_tensor(out) and out.element_size() >= 4 and out.is_floating_point():
        out = as_float_array(out, "out")  # shares the tensor's memory
    if not isinstance(out, np.ndarray) and not is_on_device(out):
        raise TypeError(f"out must be an array or tensor of dtype {call.job.dtype}, got {type(out).__name__}")
    require_one_place({"X": call.samples[0], "out": out})
    if out.shape != shape or out.dtype != call.job.dtype:
        raise ValueError(f"out must have shape {shape} and dtype {call.job.dtype}, got {out.shape} and {out.dtype}")
    repeats = any(stride == 0 and extent > 1 for stride, extent in zip(out.strides, shape, strict=True))
    if is_on_device(out):
        out = as_float_array(out, "out")  # checks its alignment
    if repeats or not (is_on_device(out) or (out.flags.writeable and out.flags.aligned)):
        raise ValueError("out must be writeable, aligned and not broadcast")
    if any(np.may_share_memory(out, s.source if isinstance(s, LazyRows) else s) for s in call.samples):
        raise ValueError("out must not overlap X or Y")
    checked: Array = out if is_on_device(out) else np.asarray(out)
    return checked


def host_gram(terms: Terms, x: Array, job: Job) -> Array:
    """K(x, x) on the host, always in float64: a small penalty would magnify float32 errors."""
    gram = empty_beside(x, (len(x), len(x)), FLOAT64)
    job.backend.gram(terms, x, None, gram, job._replace(dtype=FLOAT64))
    return to_host(gram)
