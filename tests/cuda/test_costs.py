"""What a call costs on a device, counted on the emulator: waits, launches, copies and memory."""

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._backends.shuffle import Shuffle
from credal_fast._kernels import bandwidth
from credal_fast._mmd.landmarks import estimate
from credal_fast._mmd.two_sample import projected
from tests import oracle
from tests.backends.engine import normal
from tests.cuda import standin

KERNEL = cf.Gaussian(3.0)
X, Y = normal(0, 100, 16, "float32"), normal(1, 100, 16, "float32", shift=0.3)


@pytest.mark.parametrize("estimator", ["unbiased", "linear"])
def test_an_mmd_waits_once_and_shuffles_on_the_device(emulator, monkeypatch, estimator):
    expected, samples = cf.mmd2(X, Y, kernel=KERNEL, estimator=estimator), (standin.asarray(X), standin.asarray(Y))
    monkeypatch.delattr(Shuffle, "__getitem__")
    assert cf.mmd2(*samples, kernel=KERNEL, estimator=estimator) == pytest.approx(expected, abs=1e-6)
    assert emulator.counts.waits == 1
    assert estimator != "linear" or emulator.counts.launches == 4  # two shuffles, the terms, and their mean
    cf.mmd2(*samples, kernel=KERNEL, estimator="block")


@pytest.mark.parametrize("estimator", ["unbiased", "linear"])
@pytest.mark.parametrize("kernel", [KERNEL, cf.Laplacian(3.0, columns=[0, 1])])
@pytest.mark.parametrize(("rows", "value"), [(100, np.nan), (100, np.inf), (99, -np.inf)])
def test_the_folded_check_misses_nothing(cupy, estimator, kernel, rows, value):
    broken = Y[:rows].copy()
    broken[-1, 7] = value
    with pytest.raises(ValueError, match=f"Y has .* row {rows - 1}"):
        cf.mmd2(cupy.asarray(X[:rows]), cupy.asarray(broken), kernel=kernel, estimator=estimator, shuffle=False)


def test_a_distance_that_overflows_is_no_bad_value(cupy):
    far = X.copy()
    far[3, 0] = 3e38
    expected = oracle.linear_terms(KERNEL, far, Y).mean()
    found = cf.mmd2(cupy.asarray(far), cupy.asarray(Y), kernel=KERNEL, estimator="linear", shuffle=False)
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_bandwidth_makes_no_float64_copy_of_the_sample(emulator, monkeypatch):
    monkeypatch.setattr(bandwidth, "_PROJECTED_VALUES", 1 << 14)
    x = standin.asarray(normal(0, 40_000, 16, "float32"))
    standin.memory_peak = before = standin.memory_in_use
    cf.median_bandwidth(x, max_rows=20)
    assert standin.memory_peak - before < x.nbytes / 2


def test_landmarks_run_on_the_device(cupy, monkeypatch):
    monkeypatch.setattr(projected, "MOST_EXACT_ROWS", 0)
    monkeypatch.setattr(projected, "_COUNTS", (32,))
    monkeypatch.setattr(estimate, "COUNTS", (32,))
    monkeypatch.setattr(estimate, "PILOT_BUDGET", np.inf)
    monkeypatch.setattr(estimate, "BUDGET", np.inf)
    x, y = normal(0, 260, 2, "float32"), normal(1, 250, 2, "float32", shift=0.5)
    exact, samples = oracle.mmd2(KERNEL, x, y), (cupy.asarray(x), cupy.asarray(y))
    found = cf.landmark_mmd2(*samples, kernel=KERNEL, tolerance=0.1)
    assert (found.landmarks, found.mmd2) == (32, pytest.approx(exact, abs=1e-5))
    assert cf.mmd_test(*samples, kernel=KERNEL, method="landmark", permutations=19, bins=8).statistic == pytest.approx(
        exact, abs=1e-4
    )
