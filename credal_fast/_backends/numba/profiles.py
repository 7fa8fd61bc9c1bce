"""The kernel families: a NumPy formula each, and an entry in `_FAMILIES`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._arrays.power import whole_power
from credal_fast._backends.numba.loops import ABSOLUTE, DOT, SQUARED, decay
from credal_fast._backends.protocol import Term


class Formula(NamedTuple):
    """A kernel as a function of its metric s. Lengths are in bandwidths, and r is the distance or the dot product."""

    metric: int
    value: Callable[[Array, float], Array]
    """k(factor * s), from s and the factor. It may overwrite s."""
    slope: Callable[[Array, Array], Array | float]
    """dk/dr, from r and k."""
    steepness: float = math.inf
    """The largest |dk/ds|, which bounds what an error in s does to k."""
    has_sigma: bool = True
    fits_float32: bool = True
    """An unbounded kernel needs float64's range."""
    extreme: Callable[[Array, Array], Array] | None = None
    """k at r = size * 2**power, for a kernel that still changes where s overflows, or where it is below `lowest`."""
    lowest: float = -1.0


def formula_of(term: Term) -> Formula:
    if term.family not in _FAMILIES:
        raise ValueError(f"the Numba backend has no kernel {term.family!r}")
    return _FAMILIES[term.family](term)


def _gaussian(term: Term) -> Formula:
    return Formula(SQUARED, lambda s, factor: decay(s, factor / 2), lambda r, k: -r * k, steepness=1 / 2)


def _laplacian(term: Term) -> Formula:
    return Formula(ABSOLUTE, decay, lambda r, k: -k)


def _matern(term: Term) -> Formula:
    """p(z) exp(-z), for z = √(2 nu) r and p(z) = 1 + a z + b z²."""
    orders = {0.5: (0.0, 0.0, math.inf), 1.5: (1.0, 0.0, 3 / 2), 2.5: (1.0, 1 / 3, 5 / 6)}
    if term.shape not in orders:
        raise ValueError(f"the Numba backend has no Matérn kernel with nu={term.shape}")
    (a, b, steepness), root = orders[term.shape], math.sqrt(2 * term.shape)
    vanished = 1e4  # an infinite z would give inf * 0

    def value(s: Array, factor: float) -> Array:
        s *= 2 * term.shape * factor
        z = np.sqrt(np.minimum(s, vanished**2, out=s), out=s)
        polynomial = (b * z + a) * z + 1
        polynomial *= decay(z, 1.0)
        return polynomial

    def slope(r: Array, k: Array) -> Array:
        z = np.minimum(root * r, vanished)
        return np.asarray(-root * k * ((b * z + (a - 2 * b)) * z + (1 - a)) / ((b * z + a) * z + 1))

    return Formula(SQUARED, value, slope, steepness)


def _rational_quadratic(term: Term) -> Formula:
    alpha = min(max(term.shape, 1e-100), 1e100)  # beyond these the kernel is 1, or the Gaussian, to every digit

    def value(s: Array, factor: float) -> Array:
        s *= factor / (2 * alpha)
        return decay(np.log1p(s, out=s), alpha)

    def extreme(size: Array, power: Array) -> Array:
        return decay(np.logaddexp(0, 2 * (np.log(size) + power * math.log(2)) - math.log(2 * alpha)), alpha)

    def slope(r: Array, k: Array) -> Array:
        return -k / (1 / r + r / (2 * alpha))

    return Formula(SQUARED, value, slope, steepness=1 / 2, fits_float32=1e-8 < alpha < 1e8, extreme=extreme)


def _energy(term: Term) -> Formula:
    return Formula(
        SQUARED,
        lambda s, factor: np.negative(np.sqrt(s, out=s), out=s),
        lambda r, k: -1.0,
        has_sigma=False,
        fits_float32=False,
        extreme=lambda size, power: -np.ldexp(size, power),
        lowest=1e-280,  # above this, the squares that underflowed are too small to count
    )


def _polynomial(term: Term) -> Formula:
    degree = int(term.shape)

    def value(s: Array, factor: float) -> Array:
        s *= term.gamma
        s += term.coef0
        return whole_power(s, degree)

    def slope(r: Array, k: Array) -> Array | float:
        return degree * term.gamma * (whole_power(term.gamma * r + term.coef0, degree - 1) if degree > 1 else 1.0)

    return Formula(DOT, value, slope, has_sigma=False, fits_float32=False)


_FAMILIES: dict[str, Callable[[Term], Formula]] = {
    "gaussian": _gaussian,
    "laplacian": _laplacian,
    "matern": _matern,
    "rational_quadratic": _rational_quadratic,
    "energy": _energy,
    "polynomial": _polynomial,
}
