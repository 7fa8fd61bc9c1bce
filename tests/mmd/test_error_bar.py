"""`bound="normal"`: the standard error, and how often its interval holds the truth."""

import numpy as np
import pytest
from scipy import stats

import credal_fast as cf
from credal_fast._mmd import pairless, row_witness
from tests import oracle
from tests.backends.engine import normal

KERNELS = [
    cf.Gaussian(2.0),
    cf.Polynomial(gamma=0.3, scale=[1, 2, 3]),
    cf.Mixture([cf.Energy(), cf.Linear(columns=[1]), cf.Laplacian(2.0)]),
]


def bar(x, y, **options):
    return cf.mmd_interval(x, y, bound="normal", **options)


def standard_error(kernel, x, y):
    variance = 0.0
    for rows, others in ((x, y), (y, x)):
        gram = oracle.gram(kernel, rows, rows)
        within = (gram.sum(axis=1) - gram.diagonal()) / (len(rows) - 1)
        variance += 4 * np.var(within - oracle.gram(kernel, rows, others).mean(axis=1), ddof=1) / len(rows)
    return np.sqrt(variance)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("by_bins", [False, True])
def test_the_standard_error_is_that_of_the_rows_witness(backend, monkeypatch, kernel, by_bins):
    if by_bins:  # of one row each, at these sizes
        monkeypatch.setattr(row_witness, "_MOST_WORK_BY_ROWS", 0)
    x, y = normal(0, 90, 3), normal(1, 70, 3, shift=0.5)
    result = bar(x, y, kernel=kernel, backend=backend)
    assert result.mmd2 == pytest.approx(oracle.mmd2(kernel, x, y, "unbiased"), abs=1e-11)
    assert result.standard_error == pytest.approx(standard_error(kernel, x, y), rel=1e-9)
    below = (result.mmd2 - result.lower**2) / result.standard_error
    assert result.lower == 0 or 1.994 < below < 2.3  # Student's quantile, and a little for skewness
    assert "asymptotic" in str(result)


@pytest.mark.parametrize("shift", [0, 1.5])
def test_pooled_float32_rows_give_the_value_and_error_of_float64(shift):
    x, y = normal(0, 4200, 32, "float32"), normal(1, 4500, 32, "float32", shift)
    narrow, wide = (bar(x, y, kernel=cf.Gaussian(40.0), precision=name) for name in (None, "float64"))
    assert narrow.mmd2 == pytest.approx(wide.mmd2, abs=1e-6)
    assert narrow.standard_error == pytest.approx(wide.standard_error, rel=0.02)


def test_bins_of_sorted_rows_give_nearly_the_same_error():
    x, y = np.sort(normal(0, 2200, 1), axis=0), np.sort(normal(1, 1800, 1, shift=0.5), axis=0)
    assert bar(x, y, kernel=KERNELS[0]).standard_error == pytest.approx(standard_error(KERNELS[0], x, y), rel=0.15)


@pytest.mark.parametrize("kernel", [cf.Linear(), cf.Energy(), cf.Laplacian(1.5, scale=[2.0])], ids=repr)
def test_kernels_that_need_no_pairs_give_the_same_error(monkeypatch, kernel):
    monkeypatch.setattr(pairless, "FEWEST_PAIRS", 0)
    x, y = normal(0, 500, 1), normal(1, 400, 1, shift=0.7)
    assert bar(x, y, kernel=kernel).standard_error == pytest.approx(standard_error(kernel, x, y), rel=0.005)


def test_every_row_counts_as_in_mmd2():
    x, y = normal(0, 200, 3), normal(1, 150, 3, shift=0.5)
    result = bar(x, y)
    assert (result.mmd2, result.rows) == (pytest.approx(cf.mmd2(x, y), abs=1e-12), (200, 150))
    assert bar(x, y, estimator="biased").mmd2 == pytest.approx(cf.mmd2(x, y, estimator="biased"), abs=1e-12)
    assert cf.Reference(x, kernel=result.kernel).interval(y, bound="normal") == result


def test_a_stream_takes_the_spread_of_its_blocks():
    x, y, kernel = normal(0, 200, 3), normal(1, 200, 3, shift=0.5), cf.Energy()
    result = cf.StreamingMMD(kernel=kernel, block_size=20).update(x, y).interval(bound="normal")
    assert result.standard_error == pytest.approx(oracle.block_terms(kernel, x, y, 20).std(ddof=1) / 10**0.5)
    with pytest.raises(ValueError, match="must be at most 100"):
        bar(x, y, estimator="block", block_size=101)


@pytest.mark.parametrize("x", [np.ones(50), normal(0, 50, 1)])
def test_equal_samples_give_a_finite_interval_from_0(x):
    result = bar(x, x, kernel=cf.Gaussian(1.0))
    assert 0 == result.lower <= result.upper < 0.4


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_few_rare_rows_leave_room_for_any_likely_share_of_them(count):
    """Against rows that are all 0, the MMD is a multiple of the share of 1s."""
    result = bar(np.zeros(300), np.arange(300) < count, kernel=cf.Gaussian(1.0))
    assert 0.01 < stats.binom.cdf(count, 300, result.upper / np.sqrt(2 - 2 * np.exp(-0.5))) < 0.06


