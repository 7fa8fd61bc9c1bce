"""The scalar MMD bounds: reference values, and exact miss probabilities on two far-apart points."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from credal_fast import bounds


def close(expected):
    return pytest.approx(expected, abs=1e-9)


def test_reference_values():
    assert bounds.mmd_deviation(500, 1000) == close(0.1495730829)
    assert bounds.mmd_hoeffding(0.3, 500, 1000) == close((0.1869432634, 0.4051980911))
    assert bounds.mmd_bernstein(0.3, 500, 1000, variances=(0.2, 0.25)) == close((0.2096207245, 0.3882124343))
    with_eigenvalues = bounds.mmd_bernstein(0.3, 500, 1000, variances=(0.2, 0.25), eigenvalues=(0.05, 0.06))
    assert with_eigenvalues == close((0.2096207245, 0.3543771848))
    assert bounds.mmd2_block_kl(0.04, 1000, 100) == close((0.0150639036, 0.0742372202))


def test_linear_and_block_margins_by_hand():
    delta = 2 * math.exp(-2)  # log(1 / level) = 2 on each side
    assert bounds.mmd2_linear_hoeffding(1, 400, delta=delta) == close((0.8, 1.2))
    assert bounds.mmd_block_mean(0.5, 4, 100, delta=delta) == close((math.sqrt(0.4**2 - 0.02), 0.6))
    margin = math.sqrt(2 * 0.25 * 3 / 281) + 0.1
    assert bounds.mmd2_linear_bernstein(1, 281, variance=0.25, delta=4 * math.exp(-3)) == close(
        (1 - margin, 1 + margin)
    )


def test_one_side_spends_the_whole_level():
    both = bounds.mmd_hoeffding(0.3, 500, 1000, delta=0.05)
    assert bounds.mmd_hoeffding(0.3, 500, 1000, delta=0.025, side="upper") == (0, both.upper)
    assert bounds.mmd_hoeffding(0.3, 500, 1000, delta=0.025, side="lower") == (both.lower, math.sqrt(2))


def two_point_misses(interval, rows, p, q):
    """With K = I, the MMD of Bernoulli(p) and Bernoulli(q) is sqrt(2) |p - q|. Sums over every pair of counts."""
    truth, counts = math.sqrt(2) * abs(p - q), np.arange(rows + 1)
    chances = np.outer(binom.pmf(counts, rows, p), binom.pmf(counts, rows, q))
    above = below = 0.0
    for i, j in np.argwhere(chances > 1e-9):
        variances = [2 * k * (rows - k) / (rows * (rows - 1)) for k in (i, j)]
        lower, upper = interval(math.sqrt(2) * abs(i - j) / rows, variances)
        above, below = above + chances[i, j] * (lower > truth), below + chances[i, j] * (upper < truth)
    return above, below


@pytest.mark.parametrize("bound", ["hoeffding", "bernstein"])
@pytest.mark.parametrize(("p", "q"), [(0.7, 0.3), (0.95, 0.05)])
def test_exact_miss_probability_is_within_the_level(bound, p, q):
    def interval(mmd, variances):
        if bound == "hoeffding":
            return bounds.mmd_hoeffding(mmd, 60, 60, delta=0.2)
        return bounds.mmd_bernstein(mmd, 60, 60, variances=variances, delta=0.2)

    above, below = two_point_misses(interval, 60, p, q)
    assert above <= 0.1
    assert 0 < below <= 0.1


def test_the_unbiased_estimate_would_break_the_level():
    radius = bounds.paper.mmd_radius(200, 200, delta=0.01)

    def papers(mmd, variances):
        centre = math.sqrt(max(mmd**2 - sum(variances) / 200, 0))
        return centre - radius, centre + radius

    assert two_point_misses(papers, 200, 0.5814, 0.4186)[1] == pytest.approx(0.01216, abs=1e-5)
    ours = two_point_misses(lambda mmd, _: bounds.mmd_hoeffding(mmd, 200, 200, delta=0.01), 200, 0.5814, 0.4186)
    assert max(ours) <= 0.005


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: bounds.mmd_hoeffding(-0.1, 5, 5), "mmd"),
        (lambda: bounds.mmd_hoeffding(1.5, 5, 5), "mmd"),
        (lambda: bounds.mmd_hoeffding(math.nan, 5, 5), "mmd"),
        (lambda: bounds.mmd_hoeffding(0.1, 0, 5), "m"),
        (lambda: bounds.mmd_hoeffding(0.1, 5, 5.5), "n"),
        (lambda: bounds.mmd_hoeffding(0.1, 5, 5, delta=1), "delta"),
        (lambda: bounds.mmd_hoeffding(0.1, 5, 5, side="left"), "side"),
        (lambda: bounds.mmd_bernstein(0.1, 1, 5, variances=(0.1, 0.1)), "m"),
        (lambda: bounds.mmd_bernstein(0.1, 5, 5, variances=0.1), "variances"),
        (lambda: bounds.mmd_bernstein(0.1, 5, 5, variances=(0.1, 0.1), eigenvalues=(2, 0)), "eigenvalues"),
        (lambda: bounds.mmd2_linear_bernstein(0.1, 1, variance=0), "terms"),
        (lambda: bounds.mmd2_block_kl(-0.5, 10, 10), "mean"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        call()
