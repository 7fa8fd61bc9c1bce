"""What the common suite runs on: each backend, and each instruction set of the C++ one.

To add a target, subclass `Target` and append it to `TARGETS`.
"""

import functools
import os
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from credal_fast._backends import cpp
from credal_fast._backends.protocol import Backend
from credal_fast._backends.select import select_backend
from tests.cuda.targets import cuda_targets

PRIMITIVES = tuple(name for name in vars(Backend) if not name.startswith("_"))
_WITHOUT_TILES = ("median_distance", "first_nonfinite_row", "permutation", "random_labels", "pack")
KERNEL_PRIMITIVES = tuple(name for name in PRIMITIVES if name not in _WITHOUT_TILES)
_BATCHES = ("batch_mmd2", "batch_product", "batch_product_gradients")


class Target:
    """`name` is the test id, and `backend` what to pass as `backend=`."""

    required = True
    """Whether being unavailable fails the tests, or only skips them."""

    def __init__(self, name, backend):
        self.name, self.backend = name, backend

    def unavailable(self):
        """The reason, or None."""
        return None

    def to_device(self, array):
        """A NumPy array as the backend's primitives take it, with the same strides."""
        return array

    def to_host(self, array):
        return np.asarray(array)

    @contextmanager
    def selected(self):
        """Make `backend=self.backend` mean this target."""
        yield

    def check_ran(self, primitive):
        """Called on the thread that has just finished a primitive."""

    @contextmanager
    def active(self):
        """Select the target and check each primitive. Yields the list of those that have started on it."""
        started = []

        def watch(primitive, method):
            def watched(*arguments, **options):
                started.append(primitive)
                result = method(*arguments, **options)
                self.check_ran(primitive)
                return result

            return watched

        with self.selected(), ExitStack() as patches:
            backend = select_backend(self.backend)
            assert backend.name == self.backend
            for primitive in filter(functools.partial(hasattr, backend), PRIMITIVES + _BATCHES):
                method = getattr(type(backend), primitive)
                patches.enter_context(mock.patch.object(type(backend), primitive, watch(primitive, method)))
            yield started


class CppTarget(Target):
    required = os.environ.get("CREDAL_FAST_REQUIRE_NATIVE") == "1"

    def __init__(self, isa):
        super().__init__(f"cpp-{isa}", "cpp")
        self.isa = isa

    def unavailable(self):
        return cpp.UNAVAILABLE

    @contextmanager
    def selected(self):
        before = cpp.extension.instruction_set()
        cpp.extension.set_instruction_set(self.isa)
        cpp.extension.last_instruction_set()  # reading clears it
        try:
            yield
        finally:
            cpp.extension.set_instruction_set(before)

    def check_ran(self, primitive):
        ran = cpp.extension.last_instruction_set()
        allowed = (self.isa,) if primitive in KERNEL_PRIMITIVES else (self.isa, "")
        assert ran in allowed, f"{primitive} ran on {ran!r}, not on {self.isa!r}"


TARGETS = [
    Target("numba", "numba"),
    *map(CppTarget, cpp.extension.instruction_sets() if cpp.extension else ["baseline"]),
    *cuda_targets(Target),
]


def select(names):
    """The targets with these names, or of these backends."""
    known = {target.name for target in TARGETS} | {target.backend for target in TARGETS}
    if unknown := sorted(set(names) - known):
        raise ValueError(f"unknown targets {unknown}; choose from {sorted(known)}")
    return [target for target in TARGETS if target.name in names or target.backend in names]
