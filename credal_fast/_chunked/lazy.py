"""Samples that are too large to copy, and are read and converted a chunk of rows at a time."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credal_fast._arrays.convert import UnreadRows, float_dtype, to_host
from credal_fast._arrays.device import device_scope, is_on_device
from credal_fast._arrays.memory import require_memory
from credal_fast._arrays.narrow import NARROW
from credal_fast._arrays.spans import Report, spans
from credal_fast._backends import cpp
from credal_fast._chunked import graphs, work
from credal_fast._chunked.work import Chunk, Parts, Work

CHUNK_BYTES = 1 << 24
# With fewer rows than this, converting a pair of chunks would take longer than their kernel values.
FEWEST_ROWS = 256
# Rows so wide that those would pass this size come in smaller chunks all the same.
_LARGEST_CHUNK_BYTES, _FEWEST_WIDE_ROWS = 1 << 26, 32


class Transform(NamedTuple):
    """`function(chunk)`, or `function(chunk, values)` with the chunk's share of one value per stored row."""

    function: Callable[..., NDArray[Any]]
    values: NDArray[Any] | None = None


@dataclass(frozen=True, eq=False)
class LazyRows(UnreadRows):
    """Stands in for a 2-D float array: the rows of `source` less the `holes`, flattened and put through `steps`.

    Indexing rows reads them. Whatever else gives a sample of the same length is put off, and nothing reads it whole.
    """

    source: Any
    """Has a `shape` and a `dtype`, and gives an array for a slice of rows or an array of their numbers."""
    dtype: np.dtype
    width: int
    steps: tuple[Transform, ...] = ()
    holes: NDArray[Any] = field(default_factory=lambda: np.arange(0))

    ndim = 2
    __array_ufunc__ = None

    @classmethod
    def over(cls, source: Any) -> LazyRows:
        if isinstance(source, LazyRows):
            return source
        source = np.asarray(source) if isinstance(source, np.ndarray) else source
        return cls(source, float_dtype(source.dtype), math.prod(source.shape[1:]))

    def __len__(self) -> int:
        return int(self.source.shape[0]) - len(self.holes)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def given_shape(self) -> tuple[int, ...]:
        return self.shape if self.steps else (len(self), *self.source.shape[1:])

    @property
    def size(self) -> int:
        return len(self) * self.width

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def on_dask(self) -> bool:
        return isinstance(self.source, graphs.DaskSource)

    @property
    def direct(self) -> NDArray[Any] | None:
        """The source, if every engine can read it as it lies."""
        return self.in_place((self.dtype,))

    def in_place(self, dtypes: tuple[np.dtype, ...]) -> NDArray[Any] | None:
        """The source as a matrix, if that needs no copy and it has one of these types."""
        source = self.source
        if self.steps or len(self.holes) or not isinstance(source, np.ndarray):
            return None
        flat = source.ndim <= 2 or source.flags.c_contiguous
        return source.reshape(self.shape) if flat and source.dtype in dtypes and source.flags.aligned else None

    @property
    def sparse(self) -> Any:
        """The rows as a CSR matrix, if they are stored as one and need no conversion. Otherwise None."""
        if self.steps or not isinstance(self.source, SparseRows):
            return None
        return self.source.matrix[self._stored(np.arange(len(self)))] if len(self.holes) else self.source.matrix

    def chunk_rows(self, on_dask: bool) -> int:
        if on_dask:
            return graphs.task_rows(self.source.shape[0], self.row_bytes)
        return max(self.affordable(FEWEST_ROWS), CHUNK_BYTES // self.row_bytes)

    def affordable(self, rows: int) -> int:
        """That many rows, or fewer if they are too wide to hold."""
        return min(rows, max(_LARGEST_CHUNK_BYTES // (8 * self.width), _FEWEST_WIDE_ROWS))

    def chunk(self, rows: slice | NDArray[Any]) -> Chunk:
        """`rows` is a span within the sample, or an array of row numbers."""
        holes = self.holes[:0]
        index: slice | NDArray[Any]
        if isinstance(rows, slice):
            first, last = self._stored(np.array([rows.start, rows.stop - 1])).tolist()
            index, holes = slice(first, last + 1), self.holes[(first < self.holes) & (self.holes < last)] - first
        else:
            index = self._stored(rows)
        steps = tuple(step if step.values is None else step._replace(values=step.values[index]) for step in self.steps)
        source = _Forward(self.source) if not isinstance(index, slice) and is_mapped(self.source) else self.source
        return Chunk(source, index, partial(_finish, float_dtype(self.source.dtype), steps, holes))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            rows, columns = index
            if not isinstance(rows, slice) or rows != slice(None):
                return self[rows][..., columns]
            picks = np.arange(self.width)[columns]
            if picks.ndim == 0:
                return self.each_chunk(partial(np.take, indices=picks, axis=1))
            if np.array_equal(picks, np.arange(self.width)):
                return self
            return self.mapped(partial(np.take, indices=picks, axis=1), width=len(picks))
        if isinstance(index, slice):
            span = range(len(self))[index]
            index = slice(span.start, span.stop) if span.step == 1 and span else np.array(span, np.int64)
        elif np.ndim(index) == 0:
            return self[np.array([range(len(self))[index]])][0]
        else:
            index = np.asarray(index)
            index = np.flatnonzero(index) if index.dtype == bool else np.where(index < 0, index + len(self), index)
        if not isinstance(index, slice) and not len(index):
            return np.empty((0, self.width), self.dtype)
        return self.chunk(index).read()

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a sample that is read a chunk at a time cannot be used as one array")

    def whole(self, name: str) -> NDArray[Any]:
        """For the functions that need all rows at hand."""
        if self.direct is not None:
            return self.direct
        alternative = "this function needs all rows at once, so pass a subsample, or a memory map of floats"
        require_memory(len(self) * self.row_bytes, f"{name} as {self.dtype}", alternative)
        rows = np.empty(self.shape, self.dtype)
        for span in spans(len(self), self.chunk_rows(False)):
            rows[span] = self[span]
        return rows

    def mapped(
        self, function: Callable[..., NDArray[Any]], *, dtype: np.dtype | None = None, width: int | None = None
    ) -> LazyRows:
        """`function` takes a chunk, treats each row alone, leaves the chunk unchanged, and pickles."""
        steps = (*self.steps, Transform(function))
        return replace(self, steps=steps, dtype=self.dtype if dtype is None else dtype, width=width or self.width)

    def without(self, rows: NDArray[Any]) -> LazyRows:
        return replace(self, holes=np.union1d(self.holes, self._stored(rows)))

    def with_column(self, column: NDArray[Any]) -> LazyRows:
        values = np.insert(column.astype(self.dtype), self.holes - np.arange(len(self.holes)), 0)
        return replace(self, steps=(*self.steps, Transform(_appended, values)), width=self.width + 1)

    def reshape(self, rows: int, width: int) -> LazyRows:
        assert (rows, width) in (self.shape, (len(self), -1))
        return self

    def astype(self, dtype: np.dtype, copy: bool = False) -> LazyRows:
        return self if dtype == self.dtype else self.mapped(partial(np.asarray, dtype=dtype), dtype=np.dtype(dtype))

    def __sub__(self, row: NDArray[Any]) -> LazyRows:
        return self.mapped(partial(np.add, -row), dtype=np.result_type(self.dtype, row))

    def min(self, axis: int) -> Any:
        assert axis == 0
        return self.each_chunk(partial(np.min, axis=0, keepdims=True)).min(axis=0)

    def max(self, axis: int) -> Any:
        assert axis == 0
        return self.each_chunk(partial(np.max, axis=0, keepdims=True)).max(axis=0)

    def each_chunk(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
        """The results of `function` on the chunks, computed where those lie, and concatenated."""
        pieces = spans(len(self), self.chunk_rows(self.on_dask))
        works = [Work(partial(_placed, function, span.start), (self.chunk(span),)) for span in pieces]
        return work.joined(
            graphs.run_on_dask(works, None) if self.on_dask else work.run_here(works, [1] * len(works), None)
        )

    def _stored(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Where rows lie in the source. Hole i has holes[i] - i rows before it."""
        if not len(self.holes):
            return rows
        return np.asarray(rows + np.searchsorted(self.holes - np.arange(len(self.holes)), rows, side="right"))


def each_chunk(sample: Any, function: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """`function(sample)`, for a function that treats each row alone."""
    return sample.each_chunk(function) if isinstance(sample, LazyRows) else function(sample)


def subsample_size(samples: list[Any], rows: int) -> int:
    """That many, or fewer of a wide sparse matrix, whose rows take far more room once they are dense."""
    sparse = [part for part in samples if isinstance(part, LazyRows) and isinstance(part.source, SparseRows)]
    return min([rows, *(part.affordable(rows) for part in sparse)])


def is_on_dask(sample: object) -> bool:
    return isinstance(sample, LazyRows) and sample.on_dask


def is_mapped(array: Any) -> bool:
    while isinstance(array, (np.ndarray, memoryview)):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)


def pooled(first: Any, second: Any = None) -> Any:
    """The rows of two local samples as one that is read a chunk at a time. On a device, they are joined there."""
    if second is None:
        return first
    if is_on_device(first):
        with device_scope(first):
            return np.concatenate([first, second])
    matrices = [part.sparse if isinstance(part, LazyRows) else None for part in (first, second)]
    if all(matrix is not None for matrix in matrices):
        from scipy.sparse import vstack

        return LazyRows.over(SparseRows(vstack(matrices, "csr")))
    shape = len(first) + len(second), first.shape[1]
    return LazyRows.over(_Pooled(first, second, shape, np.result_type(first.dtype, second.dtype)))


@dataclass(frozen=True, eq=False)
class _Pooled:
    first: Any
    second: Any
    shape: tuple[int, int]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> Any:
        border = len(self.first)
        if isinstance(index, slice):
            start, stop = (max(end - border, 0) for end in (index.start, index.stop))
            return np.concatenate([to_host(self.first[index]), to_host(self.second[start:stop])])
        rows, is_first = np.empty((len(index), self.shape[1]), self.dtype), index < border
        rows[is_first] = to_host(self.first[index[is_first]])
        rows[~is_first] = to_host(self.second[index[~is_first] - border])
        return rows


class SparseRows:
    """A CSR matrix whose rows are made dense as they are read."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype

    def __getitem__(self, index: Any) -> Any:
        return self.matrix[index].toarray()


class _Forward(NamedTuple):
    """Reads scattered rows of a file in one sweep from front to back, which is what read-ahead expects."""

    array: NDArray[Any]

    def __getitem__(self, index: Any) -> Any:
        order = np.argsort(index)
        rows = np.empty((len(index), *self.array.shape[1:]), self.array.dtype)
        rows[order] = self.array[index[order]]
        return rows


def _finish(dtype: np.dtype, steps: tuple[Transform, ...], holes: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):  # the finiteness check names the row
        chunk = np.require(np.asarray(rows), requirements="A").reshape(len(rows), -1)
        is_narrow = chunk.dtype in NARROW and not cpp.UNAVAILABLE  # NumPy is slow on float16, and lacks bfloat16
        chunk = cpp.extension.widened(chunk) if is_narrow else chunk.astype(dtype, copy=False)
        for function, values in steps:
            chunk = function(chunk) if values is None else function(chunk, values)
    return np.delete(chunk, holes, axis=0) if len(holes) else chunk


def _appended(chunk: NDArray[Any], column: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack([chunk, column])


def _placed(function: Callable[[NDArray[Any]], NDArray[Any]], place: int, _: Report, chunk: NDArray[Any]) -> Parts:
    return {place: function(chunk)}
