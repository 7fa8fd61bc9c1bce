"""The C++ backend: the extension module's functions behind the backend protocol."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends import threadpool
from credal_fast._backends.protocol import Gradient, Groups, GroupSums, Job, LabelSums, Metric, Terms
from credal_fast._backends.shuffle import Shuffle

# Equals kInterfaceVersion in csrc/python/cpu_module.cpp. Raise both when a binding changes.
INTERFACE_VERSION = 5


def _import_extension() -> tuple[Any, str | None]:
    remedy = "Install a C++17 compiler and reinstall credal_fast"
    try:
        module = importlib.import_module("credal_fast._credal_fast_cpu")
    except ModuleNotFoundError:
        return None, f"the C++ extension was not built. {remedy}"
    except ImportError as error:
        return None, f"the C++ extension failed to load ({error}). {remedy}"
    if module.interface_version != INTERFACE_VERSION:
        return None, f"the C++ extension {module.__file__} was built from other sources. Reinstall credal_fast"
    threadpool.register(module)
    return module, None


_module, UNAVAILABLE = _import_extension()
if TYPE_CHECKING:  # so that the calls below are checked against the stub
    from credal_fast import _credal_fast_cpu

    extension = _credal_fast_cpu
else:
    extension = _module


def _options(job: Job) -> tuple[bool, int, Any, bool, bool]:
    return job.dtype == FLOAT64, job.threads or 0, job.report, job.averaged, job.coarse


def _key(order: Shuffle | None) -> tuple[int, int] | None:
    return None if order is None else (order.seed, order.stream)


class Batch(NamedTuple):
    """Each sample is row-major, with one problem's rows after another's."""

    kernels: list[Terms]
    """One for all problems, or one for each."""
    problems: int
    x: Array
    y: Array
    team: tuple[int, int] = (0, 0)
    """OpenMP threads to work on in place of the engine's: the address of `GOMP_parallel`, or 0, and their number."""


class CppPacked:
    def __init__(self, terms: Terms, y: Array, job: Job) -> None:
        self._packed = extension.PackedSample(terms, y, _options(job))

    def cross_sum(self, x: Array, job: Job) -> float:
        return self._packed.cross_sum(x, _options(job))

    def product(self, x: Array, v: Array, job: Job) -> Array:
        return self._packed.product(x, v, _options(job))


class CppBackend:
    name = "cpp"

    def __init__(self) -> None:
        if UNAVAILABLE:
            raise RuntimeError(f'backend="cpp" is unavailable: {UNAVAILABLE}')

    def first_nonfinite_row(self, x: Array, job: Job) -> int:
        return extension.first_nonfinite_row(x, _options(job))

    def permutation(self, count: int, seed: int, stream: int) -> Array:
        return extension.permutation(count, seed, stream)

    def gram(self, terms: Terms, x: Array, y: Array | None, out: Array, job: Job) -> None:
        extension.gram(terms, x, y, out, _options(job))

    def cross_sum(self, terms: Terms, x: Array, y: Array, wx: Array | None, wy: Array | None, job: Job) -> float:
        return extension.cross_sum(terms, x, y, wx, wy, _options(job))

    def self_sums(self, terms: Terms, x: Array, w: Array | None, job: Job) -> tuple[float, float]:
        return extension.self_sums(terms, x, w, _options(job))

    def byte_sums(
        self, terms: Terms, x: Array, y: Array, wx: Array | None, wy: Array | None, job: Job
    ) -> tuple[float, ...] | None:
        return extension.byte_sums(terms, x, y, wx, wy, _options(job))

    def self_moments(self, terms: Terms, x: Array, job: Job) -> tuple[Array, float]:
        return extension.self_moments(terms, x, _options(job))

    def product(self, terms: Terms, x: Array, y: Array | None, v: Array, job: Job) -> Array:
        return extension.product(terms, x, y, v, _options(job))

    def linear_terms(
        self, terms: Terms, x: Array, y: Array, x_order: Shuffle | None, y_order: Shuffle | None, job: Job
    ) -> Array:
        return extension.linear_terms(terms, x, y, _key(x_order), _key(y_order), _options(job))

    def block_sums(
        self, terms: Terms, x: Array, y: Array, x_order: Shuffle | None, y_order: Shuffle | None, size: int, job: Job
    ) -> Array:
        return extension.block_sums(terms, x, y, _key(x_order), _key(y_order), size, _options(job))

    def random_labels(self, rows: int, ones: int, count: int, seed: int, job: Job) -> Array:
        labels: Array = extension.random_labels(rows, ones, count, seed, _options(job))
        return labels.reshape(-1, count)

    def label_sums(self, terms: Terms, separate: bool, z: Array, labels: Array, job: Job) -> LabelSums:
        within, marginal, total, squares = extension.label_sums(terms, separate, z, labels, _options(job))
        return LabelSums(within.reshape(len(total), -1), marginal.reshape(len(total), -1), total, squares)

    def group_sums(
        self,
        terms: Terms,
        x: Array,
        x_groups: Groups,
        y: Array | None,
        y_groups: Groups | None,
        job: Job,
        *,
        separate: bool = False,
        squares: bool = False,
    ) -> GroupSums:
        other = None if y is None or y_groups is None else (y, *y_groups)
        sums = extension.group_sums(terms, separate, (x, *x_groups), other, squares, job.split_rows, _options(job))
        shape = len(sums[2]), len(x_groups.sizes)
        return GroupSums(sums[0].reshape(*shape, -1), sums[1].reshape(shape), *sums[2:])

    def gradient(self, terms: Terms, x: Array, y: Array | None, w: Array, job: Job) -> Gradient:
        values, rows, log_sigmas = extension.gradient(terms, x, y, w, _options(job))
        return Gradient(values, rows.reshape(x.shape), log_sigmas.reshape(len(x), -1))

    # The next three are beyond the protocol; see csrc/cpu/batch.hpp. They fill the arrays that they are given.

    def batch_mmd2(
        self, batch: Batch, unbiased: bool, out: Array, by_x: Array | None, by_y: Array | None, job: Job
    ) -> bool:
        return extension.batch_mmd2(batch, unbiased, out, by_x, by_y, _options(job))

    def batch_product(self, batch: Batch, v: Array, out: Array, job: Job) -> bool:
        return extension.batch_product(batch, v, out, _options(job))

    def batch_product_gradients(self, batch: Batch, outer: Array, v: Array, by_x: Array, by_y: Array, job: Job) -> bool:
        return extension.batch_product_gradients(batch, outer, v, by_x, by_y, _options(job))

    def median_distance(self, metric: Metric, x: Array, job: Job) -> float:
        return extension.median_distance(metric, x, _options(job))

    def pack(self, terms: Terms, y: Array, job: Job) -> CppPacked:
        return CppPacked(terms, y, job)
