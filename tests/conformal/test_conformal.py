import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

import credal_fast as cf
from credal_fast.conformal import calibrate
from tests.bounds.paper.models import UNIT

SCORES = np.random.default_rng(0).permutation(np.arange(1.0, 1001))


def test_golden_ranks():
    marginal, conditional = (calibrate(SCORES, radius=0.05, score_norm=0.5, delta=delta) for delta in (None, 0.05))
    assert (marginal.rank, marginal.threshold, marginal.level, marginal.confidence) == (926, 926, 0.075, None)
    assert (conditional.rank, conditional.coverage, conditional.confidence) == (939, 0.9, 0.95)
    assert calibrate(SCORES, slack=0.025).rank == 926


@pytest.mark.parametrize(
    ("rows", "alpha", "rank"),
    [
        (9, 0.1, 9),
        (19, 0.05, 19),
        (9, 0.7, 3),
        (99, 0.45, 55),
        (9, 1 - 0.9, 9),
        (2, 1 / 3, 2),
        (19, 1 - 0.8, 16),
        (6, 1 / 7, 6),
        (19, 0.1 - 1e-12, 19),
    ],
)
def test_a_whole_rank_is_not_rounded_up(rows, alpha, rank):
    assert calibrate(np.arange(rows), alpha=alpha).rank == rank


@given(st.integers(100, 400), st.floats(0.05, 0.9), st.floats(0.01, 0.9))
def test_the_conditional_rank_is_the_least_that_suffices(rows, alpha, delta):
    ranks = np.arange(1, rows + 1)
    expected = ranks[beta.ppf(1 - delta, rows + 1 - ranks, ranks) <= alpha][0]
    assert calibrate(ranks, alpha=alpha, delta=delta).rank == expected


def test_coverage_under_a_shift_that_attains_the_assumption():
    # Scores are uniform on [0, 1] at one point and on [0.4, 1.4] at the other, so P(score > q | x) differs between the
    # points by at most 0.4: a norm of 0.4 / sqrt(2). The second point's share grows from 0.1 to 0.25.
    rng, shift = np.random.default_rng(1), {"radius": 0.15 * np.sqrt(2), "score_norm": 0.4 / np.sqrt(2)}
    thresholds = []
    for _ in range(1000):
        scores = rng.random(1000) + 0.4 * (rng.random(1000) < 0.1)
        thresholds.append([calibrate(scores, **how).threshold for how in ({}, shift, {**shift, "delta": 0.05})])
    q = np.array(thresholds).T
    plain, tightened, conditional = 0.75 * np.clip(1 - q, 0, 1) + 0.25 * np.clip(1.4 - q, 0, 1)
    assert plain.mean() > 0.15
    assert 0.09 < tightened.mean() <= 0.1
    assert (tightened > 0.1).mean() > 0.3
    assert 0.02 < (conditional > 0.1).mean() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 1000)


def test_regression_intervals_cover_at_their_level():
    rng = np.random.default_rng(2)
    predictions, scale = rng.normal(size=40_000), rng.uniform(0.1, 3, 40_000)
    truth = predictions + scale * rng.standard_t(3, 40_000)
    calibration = calibrate((np.abs(truth - predictions) / scale)[:20_000], alpha=0.2)
    lower, upper = calibration.intervals(predictions[20_000:], scale=scale[20_000:])
    assert np.mean((lower <= truth[20_000:]) & (truth[20_000:] <= upper)) == pytest.approx(0.8, abs=0.012)


def test_sets_include_ties_and_keep_the_library():
    calibration = calibrate(torch.full((20,), 0.1))
    assert calibration.sets(torch.tensor([[0.1, 0.10001, torch.inf]])).equal(torch.tensor([[True, False, False]]))
    assert [end.tolist() for end in calibrate(SCORES).intervals([0, 1])] == [[-901, -900], [901, 902]]


@pytest.mark.parametrize("delta", [None, 0.05])
@pytest.mark.parametrize(
    ("scores", "shift", "cause"),
    [(SCORES[:8], {}, "8 scores are too few"), (SCORES, {"radius": 0.3, "score_norm": 1}, "uses up alpha")],
)
def test_a_level_out_of_reach_gives_everything(scores, shift, cause, delta):
    with pytest.warns(cf.CredalWarning, match=cause):
        calibration = calibrate(scores, delta=delta, **shift)
    assert calibration.rank == len(scores) + 1
    assert calibration.sets([[1e300, np.inf]]).all()
    assert calibration.intervals(0.0) == (-np.inf, np.inf)


def test_an_estimated_radius_or_a_fitted_norm_weakens_the_claim():
    ball = cf.CredalSet.from_target(SCORES, SCORES, kernel=UNIT, delta=0.04)
    marginal, conditional = (calibrate(SCORES, radius=ball, score_norm=0.5, delta=delta) for delta in (None, 0.05))
    assert marginal.level == pytest.approx(0.1 - 0.5 * ball.radius)
    assert (marginal.coverage, conditional.coverage, conditional.confidence) == pytest.approx((0.88, 0.9, 0.93))
    assert marginal.status == "conditional"
    assert calibrate(SCORES, radius=ball, score_norm=cf.FittedNorm(0.5)).status == "estimated"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: calibrate([]), "scores"),
        (lambda: calibrate(np.ones((30, 3))), "true label"),
        (lambda: calibrate([1, np.nan]), "row 1"),
        (lambda: calibrate(SCORES, alpha=1), "alpha"),
        (lambda: calibrate(SCORES, radius=0.1), "score_norm is required"),
        (lambda: calibrate(SCORES, radius=cf.CredalSet.from_target(SCORES, SCORES), score_norm=1), "automatic"),
        (lambda: calibrate(SCORES).sets([[0, 1], [np.nan, 1]]), "row 1"),
        (lambda: calibrate(SCORES).intervals([1, 2], scale=[[1], [2]]), "shape"),
        (lambda: calibrate(SCORES).intervals([1, 2], scale=[1, 0]), "positive"),
        (lambda: calibrate(-SCORES).intervals([1]), "absolute residuals"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
