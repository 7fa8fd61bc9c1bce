"""K(z, z) @ w as a differentiable function of the points, the weights and the bandwidth."""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._arrays.device import beside
from credal_fast._arrays.samples import as_vector
from credal_fast._autograd.function import as_derivative, as_result, eager, final, torch
from credal_fast._call import Call
from credal_fast._kernels.base import Kernel, describe


def potential(kernel: Kernel, points: Any, weights: Any, sigma: Any) -> Any:
    """Points are (B, N, D), and weights and the result (B, N).

    `kernel` has one term. `sigma` is None, or the tensor that its bandwidth was read from.
    """
    return _Potential.apply(kernel, points, weights, sigma)


class _Potential(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, kernel: Kernel, points: Any, weights: Any, sigma: Any) -> Any:
        context.kernel = kernel
        context.save_for_backward(points, weights, sigma)
        with _open(points) as call:
            job, terms = call.job, describe(kernel, call.columns)
            clouds = zip(call.samples[0].reshape(tuple(points.shape)), _on_host(weights, "the weights"), strict=True)
            fields = [to_host(job.backend.product(terms, z, None, w[:, None], job))[:, 0] for z, w in clouds]
            return as_result(fields, job.dtype, points)

    @staticmethod
    @eager
    def backward(context: Any, outer: Any) -> tuple[Any, ...]:
        """Of p'Kw, which is symmetric in the outer derivative p and the weights w."""
        inputs = points, weights, sigma = context.saved_tensors
        with torch.no_grad(), _open(points) as call:
            job, terms = call.job, describe(context.kernel, call.columns)
            vectors = _on_host(weights, "the weights"), _on_host(outer, "the outer gradient")
            by_points, by_weights, by_log_sigma = [], [], 0.0
            for z, w, p in zip(call.samples[0].reshape(tuple(points.shape)), *vectors, strict=True):
                of_w, of_p = (job.backend.gradient(terms, z, z, vector, job) for vector in (w, p))
                by_points.append(beside(p[:, None], z) * of_w.rows + beside(w[:, None], z) * of_p.rows)
                by_weights.append(to_host(of_p.values))
                by_log_sigma += float((p * to_host(of_w.log_sigmas)[:, 0]).sum())
            arrays = np.concatenate(by_points), np.concatenate(by_weights), np.array([by_log_sigma / terms[0].sigma])
            derivatives = [
                as_derivative(array, original, job.dtype) if wanted else None
                for array, original, wanted in zip(arrays, inputs, context.needs_input_grad[1:], strict=True)
            ]
        return None, *(final(derivative, (points, weights, sigma, outer)) for derivative in derivatives)


def _open(points: Any) -> Call:
    return Call({"the points": points.flatten(0, 1)}, "auto", None, None, False)


def _on_host(vectors: Any, name: str) -> Array:
    return as_vector(vectors.reshape(-1), name, vectors.numel()).reshape(len(vectors), -1)
