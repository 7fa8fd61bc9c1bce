"""Which path runs, that each keeps the promise, and that no schedule changes a bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle
from tests.backends import kernels
from tests.backends.engine import assert_within, check_reductions, check_values, every_result, normal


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


@pytest.mark.parametrize("width", [12, 16, 128, 768])
def test_ordinary_data_stays_on_the_tensor_cores(emulator, emulated, width):
    x, y = (normal(seed, 100, width, "float32", shift=1000) for seed in (4, 5))
    kernel = cf.Gaussian((2 * width) ** 0.5)
    assert_within(emulated.gram(kernel, x, y), oracle.gram(kernel, x, y), 1e-6)
    assert emulator.counts.mma == 8 * 48 * -(-width // 8)  # warps, instructions for 8 features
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
        (cf.Gaussian(5.0), 11, "float32"),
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
