"""The memory that a large permutation test takes beyond its input: python -m bench.permutation_memory"""

from __future__ import annotations

import credal_fast as cf
from bench.baselines import samples
from bench.sweep import memory

NAME = "Memory of a permutation test, 50,000 vs 50,000"
ROWS, WIDTH, PERMUTATIONS, THREADS = 50_000, 16, 199, 2
LIMIT_BYTES = 200e6


def table_row() -> str:
    """Call it in a new process, where no earlier call has left buffers. The bandwidth's fit is included."""
    x, y, _ = samples(ROWS, WIDTH)
    peak = memory.watch()
    result = cf.mmd_test(x, y, permutations=PERMUTATIONS, seed=0, threads=THREADS, progress=False, backend="cpp")
    used = peak()
    expected = cf.mmd2(x, y, kernel=result.kernel, threads=THREADS, progress=False)
    if not abs(result.statistic - expected) <= 1e-6:
        raise AssertionError(f"the statistic is {result.statistic}, but the MMD² is {expected}")
    if used is None:
        return f"| {NAME} | not measurable here | | | |"
    verdict = "" if used < LIMIT_BYTES else " (missed)"
    return f"| {NAME} | {used / 1e6:.0f} MB | | | under {LIMIT_BYTES / 1e6:.0f} MB{verdict} |"


if __name__ == "__main__":
    print(table_row())
