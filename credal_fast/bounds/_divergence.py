"""KL(posterior ‖ prior) in nats, for the `kl` of a PAC-Bayes bound."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays.convert import FLOAT64, Array, as_float_array, to_host

# Probabilities that were normalised in float32 sum to 1 well within this.
_SUM_TOLERANCE = 1e-5


def kl_gaussian(mean: ArrayLike, std: ArrayLike, *, prior_mean: ArrayLike, prior_std: ArrayLike) -> float:
    """KL(posterior ‖ prior) for Gaussians with independent coordinates.

    Parameters
    ----------
    mean : array
        The posterior's mean, with one entry for each parameter of the model.
    std, prior_mean, prior_std : numbers or arrays
        Each must broadcast to the shape of `mean`. These are standard deviations, not variances.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.bounds.kl_gaussian([1.0, -2.0], 1.0, prior_mean=0.0, prior_std=1.0)
    2.5
    """
    centre = _finite(mean, "mean")
    spread, prior_centre, prior_spread = (
        _shaped(value, name, centre.shape)
        for value, name in ((std, "std"), (prior_mean, "prior_mean"), (prior_std, "prior_std"))
    )
    for values, name in ((spread, "std"), (prior_spread, "prior_std")):
        if values.min() <= 0:
            raise ValueError(f"{name} must be positive, got {values.min()}; a point mass has an infinite KL")
    with np.errstate(over="ignore"):
        log_ratio = 2 * (np.log(spread) - np.log(prior_spread))
        # Each coordinate adds (r - 1 - log r + z²) / 2, for the ratio r of variances and the standardised move z.
        total = float(np.sum(np.expm1(log_ratio) - log_ratio + ((centre - prior_centre) / prior_spread) ** 2)) / 2
    if not math.isfinite(total):
        raise ValueError("the KL overflows float64: prior_std is far too small for this posterior")
    return max(total, 0.0)


def kl_discrete(posterior: ArrayLike, prior: ArrayLike | None = None) -> float:
    """KL(posterior ‖ prior) for probabilities over a finite set of models. The prior is uniform unless given.

    Parameters
    ----------
    posterior : array
        A probability for each model, after training.
    prior : array, optional
        The same before it.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.bounds.kl_discrete([0, 1, 0, 0]), 4)  # one model picked out of four costs log 4
    1.3863
    """
    q = _probabilities(posterior, "posterior")
    p = np.full(len(q), 1 / len(q)) if prior is None else _probabilities(prior, "prior")
    if len(p) != len(q):
        raise ValueError(f"posterior has {len(q)} entries and prior has {len(p)}")
    used = q > 0
    if (p[used] == 0).any():
        raise ValueError(f"the KL is infinite: prior is 0 at position {np.argmax(used & (p == 0))}, posterior is not")
    return max(float(q[used] @ (np.log(q[used]) - np.log(p[used]))), 0.0)


def _finite(value: Any, name: str) -> Array:
    array = to_host(as_float_array(value, name)).astype(FLOAT64)
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has a non-finite value")
    return array


def _shaped(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    array = _finite(value, name)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, which does not broadcast to mean's {shape}") from None


def _probabilities(value: Any, name: str) -> Array:
    array = _finite(value, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be a vector of probabilities, got shape {array.shape}")
    if array.min() < 0:
        raise ValueError(f"{name} must not be negative, got {array.min()}")
    total = float(array.sum())
    if abs(total - 1) > _SUM_TOLERANCE:
        raise ValueError(f"{name} must sum to 1, got {total}")
    return array / total
