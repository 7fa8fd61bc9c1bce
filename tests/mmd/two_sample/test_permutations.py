"""The three tests that relabel the pooled rows, against direct computations."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import credal_fast as cf
from credal_fast._backends.random import Stream
from credal_fast._backends.select import select_backend
from tests import oracle
from tests.backends.engine import normal
from tests.backends.test_labels import floyd

PERMUTING = ("permutation", "fuse", "agg")
DTYPES = ("float32", "float64")


def splits(x, y, permutations, seed):
    """The pooled rows, and a column of booleans for the smaller sample in each split, the given one first."""
    small, large = (x, y) if len(x) <= len(y) else (y, x)
    order = select_backend("auto").permutation(len(x) + len(y), seed, Stream.POOLED_ROWS)
    drawn = [floyd(len(order), len(small), seed, b) for b in range(permutations)]
    return np.concatenate([small, large])[order], np.stack([order < len(small), *drawn], axis=1)


def mmd2_of_splits(kernel, z, bits):
    matrix = oracle.gram(kernel, z)
    np.fill_diagonal(matrix, 0)
    a, b = bits.astype(float), 1.0 - bits
    m, n = a[:, 0].sum(), b[:, 0].sum()
    aa, bb, ab = ((left * (matrix @ right)).sum(axis=0) for left, right in ((a, a), (b, b), (a, b)))
    return aa / (m * (m - 1)) + bb / (n * (n - 1)) - 2 * ab / (m * n), np.linalg.norm(matrix)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("m", "n"), [(90, 90), (2, 170), (150, 31)])
def test_every_split_has_the_oracles_value(backend, dtype, m, n):
    x, y = normal(0, m, 9, dtype), normal(1, n, 9, dtype, shift=0.1)
    result = cf.mmd_test(x, y, permutations=59, seed=3, backend=backend)
    assert result.kernel == cf.Gaussian().fit(x, y, backend=backend)
    values, _ = mmd2_of_splits(result.kernel, *splits(x, y, 59, 3))
    tolerance = oracle.MMD2_TOLERANCE[dtype]
    assert result.statistic == pytest.approx(oracle.mmd2(result.kernel, x, y), abs=tolerance)
    assert result.null_distribution == pytest.approx(values[1:], abs=tolerance)
    assert result.pvalue == (values >= values[0]).mean()
    assert result.threshold == pytest.approx(np.sort(values[1:])[-3], abs=50 * tolerance)


@pytest.mark.parametrize("kernel", [cf.Energy(), cf.Linear(), cf.Polynomial(), cf.Mixture([cf.Matern(), cf.Energy()])])
def test_unbounded_kernels(kernel):
    x, y = normal(0, 30, 3), normal(1, 20, 3, shift=0.3)
    result = cf.mmd_test(x, y, kernel=kernel, permutations=99, seed=0)
    values, _ = mmd2_of_splits(result.kernel, *splits(x, y, 99, 0))
    assert [result.statistic, *result.null_distribution] == pytest.approx(values, abs=1e-11)


def test_the_linear_kernel_far_from_the_origin():
    x, y = (np.round(64 * normal(seed, 40, 2)) / 64 for seed in (0, 1))
    near, far = (cf.mmd_test(x + offset, y + offset, kernel=cf.Linear(), seed=0) for offset in (0, 1e9))
    assert (far.pvalue, far.statistic) == pytest.approx((near.pvalue, near.statistic), abs=1e-12)


def test_the_p_value_tends_to_that_of_all_splits():
    z, kernel = normal(2, 8, 1), cf.Gaussian(1.0)
    picks = map(list, itertools.combinations(range(8), 4))
    values = np.array([oracle.mmd2(kernel, z[pick], np.delete(z, pick, axis=0)) for pick in picks])
    exact = (values >= values[0] - 1e-12).mean()
    result = cf.mmd_test(z[:4], z[4:], kernel=kernel, permutations=99_999, seed=0)
    assert result.pvalue == pytest.approx(exact, abs=0.006)  # one split of the 70 is worth 0.014


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("m", "n", "width"), [(70, 70, 1), (20, 600, 32), (500, 500, 32)])
def test_rounding_breaks_no_tie_of_discrete_data(backend, dtype, m, n, width):
    kinds = np.arange(m + n) % 5 == 0
    kinds[1:3] = True
    z = (normal(0, 2, width, dtype) + 5)[kinds.astype(int)]
    result = cf.mmd_test(z[:m], z[m:], permutations=99, seed=1, backend=backend)
    pooled, bits = splits(kinds[:m], kinds[m:], 99, 1)
    a = bits[pooled].sum(axis=0).astype(object)
    b = int(kinds.sum()) - a
    # MMD² as a whole multiple of a positive constant, from the counts of pairs whose rows differ.
    exact = (a * (n - b) + b * (m - a)) * (m - 1) * (n - 1) - a * (m - a) * n * (n - 1) - b * (n - b) * m * (m - 1)
    assert (exact == exact[0]).sum() > 1
    assert result.pvalue == (exact >= exact[0]).mean()


def test_float32_is_not_trusted_where_it_blurs_the_null(backend):
    x, y, kernel = normal(0, 100, 2, "float32"), normal(1, 100, 2, "float32", shift=0.3), cf.Gaussian(300.0)
    values, _ = mmd2_of_splits(kernel, *splits(x, y, 99, 0))
    result = cf.mmd_test(x, y, kernel=kernel, permutations=99, seed=0, backend=backend)
    assert result.null_distribution == pytest.approx(values[1:], abs=1e-4 * values.std())
    assert result.pvalue == (values >= values[0]).mean()


@pytest.mark.parametrize("dtype", DTYPES)
def test_fuse_follows_its_paper(backend, dtype):
    x, y = normal(0, 90, 3, dtype), normal(1, 50, 3, dtype, shift=0.1)
    result = cf.mmd_test(x, y, method="fuse", permutations=39, seed=0, backend=backend)
    z, bits = splits(x, y, 39, 0)
    differences = (z.astype(float)[:, None] - z)[np.triu_indices(140, 1)]
    expected = []
    for family, order, unit in ((cf.Gaussian, 2, 1), (cf.Laplacian, 1, 2**-0.5)):
        low, high = np.quantile(np.linalg.norm(differences, order, axis=1), [0.05, 0.95])
        expected += [family(unit * sigma) for sigma in np.linspace(low / 2, 2 * high, 10)]
    assert [type(kernel) for kernel in result.kernel.kernels] == [type(kernel) for kernel in expected]
    assert [kernel.sigma for kernel in result.kernel.kernels] == pytest.approx([kernel.sigma for kernel in expected])
    scores = [(50 * 49) ** 1.5 * values / norm for values, norm in (mmd2_of_splits(k, z, bits) for k in expected)]
    fused = logsumexp(scores, axis=0, b=1 / 20)
    tolerance = 1e4 * oracle.MMD2_TOLERANCE[dtype]
    assert [result.statistic, *result.null_distribution] == pytest.approx(fused, abs=tolerance)
    assert result.pvalue == (fused >= fused[0]).mean()


@pytest.mark.parametrize("weights", [None, [4, 1, 2]])
def test_agg_ranks_the_smallest_single_p_value(weights):
    x, y = normal(0, 40, 2), 1.3 * normal(1, 30, 2)
    kernel = cf.Mixture([cf.Gaussian(0.3), cf.Laplacian(1.0), cf.Gaussian(4.0)], weights)
    result = cf.mmd_test(x, y, kernel=kernel, method="agg", permutations=199, seed=0)
    values = np.array([mmd2_of_splits(member, *splits(x, y, 199, 0))[0] for member in kernel.kernels])
    single, shares = (values[:, :, None] <= values[:, None, :]).mean(axis=2), 3 * np.array(kernel.weights)[:, None]
    smallest, a_rank_lower = (single / shares).min(axis=0), ((single - 1 / 200) / shares).min(axis=0)
    ours = np.exp(-np.array([result.statistic, *result.null_distribution]))
    assert ((a_rank_lower < ours) & (ours < smallest)).all()
    assert result.pvalue == (ours <= ours[0]).mean()


def test_aggs_grid_is_geometric_and_follows_the_datas_scale():
    x, y = normal(0, 40, 1), normal(1, 30, 1)
    z = np.concatenate([x, y])
    distances = np.abs(z - z.T)[np.triu_indices(70, 1)]
    grid = np.geomspace(np.quantile(distances, 0.05) / 2, 2 * distances.max(), 10)
    for unit in (1e-200, 1.0, 1e200):
        members = cf.mmd_test(unit * x, unit * y, method="agg", permutations=19, seed=0).kernel.kernels
        assert [kernel.sigma / unit for kernel in members] == pytest.approx([*(grid / math.sqrt(2)), *grid])


@pytest.mark.parametrize("method", PERMUTING)
def test_bandwidths_do_not_depend_on_which_sample_a_row_is_in(method):
    z = normal(0, 1100, 3)
    z[:400] *= 3
    mixed = z[np.random.default_rng(0).permutation(1100)]
    first = cf.mmd_test(z[:400], z[400:], method=method, permutations=19, seed=0)
    assert cf.mmd_test(mixed[:900], mixed[900:], method=method, permutations=19, seed=1).kernel == first.kernel


@pytest.mark.parametrize("method", ["fuse", "agg"])
def test_grids_keep_columns_scales_and_given_bandwidths(method):
    x, y = normal(0, 130, 3), normal(1, 120, 3)
    kernel = cf.Mixture([cf.Matern(nu=2.5, columns=[2], scale=[8.0]), cf.Gaussian(2.0)])
    result = cf.mmd_test(x, y, kernel=kernel, method=method, permutations=19, seed=0)
    alone = cf.mmd_test(x[:, 2] / 8, y[:, 2] / 8, kernel=cf.Matern(), method=method, permutations=19, seed=0).kernel
    *grid, given = result.kernel.kernels
    assert {(member.nu, member.columns, member.scale) for member in grid} == {(2.5, (2,), (8.0,))}
    assert [member.sigma for member in grid] == pytest.approx([member.sigma for member in alone.kernels])
    assert (given, result.kernel.weights) == (cf.Gaussian(2.0), pytest.approx([0.05] * 10 + [0.5]))
    assert cf.mmd_test(x, y, kernel=result.kernel, method=method, permutations=19, seed=0) == result


def test_several_bandwidths_find_a_shift_that_the_median_misses():
    random = np.random.default_rng(0)
    x, y = (random.integers(4, size=300) + spread * random.normal(size=300) for spread in (0.02, 0.2))
    assert [cf.mmd_test(x, y, method=method, seed=0).pvalue <= 0.01 for method in PERMUTING] == [False, True, True]


@given(st.sampled_from(PERMUTING), st.integers(19, 120), st.integers(0, 2**64 - 1), st.booleans())
def test_the_test_rejects_from_its_p_value_upward(method, permutations, seed, discrete):
    x, y = (np.round(normal(seed + part, 9, 1), 0 if discrete else 9) for part in (0, 1))
    options = {"method": method, "permutations": permutations, "seed": seed}
    pvalue = cf.mmd_test(x, y, **options).pvalue
    for alpha, reject in ((pvalue, True), (math.nextafter(pvalue, 0), False)):
        if 1 / (permutations + 1) <= alpha < 1:
            result = cf.mmd_test(x, y, alpha=alpha, **options)
            assert result.reject == (result.statistic > result.threshold) == reject


@pytest.mark.parametrize(("alpha", "fewest"), [(0.05, 19), (0.01, 99), (0.03, 33), (1 / 3, 2), (0.001, 999)])
def test_too_few_permutations_are_announced(alpha, fewest):
    x, y = range(20), range(1000, 1020)
    with pytest.warns(cf.CredalWarning, match=f"never reject.*at least {fewest}$"):
        result = cf.mmd_test(x, y, permutations=fewest - 1, alpha=alpha, seed=0)
    assert (result.reject, result.threshold) == (False, math.inf)
    assert cf.mmd_test(x, y, permutations=fewest, alpha=alpha, seed=0).reject
