"""The loss and the kernel product under torch's transforms."""

import io
from functools import partial

import pytest
import torch
from torch.func import grad, vmap
from torch.utils._python_dispatch import TorchDispatchMode

import credal_fast as cf
from credal_fast.torch import MMDLoss, gram_matvec, mmd2
from tests.autograd.test_derivatives import assert_same_derivatives, leaves
from tests.backends import kernels

# torch's compiler imports modules of its own that are deprecated.
pytestmark = pytest.mark.filterwarnings(r"ignore:.*torch\.jit:DeprecationWarning")

GAUSSIAN, MATERN = cf.Gaussian(1.5), cf.Matern(1.5)


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize("name", kernels.ALL)
def test_the_product_and_its_derivatives(backend, name):
    x, y, _, _ = leaves()
    v, kernel = normal(4, 2).requires_grad_(), kernels.make(name, 3)
    product = partial(gram_matvec, kernel=kernel, backend=backend)
    torch.testing.assert_close(product(x, y, v), cf.gram(x.detach(), y.detach(), kernel=kernel) @ v)
    assert torch.autograd.gradcheck(product, (x, y, v), fast_mode=True)
    assert torch.autograd.gradcheck(lambda y, v: product(y, None, v[:, 0]), (y, v), fast_mode=True)


def test_the_product_refuses_bad_vectors():
    x, y, _, _ = leaves()
    v, kernel = normal(4, 6), GAUSSIAN
    with pytest.raises(ValueError, match="n rows of Y"):
        gram_matvec(y, x, v, kernel=kernel)
    with pytest.raises(ValueError, match="V has a non-finite"):
        gram_matvec(x, y, v / 0, kernel=kernel)


FUNCTIONS = {
    "gaussian": lambda x, y, w: mmd2(x, y, kernel=GAUSSIAN),
    "median": lambda x, y, w: mmd2(x, y),
    "bandwidths": lambda x, y, w: mmd2(x, y, sigma=w[:2]),
    "weighted": lambda x, y, w: mmd2(x, y, kernel=MATERN, y_weights=w),
    "product": lambda x, y, w: gram_matvec(x, y, w, kernel=GAUSSIAN).square().sum(),
    "matern product": lambda x, y, w: gram_matvec(x, y, w, kernel=MATERN).square().sum(),
}


def gradients(value, inputs):
    return torch.autograd.grad(value, inputs, allow_unused=True, materialize_grads=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_vmap_and_grad_agree_with_a_loop(name):
    function, dims = FUNCTIONS[name], (1, None, 0)
    inputs = x, y, w = [part.requires_grad_() for part in (normal(5, 6, 3), normal(4, 3, seed=1), normal(6, 4).exp())]
    looped = torch.stack([function(x[:, index], y, w[index]) for index in range(6)])
    expected = gradients(looped.sum(), inputs)
    mapped = vmap(function, dims)(*inputs)
    torch.testing.assert_close(mapped, looped)
    torch.testing.assert_close(gradients(mapped.sum(), inputs), expected)
    torch.testing.assert_close(grad(lambda *a: vmap(function, dims)(*a).sum(), (0, 1, 2))(*inputs), expected)
    by_x, by_y, by_w = vmap(grad(function, (0, 1, 2)), dims)(*inputs)
    torch.testing.assert_close((by_x.transpose(0, 1), by_y.sum(0), by_w), expected)
    nested = vmap(vmap(function, dims), dims)(x.unflatten(1, (2, 3)), y, w.unflatten(0, (2, 3)))
    torch.testing.assert_close(nested.flatten(), looped)
    with pytest.raises(RuntimeError, match="no second derivative"):
        grad(lambda x: grad(function)(x, y, w[0]).square().sum())(x[:, 0])


@pytest.mark.parametrize("width", [3, 128])
def test_a_result_may_be_changed_in_place(width):
    x, y, _, w = leaves(width=width)
    kernel = cf.Gaussian(width**0.5)
    for function in (partial(mmd2, kernel=kernel), partial(gram_matvec, V=w, kernel=kernel)):
        assert_same_derivatives(function(x, y).mul_(2).sum(), 2 * function(x, y).sum(), (x, y))


class Objective(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.loss = MMDLoss(kernel=cf.Mixture([cf.Gaussian(), MATERN]), sigma=torch.nn.Parameter(torch.tensor(2.0)))

    def forward(self, x, y, w):
        return self.loss(x, y, None, w) + mmd2(x, y, sigma=[1.0, 2.0]) + FUNCTIONS["product"](x, y, w)


@pytest.mark.parametrize("compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_one_compiled_graph_for_any_size(compiler):
    torch.compiler.reset()
    model = Objective()
    compiled = torch.compile(model, backend=compiler, fullgraph=True, dynamic=True)
    for rows in (5, 9):
        x, y, _, w = leaves(rows)
        assert_same_derivatives(compiled(x, y, w), model(x, y, w), (x, y, w, model.loss.sigma), 1e-6)


@pytest.mark.slow
@pytest.mark.skipif(torch.__version__ < "2.13", reason="older compilers may not follow a kernel's constructor")
def test_a_kernel_and_transforms_inside_the_compiled_function():
    def by_rows(x, y):
        return vmap(grad(lambda a, b: mmd2(a, b, kernel=cf.Gaussian(1.5))))(x, y)

    x, y = normal(2, 3, 5, 2)
    torch.testing.assert_close(torch.compile(by_rows, backend="aot_eager", fullgraph=True)(x, y), by_rows(x, y))


@pytest.mark.filterwarnings("ignore:.*get_attr|.*does not reference an nn.Module")  # torch 2.5, of any constant tensor
def test_an_exported_program_is_stored_and_stays_differentiable():
    model, stored = Objective(), io.BytesIO()
    x, y, _, w = leaves(7)
    shapes = {"x": {0: torch.export.Dim("rows", max=1000)}, "y": None, "w": None}
    torch.export.save(
        torch.export.export(model, (x[:5].detach(), y.detach(), w.detach()), dynamic_shapes=shapes), stored
    )
    stored.seek(0)
    assert_same_derivatives(torch.export.load(stored).module()(x, y, w), model(x, y, w), (x, y, w))


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # opcheck itself reads that of its copies
@pytest.mark.parametrize("name", ["bandwidths", "product"])
def test_opcheck(name):
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            calls.append((operator, arguments))
            return operator(*arguments, **(options or {}))

    x, y, _, w = leaves()
    with Recorder():
        FUNCTIONS[name](x, y, w).backward()
    ours = [(operator, arguments) for operator, arguments in calls if operator.namespace == "credal_fast"]
    assert ours
    for operator, arguments in ours[:2]:
        wanted = "backward" not in operator.name()
        copies = [a.detach().clone().requires_grad_(wanted) if torch.is_tensor(a) else a for a in arguments]
        torch.library.opcheck(operator, tuple(copies))


def test_a_sigma_for_each_column_is_not_taken_for_a_mixture():
    x, y, _, _ = leaves()
    with pytest.raises(ValueError, match="as many as there are columns"):
        mmd2(x, y, sigma=[1.0, 2.0, 4.0])
    named = mmd2(x, y, kernel=cf.Mixture([cf.Gaussian()] * 3), sigma=[1.0, 2.0, 4.0])
    torch.testing.assert_close(named, sum(mmd2(x, y, sigma=sigma) for sigma in (1, 2, 4)) / 3)
