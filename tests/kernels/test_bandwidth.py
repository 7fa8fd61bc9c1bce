"""The median heuristic."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import credal_fast as cf
from tests import oracle
from tests.samples import X, Y


def rows(count, width=3):
    return np.random.default_rng(count).normal(size=(count, width))


def test_the_pooled_median(backend):
    assert cf.median_bandwidth(X, Y, backend=backend) == pytest.approx(10**0.5, rel=1e-15)
    for metric in ("manhattan", "cityblock"):
        assert cf.median_bandwidth(X, metric=metric, backend=backend) == np.median(pdist(X, "cityblock"))


def test_without_a_row_limit_it_is_exact(backend):
    x = rows(1500)
    exact = np.median(pdist(x))
    assert cf.median_bandwidth(x[:400], x[400:], max_rows=None, backend=backend) == pytest.approx(exact, rel=1e-15)
    subsampled = [cf.median_bandwidth(x, seed=seed, backend=backend) for seed in (0, 0, 1)]
    assert subsampled[0] == subsampled[1] != subsampled[2]
    assert subsampled == pytest.approx([exact] * 3, rel=0.03)


@pytest.mark.parametrize("kernel", [cf.Gaussian(), cf.Laplacian(scale=[0.3, 1, 7])])
@pytest.mark.parametrize("count", [50, 3000])
def test_the_order_of_the_rows_and_their_sample_do_not_matter(backend, kernel, count):
    x = rows(count)
    shuffled = np.random.default_rng(0).permutation(x)
    assert kernel.fit(shuffled[:9], shuffled[9:], backend=backend) == kernel.fit(x, backend=backend)


@pytest.mark.parametrize("count", [5000, 300_000])
def test_sorted_rows_do_not_bias_the_subsample(backend, count):
    x = np.sort(rows(count, 1), axis=0)
    median_of_normal_differences = 2**0.5 * 0.6744897501960817
    assert cf.median_bandwidth(x, backend=backend) == pytest.approx(median_of_normal_differences, rel=0.03)


@pytest.mark.parametrize("count", [10, 5000, 300_000])
def test_one_row_that_differs_is_found(backend, count):
    x = np.zeros(count)
    assert cf.median_bandwidth(x, backend=backend) == 1
    x[count // 3] = 3
    assert cf.median_bandwidth(x, backend=backend) == 3


@pytest.mark.parametrize(("offset", "outlier"), [(0, 1e30), (1e12, 0)])
def test_scaling_loses_no_digits_to_an_offset_or_an_outlier(backend, offset, outlier):
    x = rows(40) + offset
    x[0] += outlier
    fitted = cf.Gaussian(scale=[3, 3, 3]).fit(x, backend=backend)
    assert fitted.sigma == pytest.approx(oracle.median_distance(x) / 3, rel=1e-13)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"metric": "cosine"}, ValueError),
        ({"max_rows": 1}, ValueError),
        ({"max_rows": 2.5}, TypeError),
        ({"seed": -1}, ValueError),
    ],
)
def test_bad_arguments(options, error):
    with pytest.raises(error, match=next(iter(options))):
        cf.median_bandwidth(X, **options)


def test_one_row_has_no_distance():
    with pytest.raises(ValueError, match="at least 2 rows"):
        cf.median_bandwidth([[1, 2]])
