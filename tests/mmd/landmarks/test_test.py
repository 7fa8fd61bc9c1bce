import numpy as np
import pytest

import credal_fast as cf
from credal_fast._mmd.two_sample import projected
from tests import oracle
from tests.backends.engine import normal

KERNEL = cf.Gaussian(2.0)


@pytest.fixture
def few_landmarks(monkeypatch):
    monkeypatch.setattr(projected, "MOST_EXACT_ROWS", 0)
    monkeypatch.setattr(projected, "_COUNTS", (32,))


@pytest.mark.parametrize(("m", "n"), [(2200, 2000), (4100, 25)])
def test_the_statistic_is_nearly_the_exact_one(backend, m, n):
    x, y = normal(0, m, 3, "float32"), normal(1, n, 3, "float32", 1.0)
    result = cf.mmd_test(x, y, kernel=KERNEL, method="landmark", permutations=99, seed=0, backend=backend)
    assert (result.pvalue, result.method) == (0.01, "landmark")
    assert result.statistic == pytest.approx(oracle.mmd2(KERNEL, x, y, "unbiased"), rel=2e-3)


@pytest.mark.parametrize("runs", [150, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("m", "n"), [(300, 300), (10, 600)])
def test_the_level_is_exact(few_landmarks, m, n, runs):
    options = {"kernel": KERNEL, "method": "landmark", "permutations": 19, "bins": 10, "standardize": False}
    pvalues = np.array(
        [
            cf.mmd_test(normal(i, m, 3) ** 3 / 4, normal(i + 10**6, n, 3) ** 3 / 4, seed=i, **options).pvalue
            for i in range(runs)
        ]
    )
    for alpha in (0.05, 0.5):
        assert abs(np.mean(pvalues <= alpha) - alpha) < 3 * np.sqrt(alpha * (1 - alpha) / runs)


def test_it_says_when_the_landmarks_are_blind(few_landmarks):
    with pytest.warns(cf.CredalWarning, match="landmarks see only"):
        cf.mmd_test(normal(0, 400, 40), normal(1, 400, 40), kernel=KERNEL, method="landmark")


def test_groups_stay_together(few_landmarks):
    users = np.arange(1200) // 30
    rows = normal(0, 40, 3)[users] + 0.1 * normal(1, 1200, 3)
    options = {"kernel": KERNEL, "method": "landmark", "seed": 0}
    assert cf.mmd_test(rows[:600], rows[600:], **options).reject
    assert not cf.mmd_test(rows[:600], rows[600:], groups=(users[:600], users[600:]), **options).reject


@pytest.mark.parametrize(("options", "cause"), [({"kernel": cf.Energy()}, "needs a Gauss"), ({"bins": None}, "bins")])
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        cf.mmd_test(normal(0, 20, 2), normal(1, 20, 2), method="landmark", **options)
