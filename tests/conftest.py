"""Fixtures for the whole suite. A test that takes `backend` or `backend_target` runs on each of tests/targets.py."""

import random
import secrets
import warnings

import pytest
from hypothesis import HealthCheck, settings

import credal_fast as cf
from credal_fast._backends import cpp
from credal_fast._backends.select import select_backend
from tests import targets

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,  # the first example may have to wait for Numba's compiler
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow, HealthCheck.differing_executors],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")


def pytest_addoption(parser):
    names = ", ".join(target.name for target in targets.TARGETS)
    parser.addoption("--targets", help=f"backends or targets to test, separated by commas; by default all of {names}")


def pytest_configure(config):
    _chosen_targets(config)
    if targets.CppTarget.required and cpp.UNAVAILABLE:
        raise pytest.UsageError(f"CREDAL_FAST_REQUIRE_NATIVE is set, but {cpp.UNAVAILABLE}")


def pytest_report_header(config):
    return "targets: " + ", ".join(
        t.name + (" (unavailable)" if t.unavailable() else "") for t in _chosen_targets(config)
    )


def pytest_generate_tests(metafunc):
    if "backend_target" in metafunc.fixturenames:
        metafunc.parametrize(
            "backend_target", _chosen_targets(metafunc.config), ids=lambda target: target.name, indirect=True
        )


def _chosen_targets(config):
    names = config.getoption("--targets")
    try:
        return targets.select(names.split(",")) if names else targets.TARGETS
    except ValueError as error:
        raise pytest.UsageError(f"--targets: {error}") from None


@pytest.fixture(scope="session", autouse=True)
def _fallback_already_announced():
    """Without the extension, the one warning about it would fail whichever test happened to come first."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cf.FallbackWarning)
        select_backend("auto")


@pytest.fixture(autouse=True)
def _repeatable_fresh_seeds(monkeypatch):
    """Calls without a seed still differ from each other, but draw the same in every run, so none fails by chance."""
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)


@pytest.fixture
def backend_target(request):
    """An available target, not yet selected: for tests that start a process."""
    if reason := request.param.unavailable():
        (pytest.fail if request.param.required else pytest.skip)(reason)
    return request.param


@pytest.fixture
def backend(backend_target):
    """What to pass as `backend=`. The test fails if nothing ran on the target."""
    with backend_target.active() as started:
        yield backend_target.backend
    assert started, f"nothing ran on {backend_target.name}"
