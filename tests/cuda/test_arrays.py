"""Device arrays through the public API give the host's answers, where the arrays are."""

import dataclasses
import pickle

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle
from tests.backends.engine import assert_within, normal
from tests.cuda import standin

KERNEL = cf.Gaussian(3.0)
X, Y = normal(0, 70, 5), normal(1, 61, 5, shift=0.4)
LOSSES = 1 / (1 + np.exp(-X[:, 0]))
CONFIDENCE = 1 / (1 + X[:, 1] ** 2), 1 / (1 + Y[:, 1] ** 2)


def ball(x):
    return cf.CredalSet(x, 0.2, kernel=KERNEL)


def verdict(test):
    return test.statistic, test.pvalue, test.reject


# Each takes a function that puts an array on the host or on the device.
CALLS = {
    "unbiased": lambda put: cf.mmd2(put(X), put(Y)),
    "weighted": lambda put: cf.mmd2(put(X), put(Y), estimator="biased", x_weights=put(LOSSES), y_weights=CONFIDENCE[1]),
    "linear": lambda put: cf.mmd2(put(X[:61]), put(Y), estimator="linear"),
    "block": lambda put: cf.mmd2(put(X[:61]), put(Y), estimator="block"),
    "far linear kernel": lambda put: cf.mmd2(put(X + 1e6), put(Y + 1e6), kernel=cf.Linear()),
    "fitted mixture": lambda put: cf.mmd2(
        put(X), put(Y), kernel=cf.Mixture([cf.Laplacian(columns=[0, 3]), cf.Matern()], scale=[1, 2, 3, 4, 5])
    ),
    "integers and images": lambda put: cf.mmd2(
        *(put((9 * z[:, :4]).astype("int16").reshape(-1, 2, 2)) for z in (X, Y))
    ),
    "median of a subsample": lambda put: cf.median_bandwidth(put(X), put(Y), max_rows=20),
    "witness": lambda put: cf.witness(put(X), put(Y), put(X[:3])),
    "gram": lambda put: cf.gram(put(X), put(Y), kernel=KERNEL),
    "gram blocks": lambda put: [block for *_, block in cf.gram_blocks(put(X), kernel=KERNEL, block_size=50)],
    "matvec": lambda put: [cf.gram_matvec(put(Y), put(X), v, kernel=KERNEL) for v in (put(LOSSES), X[:, :2])],
    "intervals": lambda put: [
        cf.mmd_interval(put(X), put(Y[:53]), estimator=estimator, bound="bernstein", kernel=kernel)
        for estimator, kernel in (("biased", None), ("unbiased", KERNEL))
    ],
    "paired intervals": lambda put: [
        cf.mmd_interval(put(X[:61]), put(Y), estimator=estimator, kernel=KERNEL) for estimator in ("linear", "block")
    ],
    "normal intervals": lambda put: [
        cf.mmd_interval(put(X[:61]), put(Y), estimator=estimator, kernel=KERNEL, bound="normal")
        for estimator in ("unbiased", "block")
    ],
    "normal interval of a polynomial": lambda put: cf.mmd_interval(
        put(X), put(Y), kernel=cf.Polynomial(), bound="normal"
    ),
    "reference": lambda put: pickle.loads(pickle.dumps(cf.Reference(put(X)))).interval(put(Y), bound="bernstein"),
    **{
        f"test by {method}": lambda put, method=method: verdict(
            cf.mmd_test(put(X[:61]), put(Y), method=method, permutations=39, seed=0)
        )
        for method in ("permutation", "fuse", "cross", "linear", "block")
    },
    "test against a reference": lambda put: verdict(
        cf.Reference(put(X), kernel=KERNEL).test(put(Y), permutations=39, seed=0)
    ),
    "test by bins": lambda put: verdict(cf.mmd_test(put(X), put(Y), bins=10, permutations=39, seed=0)),
    "matrix": lambda put: cf.mmd_matrix(put(X), np.arange(70) % 3).values.tolist(),
    "standardized": lambda put: cf.mmd2(put(np.where(X > 2.5, 9999, X)), put(Y), standardize=True),
    "column-major linear kernel": lambda put: cf.mmd2(
        put(np.asfortranarray(X + 1e6)), put(Y + 1e6), kernel=cf.Linear()
    ),
    **{
        f"{estimator} in one step": lambda put, estimator=estimator: cf.mmd2(
            put(X[:60]), put(Y), kernel=KERNEL, estimator=estimator
        )
        for estimator in ("unbiased", "biased", "linear")
    },
    "streaming": lambda put: cf.StreamingMMD(kernel=KERNEL, block_size=8).update(put(X), put(Y)).mmd2(),
    "certify": lambda put: cf.certify(put(X), put(Y), put(LOSSES), max_risk=0.9).to_dict(),
    "certify by the ball": lambda put: cf.certify(
        put(X), put(Y), LOSSES, kernel=KERNEL, rkhs_norm=1.0, method="ball"
    ).to_dict(),
    "certify with confidence": lambda put: cf.certify(
        put(X), put(Y), put(LOSSES), confidence=tuple(map(put, CONFIDENCE))
    ).to_dict(),
    "membership": lambda put: ball(put(X)).membership(put(Y)).value,
    "credal risk": lambda put: ball(put(X)).risk_interval(put(LOSSES)).upper,
    "worst case": lambda put: ball(put(X[np.arange(70) % 60])).worst_case(put(LOSSES)).weights,
    "shifted rows": lambda put: str(cf.shifted_rows(put(X), put(Y))),
    "bandwidth": lambda put: cf.cross_validate_bandwidth(put(X), put(LOSSES)).kernel,
    "geodesics": lambda put: cf.geometry.geodesic_distance(put(X), put(Y), kernel=KERNEL),
    "chords": lambda put: [cf.geometry.chord_distance(put(X), put(Y), kernel=k) for k in (KERNEL, cf.Matern(2.0))],
    "distortion": lambda put: cf.geometry.distortion(put(X), put(Y), put(X[:3] + 1), kernel=KERNEL).upper,
    "class distortion": lambda put: str(
        cf.geometry.class_distortion(put(X), put(Y), put(X[:, 0] > 0), put(Y[:, 0] > 0), kernel=KERNEL)
    ),
    "conformal": lambda put: cf.conformal.calibrate(put(LOSSES)).threshold,
}
TAKE_ROWS_TO_THE_HOST = {"test by fuse", "streaming", "normal interval of a polynomial"}
RETURN_ARRAYS = {"witness", "gram", "gram blocks", "matvec", "geodesics", "chords"}


