"""`mmd2` and `witness`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import credal_fast as cf
from tests import oracle
from tests.samples import X, Y

KERNEL = cf.Gaussian(1.5)
ESTIMATORS = ("unbiased", "biased", "linear", "block")


def samples(m, n, dtype="float64", seed=0):
    z = np.random.default_rng(seed).normal(size=(m + n, 3))
    return z[:m].astype(dtype), (z[m:] + 0.5).astype(dtype)


@pytest.mark.parametrize(
    ("kernel", "estimator", "y", "expected"),
    [
        (cf.Gaussian(1), "unbiased", Y, 0.056456381217002416),  # frouros
        (cf.Gaussian(1), "biased", Y, 0.42927594550979314),
        (None, "unbiased", Y, 0.3700581273887247),
        (None, "biased", Y, 0.5101521639382411),
        (cf.Linear(), "unbiased", Y, 9.7),
        (cf.Polynomial(), "unbiased", Y, 2290.4375),  # torchmetrics' KID
        (cf.Polynomial(), "unbiased", Y[:3], 592.9375),
        (cf.Gaussian(10), "biased", Y, 105.25516129697499 / 1000),  # CMMD
    ],
)
def test_known_values(backend, kernel, estimator, y, expected):
    value = cf.mmd2(X, y, kernel=kernel, estimator=estimator, backend=backend)
    assert type(value) is float
    assert value == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("kernel", "half"),
    [
        (cf.Gaussian(1), 0.21463797275489657),
        (cf.Matern(1, nu=0.5), 0.21634766987851728),
        (cf.Energy(), 1.7350676317261344),
    ],
)
def test_geomloss_values(backend, kernel, half):
    """GeomLoss takes a row's distance from itself to be 1e-4."""
    assert cf.mmd2(X, Y, kernel=kernel, estimator="biased", backend=backend) / 2 == pytest.approx(half, abs=1e-4)


@pytest.mark.parametrize(("sigma", "expected"), [(1.58113885, 0.195767876222325), (2.91547585, 0.37470330391056084)])
def test_alibi_detect_values(backend, sigma, expected):
    """It holds the bandwidth in float32."""
    assert cf.mmd2(X, Y, kernel=cf.Gaussian(sigma), backend=backend) == pytest.approx(expected, abs=1e-7)


def test_against_scikit_learns_gram_matrices(backend):
    x, y = samples(130, 75)
    xx, yy, xy = (rbf_kernel(a, b, gamma=0.3) for a, b in ((x, x), (y, y), (x, y)))
    expected = (xx.sum() - 130) / (130 * 129) + (yy.sum() - 75) / (75 * 74) - 2 * xy.mean()
    assert cf.mmd2(x, y, kernel=cf.Gaussian(gamma=0.3), backend=backend) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
@pytest.mark.parametrize("kernel", [KERNEL, cf.Energy(), cf.Polynomial(2)], ids=repr)
def test_weights(backend, kernel, estimator, dtype):
    x, y = samples(41, 23, dtype)
    wx, wy = np.arange(41) % 4, np.random.default_rng(1).random(23)
    options = {"kernel": kernel, "estimator": estimator, "backend": backend}
    for a, b in ((None, None), (wx, None), (None, wy), (wx, wy)):
        expected = pytest.approx(oracle.mmd2(kernel, x, y, estimator, a, b), abs=oracle.MMD2_TOLERANCE[dtype])
        assert cf.mmd2(x, y, x_weights=a, y_weights=b, **options) == expected
    assert cf.mmd2(x, y, x_weights=wx * 5e307, y_weights=(wy * 1e-300)[:, None], **options) == expected


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("small", [1e-9, 1e-20, 1e-200])
def test_one_dominant_weight(backend, dtype, small):
    (x, y), weights = samples(6, 7, dtype), [small, 1, small, 2 * small, 0, small]
    expected = pytest.approx(oracle.mmd2(KERNEL, x, y, x_weights=weights), abs=oracle.MMD2_TOLERANCE[dtype])
    assert cf.mmd2(x, y, kernel=KERNEL, x_weights=weights, backend=backend) == expected


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("m", "n"), [(2, 2), (3, 4), (100, 100), (99, 97), (91, 95)])
def test_paired_estimators_in_order(backend, dtype, m, n):
    x, y = samples(m, n, dtype)

    def check(expected, **options):
        value = cf.mmd2(x, y, kernel=KERNEL, shuffle=False, backend=backend, **options)
        assert value == pytest.approx(expected, abs=oracle.MMD2_TOLERANCE[dtype])

    check(oracle.linear_terms(KERNEL, x, y).mean(), estimator="linear")
    check(oracle.block_terms(KERNEL, x, y, max(2, int(min(m, n) ** 0.5))).mean(), estimator="block")
    check(oracle.mmd2(KERNEL, x[: min(m, n)], y[: min(m, n)]), estimator="block", block_size=min(m, n))


