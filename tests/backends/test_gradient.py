"""The gradient primitive against torch's autograd on direct float64 differences."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast._backends.protocol import Gradient
from tests import oracle
from tests.backends import autograd, kernels
from tests.backends.engine import assert_within, largest_value, normal


def gradient(engine, kernel, x, y, w):
    assert engine.first_nonfinite_row(x) == -1
    return Gradient(*map(engine.target.to_host, engine._run("gradient", kernel, x, y, x, y, w)))


def expected_gradient(kernel, x, y, w):
    left = torch.tensor(x.astype(np.float64), requires_grad=True)
    right = left.detach() if y is None else torch.tensor(y.astype(np.float64))
    sigmas = autograd.bandwidths(kernel)
    logs = torch.zeros(len(x), len(sigmas), dtype=torch.float64, requires_grad=True)
    matrix = autograd.gram(kernel, left, right, [sigma * logs[:, [t]].exp() for t, sigma in enumerate(sigmas)])
    top = largest_value(kernel, matrix.detach().numpy())
    values = (matrix * (1 - torch.eye(len(x))) if y is None else matrix) @ torch.tensor(w.copy())
    rows, log_sigmas = torch.autograd.grad(values.sum(), (left, logs), materialize_grads=True)
    return Gradient(values.detach().numpy(), rows.detach().numpy(), log_sigmas.detach().numpy()), top


def check(engine, kernel, x, y):
    """Values to the promised accuracy; derivatives to the same, relative to the largest one if nothing cancelled."""
    tolerance = oracle.VALUE_TOLERANCE[x.dtype.name]
    for other in (y, None):
        w = np.random.default_rng(0).normal(size=len(x if other is None else other))
        actual = gradient(engine, kernel, x, other, w)
        (expected, top), (unsigned, _) = (expected_gradient(kernel, x, other, v) for v in (w, np.abs(w)))
        assert all(part.dtype == np.float64 for part in actual)
        assert_within(actual.values, expected.values, tolerance * top * np.abs(w).sum())
        assert_within(actual.log_sigmas, expected.log_sigmas, tolerance * np.abs(w).sum())
        largest = max(np.abs(expected.rows).max(), np.abs(unsigned.rows).max())
        assert_within(actual.rows, expected.rows, tolerance * largest + 1e-25)


@pytest.mark.parametrize("name", kernels.ALL)
@pytest.mark.parametrize("width", [3, 19])
def test_every_kernel(engine, dtype, name, width):
    check(engine, kernels.make(name, width), normal(1, 37, width, dtype), normal(2, 101, width, dtype, 0.3))


@pytest.mark.parametrize(("m", "n", "width"), [(1, 1, 1), (1, 700, 9), (290, 1, 2), (97, 193, 33), (13, 25, 530)])
@pytest.mark.parametrize("name", ["gaussian", "mixed-metrics"])
def test_ragged_sizes(engine, dtype, name, m, n, width):
    check(engine, kernels.make(name, width), normal(1, m, width, dtype), normal(2, n, width, dtype, 0.3))


@given(st.sampled_from(kernels.ALL), st.integers(1, 30), st.integers(1, 110), st.integers(1, 40), st.integers(0, 99))
def test_any_shape(engine, name, m, n, width, seed):
    check(engine, kernels.make(name, width), normal(seed, m, width), normal(seed + 1, n, width, shift=0.5))


@pytest.mark.parametrize("name", kernels.BY_DISTANCE)
def test_coincident_rows_and_equal_entries(engine, dtype, name):
    rows = normal(1, 12, 17, dtype).round()
    x, y = (rows[np.random.default_rng(seed).integers(12, size=size)] for seed, size in ((2, 40), (3, 105)))
    check(engine, kernels.make(name, 17), x, y)


@pytest.mark.parametrize("name", ["gaussian", "laplacian", "matern-0.5", "matern-2.5", "rational", "mixed-bounded"])
@pytest.mark.parametrize("layout", ["offset", "clusters", "outlier", "near-duplicates"])
def test_data_on_which_an_expansion_cancels(engine, dtype, name, layout):
    far, width = 1e4 if dtype == "float32" else 1e8, 24
    x, y = normal(1, 50, width), normal(2, 110, width)
    if layout == "offset":
        x, y = x + far, y + far
    elif layout == "clusters":
        x, y = (sample + far * (-1) ** np.arange(len(sample))[:, None] for sample in (x, y))
    elif layout == "outlier":
        x[0], y[0] = x[0] + far, y[0] + far
    else:
        y[:50] = x + y[:50] / far
    check(engine, kernels.make(name, width), x.astype(dtype), y.astype(dtype))


@pytest.mark.parametrize("spread", [1e-150, 1e150])
@pytest.mark.parametrize("name", ["gaussian", "laplacian", "matern-0.5", "rational", "energy"])
def test_rescaling_the_data_rescales_the_gradient(engine, name, spread):
    x, y, w = normal(1, 9, 10), normal(2, 14, 10), np.ones(14)
    expected = expected_gradient(kernels.make(name, 10), x, y, w)[0].rows
    rows = gradient(engine, kernels.make(name, 10, spread), x * spread, y * spread, w).rows
    assert_within(rows * (1 if name == "energy" else spread), expected, 1e-11 * np.abs(expected).max())


def test_strided_input(engine, dtype):
    x, y, w = normal(1, 60, 24, dtype)[::-2, ::2], np.asfortranarray(normal(2, 45, 12, dtype)), normal(3, 45, 2)[:, 0]
    kernel = kernels.make("mixed-bounded", 12)
    strided, plain = gradient(engine, kernel, x, y, w), gradient(engine, kernel, x.copy(), y.copy(), w.copy())
    assert all(map(np.array_equal, strided, plain))


@pytest.mark.parametrize("name", ["gaussian", "mixed-metrics"])
def test_threads_do_not_change_a_bit(engine, dtype, name):
    x, y, w = normal(1, 500, 20, dtype), normal(2, 500, 20, dtype), normal(3, 500, 1)[:, 0]
    for other in (y, None):
        one, *more = (gradient(engine.using(threads=t), kernels.make(name, 20), x, other, w) for t in (1, 2, 5))
        assert all(all(map(np.array_equal, one, result)) for result in more)


def test_overflow_raises(engine):
    x = np.full((3, 2), 1e120)
    with pytest.raises(ValueError, match="overflow"):
        gradient(engine, cf.Polynomial(3), x, x, np.ones(3))
