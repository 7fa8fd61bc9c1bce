"""The package's warning classes, and a way to attribute a warning to the user's line."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep
_COLLECTED: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class CredalWarning(UserWarning):
    """The result is computed as asked, but may not mean what you expect."""

    __module__ = "credal_fast"


class FallbackWarning(CredalWarning):
    """A slower code path is in use because a faster one is unavailable."""

    __module__ = "credal_fast"


@contextmanager
def collected() -> Iterator[list[str]]:
    """For a result that holds its warnings: within the block, this thread's also go to the list."""
    notes: list[str] = []
    token = _COLLECTED.set(notes)
    try:
        yield notes
    finally:
        _COLLECTED.reset(token)


def warn(message: str, category: type[Warning] = CredalWarning) -> None:
    """Warn at the first frame outside this package."""
    if (notes := _COLLECTED.get()) is not None and category is CredalWarning:
        notes += [] if message in notes else [message]
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
