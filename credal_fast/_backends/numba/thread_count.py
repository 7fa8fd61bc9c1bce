"""How many threads to use when the caller does not say."""

from __future__ import annotations

import math
import os
import re
from functools import cache
from pathlib import Path

from credal_fast._backends import cpp
from credal_fast._backends.blas import BLAS

_MOST_THREADS = 1024
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "OMP_NUM_THREADS")


def default_threads() -> int:
    if cpp.extension is not None:
        return int(cpp.extension.default_threads())
    chosen = os.environ.get("CREDAL_FAST_NUM_THREADS")
    if chosen and not re.fullmatch(r"\s*\+?0*[1-9][0-9]*", chosen):
        raise ValueError(f'CREDAL_FAST_NUM_THREADS must be a positive integer, got "{chosen}"')
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    available = min(cores, _own_quota() or cores)
    asked = int(chosen) if chosen else min(_from_environment("OMP_NUM_THREADS") or cores, available)
    return min(asked, _threadpoolctl_limit(cores) or asked, _MOST_THREADS)


def cgroup_quota(membership: Path, root: Path) -> int | None:
    """The tightest CPU quota, rounded up, on the control groups listed in `membership` and on their ancestors."""
    quotas = []
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # version 1, version 2
        relative = Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            words = " ".join(_read(root / controllers / folder / name) for name in names).split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


@cache
def _own_quota() -> int | None:
    return cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _from_environment(name: str) -> int | None:
    first = os.environ.get(name, "").split(",")[0].strip()  # OpenMP allows a list, one entry per level of nesting
    return int(first) or None if first.isdecimal() else None


def _threadpoolctl_limit(cores: int) -> int | None:
    """threadpoolctl only controls shared libraries, and this backend is none: read the limit it has put on the BLAS."""
    limit = min(BLAS.usual_threads(), default=cores)
    is_own_default = limit >= cores or any(limit == _from_environment(name) for name in _BLAS_VARIABLES)
    return None if is_own_default else limit
