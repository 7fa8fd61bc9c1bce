"""The operator behind the loss. It returns MMD² together with the derivatives that are wanted."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._arrays.samples import as_vector, as_weights
from credal_fast._autograd import fused
from credal_fast._autograd.bandwidths import Bandwidths, bind
from credal_fast._autograd.function import OptionalTensor, as_derivative, as_result, final, torch
from credal_fast._autograd.operators import (
    Settings,
    differentiable,
    one_by_one,
    read_settings,
    register,
    write_settings,
)
from credal_fast._call import Call
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.derivatives import Side, differentiate
from credal_fast._mmd.exact import require_pairs, without_linear_offset

_MOST_ROWS_FOR_A_VALUE = 1024  # beyond, the engine's plain sums repay their larger fixed cost


def by_engine(inputs: Sequence[Any], settings: Settings, wanted: Sequence[bool]) -> tuple[Any, list[Any]]:
    """One problem's value, and a derivative or None for each of X, Y, their weights and sigma."""
    X, Y, x_weights, y_weights, sigma = inputs
    unbiased = settings.unbiased
    with Call({"X": X, "Y": Y}, *settings[1:5]) as call:
        (x, y), job, dtype = call.samples, call.job, call.job.dtype
        u, v = _shares(x_weights, "x", len(x), unbiased), _shares(y_weights, "y", len(y), unbiased)
        bandwidths = None if sigma is None else bind(settings.kernel, sigma, x.shape[1])
        kernel = settings.kernel if bandwidths is None else bandwidths.kernel
        if not kernel.resolved:
            kernel = fit_kernel(kernel, call.samples, call.columns, job._replace(report=None))
        terms = describe(kernel, call.columns)
        if not unbiased or (u is None and v is None):  # otherwise the origin matters
            x, y, job = without_linear_offset(terms, x, y, job)
        sides = Side(x, u, wanted[0], wanted[2]), Side(y, v, wanted[1], wanted[3])
        result = differentiate(terms, *sides, unbiased, wanted[4], job)
        if kernel.bounded:
            warn_if_degenerate(result.sums, terms, x, y, job)
        # A squared norm is below 0 by rounding alone, unless the kernel is not positive definite.
        is_norm = not unbiased and all(term.coef0 >= 0 for term in terms)
        arrays = (
            *result.rows,
            _through_normalisation(result.weights[0], u, x_weights),
            _through_normalisation(result.weights[1], v, y_weights),
            bandwidths.derivative(result.log_sigmas) if bandwidths and wanted[4] else None,
        )
        value = as_result(max(result.value, 0.0) if is_norm else result.value, dtype, X, Y)
        return value, [as_derivative(*pair, dtype) for pair in zip(arrays, inputs, strict=True)]


def _by_batch(inputs: Sequence[Any], settings: Settings, wanted: Sequence[bool], axes: int) -> list[Any] | None:
    """The same for a batch, as one list; or None where `by_engine` is the one to do it."""
    x, y, x_weights, y_weights, sigma = inputs
    if x_weights is not None or y_weights is not None or not fused.suits(settings, axes, x, y):
        return None
    if not any(wanted) and x.shape[axes] + y.shape[axes] > _MOST_ROWS_FOR_A_VALUE:
        return None
    bound = []
    if sigma is not None:
        if sigma.ndim > axes + 1 or not sigma.numel():
            return None
        problems = math.prod(x.shape[:axes])
        values = [tuple(row) for row in sigma.reshape(problems, -1).tolist()]
        distinct = values[:1] if len(set(values)) == 1 else values
        bound = [_bound(settings.kernel, row, math.prod(x.shape[axes + 1 :])) for row in distinct]
        kernels = [bandwidths.kernel for bandwidths in bound]
    elif settings.kernel.resolved:
        kernels = [settings.kernel]
    else:
        options = {name: getattr(settings, name) for name in ("backend", "threads", "precision")}
        kernels = [settings.kernel.fit(x[at], y[at], **options, progress=False) for at in np.ndindex(*x.shape[:axes])]
    if (found := fused.mmd2(x, y, kernels, wanted[0], wanted[1], settings, axes)) is None:
        return None
    value, by_x, by_y, by_log_sigmas = found
    by_sigma = None
    if wanted[4]:
        slopes = [bound[index % len(bound)].derivative(row) for index, row in enumerate(by_log_sigmas)]
        by_sigma = torch.from_numpy(np.reshape(slopes, sigma.shape)).to(sigma.device, value.dtype)
    return [value, by_x, by_y, None, None, by_sigma]


