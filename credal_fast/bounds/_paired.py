"""Bounds from the linear-time and block estimators, under the assumptions of `_mmd`.

Rows must be paired without regard to their values. A name that starts with mmd2 bounds the square.
"""

from __future__ import annotations

import math

from credal_fast._arrays import scalars
from credal_fast.bounds._interval import Interval, between, clipped, kl_inverse, side_level
from credal_fast.bounds._mmd import MAX_MMD, debiased


def mmd2_linear_hoeffding(mean: float, terms: int, *, delta: float = 0.05, side: str = "both") -> Interval:
    """An interval for MMD² from the mean of the linear-time estimator's `terms` terms, which lie in [-2, 2].

    Parameters
    ----------
    mean : float
        The mean of the terms.
    terms : int
        The number of terms.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        The ends to compute. A single end gets the whole of `delta`, and is tighter.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.mmd2_linear_hoeffding(0.1, 50_000)]
    [0.0757, 0.1243]
    """
    mean, terms = between(mean, "mean", -2, 2), scalars.integer(terms, "terms", 1)
    margin = 4 * math.sqrt(-math.log(side_level(delta, side)) / (2 * terms))
    return clipped(mean - margin, mean + margin, side, 2.0)


def mmd2_linear_bernstein(
    mean: float, terms: int, *, variance: float, delta: float = 0.05, side: str = "both"
) -> Interval:
    """As `mmd2_linear_hoeffding`, by Maurer and Pontil's inequality. `variance` is the terms', with ddof=1.

    Parameters
    ----------
    mean : float
        The mean of the terms.
    terms : int
        The number of terms.
    variance : float
        Their variance.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        The ends to compute. A single end gets the whole of `delta`, and is tighter.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.mmd2_linear_bernstein(0.1, 50_000, variance=0.1)]
    [0.095, 0.105]
    """
    mean, terms = between(mean, "mean", -2, 2), scalars.integer(terms, "terms", 2)
    log_level = math.log(2) - math.log(side_level(delta, side))
    margin = math.sqrt(2 * scalars.non_negative(variance, "variance") * log_level / terms)
    margin += 28 * log_level / (3 * (terms - 1))  # 7/3 times the terms' range
    return clipped(mean - margin, mean + margin, side, 2.0)


def mmd2_block_kl(mean: float, blocks: int, block_size: int, *, delta: float = 0.05, side: str = "both") -> Interval:
    """An interval for MMD² from the mean of the blocks' unbiased estimates, which lie in [-2 / block_size, 2].

    Parameters
    ----------
    mean : float
        The mean of the blocks' values.
    blocks : int
        The number of blocks.
    block_size : int
        The rows of each sample in a block.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        The ends to compute. A single end gets the whole of `delta`, and is tighter.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.mmd2_block_kl(0.04, 1000, 100)]
    [0.0151, 0.0742]
    """
    low = -2 / scalars.integer(block_size, "block_size", 2)
    share = (between(mean, "mean", low, 2) - low) / (2 - low)
    budget = -math.log(side_level(delta, side)) / scalars.integer(blocks, "blocks", 1)
    lower, upper = (low + (2 - low) * kl_inverse(share, budget, outer) for outer in (0.0, 1.0))
    return clipped(lower, upper, side, 2.0)


def mmd_block_mean(mean: float, blocks: int, block_size: int, *, delta: float = 0.05, side: str = "both") -> Interval:
    """An interval for the MMD from the mean of the blocks' biased MMDs (roots, not squares).

    The bias does not shrink with the number of blocks: the upper end stays near 1 / sqrt(block_size) or above.

    Parameters
    ----------
    mean : float
        The mean of the blocks' values.
    blocks : int
        The number of blocks.
    block_size : int
        The rows of each sample in a block.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        The ends to compute. A single end gets the whole of `delta`, and is tighter.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.mmd_block_mean(0.3, 100, 100)]
    [0.2333, 0.3272]
    """
    mean, size = between(mean, "mean", 0, MAX_MMD), scalars.integer(block_size, "block_size", 1)
    margin = math.sqrt(2 / (scalars.integer(blocks, "blocks", 1) * size) * -math.log(side_level(delta, side)))
    return clipped(debiased(mean - margin, 2 / size), mean + margin, side, MAX_MMD)
