"""Ridge regression, the fitted norm, and the warnings of `certify`."""

import copy
import pickle
import threading

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._fits.ridge import FIT_ROWS, Ridge
from tests import oracle
from tests.risk.worlds import BUMP_NORM, KERNEL, bump, two_points


def warned(result, words):
    return any(words in warning for warning in result.warnings)


def test_ridge_reference_values():
    fit = Ridge(oracle.gram(KERNEL, [0, 1, 2])).fit(np.array([0.0, 1, 1]), 1.0)
    assert (fit.intercept, fit.norm) == pytest.approx((0.6243220667, 0.3874475560), abs=1e-9)


def test_leave_one_out_residuals_match_refits():
    x, _, losses = bump(25)
    gram, expected = oracle.gram(KERNEL, x), []
    for row in range(25):
        rest = np.arange(25) != row
        system = np.block([[gram[rest][:, rest] + 0.3 * np.eye(24), np.ones((24, 1))], [np.ones(24), 0]])
        expected.append(losses[row] - np.append(gram[row, rest], 1) @ np.linalg.solve(system, [*losses[rest], 0]))
    np.testing.assert_allclose(Ridge(gram).fit(losses, 0.3).residuals, expected, atol=1e-10)


@pytest.mark.parametrize("method", ["ball", "reweighted"])
def test_the_fit_finds_a_known_norm(method):
    x, y, _ = bump()
    centres, coefficients = [[0.2, 0], [-0.2, 0]], np.array([1.9, -1.9])
    grid = np.array([[a, b] for a in (-2, 2) for b in (-2, 2)])
    centres, coefficients = np.vstack([grid + centre for centre in centres]), np.repeat(coefficients, 4)
    losses = 0.5 + oracle.gram(KERNEL, 2 * x, centres) @ coefficients
    result = cf.certify(2 * x, 2 * y, losses, kernel=KERNEL, method=method)
    truth = np.sqrt(coefficients @ oracle.gram(KERNEL, centres) @ coefficients)
    assert truth > 1.4
    assert result.rkhs_norm == pytest.approx(truth, rel=0.02)
    assert result.rkhs_norm_range[0] <= result.rkhs_norm <= result.rkhs_norm_range[1]


@pytest.mark.parametrize("method", ["ball", "reweighted"])
@pytest.mark.parametrize("kind", ["noise", "constant", "zero"])
def test_a_fit_that_explains_nothing_keeps_the_shift_term(method, kind):
    x, y, losses = bump(shift=3)
    losses = {"noise": np.random.default_rng(0).permutation(losses), "constant": np.full(400, 0.3), "zero": 0 * losses}
    result = cf.certify(x, y, losses[kind], method=method)
    assert warned(result, "explains nothing")
    assert result.terms["shift"] >= result.radius > 0.05


def test_an_ordinary_case_has_no_warning():
    assert cf.certify(*bump(800, 0.5)).warnings == ()
    assert cf.certify(*bump(800, 0.5), method="ball", kernel=KERNEL, rkhs_norm=BUMP_NORM).warnings == ()


@pytest.mark.parametrize(
    "carry",
    [lambda r: r.rkhs_norm, lambda r: pickle.loads(pickle.dumps(r)).rkhs_norm, lambda r: copy.deepcopy(r.rkhs_norm)],
)
def test_a_fitted_norm_that_is_passed_back_stays_estimated(carry):
    data = bump(200)
    first = cf.certify(*data)
    again = cf.certify(*data, kernel=first.kernel, rkhs_norm=carry(first))
    assert (again.status, again.lower, again.upper) == ("estimated", first.lower, first.upper)


def test_only_float_drops_the_mark():
    data = bump(200)
    first = cf.certify(*data)
    norm = first.rkhs_norm
    for derived in (2 * norm, norm * np.float64(2), norm + 1, norm / 2, round(norm, 2), first.rkhs_norm_range[1]):
        assert cf.certify(*data, kernel=first.kernel, rkhs_norm=derived).status == "estimated"
    assert cf.certify(*data, kernel=first.kernel, rkhs_norm=float(norm)).status == "conditional"


def test_a_norm_is_refuted_only_when_it_is_too_small():
    rng, truth = np.random.default_rng(0), 0.5**0.5
    for _ in range(5):
        data = two_points(rng, 300, 0.5, 0.5)
        for norm, refuted in ((0.6 * truth, True), (truth, False)):
            result = cf.certify(*data, kernel=KERNEL, rkhs_norm=norm)
            assert result.to_dict()["norm_refuted"] is result.norm_refuted is warned(result, "refute") is refuted
            assert ("holds with probability" in str(result)) is not refuted
    assert not cf.certify(*data, kernel=KERNEL, rkhs_norm=0.6 * truth, slack=0.4).norm_refuted
    assert not cf.certify(*data, kernel=KERNEL, rkhs_norm=0, kl=1).norm_refuted


@pytest.mark.parametrize("method", ["ball", "reweighted"])
def test_disjoint_samples_are_flagged_with_the_cause(method):
    result = cf.certify(*bump(shift=20), method=method, max_risk=0.5)
    assert (result.vacuous, result.upper, result.decision) == (True, 1, "undetermined")
    assert warned(result, "little overlap")
    assert warned(result, "largest part is the shift term")


def test_a_blind_spot_raises_the_norm():
    """Errors lie in 12 small clusters among 100, and the target is those 12."""
    rng = np.random.default_rng(0)
    centres, source, target = rng.normal(size=(100, 3)), rng.integers(100, size=1000), rng.integers(12, size=500)
    x, y = (centres[which] + rng.normal(0, 0.02, (len(which), 3)) for which in (source, target))
    result = cf.certify(x, y, rng.random(1000) < np.where(source < 12, 0.7, 0.05))
    assert warned(result, "blind spot")
    assert result.upper - result.terms["shift"] < 0.7 <= result.upper


def test_labels_that_contradict_the_features_are_flagged():
    x, y, losses = bump()
    assert warned(cf.certify(x, y, losses, target_losses=np.where(np.arange(400) < 40, 1, np.nan)), "contradict")
    unlabelled = cf.certify(x, y, losses, target_losses=np.full(400, np.nan))
    assert unlabelled.status == "estimated"
    assert warned(unlabelled, "nothing was audited")


def test_a_posteriors_norm_is_that_of_its_mean_loss():
    x, y, _ = bump()
    draws = (np.sin(3 * x[:, 0]) + np.linspace(-0.5, 0.5, 8)[:, None]) > 0
    sampled, exact = (cf.certify(x, y, losses, kl=1) for losses in (draws, draws.mean(axis=0)))
    assert sampled.rkhs_norm == pytest.approx(exact.rkhs_norm)
    assert sampled.rkhs_norm > 1
    assert sampled.terms["source_sampling"] > exact.terms["source_sampling"]


def test_a_default_fit_leaves_the_calling_thread_free_for_ctrl_c(monkeypatch):
    threads, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda gram: threads.append(threading.current_thread()) or eigh(gram))
    Ridge(np.eye(FIT_ROWS))
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()