def assert_alike(actual, expected, array_type):
    if isinstance(expected, np.ndarray):
        assert isinstance(actual, array_type)
        assert_within(actual if array_type is np.ndarray else actual.get(), expected, 1e-7)
    elif isinstance(expected, cf.Kernel):
        assert_within(oracle.gram(actual, X), oracle.gram(expected, X), 1e-12)
    elif dataclasses.is_dataclass(expected):
        assert_alike(vars(actual), vars(expected), array_type)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_alike(list(actual.values()), list(expected.values()), array_type)
    elif isinstance(expected, (list, tuple)):
        for found, other in zip(actual, expected, strict=True):
            assert_alike(found, other, array_type)
    elif isinstance(expected, float):
        assert type(actual) is type(expected)
        assert actual == pytest.approx(expected, rel=1e-6, abs=1e-9)
    elif isinstance(expected, str):
        assert actual[:20] == expected[:20]  # further on, numbers may differ in their last digit
    else:
        assert actual == expected


@pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
@pytest.mark.parametrize("name", CALLS)
def test_the_same_answers_as_on_the_host(cupy, name):
    assert_alike(
        CALLS[name](cupy.asarray), CALLS[name](np.asarray), cupy.ndarray if name in RETURN_ARRAYS else np.ndarray
    )


@pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
@pytest.mark.parametrize("name", [name for name in CALLS if name not in TAKE_ROWS_TO_THE_HOST])
def test_on_another_device_with_no_sample_copied_back(emulator, name, monkeypatch):
    # The plot of shifted rows ranks the columns on a subsample, which is larger than these samples.
    monkeypatch.setattr("credal_fast._mmd.shifted_rows._SCALING_ROWS", 10)

    def put(array):
        with standin.Device(1):
            return standin.asarray(array)

    standin.downloads.clear()
    if name == "reference":  # a pickle holds the rows, and is loaded on the current device
        cf.Reference(put(X)).mmd2(put(Y))
    else:
        CALLS[name](put)
    assert [shape for shape in standin.downloads if len(shape) == 2 and shape[1] == 5 and shape[0] > 30] == []
    assert standin.Device().id == 0
    assert emulator.counts.last_device == 1 or name == "conformal"


