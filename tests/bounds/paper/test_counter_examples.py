"""The counter-examples of docs/theory/paper.md: the paper's statement fails on each, and its replacement does not."""

import numpy as np
import pytest
from scipy.stats import binom, hypergeom

import credal_fast as cf
from credal_fast import bounds
from credal_fast._fits.ridge import Ridge
from credal_fast.bounds import paper
from tests import oracle
from tests.bounds.paper.models import (
    FAR,
    UNIT,
    bump,
    gaussian_mmd,
    mean_kernel,
    two_point_law,
    two_point_unbiased,
    two_points,
)


def repaired_upper(i, j, rows, delta):
    """The upper end of `mmd_hoeffding` on a grid of counts."""
    ends = [bounds.mmd_hoeffding(np.sqrt(2) * gap / rows, rows, rows, delta=delta).upper for gap in range(rows + 1)]
    return np.array(ends)[np.abs(i - j)]


def test_the_two_point_formulas_are_the_librarys():
    x, y = two_points(30, 50), two_points(12, 50)
    assert cf.mmd2(x, y, kernel=UNIT) == pytest.approx(two_point_unbiased(30, 12, 50), abs=1e-12)
    assert cf.mmd_interval(x, y, kernel=UNIT).upper == pytest.approx(repaired_upper(30, 12, 50, 0.05), abs=1e-9)


@pytest.mark.parametrize(
    ("rows", "level", "p", "unsafe", "either"),
    [
        (1000, 0.05, 0.5304, 0.04305, 0.04551),
        (1000, 0.025, 0.5331, 0.02511, 0.02620),
        (200, 0.01, 0.5814, 0.01216, 0.01253),
        (1000, 0.001, 0.5436, 0.001862, 0.001897),
        (1000, 1e-6, 0.5603, 5.26e-6, 5.28e-6),
    ],
)
def test_equation_18_misses_too_often(rows, level, p, unsafe, either):
    i, j, law = two_point_law(p, 1 - p, rows)
    truth, radius = np.sqrt(2) * (2 * p - 1), paper.mmd_radius(rows, rows, delta=level)
    error = truth - np.sqrt(np.maximum(two_point_unbiased(i, j, rows), 0))
    assert law[error > radius].sum() == pytest.approx(unsafe, rel=2e-3)
    assert law[np.abs(error) > radius].sum() == pytest.approx(either, rel=2e-3)
    assert (law[error > radius].sum() > level) == (level < 0.05)
    assert law[truth > repaired_upper(i, j, rows, level)].sum() <= level / 2


@pytest.mark.parametrize(("level", "miss"), [(0.05, 0.0522), (0.01, 0.0224)])
def test_equation_17_misses_too_often(level, miss):
    i, j, law = two_point_law(0.85, 0.15, 1000)
    error = 2 * ((i - j) / 1000) ** 2 - 2 * 0.7**2
    found = law[np.abs(error) >= paper.mmd_radius(1000, 1000, delta=level)].sum()
    assert found == pytest.approx(miss, abs=5e-5)
    assert found > level


def test_theorem_3_fails_once_its_other_slack_is_gone():
    # The loss is 0 at one point and 1 at the other. With 10⁹ labelled rows the source risk is as good as known.
    p, delta, labelled, norm = 0.5516235, 1e-4, 10**9, np.sqrt(0.5)
    i, j, law = two_point_law(1 - p, p, 1000)
    at_zero = paper.equation_6(
        1 - p, labelled, kl=0, rkhs_norm=norm, mmd=0, source_rows=1000, target_rows=1000, delta=delta
    )
    literal = at_zero + norm * np.sqrt(np.maximum(two_point_unbiased(i, j, 1000), 0))
    assert law[literal < p].sum() == pytest.approx(1.46e-4, rel=5e-3)
    repaired = bounds.pac_bayes_kl(1 - p, labelled, kl=0, delta=delta / 2).upper + norm * repaired_upper(
        i, j, 1000, delta
    )
    assert law[repaired < p].sum() < delta / 2


def test_equation_4_fails_for_cross_entropy():
    top, chance, x = -np.log(1e-15), 0.002, np.zeros(1000)
    assert binom.pmf(0, 1000, chance) == pytest.approx(0.135, abs=5e-4)  # then every loss is 0
    assert (paper.equation_4(0, 1000, kl=0), top * chance) == pytest.approx((0.0598, 0.0691), abs=5e-5)
    ball = cf.CredalSet(x, 0, kernel=UNIT)
    assert ball.risk_interval(x, rkhs_norm=0, kl=0, loss_range=(0, top)).upper > top * chance
    with pytest.raises(ValueError, match="loss_range"):
        ball.risk_interval(top * (np.arange(1000) < 2), rkhs_norm=0)


