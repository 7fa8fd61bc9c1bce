"""The CUDA backend as a target of the common suite: on the emulator, and on a real device."""

import os
import sys
from contextlib import contextmanager

import numpy as np

from credal_fast._arrays.convert import to_host
from credal_fast._backends.select import select_backend
from tests.cuda import emulation

ON_DEVICE = os.environ.get("CREDAL_FAST_REQUIRE_GPU") == "1"


def same_strides_on_device(array):
    """A copy of the bytes that the array spans, and no more."""
    cupy = sys.modules["cupy"]
    if array.size == 0:
        return cupy.asarray(array)
    reaches = [
        (extent - 1) * stride // array.itemsize for extent, stride in zip(array.shape, array.strides, strict=True)
    ]
    lowest = array[tuple(slice(-1, None) if reach < 0 else slice(1) for reach in reaches)]
    span = np.lib.stride_tricks.as_strided(lowest, (sum(map(abs, reaches)) + 1,), (array.itemsize,))
    start = -sum(reach for reach in reaches if reach < 0) * array.itemsize
    return cupy.ndarray(array.shape, array.dtype, cupy.asarray(span.copy()).data + start, array.strides)


def cuda_targets(base):
    """Those that the environment asks for, as subclasses of `base`."""

    class CudaTarget(base):
        to_device = staticmethod(same_strides_on_device)
        to_host = staticmethod(to_host)

    class Emulated(CudaTarget):
        @contextmanager
        def selected(self):
            with emulation.emulator().installed():
                yield

    class Hardware(CudaTarget):
        def unavailable(self):
            try:
                select_backend("cuda")
            except RuntimeError as error:
                return str(error)
            return None

        @contextmanager
        def selected(self):
            """A stream that does not wait for the default one, so that work on the wrong stream shows."""
            import cupy

            with cupy.cuda.Stream(non_blocking=True):
                yield

    emulated = [Emulated("cuda-emulator", "cuda")] if emulation.FOLDER else []
    return emulated + ([Hardware("cuda-device", "cuda")] if ON_DEVICE else [])
