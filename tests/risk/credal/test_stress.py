import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import credal_fast as cf
from credal_fast._risk.credal import stress
from credal_fast._risk.credal.ball_solver import maximise
from tests import oracle
from tests.bounds.paper.models import FAR, UNIT, bump


def distance(x, weights, kernel=UNIT):
    move = weights - 1 / len(weights)
    return np.sqrt(max(move @ oracle.gram(kernel, x) @ move, 0))


def by_slsqp(x, losses, radius):
    gram, uniform = oracle.gram(UNIT, x), np.full(len(x), 1 / len(x))
    constraints = [
        {"type": "eq", "fun": lambda w: w.sum() - 1},
        {"type": "ineq", "fun": lambda w: 1 - (w - uniform) @ gram @ (w - uniform) / radius**2},
    ]
    limits = {"maxiter": 500, "ftol": 1e-9}
    found = minimize(lambda w: -losses @ w, uniform, bounds=[(0, 1)] * len(x), constraints=constraints, options=limits)
    assert found.success
    return -found.fun


def test_rows_far_apart_have_a_closed_form(backend):
    ball = cf.CredalSet(FAR * np.arange(4), 0.1, kernel=UNIT, backend=backend)
    worst, best = (case([0, 0, 1, 1], tolerance=1e-9) for case in (ball.worst_case, ball.best_case))
    assert worst.attained <= 0.6 <= worst.risk < 0.6 + 1e-9
    assert 0.4 - 1e-9 < best.risk <= 0.4 <= best.attained
    assert best.weights == pytest.approx([0.3, 0.3, 0.2, 0.2], abs=1e-4)


@pytest.mark.parametrize("radius", [0.02, 0.1, 0.4])
@pytest.mark.parametrize("noisy", [False, True])
def test_the_bracket_holds_the_optimum_of_another_solver(radius, noisy):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 3))
    losses = 1.0 * (rng.random(25) < 0.3) if noisy else 3 + 5 * bump(x, [1, 0, 0])
    ball = cf.CredalSet(x, radius, kernel=UNIT)
    for sign, result in ((1, ball.worst_case(losses)), (-1, ball.best_case(losses))):
        assert result.converged
        assert result.gap <= 1e-4 * np.ptp(losses)
        assert sign * result.attained - 1e-7 <= by_slsqp(x, sign * losses, radius) <= sign * result.risk + 1e-7


@given(st.integers(0, 99), st.integers(1, 30), st.floats(1e-6, 2), st.integers(1, 40), st.sampled_from(["f4", "f8"]))
def test_stopping_anywhere_gives_feasible_weights_and_a_valid_end(seed, rows, radius, iterations, dtype):
    rng = np.random.default_rng(seed)
    x, losses = rng.normal(size=(rows, 2)).round(seed % 3).astype(dtype), rng.normal(size=rows)
    ball = cf.CredalSet(x, radius, kernel=UNIT)
    early, late = ball.worst_case(losses, max_iterations=iterations), ball.worst_case(losses, max_iterations=300)
    assert early.iterations <= iterations
    assert early.converged != any("still open" in text for text in early.warnings)
    for result in (early, late):
        assert result.weights.min() >= 0
        assert result.weights.sum() == pytest.approx(1, abs=1e-12)
        assert distance(x, result.weights) <= radius
        assert result.attained == pytest.approx(losses @ result.weights, abs=1e-12)
    assert early.risk >= late.attained - 1e-12


@pytest.mark.parametrize("sign", [1, -1])
def test_the_bracket_survives_the_worst_rounding_of_the_kernel(sign):
    # Every entry is off by the whole allowance, in the direction that most changes the optimum's distance.
    losses, error = np.array([0.0, 0, 1, 1]), 1e-3
    rounded = np.eye(4) + sign * error * np.outer(2 * losses - 1, 2 * losses - 1)

    def holds(allowance):
        found = maximise(losses, rounded.dot, 0.1, kernel_error=allowance, tolerance=1e-7, max_products=500)
        return found.lower <= 0.6 + 1e-12 and found.upper >= 0.6 - 1e-12

    assert holds(error)
    assert not holds(0.0)


def test_smooth_losses_stay_within_their_norm_times_the_radius():
    x = np.random.default_rng(1).normal(size=(150, 4))
    losses = 0.1 + 0.5 * bump(x, x[0])
    worst = cf.CredalSet(x, 0.05, kernel=UNIT).worst_case(losses)
    # Moving mass toward the bump's centre alone comes close to the limit.
    centre = np.eye(150)[0]
    simple = losses.mean() + 0.05 / distance(x, centre) * (losses[0] - losses.mean())
    assert simple < worst.attained <= worst.risk <= losses.mean() + 0.5 * 0.05
    assert worst.weights.argmax() == 0


def test_radius_zero_moves_mass_only_between_rows_that_the_kernel_confuses():
    x, losses = np.array([[0.0, 1], [-0.0, 2], [1, 3], [2, 4]]), [0, 1, 0.5, 0.25]
    assert cf.CredalSet(x, 0, kernel=UNIT).worst_case(losses).risk == pytest.approx(np.mean(losses))
    first_column = cf.CredalSet(x, 0, kernel=cf.Gaussian(1.0, columns=[0]))
    assert first_column.worst_case(losses).weights.tolist() == [0, 0.5, 0.25, 0.25]
    assert first_column.best_case(losses).risk == pytest.approx(0.75 / 4)


def test_radius_zero_under_an_additive_kernel_fixes_only_the_margins():
    additive = cf.Mixture([cf.Gaussian(1.0, columns=[0]), cf.Gaussian(1.0, columns=[1])])
    ball = cf.CredalSet([[0, 0], [0, 1], [1, 0], [1, 1]], 0, kernel=additive)
    assert ball.worst_case([0, 1, 1, 0], max_iterations=50).risk == 1


def test_constant_losses_and_a_ball_that_holds_everything():
    x = np.arange(5.0)
    assert cf.CredalSet(x, 0.1, kernel=UNIT).worst_case(np.full(5, 0.3), smooth=True).risk == 0.3
    worst = cf.CredalSet(x, 1e300, kernel=UNIT).worst_case([1, 2, 7, 3, 4])
    assert (worst.risk, worst.attained) == pytest.approx((7, 7), abs=1e-3)


def test_streamed_products_agree_with_the_stored_matrix(backend, monkeypatch):
    x = np.random.default_rng(2).normal(size=(60, 3))
    ball = cf.CredalSet(x, 0.1, kernel=UNIT, backend=backend)
    stored = ball.worst_case(x[:, 0])
    monkeypatch.setattr(stress, "_STORED_ROWS", 0)
    streamed = ball.worst_case(x[:, 0])
    assert streamed.converged
    assert max(stored.attained, streamed.attained) <= min(stored.risk, streamed.risk)