def test_a_shift_that_the_features_drop_is_invisible():
    # The label is the second input, the features are the first, and the model always predicts 0.
    first = np.random.default_rng(0).normal(size=500)
    source, target = np.column_stack([first, np.zeros(500)]), np.column_stack([first, np.ones(500)])
    features = cf.Gaussian(1.0, columns=[0])
    assert cf.mmd2(source, target, kernel=features, estimator="biased") == pytest.approx(0, abs=1e-12)
    assert cf.certify(source, target, source[:, 1], kernel=features, rkhs_norm=1).upper < 0.3  # the risk is 1
    labelled = np.where(np.arange(500) < 30, target[:, 1], np.nan)
    audited = cf.certify(source, target, source[:, 1], kernel=features, rkhs_norm=1, target_losses=labelled)
    assert (audited.upper, len(audited.warnings) > 0) == (1, True)
    assert audited.lower > 0.8


@pytest.mark.parametrize("gap", [0.1, 1e-3])
def test_a_loss_that_jumps_has_no_finite_norm(gap):
    # Point masses on either side of a decision boundary have risks 0 and 1, at an MMD below their distance.
    assert cf.geometry.chord_distance([-gap / 2], [gap / 2], kernel=UNIT).item() < gap
    ball = cf.CredalSet(np.full(1000, -gap / 2), gap, kernel=UNIT)
    assert ball.risk_interval(np.zeros(1000), rkhs_norm=0.9 / gap).upper < 1
    assert ball.risk_interval(np.zeros(1000), rkhs_norm=0, slack=1).upper == 1


def test_source_data_cannot_bound_the_norm():
    rng, centre = np.random.default_rng(0), np.array([6.0, 0])
    x, y = rng.normal(size=(1000, 2)), rng.normal(centre, np.sqrt(0.1), (300, 2))
    losses = 1.0 * (rng.random(1000) < 0.05 + 0.9 * bump(x, centre))
    mmd, risk = gaussian_mmd((np.zeros(2), 1), (centre, 0.1)), 0.05 + 0.9 * mean_kernel(centre, 0, centre, 0.1)
    assert risk == pytest.approx(0.868, abs=5e-4)
    best = min(Ridge(oracle.gram(UNIT, x)).fits(losses).values(), key=lambda fit: fit.error)
    assert losses.mean() + best.norm * mmd < 0.2
    assert cf.CredalSet.from_target(x, y, kernel=UNIT).risk_interval(losses).status == "estimated"
    assert cf.CredalSet(x, mmd, kernel=UNIT).risk_interval(losses, rkhs_norm=0.9).upper > risk


def test_the_papers_fit_gives_a_constant_loss_a_norm_and_any_norm_to_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    gram, constant = oracle.gram(UNIT, x), np.full(300, 0.3)
    ridge = Ridge(gram)
    for penalty in (1, 1e-3):
        coefficients = np.linalg.solve(gram + penalty * np.eye(300), constant)
        assert np.sqrt(coefficients @ gram @ coefficients) > 0.6
        assert ridge.fit(constant, penalty).norm < 1e-9
    losses = 1.0 * (rng.random(300) < 0.1 + 0.5 * bump(x, [1, 0]))  # the true norm is 0.5
    norms = [ridge.fit(losses, penalty).norm for penalty in (1e-6, 1e-3, 1, 1000)]
    assert norms == sorted(norms, reverse=True)
    assert norms[0] > 300 > 0.03 > norms[-1]


@pytest.mark.parametrize(
    ("e", "left", "mmd", "term"),
    [
        (0.1, 0.141421, 0.0171771, 0.0173491),
        (0.01, 0.0141421, 1.73191e-4, 1.73208e-4),
        (0.001, 0.00141421, 1.73205e-6, 1.73205e-6),
    ],
)
def test_proposition_10_has_a_remainder_of_first_order(e, left, mmd, term):
    result = cf.geometry.distortion([0.0], [-e, e], [0.0], kernel=cf.Gaussian(gamma=1))
    exact_mmd = np.sqrt(np.expm1(-4 * e**2) / 2 - 2 * np.expm1(-(e**2)))
    exact_term = paper.equation_11(exact_mmd, gamma=1, operator_norm=2 * e / np.sqrt(-2 * np.expm1(-4 * e**2)))
    assert (result.uncapped[0], exact_mmd, exact_term) == pytest.approx((left, mmd, term), rel=5e-6)
    assert result.mmd**2 == pytest.approx(exact_mmd**2, abs=1e-12)
    assert result.uncapped[0] - exact_term > 1.2 * e
    assert result.spread_bound == pytest.approx(result.uncapped[0])


def test_corollary_11_misses_a_rare_class_that_moves_away():
    classes = np.repeat([0, 1], [2970, 30])
    source, target = FAR * classes, -FAR * classes
    assert np.sqrt(cf.mmd2(source, target, kernel=UNIT, estimator="biased")) == pytest.approx(0.01 * np.sqrt(2))
    common, rare = cf.geometry.class_distortion(source, target, classes, classes, kernel=UNIT).values()
    assert (common.mmd, rare.mmd) == pytest.approx((0, np.sqrt(2)), abs=1e-5)
    assert min(rare.mmd_interval.lower, rare.distortion_interval.lower) > 0.8


