"""Sums by group."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast._backends.protocol import Groups
from tests import oracle
from tests.backends import kernels
from tests.backends.engine import assert_within, largest_value, normal


def taken(sample, groups):
    return sample if groups.order is None else sample[groups.order]


def check(engine, kernel, x, x_groups, y=None, y_groups=None, separate=False):
    a, b = taken(x, x_groups), None if y is None else taken(y, y_groups)
    rows, columns = (np.repeat(np.eye(len(g.sizes)), g.sizes, axis=1) for g in (x_groups, y_groups or x_groups))
    members = list(zip(kernel.kernels, kernel.weights, strict=True)) if separate else [(kernel, 1.0)]
    sums = engine.group_sums(kernel, x, x_groups, y, y_groups, separate=separate, squares=True)
    plain = engine.group_sums(kernel, x, x_groups, y, y_groups, separate=separate)
    assert len(sums.pairs) == len(members)
    assert not plain.squares.any()
    for k, (member, weight) in enumerate(members):
        gram = weight * oracle.gram(member, a, b)
        top = largest_value(member, gram)
        unit = oracle.VALUE_TOLERANCE[x.dtype.name] * top
        assert_within(sums.diagonal[k], rows @ gram.diagonal() if y is None else 0 * rows[:, 0], unit * rows.sum(1))
        if y is None:
            np.fill_diagonal(gram, 0)
            assert np.array_equal(sums.pairs[k], sums.pairs[k].T)
        for pairs in (sums.pairs[k], plain.pairs[k]):
            assert_within(pairs, rows @ gram @ columns.T, unit * np.outer(rows.sum(1), columns.sum(1)))
        assert_within(sums.squares[k], (gram**2).sum(), 2 * unit * top * gram.size)


def some_groups(sizes, rows=None):
    sizes = np.array(sizes)
    return Groups(sizes, None if rows is None else np.random.default_rng(0).permutation(rows)[: sizes.sum()])


@pytest.mark.parametrize("name", ["gaussian", "mixed-metrics", "energy", "polynomial"])
def test_sums_match_the_oracle(engine, dtype, name):
    kernel, x, y = kernels.make(name, 13), normal(0, 350, 13, dtype), normal(1, 140, 13, dtype, shift=0.3)
    check(engine, kernel, x, some_groups([1, 290, 2, 57]))
    check(engine, kernel, x, some_groups([97, 31, 1, 100], 350), y, some_groups([1] * 140))


def test_each_term_as_a_kernel_of_its_own(engine, dtype):
    kernel = cf.Mixture([cf.Gaussian(2.0), cf.Laplacian(5.0), cf.Gaussian(1.0), cf.Linear()], weights=[1, 2, 3, 4])
    x, y = normal(0, 150, 4, dtype), normal(1, 40, 4, dtype)
    check(engine, kernel, x, some_groups([20, 99, 30], 150), separate=True)
    check(engine, kernel, x, some_groups([75, 75]), y, some_groups([7, 9], 40), separate=True)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 40) | st.just(1), min_size=1, max_size=12), st.booleans())
def test_any_sizes(engine, sizes, ordered):
    x = normal(0, sum(sizes) + 3 * ordered, 3)
    groups = some_groups(sizes, len(x) if ordered else None)
    check(engine, cf.Gaussian(1.5), x, groups)
    check(engine, cf.Gaussian(1.5), x, groups, normal(1, 5, 3), some_groups([2, 3]))


def test_many_tasks_on_any_number_of_threads(engine):
    x, kernel = normal(0, 2300, 2, "float32"), cf.Gaussian(1.0)
    groups = some_groups([1] * 100 + [700, 1300] + [20] * 10, 2300)
    one, many = (engine.using(threads=count).group_sums(kernel, x, groups, squares=True) for count in (1, 3))
    assert all(map(np.array_equal, one, many))
    members = np.repeat(np.eye(len(groups.sizes)), groups.sizes, axis=1)[:, np.argsort(groups.order)]
    expected = members @ engine.product(kernel, x, None, members.T.copy()) - np.diag(groups.sizes)
    assert_within(one.pairs[0], expected, 2e-6 * np.outer(groups.sizes, groups.sizes))


def test_sums_that_overflow_are_refused(engine):
    with pytest.raises(ValueError, match="overflow"):
        engine.group_sums(cf.Linear(), np.full((40, 1), 1e153), some_groups([40]))
