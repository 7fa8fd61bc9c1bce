"""Runs the CUDA backend's own Python code on the emulator that tests/cuda/check.sh builds."""

import ctypes
import importlib.machinery
import importlib.util
import os
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

from credal_fast._backends import select
from credal_fast._backends.cuda.backend import CudaBackend
from tests.cuda import standin

FOLDER = os.environ.get("CREDAL_FAST_EMULATOR")
ORDERS = ("forward", "reverse", "random")


class Counts(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_long) for name in ("launches", "runtime_calls", "mma", "yes_votes", "skips", "waits")),
        ("last_stream", ctypes.c_size_t),
        ("last_device", ctypes.c_int),
    )


@contextmanager
def modules(replacements):
    """Replace just these entries of sys.modules; None makes an import fail."""
    before = {name: sys.modules[name] for name in replacements if name in sys.modules}
    sys.modules.update(replacements)
    try:
        yield
    finally:
        for name in replacements:
            sys.modules.pop(name, None)
        sys.modules.update(before)


class Emulator:
    def __init__(self, variant):
        path = str(Path(FOLDER).resolve() / f"{variant}.so")
        loader = importlib.machinery.ExtensionFileLoader("_credal_fast_cuda", path)
        self.extension = importlib.util.module_from_spec(importlib.util.spec_from_loader(loader.name, loader))
        loader.exec_module(self.extension)
        self._library = ctypes.CDLL(path)
        self._library.emulator_counts.restype = ctypes.POINTER(Counts)
        self._library.emulator_register_memory.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
        standin.register_memory = self._library.emulator_register_memory
        self.counts = self._library.emulator_counts().contents
        self._backend = None

    def configure(self, order="random", seed=0, architecture=90, devices=2, skip="", coarse_mma=False, fail_after=-1):
        """Also clears the counts."""
        seed, fail_after = ctypes.c_long(seed), ctypes.c_long(fail_after)
        self._library.emulator_configure(
            ORDERS.index(order), seed, architecture, devices, skip.encode(), coarse_mma, fail_after
        )

    @contextmanager
    def installed(self, fresh=False):
        """Make it what `backend="cuda"` means. A fresh backend has yet to load and to check its devices."""
        load, backends = select._load, [] if fresh or self._backend is None else [self._backend]

        def load_emulated(name):
            if name != "cuda":
                return load(name)
            if not backends:
                backends.append(CudaBackend(lambda: load(select.automatic_backend_name())))
            return backends[0]

        self.configure()
        replaced = {"cupy": standin.module, "credal_fast._credal_fast_cuda": self.extension}
        with modules(replaced), mock.patch.object(select, "_load", load_emulated):
            if not fresh and self._backend is None:
                self._backend = load_emulated("cuda")
                with self._backend._device_for(None):
                    self.configure()
            yield self


@cache
def emulator(variant="emulator"):
    return Emulator(variant)
