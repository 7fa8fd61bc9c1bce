"""Rows rounded to bytes: unasked where a bound keeps the promise, and with precision="int8". tests/cpp checks single
values, and runs the code for AMX and VNNI on every x86-64 CPU."""

import pickle
import platform
import sys

import numpy as np
import pytest
from scipy import stats

import credal_fast as cf
from credal_fast._backends import cpp
from credal_fast._backends.protocol import Term
from tests import oracle
from tests.backends import process
from tests.backends.engine import normal
from tests.backends.test_integers import distinct_rows, typical_distance

TOLERANCE = oracle.MMD2_TOLERANCE["float32"]
ASKED = False, 0, None, True, True  # the extension's options for precision="int8"


@pytest.fixture(autouse=True)
def on_bytes():
    """On the fastest instruction set, so that a CPU with AMX or VNNI runs them."""
    if cpp.UNAVAILABLE or not cf.info()["arithmetic"][0].endswith("_int8"):
        pytest.skip("needs the C++ extension and a CPU that multiplies bytes")
    used_bytes()


def used_bytes():
    """For the last tile since this was last asked."""
    return cpp.extension.last_integer_arithmetic() == cf.info()["arithmetic"][0]


def pair(rows, width=64, shift=0.0):
    return normal(0, rows, width, "float32"), normal(1, rows + 1, width, "float32", shift)


@pytest.mark.parametrize("kind", ["one-hot", "signs", "three rows", "offset", "one direction", "clusters", "digits"])
def test_the_bound_holds_on_repeated_rows(kind):
    """With unequal sizes and weights, and with kernels that are narrow or have heavy tails."""
    rng, rows = np.random.default_rng(0), distinct_rows(kind)
    sigma, shares = typical_distance(rows), []
    picks = [rng.choice(len(rows), size, p=rng.dirichlet(np.full(len(rows), 3.0))) for size in (500, 1100)]
    for kernel, terms in (
        (cf.Gaussian(sigma), (Term("gaussian", sigma=sigma),)),
        (cf.Gaussian(sigma / 3), (Term("gaussian", sigma=sigma / 3),)),
        (cf.RationalQuadratic(sigma, alpha=0.5), (Term("rational_quadratic", sigma=sigma, shape=0.5),)),
    ):
        for wx, wy in ([np.ones(len(p)) for p in picks], [rng.exponential(size=len(p)) for p in picks]):
            wx, wy = wx / wx.sum(), wy / wy.sum()
            if sums := cpp.extension.byte_sums(terms, rows[picks[0]], rows[picks[1]], wx, wy, ASKED):
                masses = [np.bincount(p, w, len(rows)) for p, w in zip(picks, (wx, wy), strict=True)]
                exact = oracle.mmd2(kernel, rows, rows, "biased", *masses)
                shares.append(abs(sum(sums[:4]) - 2 * sums[4] - exact) / sums[5])
    assert len(shares) >= 4
    assert 0 < max(shares) <= 1


def test_the_default_takes_bytes_only_while_they_keep_the_promise():
    (x, y), kernel = pair(4200, 32), cf.Gaussian(40.0)
    for shift, expected in ((0, True), (2, False)):
        value = cf.mmd2(x, y + np.float32(shift), kernel=kernel, threads=1)
        assert used_bytes() == expected
        assert abs(value - cf.mmd2(x, y + np.float32(shift), kernel=kernel, precision="float64")) <= TOLERANCE
        assert value == cf.mmd2(x, y + np.float32(shift), kernel=kernel, threads=3)


def test_a_shift_that_the_pilot_misses_is_computed_again():
    (x, y), kernel = pair(4200, 32), cf.Gaussian(40.0)
    y[np.arange(len(y)) % 16 > 0] += 2
    value = cf.mmd2(x, y, kernel=kernel)
    assert not used_bytes()
    assert abs(value - cf.mmd2(x, y, kernel=kernel, precision="float64")) <= TOLERANCE


def test_the_default_test_takes_bytes_only_while_they_keep_the_promise():
    (x, y), options = pair(8200, 32), {"kernel": cf.Gaussian(40.0), "seed": 0, "permutations": 99}
    for shift, expected in ((0, True), (2, False)):
        narrow = cf.mmd_test(x, y + np.float32(shift), **options)
        assert used_bytes() == expected
        wide = cf.mmd_test(x, y + np.float32(shift), precision="float64", **options)
        np.testing.assert_allclose(narrow.null_distribution, wide.null_distribution, rtol=0, atol=TOLERANCE)
        assert abs(narrow.statistic - wide.statistic) <= TOLERANCE


def test_a_permutation_test_on_bytes_has_uniform_p_values():
    options = {"kernel": cf.Gaussian(8.0), "permutations": 99, "precision": "int8"}
    samples = (np.split(normal(seed, 200, 32, "float32"), [70]) for seed in range(150))
    pvalues = [cf.mmd_test(x, y, seed=seed, **options).pvalue for seed, (x, y) in enumerate(samples)]
    assert used_bytes()
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


