"""The list of kernel classes, and a kernel as a dict for JSON, stored files and results."""

from __future__ import annotations

from typing import Any

from credal_fast._kernels import families
from credal_fast._kernels.base import Kernel
from credal_fast._stored import plain

KERNELS: dict[str, type[Kernel]] = {
    "gaussian": families.Gaussian,
    "laplacian": families.Laplacian,
    "matern": families.Matern,
    "rational-quadratic": families.RationalQuadratic,
    "energy": families.Energy,
    "linear": families.Linear,
    "polynomial": families.Polynomial,
}
"""Every kernel with a formula of its own, by the name that the command line gives it."""

_BY_CLASS_NAME = {kind.__name__: kind for kind in (*KERNELS.values(), families.Mixture)}


def kernel_to_dict(kernel: Kernel) -> dict[str, Any]:
    """The name of its class, and the arguments that make it again."""
    given = {name: value for name, value in kernel._arguments().items() if value is not None}
    if isinstance(kernel, families.Mixture):
        given["kernels"] = [*map(kernel_to_dict, kernel.kernels)]
    return {"name": type(kernel).__name__, **plain(given)}


def kernel_from_dict(data: dict[str, Any]) -> Kernel:
    kind, arguments = _BY_CLASS_NAME[data["name"]], {name: value for name, value in data.items() if name != "name"}
    if kind is families.Mixture:
        arguments["kernels"] = [*map(kernel_from_dict, arguments["kernels"])]
    kernel: Kernel = kind(**arguments)
    return kernel
