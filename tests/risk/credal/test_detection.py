import itertools

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle
from tests.bounds.paper.models import UNIT


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_threshold_is_the_quantile_over_all_relabellings(backend, dtype):
    kernel = cf.Mixture([UNIT, cf.Laplacian(2.0)], [1, 3])
    rows = np.random.default_rng(0).normal(size=(7, 2)).astype(dtype)
    splits = (list(picked) for picked in itertools.combinations(range(7), 2))
    null = np.sort([oracle.mmd2(kernel, np.delete(rows, picked, axis=0), rows[picked]) for picked in splits])
    ball = cf.CredalSet(rows[:5], 0.1, kernel=kernel, backend=backend)
    for rank in (1, 2, 4):  # each level lies midway between two steps of the 21-point distribution
        threshold = ball.detection_threshold(rows[5:], alpha=(rank - 0.5) / 21, permutations=9999)
        assert threshold**2 == pytest.approx(null[-rank], abs=oracle.MMD2_TOLERANCE[dtype])


def test_the_threshold_rejects_at_its_level():
    rng, rejections = np.random.default_rng(1), 0
    for seed in range(600):
        x, y = rng.normal(size=(12, 2)), rng.normal(size=(8, 2))
        threshold = cf.CredalSet(x, 0, kernel=UNIT).detection_threshold(y, alpha=0.2, permutations=9, seed=seed)
        rejections += oracle.mmd2(UNIT, x, y) > threshold**2
    assert 90 < rejections < 150  # 120 are expected; one rank off would give 60 or 180


def test_it_is_the_root_of_the_permutation_tests_threshold():
    x, y = np.random.default_rng(2).normal(size=(2, 40, 2))
    ball = cf.CredalSet(x, 0, kernel=UNIT)
    test = cf.mmd_test(x, y, kernel=UNIT, permutations=99, seed=0)
    assert ball.detection_threshold(y, permutations=99) == test.threshold**0.5
    assert ball.detection_threshold(y, permutations=99, seed=1) != pytest.approx(test.threshold**0.5, abs=1e-6)