@functools.lru_cache(64)
def _bound(kernel: Kernel, sigmas: tuple[float, ...], width: int) -> Bandwidths:
    return bind(kernel, sigmas, width)


def by_tensors(
    inputs: Sequence[Any], settings: Settings, wanted: Sequence[bool], axes: int = 0
) -> tuple[Any, list[Any]]:
    """`by_engine` for dense tensors, in the fastest way that suits them."""

    def problem(*parts: Any) -> list[Any]:
        value, derivatives = by_engine(parts, settings, wanted)
        return [value, *derivatives]

    value, *derivatives = _by_batch(inputs, settings, wanted, axes) or one_by_one(
        problem, axes, inputs, settings.result_type(*inputs[:2])
    )
    return value, derivatives


def _compute(
    x: torch.Tensor,
    y: torch.Tensor,
    x_weights: OptionalTensor,
    y_weights: OptionalTensor,
    sigma: OptionalTensor,
    wanted: int,
    settings: str,
    axes: int,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
    """Bit i of `wanted` asks for the derivative by input i. The others are empty."""
    options, flags = read_settings(settings), [bool(wanted >> index & 1) for index in range(5)]
    value, derivatives = by_tensors((x, y, x_weights, y_weights, sigma), options, flags, axes)
    return value, *(value.new_empty(*value.shape, 0) if part is None else part for part in derivatives)


def _fake(x: Any, y: Any, x_weights: Any, y_weights: Any, sigma: Any, wanted: int, settings: str, axes: int) -> Any:
    value = x.new_empty(x.shape[:axes], dtype=read_settings(settings).result_type(x, y))
    return value, *(
        part.new_empty(part.shape, dtype=value.dtype) if wanted >> index & 1 else value.new_empty(*value.shape, 0)
        for index, part in enumerate((x, y, x_weights, y_weights, sigma))
    )


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.wanted, ctx.settings, ctx.axes = inputs[5:]
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:5], *output[1:])


def _backward(ctx: Any, outer: Any, *_: Any) -> tuple[Any, ...]:
    saved, needs = ctx.saved_tensors, ctx.needs_input_grad[:5]
    inputs, derivatives, results = saved[:5], saved[5:], [None] * 8
    if outer is None:
        return tuple(results)
    # A transform, or a program that was exported without gradients, may hide which inputs will need one.
    if (needed := sum(need << index for index, need in enumerate(needs))) & ~ctx.wanted:
        detached = [None if part is None else part.detach() for part in inputs]
        derivatives = _MMD2(*detached, needed, ctx.settings, ctx.axes)[1:]
    for index, derivative in enumerate(derivatives):
        if needs[index]:
            factor = outer.reshape(*outer.shape, *(1,) * (derivative.ndim - outer.ndim)) if ctx.axes else outer
            results[index] = final(derivative, inputs) * factor.to(derivative.device)
    return tuple(results)


def _requiring(inputs: Sequence[Any]) -> int:
    recording = torch.is_grad_enabled()
    return sum(1 << i for i, part in enumerate(inputs) if recording and part is not None and part.requires_grad)


def _batched(*arguments: Any) -> Any:
    """Only here, outside `vmap`'s wrappers, do the tensors show whether they require a gradient."""
    return _MMD2(*arguments[:5], arguments[5] | _requiring(arguments[:5]), *arguments[6:])


_MMD2 = differentiable(register("mmd2", _compute, _fake), _save, _backward, _batched)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def by_operator(x: Any, y: Any, x_weights: Any, y_weights: Any, sigma: Any, literal: Any) -> Any:
    inputs = x, y, x_weights, y_weights, sigma
    return _MMD2(*inputs, _requiring(inputs), write_settings(literal), 0)[0]


def _shares(weights: Any, side: str, rows: int, unbiased: bool) -> Array | None:
    if unbiased:
        require_pairs(rows, side.upper())
    if weights is None:
        return None
    shares = as_weights(weights, f"{side}_weights", rows)
    if unbiased and np.count_nonzero(shares > 1e-280) < 2:
        raise ValueError(f"{side}_weights must be positive on at least 2 rows for the unbiased estimator")
    return shares


def _through_normalisation(by_shares: Array | None, shares: Array | None, weights: Any) -> Array | None:
    """The derivative by w from that by u = w / Σw."""
    if by_shares is None or shares is None:
        return None
    inverse_total = shares.max() / as_vector(weights, "weights", len(shares)).max()
    derivative: Array = (by_shares - (shares * by_shares).sum()) * inverse_total
    return derivative
