"""Compilation on first use, with a disk cache where one can be had."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from credal_fast._arrays.convert import Array

F = TypeVar("F", bound=Callable[..., Any])

_compiling = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the compiler in the middle of another thread's work
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


def compiled(*, reorder_sums: bool = False) -> Callable[[F], F]:
    """A loop that runs without the GIL. The types of all its arguments must follow from the dtype of the first.

    With `reorder_sums`, the compiler may split a sum over the lanes of a vector. It fixes that order once.
    """
    options = {"nogil": True, "fastmath": {"contract", "reassoc"} if reorder_sums else {"contract"}}

    def decorate(function: F) -> F:
        variants: dict[np.dtype, Any] = {}

        def call(*arguments: Any) -> Any:
            dtype = arguments[0].dtype
            if dtype not in variants:
                with _compiling:
                    if dtype not in variants:
                        variants[dtype] = _compile(function, tuple(map(numba.typeof, arguments)), options)
            return variants[dtype](*arguments)

        return cast(F, call)

    return decorate


def subroutine(function: F) -> F:
    """A function that compiled loops call. It must be in their file, the only one whose changes renew their cache."""
    return cast(F, numba.njit(fastmath={"contract"})(function))


def read_only(array: Array, dtype: np.dtype) -> Array:
    """A caller's array, contiguous. Numba would compile once for arrays that can be written, and again for others."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _compile(function: Callable[..., Any], signature: tuple[Any, ...], options: dict[str, Any]) -> Any:
    try:
        return numba.njit([signature], cache=True, **options)(function)
    except Exception:  # no writable folder, a full disk or a damaged file; any other error comes again below
        return numba.njit([signature], **options)(function)
