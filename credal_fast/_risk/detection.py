"""The critical value of a permutation test, on the scale of the MMD."""

from __future__ import annotations

import math

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job, Terms
from credal_fast._two_sample import ranks
from credal_fast._two_sample.relabel import relabel


def threshold(terms: Terms, x: Array, y: Array, job: Job, alpha: float, permutations: int, seed: int) -> float:
    """The root of `mmd_test`'s threshold, or 0 where that is negative."""
    if not ranks.rejecting_ranks(permutations, alpha):
        fewest = ranks.fewest_permutations(alpha)
        raise ValueError(f"permutations must be at least {fewest} for alpha={alpha}, got {permutations}")
    return math.sqrt(max(ranks.single(relabel(terms, False, x, y, job, permutations, seed), alpha).threshold, 0.0))
