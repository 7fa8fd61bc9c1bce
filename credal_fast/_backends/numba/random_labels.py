"""Random label vectors, from a compiled Philox4x64-10: NumPy's takes longer to set up than a short vector does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from credal_fast._arrays.convert import Array
from credal_fast._backends.numba.boxes import task_size
from credal_fast._backends.numba.jit import Entry, compiled
from credal_fast._backends.numba.lanes import INT64, emitted
from credal_fast._backends.numba.memory import Buffer, Pointer
from credal_fast._backends.numba.threads import run_tasks
from credal_fast._backends.protocol import Job
from credal_fast._backends.random import FIRST_LABEL_STREAM

_DRAW_COST = 128  # in the units of `Plan.cost`


def _signed(word: int) -> int:
    """Words are held as int64, since Numba turns a mix of signed and unsigned integers into floats."""
    return word - (word >> 63 << 64)


_FIRST, _SECOND = _signed(0xD2E7470EE14C6C93), _signed(0xCA5A826395121157)
_SEED_STEP, _STREAM_STEP = _signed(0x9E3779B97F4A7C15), _signed(0xBB67AE8584CAA73B)


def random_labels(rows: int, ones: int, count: int, seed: int, job: Job) -> Array:
    words = -(-rows // 32)
    labels = Buffer(np.zeros((words, count), np.uint32))
    cost = ones * _DRAW_COST + rows + 1
    starts = range(0, count, max(1, task_size(count * cost) // cost))

    def new_worker(cancelled: Buffer) -> Callable[[int], None]:
        operands = Buffer(np.zeros(words, np.uint32)), labels, rows, ones, count, _signed(seed)
        _draw(None, *operands, 0, 0)  # compile on the calling thread, where Ctrl-C can stop it
        return lambda start: _draw(None, *operands, start, min(start + starts.step, count))

    run_tasks(starts, len(starts), new_worker, lambda start, result: None, job, brief=len(starts) <= 1)
    return labels.array


@emitted(types.int64)
def _high(builder: Any, a: Any, b: Any) -> Any:
    """(a * b) >> 64, unsigned."""
    wide = ir.IntType(128)
    return builder.trunc(builder.lshr(builder.mul(builder.zext(a, wide), builder.zext(b, wide)), wide(64)), INT64)


@emitted(types.int64)
def _wrapped(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c modulo 2**64. Numba's own signed arithmetic assumes that nothing overflows."""
    return builder.add(builder.mul(a, b), c)


@compiled
def _philox(counter: int, seed: int, stream: int) -> tuple[int, int, int, int]:
    a, b, c, d = counter, 0, 0, 0
    for turn in range(10):
        a, b, c, d = (
            _high(_SECOND, c) ^ b ^ _wrapped(turn, _SEED_STEP, seed),
            _wrapped(_SECOND, c, 0),
            _high(_FIRST, a) ^ d ^ _wrapped(turn, _STREAM_STEP, stream),
            _wrapped(_FIRST, a, 0),
        )
    return a, b, c, d


@Entry
def _draw(bits: Pointer, labels: Pointer, rows: int, ones: int, count: int, seed: int, start: int, stop: int) -> None:
    """Floyd's sample for each vector from `start` to `stop`. `bits` is scratch, and zero between vectors."""
    for vector in range(start, stop):
        i = rows - ones
        for counter in range(1, (ones + 3) // 4 + 1):
            for word in _philox(counter, seed, FIRST_LABEL_STREAM + vector):
                if i < rows:
                    j = _high(word, i + 1)
                    j += (i - j) * (np.int64(bits[j >> 5]) >> (j & 31) & 1)
                    bits[j >> 5] |= 1 << (j & 31)
                    i += 1
        for index in range((rows + 31) // 32):
            labels[index * count + vector] = bits[index]
            bits[index] = 0
