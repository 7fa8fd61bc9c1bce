"""An order statistic of all the distances between two samples, zeros included, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, empty_beside, to_host
from credal_fast._backends.protocol import Job, Term

_MINUS_DISTANCE = (Term("energy"),)
_BLOCK_ROWS = 512
_HELD_VALUES = 1 << 22
_DIGIT_BITS = (20, 16, 14, 13)  # the 63 bits of a non-negative float64, which order it as they do an integer


def lower_median_distance(x: Array, y: Array | None, job: Job) -> float:
    """Of the N pairs of distinct rows of x, element (N - 1) // 2 in order; of those of x and y, element N // 2 - 1."""
    count = len(x) * (len(x) - 1) // 2 if y is None else len(x) * len(y)
    rank = (count - 1) // 2 if y is None else max(count // 2 - 1, 0)
    prefix, unknown = 0, sum(_DIGIT_BITS)
    for bits in _DIGIT_BITS:
        if count <= _HELD_VALUES:
            held = np.concatenate(list(_candidates(x, y, prefix, unknown, job)))
            return float(np.partition(held, rank)[rank : rank + 1].view(FLOAT64)[0])
        counts = np.zeros(1 << bits, np.int64)
        for keys in _candidates(x, y, prefix, unknown, job):
            if len(keys):
                digits = (keys >> (unknown - bits)) & ((1 << bits) - 1)
                lowest = digits.min()
                seen = np.bincount(digits - lowest)
                counts[lowest : lowest + len(seen)] += seen
        digit = int(np.searchsorted(counts.cumsum(), rank, side="right"))
        rank, count = rank - int(counts[:digit].sum()), int(counts[digit])
        prefix, unknown = prefix << bits | digit, unknown - bits
    return float(np.array([prefix], np.int64).view(FLOAT64)[0])


def _candidates(x: Array, y: Array | None, prefix: int, unknown: int, job: Job) -> Iterator[Array]:
    """The bit patterns of the distances that have this prefix before their last `unknown` bits."""
    other, job = x if y is None else y, job._replace(dtype=FLOAT64, report=None)
    for top in range(0, len(x), _BLOCK_ROWS):
        for left in range(top if y is None else 0, len(other), _BLOCK_ROWS):
            a, b = x[top : top + _BLOCK_ROWS], other[left : left + _BLOCK_ROWS]
            own = y is None and top == left
            block = empty_beside(x, (len(a), len(b)), FLOAT64)
            job.backend.gram(_MINUS_DISTANCE, a, None if own else b, block, job)
            keys = np.abs(to_host(block)).view(np.int64)
            keys = keys[np.tri(len(a), k=-1, dtype=bool)] if own else keys.ravel()
            yield keys if unknown == sum(_DIGIT_BITS) else keys[keys >> unknown == prefix]