@pytest.mark.parametrize("estimator", ["linear", "block"])
def test_shuffled_estimators_average_to_the_unbiased_one_on_sorted_data(backend, estimator):
    x, y = np.linspace(-3, 3, 64), np.linspace(3.5, -2.5, 64)
    options = {"kernel": KERNEL, "estimator": estimator, "backend": backend}
    values = np.array([cf.mmd2(x, y, seed=seed, **options) for seed in range(150)])
    expected = oracle.mmd2(KERNEL, x, y)
    assert abs(values.mean() - expected) < 4 * values.std() / len(values) ** 0.5
    assert cf.mmd2(x, y, shuffle=False, **options) > expected + 1
    assert cf.mmd2(x, y, **options) == values[0] != values[1]


@pytest.mark.parametrize("estimator", ["linear", "block"])
def test_rows_left_out_are_announced(backend, estimator):
    x, y = samples(100, 250)
    with pytest.warns(cf.CredalWarning, match="leaves out 150 random rows of Y") as caught:
        cf.mmd2(x, y, estimator=estimator, backend=backend)
    assert caught[0].filename == __file__
    with pytest.warns(cf.CredalWarning, match="leaves out the last 150 rows of X"):
        cf.mmd2(y, x, estimator=estimator, shuffle=False, backend=backend)


def test_the_unbiased_estimate_averages_to_the_closed_form(backend):
    """For N(0, I) against N(μ, I) in d dimensions: 2 (σ² / (σ² + 2))^(d/2) (1 - exp(-‖μ‖² / (2σ² + 4)))."""
    values = np.array([cf.mmd2(*samples(30, 50, seed=seed), kernel=KERNEL, backend=backend) for seed in range(200)])
    expected = 2 * (2.25 / 4.25) ** 1.5 * (1 - np.exp(-0.75 / 8.5))
    assert abs(values.mean() - expected) < 4 * values.std() / len(values) ** 0.5


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e6), ("float64", 1e12)])
def test_the_linear_kernel_ignores_an_offset(backend, estimator, dtype, offset):
    options = {"kernel": cf.Linear(), "estimator": estimator, "backend": backend}
    moved = cf.mmd2((X + np.array([offset, 0])).astype(dtype), (Y + np.array([offset, 0])).astype(dtype), **options)
    assert moved == pytest.approx(cf.mmd2(X, Y, **options), rel=1e-12)


def test_an_indefinite_kernel_may_give_a_negative_biased_estimate(backend):
    kernel = cf.Polynomial(2, gamma=1, coef0=-5)
    assert cf.mmd2([1], [-1], kernel=kernel, estimator="biased", backend=backend) == 16 + 16 - 2 * 36


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"estimator": "quadratic"}, ValueError, "estimator must be one of"),
        ({"kernel": "rbf"}, TypeError, "kernel must be"),
        ({"kernel": cf.Gaussian}, TypeError, "kernel must be"),
        ({"x_weights": [1, 1]}, ValueError, "x_weights must hold one value for each of 5 rows"),
        ({"y_weights": [1, 1, -1, 1, 1]}, ValueError, "y_weights must not be negative.*row 2"),
        ({"x_weights": [1, 1, 1, np.nan, 1]}, ValueError, "x_weights has a non-finite value.*row 3"),
        ({"x_weights": [0] * 5}, ValueError, "x_weights must not be all zero"),
        ({"y_weights": [0, 0, 1, 0, 0]}, ValueError, "y_weights must be positive on at least 2 rows"),
        ({"x_weights": [1] * 5, "estimator": "linear"}, ValueError, "x_weights"),
        ({"y_weights": [1] * 5, "estimator": "block"}, ValueError, "y_weights"),
        ({"block_size": 2}, ValueError, "block_size applies only"),
        ({"block_size": 1, "estimator": "block"}, ValueError, "block_size must be at least 2"),
        ({"block_size": 6, "estimator": "block"}, ValueError, "only 5 rows"),
        ({"block_size": 2.0, "estimator": "block"}, TypeError, "block_size"),
        ({"shuffle": "no"}, TypeError, "shuffle"),
        ({"seed": None}, TypeError, "seed"),
        ({"seed": 2**64}, ValueError, "seed"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        cf.mmd2(X, Y, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_witness(backend, dtype):
    (x, y), (at, _) = samples(33, 20, dtype), samples(7, 1, dtype, seed=1)
    pooled = cf.Gaussian(oracle.median_distance(np.vstack([x, y])))
    for given, used in ((KERNEL, KERNEL), (None, pooled), (cf.Energy(), cf.Energy())):
        values = cf.witness(x, y, at, kernel=given, backend=backend)
        assert (values.dtype, values.shape) == (dtype, (7,))
        expected = oracle.gram(used, at, x).mean(axis=1) - oracle.gram(used, at, y).mean(axis=1)
        assert_allclose(values, expected, 0, oracle.MMD2_TOLERANCE[dtype])


def test_the_witness_separates_the_samples_by_mmd2(backend):
    on_x, on_y = (cf.witness(X, Y, at, kernel=cf.Gaussian(1), backend=backend).mean() for at in (X, Y))
    assert on_x - on_y == pytest.approx(0.42927594550979314, abs=1e-12)
