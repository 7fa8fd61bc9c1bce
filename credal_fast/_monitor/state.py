"""All that a monitor remembers of its stream, and the step from one state to the next."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._arrays.spans import spans
from credal_fast._backends.protocol import Job, Packed
from credal_fast._monitor import betting, dependence, looks, scan, window
from credal_fast._monitor.dependence import Dependence
from credal_fast._monitor.setup import Setup
from credal_fast._monitor.wander import Wander
from credal_fast._monitor.window import Window

TRACE_POINTS = 1024

_GRAM_VALUES = 1 << 21
# Fewer rows may show dependence, but not how far it reaches. An alarm does not wait for them.
_ROWS_FOR_A_SPACING = 100


class State(NamedTuple):
    """The defaults are those before the first row."""

    recent: Array
    """The rows of the window, or as many as the check of dependence or the looks need if that is more."""
    log_wealth: Array
    rows: int = 0
    """How many rows were given, whether or not thinning used them."""
    alarm_row: int | None = None
    onset_row: int | None = None
    autocorrelated: bool = False
    window: Window = Window()
    dependence: Dependence = Dependence()
    latest: Array = np.zeros(2)
    """The window's biased MMD², and the log evidence."""
    trace: Array = np.empty((0, 2))
    """`latest` as it was after every `trace_step(used)` rows used."""
    nearness: Array = np.empty(0)
    """For "auto": the mean kernel value of each recent row with the reference."""
    wander: Wander = Wander()
    rise: tuple[float, int] = (0.0, 0)
    """For betting: how far the scores have risen since their lowest point, and the rows used before that."""


def initial(setup: Setup) -> State:
    return State(setup.reference[:0].copy(), betting.initial_wealth(setup))


