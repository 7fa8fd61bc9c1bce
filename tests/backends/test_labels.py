"""Random label vectors, and the sums of a Gram matrix over their groups."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credal_fast as cf
from credal_fast._kernels.base import describe
from credal_fast._tables.samples import Columns
from tests import oracle
from tests.backends import kernels
from tests.backends.engine import assert_within, largest_value, normal


@pytest.fixture
def engine(engine, backend_target):  # pytest 8.0 finds the targets only if they are named here
    engine.permutation(1, 0, 0)  # a primitive that the target watches
    return engine


def pack(bits):
    """(rows, vectors) booleans as words."""
    padded = np.zeros((-(-len(bits) // 32) * 32, bits.shape[1]), np.uint64)
    padded[: len(bits)] = bits
    words = padded.reshape(len(padded) // 32, 32, bits.shape[1]) << np.arange(32, dtype=np.uint64)[:, None]
    return words.sum(axis=1).astype(np.uint32)


def floyd(rows, ones, seed, vector):
    words = np.random.Philox(key=np.array([seed, 2**32 + vector], np.uint64)).random_raw(ones)
    bits = np.zeros(rows, bool)
    for i, word in zip(range(rows - ones, rows), words.tolist(), strict=True):
        j = word * (i + 1) >> 64
        bits[i if bits[j] else j] = True
    return bits


def random_labels(engine, rows, ones, count, seed):
    return engine.backend.random_labels(rows, ones, count, seed, engine.job(np.zeros(1)))


def label_sums(engine, terms, separate, z, bits):
    return engine.backend.label_sums(terms, separate, engine.target.to_device(z), pack(bits), engine.job(z))


def some_bits(rows, count):
    """Of every density, from no ones to all."""
    return np.random.default_rng(rows).random((rows, count)) < np.linspace(1, 0, count)


def check(engine, kernel, z, bits, separate=False):
    sums = label_sums(engine, describe(kernel, Columns(z.shape[1])), separate, z, bits)
    members = list(zip(kernel.kernels, kernel.weights, strict=True)) if separate else [(kernel, 1.0)]
    assert [part.shape for part in sums] == 2 * [(len(members), bits.shape[1])] + 2 * [(len(members),)]
    a, ones, rows = bits.astype(float), bits.sum(axis=0), len(z)
    for index, (member, weight) in enumerate(members):
        matrix = weight * oracle.gram(member, z)
        top = weight if member.bounded else largest_value(member, matrix)
        unit = oracle.MMD2_TOLERANCE[z.dtype.name] * top
        np.fill_diagonal(matrix, 0)
        assert_within(sums.within[index], (a * (matrix @ a)).sum(axis=0), unit * ones**2)
        assert_within(sums.marginal[index], matrix.sum(axis=0) @ a, unit * ones * rows)
        assert_within(sums.total[index], matrix.sum(), unit * rows**2)
        assert_within(sums.squares[index], (matrix**2).sum(), 2 * unit * top * rows**2)


@pytest.mark.parametrize(
    ("rows", "ones", "count", "seed"),
    [(1, 1, 1, 0), (4, 2, 50, 1), (32, 32, 2, 2), (33, 0, 3, 3), (97, 41, 9, 2**64 - 1), (1000, 499, 5, 2**63)],
)
def test_labels_follow_numpys_philox(engine, rows, ones, count, seed):
    labels = random_labels(engine, rows, ones, count, seed)
    assert labels.dtype == np.uint32
    assert np.array_equal(labels, pack(np.stack([floyd(rows, ones, seed, b) for b in range(count)], axis=1)))


def test_labels_on_any_number_of_threads(engine):
    labels = random_labels(engine.using(threads=1), 5000, 2000, 700, 7)
    assert np.array_equal(random_labels(engine.using(threads=3), 5000, 2000, 700, 7), labels)
    assert np.array_equal(labels[:, -1:], pack(floyd(5000, 2000, 7, 699)[:, None]))


def test_every_subset_is_equally_likely(engine):
    subsets, counts = np.unique(random_labels(engine, 5, 2, 20_000, 0), return_counts=True)
    assert subsets.tolist() == [3, 5, 6, 9, 10, 12, 17, 18, 20, 24]
    assert ((counts - 2000) ** 2 / 2000).sum() < 27.9  # the 99.9% point of χ² with 9 degrees of freedom


@pytest.mark.parametrize("name", kernels.ALL)
def test_every_kernel(engine, dtype, name):
    check(engine, kernels.make(name, 11), normal(0, 131, 11, dtype), some_bits(131, 7))


@pytest.mark.parametrize("name", ["bandwidths", "mixed-metrics"])
def test_separate_terms_keep_their_order_and_weights(engine, dtype, name):
    kernel = kernels.make(name, 11)
    backwards = cf.Mixture(kernel.kernels[::-1], kernel.weights[::-1])
    for mixture in (kernel, backwards):
        check(engine, mixture, normal(1, 131, 11, dtype), some_bits(131, 7), separate=True)


@pytest.mark.parametrize(
    ("rows", "count"), [(1, 1), (2, 3), (31, 2), (32, 17), (33, 1030), (96, 5), (97, 5), (385, 33), (901, 300)]
)
def test_ragged_sizes(engine, dtype, rows, count):
    check(engine, cf.Gaussian(3.0), normal(2, rows, 9, dtype), some_bits(rows, count))


@given(st.integers(2, 210), st.integers(1, 20), st.integers(1, 12), st.booleans())
def test_any_shape(engine, rows, width, count, separate):
    kernel = cf.Mixture([cf.Laplacian(width), cf.Matern(width**0.5)], [1, 2])
    check(engine, kernel, normal(rows, rows, width), some_bits(rows, count), separate)


def test_clusters_duplicates_and_strides(engine, dtype):
    z = normal(3, 420, 24, dtype)
    z[::3] = z[0]
    z[100:250] += 1e4
    z[250:] -= 1e4
    kernel = cf.Mixture([cf.Gaussian(4.0), cf.Matern(2.0, nu=0.5)])
    check(engine, kernel, z[::-2, ::2], some_bits(210, 9), separate=True)


@pytest.mark.parametrize("separate", [False, True])
def test_sums_on_any_number_of_threads(engine, dtype, separate):
    z, bits = normal(4, 1300, 12, dtype), some_bits(1300, 100)
    terms = describe(cf.Mixture([cf.Gaussian(3.0), cf.Laplacian(9.0)]), Columns(12))
    results = [label_sums(engine.using(threads=threads), terms, separate, z, bits) for threads in (1, 2, 5)]
    assert len({b"".join(part.tobytes() for part in sums) for sums in results}) == 1


def test_overflow_is_an_error(engine):
    terms = describe(cf.Polynomial(), Columns(2))
    with pytest.raises(ValueError, match="overflow"):
        label_sums(engine, terms, False, normal(5, 40, 2) * 1e150, some_bits(40, 3))
