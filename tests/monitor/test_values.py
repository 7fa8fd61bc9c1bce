import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import credal_fast as cf
from tests import oracle
from tests.backends.process import run
from tests.monitor import naive

KERNEL = cf.Gaussian(1.5)
RNG = np.random.default_rng(0)
REFERENCE = RNG.normal(size=(300, 3))
STREAM = np.vstack([RNG.normal(size=(350, 3)), RNG.normal(1.5, 1, size=(250, 3))])
LOSSES = (RNG.random(300) < 0.1).astype(float)


def monitor(**options):
    return cf.Monitor(REFERENCE, **{"kernel": KERNEL, **options})


@pytest.mark.parametrize("run_length", [None, 1000])
@pytest.mark.parametrize("window", [1, 7, 50, 256, 400, 1000])
def test_evidence_and_alarm_row_match_the_naive_monitor(window, run_length):
    path = naive.log_evidence(KERNEL, REFERENCE, STREAM, window, 0.1, 0.02, run_length is not None)
    crossed = np.flatnonzero(path >= math.log(run_length or 2 / 0.1))
    watcher = monitor(method="betting", window=window, run_length=run_length, alpha=0.1, tolerance=0.02)
    for batch in np.split(STREAM, [1, 2, 5, 300, 301, 590]):
        result = watcher.update(batch)
        assert result.log_evidence == pytest.approx(path[result.rows - 1], abs=1e-6)
        latest = STREAM[: result.rows][-window:]
        assert result.window_rows == len(latest)
        assert result.mmd**2 == pytest.approx(oracle.mmd2(KERNEL, REFERENCE, latest, "biased"), abs=1e-12)
    assert result.alarm_row == (crossed[0] if len(crossed) else None)
    assert result.alarm or window != 50


@pytest.mark.parametrize(("dtype", "loss"), [("float32", 0.5), ("float64", 1e-6)])
def test_rounding_never_adds_evidence(backend, dtype, loss):
    reference, stream = (REFERENCE + 1000).astype(dtype), (STREAM[250:450] + 1000).astype(dtype)
    kernel = cf.Mixture([KERNEL, cf.Laplacian(3.0, columns=[0, 2])])
    path = naive.log_evidence(kernel, reference, stream, 40)
    watcher = cf.Monitor(reference, method="betting", kernel=kernel, window=40, backend=backend)
    ours = np.array([watcher.update(batch).log_evidence for batch in np.split(stream, 8)])
    assert (ours < path[24::25]).all()
    assert (ours > path[24::25] - loss).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_window_equal_to_the_reference_gives_no_witness(dtype):
    """The witness's norm is then 0, and its computed norm is rounding noise."""
    rows = np.tile(np.array([[0.1], [0.7]], dtype), (2000, 1))
    watcher = cf.Monitor(rows[:1000], method="betting", kernel=cf.Gaussian(1.0), window=50)
    with pytest.warns(cf.CredalWarning, match="autocorrelated"):
        result = watcher.update(rows)
    assert result.log_evidence < 0
    for method in ("auto", "betting"):
        assert not cf.Monitor(np.ones(500, dtype), method=method, kernel=KERNEL).update(np.ones(600, dtype)).alarm


@given(st.lists(st.integers(1, 599), unique=True, max_size=8), st.sampled_from([1, 2, 7]), st.sampled_from([None, 500]))
def test_batches_do_not_matter(cuts, thin, run_length):
    whole, cut = (monitor(method="betting", thin=thin, run_length=run_length, window=30) for _ in range(2))
    whole.update(STREAM)
    for batch in np.split(STREAM, sorted(cuts)):
        cut.update(batch)
    assert cut.latest.to_dict() == pytest.approx(whole.latest.to_dict(), abs=1e-9)


def test_thinning_uses_every_kth_row_and_counts_all():
    thinned, plain = monitor(thin=3).update(STREAM[300:]), monitor().update(STREAM[300::3])
    assert thinned.log_evidence == pytest.approx(plain.log_evidence)
    assert (thinned.rows, thinned.alarm_row) == (300, 3 * plain.alarm_row)


def test_the_alarm_stays_until_reset():
    watcher = monitor(method="betting")
    row = watcher.update(STREAM[350:420]).alarm_row
    result = watcher.update(np.random.default_rng(1).normal(size=(4000, 3)))
    assert result.log_evidence < result.log_threshold
    assert (watcher.alarm, result.alarm, result.alarm_row) == (True, True, row)
    watcher.reset()
    assert (watcher.alarm, watcher.latest) == (False, None)
    assert watcher.update(STREAM[:100]) == monitor(method="betting").update(STREAM[:100])


def test_intervals_are_those_of_the_window():
    result = monitor(window=200, losses=LOSSES, rkhs_norm=0.1, max_risk=0.5, alpha=0.1).update(STREAM)
    interval = cf.mmd_interval(REFERENCE, STREAM[-200:], kernel=KERNEL, delta=0.1)
    assert (result.lower, result.upper) == pytest.approx((interval.lower, interval.upper), abs=1e-9)
    source = stats.binomtest(int(LOSSES.sum()), 300).proportion_ci(0.95)
    assert result.risk_lower == pytest.approx(max(source.low - 0.1 * interval.upper, 0))
    assert result.risk_upper == pytest.approx(source.high + 0.1 * interval.upper)
    assert (result.status, result.decision) == ("conditional", "within_tolerance")
    assert json.loads(json.dumps(result.to_dict()))["alarm"] is True


def test_the_decision_follows_the_window():
    watcher = monitor(window=200, losses=LOSSES, rkhs_norm=0.5, max_risk=0.35)
    decisions = [watcher.update(rows).decision for rows in (STREAM[:350], STREAM[350:], STREAM[:350])]
    assert decisions == ["within_tolerance", "undetermined", "within_tolerance"]


