"""Every differentiable function gives on a CUDA device what it gives on the host in float64."""

import pytest
import torch

import credal_fast as cf
from credal_fast.compat import cmmd, kid
from credal_fast.compat.geomloss import SamplesLoss
from credal_fast.torch import mmd2
from tests.autograd.test_derivatives import leaves

needs_device = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def batched(name, potentials=False):
    def loss(x, y, u, v, sigma):
        measures = u.view(2, -1), x.unflatten(0, (2, -1)), v.view(2, -1), y.unflatten(0, (2, -1))
        result = SamplesLoss(name, blur=sigma, potentials=potentials)(*measures)
        return torch.cat(result, 1).square().sum() if potentials else result.square().sum()

    return loss


LOSSES = {
    "automatic": lambda x, y, *_: mmd2(x, y),
    "weighted": lambda x, y, u, v, sigma: mmd2(x, y, sigma=sigma, x_weights=u, y_weights=v),
    "strided": lambda x, y, *_: mmd2(x[::2, ::2], y[:, ::2], kernel=cf.Laplacian(2.0)),
    "coincident": lambda x, y, *_: mmd2(torch.cat([x, y]), y, kernel=cf.Energy(), estimator="biased"),
    "polynomial": lambda x, y, *_: mmd2(x, y, kernel=cf.Polynomial(), estimator="biased"),
    "geomloss": batched("gaussian"),
    "potentials": batched("laplacian", True),
    "poly_mmd": lambda x, y, *_: kid.poly_mmd(x, y),
    "kid": lambda x, y, *_: kid.kernel_inception_distance(x, y, 2, 20)[0],
    "cmmd": lambda x, y, *_: cmmd.mmd(4 * x, 4 * y),
}


def derivatives(loss, device, dtype):
    given = [*leaves(600, 70, 5, torch.float32), torch.tensor(2.0)]
    inputs = [leaf.detach().to(device, dtype).requires_grad_() for leaf in given]
    value = loss(*inputs)
    return [value, *(g for g in torch.autograd.grad(value, inputs, allow_unused=True) if g is not None)]


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", torch.float32, 1e-4),
        pytest.param("cuda", torch.float32, 1e-4, marks=needs_device),
        pytest.param("cuda", torch.float64, 1e-10, marks=needs_device),
    ],
)
def test_values_and_gradients(name, device, dtype, tolerance):
    actual, expected = derivatives(LOSSES[name], device, dtype), derivatives(LOSSES[name], "cpu", torch.float64)
    for ours, exact in zip(actual, expected, strict=True):
        assert (ours.device.type, ours.dtype) == (device, dtype)
        torch.testing.assert_close(ours.cpu().double(), exact, rtol=0, atol=tolerance * exact.abs().max().item())
