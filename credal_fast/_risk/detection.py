"""The critical value of a permutation test, on the scale of the MMD."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import Job, Terms
from credal_fast._backends.random import Stream, generator

# Label vectors are multiplied in groups of this many values, or of the fewest vectors that repay a pass over K.
_GROUP_VALUES = 1 << 22
_FEWEST_VECTORS = 32


def threshold(terms: Terms, x: Array, y: Array, job: Job, alpha: float, permutations: int, seed: int) -> float:
    """The p-value (1 + #{null >= statistic}) / (permutations + 1) is at most alpha above this value's square."""
    level = Fraction(repr(alpha))
    allowed = math.floor(level * (permutations + 1))
    if allowed == 0:
        raise ValueError(
            f"permutations must be at least {math.ceil(1 / level) - 1} for alpha={alpha}, got {permutations}"
        )
    null = np.sort(null_distribution(terms, x, y, job, permutations, seed))
    return math.sqrt(max(float(null[-allowed]), 0.0))


def null_distribution(terms: Terms, x: Array, y: Array, job: Job, permutations: int, seed: int) -> Array:
    """The unbiased MMD² under random relabellings of the pooled rows, for a kernel that is 1 on the diagonal."""
    m, n = len(x), len(y)
    pooled, share = np.concatenate([x, y]), n / (m + n)
    group = max(_GROUP_VALUES // (m + n), _FEWEST_VECTORS)
    sizes = [min(group, permutations - start) for start in range(0, permutations, group)]
    ones_job, *jobs = job.split(1, *sizes)
    row_sums = to_host(job.backend.product(terms, pooled, None, np.ones((m + n, 1)), ones_job))[:, 0]
    total, random = float(row_sums.sum()), generator(seed, Stream.DETECTION_LABELS)
    labels = np.repeat([-share, 1 - share], [m, n])  # centred, so that the three sums below do not cancel
    statistics = []
    for size, step in zip(sizes, jobs, strict=True):
        vectors = np.stack([random.permutation(labels) for _ in range(size)], axis=1)
        square = np.einsum("ij,ij->j", vectors, to_host(job.backend.product(terms, pooled, None, vectors, step)))
        linear = np.einsum("i,ij->j", row_sums, vectors)
        within_y = square + 2 * share * linear + share**2 * total
        within_x = square - 2 * (1 - share) * linear + (1 - share) ** 2 * total
        cross = (total - within_x - within_y) / 2
        statistics.append((within_x - m) / (m * (m - 1)) + (within_y - n) / (n * (n - 1)) - 2 * cross / (m * n))
    return np.concatenate(statistics)
