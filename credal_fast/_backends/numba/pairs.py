"""One pair of rows at a time, in float64: for the linear estimator, and for pairs that a tile cannot get right.

A row is given by its matrix and its `row_address`.
"""

from __future__ import annotations

import math

from credal_fast._backends.numba.jit import Entry, compiled
from credal_fast._backends.numba.memory import Matrix, Pointer, element, row_address
from credal_fast._backends.numba.plan import ABSOLUTE, DOT, Tables
from credal_fast._backends.numba.profiles import ROOT, apply_profile

LINEAR_BATCH = 256


@compiled
def pair_metric(plan: Tables, p: int, x: Matrix, a: int, y: Matrix, b: int) -> float:
    """What pass p puts in a tile."""
    method = plan.method[p]
    total = 0.0
    for k in range(plan.feature_start[p], plan.feature_start[p + 1]):
        u, v, inverse = element(x, a, plan.column[k]), element(y, b, plan.column[k]), plan.inverse[k]
        if method == DOT:
            total += (u * inverse) * (v * inverse)
        else:
            difference = abs(u - v) * inverse
            total += difference if method == ABSOLUTE else difference * difference
    return total


@compiled
def extreme_value(plan: Tables, p: int, term: int, x: Matrix, a: int, y: Matrix, b: int) -> float:
    """A ranged profile's weighted value on a pair whose squared distance may underflow or overflow."""
    first, last = plan.feature_start[p], plan.feature_start[p + 1]
    is_root = plan.profile[term] == ROOT
    # The distance is largest * sqrt(total). For the rational profile it may overflow too, so `largest` is a logarithm.
    largest, total = 0.0 if is_root else -math.inf, 0.0
    for k in range(first, last):
        u, v = element(x, a, plan.column[k]), element(y, b, plan.column[k])
        if u == v:
            continue
        gap, inverse = abs(u - v), plan.inverse[k]
        if gap == math.inf:
            gap, inverse = abs(u / 2 - v / 2), 2 * inverse
        size = gap * inverse if is_root else math.log(gap) + math.log(inverse)
        low, high = (largest, size) if size > largest else (size, largest)
        ratio = 1.0 if low == high else low / high if is_root else math.exp(low - high)
        total = total * ratio * ratio + 1 if size > largest else total + ratio * ratio
        largest = high
    value: float = plan.weight[term]
    if is_root:
        return value * largest * math.sqrt(total)
    # factor * s is beyond 1e29 here, so adding 1 to it changes nothing.
    return value * math.exp(-plan.shape[term] * (2 * largest + math.log(total * plan.factor[term])))


@compiled
def apply_term(plan: Tables, term: int, metric: Pointer, values: Pointer, count: int) -> bool:
    """Add a term's values; the first term overwrites. Returns whether some were left to `extreme_value`."""
    skipped: bool = apply_profile(
        plan.profile[term],
        metric,
        values,
        count,
        term > 0,
        plan.weight[term],
        plan.factor[term],
        plan.shape[term],
        plan.degree[term],
        plan.lowest[term],
        plan.highest[term],
    )
    return skipped


@compiled
def _linear_pair(x: Matrix, y: Matrix, index: int) -> tuple[Matrix, int, Matrix, int]:
    """Each term has four pairs in turn: (a, a'), (a, b'), (b, a') and (b, b')."""
    first, second = y if index & 2 else x, y if index & 1 else x
    row = index // 4 * 2
    return first, row_address(first, row), second, row_address(second, row + 1)


@Entry
def linear_terms(
    plan: Tables, x: Matrix, y: Matrix, start: int, stop: int, metric: Pointer, values: Pointer, out: Pointer
) -> None:
    """out[start:stop], for a float64 plan. `metric` and `values` are scratch for 4 * LINEAR_BATCH numbers."""
    for batch in range(start, stop, LINEAR_BATCH):
        count = 4 * min(LINEAR_BATCH, stop - batch)
        for p in range(plan.passes):
            for i in range(count):
                first, a, second, b = _linear_pair(x, y, 4 * batch + i)
                metric[i] = pair_metric(plan, p, first, a, second, b)
            for term in range(plan.term_start[p], plan.term_start[p + 1]):
                if apply_term(plan, term, metric, values, count):
                    for i in range(count):
                        if not plan.lowest[term] < metric[i] < plan.highest[term]:
                            first, a, second, b = _linear_pair(x, y, 4 * batch + i)
                            values[i] += extreme_value(plan, p, term, first, a, second, b)
        for i in range(0, count, 4):
            out[batch + i // 4] = (values[i] - values[i + 1]) + (values[i + 3] - values[i + 2])
