"""The tests without permutations, against direct computations."""

import numpy as np
import pytest
from scipy import stats

import credal_fast as cf
from credal_fast._backends.protocol import Job
from credal_fast._backends.random import Stream
from credal_fast._backends.select import select_backend
from credal_fast._backends.shuffle import Shuffle
from tests import oracle
from tests.backends.engine import normal

KERNEL = cf.Gaussian(2.0)


def shuffled(x, y, seed):
    return x[Shuffle(len(x), seed, Stream.SHUFFLE_X)[:]], y[Shuffle(len(y), seed, Stream.SHUFFLE_Y)[:]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("method", ["linear", "block"])
def test_paired_terms(backend, dtype, method):
    x, y = normal(0, 150, 4, dtype), normal(1, 147, 4, dtype, shift=0.4)
    result = cf.mmd_test(x, y, kernel=KERNEL, method=method, seed=5, backend=backend)
    a, b = shuffled(x, y, 5)
    h = oracle.linear_terms(KERNEL, a, b) if method == "linear" else oracle.block_terms(KERNEL, a, b, 12)
    assert result.statistic == pytest.approx(h.mean(), abs=oracle.MMD2_TOLERANCE[dtype])
    assert result.statistic == pytest.approx(cf.mmd2(x, y, kernel=KERNEL, estimator=method, seed=5, backend=backend))
    assert result.pvalue == pytest.approx(stats.norm.sf((h.sum() - np.abs(h).min()) / np.linalg.norm(h)), rel=1e-4)
    assert result.null_distribution is None


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cross(backend, dtype):
    x, y = normal(0, 151, 4, dtype), normal(1, 90, 4, dtype, shift=0.2)
    result = cf.mmd_test(x, y, kernel=KERNEL, method="cross", seed=5, backend=backend)
    a, b = shuffled(x, y, 5)
    u, v = (
        oracle.gram(KERNEL, at, a[75:]).mean(1) - oracle.gram(KERNEL, at, b[45:]).mean(1) for at in (a[:75], b[:45])
    )
    error = np.concatenate([u, v]).std(ddof=1) * np.sqrt(1 / 75 + 1 / 45)
    assert result.statistic == pytest.approx(u.mean() - v.mean(), abs=oracle.MMD2_TOLERANCE[dtype])
    # Each is the more cautious of the normal limit and of 998 random subsets of the scores.
    engine, scores = select_backend(backend), np.concatenate([u, v])
    words = engine.random_labels(120, 45, 998, 5, Job(engine, np.dtype(dtype)))
    in_y = np.unpackbits(words.T.copy().view(np.uint8), axis=1, count=120, bitorder="little")
    null = (1 - in_y) @ scores / 75 - in_y @ scores / 45
    pvalue = max(stats.norm.sf(result.statistic / error), (1 + (null >= result.statistic).sum()) / 999)
    assert result.pvalue == pytest.approx(pvalue, rel=1e-3)
    assert result.threshold == pytest.approx(max(stats.norm.isf(0.05) * error, np.sort(null)[-49]), rel=1e-3)


@pytest.mark.parametrize("method", ["cross", "linear", "block"])
def test_constant_samples_that_differ_are_told_apart(method):
    result = cf.mmd_test(np.zeros(7000, "float32"), np.ones(7000, "float32"), kernel=cf.Gaussian(1.0), method=method)
    assert result.statistic == pytest.approx(0.78693868, abs=1e-6)
    assert 0 < result.pvalue < 1e-15


@pytest.mark.parametrize("method", ["cross", "linear", "block"])
def test_a_few_rows_without_variance_are_no_proof(method):
    with pytest.warns(cf.CredalWarning, match="can never reject"):
        assert cf.mmd_test([0] * 4, [1] * 4, method=method).pvalue > 0.05


@pytest.mark.parametrize("method", ["cross", "linear", "block"])
def test_sorted_rows_are_no_drift(method):
    samples = np.sort(np.random.default_rng(0).normal(size=(100, 2, 200)))
    alarms = sum(cf.mmd_test(x, y, method=method, seed=seed).reject for seed, (x, y) in enumerate(samples))
    assert alarms <= stats.binom.ppf(0.999, 100, 0.05)


@pytest.mark.parametrize("method", ["linear", "block"])
def test_unused_rows_are_announced(method):
    with pytest.warns(cf.CredalWarning, match="leaves out 200 random rows of Y"):
        cf.mmd_test(normal(0, 100, 1), normal(1, 300, 1), method=method)


@pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
@pytest.mark.parametrize("sizes", [(20, 1000), (1000, 20)])
def test_the_cross_test_keeps_its_level_with_few_rows_and_a_narrow_kernel(sizes):
    random, options = np.random.default_rng(1), {"kernel": cf.Gaussian(0.03), "method": "cross", "alpha": 0.01}
    tests = [cf.mmd_test(*(random.normal(size=(n, 2)) for n in sizes), seed=i, **options) for i in range(600)]
    assert sum(test.reject for test in tests) <= stats.binom.ppf(0.999, 600, 0.01)
