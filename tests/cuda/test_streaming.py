"""Samples of several chunks, on the host and on the device; memory; progress and cancellation."""

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._arrays.convert import to_host
from credal_fast._backends.cuda import chunks
from tests import oracle
from tests.backends import kernels, test_gradient, test_labels
from tests.backends.engine import Engine, assert_within, check_paired, check_reductions, check_values, normal
from tests.cuda import standin
from tests.targets import Target


class OnHost(Target):
    def to_host(self, array):
        assert isinstance(array, np.ndarray)
        return array


@pytest.mark.parametrize("place", ["host", "device"])
@pytest.mark.parametrize(("name", "dtype"), [("gaussian", "float32"), ("mixed-metrics", "float64")])
def test_every_primitive_in_chunks(engine, monkeypatch, place, name, dtype):
    x, y = normal(0, 83, 13, dtype), normal(1, 90, 13, dtype, shift=0.3)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 40 * x[0].nbytes)
    engine = engine if place == "device" else Engine(OnHost("host", "cuda"))
    kernel = kernels.make(name, 13)
    check_values(engine, kernel, x, y)
    check_reductions(engine, kernel, x, y, columns=[2])
    for size, shuffled in ((6, True), (33, False), (41, True)):
        check_paired(engine, kernel, x, y, size, shuffled)
    assert engine.median_distance("euclidean", x) == pytest.approx(oracle.median_distance(x, "euclidean"), rel=1e-14)
    test_labels.check(engine, kernel, x, test_labels.some_bits(83, 5))
    test_gradient.check(engine, kernel, x, y)


def test_sums_that_overflow_only_across_chunks(engine, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 8)
    x, huge = np.zeros((2, 1)), np.full(2, 1e308)
    with pytest.raises(ValueError, match="overflow"):
        engine.cross_sum(cf.Gaussian(1.0), x, x, huge)
    with pytest.raises(ValueError, match="overflow"):
        engine.product(cf.Gaussian(1.0), x, x, huge[:, None])


def test_host_samples_may_exceed_device_memory(emulator, monkeypatch):
    x, y, kernel = normal(2, 400, 64), normal(3, 50, 64), cf.Gaussian(8.0)
    monkeypatch.setattr(standin, "memory_limit", standin.memory_in_use + x.nbytes * 9 // 10)
    with pytest.raises(MemoryError, match=r"CUDA device 0 is out of memory .* keep the samples on the host"):
        cf.mmd2(x, y, kernel=kernel, backend="cuda")
    monkeypatch.setattr(chunks, "CHUNK_BYTES", x[:64].nbytes)
    assert_within(cf.mmd2(x, y, kernel=kernel, backend="cuda"), oracle.mmd2(kernel, x, y), 1e-12)


def test_no_matrix_of_all_pairs_is_on_the_device(emulator, monkeypatch):
    x = standin.asarray(normal(4, 1500, 2, "float32"))
    before = standin.memory_in_use
    monkeypatch.setattr(standin, "memory_peak", before)
    cf.mmd2(x, x[:900], kernel=cf.Gaussian(1.0))
    assert standin.memory_peak - before < 5 * x.nbytes
    assert standin.memory_in_use == before


class StopError(Exception):
    pass


def test_progress_rises_and_can_stop_a_call(emulator):
    x, seen = standin.asarray(normal(5, 1100, 8, "float32")), []
    options = {"kernel": cf.Gaussian(3.0), "estimator": "biased"}
    quiet = cf.mmd2(x, x[:200], **options)
    assert cf.mmd2(x, x[:200], progress=seen.append, **options) == quiet
    assert seen == sorted(seen)
    assert 0 < seen[0] < 0.7  # within the first of the three sums
    assert seen[-1] == 1

    def stop(fraction):
        raise StopError

    before = standin.memory_in_use
    with pytest.raises(StopError):
        cf.mmd2(x, x, progress=stop, **options)
    assert standin.memory_in_use == before
    assert_within(to_host(cf.gram(x[:2], kernel=cf.Linear())), oracle.gram(cf.Linear(), x[:2].get()), 2e-4)