@pytest.mark.parametrize("estimator", ["unbiased", "biased", "linear", "block"])
@pytest.mark.parametrize("rows", [300, 3000])
def test_one_row_that_is_not_0_leaves_room_for_any_likely_share_of_them(estimator, rows):
    """Under the linear kernel the MMD is the share of 1s."""
    result = bar(np.zeros(rows), np.arange(rows) == 7, kernel=cf.Linear(), estimator=estimator)
    assert stats.binom.cdf(1, rows, result.upper) < 0.03
    assert result.upper < (0.2 if estimator == "linear" else 0.06)


@pytest.mark.parametrize("kernel", [cf.Linear(), cf.Gaussian(1.0)], ids=repr)
def test_equally_many_rare_rows_leave_room_for_unequal_shares(kernel):
    rare = np.arange(300) < 4  # likely enough at a share of 1%, and of 2%
    assert bar(rare, rare, kernel=kernel).upper > 0.01


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_interval_scales_with_the_rows(unit):
    x, y = normal(0, 200, 3), normal(1, 150, 3, shift=0.5)
    plain, scaled = bar(x, y, kernel=cf.Linear()), bar(x * unit, y * unit, kernel=cf.Linear())
    assert (scaled.lower / unit, scaled.upper / unit) == pytest.approx((plain.lower, plain.upper))


def test_a_stream_refuses_terms_that_show_no_variance():
    stream = cf.StreamingMMD(kernel=cf.Linear(), block_size=20).update(np.zeros(200), np.arange(200) == 7)
    with pytest.raises(ValueError, match="too rare to meet"):
        stream.interval(bound="normal")


@pytest.mark.parametrize("estimator", ["unbiased", "block"])
def test_it_covers_the_truth_under_a_heavy_tail(estimator):
    """The kernel is (x y + 1)³, and a lognormal's k-th moment is exp(k² / 2)."""
    truth, random = np.sqrt(3 * np.e + 3 * (np.e**2 - 1) ** 2 + np.e**9), np.random.default_rng(0)
    samples = ((random.normal(size=300), random.lognormal(size=300)) for _ in range(200))
    results = [bar(x, y, kernel=cf.Polynomial(), estimator=estimator) for x, y in samples]
    assert np.mean([result.lower <= truth <= result.upper for result in results]) >= 0.95


@pytest.mark.parametrize("kernel", [cf.Polynomial(), cf.Gaussian(), cf.Energy()], ids=repr)
def test_light_tails_keep_about_two_standard_errors_on_each_side(kernel):
    result = bar(normal(0, 500, 64), normal(1, 500, 64, shift=0.3), kernel=kernel)
    assert 3.9 < (result.upper**2 - result.lower**2) / result.standard_error < 4.3


def gaussian_world(width, distance):
    """Normal rows whose means lie this far apart, and their true MMD²."""
    square = width  # of sigma
    truth = 2 * (square / (square + 2)) ** (width / 2) * -np.expm1(-(distance**2) / (2 * (square + 2)))
    return cf.Gaussian(square**0.5), width, distance, truth


WORLDS = {
    **{f"{d} columns, moved by {move}": gaussian_world(d, move) for d in (1, 2, 16) for move in (0, 0.1, 0.3, 1.5)},
    **{
        f"cubic, moved by {s}": (cf.Polynomial(), 1, s, 3 * s**2 + 3 * s**4 + (s**3 + 3 * s) ** 2)
        for s in (0, 0.1, 0.5)
    },
}
QUICK = ["1 columns, moved by 0", "1 columns, moved by 0.3", "2 columns, moved by 0.1", "cubic, moved by 0.5"]


@pytest.mark.parametrize(
    ("world", "runs"),
    [*((name, 300) for name in QUICK), *(pytest.param(name, 1000, marks=pytest.mark.slow) for name in WORLDS)],
)
def test_it_covers_the_truth(world, runs):
    (kernel, width, distance, truth), random = WORLDS[world], np.random.default_rng(0)
    samples = (random.normal(size=(2, 300, width)).astype("float32") for _ in range(runs))
    results = [bar(x, y + np.float32(distance / width**0.5), kernel=kernel) for x, y in samples]
    coverage = np.mean([result.lower <= truth**0.5 <= result.upper for result in results])
    ratio = np.mean([result.standard_error for result in results]) / np.std([result.mmd2 for result in results])
    print(f"{world}: coverage {coverage:.3f}, standard error over standard deviation {ratio:.2f}")
    assert coverage >= 0.92
    assert 0.85 < ratio < 1.6


@pytest.mark.parametrize("streamed", [False, True])
def test_the_upper_end_allows_for_the_skew_of_a_few_blocks(streamed):
    """With no allowance, 6% of these upper ends lie below the truth."""
    (kernel, _, distance, truth), random = gaussian_world(1, 0.6), np.random.default_rng(0)

    def upper(x, y):
        if streamed:
            return cf.StreamingMMD(kernel=kernel, block_size=17).update(x, y).interval(bound="normal").upper
        return bar(x, y, kernel=kernel, estimator="block").upper

    ends = np.array([upper(x, y + distance) for x, y in random.normal(size=(600, 2, 289))])
    assert np.mean(ends < truth**0.5) < 0.03
    assert np.median(ends) < 1.5 * truth**0.5
