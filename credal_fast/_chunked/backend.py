"""The backend protocol for samples that are read a chunk at a time, over any local backend.

Each primitive becomes that backend's primitive on pairs of chunks, and their results are added in a fixed order. The
pairs run here one after another, each on all threads, or as Dask tasks of one thread each. Chunks depend on the shapes
alone, so a result repeats bit for bit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._arrays.narrow import NARROW
from credal_fast._arrays.spans import Report, span_pairs, spans
from credal_fast._backends.protocol import Backend, Groups, GroupSums, Job, RoundsToBytes, Terms
from credal_fast._chunked import graphs, groups, tasks
from credal_fast._chunked.lazy import LazyRows, is_mapped, is_on_dask
from credal_fast._chunked.work import Chunk, Parts, Work, joined, run_here

# A larger file may not stay in the page cache, so its shuffled rows are read in sweeps and not at random.
_CACHED_BYTES = 1 << 30
# Fewer sparse rows fill fewer columns, and so cost less for each pair, until the cost of a task itself takes over.
_SPARSE_ROWS = 128


class _Pair(NamedTuple):
    """`y` is None where a symmetric matrix pairs a chunk with itself."""

    rows: slice
    columns: slice
    x: Chunk
    y: Chunk | None


def over_chunks(local: Backend, requested: str, samples: list[Array]) -> tuple[Backend, list[Array]]:
    """The backend for these samples. Beside a Dask array, the other samples go to the workers too."""
    if LazyRows not in map(type, samples):
        return local, samples
    on_dask = any(map(is_on_dask, samples))
    if on_dask:
        samples = [cast(Array, LazyRows.over(sample)) for sample in samples]
    return cast(Backend, ChunkBackend(local, requested, on_dask)), samples


def run_tasks(
    function: Callable[..., Parts], terms: Terms, arguments: Iterable[tuple[Any, ...]], shares: list[float], job: Job
) -> Parts:
    """The sum of `function(job, terms, *values)` over the arguments, each run where its chunks lie. It must pickle."""
    if isinstance(job.backend, ChunkBackend):
        return job.backend._run(function, terms, arguments, shares, job)

    def task(report: Report, *values: Any) -> Parts:
        return function(job._replace(report=report), terms, *values)

    return run_here((Work(task, values) for values in arguments), shares, job.report)


class ChunkBackend:
    """Arrays that an engine can read as they lie go straight to `local`, as do the primitives not defined here."""

    def __init__(self, local: Backend, requested: str, on_dask: bool) -> None:
        self._local, self._requested, self._on_dask = local, requested, on_dask

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local, name)

    def first_nonfinite_row(self, x: Any, job: Job) -> int:
        if isinstance(x, LazyRows) and not x.on_dask:
            if x.source.dtype.kind in "biu" and not x.steps:
                return -1
            if (matrix := x.sparse) is not None and np.isfinite(matrix.data).all():
                return -1
            if self._on_dask:
                return ChunkBackend(self._local, self._requested, False).first_nonfinite_row(x, job)
        if whole := self._whole(x):
            return self._local.first_nonfinite_row(whole[0], self._job(job))
        chunks = self._spans(x)
        arguments = ((span.start, x.chunk(span)) for span in chunks)
        return min(self._run(tasks.nonfinite_rows, (), arguments, [1] * len(chunks), job), default=-1)

    def gram(self, terms: Terms, x: Any, y: Any, out: Array, job: Job) -> None:
        if whole := self._whole(x, y):
            return self._local.gram(terms, whole[0], whole[1], out, self._job(job))
        assert not self._on_dask

        def arguments(pair: _Pair) -> tuple[Any, ...]:
            mirror = out[pair.columns, pair.rows] if y is None and pair.y is not None else None
            return out[pair.rows, pair.columns], mirror

        self._over_pairs(tasks.gram, terms, self._pairs(terms, x, y), arguments, job)
        return None

    def cross_sum(self, terms: Terms, x: Any, y: Any, wx: Array | None, wy: Array | None, job: Job) -> float:
        if whole := self._whole(x, y):
            return self._local.cross_sum(terms, whole[0], whole[1], wx, wy, self._job(job))
        left, right = _chunks_of(wx), _chunks_of(wy)
        pairs = self._pairs(terms, x, y)
        sums = self._over_pairs(tasks.cross_sum, terms, pairs, lambda p: (left(p.rows), right(p.columns)), job)
        return float(sums[0][0])

    def self_sums(self, terms: Terms, x: Any, w: Array | None, job: Job) -> tuple[float, float]:
        if whole := self._whole(x):
            return self._local.self_sums(terms, whole[0], w, self._job(job))
        weights, pairs = _chunks_of(w), self._pairs(terms, x, None)
        sums = self._over_pairs(tasks.self_sums, terms, pairs, lambda p: (weights(p.rows), weights(p.columns)), job)
        return float(sums[0][0]), float(sums[0][1])

    def byte_sums(self, terms: Terms, x: Any, y: Any, wx: Array | None, wy: Array | None, job: Job) -> Any:
        whole = self._whole(x, y) if hasattr(self._local, "byte_sums") else []
        return cast(RoundsToBytes, self._local).byte_sums(terms, whole[0], whole[1], wx, wy, job) if whole else None

    def self_moments(self, terms: Terms, x: Any, job: Job) -> tuple[Array, float]:
        if whole := self._whole(x):
            return self._local.self_moments(terms, whole[0], self._job(job))
        pairs = self._pairs(terms, x, None)
        sums = self._over_pairs(tasks.moments, terms, pairs, lambda p: (p.rows.start, p.columns.start), job)
        squares = float(sums.pop(tasks.SQUARES)[0])
        return joined(sums), squares

    def product(self, terms: Terms, x: Any, y: Any, v: Array, job: Job) -> Array:
        if whole := self._whole(x, y):
            return self._local.product(terms, whole[0], whole[1], v, self._job(job))
        pairs, factors = self._pairs(terms, x, x if y is None else y), _chunks_of(v)
        if y is None:
            pairs = [pair._replace(y=None) if pair.rows == pair.columns else pair for pair in pairs]
        return joined(self._over_pairs(tasks.product, terms, pairs, lambda p: (factors(p.columns), p.rows.start), job))

    def linear_terms(self, terms: Terms, x: Any, y: Any, x_order: Any, y_order: Any, job: Job) -> Array:
        if whole := self._whole_in_order(x, y, x_order, y_order):
            return self._local.linear_terms(terms, whole[0], whole[1], x_order, y_order, self._job(job))
        return self._paired(terms, x, y, x_order, y_order, None, job)

    def block_sums(self, terms: Terms, x: Any, y: Any, x_order: Any, y_order: Any, size: int, job: Job) -> Array:
        if whole := self._whole_in_order(x, y, x_order, y_order):
            return self._local.block_sums(terms, whole[0], whole[1], x_order, y_order, size, self._job(job))
        return self._paired(terms, x, y, x_order, y_order, size, job)

    def group_sums(
        self, terms: Terms, x: Any, x_groups: Groups, y: Any, y_groups: Groups | None, job: Job, **extras: bool
    ) -> GroupSums:
        if whole := self._whole_in_order(x, y, x_groups.order, y_groups and y_groups.order):
            return self._local.group_sums(terms, whole[0], x_groups, whole[1], y_groups, self._job(job), **extras)
        pairs = self._pairs(terms, x, y)
        left = groups.shares(x_groups, [pair.rows for pair in pairs if pair.columns == pairs[-1].columns])
        columns = [pair.columns for pair in pairs if pair.rows == pairs[0].rows]
        right = left if y_groups is None else groups.shares(y_groups, columns)
        pairs = [pair for pair in pairs if pair.rows.start in left and pair.columns.start in right]
        options: dict[str, Any] = {"symmetric": y is None, **extras}
        task = partial(groups.group_sums, **options)
        sums = self._over_pairs(task, terms, pairs, lambda p: (left[p.rows.start], right[p.columns.start]), job)
        return GroupSums(sums[0], sums[1], sums[2])

    def _paired(self, terms: Terms, x: Any, y: Any, x_order: Any, y_order: Any, size: int | None, job: Job) -> Array:
        unit, x, y = size or 2, LazyRows.over(x), LazyRows.over(y)
        rows = min(sample.chunk_rows(self._on_dask) for sample in (x, y))
        batches = spans(min(len(x), len(y)) // unit * unit, max(1, rows // unit) * unit)

        def arguments() -> Iterator[tuple[Any, ...]]:
            for span in batches:
                chunks = (sample.chunk(span if o is None else o[span]) for sample, o in ((x, x_order), (y, y_order)))
                yield *chunks, size, span.start

        return joined(self._run(tasks.paired, terms, arguments(), [s.stop - s.start for s in batches], job))

    def _whole(self, *samples: Any) -> list[Any]:
        """The samples as arrays for the local backend, or an empty list if any must go a chunk at a time."""
        narrow = NARROW if self._local.name == "cpp" else ()
        arrays = [part.in_place((part.dtype, *narrow)) if isinstance(part, LazyRows) else part for part in samples]
        lazy = [array for array, sample in zip(arrays, samples, strict=True) if isinstance(sample, LazyRows)]
        return [] if any(array is None or self._on_dask for array in lazy) else arrays

    def _whole_in_order(self, x: Any, y: Any, *orders: Any) -> list[Any]:
        whole = self._whole(x, y)
        for array, order in zip(whole, orders, strict=False):
            if order is not None and is_mapped(array) and array.nbytes > _CACHED_BYTES:
                return []
        return whole

    def _job(self, job: Job) -> Job:
        return job._replace(backend=self._local)

    def _spans(self, sample: LazyRows) -> list[slice]:
        return spans(len(sample), sample.chunk_rows(self._on_dask))

    def _pairs(self, terms: Terms, x: Any, y: Any) -> list[_Pair]:
        """Without y, the pairs on and above the diagonal of x against itself. Two sparse samples stay sparse."""
        first, second = LazyRows.over(x), LazyRows.over(x if y is None else y)
        are_sparse = first.sparse is not None and second.sparse is not None
        stay_sparse = are_sparse and all(term.columns is None for term in terms)

        def cut(sample: LazyRows) -> tuple[list[slice], dict[int, Chunk]]:
            if not stay_sparse:
                return (cuts := self._spans(sample)), {span.start: sample.chunk(span) for span in cuts}
            cuts, matrix = spans(len(sample), max(sample.chunk_rows(False), _SPARSE_ROWS)), sample.sparse
            return cuts, {span.start: Chunk(matrix, span, lambda rows: rows) for span in cuts}

        rows, left = cut(first)
        columns, right = (rows, left) if second is first else cut(second)
        return [
            _Pair(top, other, left[top.start], None if y is None and top == other else right[other.start])
            for top, other in span_pairs(rows, None if y is None else columns)
        ]

    def _over_pairs(
        self,
        function: Callable[..., Parts],
        terms: Terms,
        pairs: list[_Pair],
        more: Callable[[_Pair], tuple[Any, ...]],
        job: Job,
    ) -> Parts:
        shares = [
            (rows.stop - rows.start) * (columns.stop - columns.start) / (2 if y is None else 1)
            for rows, columns, _, y in pairs
        ]
        return self._run(function, terms, ((pair.x, pair.y, *more(pair)) for pair in pairs), shares, job)

    def _run(
        self,
        function: Callable[..., Parts],
        terms: Terms,
        arguments: Iterable[tuple[Any, ...]],
        shares: list[float],
        job: Job,
    ) -> Parts:
        threads = job.threads
        if self._on_dask and (threads is None or graphs.current_client() is None):
            threads = 1  # Dask already runs a task on each core
        task = tasks.Task(function, self._requested, job.dtype, threads, terms, job.averaged, job.coarse).run
        works = (Work(task, values) for values in arguments)
        if self._on_dask:
            result = graphs.run_on_dask(works, job.report, job.threads)
        else:
            result = run_here(works, shares, job.report)
        if not all(np.isfinite(part).all() for part in result.values()):
            raise ValueError("the result overflows float64; rescale the data")
        return result


def _chunks_of(values: Array | None) -> Callable[[slice], Chunk | None]:
    """Spans of the weights or of a factor as chunks, so that a graph holds each once."""
    made: dict[int, Chunk] = {}
    return lambda span: None if values is None else made.setdefault(span.start, Chunk(values, span, np.asarray))
