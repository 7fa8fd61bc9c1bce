"""The test that learns a scale for each column."""

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from credal_fast._call import Call
from credal_fast._kernels.base import describe
from credal_fast._mmd.two_sample import learned
from tests import oracle
from tests.backends.engine import normal


def learn(x, y, **options):
    return cf.mmd_test(x, y, **{"method": "learned", "seed": 0, **options})


@pytest.mark.parametrize(("runs", "least"), [(5, 5), pytest.param(100, 90, marks=pytest.mark.slow)])
def test_it_finds_and_names_two_columns_that_became_correlated(runs, least):
    named = 0
    for seed in range(runs):
        random = np.random.default_rng(1000 + seed)
        (x, y), (first, second) = random.normal(size=(2, 500, 30)), random.choice(30, 2, replace=False)
        y[:, second] = 0.8 * y[:, first] + 0.6 * y[:, second]
        units = 10 ** random.uniform(-3, 3, 30)
        result = learn((x + 50) * units, (y + 50) * units, seed=seed)
        named += result.reject and set(list(result.relevance)[:2]) == {first, second}
    print(f"found and named in {named} of {runs}")
    assert named >= least


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_only_helps_to_see_the_change_is_not_named(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(1200, 3)), columns=["demand", "wind", "rain"])
    table["hour"] = random.integers(0, 24, 1200)
    table["demand"] += 4 * np.sin(table["hour"]) + 2 * (table.index >= 600)
    result = learn(table[:600], table[600:], seed=seed)
    assert result.reject
    assert result.relevance["demand"] > 0.9


def test_columns_that_each_show_the_whole_change_are_all_named():
    result = learn(normal(0, 200, 6), normal(1, 200, 6) + np.repeat([10, 0], 3))
    assert all(result.relevance[column] > 0.1 for column in range(3))


def test_a_scrambled_category_is_named_with_the_column_that_it_followed():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(800, 5)), columns=["age", "pay", "debt", "rent", "visits"])
    table = table.assign(plan=np.where(table["pay"] > 0, "gold", "basic"), city=random.choice(list("abcd"), 800))
    x, y = table[:400], table[400:].assign(plan=random.permutation(table["plan"][400:].to_numpy()))
    result = learn(x, y[y.columns[::-1]])
    assert result.reject
    assert set(result.relevance) == set(table.columns)
    assert set(list(result.relevance)[:2]) == {"plan", "pay"}
    assert sum(result.relevance.values()) == pytest.approx(1)
    assert f"plan {result.relevance['plan']:.0%}" in str(result)
    assert cf.Reference(x).test(y, method="learned", seed=0).relevance["pay"] > 0.1


@pytest.mark.parametrize("kernel", [cf.Gaussian(2.0), cf.Mixture([cf.Laplacian(3.0), cf.Matern(1.0, columns=[0, 2])])])
def test_the_slope_is_that_of_the_power_criterion(backend, kernel):
    x, y = normal(0, 30, 3), normal(1, 21, 3, shift=0.4)

    def criterion(gains):
        a, b, variance = x * gains, y * gains, 1e-8
        for rows, others in ((a, b), (b, a)):
            within = (oracle.gram(kernel, rows, rows).sum(axis=1) - 1) / (len(rows) - 1)
            variance += 4 * np.var(within - oracle.gram(kernel, rows, others).mean(axis=1)) / len(rows)
        return oracle.mmd2(kernel, a, b, "unbiased") / np.sqrt(variance)

    call = Call({"X": x}, backend, None, None, False)
    expected = [(criterion(np.exp(step)) - criterion(np.exp(-step))) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert learned._slope(describe(kernel, call.columns), [x, y], call.job, x) == pytest.approx(expected, abs=1e-7)


def test_the_statistic_rests_on_rows_that_it_did_not_learn_from(monkeypatch):
    x, y, seen = normal(0, 41, 2), normal(1, 30, 2), []

    def gains(terms, x_lesson, y_lesson, *_):
        seen.extend([x_lesson, y_lesson])
        return np.array([2.0, 0.5])

    monkeypatch.setattr(learned, "learn_gains", gains)
    monkeypatch.setattr(learned.np, "median", lambda *_, **__: 0.0)
    result = learn(x, y, kernel=cf.Gaussian(1.0), standardize=False)
    rests = [rows[~np.isin(rows[:, 0], lesson[:, 0])] for rows, lesson in zip((x, y), seen, strict=True)]
    assert result.rows == (21, 15) == tuple(map(len, rests))
    assert result.kernel == cf.Gaussian(1.0, scale=[0.5, 2.0])
    assert result.statistic == pytest.approx(oracle.mmd2(result.kernel, *rests, "unbiased"), abs=1e-12)


def test_a_bandwidth_that_sees_nothing_is_named():
    with pytest.warns(cf.CredalWarning, match="bandwidth is too small"):
        learn(normal(0, 40, 3), normal(1, 40, 3), kernel=cf.Gaussian(1e-4))


def test_groups_are_spent_whole():
    users = np.repeat(np.arange(41), 7)
    assert learn(normal(0, 147, 2), normal(1, 140, 2), groups=(users[:147], users[147:])).rows == (77, 70)


@pytest.mark.parametrize("size", [1e-150, 1.0, 1e150])
def test_constant_columns_and_extreme_units_do_no_harm(size):
    x, y = (np.column_stack([np.ones(60), normal(seed, 60, 1, shift=3 * seed)]) * size for seed in (0, 1))
    result = learn(x, y)
    assert (result.reject, result.relevance) == (True, {1: 1.0, 0: 0.0})


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"x": [0, 1, 2]}, "X needs at least 4 rows"),
        ({"groups": ([0, 0, 1, 1, 2, 2], [3, 3, 4, 4, 5, 5])}, "X needs at least 4 groups"),
        ({"kernel": cf.Energy()}, "needs a Gaussian"),
    ],
)
def test_what_it_cannot_learn_from_is_refused(options, text):
    with pytest.raises(ValueError, match=text):
        learn(**{"x": range(6), "y": range(6), **options})