@pytest.mark.parametrize(("given", "wanted"), [("float16", "float32"), ("float32", "float32"), ("bool", "float64")])
def test_dtypes(cupy, given, wanted):
    x = np.round(X).astype(given)
    gram = cf.gram(cupy.asarray(x), kernel=KERNEL)
    assert gram.dtype == wanted
    assert_within(gram.get(), oracle.gram(KERNEL, x), oracle.VALUE_TOLERANCE[wanted])


def test_precision(cupy):
    x = X.astype("float32")
    assert_within(cf.gram(cupy.asarray(x), kernel=KERNEL, precision="float64").get(), oracle.gram(KERNEL, x), 1e-11)
    assert cf.gram(cupy.asarray(X), kernel=KERNEL, precision="float32").dtype == "float32"
    with pytest.raises(ValueError, match="too large"):
        cf.gram(cupy.asarray(X * 1e100), kernel=KERNEL, precision="float32")


def test_out(cupy):
    x, out = cupy.asarray(X), cupy.asarray(np.zeros((70, 140)))
    view = out[:, ::2]
    assert cf.gram(x, kernel=KERNEL, out=view) is view
    assert_within(view.get(), oracle.gram(KERNEL, X), 1e-11)
    with pytest.raises(ValueError, match="overlap"):
        cf.gram(out[:, :5], kernel=KERNEL, out=view)


def test_bad_input(cupy):
    x, broken = cupy.asarray(X), X.copy()
    broken[41, 2] = np.inf
    for error, words, call in (
        (ValueError, "Y has a non-finite value .inf. in row 41, column 2", lambda: cf.mmd2(x, cupy.asarray(broken))),
        (ValueError, "X is on CUDA device 0, but Y is on the host", lambda: cf.mmd2(x, Y)),
        (ValueError, "but out is on the host", lambda: cf.gram(x, kernel=KERNEL, out=np.empty((70, 70)))),
        (ValueError, "but V is on CUDA device 0", lambda: cf.gram_matvec(X, X, x, kernel=KERNEL)),
        (ValueError, "stored sample is on CUDA device 0", lambda: cf.Reference(x, kernel=KERNEL).mmd2(Y)),
        (ValueError, "stored sample is on the host", lambda: ball(X).membership(x)),
        (ValueError, 'backend="numba" cannot read', lambda: cf.mmd2(x, x, backend="numba")),
        (ValueError, "X is empty", lambda: cf.mmd2(x[:0], x)),
        (TypeError, "X must hold real numbers", lambda: cf.mmd2(cupy.asarray(X.astype(complex)), x)),
    ):
        with pytest.raises(error, match=words):
            call()


def test_degenerate_bandwidths_are_noticed(cupy):
    for sigma, words in ((1e-9, "too small"), (1e12, "too large")):
        with pytest.warns(cf.CredalWarning, match=words):
            cf.mmd2(cupy.asarray(X), cupy.asarray(Y), kernel=cf.Gaussian(sigma))


def test_two_devices_are_refused(emulator):
    with standin.Device(1):
        y = standin.asarray(Y)
    with pytest.raises(ValueError, match="X is on CUDA device 0, but Y is on CUDA device 1"):
        cf.mmd2(standin.asarray(X), y)


def test_gram_blocks_leaves_the_current_device_alone(emulator):
    with standin.Device(1):
        x = standin.asarray(X)
    blocks = cf.gram_blocks(x, kernel=KERNEL, block_size=50)
    assert (next(blocks)[2].device.id, standin.Device().id) == (1, 0)


def test_work_is_on_the_current_stream(emulator):
    with standin.Stream() as stream:
        cf.mmd2(standin.asarray(X), standin.asarray(Y), kernel=KERNEL)
    assert emulator.counts.last_stream == stream.ptr != 0
    assert stream.waits > 0
