import pickle
from functools import partial

import numpy as np
import pytest

import credal_fast as cf
from credal_fast.compat.frouros import MMD, rbf_kernel
from tests import oracle
from tests.compat.fixture import X, Y


def distance(x, y, **options):
    detector = MMD(**options)
    assert detector.fit(X=x) == {}
    result, logs = detector.compare(X=y)
    assert logs == {}
    return result.distance


def test_reference_values():
    assert distance(X, Y) == pytest.approx(0.056456381217002416, abs=1e-13)
    assert distance(X, Y, kernel=partial(rbf_kernel, sigma=10**0.5)) == pytest.approx(0.3700581273887247, abs=1e-13)
    assert distance(np.array([0, 1, 2]), np.array([1, 3])) == pytest.approx(-0.4038779355136789, abs=1e-13)


@pytest.mark.parametrize("chunk_size", [None, 1, 2])
@pytest.mark.parametrize("kernel", [lambda x, y: x @ y.T, cf.Linear()])
def test_a_kernel_whose_diagonal_is_not_one(kernel, chunk_size):
    assert distance(X, Y, kernel=kernel, chunk_size=chunk_size) == pytest.approx(9.7, abs=1e-12)


def test_a_namesake_of_the_default_kernel_is_called():
    def rbf_kernel(x, y):
        return oracle.gram(cf.Laplacian(2.0), x, y)

    assert distance(X, Y[:3], kernel=rbf_kernel) == pytest.approx(oracle.mmd2(cf.Laplacian(2.0), X, Y[:3]), abs=1e-13)


def test_pickling_resetting_and_changing_the_kernel():
    detector = MMD()
    detector.fit(X)
    assert pickle.loads(pickle.dumps(detector)).compare(Y) == detector.compare(Y)
    detector.kernel = cf.Linear()
    assert detector.compare(Y)[0].distance == pytest.approx(9.7)
    detector.reset()
    assert detector.X_ref is None
    with pytest.raises(ValueError, match="call fit"):
        detector.compare(Y)


def test_callbacks_see_each_step_and_can_recompute_the_statistic():
    class Recorder:
        name = "recorder"

        def set_detector(self, detector):
            self.detector, self.logs = detector, {}

        def on_fit_start(self, X):
            self.logs["before"] = self.detector.X_ref

        def on_fit_end(self, X):
            self.logs["rows"] = len(self.detector.X_ref)

        def on_compare_start(self, X_ref, X_test):
            self.logs["again"] = self.detector.statistical_method(X_ref, X_test, **self.detector.statistical_kwargs)

        def on_compare_end(self, result, X_ref, X_test):
            self.logs["result"] = result.distance

    detector = MMD(callbacks=Recorder())
    detector.fit(X)
    value = pytest.approx(0.056456381217002416, abs=1e-13)
    assert detector.compare(Y)[1] == {"recorder": {"before": None, "rows": 5, "again": value, "result": value}}


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"kernel": "rbf"}, Y, "kernel must be"),
        ({"kernel": cf.Gaussian()}, Y, "needs a bandwidth"),
        ({"kernel": lambda x, y: np.full((len(x), len(y)), np.nan)}, Y, "non-finite"),
        ({"kernel": lambda x, y: 1.0}, Y, "must return shape"),
        ({"chunk_size": 0}, Y, "chunk_size"),
        ({"callbacks": [print]}, Y, "callbacks"),
        ({}, Y * np.nan, "non-finite"),
        ({}, Y[:1], "at least 2 rows"),
        ({}, Y[:, 0], "same columns"),
    ],
)
def test_bad_input(options, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        distance(X, y, **options)
