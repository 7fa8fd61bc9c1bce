"""A seeded permutation of which any span can be computed alone, so that no order of rows is stored.

This module defines it, and csrc/common/shuffle.hpp gives the same numbers. A number is split into its low bits and the
rest, about half each. The rounds of a Feistel network add to each part, in turn, a keyed hash of the other, modulo the
part's range. A number that lands beyond the last row goes through the network again ("cycle walking").
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array

# Four rounds of random functions are pseudorandom where the parts are wide. Narrow parts need more.
_ROUNDS, _ROUNDS_OF_FEW, _FEW = 6, 24, 1024
_CACHED_ROWS = 1 << 15


@dataclass(frozen=True)
class Shuffle:
    """A permutation of range(count), read as an int64 array would be: `shuffle[start:stop]`."""

    count: int
    seed: int
    stream: int

    @property
    def low_bits(self) -> int:
        return max(2, (self.count - 1).bit_length() // 2)

    @property
    def highs(self) -> int:
        """How many values the high part takes."""
        return max(4, ((self.count - 1) >> self.low_bits) + 1)

    @property
    def keys(self) -> Array:
        """One uint32 for each round: the high halves of the first words of Philox4x64-10."""
        random = np.random.Philox(key=np.array([self.seed, self.stream], dtype=np.uint64))
        words = random.random_raw(_ROUNDS_OF_FEW if self.count <= _FEW else _ROUNDS)
        return (words >> np.uint64(32)).astype(np.uint32)

    def __len__(self) -> int:
        return self.count

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self[:]

    def __getitem__(self, span: slice) -> Array:
        order, keys = np.arange(*span.indices(self.count), dtype=np.int64), self.keys
        for start in range(0, len(order), _CACHED_ROWS):
            part = order[start : start + _CACHED_ROWS]
            part[:] = self._through_network(part, keys)
            outside = np.flatnonzero(part >= self.count)
            while len(outside):
                part[outside] = landed = self._through_network(part[outside], keys)
                outside = outside[landed >= self.count]
        return order

    def _through_network(self, numbers: Array, keys: Array) -> Array:
        bits, highs = self.low_bits, self.highs
        mask = (1 << bits) - 1
        high, low = (numbers >> bits).astype(np.uint32), (numbers & mask).astype(np.uint32)
        for first, second in keys.reshape(-1, 2):
            high += (_hash(low, first).astype(np.uint64) * highs >> 32).astype(np.uint32)
            np.minimum(high, high - highs, out=high)  # modulo highs: a difference below 0 wraps to a huge number
            low += _hash(high, second) >> (32 - bits)
            low &= mask
        return high.astype(np.int64) << bits | low


def _hash(part: Array, key: np.uint32) -> Array:
    """In uint32 arithmetic. Only its high bits are good."""
    spread = (part ^ key) * np.uint32(0x9E3779B1)
    spread ^= spread >> 15
    spread *= np.uint32(0x85EBCA77)
    return spread
