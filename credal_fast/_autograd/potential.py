"""K(z, z) @ w as a differentiable function of the points, the weights and the bandwidth."""

from __future__ import annotations

from typing import Any

from credal_fast._arrays.convert import to_host
from credal_fast._arrays.device import beside
from credal_fast._arrays.samples import as_vector
from credal_fast._autograd.function import as_derivative, as_result, eager, final, torch
from credal_fast._backends.call import Call
from credal_fast._kernels.base import Kernel, describe


def potential(kernel: Kernel, points: Any, weights: Any, sigma: Any) -> Any:
    """`kernel` has one term. `sigma` is None, or the tensor that its bandwidth was read from."""
    return _Potential.apply(kernel, points, weights, sigma)


class _Potential(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, kernel: Kernel, points: Any, weights: Any, sigma: Any) -> Any:
        context.kernel = kernel
        context.save_for_backward(points, weights, sigma)
        with Call({"the points": points}, "auto", None, None, False) as call:
            (z,), job = call.samples, call.job
            w = as_vector(weights, "the weights", len(z))
            field = job.backend.product(describe(kernel, call.columns), z, None, w[:, None], job)
            return as_result(to_host(field)[:, 0], job.dtype, points)

    @staticmethod
    @eager
    def backward(context: Any, outer: Any) -> tuple[Any, ...]:
        """Of p'Kw, which is symmetric in the outer derivative p and the weights w."""
        inputs = points, weights, sigma = context.saved_tensors
        with torch.no_grad(), Call({"the points": points}, "auto", None, None, False) as call:
            (z,), job, terms = call.samples, call.job, describe(context.kernel, call.columns)
            w, p = as_vector(weights, "the weights", len(z)), as_vector(outer, "the outer gradient", len(z))
            of_w, of_p = (job.backend.gradient(terms, z, z, vector, job) for vector in (w, p))
            arrays = (
                beside(p[:, None], z) * of_w.rows + beside(w[:, None], z) * of_p.rows,
                to_host(of_p.values),
                (p[:, None] * to_host(of_w.log_sigmas)).sum(axis=0) / terms[0].sigma,
            )
            derivatives = [
                as_derivative(array, original, job.dtype) if wanted else None
                for array, original, wanted in zip(arrays, inputs, context.needs_input_grad[1:], strict=True)
            ]
        return None, *(final(derivative, (points, weights, sigma, outer)) for derivative in derivatives)
