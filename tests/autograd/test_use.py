"""The loss inside the rest of torch, and what it refuses."""

import copy
import pickle

import pytest
import torch
from torch.autograd import forward_ad

import credal_fast as cf
from credal_fast.torch import MMDLoss, gram_matvec, mmd2
from tests.autograd.test_derivatives import leaves
from tests.backends import autograd
from tests.backends.process import run

# torch's compiler and its forward mode import modules of its own that are deprecated.
pytestmark = pytest.mark.filterwarnings(r"ignore:.*torch\.jit:DeprecationWarning")


class Model(torch.nn.Module):
    def __init__(self, loss):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.layer = torch.nn.Linear(3, 8)
        self.loss = loss

    def forward(self, x, y):
        return 2 * self.loss(self.layer(x).tanh(), self.layer(y).tanh()) + 1


def dense_loss(x, y):
    return autograd.mmd2(cf.Gaussian(1.5), x.double(), y.double()).float()


def step(model, rows=20):
    model.zero_grad()
    x, y, _, _ = leaves(rows, 30, 3, torch.float32)
    loss = model(x.detach(), y.detach())
    loss.backward()
    return loss.detach(), model.layer.weight.grad


def test_training_moves_a_sample_onto_another():
    x = leaves(60, 60, 2, torch.float32)[0]
    shift = torch.zeros(2, requires_grad=True)
    optimiser, loss = torch.optim.SGD([shift], lr=2.0), MMDLoss(sigma=[1.0, 2.0, 4.0], estimator="biased")
    for _ in range(80):
        optimiser.zero_grad()
        loss(x.detach() + shift, x.detach() + torch.tensor([1.5, -1.0])).backward()
        optimiser.step()
    torch.testing.assert_close(shift.detach(), torch.tensor([1.5, -1.0]), rtol=0, atol=1e-3)


def test_autocast():
    with torch.autocast("cpu", dtype=torch.bfloat16):
        ours = step(Model(MMDLoss(sigma=1.5)))
        theirs = step(Model(dense_loss))
    assert ours[0].dtype == torch.float32
    torch.testing.assert_close(ours[0], theirs[0])
    torch.testing.assert_close(ours[1], theirs[1], rtol=0, atol=2**-7 * theirs[1].abs().max().item())


@pytest.mark.parametrize("position", range(4))
def test_a_second_derivative_raises(position):
    inputs = x, y, u, v = leaves()
    (first,) = torch.autograd.grad(mmd2(x, y, sigma=1.0, x_weights=u, y_weights=v), x, create_graph=True)
    penalty = first.square().sum() + inputs[position].sum()  # this sum would be differentiable without our part
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(penalty, inputs[position])


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # torch calls it when forward mode is first used
def test_forward_mode_raises_rather_than_drops_the_tangent():
    x, y = (leaf.detach() for leaf in leaves()[:2])
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        mmd2(forward_ad.make_dual(x, torch.ones_like(x)), y)


def test_backward_twice_on_a_retained_graph():
    x, y, _, _ = leaves()
    loss = mmd2(x, y)
    loss.backward(retain_graph=True)
    once = x.grad.clone()
    loss.backward()
    assert torch.equal(x.grad, 2 * once)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_recording(mode):
    x, y, _, _ = leaves()
    with mode():
        loss = mmd2(x, y)
        assert loss.item() == pytest.approx(cf.mmd2(x, y), abs=1e-14)
    assert not loss.requires_grad


@pytest.mark.parametrize(
    ("x_type", "y_type", "precision", "expected"),
    [
        (torch.float16, torch.bfloat16, None, torch.float32),
        (torch.float32, torch.float64, None, torch.float64),
        (torch.float32, torch.float32, "float64", torch.float64),
    ],
)
def test_dtypes(x_type, y_type, precision, expected):
    x, y = leaves(dtype=x_type)[0], leaves(dtype=y_type)[1]
    loss = mmd2(x, y, sigma=1.0, precision=precision)
    assert loss.dtype == expected
    ours, theirs = (torch.autograd.grad(value, (x, y)) for value in (loss, autograd.mmd2(cf.Gaussian(1.0), x, y)))
    torch.testing.assert_close(ours, theirs)


def test_an_array_as_the_fixed_sample():
    x, y, _, _ = leaves()
    assert torch.equal(*(torch.autograd.grad(mmd2(x, other), x)[0] for other in (y, y.detach().numpy())))


def test_no_matrix_of_pairs_is_held():
    script = """
        import torch
        from credal_fast.torch import mmd2
        from tests.memory import with_peak_bytes
        torch.manual_seed(0)
        x, y = (torch.randn(2000, 2, requires_grad=True) for _ in range(2))
        mmd2(x[:9], y[:9], sigma=1.0)
        print(with_peak_bytes(lambda: mmd2(x, y, sigma=1.0))[1])
    """
    assert int(run(script)) < 2000 * 2000 // 2
    x, y, _, _ = leaves(2000, 2000, 2, torch.float32)
    loss = mmd2(x, y, sigma=1.0)
    assert sum(saved.numel() for saved in loss.grad_fn.saved_tensors if saved is not None) == 4 * x.numel() + 1


