import json

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from tests import oracle
from tests.backends.engine import normal


@pytest.mark.parametrize("kernel", [cf.Gaussian(2.0), cf.Energy(), cf.Linear()], ids=repr)
@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
def test_each_entry_is_the_mmd_of_two_groups(backend, kernel, estimator):
    x = normal(0, 150, 3)
    labels = np.random.default_rng(1).choice(["c", "a", "b"], 150, p=[0.1, 0.6, 0.3])
    result = cf.mmd_matrix(
        x + 1e6 * (kernel == cf.Linear()), labels, kernel=kernel, estimator=estimator, backend=backend
    )
    expected = [
        [(a != b) * oracle.mmd2(kernel, x[labels == a], x[labels == b], estimator) for b in "abc"] for a in "abc"
    ]
    assert result.groups.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=1e-9 if kernel == cf.Linear() else 1e-12)


def test_a_table_by_dates():
    rng = np.random.default_rng(0)
    days = pd.to_datetime("2024-01-01") + pd.to_timedelta(np.arange(300) % 3, "D")
    table = pd.DataFrame({"x": rng.normal(size=300) + 2 * (days.day == 3), "kind": rng.choice(["u", "v"], 300)})
    result = cf.mmd_matrix(table, days)
    first, last = table[days.day == 1], table[days.day == 3]
    assert result.values[0, 2] == pytest.approx(cf.mmd2(first, last, kernel=result.kernel))
    assert "2024-01-03" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["groups"][0].startswith("2024-01-01")
    assert len(result.plot(pytest.importorskip("matplotlib.figure").Figure().subplots()).get_xticks()) == 3


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([0, 0, 0, 1], "group '1' has 1 row"), ([0, 1], "each of 4 rows"), ([0, 0, 1, None], "missing")],
)
def test_bad_labels(labels, cause):
    with pytest.raises(ValueError, match=cause):
        cf.mmd_matrix([1, 2, 3, 4], labels)