def rows_used(rows: int, setup: Setup) -> int:
    return -(-rows // setup.settings.thin)


def can_have_alarmed(rows: int, setup: Setup) -> bool:
    """Whether any values at all could raise the alarm within so many rows."""
    used = rows_used(rows, setup)
    if setup.permutes:
        return used >= next(looks.looks_after(0, setup)).used
    if setup.scans and (used := used - used % scan.GAPS[0]) == 0:
        return False
    return not setup.bets or betting.most_evidence(used, setup) >= setup.log_threshold


def reach(setup: Setup) -> int:
    return max(setup.window, dependence.CONTRAST_LAG)


def kept_rows(setup: Setup) -> int:
    return max(reach(setup), setup.longest_span * (setup.permutes or setup.scans))


def trace_step(used: int) -> int:
    """The least power of two that leaves fewer than `TRACE_POINTS`."""
    return 1 << (used // TRACE_POINTS).bit_length()


def advance(state: State, batch: Array, setup: Setup, reference: Packed, job: Job) -> State:
    thin, used = setup.settings.thin, rows_used(state.rows, setup)
    rows = batch[-state.rows % thin :: thin]
    size = min(max(_GRAM_VALUES // min(reach(setup), used + len(rows) + 1), 1), window.CHUNK_ROWS)
    quiet = job._replace(report=None)
    for span in spans(len(rows), size):
        state = _take(state, rows[span], used + span.start, setup, reference, quiet)
        if job.report is not None:
            job.report(min(span.stop / len(rows), 1.0))
    return state._replace(rows=state.rows + len(batch))


def _take(state: State, rows: Array, used: int, setup: Setup, reference: Packed, job: Job) -> State:
    """The state after one chunk of rows. `used` counts the rows before it."""
    recent = np.concatenate([state.recent, rows])
    near = recent[-reach(setup) - len(rows) :]
    gram = np.empty((len(rows), len(near)), job.dtype)
    job.backend.gram(setup.terms, rows, near, gram, job)
    averaging = np.full((len(setup.reference), 1), 1 / len(setup.reference))
    to_reference = to_host(reference.product(rows, averaging, job))[:, 0]

    lagged = dependence.lagged_values(gram, reach(setup))
    step = window.advance(state.window, gram, to_reference, setup)
    sums = dependence.observe(state.dependence, lagged, step.to_window, setup.allowance)
    nearness = np.concatenate([state.nearness, to_reference]) if setup.scans else state.nearness
    state = state._replace(recent=recent, nearness=nearness)
    log_evidence = np.zeros(len(rows))
    if setup.bets:
        log_wealth, log_evidence = betting.bet(state.log_wealth, step.scores, used, setup)
        state = state._replace(log_wealth=log_wealth)
    if setup.permutes or setup.scans:
        state, log_evidence = _after_looks(state, log_evidence, used, setup, job)
    elif state.alarm_row is None:
        state = _after_bets(state, step.scores, log_evidence, used, setup)
    is_due = state.alarm_row is not None or used + len(rows) >= _ROWS_FOR_A_SPACING
    points = np.array([step.squares, log_evidence]).T
    return state._replace(
        autocorrelated=state.autocorrelated or (is_due and dependence.is_evident(sums)),
        recent=recent[-kept_rows(setup) :],
        nearness=nearness[-kept_rows(setup) :],
        window=step.window,
        dependence=sums,
        latest=points[-1],
        trace=_extended(state.trace, points, used),
    )


def _after_bets(state: State, scores: Array, log_evidence: Array, used: int, setup: Setup) -> State:
    """The onset is where the running sum of the scores, each less half the margin, was lowest."""
    alarms = np.flatnonzero(log_evidence >= setup.log_threshold)[:1].tolist()
    path = state.rise[0] + np.cumsum(scores[: alarms[0] + 1 if alarms else None] - setup.margin / 2)
    lowest = int(path.argmin())
    rise = (path[-1] - path[lowest], used + lowest + 1) if path[lowest] <= 0 else (path[-1], state.rise[1])
    state = state._replace(rise=(float(rise[0]), rise[1]))
    return _alarmed(state, used + alarms[0], rise[1], setup) if alarms else state


def _after_looks(state: State, wealth: Array, used: int, setup: Setup, job: Job) -> tuple[State, Array]:
    """Takes the looks that fall among the last rows of `state.recent`, for each of which `wealth` has an entry.

    Returns each row's log evidence too, which is that of the last look up to it. Looks end with the alarm.
    """
    log_evidence, last, gap = np.full(len(wealth), state.latest[1]), used + len(wealth), scan.GAPS[0]
    planned = takewhile(lambda look: look.used <= last, looks.looks_after(used, setup)) if setup.permutes else ()
    permuted = {look.used: look for look in planned}
    for now in permuted if setup.permutes else range(used + gap - used % gap, last + 1, gap):
        if state.alarm_row is not None:
            break
        end = len(state.recent) - (last - now)
        held = slice(max(end - setup.longest_span, 0), end)
        rows, row = state.recent[held], now - used - 1
        if setup.permutes:
            evidence = looks.log_evidence(permuted[now], rows, setup, job)
            shifted = looks.onset(rows, setup, job) if evidence >= setup.log_threshold else 0
        else:
            evidence, shifted, wander = scan.look(
                now, rows, state.nearness[held], state.wander, wealth[row], setup, job
            )
            state = state._replace(wander=wander)
        log_evidence[row:] = evidence
        if evidence >= setup.log_threshold:
            state = _alarmed(state, now - 1, now - shifted, setup)
    return state, log_evidence


def _alarmed(state: State, alarm: int, onset: int, setup: Setup) -> State:
    """Both are counted among the rows used."""
    return state._replace(alarm_row=alarm * setup.settings.thin, onset_row=min(onset, alarm) * setup.settings.thin)


def _extended(trace: Array, points: Array, used: int) -> Array:
    step = trace_step(used + len(points))
    ratio = step // trace_step(used)
    return np.concatenate([trace[ratio - 1 :: ratio], points[(-used - 1) % step :: step]])
