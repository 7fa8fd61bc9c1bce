"""Which path runs, that each keeps the promise, and that no schedule changes a bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._kernels.base import describe
from credal_fast._tables.samples import Columns
from tests import oracle, targets
from tests.backends import kernels, test_gradient, test_labels
from tests.backends.engine import Engine, assert_within, check_reductions, check_values, every_result, normal


def mixed_tiles(dtype):
    """Two samples with tiles that the guard accepts and tiles that it rejects, in strips of several."""
    x, y = normal(0, 270, 20, dtype), normal(1, 66, 20, dtype, shift=0.2)
    x[140:143] += 300
    return x, y, normal(2, 270, 1)[:, 0], normal(3, 270, 3)


@pytest.mark.parametrize(
    ("name", "dtype"), [("gaussian", "float32"), ("mixed-bounded", "float32"), ("mixed-metrics", "float64")]
)
def test_no_schedule_changes_a_bit(emulator, emulated, name, dtype):
    calls = every_result(emulated, kernels.make(name, 20), *mixed_tiles(dtype))
    kernel, (x, y, w, _) = kernels.make(name, 20), mixed_tiles(dtype)
    terms, bits = describe(kernel, Columns(20)), test_labels.some_bits(len(x), 17)
    calls["label_sums"] = lambda: np.concatenate(test_labels.label_sums(emulated, terms, False, x, bits), axis=None)
    calls["gradient"] = lambda: np.concatenate(test_gradient.gradient(emulated, kernel, y, x, w), axis=None)
    found = []
    for order, seed in (("forward", 0), ("reverse", 0), ("random", 1)):
        emulator.configure(order, seed)
        found.append({primitive: call().tobytes() for primitive, call in calls.items()})
    assert found[0] == found[1] == found[2]


def test_runs_and_concurrent_callers_agree(engine):
    x, y, _, v = mixed_tiles("float32")
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: engine.product(cf.Gaussian(4.0), y, x, v).tobytes(), range(4)))
    assert len(found) == 1


def test_strips_of_accepted_and_rejected_tiles(engine):
    x, y, *_ = mixed_tiles("float32")
    check_values(engine, cf.Gaussian(4.0), x, y)
    check_reductions(engine, cf.Gaussian(4.0), x, y, columns=[33])


@pytest.mark.parametrize("width", [8, 16, 128, 768])
def test_ordinary_data_stays_on_the_tensor_cores(emulator, emulated, width):
    x, y = (normal(seed, 100, width, "float32", shift=1000) for seed in (4, 5))
    kernel = cf.Gaussian((2 * width) ** 0.5)
    assert_within(emulated.gram(kernel, x, y), oracle.gram(kernel, x, y), 1e-6)
    assert emulator.counts.mma == 8 * 48 * -(-width // 16)  # warps, instructions for 16 features
    assert emulator.counts.yes_votes == 0


def test_the_guard_rejects_only_the_tiles_that_need_it(emulator, emulated):
    x = mixed_tiles("float32")[0]
    x[:128] = x[:128] * 0.5
    x[140:143] = x[0] + 30 + 0.1 * x[1:4]
    emulated.gram(cf.Gaussian(6.0), x)
    assert emulator.counts.yes_votes == 1


@pytest.mark.parametrize(
    ("kernel", "width", "dtype"),
    [
        (cf.Gaussian(5.0), 7, "float32"),
        (cf.Gaussian(5.0), 16, "float64"),
        (cf.Laplacian(5.0), 16, "float32"),
    ],
)
def test_what_does_not_use_tensor_cores(emulator, emulated, kernel, width, dtype):
    check_values(emulated, kernel, normal(6, 9, width, dtype), normal(7, 9, width, dtype))
    assert (emulator.counts.launches > 0, emulator.counts.mma) == (True, 0)


@pytest.mark.parametrize(
    ("name", "width"),
    [*((name, 16) for name in ("gaussian", "matern-1.5", "matern-2.5", "rational")), ("gaussian", 400)],
)
def test_truncation_does_not_bias_duplicated_rows(engine, name, width):
    """At the largest norms that the guard accepts, where all products have one sign and no error averages out."""
    kernel, levels = kernels.make(name, width), np.linspace(0.2, 2.5, 24)
    half = (levels[:, None] * (1 + 0.01 * normal(8, 24, width))).astype("float32")
    for count in (6, 12, 24):
        x = np.concatenate([half[:count], -half[:count]])
        assert_within(engine.gram(kernel, x, x.copy()), oracle.gram(kernel, x), 1e-6)


@pytest.mark.parametrize("far", [300, 2000, 1e6])
@pytest.mark.parametrize(
    "kernel",
    [
        cf.RationalQuadratic(1.0, alpha=0.5),
        cf.Mixture([cf.Gaussian(1.0), cf.Gaussian(3000.0)]),
        cf.Mixture([cf.Gaussian(3000.0), cf.Gaussian(1.0)]),
    ],
)
def test_rows_beyond_the_range_of_float16(engine, kernel, far):
    """Where the kernel has not decayed, in x and in y, beside pairs that the narrow bandwidth tells apart."""
    x, y = (normal(seed, rows, 16, "float32") / 4 for seed, rows in ((9, 300), (10, 20)))
    x[290, 3] += far  # not among the rows that give the centre
    for a, b in ((x, y), (y, x)):
        assert_within(engine.gram(kernel, a, b), oracle.gram(kernel, a, b), 2e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_label_sums_without_tensor_cores(uninstalled_emulator, dtype):
    with uninstalled_emulator.installed(fresh=True) as emulator:
        emulator.configure(architecture=75)
        engine = Engine(*targets.select(["cuda-emulator"]))
        test_labels.check(engine, cf.Energy(), normal(11, 70, 3, dtype), test_labels.some_bits(70, 18))
        assert emulator.counts.mma == 0


@pytest.mark.parametrize(("dtype", "sigma", "tolerance"), [("float32", 0.15, 1e-4), ("float64", 0.05, 1e-11)])
def test_label_sums_of_tiny_values_keep_their_digits(engine, dtype, sigma, tolerance):
    z, kernel, bits = np.eye(40, dtype=dtype), cf.Gaussian(sigma), test_labels.some_bits(40, 5)
    value, ones = np.exp(-1 / sigma**2), bits.sum(axis=0)
    sums = test_labels.label_sums(engine, describe(kernel, Columns(40)), False, z, bits)
    assert sums.within[0] / value == pytest.approx(ones * (ones - 1), rel=tolerance)
