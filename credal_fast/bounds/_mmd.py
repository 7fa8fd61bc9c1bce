"""Bounds on the population MMD from its biased estimate. docs/theory/proofs.md has the proofs.

All need independent rows, independent samples, and a kernel with values in [0, 1] that depends on neither sample.
"""

from __future__ import annotations

import math

from credal_fast._arrays import scalars
from credal_fast.bounds._interval import Interval, between, clipped, kl_inverse, side_level

MAX_MMD = math.sqrt(2)


def mmd_deviation(m: int, n: int, *, delta: float = 0.05) -> float:
    """How far the biased MMD of m and n rows lies from the population's, except with probability `delta`.

    It is sqrt(1/m + 1/n) (1 + sqrt(log(1/delta))), and also bounds the error of the difference of mean embeddings.

    Parameters
    ----------
    m : int
        The rows of the first sample.
    n : int
        The rows of the second.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.mmd_deviation(500, 1000), 4)
    0.1496
    """
    return math.sqrt(_inverse_sizes(m, n, 1)) * (1 + math.sqrt(-math.log(scalars.probability(delta, "delta"))))


def mmd_hoeffding(mmd: float, m: int, n: int, *, delta: float = 0.05, side: str = "both") -> Interval:
    """An interval for the population MMD, by Hoeffding's and McDiarmid's inequalities.

    Parameters
    ----------
    mmd : float
        The root of the biased MMD² of m and n rows. With the unbiased estimate the upper end does not hold.
    m : int
        The rows of the first sample.
    n : int
        The rows of the second.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        "both" spends `delta / 2` on each end.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.mmd_hoeffding(0.3, 500, 1000)]
    [0.1869, 0.4052]
    """
    mmd, inverse_sizes = between(mmd, "mmd", 0, MAX_MMD), _inverse_sizes(m, n, 1)
    margin = math.sqrt(inverse_sizes * -math.log(side_level(delta, side)))
    return clipped(debiased(mmd - margin, inverse_sizes), mmd + margin, side, MAX_MMD)


def mmd_bernstein(
    mmd: float,
    m: int,
    n: int,
    *,
    variances: tuple[float, float],
    eigenvalues: tuple[float, float] | None = None,
    delta: float = 0.05,
    side: str = "both",
) -> Interval:
    """An interval for the population MMD that narrows with the samples' variance in feature space.

    Parameters
    ----------
    mmd : float
        The root of the biased MMD² of m and n rows, at least 2 each.
    m : int
        The rows of the first sample.
    n : int
        The rows of the second.
    variances : pair of floats
        For each sample, the trace of its centred Gram matrix over (rows - 1).
    eigenvalues : pair of floats, optional
        For each sample, an upper bound on the largest eigenvalue of that matrix over (rows - 1), such as its
        Frobenius norm. Power iteration gives a lower bound, which will not do. By default `variances`.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        The ends to compute. A single end gets the whole of `delta`, and is tighter.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.mmd_bernstein(0.3, 500, 1000, variances=(0.2, 0.25))]
    [0.2096, 0.3882]
    """
    mmd, inverse_sizes = between(mmd, "mmd", 0, MAX_MMD), _inverse_sizes(m, n, 2)
    log_level = -math.log(side_level(delta, side))
    # A tenth of the level goes to each sample's variance, and the other 0.8 to the deviation.
    log_variance, log_tail = log_level + math.log(10), log_level + math.log(1.25)

    def variance(pair: tuple[float, float], name: str) -> float:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise TypeError(f"{name} must be a pair of numbers, one for each sample; got {pair!r}")
        return sum(
            kl_inverse(between(value, name, 0, 1), log_variance / (rows // 2), 1.0) / rows
            for value, rows in zip(pair, (m, n), strict=True)
        )

    def margin(variance: float) -> float:
        bernstein = math.sqrt(2 * variance * log_tail) + MAX_MMD * log_tail / (3 * min(m, n))
        return min(math.sqrt(inverse_sizes * log_tail), bernstein)

    total = variance(variances, "variances")
    along_witness = total if eigenvalues is None else variance(eigenvalues, "eigenvalues")
    return clipped(debiased(mmd - margin(total), total), mmd + margin(along_witness), side, MAX_MMD)


def debiased(expected_mmd: float, bias: float) -> float:
    """The least M that a lower bound on E[biased MMD] <= sqrt(M² + bias) allows."""
    return math.sqrt(max(max(expected_mmd, 0.0) ** 2 - bias, 0.0))


def _inverse_sizes(m: int, n: int, minimum: int) -> float:
    return 1 / scalars.integer(m, "m", minimum) + 1 / scalars.integer(n, "n", minimum)
