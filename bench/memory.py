"""How far this process's resident memory rises during a call."""

from __future__ import annotations

import ctypes
import gc
import re
import sys
from collections.abc import Callable
from pathlib import Path

# Below this, the allocator's granularity would decide a ratio.
_SMALLEST_BYTES = 1e6


def watch() -> Callable[[], int | None]:
    """A function that gives the peak since now, in bytes above the present level, or None if the system cannot tell."""
    gc.collect()
    if sys.platform == "darwin":
        import resource

        # This mark cannot be reset, so what imports and compilation have freed may hide a few megabytes.
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    if sys.platform != "linux":
        return lambda: None
    # glibc keeps freed pages resident, where a call could use them unseen.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # sets the high-water mark to the present level
    except OSError:
        return lambda: None
    before = _high_water_mark()
    return lambda: max(0, _high_water_mark() - before)


def growth(small: int, large: int) -> float:
    """The ratio of two peaks."""
    return max(large, _SMALLEST_BYTES) / max(small, _SMALLEST_BYTES)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
