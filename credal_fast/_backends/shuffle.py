"""A shuffle of more rows than an array of their numbers should hold."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.random import generator

# The stored shuffles of two samples then take at most 268 MB.
MOST_STORED_ROWS = 1 << 24

# Four rounds with random tables make a Feistel network pseudorandom; the rest is margin.
_ROUNDS = 8
_CACHED_ROWS = 1 << 15


class ComputedOrder:
    """A seeded permutation of range(count), of which any span can be computed in O(sqrt(count)) further memory.

    It is a Feistel network on the next power of two, applied again to each number that lands beyond `count`.
    """

    def __init__(self, count: int, seed: int, stream: int) -> None:
        bits = (count - 1).bit_length()
        self._count, self._low_bits = count, bits // 2
        low, high, random = 1 << self._low_bits, 1 << (bits - self._low_bits), generator(seed, stream)
        self._tables = [(random.integers(high, size=low), random.integers(low, size=high)) for _ in range(_ROUNDS // 2)]

    def __getitem__(self, span: slice) -> Array:
        order = np.arange(*span.indices(self._count))
        for start in range(0, len(order), _CACHED_ROWS):
            part = order[start : start + _CACHED_ROWS]
            outside = np.arange(len(part))
            while len(outside):
                part[outside] = landed = self._mix(part[outside])
                outside = outside[landed >= self._count]
        return order

    def _mix(self, numbers: Array) -> Array:
        high, low = numbers >> self._low_bits, numbers & ((1 << self._low_bits) - 1)
        for to_high, to_low in self._tables:
            high ^= to_high[low]
            low ^= to_low[high]
        return np.asarray(high << self._low_bits | low)
