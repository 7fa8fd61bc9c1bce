"""Results are bitwise equal across threads, runs and concurrent callers, and do not depend on the layout."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle
from tests.backends import kernels
from tests.backends.engine import assert_within, every_result, normal


def results(engine, kernel, x, y, w, v):
    return {name: call() for name, call in every_result(engine, kernel, x, y, w, v).items()}


def problem(dtype, m, n, width):
    x, y = normal(0, m, width, dtype), normal(1, n, width, dtype, shift=0.2)
    x[::7] = x[0]  # some pairs and some whole tiles are recomputed
    x[m // 2 : m // 2 + m // 8] += 300
    return x, y, normal(2, m, 1)[:, 0], normal(3, m, 9)


def assert_identical(actual, expected):
    assert [name for name in expected if actual[name].tobytes() != expected[name].tobytes()] == []


@pytest.mark.parametrize(("name", "m", "n", "width"), [("gaussian", 2300, 900, 12), ("mixed-metrics", 700, 500, 3)])
def test_any_number_of_threads(engine, dtype, name, m, n, width):
    arguments = kernels.make(name, width), *problem(dtype, m, n, width)
    expected = results(engine.using(threads=1), *arguments)
    for threads in (2, 5):
        assert_identical(results(engine.using(threads=threads), *arguments), expected)


def test_paired_primitives_on_any_number_of_threads(engine, dtype):
    x, y, kernel = normal(4, 60_000, 9, dtype), normal(5, 60_000, 9, dtype), cf.Gaussian(3.0)
    one, many = engine.using(threads=1), engine.using(threads=3)
    assert np.array_equal(one.linear_terms(kernel, x, y), many.linear_terms(kernel, x, y))
    assert np.array_equal(one.block_sums(kernel, x, y, 50), many.block_sums(kernel, x, y, 50))


def test_earlier_calls_and_progress_leave_no_trace(engine, dtype):
    arguments = cf.Matern(3.0), *problem(dtype, 205, 101, 12)
    expected = results(engine, *arguments)
    x, y, w, v = problem(dtype, 300, 300, 12)
    results(engine, cf.Energy(), x * 1e20, y, w, v)
    assert_identical(results(engine.using(report=lambda fraction: None), *arguments), expected)


def test_concurrent_callers(engine):
    problems = [
        (kernels.make(name, width), *problem(dtype, 700, 400, width))
        for name, width, dtype in (
            ("gaussian", 16, "float32"),
            ("laplacian", 5, "float64"),
            ("polynomial", 9, "float32"),
        )
    ]
    expected = [results(engine.using(threads=1), *arguments) for arguments in problems]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda arguments: results(engine.using(threads=2), *arguments), problems * 2))
    for actual, wanted in zip(found, expected * 2, strict=True):
        assert_identical(actual, wanted)


def strided(array):
    """With NaN between the entries, which shows if any is read."""
    spaced = np.full([3 * extent for extent in array.shape], np.nan, array.dtype)
    view = spaced[(slice(1, None, 3),) * array.ndim]
    view[...] = array
    return view


def read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "strided": strided,
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "read-only": read_only,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "width"), [("gaussian", 3), ("gaussian", 140), ("mixed-metrics", 13)])
def test_any_layout(engine, dtype, layout, name, width):
    kernel, arrays = kernels.make(name, width), problem(dtype, 110, 45, width)
    expected, actual = results(engine, kernel, *arrays), results(engine, kernel, *map(LAYOUTS[layout], arrays))
    for primitive, values in expected.items():
        assert_within(actual[primitive], values, oracle.MMD2_TOLERANCE[dtype] * np.abs(values).max())


def test_broadcast_rows_and_columns(engine, dtype):
    x = np.broadcast_to(normal(6, 1, 10, dtype), (20, 10))
    y = np.broadcast_to(normal(7, 30, 1, dtype), (30, 10))
    assert_within(
        engine.gram(cf.Gaussian(3.0), x, y), oracle.gram(cf.Gaussian(3.0), x, y), oracle.VALUE_TOLERANCE[dtype]
    )


@pytest.mark.parametrize("out_dtype", ["float32", "float64"])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("layout", ["inner", "transposed", "reversed", "strided"])
def test_gram_fills_any_layout_and_nothing_else(engine, dtype, out_dtype, symmetric, layout):
    kernel, x = cf.Gaussian(3.0), normal(8, 133, 10, dtype)
    y = None if symmetric else normal(9, 133, 10, dtype)
    whole = np.full((300, 300), -7, out_dtype)
    inner = whole[5:138, 9:142]
    out = {"inner": inner, "transposed": inner.T, "reversed": inner[::-1, ::-1], "strided": whole[1:267:2, 2:268:2]}[
        layout
    ]
    tolerance = max(oracle.VALUE_TOLERANCE[dtype], np.finfo(out_dtype).eps)
    assert_within(engine.gram(kernel, x, y, out), oracle.gram(kernel, x, y), tolerance)
    assert (whole != -7).sum() == out.size
