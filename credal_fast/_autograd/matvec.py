"""K(X, Y) @ V as a PyTorch operator, in memory linear in the number of rows."""

import functools
from typing import Any

import numpy as np

from credal_fast._arrays.convert import FLOAT64
from credal_fast._arrays.device import beside
from credal_fast._autograd import fused
from credal_fast._autograd.function import OptionalTensor, as_derivative, final, torch
from credal_fast._autograd.operators import (
    Settings,
    as_tensor,
    batching,
    checked_settings,
    differentiable,
    is_plain,
    one_by_one,
    read_settings,
    register,
    write_settings,
)
from credal_fast._call import Call
from credal_fast._kernels import gram
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_resolved_kernel


def gram_matvec(
    X: torch.Tensor,
    Y: OptionalTensor,
    V: torch.Tensor,
    *,
    kernel: Kernel,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
) -> torch.Tensor:
    """`credal_fast.gram_matvec` as a tensor: K(X, Y) @ V without storing K, differentiable once in all three.

    Parameters
    ----------
    X : tensor
        A row for each observation.
    Y : tensor or None
        None stands for X.
    V : tensor
        Of shape (n,) or (n, p), for the n rows of Y.
    kernel : Kernel
        With a bandwidth that is given or fitted. To learn one, divide X and Y by it.
    backend, threads, precision
        See `credal_fast`.

    Examples
    --------
    >>> import torch
    >>> import credal_fast as cf
    >>> from credal_fast.torch import gram_matvec
    >>> x = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> gram_matvec(x, torch.tensor([1.0, 3.0]), torch.ones(2), kernel=cf.Linear()).sum().backward()
    >>> x.grad
    tensor([4., 4.])
    """
    settings = checked_settings(as_resolved_kernel(kernel), backend, threads, precision, False)
    x, y, v = (
        value if isinstance(value, torch.Tensor) else as_tensor(value, name)
        for name, value in (("X", X), ("Y", X if Y is None else Y), ("V", V))
    )
    if not is_plain(x, y, v):
        raise TypeError("X, Y and V must be dense tensors")
    if x.ndim == 0 or y.ndim == 0 or v.ndim not in (1, 2) or v.shape[0] != y.shape[0] or v.numel() == 0:
        shapes = f"{tuple(x.shape)}, {tuple(y.shape)} and {tuple(v.shape)}"
        raise ValueError(f"X and Y must have rows, and V the shape (n,) or (n, p) for the n rows of Y; got {shapes}")
    product = _by_operator(x, y, v if v.ndim == 2 else v[:, None], settings.literal())
    return product if v.ndim == 2 else product[:, 0]


def _product(x: torch.Tensor, y: torch.Tensor, v: torch.Tensor, settings: str, axes: int) -> torch.Tensor:
    options = read_settings(settings)
    if axes and fused.suits(options, axes, x, y, v) and (found := fused.product(x, y, v, options, axes)) is not None:
        return found
    named = {name: getattr(options, name) for name in ("kernel", "backend", "threads", "precision", "progress")}
    dtype = options.result_type(x, y, v)
    return one_by_one(lambda *problem: [gram.gram_matvec(*problem, **named)], axes, (x, y, v), dtype)[0]


def _gradients(
    x: torch.Tensor, y: torch.Tensor, v: torch.Tensor, outer: torch.Tensor, settings: str, axes: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The derivatives of the sum of outer * (K(x, y) @ v), by x and by y."""
    options, inputs = read_settings(settings), (x, y, v, outer)
    found = fused.product_gradients(*inputs, options, axes) if fused.suits(options, axes, *inputs) else None
    by_x, by_y = found or one_by_one(functools.partial(_by_engine, settings=options), axes, inputs, outer.dtype)
    return by_x, by_y


def _by_engine(x: Any, y: Any, v: Any, outer: Any, settings: Settings) -> list[Any]:
    """It takes a pass for each column of v."""
    if not outer.isfinite().all():  # as from a loss scaler, which looks for it in the gradients
        return [torch.full_like(sample, torch.nan, dtype=torch.float64) for sample in (x, y)]
    precision = "float64" if outer.dtype == torch.float64 else settings.precision
    with Call({"X": x, "Y": y}, settings.backend, settings.threads, precision, False) as call:
        terms, job, results = describe(settings.kernel, call.columns), call.job, []
        vectors = [part.double().cpu().numpy() for part in (outer, v)]
        for side, original in enumerate((x, y)):
            near, far = call.samples[side], call.samples[1 - side]
            total: Any = sum(
                beside(factors[:, None], near) * job.backend.gradient(terms, near, far, np.array(weights), job).rows
                for factors, weights in zip(vectors[side].T, vectors[1 - side].T, strict=True)
            )
            results.append(as_derivative(total, original, FLOAT64))
        return results


def _fake_product(x: Any, y: Any, v: Any, settings: str, axes: int) -> Any:
    return x.new_empty(*x.shape[: axes + 1], v.shape[-1], dtype=read_settings(settings).result_type(x, y, v))


def _fake_gradients(x: Any, y: Any, v: Any, outer: Any, settings: str, axes: int) -> Any:
    return x.new_empty(x.shape, dtype=outer.dtype), y.new_empty(y.shape, dtype=outer.dtype)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.constants = inputs[3:]
    ctx.save_for_backward(*inputs[:3])


def _backward(ctx: Any, outer: Any) -> tuple[Any, ...]:
    inputs = x, y, v = ctx.saved_tensors
    by_x = by_y = by_v = None
    if any(ctx.needs_input_grad[:2]):
        pair = _GRADIENTS(x.detach(), y.detach(), v.detach(), outer.detach(), *ctx.constants)
        by_x, by_y = (final(derivative, (*inputs, outer)) for derivative in pair)
    if ctx.needs_input_grad[2]:
        # A loss scaler looks for an overflow in the gradients, so that goes around the product, which would refuse it.
        finite = outer.nan_to_num(0.0, 0.0, 0.0)
        by_v = _PRODUCT(y, x, finite, *ctx.constants) + (outer - finite).sum(-2, keepdim=True)
    return by_x, by_y, by_v, None, None


_GRADIENTS = register("gram_matvec_backward", _gradients, _fake_gradients)
_GRADIENTS.register_vmap(batching(_GRADIENTS))
_PRODUCT: Any = differentiable(
    register("gram_matvec", _product, _fake_product), _save, _backward, lambda *arguments: _PRODUCT(*arguments)
)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _by_operator(x: Any, y: Any, v: Any, literal: Any) -> Any:
    return _PRODUCT(x, y, v, write_settings(literal), 0)
