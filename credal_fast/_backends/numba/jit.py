"""Compilation on first use, with a disk cache where one can be had."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing and holds no arrays, so it needs no reference counts.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the compiler in the middle of another thread's work
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


def compiled(function: F) -> F:
    """A function that only compiled code calls."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class Entry:
    """A compiled function that Python calls, and that runs without the GIL.

    The types of its arguments must depend on `variant` alone: they are looked at once, and not on later calls.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._variants: dict[object, Callable[..., Any]] = {}
        self.dispatchers: list[Any] = []  # they own the machine code
        # Numba renews a cache when the function's own file changes, but not when a callee's does.
        function.__qualname__ += f"_{_source_digest()}"

    def has(self, variant: object) -> bool:
        return variant in self._variants

    def __call__(self, variant: object, *arguments: Any) -> Any:
        if variant not in self._variants:
            with _compiling:
                if variant not in self._variants:
                    self._variants[variant] = self._compile(tuple(map(numba.typeof, arguments)))
        return self._variants[variant](*arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        try:
            dispatcher = numba.njit([signature], cache=True, nogil=True, **_OPTIONS)(self._function)
        except Exception:  # no writable folder, a full disk or a damaged file; any other error comes again below
            dispatcher = numba.njit([signature], nogil=True, **_OPTIONS)(self._function)
        self.dispatchers.append(dispatcher)
        return dispatcher.get_overload(signature)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
