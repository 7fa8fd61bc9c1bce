"""Lets threadpoolctl see and limit the C++ engine's pool.

`threadpool_limits` only touches controllers that are registered when it is entered, which may be before our first
computation. Importing threadpoolctl with the package would slow every import, so the controller is registered at the
moment someone else imports it.
"""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def register_when_imported(extension: Any) -> None:
    if sys.modules.get("threadpoolctl") is not None:
        _register(sys.modules["threadpoolctl"], extension)
    else:
        sys.meta_path.insert(0, _ImportWatcher(extension))


def _register(threadpoolctl: Any, extension: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # older than 3.2
        return

    class CredalFastController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "credal_fast"
        internal_api = "credal_fast"
        filename_prefixes = ("_credal_fast_cpu",)

        def get_num_threads(self) -> int:
            return int(extension.default_threads())

        def set_num_threads(self, num_threads: int) -> None:
            # threadpoolctl restores by setting what it read. Storing that would pin the count, so that it no longer
            # followed the affinity.
            extension.set_default_threads(0)
            if num_threads != extension.default_threads():
                extension.set_default_threads(num_threads)

        def get_version(self) -> str:
            return str(extension.version)

    threadpoolctl.register(CredalFastController)


class _ImportWatcher:
    """A finder that leaves the search to the others, and registers the controller after threadpoolctl has run."""

    def __init__(self, extension: Any) -> None:
        self._extension = extension
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "threadpoolctl" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        loader = spec.loader
        execute = loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # an archive's loader serves other modules too
                _register(module, self._extension)

        loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
