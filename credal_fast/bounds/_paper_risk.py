"""The paper's risk bounds to the letter, unclipped. All take a loss in [0, 1], which the paper does not require."""

from __future__ import annotations

import math

from credal_fast._arrays import scalars
from credal_fast.bounds._interval import between


def mmd_radius(m: int, n: int, *, delta: float = 0.05) -> float:
    """The paper's ε_{m,n}(delta) = sqrt(2 log(2/delta) / min(m, n)).

    Around the root of the unbiased estimate, as in Equation 18, it does not hold at its stated level.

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
    >>> round(cf.bounds.paper.mmd_radius(200, 300, delta=0.025), 4)
    0.2093
    """
    rows = min(scalars.integer(m, "m", 1), scalars.integer(n, "n", 1))
    return math.sqrt(2 * _log_ratio(2, delta) / rows)


def equation_4(risk: float, n: int, *, kl: float, delta: float = 0.05) -> float:
    """The source risk is at most risk + sqrt((kl + log(2 sqrt(n) / delta)) / (2n)), from n labelled rows.

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_4(0.1, 1000, kl=5), 4)
    0.1779
    """
    return between(risk, "risk", 0, 1) + _complexity(n, kl, delta)


def equation_5(risk: float, n: int, *, kl: float, rkhs_norm: float, mmd: float, delta: float = 0.05) -> float:
    """Theorem 1: the target risk is at most Equation 4 plus rkhs_norm times the population MMD.

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    rkhs_norm : float
        The most by which the risk can change for each unit of MMD.
    mmd : float
        The MMD, not its square.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_5(0.1, 1000, kl=5, rkhs_norm=2, mmd=0.05), 4)
    0.2779
    """
    return equation_4(risk, n, kl=kl, delta=delta) + _shift(rkhs_norm, mmd, "mmd")


def equation_6(
    risk: float,
    n: int,
    *,
    kl: float,
    rkhs_norm: float,
    mmd: float,
    source_rows: int,
    target_rows: int,
    delta: float = 0.05,
) -> float:
    """Theorem 3: Equation 5 at delta / 2, with an estimated MMD plus `mmd_radius` at delta / 2. Its proof is invalid.

    `mmd` is the root of the unbiased MMD² of `source_rows` and `target_rows` rows, and n counts the labelled rows.

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    rkhs_norm : float
        The most by which the risk can change for each unit of MMD.
    mmd : float
        The MMD, not its square.
    source_rows : int
        The source rows behind the MMD.
    target_rows : int
        The target rows behind it.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_6(0.1, 1000, kl=5, rkhs_norm=2, mmd=0.05, source_rows=500, target_rows=1000), 4)
    0.5449
    """
    half = scalars.probability(delta, "delta") / 2
    rows = scalars.integer(source_rows, "source_rows", 1), scalars.integer(target_rows, "target_rows", 1)
    radius = scalars.non_negative(mmd, "mmd") + mmd_radius(*rows, delta=half)
    return equation_5(risk, n, kl=kl, rkhs_norm=rkhs_norm, mmd=radius, delta=half)


def equation_7(risk: float, n: int, *, kl: float, rkhs_norm: float, radius: float, delta: float = 0.05) -> float:
    """Proposition 7: the largest risk within MMD `radius` of the source is at most this.

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    rkhs_norm : float
        The most by which the risk can change for each unit of MMD.
    radius : float
        The largest MMD from the source that is allowed for.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_7(0.1, 1000, kl=5, rkhs_norm=2, radius=0.05), 4)
    0.2779
    """
    return equation_4(risk, n, kl=kl, delta=delta) + _shift(rkhs_norm, radius, "radius")


def equation_9(risk: float, n: int, *, kl: float, rkhs_norm: float, radius: float, delta: float = 0.05) -> float:
    """Corollary 9: the smallest risk within MMD `radius` of the source is at least this.

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    rkhs_norm : float
        The most by which the risk can change for each unit of MMD.
    radius : float
        The largest MMD from the source that is allowed for.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_9(0.1, 1000, kl=5, rkhs_norm=2, radius=0.05), 4)
    -0.0779
    """
    return between(risk, "risk", 0, 1) - _complexity(n, kl, delta) - _shift(rkhs_norm, radius, "radius")


def equation_10(n: int, *, kl: float, rkhs_norm: float, radius: float, delta: float = 0.05) -> float:
    """Corollary 9: the width from Equation 9 to Equation 7.

    Parameters
    ----------
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    rkhs_norm : float
        The most by which the risk can change for each unit of MMD.
    radius : float
        The largest MMD from the source that is allowed for.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_10(1000, kl=5, rkhs_norm=2, radius=0.05), 4)
    0.3558
    """
    return 2 * (_complexity(n, kl, delta) + _shift(rkhs_norm, radius, "radius"))


def equation_46(risk: float, n: int, *, kl: float, delta: float = 0.05) -> float:
    """The source risk is at most risk + sqrt((kl + log(n / delta)) / (2 (n - 1))).

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_46(0.1, 1000, kl=5), 4)
    0.1864
    """
    n = scalars.integer(n, "n", 2)
    return between(risk, "risk", 0, 1) + _root_term(kl, _log_ratio(n, delta), n - 1)


def equation_47(risk: float, n: int, *, kl: float, delta: float = 0.05) -> float:
    """The source risk is at least risk - sqrt((kl + log(2n / delta)) / (2 (n - 1))).

    Parameters
    ----------
    risk : float
        The mean loss on the labelled rows, from 0 to 1.
    n : int
        The number of labelled rows.
    kl : float
        The Kullback-Leibler divergence of the posterior from the prior; 0 for a fixed model.
    delta : float
        The chance that the result does not hold.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_47(0.1, 1000, kl=5), 4)
    0.0116
    """
    n = scalars.integer(n, "n", 2)
    return between(risk, "risk", 0, 1) - _root_term(kl, _log_ratio(2 * n, delta), n - 1)


def _complexity(n: int, kl: float, delta: float) -> float:
    n = scalars.integer(n, "n", 1)
    return _root_term(kl, _log_ratio(2 * math.sqrt(n), delta), n)


def _root_term(kl: float, log_level: float, rows: int) -> float:
    return math.sqrt((scalars.non_negative(kl, "kl") + log_level) / (2 * rows))


def _log_ratio(numerator: float, delta: float) -> float:
    return math.log(numerator) - math.log(scalars.probability(delta, "delta"))


def _shift(rkhs_norm: float, distance: float, name: str) -> float:
    return scalars.non_negative(rkhs_norm, "rkhs_norm") * scalars.non_negative(distance, name)