def test_equation_40_lowers_coverage_as_the_shift_grows():
    radii = 0, 0.001, 0.01, 0.05
    literal = [paper.equation_40(0.1, 1000, kl=5, rkhs_norm=1, radius=radius) for radius in radii]
    assert literal == pytest.approx([0.2, 0.220, 0.397, 1.0], abs=5e-4)
    ours = [cf.conformal.calibrate(np.arange(1000), radius=radius, score_norm=1).level for radius in radii]
    assert ours == [0.1, 0.099, 0.09, 0.05]
    with pytest.raises(ValueError, match="kl must be positive"):
        paper.equation_40(0.1, 1000, kl=0, rkhs_norm=1, radius=0)


def test_more_shift_turns_futile_into_warranted():
    risk = cf.CredalSet(np.zeros(500), 0, kernel=UNIT).risk_interval(np.arange(500) % 2, rkhs_norm=1)
    ends = zip(*risk.curve([0, 0.1, 0.2, 1]), strict=True)
    assert [bounds.decide(*pair, 0.3) for pair in ends] == 2 * ["exceeds_tolerance"] + 2 * ["undetermined"]


def test_the_detection_threshold_is_no_radius():
    # Relabelling 1,000 far and 1,000 near rows gives hypergeometric counts.
    counts = np.arange(1001)
    null, chances = two_point_unbiased(counts, 1000 - counts, 1000), hypergeom.pmf(counts, 2000, 1000, 1000)
    threshold = np.sqrt(min(value for value in null if chances[null > value].sum() <= 0.05))
    x = two_points(500, 1000)
    assert cf.CredalSet(x, 0, kernel=UNIT).detection_threshold(x) == pytest.approx(threshold, abs=0.007)

    # Between independent samples at a half each, the critical value is 0.0536. This target lies beyond it.
    i, j, law = two_point_law(0.5, 0.5, 1000)
    statistic = two_point_unbiased(i, j, 1000)
    order = np.argsort(statistic, axis=None)
    critical = statistic.ravel()[order[np.searchsorted(law.ravel()[order].cumsum(), 0.95)]]
    assert np.sqrt(critical) == pytest.approx(0.0536, abs=5e-5)
    law = two_point_law(0.5 - 0.0541 / np.sqrt(8), 0.5 + 0.0541 / np.sqrt(8), 1000)[2]
    assert law[statistic <= critical].sum() == pytest.approx(0.599, abs=2e-3)
    assert law[repaired_upper(i, j, 1000, 0.05) < 0.0541].sum() <= 0.025


def test_the_worst_reweighting_of_raw_errors_finds_only_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    losses = rng.random(300) < 0.1 + 0.4 * bump(x, [1, 0])  # within the ball, the true risk moves by 0.004 at most
    ball = cf.CredalSet(x, 0.01, kernel=UNIT)
    worst, best = (case(losses, tolerance=0.01) for case in (ball.worst_case, ball.best_case))
    assert best.attained < 0.02 < 0.8 < worst.attained
    assert "smooth=True" in worst.warnings[0]
    assert ball.worst_case(losses, smooth=True, tolerance=0.01).risk < losses.mean() + 0.03


def test_the_worst_reweighting_does_not_bound_the_risk_in_the_ball():
    # A twentieth of the mass moves to a new point, where the loss is 1.
    ball = cf.CredalSet(np.zeros(100), 0.05 * np.sqrt(2), kernel=UNIT)
    assert cf.mmd2(np.zeros(100), two_points(5, 100), kernel=UNIT, estimator="biased") == pytest.approx(ball.radius**2)
    assert ball.worst_case(np.zeros(100)).risk < 0.05 < ball.risk_interval(np.zeros(100), rkhs_norm=np.sqrt(0.5)).upper


def test_shifts_of_equal_mmd_move_the_risk_either_way():
    source, centre = (np.zeros(2), 1), np.array([1.0, 0])
    toward, away = (centre, 1), (-centre, 1)
    assert gaussian_mmd(source, toward) ** 2 == gaussian_mmd(source, away) ** 2 == pytest.approx(0.1023455167, abs=1e-9)
    risks = [0.1 + 0.5 * mean_kernel(centre, 0, *law) for law in (away, source, toward)]
    assert risks[1:] == pytest.approx([0.2947001958, 0.35], abs=1e-9)
    x = np.random.default_rng(0).normal(size=(1000, 2))
    ball = cf.CredalSet(x, gaussian_mmd(source, away), kernel=UNIT)
    interval = ball.risk_interval(0.1 + 0.5 * bump(x, centre), rkhs_norm=0.5)
    assert interval.lower < risks[0] < risks[1] < risks[2] < interval.upper
