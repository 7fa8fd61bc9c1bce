import pickle

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from credal_fast._backends.select import select_backend
from tests import oracle

KERNEL = cf.Gaussian(1.5)


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    return rng.normal(size=(230, 3)), rng.normal(size=(170, 3)) + 1


@pytest.mark.parametrize("kernel", [KERNEL, cf.Mixture([cf.Laplacian(2.0), KERNEL], columns=[2, 0]), cf.Energy()])
@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
def test_mmd2_matches_the_oracle(samples, kernel, estimator, backend):
    x, y = samples
    value = cf.Reference(x, kernel=kernel, backend=backend).mmd2(y, estimator=estimator)
    assert value == pytest.approx(oracle.mmd2(kernel, x, y, estimator), abs=1e-12)


@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
@pytest.mark.parametrize("bound", ["hoeffding", "bernstein"])
def test_interval_is_mmd_intervals(samples, estimator, bound):
    x, y = samples
    options = {"estimator": estimator, "bound": bound, "delta": 0.2}
    ours, direct = cf.Reference(x).interval(y, **options), cf.mmd_interval(x, y, **options)
    assert ours.kernel == direct.kernel
    assert (ours.lower, ours.mmd, ours.upper) == pytest.approx((direct.lower, direct.mmd, direct.upper), abs=1e-12)


@pytest.mark.parametrize(("x_type", "y_type"), [("float32", "float64"), ("float64", "float32")])
def test_mixed_dtypes_compute_in_float64(samples, x_type, y_type, backend):
    x, y = samples[0].astype(x_type), samples[1].astype(y_type)
    reference = cf.Reference(x, kernel=KERNEL, backend=backend)
    assert reference.mmd2(y, precision="float32") == pytest.approx(oracle.mmd2(KERNEL, x, y), abs=1e-6)
    assert reference.mmd2(y) == pytest.approx(oracle.mmd2(KERNEL, x, y), abs=1e-12)


@pytest.mark.parametrize("kernel", [cf.Linear(), cf.Mixture([cf.Linear(), KERNEL])])
@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e8), ("float32", 1e5)])
def test_an_offset_does_not_cancel_in_a_linear_kernel(samples, kernel, dtype, offset, backend):
    x, y = ((rows + offset).astype(dtype) for rows in samples)
    expected = pytest.approx(oracle.mmd2(kernel, x - offset, y - offset), abs=1e-11)
    reference = cf.Reference(x, kernel=kernel, backend=backend)
    assert reference.mmd2(y) == expected
    assert pickle.loads(pickle.dumps(reference)).mmd2(y) == expected
    assert cf.mmd2(x, y, kernel=kernel, backend=backend) == expected


def test_the_reference_is_summed_and_packed_once(samples, monkeypatch):
    x, y = samples
    backend, calls = select_backend("auto"), []
    for name in ("self_sums", "pack"):
        real = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda t, rows, *rest, f=real: calls.append(len(rows)) or f(t, rows, *rest))
    reference = cf.Reference(x, kernel=KERNEL)
    reference.mmd2(y), reference.interval(y)
    assert calls == [len(x), len(x), len(y), len(y)]


def test_it_keeps_its_own_copy(samples):
    x, y = samples
    reference, expected = cf.Reference(x, kernel=KERNEL), oracle.mmd2(KERNEL, x, y)
    x[:] = 0
    assert pickle.loads(pickle.dumps(reference)).mmd2(y) == pytest.approx(expected, abs=1e-12)


def test_pickling_keeps_results_and_column_names(samples):
    x, y = (pd.DataFrame(rows, columns=list("abc")) for rows in samples)
    reference = cf.Reference(x)
    copy = pickle.loads(pickle.dumps(reference))
    assert copy.interval(y[["c", "a", "b"]]) == reference.interval(y)
    assert copy.left_out.tolist() == reference.left_out.tolist()
    assert len(copy) == len(x) - len(copy.left_out) < len(x)
    with pytest.raises(ValueError, match="newer credal_fast"):
        copy.__setstate__({**reference.__getstate__(), "format": 99})


def test_bad_input_is_refused(samples):
    x, y = samples
    reference = cf.Reference(x)
    with pytest.raises(ValueError, match="reference has 3 columns"):
        reference.mmd2(y[:, :2])
    with pytest.raises(ValueError, match="Y needs at least 2 rows"):
        reference.mmd2(y[:1])
    with pytest.raises(ValueError, match="estimator must"):
        reference.mmd2(y, estimator="linear")
    with pytest.raises(ValueError, match="unbounded"):
        cf.Reference(x, kernel=cf.Linear()).interval(y)
