"""All that a monitor remembers of its stream, and the step from one state to the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import Job, Packed, Terms
from credal_fast._monitor import betting, dependence, window
from credal_fast._monitor.dependence import Dependence
from credal_fast._monitor.setup import Setup
from credal_fast._monitor.window import Window

TRACE_POINTS = 1024

_GRAM_VALUES = 1 << 21
# Fewer rows may show dependence, but not how far it reaches. An alarm does not wait for them.
_ROWS_FOR_A_SPACING = 100


class State(NamedTuple):
    rows: int
    """Those given, whether or not thinning used them."""
    alarm_row: int | None
    autocorrelated: bool
    recent: Array
    """The rows of the window, or as many as the check of dependence needs if that is more."""
    window: Window
    log_wealth: Array
    dependence: Dependence
    latest: Array
    """The window's biased MMD², and the log evidence."""
    trace: Array
    """`latest` as it was after every `trace_step(used)` rows used."""


class Engine(NamedTuple):
    """How to compute kernel values, at one dtype."""

    terms: Terms
    reference: Packed
    averaging: Array
    """A column of 1 / (reference rows)."""


def initial(setup: Setup) -> State:
    recent, nothing = setup.reference[:0].copy(), np.empty(0)
    wealth, sums = betting.initial_wealth(setup), dependence.independent()
    return State(0, None, False, recent, Window(nothing, nothing), wealth, sums, np.zeros(2), np.empty((0, 2)))


def rows_used(rows: int, setup: Setup) -> int:
    return -(-rows // setup.settings.thin)


def can_have_alarmed(rows: int, setup: Setup) -> bool:
    """Whether any values at all could raise the alarm within so many rows."""
    return betting.most_evidence(rows_used(rows, setup), setup) >= setup.log_threshold


def reach(setup: Setup) -> int:
    return max(setup.window, dependence.CONTRAST_LAG)


def trace_step(used: int) -> int:
    """The least power of two that leaves fewer than `TRACE_POINTS`."""
    return 1 << (used // TRACE_POINTS).bit_length()


def advance(state: State, batch: Array, setup: Setup, engine: Engine, job: Job) -> State:
    thin, used = setup.settings.thin, rows_used(state.rows, setup)
    rows = batch[-state.rows % thin :: thin]
    size = min(max(_GRAM_VALUES // min(reach(setup), used + len(rows) + 1), 1), window.CHUNK_ROWS)
    quiet = job._replace(report=None)
    for start in range(0, len(rows), size):
        state = _take(state, rows[start : start + size], used + start, setup, engine, quiet)
        if job.report is not None:
            job.report(min(start + size, len(rows)) / len(rows))
    return state._replace(rows=state.rows + len(batch))


def _take(state: State, rows: Array, used: int, setup: Setup, engine: Engine, job: Job) -> State:
    """`used` counts the rows before these."""
    recent = np.concatenate([state.recent, rows])
    gram = np.empty((len(rows), len(recent)), job.dtype)
    job.backend.gram(engine.terms, rows, recent, gram, job)
    to_reference = to_host(engine.reference.product(rows, engine.averaging, job))[:, 0]

    lagged = dependence.lagged_values(gram, reach(setup))
    step = window.advance(state.window, gram, to_reference, setup)
    sums = dependence.observe(state.dependence, lagged, step.to_window, setup.allowance)
    log_wealth, log_evidence = betting.bet(state.log_wealth, step.scores, setup)

    alarm_row = state.alarm_row
    if alarm_row is None and log_evidence.max() >= setup.log_threshold:
        alarm_row = (used + int(np.argmax(log_evidence >= setup.log_threshold))) * setup.settings.thin
    is_due = alarm_row is not None or used + len(rows) >= _ROWS_FOR_A_SPACING
    autocorrelated = state.autocorrelated or (is_due and dependence.is_evident(sums))
    points = np.array([step.squares, log_evidence]).T
    trace = _extended(state.trace, points, used)
    return State(
        state.rows, alarm_row, autocorrelated, recent[-reach(setup) :], step.window, log_wealth, sums, points[-1], trace
    )


def _extended(trace: Array, points: Array, used: int) -> Array:
    step = trace_step(used + len(points))
    ratio = step // trace_step(used)
    return np.concatenate([trace[ratio - 1 :: ratio], points[(-used - 1) % step :: step]])
