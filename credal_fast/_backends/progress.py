"""Where the progress of a call goes: a bar on a terminal, a callback, or nowhere."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

Progress: TypeAlias = Callable[[float], object] | bool | None

BAR_DELAY_SECONDS = 2.0


class Meter:
    """Passes on a fraction that never falls, and ends on 1 if the call succeeds."""

    def __init__(self, callback: Callable[[float], object] | None) -> None:
        self._callback = callback
        self._started = time.monotonic()
        self._fraction = 0.0
        self._bar: Any = None

    def report(self, fraction: float) -> None:
        self._fraction = min(1.0, max(self._fraction, fraction))
        if self._callback is not None:
            self._callback(self._fraction)
        elif self._bar is not None:
            self._bar.update(self._fraction - self._bar.n)
        elif time.monotonic() - self._started >= BAR_DELAY_SECONDS:
            from tqdm import tqdm

            layout = "credal_fast {percentage:3.0f}%|{bar}| {remaining} left"
            self._bar = tqdm(total=1.0, initial=self._fraction, bar_format=layout, leave=False, file=sys.stderr)

    def close(self, succeeded: bool) -> None:
        if self._bar is not None:
            self._bar.close()
        elif succeeded and self._callback is not None:
            self._callback(1.0)


def open_meter(progress: Progress) -> Meter | None:
    if progress is None:
        try:
            progress = sys.stderr.isatty()
        except (AttributeError, ValueError):  # no stderr, or a closed one
            progress = False
    if progress is False:
        return None
    if progress is True:
        return Meter(None)
    if not callable(progress):
        raise TypeError(f"progress must be None, True, False or a function of one fraction, got {progress!r}")
    return Meter(progress)
