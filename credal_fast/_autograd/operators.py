"""What makes a computation on the engine an operator, which torch can differentiate, batch, compile and export.

An operator's arguments are its tensors, a string of settings, and how many leading axes of every tensor count problems.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import as_float_array, to_host
from credal_fast._autograd.function import torch
from credal_fast._backends.select import BACKEND_NAMES
from credal_fast._call import PRECISIONS
from credal_fast._kernels import families
from credal_fast._kernels.base import Kernel
from credal_fast._tables.frames import is_table

_NARROW = (torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.uint8)


class Settings(NamedTuple):
    kernel: Kernel
    backend: str
    threads: int | None
    precision: str | None
    progress: Any
    unbiased: bool = True

    def result_type(self, *tensors: Any) -> Any:
        narrow = all(tensor.dtype in _NARROW for tensor in tensors) and self.precision != "float64"
        return torch.float32 if narrow or self.precision in ("float32", "int8") else torch.float64

    def literal(self) -> tuple[Any, ...]:
        """As nested tuples of constants, which torch.compile can follow."""
        return (_kernel_literal(self.kernel), *self[1:])


def checked_settings(
    kernel: Kernel, backend: str, threads: int | None, precision: str | None, progress: Any, unbiased: bool = True
) -> Settings:
    for part in kernel._parts():
        for column, codes in part._codes:
            raise ValueError(
                f"the kernel reads {codes.values[0]:g} in column {column} as a code, which has no gradient; "
                "use it outside credal_fast.torch, or replace the codes and fit it again"
            )
    scalars.choice(backend, "backend", BACKEND_NAMES)
    if precision is not None:
        scalars.choice(precision, "precision", PRECISIONS)
    count = None if threads is None else scalars.integer(threads, "threads", 1)
    return Settings(kernel, str(backend), count, precision, progress, unbiased)


def _kernel_literal(kernel: Kernel) -> tuple[Any, ...]:
    arguments = {name: value for name, value in kernel._arguments().items() if name not in ("kernels", "scale")}
    members = tuple(_kernel_literal(member) for member in getattr(kernel, "kernels", ()))
    return type(kernel).__name__, tuple(arguments.items()), members, kernel.scale, kernel.scale_names


def _kernel_from(name: str, pairs: Any, members: Any, scale: Any, names: Any) -> Kernel:
    arguments = dict(pairs, scale=dict(zip(names, scale, strict=True)) if names else scale)
    if members:
        arguments["kernels"] = [_kernel_from(*member) for member in members]
    kernel: Kernel = getattr(families, name)(**arguments)
    return kernel


def write_settings(literal: Any) -> str:
    """A number that torch.compile has made symbolic is fixed here at its value."""

    def fixed(value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return tuple(map(fixed, value))
        return (
            float(value) if isinstance(value, torch.SymFloat) else int(value) if type(value) is torch.SymInt else value
        )

    return repr(fixed(literal))


@functools.lru_cache(64)
def read_settings(text: str) -> Settings:
    kernel, *rest = ast.literal_eval(text)
    return Settings(_kernel_from(*kernel), *rest)


def is_plain(*values: Any) -> bool:
    """Whether each is None or a dense tensor."""
    return all(value is None or (isinstance(value, torch.Tensor) and value.layout == torch.strided) for value in values)


def require_no_gradient(value: Any, name: str, advice: str = "join them by torch.stack") -> None:
    """Refuses a list that holds a tensor which requires a gradient."""
    for item in value if isinstance(value, (list, tuple)) and torch.is_grad_enabled() else ():
        if isinstance(item, torch.Tensor) and item.requires_grad:
            raise TypeError(f"{name} is a sequence of tensors whose gradients would be lost; {advice}")
        require_no_gradient(item, name, advice)


def as_tensor(value: Any, name: str) -> Any:
    """Numbers that are not a tensor. Plain ones take a way that torch.compile can follow."""
    require_no_gradient(value, name)
    if all(type(item) in (int, float) for item in (value if isinstance(value, (list, tuple)) else (value,))):
        return torch.tensor(value, dtype=torch.float64, device="cpu")
    if is_table(value):  # its columns would be matched by position
        raise TypeError(f"{name} must be a tensor or an array, not a table")
    return torch.from_numpy(to_host(as_float_array(value, name)).copy())


def one_by_one(compute: Any, axes: int, tensors: Sequence[Any], dtype: Any) -> list[Any]:
    """The results of `compute` for each problem, stacked on the problems' axes. None stays None."""
    counts = tensors[0].shape[:axes]
    if not counts.numel():
        raise ValueError("the batch of problems is empty")
    each = [compute(*(None if part is None else part.detach()[at] for part in tensors)) for at in np.ndindex(*counts)]

    def stacked(parts: Sequence[Any]) -> Any:
        whole = torch.stack(parts).reshape(*counts, *parts[0].shape) if axes else parts[0]
        return whole.to(dtype).contiguous().detach()  # not a view, which autograd would forbid changing in place

    return [None if parts[0] is None else stacked(parts) for parts in zip(*each, strict=True)]


def batching(call: Callable[..., Any]) -> Callable[..., Any]:
    """The rule for `vmap`, whose axis becomes one more leading axis of every tensor."""

    def rule(info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
        def leading(value: Any, dim: int | None) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            return value.expand(info.batch_size, *value.shape) if dim is None else value.movedim(dim, 0)

        return call(*map(leading, arguments[:-1], dims), arguments[-1] + 1), 0

    return rule


def register(name: str, compute: Any, fake: Any) -> Any:
    """The operator `credal_fast::name`, from a function with annotations."""
    operator = torch.library.custom_op(f"credal_fast::{name}", compute, mutates_args=())
    operator.register_fake(fake)
    return operator


def _no_forward_mode(*_: Any) -> None:
    raise NotImplementedError("credal_fast's operators have no forward mode (jvp); use backward or torch.func.grad")


@functools.cache
def _operators_record_under_vmap() -> bool:
    """In torch 2.5, an operator's rule for `vmap` records no gradient. The versions up to 2.12 are untried."""
    return bool(torch.__version__ >= "2.13")


def differentiable(operator: Any, save: Any, derivative: Any, batched: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls the operator under any transform. `batched` is called beneath each `vmap`.

    `torch.func.grad` cannot use an operator's registered derivative, so the same one is given as a Function too.
    Under `vmap` alone that would double the fixed cost.
    """
    operator.register_autograd(derivative, setup_context=save)
    operator.register_vmap(batching(batched))

    class Operator(torch.autograd.Function):  # type: ignore[misc]
        forward = staticmethod(lambda *arguments: operator(*arguments))
        setup_context, backward = staticmethod(save), staticmethod(derivative)
        vmap, jvp = staticmethod(batching(batched)), staticmethod(_no_forward_mode)

    def call(*arguments: Any) -> Any:
        transforms = {level.key().name for level in torch._C._functorch.get_interpreter_stack() or ()}
        is_enough = transforms == {"Vmap"} and _operators_record_under_vmap()
        return operator(*arguments) if is_enough else Operator.apply(*arguments)

    return call
