"""The list of kernel classes, and the kernel that a stored `Kernel.to_dict` stands for."""

from __future__ import annotations

from typing import Any

from credal_fast._kernels import families
from credal_fast._kernels.base import Kernel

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


def kernel_from_dict(data: dict[str, Any]) -> Kernel:
    kind, arguments = _BY_CLASS_NAME[data["name"]], {name: value for name, value in data.items() if name != "name"}
    if names := arguments.pop("scale_names", None):  # JSON holds a name that is a tuple as a list
        names = [tuple(name) if isinstance(name, list) else name for name in names]
        arguments["scale"] = dict(zip(names, arguments["scale"], strict=True))
    if kind is families.Mixture:
        arguments["kernels"] = [*map(kernel_from_dict, arguments["kernels"])]
    codes = arguments.pop("codes", ())
    kernel: Kernel = kind(**arguments)
    return kernel._with_codes(codes)
