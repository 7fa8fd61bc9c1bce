"""What the CUDA backend needs, and what to do about each part that is missing."""

from __future__ import annotations

import importlib
from typing import Any

from credal_fast._arrays.device import INSTALL_CUPY

# Equals kInterfaceVersion in csrc/python/cuda_module.cpp. Raise both when a binding changes.
INTERFACE_VERSION = 2

NOTE = (
    "an earlier revision of the CUDA backend passed its self-check and benchmark on an NVIDIA H100; this one is only "
    "compiled and emulated"
)

_REBUILD = "put nvcc 12 or later on PATH and reinstall credal_fast from source with CREDAL_FAST_CUDA=ON"


def load() -> tuple[Any, Any]:
    """The extension module and CuPy. Raises `RuntimeError`, naming all that is missing."""
    missing = []
    extension = cupy = None
    try:
        extension = importlib.import_module("credal_fast._credal_fast_cuda")
    except ModuleNotFoundError:
        missing.append(f"credal_fast was built without its CUDA module ({_REBUILD})")
    except ImportError as error:
        missing.append(f"the CUDA module failed to load: {error} ({_REBUILD})")
    else:
        missing.extend(_faults_of(extension))
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        missing.append(f"CuPy {'is not installed' if absent else f'failed to import: {error}'} ({INSTALL_CUPY})")
    if missing:
        raise RuntimeError(f'backend="cuda" is unavailable: {"; and ".join(missing)}')
    return extension, cupy


def _faults_of(extension: Any) -> list[str]:
    if extension.interface_version != INTERFACE_VERSION:
        return [f"the CUDA module {extension.__file__} was built from other sources ({_REBUILD})"]
    try:
        extension.device_count()
    except RuntimeError as error:
        if "cudaErrorInsufficientDriver" in str(error):
            return [f"there is no NVIDIA driver for CUDA {extension.cuda_version} (install or update the driver)"]
        if "cudaErrorNoDevice" in str(error):
            return ["the NVIDIA driver sees no GPU (check nvidia-smi and CUDA_VISIBLE_DEVICES)"]
        return [f"the NVIDIA driver cannot be used: {error}"]
    return []
