"""float16, bfloat16 and 8-bit input, which the C++ engine reads in place, against the same values in float32."""

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._arrays.narrow import BFLOAT16
from credal_fast._backends import cpp
from credal_fast._chunked import lazy, storage
from tests.backends.process import run

pytestmark = pytest.mark.skipif(bool(cpp.UNAVAILABLE), reason="it needs the C++ extension")

TYPES = ["float16", "bfloat16", "int8", "uint8"]
KERNEL = cf.Gaussian(150.0)
LAYOUTS = {
    "rows": lambda a: a,
    "some rows": lambda a: a[::2],
    "rows shorter than their stride": lambda a: a[:, 2:],
    "some columns": lambda a: a[:, ::2],
    "columns": lambda a: a.T.contiguous().T,
    "short rows": lambda a: a[:, :3],
    "one column": lambda a: a[:, 0],
    "3-D": lambda a: a.reshape(len(a), 3, -1),
    "3-D that does not flatten": lambda a: a.reshape(len(a), 3, -1).transpose(1, 2),
}


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(storage, "FEWEST_NARROW", 1)


@pytest.fixture
def engine(backend_target):
    if backend_target.backend != "cpp":
        pytest.skip("other backends get float32")
    with backend_target.selected():
        yield


def tensors(dtype, rows=300, width=39):
    torch = pytest.importorskip("torch")
    values = np.random.default_rng(0).uniform(0, 250, (2, rows, width)) - (0 if dtype == "uint8" else 125)
    return torch.from_numpy(values).to(getattr(torch, dtype)).unbind()


def assert_as_float32(x, y, **options):
    assert cf.mmd2(x, y, **options) == cf.mmd2(x.float(), y.float(), **options)


@pytest.mark.parametrize("width", [1, 16, 64])
def test_every_value_is_widened_exactly(engine, width):
    bits = np.arange(1 << 16, dtype=np.uint16).reshape(-1, width)
    with np.errstate(invalid="ignore"):
        cases = [(bits.view(dtype), bits.view(dtype).astype(np.float32)) for dtype in ("float16", "int8", "uint8")]
    for narrow, wide in (*cases, (bits.view(BFLOAT16), (bits.astype(np.uint32) << 16).view(np.float32))):
        for rows in (slice(None), slice(None, None, -3), slice(1)):
            found = cpp.extension.widened(narrow[rows])
            np.testing.assert_array_equal(found, wide[rows], strict=True)
            np.testing.assert_array_equal(np.signbit(found), np.signbit(wide[rows]))


@pytest.mark.parametrize("dtype", TYPES)
def test_every_layout_gives_the_bits_of_float32(engine, dtype):
    for layout in LAYOUTS.values():
        x, y = map(layout, tensors(dtype))
        for options in ({}, {"estimator": "linear"}, {"estimator": "linear", "shuffle": False}, {"estimator": "block"}):
            assert_as_float32(x, y, kernel=KERNEL, **options)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_option_gives_the_bits_of_float32(engine, dtype):
    x, y = tensors(dtype)
    for kernel in (cf.Laplacian(columns=[7, 2]), cf.Matern(), cf.Energy(), cf.Polynomial(), cf.Linear()):
        assert_as_float32(x, y, kernel=kernel)
    for precision in ("float64", "float32", "int8"):
        assert_as_float32(x, y, kernel=KERNEL, precision=precision)
    assert_as_float32(x, y, standardize=True, x_weights=np.arange(len(x)), missing="indicator")
    assert_as_float32(x, y.half(), kernel=KERNEL)
    assert cf.mmd2(x, y.double(), kernel=KERNEL) == cf.mmd2(x.float(), y.double(), kernel=KERNEL)
    assert_as_float32(*tensors(dtype, rows=1100), kernel=cf.Gaussian(600.0))  # enough rows for 16-bit integers


@pytest.mark.parametrize("dtype", TYPES)
def test_other_functions_get_float32(dtype):
    for layout in LAYOUTS.values():
        x = layout(tensors(dtype, rows=40)[0])
        np.testing.assert_array_equal(cf.gram(x, kernel=KERNEL), cf.gram(x.float(), kernel=KERNEL), strict=True)


def test_every_backend_gives_the_bits_of_float32(monkeypatch, backend):
    monkeypatch.setattr(lazy, "CHUNK_BYTES", 1000)
    assert_as_float32(*tensors("bfloat16"), kernel=KERNEL, backend=backend)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_refused(dtype, value):
    x, y = tensors(dtype)
    y[5, 0] = pytest.importorskip("torch").finfo(y.dtype).max
    y[298, 2] = value
    for name in ("rows", "short rows", "columns"):
        with pytest.raises(ValueError, match=rf"Y has a non-finite value \({value}\) in row 298, column 2"):
            cf.mmd2(LAYOUTS[name](x), LAYOUTS[name](y), kernel=KERNEL)


def test_a_tensor_that_requires_a_gradient_is_refused():
    x, y = tensors("bfloat16")
    with pytest.raises(TypeError, match="X requires a gradient"):
        cf.mmd2(x.clone().requires_grad_(), y)


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint8"])
def test_arrays_and_maps_are_not_copied(monkeypatch, tmp_path, dtype):
    monkeypatch.setattr(lazy, "CHUNK_BYTES", 1 << 20)
    x = np.random.default_rng(0).integers(0, 100, (2000, 512)).astype(dtype)
    np.save(tmp_path / "x.npy", x)
    mapped, wide = np.load(tmp_path / "x.npy", mmap_mode="r"), x.astype(np.float32)
    options = {"kernel": cf.Gaussian(900.0), "estimator": "linear"}
    expected = cf.mmd2(wide, wide[::-1], **options)
    assert cf.mmd2(mapped, x[::-1], **options) == expected
    script = f"""
        import numpy as np, credal_fast as cf
        from credal_fast._chunked import lazy
        from tests.memory import with_peak_bytes
        lazy.CHUNK_BYTES = {lazy.CHUNK_BYTES}
        mapped = np.load({str(tmp_path / "x.npy")!r}, mmap_mode="r")
        x, wide = np.array(mapped), np.array(mapped, np.float32)
        options = dict(kernel=cf.Gaussian(900.0), estimator="linear")
        cf.mmd2(wide, wide[::-1], **options)  # so that imports are not measured
        print(with_peak_bytes(lambda: cf.mmd2(mapped, x[::-1], **options))[1])
    """
    assert int(run(script)) < x.size / 8
    np.testing.assert_array_equal(*(cf.witness(z, z[:9], z[:5], kernel=cf.Gaussian(900.0)) for z in (mapped, wide)))


def test_bfloat16_of_ml_dtypes(monkeypatch):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x, y = np.random.default_rng(0).standard_normal((2, 300, 20)).astype(bfloat16)
    assert cf.mmd2(x, y) == cf.mmd2(x.astype(np.float32), y.astype(np.float32))
    monkeypatch.setattr(lazy, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(storage, "COPY_BYTES", 1000)
    y[7, 1] = np.nan
    for function in (cf.mmd2, cf.mmd_interval):
        with pytest.raises(ValueError, match="Y has a non-finite value"):
            function(x, y)
