"""The kernels. Each takes `columns=` and `scale=`, which `Kernel` describes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

from credal_fast._arrays import scalars
from credal_fast._backends.protocol import Family, Metric, Term, Terms
from credal_fast._kernels.base import Kernel, Median
from credal_fast._kernels.views import ColumnsArgument, ScaleArgument, View, as_tuple

R = TypeVar("R", bound="RadialKernel")

_MAX_DEGREE = 1024
# A deeper mixture would pass Python's limit on recursion.
_MAX_DEPTH, _MAX_SIZE = 256, 65_536


class RadialKernel(Kernel):
    """A function of distance / sigma, with values in [0, 1]."""

    _family: ClassVar[Family]
    _metric: ClassVar[Metric] = "euclidean"
    _parameters: ClassVar[tuple[str, ...]] = ("sigma",)

    sigma: float | None

    def __init__(self, sigma: float | None, columns: ColumnsArgument, scale: ScaleArgument) -> None:
        super().__init__(columns=columns, scale=scale)
        self.__dict__["sigma"] = None if sigma is None else scalars.positive(sigma, "sigma")

    @property
    def resolved(self) -> bool:
        return self.sigma is not None

    @property
    def bounded(self) -> bool:
        return True

    @property
    def _has_bandwidth(self) -> bool:
        return self.resolved

    def _shape(self) -> float:
        return 0.0

    def _terms(self, view: View) -> Terms:
        assert self.sigma is not None
        return (Term(self._family, 1.0, self.sigma, self._shape(), 1.0, 0.0, view.indices, view.scale),)

    def _fit(self: R, view: View, median: Median) -> R:
        return self if self.resolved else self._replace(sigma=median(self._metric, view))


class _ExponentialKernel(RadialKernel):
    """A radial kernel whose bandwidth may be given as gamma. It reads back as it was given, to the last bit."""

    _sigma_from: Callable[[float], float]
    _given_gamma: float | None

    def __init__(
        self,
        sigma: float | None = None,
        *,
        gamma: float | None = None,
        columns: ColumnsArgument = None,
        scale: ScaleArgument = None,
    ) -> None:
        if gamma is not None:
            if sigma is not None:
                raise ValueError("give sigma or gamma, not both")
            gamma = scalars.positive(gamma, "gamma")
            sigma = self._sigma_from(gamma)
        super().__init__(sigma, columns, scale)
        self.__dict__["_given_gamma"] = gamma

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        if self._given_gamma is None:
            return arguments
        return {"gamma": self._given_gamma, "columns": self.columns, "scale": arguments["scale"]}


class Gaussian(_ExponentialKernel):
    """exp(-d² / (2 sigma²)) = exp(-gamma d²), for the Euclidean distance d. The default kernel.

    Without `sigma` or `gamma` the bandwidth is automatic: the median distance.

    Parameters
    ----------
    sigma : float, optional
        The bandwidth: the distance over which rows count as similar. By default the median distance.
    gamma : float, optional
        Another way to give the bandwidth.
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"
    _family = "gaussian"

    @staticmethod
    def _sigma_from(gamma: float) -> float:
        return math.sqrt(0.5 / gamma)

    @property
    def gamma(self) -> float | None:
        return self._given_gamma or (self.sigma and 0.5 / self.sigma / self.sigma)


class Laplacian(_ExponentialKernel):
    """exp(-‖x - y‖₁ / sigma) = exp(-gamma ‖x - y‖₁). The automatic bandwidth is the median L1 distance.

    Parameters
    ----------
    sigma : float, optional
        The bandwidth: the distance over which rows count as similar. By default the median distance.
    gamma : float, optional
        Another way to give the bandwidth.
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"
    _family = "laplacian"
    _metric = "manhattan"

    @staticmethod
    def _sigma_from(gamma: float) -> float:
        return 1.0 / gamma

    @property
    def gamma(self) -> float | None:
        return self._given_gamma or (self.sigma and 1.0 / self.sigma)


class Matern(RadialKernel):
    """The Matérn kernel with `nu` 0.5, 1.5 or 2.5, as scikit-learn's with `length_scale=sigma`.

    Parameters
    ----------
    sigma : float, optional
        The bandwidth: the distance over which rows count as similar. By default the median distance.
    nu : 0.5, 1.5 or 2.5
        The smoothness.
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"
    _family = "matern"
    _parameters = ("sigma", "nu")

    nu: float

    def __init__(
        self,
        sigma: float | None = None,
        *,
        nu: float = 1.5,
        columns: ColumnsArgument = None,
        scale: ScaleArgument = None,
    ) -> None:
        super().__init__(sigma, columns, scale)
        self.__dict__["nu"] = scalars.real(nu, "nu")
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, got {nu}")

    def _shape(self) -> float:
        return self.nu


class RationalQuadratic(RadialKernel):
    """(1 + d² / (2 alpha sigma²)) ** -alpha, for the Euclidean distance d.

    Parameters
    ----------
    sigma : float, optional
        The bandwidth: the distance over which rows count as similar. By default the median distance.
    alpha : float
        The smaller it is, the more slowly the kernel falls off.
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"
    _family = "rational_quadratic"
    _parameters = ("sigma", "alpha")

    alpha: float

    def __init__(
        self,
        sigma: float | None = None,
        *,
        alpha: float = 1.0,
        columns: ColumnsArgument = None,
        scale: ScaleArgument = None,
    ) -> None:
        super().__init__(sigma, columns, scale)
        self.__dict__["alpha"] = scalars.positive(alpha, "alpha")

    def _shape(self) -> float:
        return self.alpha


class Energy(Kernel):
    """Minus the Euclidean distance. Its MMD² is the energy distance. Unbounded.

    Parameters
    ----------
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"

    def _terms(self, view: View) -> Terms:
        return (Term("energy", columns=view.indices, scale=view.scale),)


