"""The primitives that involve no kernel: the search for non-finite values, and the shuffle."""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.numba.jit import Entry
from credal_fast._backends.numba.memory import Buffer, Pointer
from credal_fast._backends.random import generator

_SCAN_VALUES = 1 << 18
_SHUFFLE_WORDS = 1 << 18


def first_nonfinite_row(x: Array) -> int:
    step = max(1, _SCAN_VALUES // x.shape[1])
    for start in range(0, len(x), step):
        finite = np.isfinite(x[start : start + step])
        if not finite.all():
            return start + int(finite.all(axis=1).argmin())
    return -1


def permutation(count: int, seed: int, stream: int) -> Array:
    order = Buffer(np.zeros(count, np.int64))
    source = generator(seed, stream).bit_generator
    for start in range(0, count, _SHUFFLE_WORDS):
        stop = min(start + _SHUFFLE_WORDS, count)
        places = _high_product(source.random_raw(stop - start), np.arange(start + 1, stop + 1, dtype=np.uint64))
        _insert(None, order, Buffer(places.view(np.int64)), start, stop)
    return order.array


def _high_product(a: Any, b: Any) -> Any:
    """(a * b) >> 64, from 32-bit halves."""
    half, mask = np.uint64(32), np.uint64(0xFFFFFFFF)
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    middle = a_high * b_low + (a_low * b_low >> half)
    return a_high * b_high + (middle >> half) + ((a_low * b_high + (middle & mask)) >> half)


@Entry
def _insert(order: Pointer, places: Pointer, start: int, stop: int) -> None:
    for i in range(start, stop):
        j = places[i - start]
        order[i] = order[j]
        order[j] = i
