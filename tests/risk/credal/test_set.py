import pickle

import numpy as np
import pandas as pd
import pytest
import torch

import credal_fast as cf
from tests.bounds.paper.models import FAR, UNIT, draw_two_points, two_points

INSIDE, OUTSIDE, CANNOT_TELL = cf.Membership.INSIDE, cf.Membership.OUTSIDE, cf.Membership.CANNOT_TELL


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 3)), rng.normal(0.5, size=(200, 3)), 1.0 * (rng.random(300) < 0.1)


@pytest.mark.parametrize("bound", ["hoeffding", "bernstein"])
def test_membership_changes_at_the_ends_of_the_interval(backend, bound):
    x, y = two_points(100, 1000), two_points(400, 800)
    ends = cf.mmd_interval(x, y, kernel=UNIT, bound=bound, delta=0.1, backend=backend)
    radii = ends.lower - 1e-9, ends.lower, ends.upper - 1e-9, ends.upper
    balls = [cf.CredalSet(x, radius, kernel=UNIT, backend=backend) for radius in radii]
    assert [ball.membership(y, bound=bound, delta=0.1) for ball in balls] == [OUTSIDE, CANNOT_TELL, CANNOT_TELL, INSIDE]


@pytest.mark.parametrize("member", list(cf.Membership))
def test_membership_is_no_boolean(member):
    with pytest.raises(TypeError, match="three values"):
        bool(member)
    assert pickle.loads(pickle.dumps(member)) is member


def test_targets_on_the_boundary_are_rarely_misjudged_and_distant_ones_are_found():
    rng, distance = np.random.default_rng(1), 0.3 * np.sqrt(2)

    def share(radius, verdict):
        pairs = ((draw_two_points(rng, 0.35, 150), draw_two_points(rng, 0.65, 150)) for _ in range(150))
        return np.mean([cf.CredalSet(x, radius, kernel=UNIT).membership(y, delta=0.2) is verdict for x, y in pairs])

    assert share(distance - 1e-6, INSIDE) <= 0.1  # comparing the estimate with the radius would give a half
    assert share(distance, OUTSIDE) <= 0.1
    assert share(distance + 0.35, INSIDE) > 0.9
    assert share(0.05, OUTSIDE) > 0.9


@pytest.mark.parametrize("kernel", [None, UNIT, cf.Laplacian()])
def test_a_radius_from_a_target_is_the_upper_end_of_its_interval(samples, kernel):
    x, y, _ = samples
    ball = cf.CredalSet.from_target(x, y, kernel=kernel, delta=0.1, seed=3)
    ends = cf.mmd_interval(x, y, kernel=kernel, delta=0.1, seed=3)
    assert (ball.radius, ball.kernel, ball.radius_delta) == (ends.upper, ends.kernel, 0.05)
    assert ball.membership(y, delta=0.1) is INSIDE
    assert ball.membership(y, delta=0.0999) is CANNOT_TELL


@pytest.mark.parametrize(
    ("losses", "kl", "source"),
    [
        (np.arange(1000) < 100, None, (0.0821053344, 0.1202879365)),
        (np.full(1000, 0.1), None, (0.0762036729, 0.1277201471)),
        (np.full(1000, 0.1), 5, (0.0597240687, 0.1531096282)),
    ],
)
def test_a_given_radius_spends_all_of_delta_on_the_source(losses, kl, source):
    risk = cf.CredalSet(np.zeros(1000), 0.01, kernel=UNIT).risk_interval(losses, rkhs_norm=2, kl=kl, slack=0.005)
    assert (risk.lower, risk.upper) == pytest.approx((source[0] - 0.025, source[1] + 0.025), abs=1e-9)
    assert risk.width == pytest.approx(source[1] - source[0] + 0.05, abs=1e-9)
    assert (risk.status, risk.warnings) == ("conditional", ())
    lower, upper = risk.curve([0, 0.01, 5])
    assert lower == pytest.approx([source[0] - 0.005, risk.lower, 0], abs=1e-9)
    assert upper == pytest.approx([source[1] + 0.005, risk.upper, 1], abs=1e-9)


@pytest.mark.parametrize("kl", [None, 3.0])
def test_a_radius_from_a_target_gives_the_ball_certificate(samples, kl):
    x, y, losses = samples
    risk = cf.CredalSet.from_target(x, y, kernel=UNIT).risk_interval(losses, rkhs_norm=0.1, kl=kl)
    certificate = cf.certify(x, y, losses, kernel=UNIT, rkhs_norm=0.1, kl=kl, method="ball")
    assert (risk.lower, risk.upper) == pytest.approx((certificate.lower, certificate.upper), abs=1e-12)


def test_the_risk_follows_the_units_of_the_loss(samples):
    x, _, losses = samples
    ball = cf.CredalSet(x, 0.02, kernel=UNIT)
    for norm, scaled_norm in ((1.5, 15), (None, None)):
        unit = ball.risk_interval(losses, rkhs_norm=norm, slack=0.01)
        scaled = ball.risk_interval(10 * losses - 3, rkhs_norm=scaled_norm, slack=0.1, loss_range=(-3, 7))
        assert (scaled.lower, scaled.upper) == pytest.approx((10 * unit.lower - 3, 10 * unit.upper - 3))


