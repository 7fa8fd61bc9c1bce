"""The paper's formulas for geometry and conformal prediction, to the letter. None of them gives a guarantee."""

from __future__ import annotations

import math

from credal_fast._arrays import scalars
from credal_fast.bounds._interval import between


def equation_11(mmd: float, *, gamma: float, operator_norm: float) -> float:
    """Proposition 10's main term, sqrt(2 gamma) C_W MMD, where `operator_norm` is C_W.

    It does not bound the geodesic distortion: the remainder left out is of first order, not second.
    `credal_fast.geometry.distortion` measures the distortion and gives bounds that hold.

    Parameters
    ----------
    mmd : float
        The MMD, not its square.
    gamma : float
        Of the Gaussian kernel.
    operator_norm : float
        The paper's constant C_W.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_11(0.05, gamma=0.5, operator_norm=3), 4)
    0.15
    """
    stretch = math.sqrt(2 * scalars.positive(gamma, "gamma"))
    return stretch * scalars.non_negative(operator_norm, "operator_norm") * scalars.non_negative(mmd, "mmd")


def equation_40(risk: float, n: int, *, kl: float, rkhs_norm: float, radius: float, alpha: float = 0.1) -> float:
    """Appendix F's conformal miscoverage level: `alpha` plus Equation 41.

    It rises with the radius, so prediction sets shrink where they should grow. Use `credal_fast.conformal`.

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
    alpha : float
        The share of labels that may lie outside their sets.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.paper.equation_40(0.1, 1000, kl=5, rkhs_norm=2, radius=0.005), 4)
    0.397
    """
    alpha = scalars.probability(alpha, "alpha")
    return alpha + equation_41(risk, n, kl=kl, rkhs_norm=rkhs_norm, radius=radius, alpha=alpha)


def equation_41(risk: float, n: int, *, kl: float, rkhs_norm: float, radius: float, alpha: float = 0.1) -> float:
    """min(1 - alpha, (risk + s / sqrt(kl / (2n))) / (1 + s)), with s = rkhs_norm * radius. Undefined at kl = 0.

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
    alpha : float
        The share of labels that may lie outside their sets.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.bounds.paper.equation_41(0.1, 1000, kl=5, rkhs_norm=2, radius=0)
    0.1
    """
    risk, n, alpha = between(risk, "risk", 0, 1), scalars.integer(n, "n", 1), scalars.probability(alpha, "alpha")
    if scalars.non_negative(kl, "kl") == 0:
        raise ValueError("kl must be positive: Equation 41 divides by it, so it is undefined for a fixed model")
    shift = scalars.non_negative(rkhs_norm, "rkhs_norm") * scalars.non_negative(radius, "radius")
    return min(1 - alpha, (risk + shift * math.sqrt(2 * n) / math.sqrt(kl)) / (1 + shift))
