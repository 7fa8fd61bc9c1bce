"""Work on threads, with its results merged in order.

A pool lives for one call. A fork therefore inherits none, and concurrent callers share none. The calling thread only
merges and reports, so it answers Ctrl-C at once.
"""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.blas import BLAS
from credal_fast._backends.numba.thread_count import default_threads
from credal_fast._backends.protocol import Job

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASK_NANOSECONDS = 4e6  # enough to hide the cost of handing a task to a thread
_ITEM_NANOSECONDS = 3e4  # the Python around each item
_REPORT_SECONDS = 0.05
_TASKS_AHEAD = 3  # for each thread; this bounds the results that wait to be merged
_MOST_THREADS = 64  # OpenBLAS has buffers for a limited number of callers
_CACHE_LINE = 64

_current = threading.local()


class Workspace(threading.local):
    """Arrays that each thread reuses from tile to tile, since fresh memory costs more than a pass over it."""

    def __init__(self) -> None:
        self._memory: dict[str, Array] = {}

    def array(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if name not in self._memory or len(self._memory[name]) < size:
            memory = np.empty(size + _CACHE_LINE, np.uint8)
            self._memory[name] = memory[-memory.ctypes.data % _CACHE_LINE :]
        return np.ndarray(shape, dtype, self._memory[name])

    def copy(self, name: str, values: Array, dtype: np.dtype) -> Array:
        copy = self.array(name, values.shape, dtype)
        copy[...] = values
        return copy


def stop_if_cancelled() -> None:
    """Ends a task whose result is no longer wanted."""
    if hasattr(_current, "cancelled") and _current.cancelled.is_set():
        raise CancelledError


def run_in_order(
    work: Callable[[Item], Result],
    merge: Callable[[Item, Result], None],
    items: Iterable[Item],
    count: int,
    nanoseconds: float,
    job: Job,
) -> None:
    """`merge(item, work(item))` for `count` items that take about this long each. Only `work` runs on other threads.

    Neither warns of an overflow: the caller checks its result.
    """
    threads = min(job.threads or default_threads(), _MOST_THREADS)
    size, rest = math.ceil(_TASK_NANOSECONDS / (nanoseconds + _ITEM_NANOSECONDS)), iter(items)
    batches = iter(lambda: list(itertools.islice(rest, size)), [])

    def task(batch: list[Item]) -> list[tuple[Item, Result]]:
        with BLAS, np.errstate(all="ignore"):
            return [(item, work(item)) for item in batch]

    def merge_all(results: list[tuple[Item, Result]]) -> int:
        with np.errstate(all="ignore"):
            for item, result in results:
                merge(item, result)
        return len(results)

    if count * nanoseconds <= _TASK_NANOSECONDS and count <= size:
        merge_all(task(list(rest)))
        return

    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, "credal_fast", setattr, (_current, "cancelled", cancelled))

    def start(batch: list[Item]) -> Future[list[tuple[Item, Result]]]:
        try:
            return pool.submit(task, batch)
        except RuntimeError:  # the system has no more threads to give, or Python is exiting
            done: Future[list[tuple[Item, Result]]] = Future()
            done.set_result(task(batch))
            return done

    try:
        running = deque(map(start, itertools.islice(batches, threads * _TASKS_AHEAD)))
        merged, reported = 0, time.monotonic()
        while running:
            if wait([running[0]], _REPORT_SECONDS).done:
                merged += merge_all(running.popleft().result())
                running.extend(map(start, itertools.islice(batches, 1)))
            if job.report is not None and (not running or time.monotonic() - reported >= _REPORT_SECONDS):
                job.report(merged / count)
                reported = time.monotonic()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
