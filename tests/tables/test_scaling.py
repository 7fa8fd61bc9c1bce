"""Units of columns, and the warnings about them."""

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf


def scale_of(values):
    half = len(values) // 2
    return cf.mmd_test(values[:half], values[half:], standardize=True, method="linear", seed=0).kernel.scale[0]


@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential", "laplace", "poisson"])
def test_without_wild_cells_the_scale_is_the_deviation_or_a_tenth_of_the_range(draw):
    values = getattr(np.random.default_rng(0), draw)(size=2000)
    assert scale_of(values) == pytest.approx(max(values.std(), np.ptp(values) / 10))


@pytest.mark.parametrize("wild", [999, -9999, 1e300])
@pytest.mark.parametrize(("rows", "count"), [(50, 1), (200, 4), (5000, 1), (5000, 100)])
def test_wild_cells_do_not_change_it(rows, count, wild):
    values = np.random.default_rng(0).normal(size=rows)
    values[:count] = wild
    assert scale_of(values) == pytest.approx(values[count:].std())


@pytest.mark.parametrize("wild", [0, 9999])
def test_a_rare_flag_is_not_blown_up(wild):
    values = (np.arange(2000) % 200 == 1).astype(float)
    values[0] = wild
    assert scale_of(values) == pytest.approx(0.1)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("rates", [[0.1], [1234.56], [0.1] * 9 + [0.7]])
def test_rounding_to_float32_is_not_drift(rates, standardize):
    values = np.tile(rates, 300 // len(rates))
    assert cf.mmd_test(values.astype(np.float32), values, standardize=standardize, seed=0).pvalue > 0.5


def test_large_whole_numbers_are_not_rounding_noise():
    assert scale_of(2.0**40 + np.arange(100) % 2) == 0.5


def test_one_wild_cell_does_not_let_a_bad_model_pass():
    rng = np.random.default_rng(1)
    source, target = rng.normal(size=(1000, 3)), rng.normal([2, 0, 0], 1, (1000, 3))
    risk, true = (1 / (1 + np.exp(3.5 - 2 * rows[:, 0])) for rows in (source, target))
    source[3, 0] = 9999
    assert cf.certify(source, target, rng.random(1000) < risk).upper >= true.mean()


@pytest.mark.parametrize("method", ["permutation", "agg"])
def test_one_wild_cell_does_not_set_the_bandwidth_of_sparse_data(method):
    x, y = np.zeros((2, 3000))
    x[0], y[:30] = 1e6, np.random.default_rng(0).lognormal(size=30)
    result = cf.mmd_test(x, y, method=method, seed=0, permutations=99)
    assert max(kernel.sigma for kernel in getattr(result.kernel, "kernels", [result.kernel])) < 200
    assert result.reject


COMPARISONS = [cf.mmd2, cf.mmd_test, cf.mmd_interval, cf.shifted_rows, cf.CredalSet.from_target]
COMPARISONS += [lambda x, y, kind=kind, **options: kind(x, **options) for kind in (cf.Reference, cf.Monitor)]


@pytest.mark.parametrize("compare", COMPARISONS)
def test_a_dominating_column_is_named_unless_scaling_was_chosen(compare):
    x, y = np.random.default_rng(0).normal(size=(2, 200, 3)) * [1, 1e4, 2]
    with pytest.warns(cf.CredalWarning, match="column 1 makes up 100% of the variance"):
        compare(x, y)
    compare(*(pd.DataFrame(rows, columns=["a", "income", "c"]) for rows in (x, y)))
    compare(x, y, standardize=False)
    compare(x, y, standardize=True)


def test_numbers_that_may_identify_rows_under_another_name_stay_with_a_warning():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"paid": rng.integers(9, size=300), "account": rng.choice(2000, 300, replace=False)})
    with pytest.warns(cf.CredalWarning, match="column 'account' may only identify rows"):
        assert cf.mmd_test(frame, frame).kernel.scale_names == ("paid", "account")


class TestLabelsOnAnIndex:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    shuffled, losses = frame.sample(frac=1, random_state=0), frame.a > 1

    def test_a_shuffled_frame_with_unshuffled_losses(self):
        ball = cf.CredalSet(self.shuffled, 0.1, kernel=cf.Gaussian(1.0))
        calls = [ball.risk_interval, ball.worst_case, lambda losses: cf.Monitor(self.shuffled, losses=losses)]
        calls += [lambda losses: cf.certify(self.shuffled, self.frame, losses)]
        for call in calls:
            for losses in (self.losses, self.losses[::-1]):
                with pytest.raises(ValueError, match="another order"):
                    call(losses)

    def test_a_scale_in_another_order(self):
        x, y, units = self.frame[:100], self.frame[100:], pd.Series({"b": 5.0, "a": 0.5})
        expected = cf.mmd2(x.to_numpy() / [0.5, 5], y.to_numpy() / [0.5, 5], kernel=cf.Gaussian(1.0))
        for scale in (units, units.to_dict()):
            assert cf.mmd2(x, y, kernel=cf.Gaussian(1.0, scale=scale)) == pytest.approx(expected)
        with pytest.raises(ValueError, match="by name, and lacks 'a'"):
            cf.mmd2(x, y, kernel=cf.Gaussian(1.0, scale=units.rename({"a": "c"})))

    def test_masked_classes(self):
        classes = np.ma.masked_array(np.arange(200) % 2, np.arange(200) == 5)
        with pytest.raises(ValueError, match="masked value in row 5"):
            cf.geometry.class_distortion(self.frame, self.frame, classes, classes.data)
