"""Lets threadpoolctl see and limit the C++ engine's pool."""

from __future__ import annotations

from typing import Any

import threadpoolctl


def register(extension: Any) -> None:
    """Call this on import: `threadpool_limits` only touches what is registered when it is entered."""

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
