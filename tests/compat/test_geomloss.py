import pytest
import torch

import credal_fast as cf
from credal_fast.compat.geomloss import SamplesLoss
from tests.backends import autograd
from tests.compat.fixture import X, Y, normal

KERNELS = {"gaussian": cf.Gaussian(0.8), "laplacian": cf.Matern(0.8, nu=0.5), "energy": cf.Energy()}


def measures(*batch):
    """Weights of either sign that do not sum to 1."""
    shapes = ((4,), (4, 2), (3,), (3, 2))
    return [torch.tensor(normal(seed, *batch, *shape), requires_grad=True) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("name", "expected", "tolerance"),
    [
        ("gaussian", 0.21463797275489657, 1e-13),
        ("laplacian", 0.21634766987851728, 1e-4),  # GeomLoss's distance from a point to itself is 1e-4
        ("energy", 1.7350676317261344, 1e-4),
    ],
)
def test_reference_values(name, expected, tolerance):
    loss = SamplesLoss(name, blur=1)(torch.tensor(X), torch.tensor(Y))
    assert loss.shape == ()
    assert loss.item() == pytest.approx(expected, abs=tolerance)


def test_float32_far_from_the_origin():
    loss = SamplesLoss("gaussian", blur=1)(torch.tensor(X + 1e4).float(), torch.tensor(Y + 1e4).float())
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(0.21463797275489657, abs=1e-6)


@pytest.mark.parametrize("name", KERNELS)
def test_batches_of_weighted_measures_and_their_potentials(name):
    a, x, b, y = measures(2)
    points, weights = torch.cat([x, y], 1), torch.cat([a, -b], 1)
    fields = torch.stack([autograd.gram(KERNELS[name], z, z) @ w for z, w in zip(points, weights, strict=True)])
    expected = (weights * fields).sum(1) / 2
    torch.testing.assert_close(SamplesLoss(name, blur=0.8)(a[..., None], x, b, y), expected, rtol=0, atol=1e-12)
    potentials = SamplesLoss(name, blur=0.8, potentials=True)
    torch.testing.assert_close(potentials(a, x, b, y), (fields[:, :4], -fields[:, 4:]), rtol=0, atol=1e-12)
    torch.testing.assert_close(potentials(a[0], x[0], b[0], y[0]), (fields[:1, :4], -fields[:1, 4:]))
    uniform = torch.full_like(a, 1 / 4), x, torch.full_like(b, 1 / 3), y
    torch.testing.assert_close(potentials(x, y), potentials(*uniform))


@pytest.mark.parametrize("potentials", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_gradcheck(name, potentials):
    def loss(blur, *arguments):
        return SamplesLoss(name, blur=blur, potentials=potentials)(*arguments)

    assert torch.autograd.gradcheck(loss, [torch.tensor(0.8, dtype=torch.float64, requires_grad=True), *measures(2)])


@pytest.mark.parametrize("potentials", [False, True])
def test_a_second_derivative_raises(potentials):
    a, x, b, y = measures(1)
    value = SamplesLoss("energy", potentials=potentials)(a, x, b, y)[0].sum()
    (first,) = torch.autograd.grad(value, x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        (first.square().sum() + x.sum()).backward()


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "sinkhorn"},
        {"reach": 1.0},
        {"p": 1},
        {"kernel": print},
        {"debias": False},
        {"blur": 0},
        {"backend": ""},
    ],
)
def test_what_cannot_be_honoured_raises(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SamplesLoss(**{"loss": "gaussian", **options})


@pytest.mark.parametrize("potentials", [False, True])
def test_bad_measures(potentials):
    loss, (a, x, b, y) = SamplesLoss("energy", potentials=potentials), measures(2)
    for arguments, message in [
        ((x, y[:1]), "x and y must be"),
        ((x, y[..., :1]), "same columns"),
        ((b, x, b, y), "a must have shape"),
        ((a, x, b / 0, y), "b has a non-finite"),
        ((x, y / 0), "y has a non-finite"),
        ((a, a, x, b, b, y), "labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            loss(*arguments)
