import sys

import pytest

from tests import targets
from tests.backends.engine import Engine
from tests.cuda import emulation

CUDA_TARGETS = [target for target in targets.TARGETS if target.backend == "cuda"]


@pytest.fixture(params=CUDA_TARGETS or [None], ids=lambda target: getattr(target, "name", "none"))
def cuda_target(request):
    if request.param is None:
        pytest.skip("needs the emulator (tests/cuda/check.sh) or a GPU (bench/gpu_check.sh)")
    if reason := request.param.unavailable():
        pytest.fail(reason)
    with request.param.selected():
        yield request.param


@pytest.fixture
def cupy(cuda_target):
    """CuPy on a real device, and its stand-in on the emulator."""
    return sys.modules["cupy"]


@pytest.fixture
def engine(cuda_target):
    return Engine(cuda_target)


@pytest.fixture
def uninstalled_emulator():
    if not emulation.FOLDER:
        pytest.skip("needs the emulator, which tests/cuda/check.sh builds")
    return emulation.emulator()


@pytest.fixture
def emulator(uninstalled_emulator):
    with uninstalled_emulator.installed():
        yield uninstalled_emulator


@pytest.fixture
def emulated(emulator):
    """The primitives, on the emulator."""
    return Engine(*targets.select(["cuda-emulator"]))
