"""GeomLoss's `SamplesLoss`, for its three kernel losses."""

from __future__ import annotations

from typing import Any

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._arrays.samples import as_vector
from credal_fast._autograd.function import as_derivative, as_result, eager, evaluate, torch
from credal_fast._autograd.potential import potential
from credal_fast._backends.call import Call
from credal_fast._estimators.derivatives import Side, differentiate
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import Energy, Gaussian, Matern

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
    potentials : bool
        Return the loss's derivatives by a and by b instead, of shapes (B, N) and (B, M), with B = 1 for a single pair.
    backend : "auto", "tensorized", "online" or "multiscale"
        All give the exact value, in linear memory.
    p, reach, diameter, scaling, truncate, cost, kernel, cluster_scale, debias, verbose
        These belong to Sinkhorn's algorithm or to approximations. Any value but the default raises.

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
        a, x, b, y = _measures(arguments)
        kernel = self._kernel()
        blur = self.blur if isinstance(self.blur, torch.Tensor) and self.loss != "energy" else None
        if self.potentials:
            return _potentials(kernel, a, x, b, y, blur)
        if x.ndim == 2:
            return _loss(kernel, a, x, b, y, blur)
        return torch.stack([_loss(kernel, *one, blur) for one in _unbatched(a, x, b, y)])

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


def _unbatched(a: Any, x: Any, b: Any, y: Any) -> list[tuple[Any, Any, Any, Any]]:
    return list(zip(*([None] * len(x) if part is None else part.unbind() for part in (a, x, b, y)), strict=True))


def _weights(weights: Any, name: str, rows: int) -> Array | None:
    return None if weights is None else as_vector(weights, name, rows)


def _loss(kernel: Kernel, a: Any, x: Any, b: Any, y: Any, blur: Any) -> Any:
    def evaluation(wanted: list[bool]) -> tuple[Any, list[Any]]:
        with Call({"x": x, "y": y}, "auto", None, None, False) as call:
            terms, dtype = describe(kernel, call.columns), call.job.dtype
            x_side = Side(call.samples[0], _weights(a, "a", len(x)), wanted[0], wanted[2])
            y_side = Side(call.samples[1], _weights(b, "b", len(y)), wanted[1], wanted[3])
            result = differentiate(terms, x_side, y_side, False, wanted[4], call.job)
            arrays = *result.rows, *result.weights, result.log_sigmas / terms[0].sigma if wanted[4] else None
            halves = (None if array is None else array / 2 for array in arrays)
            derivatives = [as_derivative(*pair, dtype) for pair in zip(halves, inputs, strict=True)]
            return as_result(result.value / 2, dtype, x), derivatives

    inputs = x, y, a, b, blur
    return evaluate(evaluation, *inputs)


def _potentials(kernel: Kernel, a: Any, x: Any, b: Any, y: Any, blur: Any) -> tuple[Any, Any]:
    """The field of the signed measure a - b at x, and that of b - a at y."""
    if x.ndim == 3:
        at_x, at_y = zip(*(_potentials(kernel, *one, blur) for one in _unbatched(a, x, b, y)), strict=True)
        return torch.cat(at_x), torch.cat(at_y)
    with torch.no_grad(), Call({"x": x, "y": y}, "auto", None, None, False):  # so that an error names the argument
        _weights(a, "a", len(x)), _weights(b, "b", len(y))
    u, v = (
        points.new_full((len(points),), 1 / len(points), dtype=torch.float64) if given is None else given.reshape(-1)
        for given, points in ((a, x), (b, y))
    )
    field = potential(kernel, torch.cat([x, y]), torch.cat([u, -v]), blur)
    return field[None, : len(x)], -field[None, len(x) :]