def test_the_interval_holds_both_extremes_of_the_ball():
    # The expected loss is 0.2 at one point and 0.6 at the other, which has norm 0.4 / sqrt(2) up to a constant. Moving
    # the far point's share by 0.25 uses up the radius and attains the shift term.
    rng, misses, misses_without_sampling = np.random.default_rng(2), 0, 0
    for _ in range(200):
        x = draw_two_points(rng, 0.5, 60)
        losses = rng.random(60) < 0.2 + 0.4 * x / FAR
        risk = cf.CredalSet(x, 0.25 * np.sqrt(2), kernel=UNIT).risk_interval(losses, rkhs_norm=0.4 / 2**0.5, delta=0.2)
        misses += risk.lower > 0.3 or risk.upper < 0.5
        misses_without_sampling += abs(risk.source_risk - 0.4) > 1e-9
    assert 10 < misses <= 40 < misses_without_sampling


def test_a_fitted_norm_claims_no_level_even_when_passed_back(samples):
    x, y, losses = samples
    ball = cf.CredalSet.from_target(x, y)
    risk = ball.risk_interval(losses)
    assert risk.rkhs_norm >= 1
    assert risk.status == ball.risk_interval(losses, rkhs_norm=risk.rkhs_norm).status == "estimated"
    assert "no confidence level" in str(risk)
    assert "95" not in str(risk).splitlines()[1]
    with pytest.raises(ValueError, match="automatic bandwidth"):
        ball.risk_interval(losses, rkhs_norm=1.0)


def test_warnings_name_a_refuted_norm_a_blind_fit_and_a_vacuous_end():
    x = two_points(200, 400)
    ball = cf.CredalSet(x, 0.1, kernel=UNIT)
    refuted, sound = (ball.risk_interval(x / FAR, rkhs_norm=norm) for norm in (0.1, 0.71))
    assert "refute" in refuted.warnings[0]
    assert sound.warnings == ()
    assert (refuted.norm_refuted, sound.norm_refuted) == (True, False)
    assert ("Holds at" in str(refuted), "Holds at" in str(sound)) == (False, True)
    assert "says nothing" in ball.risk_interval(x / FAR, rkhs_norm=9).warnings[0]
    assert "only a guess" in ball.risk_interval(np.arange(400) % 2).warnings[0]


def test_the_set_keeps_its_own_rows_and_survives_pickling(samples):
    x, y, losses = samples
    ball = cf.CredalSet.from_target(x, y)
    before = ball.detection_threshold(y, permutations=19), ball.risk_interval(losses)
    x += 5
    for same in (ball, pickle.loads(pickle.dumps(ball))):
        assert (same.detection_threshold(y, permutations=19), same.risk_interval(losses)) == before
    with pytest.raises(ValueError, match="newer"):
        ball.__setstate__({**ball.__getstate__(), "format": 99})


def test_frames_are_matched_by_name_and_tensors_are_taken(samples):
    x, _, losses = samples
    frame = pd.DataFrame(x + np.array([0, 9, 0]), columns=list("abc"))
    ball = cf.CredalSet(frame, 0.2, kernel=cf.Gaussian(1.0, columns=["a", "b"]))
    assert ball.membership(frame[["b", "c", "a"]]) is INSIDE
    narrow = cf.CredalSet(torch.tensor(x).float(), 0.2, kernel=UNIT)
    assert narrow.membership(x) is narrow.membership(torch.tensor(x).float()) is INSIDE
    assert narrow.risk_interval(torch.tensor(losses), rkhs_norm=1).source_risk == pytest.approx(losses.mean())


@pytest.mark.parametrize("method", ["membership", "detection_threshold", "risk_interval", "worst_case", "best_case"])
def test_each_method_takes_the_common_arguments(samples, backend, method):
    x, y, _ = samples
    argument, seen = y if method in ("membership", "detection_threshold") else np.tanh(x[:, 0]) ** 2, []
    compute = getattr(cf.CredalSet(x, 0.1, kernel=UNIT), method)
    compute(argument, backend=backend, threads=1, precision="float32", progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1
    with pytest.raises(ValueError, match="backend"):
        compute(argument, backend="none")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, ball: cf.CredalSet(x, -0.1, kernel=UNIT), "radius"),
        (lambda x, ball: cf.CredalSet(x, np.nan, kernel=UNIT), "radius"),
        (lambda x, ball: cf.CredalSet(x, 0.1, kernel=cf.Gaussian()), "bandwidth"),
        (lambda x, ball: cf.CredalSet(x, 0.1, kernel=cf.Energy()), "unbounded"),
        (lambda x, ball: cf.CredalSet.from_target(x, x + np.nan), "target"),
        (lambda x, ball: ball.membership(x[:, :2]), "columns"),
        (lambda x, ball: ball.membership(x, bound="normal"), "bound"),
        (lambda x, ball: ball.risk_interval(np.full(300, 1.5)), "loss_range"),
        (lambda x, ball: ball.risk_interval(np.zeros(299)), "losses"),
        (lambda x, ball: ball.risk_interval(np.zeros(300), delta=0.025), "delta must exceed"),
        (lambda x, ball: ball.risk_interval(np.zeros(300)).curve([0.1, -1]), "radii"),
        (lambda x, ball: ball.detection_threshold(x, permutations=18), "at least 19"),
        (lambda x, ball: ball.detection_threshold(x[:1]), "at least 2 rows"),
        (lambda x, ball: ball.worst_case(np.full(300, np.nan)), "losses"),
        (lambda x, ball: ball.worst_case(1e308 * np.sign(x[:, 0])), "overflows"),
        (lambda x, ball: ball.best_case(x[:, 0], tolerance=0), "tolerance"),
    ],
)
def test_bad_input_is_named(samples, call, message):
    x, y, _ = samples
    with pytest.raises(ValueError, match=message):
        call(x, cf.CredalSet.from_target(x, y, kernel=UNIT))
