"""The backend protocol on the Numba engine."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.cuda.groups import group_sums
from credal_fast._backends.numba import gradient, median, pairs, rows
from credal_fast._backends.numba.boxes import task_size
from credal_fast._backends.numba.label_sums import label_sums
from credal_fast._backends.numba.memory import Buffer, Matrix
from credal_fast._backends.numba.plan import Plan, plan_kernel
from credal_fast._backends.numba.random_labels import random_labels
from credal_fast._backends.numba.reductions import MOMENTS, PRODUCT, STORE, SUM, Sink
from credal_fast._backends.numba.threads import run_tasks
from credal_fast._backends.numba.walks import MOST_PRODUCT_COLUMNS, walk, walk_product
from credal_fast._backends.protocol import Gradient, Groups, GroupSums, Job, LabelSums, Metric, Terms
from credal_fast._backends.shuffle import Shuffle

Values = TypeVar("Values", Array, float)

# A term has four pairs, and scalar code is about 16 times slower than a tile.
_LINEAR_TERM_COST = 4 * 16


class NumbaPacked:
    """Keeps the plan only: the engine packs y strip by strip, around centres of its own choice."""

    def __init__(self, terms: Terms, y: Array, job: Job) -> None:
        self._plan, self._y = _plan(terms, y, job), y

    def cross_sum(self, x: Array, job: Job) -> float:
        return _cross_sum(self._plan, x, self._y, None, None, job)

    def product(self, x: Array, v: Array, job: Job) -> Array:
        return _product(self._plan, x, self._y, v, job)


class NumbaBackend:
    name = "numba"

    def __init__(self) -> None:
        if numba.config.DISABLE_JIT:
            raise RuntimeError('backend="numba" is unavailable: NUMBA_DISABLE_JIT is set')

    def first_nonfinite_row(self, x: Array, job: Job) -> int:
        return rows.first_nonfinite_row(x)

    def permutation(self, count: int, seed: int, stream: int) -> Array:
        return rows.permutation(count, seed, stream)

    def gram(self, terms: Terms, x: Array, y: Array | None, out: Array, job: Job) -> None:
        shape = len(x), len(x if y is None else y)
        other = None if y is None else Matrix.of(y)
        if walk(_plan(terms, x, job), Matrix.of(x), other, shape, Sink(STORE, Matrix.of(out)), job).any():
            remedy = "rescale the data" if out.dtype == FLOAT64 else 'pass precision="float64" or rescale the data'
            raise ValueError(f"the kernel values overflow {out.dtype}; {remedy}")

    def cross_sum(self, terms: Terms, x: Array, y: Array, wx: Array | None, wy: Array | None, job: Job) -> float:
        return _cross_sum(_plan(terms, x, job), x, y, wx, wy, job)

    def self_sums(self, terms: Terms, x: Array, w: Array | None, job: Job) -> tuple[float, float]:
        totals = walk(_plan(terms, x, job), Matrix.of(x), None, (len(x), len(x)), _sum_sink(w, w), job)
        upper, diagonal = map(float, totals[0])
        return _finite(2 * upper), _finite(diagonal)

    def self_moments(self, terms: Terms, x: Array, job: Job) -> tuple[Array, float]:
        sums = np.zeros((len(x), 1))
        ones = np.broadcast_to(1.0, sums.shape)
        squares = walk_product(_plan(terms, x, job), x, None, ones, MOMENTS, sums, job)
        return _finite(sums[:, 0]), _finite(squares)

    def product(self, terms: Terms, x: Array, y: Array | None, v: Array, job: Job) -> Array:
        return _product(_plan(terms, x, job), x, y, v, job)

    def linear_terms(
        self, terms: Terms, x: Array, y: Array, x_order: Shuffle | None, y_order: Shuffle | None, job: Job
    ) -> Array:
        plan = plan_kernel(terms, x.shape[1], FLOAT64)
        x_rows, y_rows = _contiguous(x_order), _contiguous(y_order)
        operands = plan.tables, Matrix.of(x, x_rows), Matrix.of(y, y_rows)
        count = min(len(x), len(y)) // 2
        out = Buffer(np.empty(count))
        cost = plan.cost * _LINEAR_TERM_COST
        starts = range(0, count, max(1, task_size(count * cost) // cost))

        def new_worker(cancelled: Buffer) -> Callable[[int], None]:
            scratch = [Buffer.zeros(4 * pairs.LINEAR_BATCH, FLOAT64) for _ in range(2)]

            def work(start: int) -> None:
                pairs.linear_terms(None, *operands, start, min(start + starts.step, count), *scratch, out)

            if not pairs.linear_terms.has(None):  # compile on the calling thread, where Ctrl-C can stop it
                work(count)
            return work

        run_tasks(starts, len(starts), new_worker, lambda start, result: None, job, len(starts) <= 1)
        return _finite(out.array)

    def block_sums(
        self, terms: Terms, x: Array, y: Array, x_order: Shuffle | None, y_order: Shuffle | None, size: int, job: Job
    ) -> Array:
        plan = _plan(terms, x, job)
        x_rows, y_rows = _contiguous(x_order), _contiguous(y_order)
        a, b = Matrix.of(x, x_rows), Matrix.of(y, y_rows)
        blocks = min(len(x), len(y)) // size
        if not blocks:
            return np.zeros((0, 5))
        xx, yy, xy = (
            walk(plan, left, right, (size, size), Sink(SUM), step, blocks)
            for (left, right), step in zip(((a, None), (b, None), (a, b)), job.split(1, 1, 2), strict=True)
        )
        with np.errstate(over="ignore"):
            return _finite(np.column_stack([2 * xx[:, 0], xx[:, 1], 2 * yy[:, 0], yy[:, 1], xy[:, 0]]))

    def gradient(self, terms: Terms, x: Array, y: Array | None, w: Array, job: Job) -> Gradient:
        return Gradient._make(map(_finite, gradient.gradient(terms, x, y, w, job)))

    def random_labels(self, rows: int, ones: int, count: int, seed: int, job: Job) -> Array:
        return random_labels(rows, ones, count, seed, job)

    def label_sums(self, terms: Terms, separate: bool, z: Array, labels: Array, job: Job) -> LabelSums:
        return LabelSums._make(map(_finite, label_sums(terms, separate, z, labels, job)))

    def group_sums(
        self,
        terms: Terms,
        x: Array,
        x_groups: Groups,
        y: Array | None,
        y_groups: Groups | None,
        job: Job,
        *,
        separate: bool = False,
        squares: bool = False,
    ) -> GroupSums:
        kernels = [(term,) for term in terms] if separate else [terms]
        return GroupSums._make(map(_finite, group_sums(self, kernels, x, x_groups, y, y_groups, job, squares)))

    def median_distance(self, metric: Metric, x: Array, job: Job) -> float:
        distance = median.median_distance(metric, x, job)
        if distance == np.inf:
            raise ValueError("the distances overflow float64; rescale the data")
        return distance

    def pack(self, terms: Terms, y: Array, job: Job) -> NumbaPacked:
        return NumbaPacked(terms, y, job)


def _plan(terms: Terms, x: Array, job: Job) -> Plan:
    return plan_kernel(terms, x.shape[1], job.dtype)


def _contiguous(order: Shuffle | None) -> Array | None:
    return None if order is None else np.ascontiguousarray(order, np.int64)


def _sum_sink(wx: Array | None, wy: Array | None) -> Sink:
    x_weights, y_weights = (Matrix() if weights is None else Matrix.of(weights) for weights in (wx, wy))
    return Sink(SUM, x_weights=x_weights, y_weights=y_weights)


def _cross_sum(plan: Plan, x: Array, y: Array, wx: Array | None, wy: Array | None, job: Job) -> float:
    return _finite(float(walk(plan, Matrix.of(x), Matrix.of(y), (len(x), len(y)), _sum_sink(wx, wy), job)[0, 0]))


def _product(plan: Plan, x: Array, y: Array | None, v: Array, job: Job) -> Array:
    out = np.zeros((len(x), v.shape[1]))
    slabs = [slice(start, start + MOST_PRODUCT_COLUMNS) for start in range(0, v.shape[1], MOST_PRODUCT_COLUMNS)]
    for slab, step in zip(slabs, job.split(*(v[:, slab].shape[1] for slab in slabs)), strict=True):
        walk_product(plan, x, y, v[:, slab], PRODUCT, out[:, slab], step)
    return _finite(out)


def _finite(result: Values) -> Values:
    if not np.isfinite(result).all():
        raise ValueError("the kernel values or their sums overflow float64; rescale the data")
    return result
