"""Bounds on a risk from its empirical value, for independent rows and a loss in [0, 1]."""

from __future__ import annotations

import math

from credal_fast._arrays import scalars
from credal_fast.bounds._interval import Interval, between, clipped, kl_inverse, side_level


def chernoff(risk: float, n: int, *, delta: float = 0.05, side: str = "both") -> Interval:
    """An interval for the risk of a fixed model, from its mean loss on n rows that it never saw.

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        "both" spends `delta / 2` on each end.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.chernoff(0.1, 1000)]
    [0.0762, 0.1277]
    """
    risk = between(risk, "risk", 0, 1)
    budget = -math.log(side_level(delta, side)) / scalars.integer(n, "n", 1)
    return clipped(kl_inverse(risk, budget, 0.0), kl_inverse(risk, budget, 1.0), side, 1.0)


def clopper_pearson(errors: int, n: int, *, delta: float = 0.05, side: str = "both") -> Interval:
    """The exact binomial interval for a fixed model's error rate, from its `errors` on n rows that it never saw.

    Parameters
    ----------
    errors : int
        The number of wrong predictions.
    n : int
        The number of labelled rows.
    delta : float
        The chance that the result does not hold.
    side : "both", "upper" or "lower"
        The ends to compute. A single end gets the whole of `delta`, and is tighter.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.clopper_pearson(100, 1000)]
    [0.0821, 0.1203]
    """
    from scipy.special import betainccinv, betaincinv

    errors, n, level = scalars.integer(errors, "errors", 0), scalars.integer(n, "n", 1), side_level(delta, side)
    if errors > n:
        raise ValueError(f"errors must be at most n = {n}, got {errors}")
    lower = 0.0 if errors == 0 else float(betaincinv(errors, n - errors + 1, level))
    upper = 1.0 if errors == n else float(betainccinv(errors + 1, n - errors, level))
    if math.isnan(lower + upper):  # SciPy gives up at levels like 1e-300
        return chernoff(errors / n, n, delta=delta, side=side)
    return clipped(lower, upper, side, 1.0)


def pac_bayes_kl(risk: float, n: int, *, kl: float, delta: float = 0.05) -> Interval:
    """An interval for the risk of a randomised model, which may have been trained on these n rows.

    Both ends hold on one event, for all posteriors at once, so a single end would be no tighter.

    Parameters
    ----------
    risk : float
        The mean loss on the rows, averaged over the posterior.
    n : int
        The number of labelled rows.
    kl : float
        KL(posterior ‖ prior), for a prior that does not depend on the rows.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 4) for end in cf.bounds.pac_bayes_kl(0.1, 1000, kl=5)]
    [0.0597, 0.1531]
    """
    risk, n = between(risk, "risk", 0, 1), scalars.integer(n, "n", 1)
    log_level = math.log(2 * math.sqrt(n)) - math.log(scalars.probability(delta, "delta"))
    budget = (scalars.non_negative(kl, "kl") + log_level) / n
    return Interval(kl_inverse(risk, budget, 0.0), kl_inverse(risk, budget, 1.0))


def sampled_pac_bayes_kl(risk: float, n: int, *, kl: float, draws: int, delta: float = 0.05) -> Interval:
    """`pac_bayes_kl` where `risk` is a Monte Carlo mean over independent `draws` from the posterior.

    Half of `delta` pays for the Monte Carlo error.

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    draws : int
        How many models were drawn.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> [round(end, 3) for end in cf.bounds.sampled_pac_bayes_kl(0.1, 1000, kl=5, draws=1000)]
    [0.039, 0.19]
    """
    half = scalars.probability(delta, "delta") / 2
    low, high = chernoff(risk, scalars.integer(draws, "draws", 1), delta=half)
    return Interval(pac_bayes_kl(low, n, kl=kl, delta=half).lower, pac_bayes_kl(high, n, kl=kl, delta=half).upper)
