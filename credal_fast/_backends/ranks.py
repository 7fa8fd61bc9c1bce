"""Exact order statistics of more distances than memory should hold.

Floats from +0 up are ordered as their bit patterns are. While too many values could still be the wanted one, a pass
over all of them counts them by their next 16 bits. The last pass collects those that are left.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.protocol import Job

Scan: TypeAlias = Callable[[Callable[[Array], Array], Callable[[Array], None], Job], None]
"""`scan(summarise, merge, job)` calls `merge(summarise(part))` on flat float64 parts that hold each value once."""

MOST_COLLECTED = 1 << 21
_DIGIT_BITS = 16


def order_statistics(scan: Scan, most: int, ranks_among: Callable[[int], list[int]], job: Job) -> list[float]:
    """The values at the rising positions `ranks_among(count)` in sorted order, or none if there are no values.

    `most` is a bound on the count.
    """
    keys = _select(scan, 0, 63, most, ranks_among, job)
    return [float(value) for value in np.array(keys, np.int64).view(FLOAT64)]


def _select(
    scan: Scan, prefix: int, bits: int, most: int, ranks_among: Callable[[int], list[int]], job: Job
) -> list[int]:
    """Among the bit patterns that have this prefix before their last `bits` bits."""

    def candidates(values: Array) -> Array:
        keys = values.view(np.int64)
        return keys if bits == 63 else keys[keys >> bits == prefix]

    if not bits:
        return [prefix] * len(ranks_among(most))
    if most <= MOST_COLLECTED:
        parts: list[Array] = []
        scan(candidates, parts.append, job)
        keys = np.concatenate(parts)
        ranks = ranks_among(len(keys))
        return list(np.partition(keys, ranks)[ranks]) if len(keys) else []

    rest = max(bits - _DIGIT_BITS, 0)
    counts = np.zeros(1 << (bits - rest), np.int64)

    def add(part: Array) -> None:
        counts[: len(part)] += part

    counting, job = job.split(1, 1)
    scan(lambda values: np.bincount(candidates(values) >> rest & (len(counts) - 1)), add, counting)
    ends = counts.cumsum()
    by_digit: dict[int, list[int]] = {}
    for rank in ranks_among(int(ends[-1])) if ends[-1] else []:
        digit = int(np.searchsorted(ends, rank, side="right"))
        by_digit.setdefault(digit, []).append(rank - int(ends[digit] - counts[digit]))

    def within(digit: int, step: Job) -> list[int]:
        return _select(scan, prefix * len(counts) + digit, rest, int(counts[digit]), lambda _: by_digit[digit], step)

    steps = job.split(*[1] * len(by_digit))
    return [key for digit, step in zip(by_digit, steps, strict=True) for key in within(digit, step)]
