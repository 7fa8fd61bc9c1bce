"""MMD² as a PyTorch loss, in memory linear in the number of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.inputs import Sample
from credal_fast._autograd.bandwidths import bind
from credal_fast._autograd.function import eager, evaluate, torch
from credal_fast._autograd.loss_operator import by_engine, by_operator, by_tensors
from credal_fast._autograd.operators import Settings, as_tensor, checked_settings, is_plain, require_no_gradient
from credal_fast._backends.progress import Progress
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.families import as_kernel
from credal_fast._tables.alignment import require_same_order

_ESTIMATORS = ("unbiased", "biased")


def mmd2(
    X: Sample,
    Y: Sample,
    *,
    kernel: Kernel | None = None,
    sigma: ArrayLike | None = None,
    estimator: str = "unbiased",
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> torch.Tensor:
    """`credal_fast.mmd2` as a scalar tensor, differentiable once in X, Y, the weights and `sigma`.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample
        A row for each observation, with the columns of the first sample.
    kernel : Kernel, optional
        By default `Gaussian()`. Without `sigma`, an automatic bandwidth is the median distance among the pooled rows,
        and counts as a constant.
    sigma : tensor, number or sequence, optional
        The values of the kernel's automatic bandwidths: one for each, in order, if it is a `Mixture`. Several values
        for a single kernel give its mean over those bandwidths, unless there are as many as columns, which is refused.
    estimator : "unbiased" or "biased"
    x_weights, y_weights : tensors, optional
        Non-negative row weights, normalised to sum 1. The gradient goes through that normalisation.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import torch
    >>> import credal_fast.torch as cft
    >>> x = torch.tensor([0.0, 1.0], requires_grad=True)
    >>> cft.mmd2(x, torch.tensor([2.0, 3.0]), sigma=1.0).backward()
    >>> x.grad
    tensor([ 0.4545, -1.0451])
    """
    unbiased = scalars.choice(estimator, "estimator", _ESTIMATORS) == "unbiased"
    settings = checked_settings(as_kernel(kernel), backend, threads, precision, progress, unbiased)
    if sigma is not None and not isinstance(sigma, torch.Tensor):
        sigma = as_tensor(sigma, "sigma")
    inputs = X, Y, x_weights, y_weights, sigma
    if X is not None and Y is not None and is_plain(*inputs) and (progress is None or isinstance(progress, bool)):
        return by_operator(*inputs, settings.literal())
    return _outside_graph(inputs, settings)


@eager
def _outside_graph(inputs: tuple[Any, ...], settings: Settings) -> Any:
    """For what an operator cannot take: arrays, tables, and a function for the progress."""
    for name, argument in zip(("X", "Y", "x_weights", "y_weights"), inputs, strict=False):
        require_no_gradient(argument, name)
    require_same_order(inputs[2], "x_weights", inputs[0], "X")
    require_same_order(inputs[3], "y_weights", inputs[1], "Y")
    X, Y = (
        as_tensor(sample, name) if type(sample) is np.ndarray and sample.dtype.kind == "f" else sample
        for name, sample in zip("XY", inputs, strict=False)
    )
    inputs = X, Y, *inputs[2:]
    compute = by_tensors if X is not None and Y is not None and is_plain(*inputs) else by_engine
    return evaluate(lambda wanted: compute(inputs, settings, wanted), *inputs)


class MMDLoss(torch.nn.Module):  # type: ignore[misc]
    """`mmd2` as a module, called as `loss(X, Y, x_weights=None, y_weights=None)`.

    A `sigma` that is a `torch.nn.Parameter` is learned with the model's other parameters; any other tensor is a buffer.

    Parameters
    ----------
    kernel, sigma, estimator
        As in `mmd2`.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import torch
    >>> import credal_fast as cf
    >>> from credal_fast.torch import MMDLoss
    >>> MMDLoss(kernel=cf.Gaussian(1.0))(torch.tensor([0.0, 1.0]), torch.tensor([2.0, 3.0]))
    tensor(0.7689)
    """

    __module__ = "credal_fast.torch"

    def __init__(
        self,
        *,
        kernel: Kernel | None = None,
        sigma: ArrayLike | None = None,
        estimator: str = "unbiased",
        backend: str = "auto",
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> None:
        super().__init__()
        self.kernel = as_kernel(kernel)
        self.estimator = scalars.choice(estimator, "estimator", _ESTIMATORS)
        self._options = {"backend": backend, "threads": threads, "precision": precision, "progress": progress}
        if sigma is not None:
            require_no_gradient(sigma, "sigma", "pass one torch.nn.Parameter that holds all the bandwidths")
            bind(self.kernel, sigma)
        if isinstance(sigma, torch.Tensor) and not isinstance(sigma, torch.nn.Parameter):
            self.register_buffer("sigma", sigma)
        else:
            self.sigma = sigma

    def forward(
        self, X: Sample, Y: Sample, x_weights: ArrayLike | None = None, y_weights: ArrayLike | None = None
    ) -> torch.Tensor:
        """The loss, as a scalar tensor.

        Parameters
        ----------
        X, Y, x_weights, y_weights
            As in `mmd2`.
        """
        options: dict[str, Any] = {"kernel": self.kernel, "sigma": self.sigma, **self._options}
        return mmd2(X, Y, estimator=self.estimator, x_weights=x_weights, y_weights=y_weights, **options)

    def extra_repr(self) -> str:
        """The settings, as torch prints them."""
        return f"kernel={self.kernel!r}, estimator={self.estimator!r}"
