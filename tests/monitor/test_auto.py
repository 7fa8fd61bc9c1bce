"""The default method: its level, its hearing, and autocorrelated rows."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._call import Call
from credal_fast._monitor import guessing, looks, scan
from tests.monitor.naive import autoregressive

pytestmark = pytest.mark.filterwarnings("ignore:the stream is autocorrelated")

KINDS = [lambda rng, rows: rng.normal(size=(rows, 2)) ** 3, lambda rng, rows: 1.0 * (rng.random((rows, 2)) < 0.2)]


def normal(rng, rows, offset=0.0):
    return rng.normal(offset, 1, (rows, 4)).astype(np.float32)


def delay(monitor, stream):
    monitor, before = copy.deepcopy(monitor), 0 if monitor.latest is None else monitor.latest.rows
    row = monitor.update(stream).alarm_row
    return np.inf if row is None else row + 1 - before


@pytest.mark.parametrize("run_length", [None, 10**6])
@pytest.mark.parametrize("rows", [50, 3000])
def test_the_levels_of_the_looks_add_up(rows, run_length):
    setup = cf.Monitor(normal(np.random.default_rng(0), rows), run_length=run_length)._setup
    used = np.arange(32, 200_000, 32)
    spent = np.cumsum([sum(scan.levels_at(now, setup).values()) for now in used.tolist()])
    allowed = 0.05 if run_length is None else used / run_length
    assert (spent <= allowed * (1 + 1e-12)).all()
    assert spent[-1] > 0.7 * np.max(allowed)


def test_over_all_orders_the_guessers_keep_their_level():
    points = np.array([0, 0.1, 0.1, 0.2, 3, 3.5, 3.6])
    pairs = np.exp(-(np.subtract.outer(points, points) ** 2)) - np.eye(7)
    orders = [[*first, *sorted(set(range(7)) - set(first))] for first in itertools.permutations(range(7), 4)]
    wealth = np.exp([guessing._best_wealth(pairs[np.ix_(order, order)], 4) for order in orders])
    assert all((wealth >= value).mean() <= 1 / value * (1 + 1e-9) for value in wealth)
    assert wealth.max() > 8


@pytest.mark.parametrize(("draw", "rows"), list(zip(KINDS, [32, 96], strict=True)))
def test_the_level_of_one_look(draw, rows):
    """A true level of 5% passes with a chance of 97%, and one of 10% with 0.3%."""
    rng, rejected = np.random.default_rng(0), 0
    monitor = cf.Monitor(draw(rng, 40), kernel=cf.Gaussian(1.0))
    job = Call({"rows": monitor._setup.reference}, "auto", 1, None, False).job
    for used in range(600):
        setup = monitor._setup._replace(reference=draw(rng, 40))
        rejected += looks.surplus(used, draw(rng, rows), 0.05, setup, job) >= 0
    assert 0 < rejected <= 40


@pytest.mark.parametrize(
    ("rows", "options"), [(64, {"run_length": 20 * 64}), pytest.param(4096, {}, marks=pytest.mark.slow)]
)
def test_false_alarms(rows, options):
    """The bound is 5%. At a true level of 10%, there would be this few with a chance of 0.1%."""
    alarms = 0
    for seed in range(300):
        rng, draw = np.random.default_rng(seed), KINDS[seed % 2]
        alarms += cf.Monitor(draw(rng, 60), kernel=cf.Gaussian(1.0), **options).update(draw(rng, rows)).alarm
    assert alarms <= 15


def test_it_keeps_its_hearing_for_large_and_small_shifts():
    rng = np.random.default_rng(0)
    young = cf.Monitor(normal(rng, 2000))
    old = copy.deepcopy(young)
    assert not old.update(normal(rng, 100_000)).alarm
    for offset, rows in [(5, 32), (0.5, 300), (0.13, 2500)]:  # the last is an MMD of 0.07
        streams = [normal(rng, rows, offset) for _ in range(3)]
        early, late = (np.median([delay(monitor, stream) for stream in streams]) for monitor in (young, old))
        assert late <= 5 * early < np.inf
    assert old.update(np.vstack([normal(rng, 7), normal(rng, 40, 5), normal(rng, 200)])).alarm


def test_a_tolerance_holds_and_larger_shifts_are_found():
    rng = np.random.default_rng(0)
    monitor = cf.Monitor(normal(rng, 2000), tolerance=0.3)
    assert not monitor.update(normal(rng, 3000, 0.5)).alarm  # an MMD of 0.27
    assert monitor.update(normal(rng, 1000, 1.2)).alarm


@pytest.mark.parametrize("runs", [3, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("memory", "reference_memory"), [(0.9, 0.9), (0.99, 0)])
def test_autocorrelation_alone_is_seldom_drift(memory, reference_memory, runs):
    alarms = dict.fromkeys(("auto", "betting"), 0)
    for rng in map(np.random.default_rng, range(runs)):
        reference, stream = autoregressive(rng, 1000, 3, reference_memory), autoregressive(rng, 1500, 3, memory)
        for method in alarms:
            alarms[method] += cf.Monitor(reference, method=method).update(stream).alarm
    assert alarms["auto"] <= 0.05 * runs < runs / 2 < alarms["betting"]


def test_a_step_a_stuck_feed_and_remote_rows_alarm_among_autocorrelated_rows():
    rng = np.random.default_rng(0)
    reference, quiet, later = np.split(autoregressive(rng, 4000, 3, 0.9), [2000, 3000])
    monitor = cf.Monitor(reference)
    fresh = monitor.detectable_shift
    assert not monitor.update(quiet).alarm
    assert monitor.detectable_shift > 3 * fresh
    assert delay(monitor, later + 1.5) < 600
    assert delay(monitor, np.zeros((100, 3))) < 100  # the most typical row of all
    assert delay(monitor, quiet[-1] + rng.normal(0, 0.001, (100, 3))) < 100
    assert delay(monitor, later[:200] * [0, 1, 1]) < 200
    assert delay(monitor, later[:100] + 6) < 100


def test_the_allowance_survives_any_batches_and_saving():
    rng = np.random.default_rng(1)
    reference, stream = np.split(autoregressive(rng, 2000, 3, 0.9), [800])
    stream[600:] += 2
    whole, monitor = cf.Monitor(reference).update(stream), cf.Monitor(reference)
    for batch in np.split(stream, [1, 31, 32, 33, 300, 601, 650]):
        monitor = pickle.loads(pickle.dumps(monitor))
        monitor.update(batch)
    assert whole.alarm_row > 600
    assert monitor.latest.to_dict() == pytest.approx(whole.to_dict(), abs=1e-6)


@pytest.mark.parametrize("key", [lambda rows: rows[:, 0], lambda rows: rows[:, 0].round()])
def test_a_sorted_reference_is_no_time_series(key):
    rng = np.random.default_rng(0)
    reference, stream = normal(rng, 2000), normal(rng, 400, [0.6, 0, 0, 0])
    assert cf.Monitor(reference[np.argsort(key(reference), kind="stable")]).update(stream).alarm


def test_a_narrower_distribution_is_not_taken_for_autocorrelation():
    rng = np.random.default_rng(0)
    assert cf.Monitor(normal(rng, 1000)).update(0.5 * normal(rng, 200)).alarm


def test_a_constant_reference_notices_any_other_value():
    assert cf.Monitor(np.zeros(300), kernel=cf.Gaussian(1.0)).update(np.full(64, 0.5)).alarm


def test_a_reference_of_two_slow_cycles_is_a_time_series():
    rng = np.random.default_rng(0)
    rows = normal(rng, 2600)
    rows[:, 0] = np.arange(2600) % 800 / 230  # the time of day
    monitor = cf.Monitor(rows[:1600])
    assert not monitor.update(rows[1600:2200]).alarm
    assert delay(monitor, rows[2200:] + np.float32([0, 2, 0, 0])) < 400
