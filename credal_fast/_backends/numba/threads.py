"""Tasks on threads, with their results merged in order.

Threads live for one call. A fork therefore inherits no pool, and concurrent callers share nothing. The calling thread
only waits and reports, so it answers Ctrl-C at once, however long a task takes.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import numpy as np

from credal_fast._backends.numba.memory import Buffer
from credal_fast._backends.numba.thread_count import default_threads
from credal_fast._backends.protocol import Job

Task = TypeVar("Task")
Result = TypeVar("Result")

_REPORT_SECONDS = 0.05
_WAITING_RESULTS_PER_THREAD = 4
_NEVER = Buffer(np.zeros(1, np.int64))


def run_tasks(
    tasks: Iterable[Task],
    count: int,
    new_worker: Callable[[Buffer], Callable[[Task], Result]],
    merge: Callable[[Task, Result], None],
    job: Job,
    brief: bool = False,
) -> None:
    """Run `count` tasks. `merge` sees their results one by one, in order. A `brief` job stays on the calling thread.

    `new_worker` is called once for each thread, with a flag that is set when results are no longer wanted.
    """
    if brief:
        worker = new_worker(_NEVER)
        for task in tasks:
            merge(task, worker(task))
        return
    threads = min(job.threads or default_threads(), count)
    queue = _Queue(tasks, count, merge, threads * _WAITING_RESULTS_PER_THREAD)

    def report() -> None:
        if job.report is not None:
            job.report(queue.merged / count)

    def assist(worker: Callable[[Task], Result]) -> None:
        try:
            while queue.run_next(worker):
                pass
        except BaseException as error:
            queue.stop(error)

    helpers: list[threading.Thread] = []
    try:
        for _ in range(threads):
            worker = new_worker(queue.cancelled)
            helper = threading.Thread(target=assist, args=(worker,), name="credal_fast")
            try:
                helper.start()
            except RuntimeError:  # the system has no more threads to give; the result is the same with fewer, or none
                while not helpers and queue.run_next(worker):
                    report()
                break
            helpers.append(helper)
        while not queue.over.wait(_REPORT_SECONDS):
            report()
    finally:
        queue.stop()
        for helper in helpers:
            helper.join()
    if queue.error is not None:
        raise queue.error
    report()


class _Queue(Generic[Task, Result]):
    """Hands out tasks, but never more than `window` ahead of the first that is unfinished."""

    def __init__(self, tasks: Iterable[Task], count: int, merge: Callable[[Task, Result], None], window: int) -> None:
        self._tasks, self._count, self._merge, self._window = iter(tasks), count, merge, window
        self._changed = threading.Condition()
        self._finished: dict[int, tuple[Task, Result]] = {}
        self._taken = 0
        self.merged = 0
        self.error: BaseException | None = None
        self.over = threading.Event()
        self.cancelled = Buffer(np.zeros(1, np.int64))

    def run_next(self, worker: Callable[[Task], Result]) -> bool:
        """Returns whether there was a task to run."""
        with self._changed:
            self._changed.wait_for(lambda: self.over.is_set() or self._taken - self.merged < self._window)
            if self.over.is_set() or self._taken == self._count:
                return False
            index, task = self._taken, next(self._tasks)
            self._taken += 1
        result = worker(task)
        with self._changed:
            self._finished[index] = task, result
            while self.merged in self._finished and not self.over.is_set():
                self._merge(*self._finished.pop(self.merged))
                self.merged += 1
            if self.merged == self._count:
                self.over.set()
            self._changed.notify_all()
        return True

    def stop(self, error: BaseException | None = None) -> None:
        with self._changed:
            self.error = self.error or error
            self.over.set()  # first, so that no task that the flag cuts short is merged
            self.cancelled.array[0] = 1
            self._changed.notify_all()
