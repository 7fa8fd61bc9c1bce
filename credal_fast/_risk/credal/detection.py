"""The critical value of a permutation test, on the scale of the MMD."""

from __future__ import annotations

import math

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job, Terms
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.two_sample import ranks
from credal_fast._mmd.two_sample.relabel import relabel


def threshold(terms: Terms, x: Array, y: Array, job: Job, alpha: float, permutations: int, seed: int) -> float:
    """The root of `mmd_test`'s threshold, or 0 where that is negative."""
    if not ranks.rejecting_ranks(permutations, alpha):
        fewest = ranks.fewest_permutations(alpha)
        raise ValueError(f"permutations must be at least {fewest} for alpha={alpha}, got {permutations}")
    splits = relabel(terms, False, x, y, job, permutations, seed)
    warn_if_degenerate(splits.given_sums(len(x), len(y), np.ones(1)), terms, x, y, job)
    return math.sqrt(max(ranks.single(splits, alpha).threshold, 0.0))
