import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import credal_fast as cf
from tests import oracle
from tests.bounds.paper.models import UNIT


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_geodesic_is_the_scaled_euclidean_distance(backend, dtype):
    x, y = (np.random.default_rng(0).normal(size=(2, 30, 4)) + 1e3).astype(dtype)
    kernel = cf.Gaussian(gamma=0.3, columns=[3, 1], scale=[2, 0.5])
    expected = np.sqrt(0.6) * cdist(x[:, [3, 1]] / [2, 0.5], y[:, [3, 1]] / [2, 0.5])
    result = cf.geometry.geodesic_distance(x, y, kernel=kernel, backend=backend)
    assert result.dtype == dtype
    assert result == pytest.approx(expected, abs=oracle.VALUE_TOLERANCE[dtype] * expected.max())


def test_the_geodesic_is_the_length_of_a_path_of_short_chords():
    path = np.linspace([0, 0], [3, 4], 400)
    length = np.diagonal(cf.geometry.chord_distance(path, kernel=UNIT), 1).sum()
    assert length == pytest.approx(cf.geometry.geodesic_distance(path[:1], path[-1:], kernel=UNIT).item(), rel=1e-4)


@pytest.mark.parametrize("kernel", [UNIT, cf.Laplacian(2.0), cf.Mixture([UNIT, cf.Matern(0.5, columns=[1])])])
def test_the_chord_is_the_distance_in_feature_space(backend, kernel):
    x = np.random.default_rng(1).normal(size=(20, 3))
    result = cf.geometry.chord_distance(x, kernel=kernel, backend=backend)
    assert result**2 == pytest.approx(2 - 2 * oracle.gram(kernel, x), abs=2e-11)
    assert np.array_equal(result, result.T)


def test_a_short_chord_keeps_its_digits_and_a_tensor_stays_one():
    result = cf.geometry.chord_distance(torch.zeros(1), torch.tensor([1e-9]), kernel=UNIT)
    assert result.dtype == torch.float32
    assert result.item() == pytest.approx(1e-9, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("function", "kernel", "message"),
    [
        (cf.geometry.geodesic_distance, cf.Laplacian(1.0), "Gaussian"),
        (cf.geometry.geodesic_distance, cf.Gaussian(), "bandwidth"),
        (cf.geometry.chord_distance, cf.Linear(), "unbounded"),
    ],
)
def test_an_unsuitable_kernel_is_refused(function, kernel, message):
    with pytest.raises(ValueError, match=message):
        function([0, 1], kernel=kernel)
