import signal
import threading

import numpy as np
import pytest

import credal_fast as cf
from tests import oracle


def refit_error(kernel, x, losses, penalty):
    """Leave-one-out by solving the bordered ridge system once for each row."""
    gram, rows, errors = oracle.gram(kernel, x), len(x), []
    for out in range(rows):
        rest = np.delete(np.arange(rows), out)
        system = np.ones((rows, rows))
        system[:-1, :-1], system[-1, -1] = gram[np.ix_(rest, rest)] + penalty * np.eye(rows - 1), 0
        errors.append(np.append(gram[out, rest], 1) @ np.linalg.solve(system, np.append(losses[rest], 0)) - losses[out])
    return np.mean(np.square(errors))


def test_the_scores_are_those_of_refitting(backend):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(45, 2))
    losses = np.sin(x[:, 0]) + 0.2 * rng.normal(size=45)
    choice = cf.cross_validate_bandwidth(x, losses, kernel=cf.Matern(), factors=[2, 0.3], backend=backend)
    x, losses = x[choice.used], losses[choice.used]
    assert choice.sigmas == pytest.approx(np.array([0.3, 2]) * cf.median_bandwidth(x))
    constant = np.mean([(np.delete(losses, row).mean() - losses[row]) ** 2 for row in range(15)])
    for sigma, explained in zip(choice.sigmas, choice.explained, strict=True):
        error = min(refit_error(cf.Matern(sigma), x, losses, penalty) for penalty in np.logspace(-3, 4, 29))
        assert explained == pytest.approx(1 - error / constant, abs=1e-8)
    assert choice.kernel == cf.Matern(choice.sigmas[np.argmax(choice.explained)])


def test_a_rougher_loss_gets_a_smaller_bandwidth():
    rng = np.random.default_rng(1)
    x, noise = rng.uniform(0, 10, 600), 0.1 * rng.normal(size=600)
    rough, smooth = (cf.cross_validate_bandwidth(x, np.sin(rate * x) + noise).kernel.sigma for rate in (4, 0.3))
    assert rough < 1 < 2.5 < smooth


def test_duplicated_rows_do_not_reward_a_tiny_bandwidth():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(100, 5))
    losses = np.tanh(x[:, 0]) + rng.normal(size=100)
    once = cf.cross_validate_bandwidth(x, losses, rows=100)
    twice = cf.cross_validate_bandwidth(np.vstack([x, x]), np.tile(losses, 2), rows=200)
    assert twice.explained == pytest.approx(once.explained)


@pytest.mark.parametrize("standardize", [False, True])
def test_the_kept_rows_have_no_say(standardize):
    x = np.random.default_rng(2).normal(size=(90, 2)) * [1, 3]
    losses = np.tanh(x[:, 0])
    choice = cf.cross_validate_bandwidth(x, losses, standardize=standardize)
    assert sorted([*choice.used, *choice.kept]) == list(range(90))
    assert (choice.kernel.scale is not None) == standardize
    x[choice.kept], losses[choice.kept] = 50.0, -9.0
    again = cf.cross_validate_bandwidth(x, losses, standardize=standardize)
    assert (again.kernel, again.explained) == (choice.kernel, choice.explained)


@pytest.mark.parametrize("losses", [np.zeros(40), np.arange(40) % 2])
def test_unpredictable_losses_get_the_median_and_a_warning(losses):
    x = np.arange(40) // 2  # each point has both losses
    with pytest.warns(cf.CredalWarning, match="using the median"):
        assert cf.cross_validate_bandwidth(x, losses, rows=40).kernel == cf.Gaussian().fit(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": cf.Gaussian(1.0)}, "left to choose"),
        ({"kernel": cf.Mixture([cf.Gaussian()])}, "left to choose"),
        ({"factors": []}, "factors"),
        ({"factors": [1, 0]}, "factors"),
        ({"rows": 31}, "source has 30 rows"),
        ({"rows": 5}, "at least 10"),
        ({"rows": 5000}, "at most 4000"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        cf.cross_validate_bandwidth(np.arange(30), np.arange(30), **options)


def test_an_interrupt_does_not_wait_for_a_large_decomposition(monkeypatch):
    released, ended = threading.Event(), threading.Event()

    def endless(_):
        signal.raise_signal(signal.SIGINT)
        released.wait(60)
        ended.set()

    monkeypatch.setattr(np.linalg, "eigh", endless)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    x = np.linspace(0, 10, 1100)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            cf.cross_validate_bandwidth(x, x > 5, rows=1100)
        assert "endless" not in [entry.name for entry in caught.traceback]
        assert not ended.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, previous)
