import numpy as np
import pytest

import credal_fast as cf
from credal_fast._call import Call
from credal_fast._kernels.holdout import hold_out
from credal_fast._tables.scaling import column_spreads


def split(x, kernel=None, **options):
    with Call({"X": x}, "auto", None, None, False) as call:
        return hold_out(kernel or cf.Gaussian(), call.samples[0], call.columns, call.job, **options)


def normal(rows, columns=3):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.mark.parametrize(("rows", "left_out"), [(4, 2), (40, 10), (100, 20), (1000, 100), (50_000, 200)])
def test_a_few_rows_are_left_out(rows, left_out):
    holdout = split(normal(rows), standardize=True)
    assert len(holdout.left_out) == left_out
    assert sorted([*holdout.kept, *holdout.left_out]) == list(range(rows))


@pytest.mark.parametrize(
    "kernel", [cf.Gaussian(), cf.Mixture([cf.Laplacian(columns=[0]), cf.Matern()], columns=[2, 1])]
)
@pytest.mark.parametrize("constant_column", [False, True])
def test_the_kept_rows_have_no_say(kernel, constant_column):
    x = normal(400)
    x[:, 1] *= not constant_column
    first = split(x, kernel, standardize=True)
    x[first.kept] = 1e3 * normal(len(first.kept))
    second = split(x, kernel, standardize=True)
    assert first.kernel.resolved
    assert second.kernel == first.kernel
    assert second.kept.tolist() == first.kept.tolist()


def test_a_resolved_kernel_keeps_every_row():
    x = normal(1)
    assert split(x, cf.Gaussian(1.0)).rest(x) is x


def test_sorted_rows_do_not_bias_the_bandwidth():
    x = np.sort(normal(5000, 1), axis=0)
    assert split(x).kernel.sigma == pytest.approx(0.954, rel=0.2)  # the median of |N(0, 2)|


def test_more_rows_are_drawn_until_some_differ():
    x = 1e-6 * (np.arange(1000) % 50 == 0)
    assert {split(x, seed=seed).kernel.sigma for seed in range(30)} == {1e-6}
    assert split(np.zeros(10)).kernel.sigma == 1


def test_spreads():
    x = normal(2000, 5) * [1e-200, 1, 1e200, 0, 0] + [0, 1e9, 0, 7, 0]
    x[0, 4] = 50
    expected = [1e-200 * np.std(x[:, 0] * 1e200), np.std(x[:, 1]), 1e200 * np.std(x[:, 2] / 1e200), 1, 5]
    np.testing.assert_allclose(column_spreads(x), expected, rtol=1e-9)
