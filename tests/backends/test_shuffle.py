"""The keyed shuffle. `check_paired` holds each backend to its numbers."""

import numpy as np
import pytest
from scipy.stats import chisquare

import credal_fast as cf
from credal_fast._backends.shuffle import Shuffle


@pytest.mark.parametrize("count", [1, 2, 15, 17, 1000, 2**16, 2**16 + 1])
def test_it_is_a_permutation_in_any_spans(count):
    order = Shuffle(count, 0, 0)
    whole = order[:]
    assert whole.dtype == np.int64
    assert np.array_equal(np.sort(whole), np.arange(count))
    assert np.array_equal(order[1 : count // 2], whole[1 : count // 2])


def test_a_span_of_more_rows_than_32_bits_count():
    span = Shuffle(10**12, 3, 1)[10**11 : 10**11 + 4000]
    assert len(np.unique(span)) == 4000
    assert chisquare(np.bincount(span * 16 // 10**12)).pvalue > 1e-3


@pytest.mark.parametrize("count", [1025, 100_003])
def test_neighbours_are_paired_at_random(count):
    order = np.concatenate([Shuffle(count, seed, 0)[: count - 1] for seed in range(300_000 // count)])
    for cells in (order * 16 // count, order % 16):
        assert chisquare(np.bincount(16 * cells[::2] + cells[1::2], minlength=256)).pvalue > 1e-3
    first, second = (Shuffle(count, 0, stream)[:] * 4 // count for stream in (0, 1))
    assert chisquare(np.bincount(4 * first + second)).pvalue > 1e-3


def test_every_order_of_a_few_rows_is_as_likely():
    _, counts = np.unique([Shuffle(3, seed, 0)[:] for seed in range(120)], axis=0, return_counts=True)
    assert len(counts) == 6
    assert chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("count", [2, 16, 33, 1024, 1025, 70_001])
def test_every_backend_has_the_same_order(engine, count):
    """With the linear kernel and y = 0, a term is the product of two rows."""
    x, order = np.arange(1.0, count + 1)[:, None], Shuffle(count, 2**64 - 1, 1)
    terms = engine.linear_terms(cf.Linear(), x, np.zeros_like(x), order)
    expected = order[: count // 2 * 2] + 1.0
    np.testing.assert_allclose(terms, expected[::2] * expected[1::2], rtol=1e-12)
