"""Memory maps, read by chunked_backend."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast._arrays.convert import float_dtype
from credal_fast._backends.shuffle import Shuffle
from credal_fast._chunked import backend as chunked_backend
from credal_fast._chunked import lazy, storage
from credal_fast._chunked.lazy import LazyRows
from credal_fast._cli.main import main
from tests import oracle
from tests.memory import with_peak_bytes

KERNEL = cf.Gaussian(8.0)
LAYOUTS = {
    "int8": lambda a: a.astype(np.int8),
    "bool": lambda a: a > 0,
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "Fortran int32": lambda a: np.asfortranarray(a, np.int32),
    "3-D": lambda a: a.astype(np.int16).reshape(len(a), 2, -1),
    "Fortran 3-D": lambda a: np.asfortranarray(a.reshape(len(a), 2, -1)),
}


def tolerance(x):
    return oracle.MMD2_TOLERANCE[float_dtype(x.dtype).name]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_matches_the_oracle(small_chunks, mapped, pair, layout):
    x, y = (mapped(LAYOUTS[layout](sample)) for sample in pair)
    weights = np.linspace(0, 1, len(x))
    expected = {
        "unbiased": oracle.mmd2(KERNEL, x, y),
        "biased": oracle.mmd2(KERNEL, x, y, "biased"),
        "linear": oracle.linear_terms(KERNEL, x, y).mean(),
        "block": oracle.block_terms(KERNEL, x, y, 14).mean(),
    }
    for estimator, value in expected.items():
        assert cf.mmd2(x, y, kernel=KERNEL, estimator=estimator, shuffle=False) == pytest.approx(
            value, abs=tolerance(x)
        )
    weighted = oracle.mmd2(KERNEL, x, y, x_weights=weights)
    assert cf.mmd2(x, y, kernel=KERNEL, x_weights=weights) == pytest.approx(weighted, abs=tolerance(x))
    for precision, limit in oracle.MMD2_TOLERANCE.items():
        assert cf.mmd2(x, y, kernel=KERNEL, precision=precision) == pytest.approx(expected["unbiased"], abs=limit)


def test_gram_and_products(small_chunks, mapped, pair, backend):
    x, y = (mapped(sample.astype(np.int16)) for sample in pair)
    options, v = {"kernel": KERNEL, "backend": backend}, np.linspace(-1, 1, 2 * len(x)).reshape(-1, 2)
    within, cross = oracle.gram(KERNEL, x), oracle.gram(KERNEL, x, y)
    square = cf.gram(x, **options, out=np.empty(within.shape))
    assert (square == square.T).all()
    np.testing.assert_allclose(square, within, atol=1e-11)
    np.testing.assert_allclose(cf.gram(x, y, **options), cross, atol=1e-11)
    np.testing.assert_allclose(cf.gram_matvec(x, None, v, **options), within @ v, atol=1e-9)
    np.testing.assert_allclose(cf.gram_matvec(y, x, v, **options), cross.T @ v, atol=1e-9)
    for rows, columns, block in cf.gram_blocks(x, y, **options, block_size=150):
        np.testing.assert_allclose(block, cross[rows, columns], atol=1e-11)


def results(x, y):
    losses, confidence = (np.arange(len(x)) % 7 == 0) * 1.0, (np.linspace(0, 1, len(x)), np.linspace(0, 1, len(y)))
    values = [cf.median_bandwidth(x, y, max_rows=rows) for rows in (50, None)]
    values += [cf.mmd2(x, y, kernel=cf.Laplacian(columns=[4, 1])), *cf.witness(x, y, y), cf.Reference(x).mmd2(y)]
    values += [cf.mmd_test(x, y, method=method, seed=0).pvalue for method in ("block", "linear", "cross")]
    values += cf.shifted_rows(x, y).target_witness.tolist()
    for estimator in ("biased", "linear", "block"):
        values.append(cf.mmd2(x, y, estimator=estimator, seed=3))
        for bound in ("hoeffding", "bernstein"):
            interval = cf.mmd_interval(x, y, estimator=estimator, bound=bound)
            values += [interval.mmd, interval.upper]
    for method in ("ball", "reweighted"):
        certificate = cf.certify(x, y, losses, method=method, confidence=confidence)
        values += [certificate.radius, certificate.estimate, certificate.rkhs_norm]
    return values


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_chunks_change_no_result(request, monkeypatch, mapped, pair, dtype):
    x, y = (sample.astype(dtype) for sample in pair)
    expected = results(x, y)
    request.getfixturevalue("small_chunks")
    monkeypatch.setattr(chunked_backend, "_CACHED_BYTES", 0)
    np.testing.assert_allclose(results(mapped(x), mapped(y)), expected, atol=1e-9)


def test_a_linear_kernel_far_from_the_origin(small_chunks, mapped, pair):
    x, y = (np.round(sample) for sample in pair)
    value = cf.mmd2(mapped(x + 1e9), mapped(y + 1e9), kernel=cf.Linear())
    assert value == pytest.approx(oracle.mmd2(cf.Linear(), x, y), abs=1e-10)


def test_bad_values_are_named(small_chunks, mapped, pair):
    x, y = pair
    y[150, 2] = 1e300
    with pytest.raises(ValueError, match="Y has a value in row 150 that is too large"):
        cf.mmd2(mapped(x), mapped(y), precision="float32")
    y[[150, 190], 2] = np.nan
    with pytest.raises(ValueError, match=r"Y has a non-finite value \(nan\) in row 150, column 2"):
        cf.mmd2(mapped(x), mapped(y.astype(np.float16)))
    with pytest.raises(ValueError, match="same axes"):
        cf.mmd2(mapped(x.reshape(-1, 2, 3)), mapped(x.reshape(-1, 3, 2)))


@given(st.sets(st.integers(0, 29), max_size=12), st.sets(st.integers(0, 17), max_size=12), st.slices(30))
def test_lazy_rows_index_as_an_array_does(first, second, rows):
    array = np.arange(90).reshape(30, 3)
    first, second = (np.array(sorted(holes), int) for holes in (first, second))
    column = -np.arange(30.0 - len(first))
    sample = LazyRows.over(array).without(first).with_column(column)[:, [3, 0]].without(second)
    expected = np.delete(np.column_stack([np.delete(array, first, 0), column])[:, [3, 0]], second, 0)
    assert sample.shape == expected.shape
    assert sample[rows].tolist() == expected[rows].tolist()
    assert sample[[-1, 0, 2, 2]].tolist() == expected[[-1, 0, 2, 2]].tolist()


@given(st.slices(12).filter(lambda span: span.step in (None, 1)))
def test_pooled_rows_are_those_of_both_samples(span):
    x, y = np.arange(10, dtype=np.float32).reshape(5, 2), -np.arange(21).reshape(7, 3)
    assert lazy.pooled(x, LazyRows.over(y)[:, :2])[span].tolist() == np.vstack([x, y[:, :2]])[span].tolist()


def test_the_estimators_follow_a_computed_order(small_chunks, monkeypatch, mapped, pair):
    monkeypatch.setattr(chunked_backend, "_CACHED_BYTES", 0)
    x, y = pair[0], np.vstack([pair[1], pair[1][:11] + 1])
    a, b = (sample[Shuffle(211, 5, stream)[:]] for stream, sample in enumerate((x, y)))
    value = cf.mmd2(mapped(x), y, kernel=KERNEL, estimator="block", seed=5)
    assert value == pytest.approx(oracle.block_terms(KERNEL, a, b, 14).mean(), abs=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("level", storage.Storage)
def test_an_array_from_another_process_is_not_copied(level, dtype):
    x = np.ones((50, 3), pickle.loads(pickle.dumps(np.dtype(dtype))))
    opened = level.open(x, "X")
    assert np.shares_memory(opened, x)
    assert opened.dtype is np.dtype(dtype)


@pytest.mark.parametrize("layout", ["int8", "float16", "float32", "Fortran 3-D"])
def test_nothing_copies_a_map(monkeypatch, mapped, capsys, layout):
    monkeypatch.setattr(lazy, "CHUNK_BYTES", 1 << 18)
    rng = np.random.default_rng(0)
    x = mapped(LAYOUTS[layout](rng.standard_normal((40_000, 256), np.float32) * 3))
    losses = rng.random(len(x))
    command = ["mmd", x.filename, x.filename, "--estimator", "linear", "--drop", "3", "--standardize", "--json"]
    calls = [
        lambda: cf.mmd2(x, x, estimator="block", block_size=16),
        lambda: cf.mmd2(x, x, estimator="linear", precision="float32"),
        lambda: cf.mmd_interval(x, x, estimator="linear"),
        lambda: main(list(map(str, command))),
        lambda: main(["test", *map(str, command[1:3]), "--method", "linear", "--standardize"]),
    ]
    copy = 4 * x.size
    for call in calls:
        assert with_peak_bytes(call)[1] < 0.75 * copy
    assert len(json.JSONDecoder().raw_decode(capsys.readouterr().out)[0]["columns"]) == 255
    # The norm's fit takes a fixed amount, whatever the sample's length.
    _, fixed = with_peak_bytes(lambda: cf.certify(x[:2000], x[:2000], losses[:2000], estimator="linear"))
    assert with_peak_bytes(lambda: cf.certify(x, x, losses, estimator="linear"))[1] < fixed + copy / 4


@pytest.mark.parametrize("missing", ["drop", "median"])
@pytest.mark.parametrize("command", ["mmd", "test", "monitor"])
@pytest.mark.parametrize("records", [False, True])
def test_the_command_line_agrees_with_itself(request, monkeypatch, mapped, pair, capsys, command, missing, records):
    x, y = pair
    x[[5, 100], 1] = y[7, 4] = np.nan
    if records:
        x, y = (sample.view([(name, float) for name in "abcdef"]).ravel() for sample in (x, y))
    files = [str(mapped(sample).filename) for sample in (x, y)]

    def run():
        line = [command, *files, "--drop", "c" if records else "2", "--missing", missing, "--seed", "0", "--json"]
        assert main(line) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out, parse_float=lambda number: round(float(number), 9))

    expected = run()
    request.getfixturevalue("small_chunks")
    assert run() == expected
