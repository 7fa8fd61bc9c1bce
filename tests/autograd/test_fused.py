"""The loss and the kernel product by the C++ engine's batches, against dense autograd in float64."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.func import vmap

import credal_fast as cf
from credal_fast._autograd import loss_operator, matvec
from credal_fast._backends import cpp
from credal_fast.torch import gram_matvec, mmd2
from tests.autograd.test_derivatives import ESTIMATORS, assert_same_derivatives, leaves
from tests.autograd.test_operators import normal
from tests.backends import autograd


@pytest.fixture
def fused_only(backend_target, request, monkeypatch):
    """On each instruction set, with the general primitives out of reach."""
    if backend_target.backend != "cpp":
        pytest.skip("only the C++ backend takes batches")
    for module in (loss_operator, matvec):
        monkeypatch.setattr(module, "one_by_one", None)
    request.getfixturevalue("backend")


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("sigmas", [[16.0], [6.0, 16.0, 40.0]])
def test_any_choice_of_derivatives(fused_only, sigmas, estimator):
    for wanted in ((True, True, True), (True, False, False), (False, True, False), (False, False, True)):
        inputs = *leaves(70, 37, 133)[:2], torch.tensor(sigmas, dtype=torch.float64)
        x, y, sigma = (leaf.requires_grad_(flag) for leaf, flag in zip(inputs, wanted, strict=True))
        expected = autograd.mmd2(cf.Mixture([cf.Gaussian()] * len(sigmas)), x, y, estimator, None, None, sigma)
        actual = mmd2(x, y, sigma=sigma, estimator=estimator)
        assert_same_derivatives(actual, expected, [leaf for leaf in inputs if leaf.requires_grad])


@pytest.mark.parametrize("kernel", [cf.Matern(3.0), cf.RationalQuadratic(3.0), cf.Gaussian(3.0, scale=[1, 2, 3, 1, 1])])
def test_other_kernels(fused_only, kernel):
    x, y, _, _ = leaves(20, 9, 5)
    assert_same_derivatives(mmd2(x, y, kernel=kernel), autograd.mmd2(kernel, x, y), (x, y))


def test_several_strips_on_any_number_of_threads(fused_only):
    x, y, _, _ = leaves(790, 130, 3, torch.float32)
    values = [mmd2(x, y, sigma=2.0, threads=threads) for threads in (1, 3)]
    one, three = ((value, *torch.autograd.grad(value, (x, y), retain_graph=True)) for value in values)
    assert all(map(torch.equal, one, three))
    assert_same_derivatives(values[0], autograd.mmd2(cf.Gaussian(2.0), x, y), (x, y), 1e-6)


ON_BORROWED_THREADS = """
import os, torch
from credal_fast.torch import mmd2
torch.set_num_threads(3)
x, y = torch.randn(2, 300, 64)
torch.ones(1 << 20).sum()
with_team = len(os.listdir("/proc/self/task"))
value = mmd2(x, y, sigma=8.0, threads=2)
assert with_team == len(os.listdir("/proc/self/task"))  # none of the engine's was started
assert value == mmd2(x, y, sigma=8.0, threads=1)

def stop(fraction):
    raise KeyboardInterrupt

try:
    mmd2(torch.randn(20_000, 64, requires_grad=True), y, sigma=8.0, threads=2, progress=stop)
except KeyboardInterrupt:
    if os.fork() == 0:
        os._exit(int(value != mmd2(x, y, sigma=8.0, threads=2)))
    print(os.wait()[1])
"""


@pytest.mark.skipif(sys.platform != "linux" or bool(cpp.UNAVAILABLE), reason="needs /proc and the C++ backend")
def test_torchs_threads_are_borrowed_but_not_after_a_fork():
    done = subprocess.run([sys.executable, "-c", ON_BORROWED_THREADS], capture_output=True, text=True, timeout=120)
    assert done.stdout == "0\n", done.stderr


@pytest.mark.parametrize("vectors", [1, 12])
def test_a_batch_of_products_of_strided_rows(fused_only, vectors):
    x, y, v = (part.requires_grad_() for part in (normal(3, 5, 101), normal(7, 5, seed=1), normal(3, 7, vectors)))
    actual = vmap(partial(gram_matvec, kernel=cf.Gaussian(2.0)), (0, None, 0))(x.mT, y, v)
    expected = (x.mT[:, :, None] - y).square().sum(3).div(-8).exp() @ v
    assert_same_derivatives(actual.square().sum(), expected.square().sum(), (x, y, v))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("row", [0, 8])
@pytest.mark.parametrize("side", ["X", "Y"])
def test_a_value_that_is_not_finite_is_named_in_any_problem(side, row, bad):
    samples = dict(zip("XY", normal(2, 4, 9, 3), strict=True))
    samples[side][2, row, 1] = bad
    for function in (partial(mmd2, sigma=2.0), partial(gram_matvec, V=normal(9), kernel=cf.Gaussian(2.0))):
        with pytest.raises(ValueError, match=f"{side} has a non-finite value .* row {row}"):
            vmap(function)(*samples.values())


HARD_ROWS = {
    "far from the origin": lambda z: z + 1e4,
    "two distant clusters": lambda z: z + 300.0 * (torch.arange(len(z)) % 2)[:, None],
    "near duplicates": lambda z: z[:4].repeat(20, 1) + 1e-3 * z,
    "constant rows": lambda z: 0.7 * z[:, :1].sign().expand_as(z) + 1e-4 * z,
    "one outlier": lambda z: torch.cat([1e6 * z[:1], z[1:]]),
    "two points": lambda z: z[:2].repeat_interleave(40, 0),
}


@pytest.mark.parametrize("sigma", [0.05, 8.0, 30.0])
@pytest.mark.parametrize("name", HARD_ROWS)
@pytest.mark.filterwarnings("ignore:all off-diagonal")
def test_wide_float32_rows_keep_the_promise(name, sigma):
    x, y = (part.clone().requires_grad_() for part in HARD_ROWS[name](normal(80, 512)).float().split(40))
    actual, expected = mmd2(x, y, sigma=sigma), autograd.mmd2(cf.Gaussian(sigma), x, y)
    assert abs(actual.item() - expected.item()) < 1e-6
    for ours, exact in zip(*(torch.autograd.grad(value, (x, y)) for value in (actual, expected)), strict=True):
        assert (ours - exact).norm(dim=1).max() < 2e-5 / sigma / 40  # of the largest that a row's gradient can be


def test_wide_rows_get_the_engines_messages_and_ignore_autocast():
    x, y = normal(2, 20, 128).float()
    with torch.autocast("cpu"):
        inside = mmd2(x, y, sigma=16.0)
    assert inside == mmd2(x, y, sigma=16.0)
    for sigma, message in ((0.5, "vanish"), (1e6, "are 1")):
        with pytest.warns(cf.CredalWarning, match=message):
            mmd2(x, y, sigma=sigma)
    y[3, 5] = torch.inf
    with pytest.raises(ValueError, match=r"Y has a non-finite value .* row 3"):
        mmd2(x, y, sigma=16.0)
