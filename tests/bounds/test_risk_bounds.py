"""The scalar risk bounds, the decision rule and the paper's risk equations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr
from scipy.stats import binom, binomtest

from credal_fast import bounds
from credal_fast._risk.losses import Losses
from credal_fast.bounds import paper


def close(expected):
    return pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("middle", [0.01, 0.5, 0.99])
@pytest.mark.parametrize("n", [2, 5, 20])
def test_taking_a_loss_for_binary_when_it_looks_so_keeps_the_level(n, middle):
    """Exact sums for losses in {0, middle, 1}, at each risk that lies just above a possible upper end."""
    middles, ones = np.array([(j, e) for j in range(n + 1) for e in range(n + 1 - j)]).T
    samples = (np.repeat([middle, 1, 0], [j, e, n - j - e]) for j, e in zip(middles, ones, strict=True))
    uppers = np.array([Losses(values).interval(0.05, "upper").upper for values in samples])
    misses = [
        (binom.pmf(middles, n, share) * binom.pmf(ones, n - middles, rate))[uppers < risk].sum()
        for share in np.array([0.001, 0.1, 0.5, 1, 1.9]) / n
        for risk in uppers[middles <= 1] + 1e-9
        if 0 <= (rate := (risk - middle * share) / (1 - share)) <= 1
    ]
    assert 0.045 < max(misses) <= 0.05


def test_reference_values():
    assert bounds.pac_bayes_kl(0.1, 1000, kl=5) == close((0.0597240687, 0.1531096282))
    assert bounds.chernoff(0.1, 1000) == close((0.0762036729, 0.1277201471))
    assert bounds.clopper_pearson(100, 1000) == close((0.0821053344, 0.1202879365))
    radius = bounds.mmd_hoeffding(0.05, 500, 1000, delta=0.025, side="upper").upper
    assert radius == close(0.1551980911)
    assert bounds.pac_bayes_kl(0.1, 1000, kl=5, delta=0.025).upper + 2 * radius == close(0.4651793528)


def test_the_papers_values():
    common = {"kl": 5, "rkhs_norm": 2}
    assert paper.mmd_radius(200, 300, delta=0.025) == close(0.2093329079)
    assert paper.equation_4(0.1, 1000, kl=5) == close(0.1779190512)
    assert paper.equation_5(0.1, 1000, mmd=0.05, **common) == close(0.2779190512)
    assert paper.equation_6(0.1, 1000, mmd=0.05, source_rows=500, target_rows=1000, **common) == close(0.5448996336)
    assert paper.equation_7(0.1, 1000, radius=0.05, **common) == close(0.2779190512)
    assert paper.equation_9(0.1, 1000, radius=0.05, **common) == close(-0.0779190512)
    assert paper.equation_10(1000, radius=0.05, **common) == close(0.3558381025)
    assert paper.equation_46(0.1, 1000, kl=5) == close(0.1 + 0.0863666775)
    assert paper.equation_47(0.1, 1000, kl=5) == close(0.1 - 0.0883522693)


@pytest.mark.parametrize(("errors", "n"), [(0, 1), (1, 1), (0, 50), (7, 50), (50, 50)])
def test_clopper_pearson_matches_scipy(errors, n):
    assert bounds.clopper_pearson(errors, n, delta=0.1) == close(tuple(binomtest(errors, n).proportion_ci(0.9)))
    one_sided = binomtest(errors, n, alternative="less").proportion_ci(0.9)
    assert bounds.clopper_pearson(errors, n, delta=0.1, side="upper") == close(tuple(one_sided))


@given(st.floats(0.01, 0.99), st.integers(200, 10**9), st.floats(1e-4, 0.9))
def test_chernoff_ends_solve_the_kl_equation(risk, n, delta):
    for end in bounds.chernoff(risk, n, delta=delta):
        divergence = rel_entr(risk, end) + rel_entr(1 - risk, 1 - end)
        assert divergence == pytest.approx(math.log(2 / delta) / n, rel=1e-5)


@given(st.floats(0, 1), st.integers(1, 10**7), st.floats(0, 1e6), st.floats(1e-300, 0.99))
def test_each_looser_bound_holds_the_tighter(risk, n, kl, delta):
    fixed, posterior = bounds.chernoff(risk, n, delta=delta), bounds.pac_bayes_kl(risk, n, kl=kl, delta=delta)
    sampled = bounds.sampled_pac_bayes_kl(risk, n, kl=kl, draws=100, delta=delta)
    chain = [0, sampled.lower, posterior.lower, fixed.lower, risk, fixed.upper, posterior.upper, sampled.upper, 1]
    assert min(np.diff(chain)) >= -1e-15
    assert posterior.upper <= paper.equation_4(risk, n, kl=kl, delta=delta) + 1e-15


def test_no_errors_has_a_closed_form():
    assert bounds.chernoff(0, 30, side="upper") == close((0, 1 - 0.05 ** (1 / 30)))
    assert bounds.chernoff(1, 30, side="lower") == close((0.05 ** (1 / 30), 1))


@pytest.mark.parametrize("n", [1, 3, 7, 40])
def test_exact_coverage_at_small_sizes(n):
    risks = np.linspace(0.005, 0.995, 100)
    chances = binom.pmf(np.arange(n + 1)[:, None], n, risks)
    for interval in (
        lambda k: bounds.clopper_pearson(k, n, delta=0.2),
        lambda k: bounds.chernoff(k / n, n, delta=0.2),
        lambda k: bounds.pac_bayes_kl(k / n, n, kl=0, delta=0.2),
    ):
        lower, upper = np.array([interval(k) for k in range(n + 1)]).T[:, :, None]
        assert 0 < (chances * ((risks < lower) | (risks > upper))).sum(axis=0).max() <= 0.2


def test_the_monte_carlo_correction_vanishes_with_the_draws():
    exact = bounds.pac_bayes_kl(0.1, 1000, kl=5, delta=0.025)
    assert bounds.sampled_pac_bayes_kl(0.1, 1000, kl=5, draws=10**14) == pytest.approx(exact, abs=1e-6)
    assert bounds.sampled_pac_bayes_kl(0, 10**15, kl=0, draws=10).upper == pytest.approx(1 - 0.0125**0.1, abs=1e-6)


@pytest.mark.parametrize(
    ("lower", "upper", "decision"),
    [
        (0.1, 0.2, "within_tolerance"),
        (0.2, 0.2, "within_tolerance"),
        (0.2, 0.3, "undetermined"),
        (0.0, 1.0, "undetermined"),
        (0.21, 0.3, "exceeds_tolerance"),
    ],
)
def test_decision_at_the_edges(lower, upper, decision):
    assert bounds.decide(lower, upper, 0.2) == decision


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: bounds.decide(0.3, 0.2, 0.5), "lower"),
        (lambda: bounds.decide(0.1, math.nan, 0.5), "upper"),
        (lambda: bounds.decide(0.1, 0.2, math.inf), "max_risk"),
        (lambda: bounds.chernoff(1.2, 10), "risk"),
        (lambda: bounds.clopper_pearson(11, 10), "errors"),
        (lambda: bounds.pac_bayes_kl(0.1, 10, kl=-1), "kl"),
        (lambda: bounds.pac_bayes_kl(0.1, 10, kl=math.inf), "kl"),
        (lambda: paper.equation_4(34.5, 10, kl=0), "risk"),
        (lambda: paper.equation_46(0.1, 1, kl=0), "n"),
        (lambda: paper.equation_7(0.1, 10, kl=0, rkhs_norm=-1, radius=0.1), "rkhs_norm"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        call()
