"""The kernels of `sklearn.metrics.pairwise`. They take dense or sparse input, and work as `kernel=` in `SVC`.

As there, the result is float64, unless both samples are float32 and the kernel is not the Laplacian.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays import matrices, scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array, is_frame
from credal_fast._arrays.inputs import Sample
from credal_fast._backends import products
from credal_fast._kernels.families import Gaussian, Laplacian, Polynomial
from credal_fast._kernels.gram import gram
from credal_fast._kernels.sparse import gram_by_distance

__all__ = ["laplacian_kernel", "linear_kernel", "polynomial_kernel", "rbf_kernel"]


def rbf_kernel(X: Sample, Y: Sample | None = None, gamma: float | None = None) -> Array:
    """exp(-gamma ‖x - y‖²) for all rows of X and Y. `gamma` is 1 / (number of columns) unless given.

    Parameters
    ----------
    X : array or sparse matrix
        A row for each observation.
    Y : array or sparse matrix, optional
        By default X.
    gamma : float, optional
        The factor in the formula.

    Examples
    --------
    >>> from credal_fast.compat.sklearn import rbf_kernel
    >>> rbf_kernel([[1e8]], [[1e8 + 1]], gamma=0.5).round(4).tolist()
    [[0.6065]]
    """
    x, y = _pair(X, Y)
    gamma = _gamma(gamma, x)
    if gamma == 0:
        matrices.require_finite(x, y)
        return np.ones((x.shape[0], y.shape[0]), x.dtype)
    return gram_by_distance(Gaussian(gamma=gamma), x, y)


def laplacian_kernel(X: Sample, Y: Sample | None = None, gamma: float | None = None) -> Array:
    """exp(-gamma ‖x - y‖₁) for all rows of X and Y. `gamma` is 1 / (number of columns) unless given.

    Parameters
    ----------
    X : array or sparse matrix
        A row for each observation.
    Y : array or sparse matrix, optional
        By default X.
    gamma : float, optional
        The factor in the formula.

    Examples
    --------
    >>> from credal_fast.compat.sklearn import laplacian_kernel
    >>> laplacian_kernel([[0, 0]], [[1, 1]]).round(4).tolist()
    [[0.3679]]
    """
    x, y = _pair(X, Y, narrowest=FLOAT64)
    return gram_by_distance(Laplacian(gamma=_gamma(gamma, x)), x, y)


def polynomial_kernel(
    X: Sample, Y: Sample | None = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> Array:
    """(gamma <x, y> + coef0) ** degree for all rows of X and Y. `gamma` is 1 / (number of columns) unless given.

    Parameters
    ----------
    X : array or sparse matrix
        A row for each observation.
    Y : array or sparse matrix, optional
        By default X.
    degree : int
        The power.
    gamma : float, optional
        The factor in the formula.
    coef0 : float
        The constant in the formula.

    Examples
    --------
    >>> from credal_fast.compat.sklearn import polynomial_kernel
    >>> polynomial_kernel([[1, 1]], [[1, 3]]).tolist()
    [[27.0]]
    """
    x, y = _pair(X, Y)
    degree, gamma, coef0 = scalars.real(degree, "degree"), _gamma(gamma, x), scalars.real(coef0, "coef0")
    if degree < 1:
        raise ValueError(f"degree must be at least 1, got {degree}")
    if matrices.is_sparse(x) or matrices.is_sparse(y) or not products.suits_engine(x.shape[1], degree, gamma):
        return products.polynomial_matrix(x, y, degree, gamma, coef0)
    result: Array = gram(x, y, kernel=Polynomial(int(degree), gamma=gamma, coef0=coef0), progress=False)
    return result


def linear_kernel(X: Sample, Y: Sample | None = None, dense_output: bool = True) -> Any:
    """<x, y> for all rows of X and Y. With `dense_output=False`, two sparse samples give a sparse result.

    Parameters
    ----------
    X : array or sparse matrix
        A row for each observation.
    Y : array or sparse matrix, optional
        By default X.
    dense_output : bool
        Whether the result is always an array.

    Examples
    --------
    >>> from credal_fast.compat.sklearn import linear_kernel
    >>> linear_kernel([[1, 1]], [[1, 3]]).tolist()
    [[4.0]]
    """
    return products.linear_matrix(*_pair(X, Y), scalars.flag(dense_output, "dense_output"))


def _pair(X: Any, Y: Any, narrowest: np.dtype = FLOAT32) -> tuple[Any, Any]:
    """Two matrices of one dtype and width; the same object for K(X, X)."""
    x = matrices.as_matrix(X, "X")
    if Y is None or Y is X:
        x = x.astype(np.result_type(x.dtype, narrowest), copy=False)
        return x, x
    y = matrices.as_matrix(Y, "Y")
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"the samples must have the same columns, but X has shape {x.shape} and Y has {y.shape}")
    if is_frame(X) and is_frame(Y) and list(X.columns) != list(Y.columns) and set(X.columns) == set(Y.columns):
        raise ValueError("X and Y have the same columns in different orders; pass Y[X.columns]")
    dtype = np.result_type(x.dtype, y.dtype, narrowest)
    return x.astype(dtype, copy=False), y.astype(dtype, copy=False)


def _gamma(gamma: float | None, x: Any) -> float:
    return float(1 / x.shape[1]) if gamma is None else scalars.non_negative(gamma, "gamma")
