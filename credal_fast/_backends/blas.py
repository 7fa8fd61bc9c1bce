"""Keeps the BLAS on one thread while a task runs.

Our own threads already fill the cores, an idle BLAS thread spins, and a product that the BLAS splits over threads may
round differently. Its thread count belongs to the whole process, so the first task to start saves it, and the last one
to end restores it.
"""

from __future__ import annotations

import os
import sys
import threading
from contextlib import ContextDecorator

from threadpoolctl import ThreadpoolController


class _SerialBlas(ContextDecorator):
    def __init__(self) -> None:
        self._find_libraries()
        self._lock, self._tasks = threading.Lock(), 0
        self._saved: list[int] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._forked
            )

    def usual_threads(self) -> list[int]:
        """The thread count of each BLAS library, as it is outside our tasks."""
        with self._lock:
            return self._saved if self._tasks else self._get()

    def __enter__(self) -> None:
        with self._lock:
            if not self._tasks and self._has_scipy != ("scipy.linalg" in sys.modules):
                self._find_libraries()
            self._saved = self._saved if self._tasks else self._get()
            self._tasks += 1
            self._set([1] * len(self._saved))  # for each task, since a BLAS on OpenMP has a count for each thread

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                self._set(self._saved)

    def _find_libraries(self) -> None:
        self._has_scipy = "scipy.linalg" in sys.modules  # which may bring a BLAS of its own
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def _forked(self) -> None:
        """The threads that ran tasks are gone."""
        self._lock.release()
        if self._tasks:
            self._tasks = 0
            self._set(self._saved)

    def _get(self) -> list[int]:
        return [library.num_threads or 1 for library in self._libraries]

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            # From threadpoolctl 3.8 on, OpenBLAS obeys only the first thread that set its count, until that is cleared.
            clear = getattr(library, "clear_controlling_thread", lambda force: None)
            clear(force=True)
            library.set_num_threads(count)
            clear(force=True)


BLAS = _SerialBlas()
"""A context, and a decorator."""
