"""The emulator finds the bugs that it is there to find."""

import re
from pathlib import Path

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle
from tests.backends import test_labels
from tests.backends.engine import assert_within, normal
from tests.backends.process import run
from tests.cuda import standin

SOURCES = Path(__file__).resolve().parents[2] / "csrc" / "cuda"
SYNCHRONISATIONS = [
    f"{path.name}:{number}"
    for path in sorted(SOURCES.glob("*.cu*"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if re.search(r"__syncthreads(_or)?\(|ptx::wait_for_copies\(", line)
]


def compute_and_compare(engine):
    x, kernel = normal(0, 140, 20, "float32"), cf.Gaussian(4.0)
    x[3:5] += 300  # two close rows far from the centre, in one warp of the first of a strip's two tiles
    expected = oracle.gram(kernel, x)
    assert_within(sum(engine.self_sums(kernel, x)), expected.sum(), 1e-6 * expected.size)
    values = engine.target.to_host(engine._run("gradient", kernel, x[:70], x[:3], x[:70], x[:3], np.ones(3)).rows)
    pulls = expected[:70, :3, None] * (x[:3] - x[:70, None]) / kernel.sigma**2
    assert_within(values, pulls.sum(axis=1), 1e-6)
    test_labels.check(engine, kernel, x[:70], test_labels.some_bits(70, 130))
    assert engine.median_distance("euclidean", x[:40]) == pytest.approx(oracle.median_distance(x[:40], "euclidean"))


def test_the_case_passes_as_the_source_stands(emulated):
    assert len(SYNCHRONISATIONS) >= 6
    compute_and_compare(emulated)


@pytest.mark.parametrize("place", SYNCHRONISATIONS)
def test_every_barrier_and_wait_is_missed(emulator, emulated, place):
    emulator.configure(skip=place)
    with pytest.raises((AssertionError, RuntimeError, ValueError, IndexError)):
        compute_and_compare(emulated)
    assert emulator.counts.skips > 0


def test_a_read_past_the_edge_is_found(emulator):
    script = """
        import numpy as np, credal_fast as cf
        from tests.cuda import emulation

        with emulation.emulator("emulator_past_edge").installed():
            cf.gram(np.ones((5, 3)), kernel=cf.Gaussian(1.0), backend="cuda")
    """
    with pytest.raises(AssertionError, match=r"heap-buffer-overflow[\s\S]*READ"):
        run(script, ASAN_OPTIONS="detect_leaks=0:symbolize=0")


def test_a_failure_of_any_runtime_call_is_reported(emulator):
    x, kernel = standin.asarray(normal(1, 9, 12, "float32")), cf.Mixture([cf.Gaussian(3.0), cf.Energy()])
    expected = cf.mmd2(x, x[:5], kernel=kernel)
    calls = emulator.counts.runtime_calls
    assert calls > 20
    for successes in range(calls):
        emulator.configure(fail_after=successes)
        with pytest.raises(RuntimeError, match=r"CUDA failed while .* a planted failure"):
            cf.mmd2(x, x[:5], kernel=kernel)
    emulator.configure()
    assert cf.mmd2(x, x[:5], kernel=kernel) == expected
