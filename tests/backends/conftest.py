import pytest

from tests.backends.engine import Engine


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def engine(backend, backend_target):
    return Engine(backend_target)