class Linear(Kernel):
    """<x, y>. Its MMD is the distance between the means. Unbounded.

    Parameters
    ----------
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"

    def _terms(self, view: View) -> Terms:
        return (Term("polynomial", shape=1.0, columns=view.indices, scale=view.scale),)


class Polynomial(Kernel):
    """(gamma <x, y> + coef0) ** degree, with gamma = 1 / (number of columns) unless given. Unbounded.

    Parameters
    ----------
    degree : int
        The power.
    gamma : float, optional
        The factor in the formula.
    coef0 : float
        The constant in the formula.
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"
    _parameters = ("degree", "gamma", "coef0")

    degree: int
    gamma: float | None
    coef0: float

    def __init__(
        self,
        degree: int = 3,
        *,
        gamma: float | None = None,
        coef0: float = 1.0,
        columns: ColumnsArgument = None,
        scale: ScaleArgument = None,
    ) -> None:
        super().__init__(columns=columns, scale=scale)
        power = scalars.real(degree, "degree")
        if not (1 <= power <= _MAX_DEGREE and power.is_integer()):
            raise ValueError(f"degree must be a whole number from 1 to {_MAX_DEGREE}, got {degree}")
        gamma = None if gamma is None else scalars.positive(gamma, "gamma")
        self.__dict__.update(degree=int(power), gamma=gamma, coef0=scalars.real(coef0, "coef0"))

    @property
    def _has_bandwidth(self) -> bool:
        return self.gamma is not None

    def _terms(self, view: View) -> Terms:
        gamma = self.gamma or 1.0 / view.seen.width
        return (Term("polynomial", 1.0, 1.0, float(self.degree), gamma, self.coef0, view.indices, view.scale),)

    def _fit(self, view: View, median: Median) -> Polynomial:
        return self if self.gamma else self._replace(gamma=1.0 / view.seen.width)


class Mixture(Kernel):
    """The weighted mean of `kernels`; `weights` are non-negative, and equal unless given.

    The mixture's own `columns` and `scale` apply first: a member's column positions count within that selection.
    Members with the same metric, columns and scale share one distance pass.
    Mixtures nest up to 256 deep, and hold up to 65,536 kernels in all.

    Parameters
    ----------
    kernels : sequence of Kernel
        The members.
    weights : sequence of float, optional
        One for each member.
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict goes by name.
    """

    __module__ = "credal_fast"
    _parameters = ("kernels", "weights")

    kernels: tuple[Kernel, ...]
    weights: tuple[float, ...]

    def __init__(
        self,
        kernels: Iterable[Kernel],
        weights: Iterable[float] | None = None,
        *,
        columns: ColumnsArgument = None,
        scale: ScaleArgument = None,
    ) -> None:
        super().__init__(columns=columns, scale=scale)
        members = tuple(_check_kernel(kernel, "each of kernels") for kernel in as_tuple(kernels, "kernels"))
        depth, size = 1 + max(kernel._depth for kernel in members), sum(kernel._size for kernel in members)
        if depth > _MAX_DEPTH:
            raise ValueError(f"mixtures nest at most {_MAX_DEPTH} deep; list the kernels in one Mixture")
        if size > _MAX_SIZE:
            raise ValueError(f"a mixture holds at most {_MAX_SIZE:,} kernels, nested ones included, got {size:,}")
        given = (1.0,) * len(members) if weights is None else as_tuple(weights, "weights")
        shares = [scalars.non_negative(weight, "each of weights") for weight in given]
        if len(shares) != len(members):
            raise ValueError(f"weights has {len(shares)} entries for {len(members)} kernels")
        total = sum(shares)
        if not 0 < total < math.inf:
            raise ValueError(f"weights must have a positive, finite sum, got {total}")
        # Normalised weights stay as they are, so that a copy compares equal.
        if abs(total - 1) > len(shares) * math.ulp(1.0):
            shares = [share / total for share in shares]
        self.__dict__.update(kernels=members, weights=tuple(shares), _depth=depth, _size=size)

    @property
    def resolved(self) -> bool:
        return all(kernel.resolved for kernel in self.kernels)

    @property
    def bounded(self) -> bool:
        return all(kernel.bounded for kernel, weight in zip(self.kernels, self.weights, strict=True) if weight)

    def _parts(self) -> list[Kernel]:
        return [self, *(part for kernel in self.kernels for part in kernel._parts())]

    def _terms(self, view: View) -> Terms:
        return tuple(
            term._replace(weight=term.weight * weight)
            for kernel, weight in zip(self.kernels, self.weights, strict=True)
            if weight
            for term in kernel._terms(kernel._narrow(view))
        )

    def _fit(self, view: View, median: Median) -> Mixture:
        return self._replace(kernels=[kernel._fit(kernel._narrow(view), median) for kernel in self.kernels])


_DEFAULT = Gaussian()


def _check_kernel(kernel: object, name: str) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"{name} must be a credal_fast kernel such as Gaussian(sigma=1.0), got {kernel!r}")
    return kernel


def as_kernel(kernel: object) -> Kernel:
    """A `kernel=` argument, where None is the Gaussian with an automatic bandwidth."""
    return _DEFAULT if kernel is None else _check_kernel(kernel, "kernel")


def as_resolved_kernel(kernel: object) -> Kernel:
    checked = as_kernel(kernel)
    if not checked.resolved:
        raise ValueError(f"kernel needs a bandwidth here, got {kernel!r}; give sigma, or pass kernel.fit(X, Y)")
    return checked
