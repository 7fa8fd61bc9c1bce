import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast._mmd import pairless
from tests import oracle
from tests.backends.engine import normal

KERNELS = [
    cf.Linear(),
    cf.Polynomial(1, gamma=0.5, coef0=2.0, columns=[0, 2], scale=[2.0, 3.0]),
    cf.Energy(columns=[1]),
    cf.Laplacian(0.3, columns=[2], scale=[0.5]),
    cf.Mixture([cf.Matern(2.0, nu=0.5, columns=[0]), cf.Laplacian(1e-3, columns=[1])], weights=[1, 3]),
]


@given(st.sampled_from(KERNELS), st.integers(2, 70), st.integers(2, 70), st.booleans(), st.booleans(), st.booleans())
def test_the_sums_are_those_over_all_pairs(monkeypatch, kernel, m, n, weighted, biased, tied):
    monkeypatch.setattr(pairless, "FEWEST_PAIRS", 0)
    monkeypatch.setattr(pairless, "_CHUNK_VALUES", 50)
    x, y = (rows.round() if tied else rows for rows in (normal(m, m, 3), normal(n, n, 3, shift=0.3)))
    wx, wy = (np.exp(4 * rows[:, 0]) if weighted else None for rows in (x, y))
    estimator = "biased" if biased else "unbiased"
    value = cf.mmd2(x, y, kernel=kernel, estimator=estimator, x_weights=wx, y_weights=wy, standardize=False)
    assert value == pytest.approx(oracle.mmd2(kernel, x, y, estimator, wx, wy), abs=1e-11)


def test_a_million_rows_have_their_closed_forms():
    grid = (np.arange(10**6) + 0.5) / 10**6
    assert cf.mmd2(grid, grid + 2, kernel=cf.Energy(), estimator="biased") == pytest.approx(2 * 2 - 2 / 3, abs=1e-11)
    assert cf.mmd2(grid + 1e6, grid + 1e6 + 2, kernel=cf.Linear(), estimator="biased") == pytest.approx(4, abs=1e-8)
    within, across = 2 / np.e, np.exp(-2) * (np.e - 1) * (1 - 1 / np.e)
    value = cf.mmd2(grid, grid + 2, kernel=cf.Laplacian(1.0), estimator="biased")
    assert value == pytest.approx(2 * within - 2 * across, abs=1e-11)


def test_an_overflow_is_refused():
    with pytest.raises(ValueError, match="overflow"):
        cf.mmd2(normal(0, 3000, 2) * 1e160, normal(1, 3000, 2), kernel=cf.Linear())
