import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import credal_fast as cf
from credal_fast._backends import products
from credal_fast.compat import sklearn as ours
from tests import oracle
from tests.compat.fixture import X, Y, normal

NAMES = ours.__all__


def thin(seed, rows, width, dtype="float64", density=0.03, full_columns=0):
    matrix = normal(seed, rows, width, dtype=dtype)
    matrix[:, full_columns:] *= np.random.default_rng(seed + 1).random((rows, width - full_columns)) < density
    return matrix


def assert_same(name, *arguments, **options):
    actual, expected = getattr(ours, name)(*arguments, **options), getattr(pairwise, name)(*arguments, **options)
    assert type(actual) is np.ndarray
    assert actual.dtype == expected.dtype
    narrow = any(getattr(argument, "dtype", None) == np.float32 for argument in arguments)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=(2e-5 if narrow else 1e-11) * np.abs(expected).max())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("width", [5, 70])
@pytest.mark.parametrize("types", ["ff", "dd", "fd", "ll", "ee", "??"])
def test_dense_values_and_dtypes(name, width, types):
    x, y = (3 * normal(1, 33, width)).astype(types[0]), (3 * normal(2, 21, width)).astype(types[1])
    assert_same(name, x, y)
    assert_same(name, x)
    assert_same(name, x.tolist(), np.asfortranarray(y)[::-1])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rbf_kernel", {"gamma": 0.3}),
        ("rbf_kernel", {"gamma": 0}),
        ("laplacian_kernel", {"gamma": np.array(0.3)}),
        ("polynomial_kernel", {"degree": 5, "gamma": 0.3, "coef0": -2}),
        ("polynomial_kernel", {"degree": 1, "gamma": 0}),
        ("polynomial_kernel", {"degree": 2.5}),
    ],
)
def test_options(name, options):
    assert_same(name, X, Y, **options)
    assert_same(name, np.tile(X, 20), np.tile(Y, 20), **options)


@given(
    st.sampled_from(NAMES),
    st.sampled_from([7, 300]),
    st.sampled_from([0.0, 0.02, 0.2, 1.0]),
    st.integers(0, 2),
    st.sampled_from(["float32", "float64"]),
    st.sampled_from([sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix]),
    st.sampled_from([sparse.csr_array, np.asarray]),
)
def test_sparse_input(name, width, density, full_columns, dtype, x_kind, y_kind):
    x, y = (thin(seed, rows, width, dtype, density, full_columns) for seed, rows in ((1, 60), (3, 45)))
    options = {} if name == "linear_kernel" else {"gamma": 0.1}
    assert_same(name, x_kind(x), y_kind(y), **options)
    assert_same(name, y_kind(y), x_kind(x), **options)
    assert_same(name, x_kind(x), **options)


@pytest.mark.parametrize("name", NAMES)
def test_sparse_input_of_several_strips(name):
    assert_same(name, sparse.csr_matrix(thin(1, 700, 200)), sparse.csr_matrix(thin(3, 500, 200)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("m", "n"), [(800, 40), (1, 1), (3, 1)])
def test_the_compiled_sparse_product(monkeypatch, dtype, m, n):
    monkeypatch.setattr(products, "_COMPILED_WORK", 0)
    x, y = (sparse.csr_array(thin(seed, rows, 200, dtype, 0.05, 1)) for seed, rows in ((1, m), (3, n)))
    x.data.flags.writeable = False
    assert_same("linear_kernel", x, y)
    assert_same("polynomial_kernel", y, x)
    assert not ours.linear_kernel(x, sparse.csr_array(y.shape, dtype=dtype)).any()


def test_repeated_sparse_entries_add_up_and_the_input_is_left_alone():
    x = sparse.csr_matrix(([1.0, 2.0, 4.0], [150, 150, 3], [0, 2, 3, *[3] * 38]), shape=(40, 200))
    np.testing.assert_allclose(ours.laplacian_kernel(x, gamma=1), pairwise.laplacian_kernel(x.toarray(), gamma=1))
    assert x.nnz == 3


def test_a_sparse_linear_kernel_may_stay_sparse():
    product = ours.linear_kernel(sparse.csr_matrix(X), sparse.csr_matrix(Y), dense_output=False)
    assert np.array_equal(product.toarray(), X @ Y.T)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_large_entries_do_not_cancel(kind):
    x = thin(1, 50, 300)
    x[:2, 7], x[:, 8] = 1e8, x[:, 8] + 1e8
    for function, kernel in ((ours.rbf_kernel, cf.Gaussian), (ours.laplacian_kernel, cf.Laplacian)):
        expected = oracle.gram(kernel(gamma=0.05), x)
        np.testing.assert_allclose(function(kind(x), gamma=0.05), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_as_the_kernel_of_a_classifier(name, kind):
    x, test = normal(1, 80, 4), normal(2, 30, 4)
    models = (
        SVC(kernel=getattr(module, name), tol=1e-9).fit(kind(x), x[:, 0] + x[:, 1] ** 2 > 1)
        for module in (ours, pairwise)
    )
    np.testing.assert_allclose(*(model.decision_function(kind(test)) for model in models), atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("width", [2, 200])
def test_bad_input(name, width):
    function, good = getattr(ours, name), np.ones((5, width))
    bad = good.copy()
    bad[3, 1] = np.nan
    for kind in (np.asarray, sparse.csr_matrix):
        with pytest.raises(ValueError, match=r"Y has a non-finite value \(nan\) in row 3, column 1"):
            function(good, kind(bad))
    with pytest.raises(ValueError, match=r"X must have shape \(rows, columns\)"):
        function(good[0], good)
    with pytest.raises(ValueError, match=r"same columns.*\(5, 1\)"):
        function(good, good[:, :1])
    frame = pd.DataFrame(good)
    with pytest.raises(ValueError, match="different orders"):
        function(frame, frame.iloc[:, ::-1])


def test_no_nan_or_infinity_comes_back():
    with pytest.raises(ValueError, match="not whole"):
        ours.polynomial_kernel(X, -Y, degree=2.5)
    for function, size in ((ours.linear_kernel, 1e20), (ours.polynomial_kernel, 1e10)):
        with pytest.raises(ValueError, match="overflow float32"):
            function(np.full((2, 40), size, np.float32))
