"""Tasks on threads, with their results merged in order.

Threads live for one call. A fork therefore inherits no pool, and concurrent callers share nothing.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from credal_fast._backends.numba.thread_count import default_threads
from credal_fast._backends.protocol import Job

Task = TypeVar("Task")
Result = TypeVar("Result")

_REPORT_SECONDS = 0.05
_WAITING_RESULTS_PER_THREAD = 4


def run_tasks(
    tasks: Iterable[Task],
    count: int,
    new_worker: Callable[[], Callable[[Task], Result]],
    merge: Callable[[Task, Result], None],
    job: Job,
) -> None:
    """Run `count` tasks. Each thread calls `new_worker` once; `merge` sees the results one by one, in order."""
    if count == 1:
        for task in tasks:
            merge(task, new_worker()(task))
        return
    threads = min(job.threads or default_threads(), count)
    queue = _Queue(tasks, merge, threads * _WAITING_RESULTS_PER_THREAD)
    reported = -_REPORT_SECONDS

    def report() -> None:
        nonlocal reported
        if job.report is not None and time.monotonic() - reported >= _REPORT_SECONDS:
            job.report(queue.merged / count)
            reported = time.monotonic()

    def assist() -> None:
        try:
            queue.work(new_worker(), lambda: None)
        except BaseException as error:
            queue.stop(error)

    helpers = []
    try:
        for _ in range(threads - 1):
            helper = threading.Thread(target=assist, name="credal_fast")
            try:
                helper.start()
            except RuntimeError:  # the system has no more threads to give; the result is the same with fewer
                break
            helpers.append(helper)
        queue.work(new_worker(), report)
    finally:
        queue.stop()
        for helper in helpers:
            helper.join()
    if queue.error is not None:
        raise queue.error


class _Queue(Generic[Task, Result]):
    """Hands out tasks, but never more than `window` ahead of the first that is unfinished."""

    def __init__(self, tasks: Iterable[Task], merge: Callable[[Task, Result], None], window: int) -> None:
        self._tasks, self._merge, self._window = iter(tasks), merge, window
        self._changed = threading.Condition()
        self._finished: dict[int, tuple[Task, Result]] = {}
        self._taken = 0
        self._stopped = False
        self.merged = 0
        self.error: BaseException | None = None

    def work(self, worker: Callable[[Task], Result], between_tasks: Callable[[], None]) -> None:
        while True:
            with self._changed:
                if self._stopped:
                    return
                index = self._taken
                if index - self.merged >= self._window:
                    self._changed.wait(_REPORT_SECONDS)
                    task = None
                elif (task := next(self._tasks, None)) is None:
                    return
                else:
                    self._taken += 1
            if task is not None:
                self._finish(index, task, worker(task))
            between_tasks()

    def stop(self, error: BaseException | None = None) -> None:
        """No task starts after this. Those under way are still merged."""
        self._stopped = True
        with self._changed:
            self.error = self.error or error
            self._changed.notify_all()

    def _finish(self, index: int, task: Task, result: Result) -> None:
        with self._changed:
            self._finished[index] = task, result
            while self.merged in self._finished:
                self._merge(*self._finished.pop(self.merged))
                self.merged += 1
            self._changed.notify_all()
