"""The exact median of the positive distances, in bounded memory.

Positive floats are ordered as their bit patterns are. While too many distances could still be the median, a pass over
all pairs counts them by their next 16 bits; the last pass collects those that are left.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.numba.boxes import SHORTEST_TASK, Box, Grid
from credal_fast._backends.numba.memory import Buffer, Matrix
from credal_fast._backends.numba.plan import plan_distance
from credal_fast._backends.numba.reductions import STORE, Sink
from credal_fast._backends.numba.threads import run_tasks
from credal_fast._backends.numba.vector_loops import TILE
from credal_fast._backends.numba.walks import Walker
from credal_fast._backends.protocol import Job, Metric

Summary = TypeVar("Summary")

MOST_COLLECTED = 1 << 20
_DIGIT_BITS = 16
_BOX_SIDE = 4 * TILE
_SUMMARY_COST = 256


def median_distance(metric: Metric, x: Array, job: Job) -> float:
    """May be infinite."""
    # The median's bit pattern is in [low, low + 2**bits), as `inside` distances are; `below` positive ones are less.
    low, bits, below = 0, 63, 0
    inside = len(x) * (len(x) - 1) // 2
    positive = None
    while inside > MOST_COLLECTED and bits:
        this_job, job = job.split(1, 1)
        shift = max(bits - _DIGIT_BITS, 0)
        counts = _count_digits(metric, x, low, bits, shift, this_job)
        positive = positive or int(counts.sum())
        if not positive:
            return 0.0
        lower, upper = map(int, np.searchsorted(counts.cumsum(), _middle_ranks(positive, below), side="right"))
        if lower != upper:
            return _mean(*_neighbours(metric, x, low, bits, low + (upper << shift), job))
        low, bits = low + (lower << shift), shift
        below, inside = below + int(counts[:lower].sum()), int(counts[lower])
    if not bits:
        return _mean(low, low)
    parts: list[Array] = []
    _scan(metric, x, low, bits, lambda keys: keys, parts.append, job)
    keys = np.concatenate(parts)
    if not len(keys):
        return 0.0
    ranks = _middle_ranks(positive or len(keys), below)
    keys.partition(ranks)
    return _mean(*keys[ranks])


def _middle_ranks(count: int, below: int) -> list[int]:
    return [(count - 1) // 2 - below, count // 2 - below]


def _mean(*keys: int) -> float:
    lower, upper = map(float, np.array(keys, np.int64).view(FLOAT64))
    return (lower + upper) / 2 if upper < 1e300 else lower / 2 + upper / 2


def _count_digits(metric: Metric, x: Array, low: int, bits: int, shift: int, job: Job) -> Array:
    counts = np.zeros(1 << (bits - shift), np.int64)

    def add(part: Array) -> None:
        counts[: len(part)] += part

    _scan(metric, x, low, bits, lambda keys: np.bincount((keys - low) >> shift), add, job)
    return counts


def _neighbours(metric: Metric, x: Array, low: int, bits: int, boundary: int, job: Job) -> tuple[int, int]:
    """The largest bit pattern below the boundary, and the smallest from it on."""
    nearest = [0, np.iinfo(np.int64).max]

    def summarise(keys: Array) -> tuple[int, int]:
        return keys.max(where=keys < boundary, initial=0), keys.min(where=keys >= boundary, initial=nearest[1])

    def merge(part: tuple[int, int]) -> None:
        nearest[:] = max(nearest[0], part[0]), min(nearest[1], part[1])

    _scan(metric, x, low, bits, summarise, merge, job)
    return nearest[0], nearest[1]


def _scan(
    metric: Metric,
    x: Array,
    low: int,
    bits: int,
    summarise: Callable[[Array], Summary],
    merge: Callable[[Summary], None],
    job: Job,
) -> None:
    """Summarise, box by box, the bit patterns of the positive distances that lie in [low, low + 2**bits)."""
    plan = plan_distance(metric, x.shape[1])
    grid = Grid(len(x), len(x), True, plan.cost + _SUMMARY_COST, _BOX_SIDE, _BOX_SIDE)

    def new_worker(cancelled: Buffer) -> Callable[[Box], Summary]:
        walker = Walker(plan, Matrix.of(x), Matrix.of(x), False, len(x), cancelled)

        def work(box: Box) -> Summary:
            distances = np.empty((box.bottom - box.top, box.right - box.left))
            out = Matrix.of(distances)
            origin = out.address - box.top * out.row_stride - box.left * out.column_stride
            walker.reduce(Sink(STORE, out._replace(address=origin)), box)
            if box.bottom > box.left:
                distances = np.triu(distances, box.top - box.left + 1)
            keys = distances.view(np.int64).ravel()
            return summarise(keys[(keys >= max(low, 1)) & (keys <= low + (1 << bits) - 1)])

        return work

    run_tasks(grid, len(grid), new_worker, lambda box, summary: merge(summary), job, grid.work <= SHORTEST_TASK)
