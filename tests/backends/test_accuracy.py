"""The promised accuracy holds whatever the data's offset, scale, clusters or duplicates."""

import warnings
from contextlib import nullcontext

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle
from tests.backends import kernels
from tests.backends.engine import assert_within, check_paired, check_values, largest_value, normal

HARD = (
    "offset",
    "clusters",
    "near clusters",
    "duplicates",
    "near duplicates",
    "tiny",
    "huge",
    "outliers",
    "one column",
)


def hard_samples(kind, dtype, width, rows=(45, 38)):
    """Two samples, and the spread of the rows that are near one another."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(sum(rows), width))
    z[rows[0] :] += 0.3
    far, extreme = (1e4, 1e30) if dtype == "float32" else (1e8, 1e200)
    spread = {"tiny": 1 / extreme, "huge": extreme}.get(kind, 1.0)
    if kind == "offset":
        z += far
    elif kind in ("clusters", "near clusters"):  # the second are too near to be obviously in need of care
        z += rng.choice([-1, 1], size=(len(z), 1)) * (far if kind == "clusters" else 4)
    elif kind in ("duplicates", "near duplicates"):
        z = 1.5 * z[rng.integers(0, 3, len(z))] + (kind == "near duplicates") * 1e-3 * z
    elif kind == "outliers":
        z[0], z[7, 0], z[-1], z[-2] = extreme, -far, -extreme, extreme
    elif kind == "one column":
        z[:, -1] = rng.choice([-extreme, extreme], len(z))
    z = (z * spread).astype(dtype)
    return z[: rows[0]], z[rows[0] :], spread


def refused_if(too_far, engine, message=r"needs rows within 1e\+135 bandwidths"):
    """The compiled engines refuse a heavy-tailed rational quadratic on rows that far apart. Numba computes it."""
    return pytest.raises(ValueError, match=message) if too_far and engine.backend.name != "numba" else nullcontext()


def check_mmd2(backend, kernel, x, y):
    tolerance = oracle.MMD2_TOLERANCE[x.dtype.name] * largest_value(kernel, oracle.gram(kernel, x, y))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cf.CredalWarning)
        for estimator in ("unbiased", "biased"):
            value = cf.mmd2(x, y, kernel=kernel, estimator=estimator, backend=backend)
            assert_within(value, oracle.mmd2(kernel, x, y, estimator), tolerance)


@pytest.mark.parametrize("width", [2, 24])
@pytest.mark.parametrize("kind", HARD)
def test_distance_kernels(engine, backend, dtype, kind, width):
    x, y, spread = hard_samples(kind, dtype, width)
    for name in (*kernels.BY_DISTANCE, "scaled", "mixed-bounded"):
        kernel = kernels.make(name, width, spread)
        too_far = name == "rational-1e-3" and dtype == "float64" and kind in ("outliers", "one column")
        with refused_if(too_far, engine):
            check_values(engine, kernel, x, y)
        with refused_if(too_far, engine):
            check_paired(engine, kernel, x[:9], y[-8:], 4)
        with refused_if(too_far, engine):
            check_mmd2(backend, kernel, x, y)


@pytest.mark.parametrize("kind", ["clusters", "near clusters", "duplicates", "outliers"])
def test_hard_rows_across_many_tiles(engine, backend, dtype, kind):
    x, y, spread = hard_samples(kind, dtype, 12, rows=(300, 270))
    for name in ("gaussian", "matern-0.5"):
        check_values(engine, kernels.make(name, 12, spread), x, y)
        check_mmd2(backend, kernels.make(name, 12, spread), x, y)


def test_a_few_close_pairs_among_distant_rows(engine, dtype):
    x = 100 * normal(1, 200, 16, dtype)
    y = (x[::-1] + 0.25 * normal(2, 200, 16)).astype(dtype)
    for name in kernels.BY_DISTANCE:
        check_values(engine, kernels.make(name, 16, 0.25), x, y)


@pytest.mark.parametrize("name", ["gaussian", "laplacian", "matern-0.5", "matern-1.5", "energy"])
@pytest.mark.parametrize("kind", ["duplicates", "near clusters", "constant rows"])
def test_4096_features(engine, backend, dtype, kind, name):
    if kind == "constant rows":  # every rounding error of a sum goes the same way
        x, y = (np.repeat(np.array(levels, dtype)[:, None], 4096, axis=1) for levels in ([0.1] * 4, [1.3, 1.3, 1.3]))
    else:
        x, y, _ = hard_samples(kind, dtype, 4096, rows=(14, 11))
    check_values(engine, kernels.make(name, 4096), x, y)
    check_mmd2(backend, kernels.make(name, 4096), x, y)


@pytest.mark.parametrize("name", [*kernels.RADIAL, "bandwidths"])
@pytest.mark.parametrize("width", [1, 9])
def test_the_whole_range_of_a_profile(engine, dtype, name, width):
    reach = 36 if dtype == "float32" else 290
    distances = np.concatenate([[0], np.linspace(0.01, 40, 500), np.logspace(-reach, reach, 500)])
    y = np.repeat(distances[:, None], width, axis=1).astype(dtype)
    with refused_if(name == "rational-1e-3" and dtype == "float64", engine):
        check_values(engine, kernels.make(name, width), y[:1], y)


@pytest.mark.parametrize("alpha", [1e-15, 1e-7, 1e-3, 0.049, 0.05])
@pytest.mark.parametrize("width", [1, 9])
def test_a_heavy_tail_is_right_up_to_where_it_is_refused(engine, alpha, width):
    kernel = cf.RationalQuadratic(1.0, alpha=alpha)
    y = np.repeat(np.append(0, np.logspace(-150, 135, 200))[:, None], width, axis=1)
    check_values(engine, kernel, y[:1], y)
    for further in (10, 1e30):
        with refused_if(alpha < 0.05, engine):
            check_values(engine, kernel, y[:1], further * y)


@pytest.mark.parametrize("alpha", [1e-300, 1e-30, 1e-7, 1e7, 1e30, 1e300])
def test_any_alpha(engine, dtype, alpha):
    x, y, _ = hard_samples("outliers", dtype, 9)
    with refused_if(alpha == 1e-7 and dtype == "float64", engine):
        check_values(engine, cf.RationalQuadratic(3.0, alpha=alpha), x, y)


@pytest.mark.parametrize("sigma", [1e-200, 1e-40, 1e-20, 1e20, 1e40, 1e200])
def test_a_bandwidth_far_from_the_data(engine, dtype, sigma):
    x, y, _ = hard_samples("duplicates", dtype, 9)
    for name in kernels.RADIAL:
        with refused_if(name == "rational-1e-3" and sigma == 1e-200, engine):
            check_values(engine, kernels.make(name, 9, sigma), x, y)


def test_columns_of_very_different_scales(engine, dtype):
    reach = 30 if dtype == "float32" else 200
    scale = np.logspace(-reach, reach, 10)
    x, y = (((normal(seed, 30, 10) + 100) * scale).astype(dtype) for seed in (3, 4))
    for kernel in (
        cf.Gaussian(3.0, scale=scale),
        cf.Laplacian(9.0, scale=scale),
        cf.Energy(scale=scale),
        cf.Linear(scale=scale),
    ):
        check_values(engine, kernel, x, y)


def test_differences_that_overflow(engine, dtype):
    top = float(np.finfo(dtype).max)
    x = np.repeat(np.array([[top], [-top], [0], [top]], dtype), 9, axis=1)
    for name in ("gaussian", "laplacian", "matern-2.5", "rational"):
        expected = [[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 1]]
        assert_within(engine.gram(kernels.make(name, 9), x), expected, oracle.VALUE_TOLERANCE[dtype])
    heavy_tail = np.exp(-1e-3 * (2 * (np.log(top) + np.log(2)) - np.log(2e-3)))
    with refused_if(dtype == "float64", engine, "the distances overflow float64"):
        assert_within(engine.gram(kernels.make("rational-1e-3", 9), x)[0, 1], heavy_tail, oracle.VALUE_TOLERANCE[dtype])


@pytest.mark.parametrize("kind", ["offset", "clusters", "duplicates"])
def test_dot_product_kernels_keep_float64s_digits(engine, dtype, kind):
    x, y, _ = hard_samples(kind, dtype, 24)
    for kernel in (cf.Linear(), cf.Polynomial()):
        check_values(engine, kernel, x, y)
        expected = oracle.gram(kernel, x, y)
        assert_within(engine.cross_sum(kernel, x, y), expected.sum(), 1e-13 * np.abs(expected).sum())


def test_a_kernel_is_1_on_the_diagonal(engine, dtype):
    x = 5 * normal(5, 150, 40, dtype)
    for name in kernels.RADIAL:
        assert_within(np.diag(engine.gram(kernels.make(name, 40), x)), np.ones(150), np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "primitive", ["gram", "cross_sum", "self_sums", "self_moments", "product", "linear_terms", "block_sums"]
)
@pytest.mark.parametrize(("kernel", "size"), [(cf.Polynomial(9), 1e30), (cf.Linear(), 1e200), (cf.Energy(), 1.5e308)])
def test_overflow_is_an_error(engine, primitive, kernel, size):
    x = np.tile([[size], [-size]], (3, 2))
    arguments = {"self_sums": (), "self_moments": (), "product": (x, np.ones((6, 1))), "block_sums": (x, 3)}
    with pytest.raises(ValueError, match="overflow"):
        getattr(engine, primitive)(kernel, x, *arguments.get(primitive, (x,)))


def test_overflow_of_float32_is_an_error_only_where_it_is_stored(engine):
    x = np.array([[1e30], [2e30]], np.float32)
    with pytest.raises(ValueError, match="overflow"):
        engine.gram(cf.Linear(), x)
    assert engine.cross_sum(cf.Linear(), x, x) == pytest.approx(9e60, rel=1e-6)


def test_overflow_of_a_weighted_sum_is_an_error(engine, dtype):
    x, huge = np.zeros((3, 1), dtype), np.full(3, 1e308)
    with pytest.raises(ValueError, match="overflow"):
        engine.cross_sum(cf.Gaussian(1.0), x, x, huge, huge)
    with pytest.raises(ValueError, match="overflow"):
        engine.product(cf.Gaussian(1.0), x, x, huge[:, None])


@pytest.mark.parametrize("sentinel", [1e4, 1e8, 1e12])
def test_one_huge_entry_does_not_blur_the_other_distances(engine, sentinel):
    """It sets the energy kernel's unit, and then cancels in the unbiased MMD²."""
    x, y = (normal(seed, rows, 64, "float32") / 8 for seed, rows in ((20, 260), (21, 9)))
    x[-1, 5] = sentinel
    expected = oracle.gram(cf.Energy(), x, y)
    assert_within(engine.gram(cf.Energy(), x, y) / expected, np.ones_like(expected), 2e-5)