@pytest.mark.filterwarnings("ignore:You are using `torch.load`")  # older torch says so of any pickled tensor
def test_the_module_keeps_its_bandwidth_as_state():
    x, y, _, _ = leaves()
    learned, fixed = MMDLoss(sigma=torch.nn.Parameter(torch.tensor(2.0))), MMDLoss(sigma=torch.tensor(1.0))
    assert len(list(learned.parameters())) == 1
    assert not list(fixed.parameters())
    fixed.load_state_dict(learned.state_dict())
    for module in (fixed, copy.deepcopy(learned), pickle.loads(pickle.dumps(learned))):
        assert module(x, y) == mmd2(x, y, kernel=cf.Gaussian(2.0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "linear"}, "estimator must be one of"),
        ({"sigma": torch.tensor(-1.0)}, "sigma must be positive"),
        ({"sigma": torch.tensor(float("nan"))}, "sigma must be finite"),
        ({"sigma": torch.ones(2, 2)}, "sigma must be a number or a non-empty vector"),
        ({"sigma": 1.0, "kernel": cf.Gaussian(2.0)}, "automatic bandwidth"),
        ({"sigma": 1.0, "kernel": cf.Mixture([cf.Gaussian(), cf.Matern()])}, "each of 2 automatic"),
        ({"x_weights": torch.tensor([1.0, 0, 0, 0, 0])}, "x_weights must be positive on at least 2"),
        ({"y_weights": -torch.ones(4)}, "y_weights must not be negative"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        mmd2(*leaves()[:2], **options)


def test_bad_samples():
    x, y, _, _ = leaves()
    with pytest.raises(ValueError, match=r"Y has a non-finite value .* row 2"):
        mmd2(x, y / torch.tensor([[1], [1], [0], [1]]))
    with pytest.raises(ValueError, match="X needs at least 2 rows"):
        mmd2(x[:1], y)
    with pytest.warns(cf.CredalWarning, match="vanish"):
        mmd2(x, y, sigma=1e-3)


@pytest.mark.parametrize("name", ["X", "Y", "x_weights", "y_weights", "sigma"])
def test_a_list_of_tensors_does_not_lose_its_gradients_silently(name):
    x, y, u, v = leaves()
    arguments = {"X": x, "Y": y, "x_weights": u, "y_weights": v, "sigma": u}
    with pytest.raises(TypeError, match=f"{name} is a sequence of tensors"):
        mmd2(**{**arguments, name: list(arguments[name])})


def test_the_plain_function_points_here():
    with pytest.raises(TypeError, match=r"credal_fast\.torch\.mmd2"):
        cf.mmd2(*leaves()[:2])


def test_a_kernel_refuses_a_bandwidth_that_wants_a_gradient():
    sigma = torch.tensor(2.0, requires_grad=True)
    with pytest.raises(TypeError, match=r"sigma is a tensor whose gradient would be lost.*torch\.mmd2"):
        cf.Gaussian(sigma)
    with torch.no_grad():
        assert cf.Gaussian(sigma) == cf.Gaussian(sigma.detach()) == cf.Gaussian(2.0)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch cannot trace")
@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "loss", [lambda x, y: mmd2(x, y.tolist()), lambda x, y: cf.gram(x, y, kernel=cf.Gaussian(1.0))]
)
def test_a_trace_is_refused_where_it_would_freeze_the_value(loss):
    with pytest.raises(RuntimeError, match="as a constant"):
        torch.jit.trace(loss, (torch.eye(3), torch.ones(3, 3)))


def test_autograd_notices_that_gram_overwrote_a_tensor():
    out, weights = torch.ones(3, 3), torch.ones(3, 3, requires_grad=True)
    loss = (weights * out).sum()
    cf.gram(torch.eye(3), kernel=cf.Gaussian(1.0), out=out)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("bad", [torch.inf, -torch.inf, torch.nan])
@pytest.mark.parametrize("kernel", [cf.Gaussian(2.0), cf.Laplacian(2.0)], ids=repr)
def test_an_overflow_reaches_every_gradient_of_a_product_for_a_loss_scaler_to_find(kernel, bad):
    x, y, _, _ = leaves()
    v, outer = torch.ones(len(y), 2, dtype=y.dtype, requires_grad=True), x.new_ones(len(x), 2)
    outer[1, 0] = bad
    by_x, by_y, by_v = torch.autograd.grad(gram_matvec(x, y, v, kernel=kernel), (x, y, v), outer)
    assert not any(gradient.isfinite().all() for gradient in (by_x, by_y, by_v[:, 0]))
    torch.testing.assert_close(by_v[:, 1], cf.gram(x.detach(), y.detach(), kernel=kernel).sum(0))


def test_the_module_says_how_to_learn_several_bandwidths():
    with pytest.raises(TypeError, match=r"one torch\.nn\.Parameter"):
        MMDLoss(sigma=[torch.nn.Parameter(torch.tensor(sigma)) for sigma in (1.0, 2.0)])
