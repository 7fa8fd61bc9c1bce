"""CUDA tensors come in and go out by DLPack, ordered against torch's stream."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle
from tests.backends.engine import assert_within, normal
from tests.cuda import emulation, standin
from tests.cuda.targets import ON_DEVICE

KERNEL = cf.Gaussian(3.0)
X = normal(0, 40, 6, "float32")


class Tensor:
    """What the package may ask of a CUDA tensor. It exports itself on the conditions that torch sets."""

    layout = "strided"
    torch_device = 0
    is_torchs = False  # whether torch allocated it, and so knows which streams use it

    def __init__(self, array, requires_grad=False):
        self.array, self.requires_grad, self.streams = array, requires_grad, []
        self.device = SimpleNamespace(type="cuda", index=array.device.id)

    def is_floating_point(self):
        return self.array.dtype.kind == "f"

    def element_size(self):
        return self.array.itemsize

    def detach(self):
        detached = Tensor(self.array)
        detached.streams = self.streams
        return detached

    resolve_conj = resolve_neg = detach

    def clone(self):
        copy = Tensor(self.array.copy())
        copy.is_torchs = True
        return copy

    def new_empty(self, shape, dtype):
        return Tensor(standin.empty(shape, dtype)).clone()

    def __dlpack_device__(self):
        return 2, self.device.index

    def __dlpack__(self, *, stream):
        if stream == 2 or self.requires_grad or self.device.index != Tensor.torch_device:
            raise BufferError("Can't export this tensor")
        self.streams.append(stream)
        return self.array


@contextmanager
def torch_device(device):
    before, Tensor.torch_device = Tensor.torch_device, device.index
    yield
    Tensor.torch_device = before


@pytest.fixture
def torch(emulator):
    module = SimpleNamespace(
        Tensor=Tensor,
        strided="strided",
        is_grad_enabled=lambda: False,
        from_dlpack=Tensor,
        cuda=SimpleNamespace(device=torch_device, current_stream=lambda device: standin.Stream()),
        autograd=SimpleNamespace(graph=SimpleNamespace(increment_version=lambda tensor: None)),
        float32="float32",
        jit=SimpleNamespace(is_tracing=lambda: False),
    )
    with emulation.modules({"torch": module}):
        yield module


def test_a_tensor_is_ordered_and_not_copied(torch):
    with standin.Device(1):
        x = Tensor(standin.asarray(X), requires_grad=True)
        out = Tensor(standin.empty((40, 40), "float32"))
    with standin.Stream() as stream:
        gram = cf.gram(x, kernel=KERNEL)
        assert cf.gram(x, kernel=KERNEL, out=out) is out
    assert (x.streams, out.streams) == ([stream.ptr] * 2, [stream.ptr])
    assert stream.waits >= 2
    for result in (gram, out):
        assert (type(result), result.device.index) == (Tensor, 1)
        with standin.Device(1):
            assert_within(result.array.get(), oracle.gram(KERNEL, X), 2e-5)


def test_results_lie_in_torchs_own_memory(torch):
    x = Tensor(standin.asarray(X))
    blocks = [block for *_, block in cf.gram_blocks(x, kernel=KERNEL, block_size=30)]
    assert all(result.is_torchs for result in (*blocks, cf.gram(x, kernel=KERNEL), cf.witness(x, x, x)))


def test_the_per_thread_default_stream(torch):
    with standin.Stream.ptds:
        assert_within(cf.gram(Tensor(standin.asarray(X)), kernel=KERNEL).array.get(), oracle.gram(KERNEL, X), 2e-5)


def test_a_tensor_without_cupy(torch):
    x = Tensor(standin.asarray(X))
    with emulation.modules({"cupy": None}), pytest.raises(RuntimeError, match="X is a CUDA tensor, which needs CuPy"):
        cf.mmd2(x, x)


@pytest.mark.skipif(not ON_DEVICE, reason="needs a GPU")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_real_tensors_on_streams_of_their_own(dtype):
    import cupy
    import torch

    source = torch.from_numpy(X).to("cuda", getattr(torch, dtype))
    expected = oracle.gram(KERNEL, source.double().cpu().numpy())
    cf.gram(source, kernel=KERNEL)  # the check of the device, which would wait for everything
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(200_000_000)  # so that x is still zero for a reader that does not wait
        x.copy_(source)
        gram = cf.gram(x, kernel=KERNEL)
        assert (gram.device, gram.dtype) == (x.device, torch.float64 if dtype == "float64" else torch.float32)
        assert_within(gram.cpu().numpy(), expected, 2e-5)
        assert np.isfinite(cf.certify(x, x + 0.1, x[:, 0].sigmoid()).upper)
