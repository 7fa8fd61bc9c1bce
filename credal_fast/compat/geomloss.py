"""GeomLoss's `SamplesLoss`, for its three kernel losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.samples import as_vector
from credal_fast._autograd.function import as_derivative, as_result, eager, evaluate, torch
from credal_fast._autograd.matvec import gram_matvec
from credal_fast._call import Call
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import Energy, Gaussian, Matern
from credal_fast._mmd.derivatives import Side, differentiate

__all__ = ["SamplesLoss"]

_LOSSES = ("gaussian", "laplacian", "energy")
_BACKENDS = ("auto", "tensorized", "online", "multiscale")


class SamplesLoss(torch.nn.Module):  # type: ignore[misc]
    """Half the biased MMD² between weighted point clouds, called as `loss(x, y)` or `loss(a, x, b, y)`.

    Points are (N, D), giving a scalar, or (B, N, D), giving shape (B,). Weights are 1 / N unless given, may have any
    sign, and are not normalised. The result is differentiable once, in the points, the weights and a tensor `blur`.

    Parameters
    ----------
    loss : "gaussian", "laplacian" or "energy"
        With d the Euclidean distance: exp(-d² / (2 blur²)), exp(-d / blur) or -d.
    p, reach, diameter, scaling, truncate, cost, kernel, cluster_scale, debias, verbose
        These belong to Sinkhorn's algorithm or to approximations. Any value but the default raises.
    blur : float or tensor
        The bandwidth.
    potentials : bool
        Return the loss's derivatives by a and by b instead, of shapes (B, N) and (B, M), with B = 1 for a single pair.
    backend : "auto", "tensorized", "online" or "multiscale"
        All give the exact value, in linear memory.

    Examples
    --------
    >>> import torch
    >>> from credal_fast.compat.geomloss import SamplesLoss
    >>> SamplesLoss("energy")(torch.tensor([[0.0, 0.0]]), torch.tensor([[3.0, 4.0]]))
    tensor(5.)
    """

    def __init__(
        self,
        loss: str = "sinkhorn",
        p: int = 2,
        blur: Any = 0.05,
        reach: float | None = None,
        diameter: float | None = None,
        scaling: float = 0.5,
        truncate: int | None = 5,
        cost: Any = None,
        kernel: Any = None,
        cluster_scale: float | None = None,
        debias: bool = True,
        potentials: bool = False,
        verbose: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.loss, self.blur = scalars.choice(loss, "loss", _LOSSES), blur
        self.potentials = scalars.flag(potentials, "potentials")
        self.backend = scalars.choice(backend, "backend", _BACKENDS)
        unsupported = {
            "p": (p, 2),
            "reach": (reach, None),
            "diameter": (diameter, None),
            "scaling": (scaling, 0.5),
            "truncate": (5 if truncate is None else truncate, 5),  # None asks for no truncation, which is what we do
            "cost": (cost, None),
            "kernel": (kernel, None),
            "cluster_scale": (cluster_scale, None),
            "debias": (debias, True),
            "verbose": (verbose, False),
        }
        for name, (value, default) in unsupported.items():
            if value != default:
                raise ValueError(f"{name}={value!r} is not supported with loss={loss!r}; leave it out")
        self._kernel()

    @eager
    def forward(self, *arguments: Any) -> Any:
        """The loss, or with `potentials=True` the two potentials.

        Parameters
        ----------
        arguments : tensors
            The points x and y, or with weights a, x, b and y.
        """
        a, x, b, y = _measures(arguments)
        kernel = self._kernel()
        blur = self.blur if isinstance(self.blur, torch.Tensor) and self.loss != "energy" else None
        return (_potentials if self.potentials else _loss)(kernel, a, x, b, y, blur)

    def _kernel(self) -> Kernel:
        if scalars.choice(self.loss, "loss", _LOSSES) == "energy":
            return Energy()
        is_single = isinstance(self.blur, torch.Tensor) and self.blur.numel() == 1
        blur = scalars.positive(self.blur.item() if is_single else self.blur, "blur")
        return Gaussian(blur) if self.loss == "gaussian" else Matern(blur, nu=0.5)


def _measures(arguments: tuple[Any, ...]) -> tuple[Any, Any, Any, Any]:
    """Weights, or None for uniform ones, and points."""
    if len(arguments) not in (2, 4):
        raise ValueError(f"expected (x, y) or (a, x, b, y), got {len(arguments)} arguments; labels are not supported")
    for name, value in zip("xy" if len(arguments) == 2 else "axby", arguments, strict=True):
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    a, x, b, y = arguments if len(arguments) == 4 else (None, arguments[0], None, arguments[1])
    if x.ndim not in (2, 3) or x.ndim != y.ndim or x.shape[:-2] != y.shape[:-2] or 0 in (*x.shape, *y.shape):
        shapes = f"{tuple(x.shape)} and {tuple(y.shape)}"
        raise ValueError(f"x and y must be (N, D) and (M, D), or (B, N, D) and (B, M, D), and not empty; got {shapes}")
    for name, weights, points in (("a", a, x), ("b", b, y)):
        if weights is not None and weights.shape not in (points.shape[:-1], (*points.shape[:-1], 1)):
            raise ValueError(f"{name} must have shape {tuple(points.shape[:-1])}, got {tuple(weights.shape)}")
    return a, x, b, y


def _open(x: Any, y: Any) -> Call:
    """One check for a whole batch, whose clouds follow each other in the rows of `samples`."""
    return Call({"x": x.flatten(0, -2), "y": y.flatten(0, -2)}, "auto", None, None, False)


def _weights(weights: Any, name: str, clouds: int) -> Any:
    """A host vector, or None, for each cloud."""
    if weights is None:
        return [None] * clouds
    return as_vector(weights.reshape(-1), name, weights.numel()).reshape(clouds, -1)


def _loss(kernel: Kernel, a: Any, x: Any, b: Any, y: Any, blur: Any) -> Any:
    clouds = len(x) if x.ndim == 3 else 1

    def evaluation(wanted: list[bool]) -> tuple[Any, list[Any]]:
        with _open(x, y) as call:
            terms, job = describe(kernel, call.columns), call.job
            xs, ys = (sample.reshape(clouds, -1, sample.shape[1]) for sample in call.samples)
            results = []
            for u, p, v, q in zip(_weights(a, "a", clouds), xs, _weights(b, "b", clouds), ys, strict=True):
                sides = Side(p, u, wanted[0], wanted[2]), Side(q, v, wanted[1], wanted[3])
                results.append(differentiate(terms, *sides, False, wanted[4], job))
            parts = zip(*((*result.rows, *result.weights) for result in results), strict=True)
            halves = (None if part[0] is None else _joined(part) / 2 for part in parts)
            derivatives = [as_derivative(*pair, job.dtype) for pair in zip(halves, (x, y, a, b), strict=True)]
            values = np.reshape([result.value / 2 for result in results], x.shape[:-2])
            by_blur = None
            if wanted[4]:
                slopes = [result.log_sigmas / (2 * terms[0].sigma) for result in results]
                by_blur = as_result(np.reshape(slopes, values.shape), job.dtype, x)
            return as_result(values, job.dtype, x), [*derivatives, by_blur]

    # With one blur for each cloud, autograd adds up their derivatives.
    return evaluate(evaluation, x, y, a, b, None if blur is None else blur.reshape(()).expand(x.shape[:-2]))


def _joined(arrays: tuple[Any, ...]) -> Any:
    """NumPy hands arrays on a device over to CuPy."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _potentials(kernel: Kernel, a: Any, x: Any, b: Any, y: Any, blur: Any) -> tuple[Any, Any]:
    """The field of the signed measure a - b at x, and that of b - a at y."""
    if x.ndim == 2:
        x, y = x[None], y[None]
    try:
        points = torch.cat([x, y], 1)
        u, v = (
            points.new_full(cloud.shape[:2], 1 / cloud.shape[1], dtype=torch.result_type(points, 1.0))
            if given is None
            else given.reshape(cloud.shape[:2]).to(cloud.device)
            for given, cloud in ((a, x), (b, y))
        )
        if blur is not None:  # adds 0, whose derivative is that of dividing the centred points by the blur
            points = points + (points - points[:, :1]).detach() * (blur.detach() / blur - 1).reshape(())
        clouds = zip(points, torch.cat([u, -v], 1), strict=True)
        field = torch.stack([gram_matvec(cloud, None, weights, kernel=kernel) for cloud, weights in clouds])
    except (ValueError, TypeError, RuntimeError):
        with torch.no_grad(), _open(x, y):  # checked apart, the argument at fault is named
            _weights(a, "a", 1), _weights(b, "b", 1)
        raise
    return field[:, : x.shape[1]], -field[:, x.shape[1] :]
