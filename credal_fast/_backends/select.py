"""Choice of a backend by name."""

from __future__ import annotations

from functools import cache

from credal_fast._arrays import scalars
from credal_fast._backends import cpp
from credal_fast._backends.protocol import Backend
from credal_fast._warnings import FallbackWarning, warn

BACKEND_NAMES = ("auto", "cpp", "cuda", "numba")

_fallback_announced = False


def select_backend(name: str, on_device: bool = False) -> Backend:
    """The named backend, for samples on the host or on a CUDA device. Raises `RuntimeError` if it is unavailable."""
    global _fallback_announced
    scalars.choice(name, "backend", BACKEND_NAMES)
    if on_device:
        if name not in ("auto", "cuda"):
            raise ValueError(
                f'backend="{name}" cannot read samples on a CUDA device; use "auto", or move them to the host'
            )
        return _load("cuda")
    if name == "auto":
        name = automatic_backend_name()
        if name == "numba" and not _fallback_announced:
            _fallback_announced = True
            warn(f"credal_fast is using its slower Numba fallback, because {cpp.UNAVAILABLE}", FallbackWarning)
    return _load(name)


def automatic_backend_name() -> str:
    """What "auto" stands for with host arrays."""
    return "numba" if cpp.UNAVAILABLE else "cpp"


@cache
def _load(name: str) -> Backend:
    if name == "cpp":
        return cpp.CppBackend()
    if name == "numba":
        try:
            from credal_fast._backends.numba.backend import NumbaBackend
        except ImportError as error:
            raise RuntimeError(f'backend="numba" is unavailable: Numba failed to import ({error})') from error
        return NumbaBackend()
    from credal_fast._backends.cuda.backend import CudaBackend

    return CudaBackend(lambda: _load(automatic_backend_name()))
