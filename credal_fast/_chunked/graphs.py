"""Dask arrays as sources of chunks, and work on chunks as a Dask graph. Dask is imported only once a user has."""

from __future__ import annotations

import importlib
import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credal_fast._arrays.spans import Report
from credal_fast._chunked.work import Chunk, Parts, Work, added

# A pair of chunks should take far longer than the millisecond that a task costs the scheduler. With at most 64 chunks
# a sample, a Gram matrix is at most 4,096 tasks, unless the chunks would then outgrow a worker's memory.
FEWEST_ROWS = 16_384
_MOST_CHUNKS = 64
_MOST_BYTES = 1 << 28
_FAN_IN = 8


def task_rows(rows: int, row_bytes: int) -> int:
    """From the shape alone, so that neither the array's own chunks nor the cluster change the order of a sum."""
    chunks = max(min(math.ceil(rows / FEWEST_ROWS), _MOST_CHUNKS), math.ceil(rows * row_bytes / _MOST_BYTES))
    return math.ceil(rows / chunks)


class DaskSource:
    """A Dask array, rechunked into blocks of whole rows."""

    def __init__(self, array: Any, name: str, itemsize: int) -> None:
        if type(array._meta) not in (np.ndarray, np.memmap):
            raise TypeError(f"the chunks of {name} must be NumPy arrays, got {type(array._meta).__name__}")
        if any(map(math.isnan, array.shape)):
            array = array.copy().compute_chunk_sizes()  # which works in place
        self.shape, self.dtype = tuple(map(int, array.shape)), array.dtype
        if not self.shape:
            raise ValueError(f"{name} must have one row per observation, got a scalar")
        if 0 in self.shape:
            raise ValueError(f"{name} is empty: its shape is {self.shape}")
        self.size = task_rows(self.shape[0], math.prod(self.shape[1:]) * itemsize)
        blocks = array.rechunk((self.size, *self.shape[1:]), method="tasks").to_delayed().ravel()
        self.keys, self.tasks = [block.key for block in blocks], dict(blocks[0].__dask_graph__())

    def __getitem__(self, index: slice | NDArray[Any]) -> NDArray[Any]:
        graph = Graph()
        rows: NDArray[Any] = graph.compute(graph.rows(self, index))
        return rows


class Graph:
    def __init__(self) -> None:
        self._spec = importlib.import_module("dask.task_spec")
        self._token = os.urandom(16).hex()
        self._tasks: dict[Any, Any] = {}
        self._sources: set[DaskSource] = set()
        self._chunks: dict[int, tuple[Chunk, Any]] = {}

    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        key = (f"credal_fast_{name}-{self._token}", len(self._tasks))
        self._tasks[key] = self._spec.Task(key, function, *arguments)
        return self._spec.TaskRef(key)

    def chunk(self, chunk: Chunk) -> Any:
        """Rows that the client holds travel in the graph: unlike scattered ones, they outlive a worker."""
        if id(chunk) not in self._chunks:
            if isinstance(chunk.source, DaskSource):
                task = self.add("chunk", chunk.finish, self.rows(chunk.source, chunk.rows))
            else:
                task = self.add("chunk", np.asarray, chunk.read())
            self._chunks[id(chunk)] = chunk, task
        return self._chunks[id(chunk)][1]

    def rows(self, source: DaskSource, index: slice | NDArray[Any]) -> Any:
        """Each block gives up its rows where it lies, so only those travel."""
        if source not in self._sources:
            self._sources.add(source)
            self._tasks.update(source.tasks)
        size, order = source.size, None
        picks: dict[int, slice | NDArray[Any]]
        if isinstance(index, slice):
            blocks = range(index.start // size, (index.stop - 1) // size + 1)
            picks = {block: slice(max(index.start - block * size, 0), index.stop - block * size) for block in blocks}
        else:
            order = np.argsort(index).astype(np.int32)
            groups = np.split(index[order], np.searchsorted(index[order], np.arange(size, source.shape[0], size)))
            picks = {block: (group % size).astype(np.int32) for block, group in enumerate(groups) if len(group)}
        pieces = []
        for block, pick in picks.items():
            shape = (min(size, source.shape[0] - block * size), *source.shape[1:])
            pieces.append(self.add("take", _take, self._spec.TaskRef(source.keys[block]), shape, pick))
        return pieces[0] if len(pieces) == 1 and order is None else self.add("rows", _assemble, order, *pieces)

    def compute(
        self, result: Any, milestones: Iterable[Any] = (), report: Report = None, threads: int | None = None
    ) -> Any:
        """On the scheduler in force. `threads` limits a local one. Progress is the share of the milestones reached."""
        dask = importlib.import_module("dask")
        marks = [self.add("progress", _nothing, milestone).key for milestone in milestones] if report else []
        keys, client = [result.key, *marks], current_client()
        tasks, _ = importlib.import_module("dask.optimization").cull(self._tasks, keys)
        pending = set(marks)

        def reached(key: Any, *_: Any) -> None:
            if report and key in pending:
                pending.remove(key)
                report(1 - len(pending) / len(marks))

        if client is None:
            get = dask.base.get_scheduler() or importlib.import_module("dask.threaded").get
            with importlib.import_module("dask.callbacks").Callback(posttask=reached):
                return get(tasks, keys, **({"num_workers": threads} if threads else {}))[0]
        # The row numbers of a shuffle make a large graph on purpose.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            futures = client.get(tasks, keys, sync=False)
        try:
            for future in sys.modules["distributed"].as_completed(futures, loop=client.loop):
                if future.status == "error":
                    future.result()
                reached(future.key)
            return futures[0].result()
        except BaseException:  # a traceback keeps the futures alive, and the cluster would work on
            client.cancel(futures)
            raise


def current_client() -> Any:
    """The `distributed.Client` that `compute()` would use, or None."""
    owner = getattr(importlib.import_module("dask.base").get_scheduler(), "__self__", None)
    return owner if isinstance(owner, getattr(sys.modules.get("distributed"), "Client", ())) else None


def run_on_dask(works: Iterable[Work], report: Report, threads: int | None = None) -> Parts:
    """A task for each piece of work, and a tree that adds their results in the order given."""
    graph = Graph()
    level = [
        graph.add("work", function, None, *(graph.chunk(a) if isinstance(a, Chunk) else a for a in arguments))
        for function, arguments in works
    ]
    milestones = level
    while len(level) > 1:
        level = [graph.add("sum", added, *level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
        milestones = level if len(level) >= 100 else milestones  # a mark for each percent is enough
    total: Parts = graph.compute(level[0], milestones, report, threads)
    return total


def _take(block: Any, shape: tuple[int, ...], pick: slice | NDArray[Any]) -> Any:
    if block.shape != shape:
        raise ValueError(f"a Dask array's chunks have other shapes than it declares: {block.shape} for {shape}")
    return block[pick]


def _assemble(order: NDArray[Any] | None, *pieces: NDArray[Any]) -> NDArray[Any]:
    rows = np.concatenate(pieces)
    if order is not None:
        rows[order] = rows.copy()
    return rows


def _nothing(_: object) -> None:
    return None
