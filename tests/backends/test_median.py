"""The median distance is exact, also where the distances are too many to keep."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests import oracle
from tests.backends.engine import normal

pytestmark = pytest.mark.parametrize("metric", ["euclidean", "manhattan"])


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (3, 2), (4, 130), (97, 5), (130, 33), (500, 2)])
def test_small_samples(engine, dtype, metric, rows, width):
    x = normal(0, rows, width, dtype)
    assert engine.median_distance(metric, x) == pytest.approx(oracle.median_distance(x, metric), rel=1e-14, abs=0)


@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1e-310, 0), (1, 1e12)])
def test_any_scale_and_offset(engine, metric, factor, offset):
    x = normal(1, 60, 10) * factor + offset
    assert engine.median_distance(metric, x) == pytest.approx(oracle.median_distance(x, metric), rel=1e-13, abs=0)


@pytest.mark.parametrize("rows", [1, 5, 3000])
def test_equal_rows_give_zero(engine, metric, rows):
    assert engine.median_distance(metric, np.full((rows, 9), 0.1)) == 0


def test_zero_distances_are_left_out(engine, metric):
    assert engine.median_distance(metric, np.array([[0.0]] * 8 + [[1.0]] * 2)) == 1
    assert engine.median_distance(metric, np.array([[0.0]] * 3000 + [[0.25]])) == 0.25


@pytest.mark.parametrize("kind", ["continuous", "lattice", "nearly tied", "gap"])
def test_millions_of_distances(engine, metric, kind):
    rng = np.random.default_rng(2)
    x = {
        "continuous": lambda: rng.normal(size=(3001, 2)),
        "lattice": lambda: rng.integers(0, 2, size=(3200, 2)).astype(float),
        "nearly tied": lambda: (np.arange(3000) % 2 + 1e-9 * rng.random(3000) * (np.arange(3000) % 4 < 2))[:, None],
        # With 1540 + 1485 rows, as many pairs lie within the clusters as between them.
        "gap": lambda: np.concatenate([rng.random(1540), 1000 + rng.random(1485)])[:, None],
    }[kind]()
    distances = pdist(x, "cityblock" if metric == "manhattan" else metric)
    assert engine.median_distance(metric, x) == pytest.approx(np.median(distances[distances > 0]), rel=1e-15, abs=0)


def test_an_overflowing_median_is_an_error(engine, metric):
    with pytest.raises(ValueError, match="overflow"):
        engine.median_distance(metric, np.array([[-1.5e308], [1.5e308]]))
