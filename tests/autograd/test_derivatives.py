"""credal_fast.torch against finite differences and dense autograd."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast.torch import mmd2
from tests.backends import autograd, kernels

ESTIMATORS = ("unbiased", "biased")


def leaves(m=5, n=4, width=3, dtype=torch.float64, seed=0):
    random = torch.Generator().manual_seed(seed)
    x, y = (torch.randn(rows, width, generator=random, dtype=dtype) for rows in (m, n))
    u, v = (torch.rand(rows, generator=random, dtype=dtype) + 0.2 for rows in (m, n))
    return [tensor.requires_grad_() for tensor in (x, y + 0.5, u, v)]


def assert_same_derivatives(actual, expected, inputs, tolerance=1e-11):
    assert actual.item() == pytest.approx(expected.item(), rel=tolerance, abs=tolerance)
    for ours, theirs in zip(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * (theirs.abs().max().item() + 1e-3))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", kernels.ALL)
def test_gradcheck_on_views_that_are_not_contiguous(backend, name, estimator):
    def loss(x, y, u, v):
        options = {"kernel": kernels.make(name, 3), "estimator": estimator, "backend": backend}
        return mmd2(x.T, y[::2], x_weights=u[:3], y_weights=v[::2], **options)

    assert torch.autograd.gradcheck(loss, leaves(3, 5))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("kernel", "sigma"),
    [
        (None, 1.3),
        (cf.Gaussian(columns=[2, 0], scale=[2, 0.5]), [0.7, 1.3, 4.0]),
        (cf.Laplacian(), [2.0]),
        *((cf.Matern(nu=nu), 1.3) for nu in (0.5, 1.5, 2.5)),
        (cf.RationalQuadratic(alpha=0.6), 1.3),
        (
            cf.Mixture(
                [cf.Energy(), cf.Gaussian(), cf.Matern(), cf.Gaussian(2.0), cf.Mixture([cf.Linear(), cf.Laplacian()])],
                [1, 0, 2, 3, 4],
            ),
            [3.0, 0.8, 1.9],
        ),
    ],
)
def test_gradcheck_of_the_bandwidth(backend, kernel, sigma, estimator):
    x, y, u, _ = (leaf.detach() for leaf in leaves())
    sigma = torch.tensor(sigma, dtype=torch.float64, requires_grad=True)
    options = {"kernel": kernel, "estimator": estimator, "x_weights": u, "backend": backend}
    assert torch.autograd.gradcheck(lambda s: mmd2(x, y, sigma=s, **options), sigma)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_subset_of_the_inputs_may_require_a_gradient(backend, estimator):
    for wanted in list(itertools.product((False, True), repeat=5))[1:]:
        inputs = [*leaves(), torch.tensor([0.8, 2.0], dtype=torch.float64)]
        x, y, u, v, sigma = (leaf.requires_grad_(flag) for leaf, flag in zip(inputs, wanted, strict=True))
        actual = mmd2(x, y, sigma=sigma, estimator=estimator, x_weights=u, y_weights=v, backend=backend)
        expected = autograd.mmd2(cf.Mixture([cf.Gaussian()] * 2), x, y, estimator, u, v, sigma)
        assert_same_derivatives(3 * actual, 3 * expected, list(itertools.compress(inputs, wanted)))


@given(st.sampled_from(kernels.ALL), st.sampled_from(ESTIMATORS), st.integers(2, 120), st.integers(1, 20))
def test_agreement_with_dense_autograd_and_with_the_plain_function(name, estimator, rows, width):
    x, y, _, _ = leaves(rows, 17, width, seed=rows)
    kernel = kernels.make(name, width)
    actual = mmd2(x, y, kernel=kernel, estimator=estimator)
    assert actual.item() == pytest.approx(cf.mmd2(x.detach(), y.detach(), kernel=kernel, estimator=estimator), 1e-10)
    assert_same_derivatives(actual, autograd.mmd2(kernel, x, y, estimator), (x, y))


@pytest.mark.parametrize("offset", [0.0, 1e4])
@pytest.mark.parametrize("name", ["gaussian", "matern-0.5", "energy"])
def test_float32_wherever_the_data_lie(backend, name, offset):
    x, y = ((leaf + offset).detach().requires_grad_() for leaf in leaves(128, 100, 64, torch.float32)[:2])
    kernel = kernels.make(name, 64)
    actual = mmd2(x, y, kernel=kernel, backend=backend)
    assert actual.dtype == torch.float32
    assert_same_derivatives(actual, autograd.mmd2(kernel, x, y), (x, y), 2e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", kernels.BY_DISTANCE)
def test_coincident_points(backend, name, estimator):
    x, y = (torch.tensor([[0.0], [1.0], [1.0]], dtype=torch.float64, requires_grad=True) for _ in range(2))
    kernel = kernels.make(name, 1)
    actual = mmd2(x, y, kernel=kernel, estimator=estimator, backend=backend)
    assert_same_derivatives(actual, autograd.mmd2(kernel, x, y, estimator), (x, y))


def test_a_zero_weight_has_a_gradient():
    x, y, u, v = leaves()
    u = (u.detach() * torch.tensor([0, 1, 1, 0, 5])).requires_grad_()
    expected = autograd.mmd2(cf.Gaussian(1.0), x, y, "unbiased", u, v)
    assert_same_derivatives(mmd2(x, y, sigma=1.0, x_weights=u, y_weights=v), expected, (x, u, v))


def test_an_automatic_bandwidth_is_a_constant():
    x, y, _, _ = leaves()
    kernel = cf.Gaussian().fit(x.detach(), y.detach())
    assert_same_derivatives(mmd2(x, y), autograd.mmd2(kernel, x, y), (x, y))


def test_one_tensor_as_both_samples_and_trailing_axes():
    x = leaves(6, 2, 4)[0]
    expected = autograd.mmd2(cf.Gaussian(2.0), x, x)
    assert_same_derivatives(mmd2(x.view(6, 2, 2), x.view(6, 2, 2), sigma=2.0), expected, (x,))