def test_a_fitted_norm_is_estimated_even_when_passed_back():
    fitted = cf.Monitor(REFERENCE, losses=LOSSES)
    again = cf.Monitor(REFERENCE, kernel=fitted.kernel, losses=LOSSES, rkhs_norm=fitted.rkhs_norm)
    assert [watcher.update(STREAM).status for watcher in (fitted, again)] == ["estimated"] * 2


def test_a_refuted_norm_and_a_blind_monitor_are_announced():
    with pytest.warns(cf.CredalWarning, match="refute"):
        monitor(losses=REFERENCE[:, 0] > 0, rkhs_norm=0.01)
    with pytest.warns(cf.CredalWarning, match="hardly ever"):
        cf.Monitor(REFERENCE[:8], kernel=KERNEL)


def test_rows_that_fit_the_bandwidth_are_left_out():
    prepared, watcher = cf.Reference(REFERENCE), cf.Monitor(REFERENCE)
    assert watcher.kernel == prepared.kernel
    rest = cf.Monitor(np.delete(REFERENCE, prepared.left_out, axis=0), kernel=watcher.kernel)
    assert watcher.update(STREAM) == rest.update(STREAM)


def test_single_rows_frames_and_mixed_types():
    frame = pd.DataFrame(STREAM[:4], columns=list("abc"))[list("cab")]
    watcher = cf.Monitor(pd.DataFrame(REFERENCE, columns=list("abc")), kernel=KERNEL)
    for row in (STREAM[0], list(STREAM[1]), frame.iloc[2], frame[3:]):
        result = watcher.update(row)
    assert result.to_dict() == pytest.approx(monitor().update(STREAM[:4]).to_dict())

    column = cf.Monitor(REFERENCE[:, 0], kernel=KERNEL)
    assert [column.update(rows).rows for rows in (0.5, [1.0, 2.0, 3.0])] == [1, 4]

    narrow = REFERENCE.astype("float32")
    mixed = cf.Monitor(narrow, kernel=KERNEL)
    rows = [STREAM[:10].astype("float32"), STREAM[10:20], STREAM[20:30].astype("float32")]
    mmd = [mixed.update(batch).mmd for batch in rows][-1]
    assert mmd**2 == pytest.approx(oracle.mmd2(KERNEL, narrow, np.vstack(rows), "biased"), abs=1e-6)


def test_the_callers_arrays_may_be_reused():
    reference, batch = REFERENCE.copy(), STREAM[:20].copy()
    watcher = cf.Monitor(reference, kernel=KERNEL)
    watcher.update(batch)
    reference[:], batch[:] = 0, STREAM[20:40]
    assert watcher.update(batch).log_evidence == pytest.approx(monitor().update(STREAM[:40]).log_evidence)


def test_threads_take_turns():
    watcher = monitor()
    with ThreadPoolExecutor(4) as pool:
        counts = [result.rows for result in pool.map(watcher.update, np.split(STREAM[:300], 60))]
    assert sorted(counts) == list(range(5, 301, 5))


def test_memory_does_not_grow_with_the_stream():
    # In a process of its own, since tracemalloc also counts what the test runner's thread holds.
    script = """
        import gc, tracemalloc, numpy as np, credal_fast as cf
        watcher = cf.Monitor(np.random.default_rng(0).normal(size=(300, 3)), kernel=cf.Gaussian(1.5))
        rng = np.random.default_rng(2)
        tracemalloc.start()
        for batches in (5, 20):
            for _ in range(batches):
                watcher.update(rng.normal(size=(1000, 3)))
            gc.collect()  # which also empties the interpreter's free lists
            print(tracemalloc.get_traced_memory()[0])
    """
    early, late = map(int, run(script).split())
    assert late < early + 100_000  # one number a row would exceed it


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1}, "alpha"),
        ({"tolerance": -1}, "tolerance"),
        ({"tolerance": 2}, "tolerance"),
        ({"run_length": 1}, "run_length"),
        ({"window": 0}, "window"),
        ({"window": 10**30}, "window"),
        ({"thin": 1.5}, "thin"),
        ({"kernel": cf.Energy()}, "unbounded"),
        ({"max_risk": 0.1}, "max_risk needs losses"),
        ({"rkhs_norm": 1}, "rkhs_norm needs losses"),
        ({"losses": LOSSES, "rkhs_norm": 1, "kernel": None}, "given sigma"),
        ({"losses": LOSSES[1:]}, "each of 300 rows"),
        ({"losses": 2 * LOSSES}, "between 0 and 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        monitor(**options)


def test_a_result_cannot_be_taken_for_its_alarm():
    with pytest.raises(TypeError, match=r"\.alarm"):
        bool(monitor().update(STREAM[0]))


def test_the_plot_shows_the_evidence_at_its_rows():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    watcher, seen = monitor(method="betting", thin=2, losses=LOSSES, rkhs_norm=0.5, max_risk=0.3), {}
    with pytest.raises(ValueError, match="nothing to plot"):
        watcher.plot()
    for batch in np.split(np.random.default_rng(3).normal(0.5, 1, size=(6000, 3)), 30):
        result = watcher.update(batch)
        seen[result.rows - 2] = result.log_evidence / math.log(10)
    panels = watcher.plot()
    drawn = dict(panels[0].lines[0].get_xydata())
    assert len(drawn) <= 1024
    assert {row: drawn[row] for row in seen} == pytest.approx(seen)
    assert [panel.get_ylabel() for panel in panels[1:]] == ["MMD", "risk"]
    with pytest.raises(ValueError, match="3 Matplotlib axes"):
        watcher.plot(ax=panels[0])
    pyplot.close(panels[0].figure)