CALLS = {
    "mmd2": lambda x, y, **o: cf.mmd2(x, y, **o),
    "weights": lambda x, y, **o: cf.mmd2(x, y, x_weights=1 + np.arange(len(x)) % 3, estimator="biased", **o),
    "test": lambda x, y, **o: cf.mmd_test(x, y, seed=0, **o).null_distribution,
    "bins": lambda x, y, **o: cf.mmd_test(x, y, seed=0, bins=20, **o).statistic,
    "reference": lambda x, y, **o: pickle.loads(pickle.dumps(cf.Reference(x, **o))).mmd2(y),
    "matrix": lambda x, y, **o: cf.mmd_matrix(np.vstack([x, y]), np.arange(len(x) + len(y)) // 301, **o).values,
    "witness": lambda x, y, **o: cf.witness(x, y, x, **o),
    "product": lambda x, y, **o: cf.gram_matvec(x, y, np.full(len(y), 1 / len(y), np.float32), **o),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CALLS)
def test_int8_applies_to_every_sum(name, dtype):
    """A value for each row keeps that row's own rounding."""
    call, tolerance = CALLS[name], 2e-3 if name in ("witness", "product") else 5e-5
    (x, y), kernel = (sample.astype(dtype) for sample in pair(600, shift=0.1)), cf.Gaussian(11.0)
    rounded = call(x, y, kernel=kernel, precision="int8")
    assert used_bytes()
    np.testing.assert_allclose(rounded, call(x, y, kernel=kernel, precision="float64"), rtol=0, atol=tolerance)
    np.testing.assert_array_equal(rounded, call(x, y, kernel=kernel, precision="int8", threads=3))


def test_int8_leaves_bounds_single_values_and_unsuitable_rows_alone():
    (x, y), kernel = pair(600, shift=0.1), cf.Gaussian(11.0)
    losses = (x[:, 0] > 1).astype(float)
    outlier = np.vstack([x, 1e3 * x[:1]])
    for call in (
        lambda **o: cf.gram(x, y, kernel=kernel, **o),
        lambda **o: cf.mmd_interval(x, y, kernel=kernel, **o).upper,
        lambda **o: cf.Reference(x, kernel=kernel, **o).interval(y).upper,
        lambda **o: cf.Monitor(x, kernel=kernel, window=300, **o).update(y).upper,
        lambda **o: cf.landmark_mmd2(x, y, kernel=kernel, **o).mmd2,
        lambda **o: cf.mmd2(x, y, kernel=cf.Matern(11.0), **o),
        lambda **o: cf.mmd2(x, x[::-1], kernel=cf.Gaussian(0.8), **o),
        lambda **o: cf.mmd2(outlier, outlier[::-1], kernel=kernel, **o),
        lambda **o: cf.mmd2(x + np.float64(1e9), y + np.full(64, 1e9), kernel=kernel, **o),
    ):
        np.testing.assert_array_equal(call(precision="int8"), call())
    assert cf.certify(x, y, losses, precision="int8").upper == pytest.approx(cf.certify(x, y, losses).upper, abs=1e-6)


def test_int8_on_many_stripes_and_bands():
    """At this width, 1,100 rows are more than are packed at once."""
    rows, rng = normal(0, 7, 8192, "float32"), np.random.default_rng(0)
    picks = [rng.integers(7, size=size) for size in (1100, 200)]
    kernel = cf.Gaussian(128.0)
    value = cf.mmd2(rows[picks[0]], rows[picks[1]], kernel=kernel, estimator="biased", precision="int8")
    assert used_bytes()
    assert abs(value - oracle.mmd2(kernel, rows, rows, "biased", *map(np.bincount, picks))) <= 5e-6


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16"])
def test_narrow_input_is_computed_in_float32(dtype):
    x = np.random.default_rng(0).integers(0, 100, (50, 8)).astype(dtype)
    gram = cf.gram(x, kernel=cf.Gaussian(100.0))
    assert gram.dtype == np.float32
    np.testing.assert_array_equal(gram, cf.gram(x.astype(np.float32), kernel=cf.Gaussian(100.0)))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="only there is AMX asked for")
def test_a_refused_permission_means_another_arithmetic():
    """Linux refuses AMX while a thread has a small signal stack. It is set before any library can ask."""
    process.run("""
        import ctypes, struct
        libc, stack = ctypes.CDLL(None), ctypes.create_string_buffer(8192)
        assert libc.sigaltstack(struct.pack("PiN", ctypes.addressof(stack), 0, len(stack)), None) == 0
        import numpy as np
        import credal_fast as cf
        x, y = np.random.default_rng(0).standard_normal((2, 1100, 64), dtype="float32")
        kernel = cf.Gaussian(14.0)
        exact, default, rounded = (cf.mmd2(x, y, kernel=kernel, precision=p) for p in ("float64", None, "int8"))
        assert abs(default - exact) < 1e-6 and 0 < abs(rounded - exact) < 2e-5
        granted = libc.syscall(158, 0x1023, 18) == 0  # arch_prctl, as the engine calls it
        assert granted or "amx_int8" not in cf.info()["arithmetic"]
    """)


def test_torch_may_use_the_tile_registers_on_the_same_thread():
    torch = pytest.importorskip("torch")
    (x, y), options = pair(600), {"kernel": cf.Gaussian(11.0), "precision": "int8", "threads": 1}
    matrix = torch.from_numpy(x).bfloat16()
    values, products = zip(*((cf.mmd2(x, y, **options), matrix @ matrix.T) for _ in range(3)), strict=True)
    assert len(set(values)) == 1
    for product in products:
        np.testing.assert_allclose(product.float(), matrix.float() @ matrix.float().T, rtol=0.01, atol=0.01)
