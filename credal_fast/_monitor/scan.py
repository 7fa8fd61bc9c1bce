"""The alarm of `method="auto"`: looks at spans of four lengths, each at its own fixed pace and share of the level.

A look raises the alarm if two things hold. The MMD² of some run of the latest rows is beyond what chance and
autocorrelation explain, which is cheap to see and seldom so. And an exact test rejects. The level rests on that test
alone, since the first condition can only withhold an alarm.
"""

from __future__ import annotations

import math

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job
from credal_fast._monitor import looks, wander
from credal_fast._monitor.setup import Setup, unspent
from credal_fast._monitor.wander import Wander

# The rows between two looks. A span is four times its gap, so every row is in several looks.
GAPS = (32, 128, 512, 4096)

_SPAN_GAPS, _RUNS = 4, 16
# A measured excess serves until the stream has grown by a quarter, or by this many rows.
_STALE_ROWS = 512
_USUAL_SURPRISE = 10  # minus the log of a look's level


def levels_at(used: int, setup: Setup) -> dict[int, float]:
    """The level of each span that is looked at after so many rows."""
    settings = setup.settings
    gaps = GAPS if setup.longest_span > _SPAN_GAPS * GAPS[-2] else GAPS[:-1]
    levels: dict[int, float] = {}
    for gap in gaps:
        if used % gap == 0:
            length = settings.run_length
            share = gap / length if length else settings.alpha * (unspent(used - gap) - unspent(used))
            span = min(_SPAN_GAPS * gap, setup.longest_span, used)
            levels[span] = min(levels.get(span, 0.0) + share / len(gaps), 0.5)
    return levels


def look(
    used: int, rows: Array, to_reference: Array, known: Wander, wealth: float, setup: Setup, job: Job
) -> tuple[float, int, Wander]:
    """`rows` are the latest. A monitor that bets has its log `wealth` in place of the test.

    Returns the log evidence, how many of the latest rows differ most clearly from the reference, and the wander.
    """
    outcomes = []
    for span, level in levels_at(used, setup).items():
        sizes, squares, nearness = _latest_runs(rows[-span:], to_reference[-span:], setup, job)
        # No autocorrelation explains rows that lie far from all of the reference, or a column that is stuck.
        explicable = nearness >= setup.remote
        if (surpluses := _surpluses(sizes, squares, explicable, Wander(), level, setup)).max() >= 0:
            explicable &= sizes > wander.stuck_rows(rows, setup.reference)
            if used - known.used < min(known.used / 4, _STALE_ROWS):
                surpluses = _surpluses(sizes, squares, explicable, known, level, setup)
        surplus = surpluses.max()
        # Both steps are dear, so the one that is likelier to withhold the alarm goes first.
        for step in ("measure", "test") if known.excess.any() else ("test", "measure"):
            if surplus < 0:
                break
            if step == "measure":
                known = wander.measure(rows, sizes[surpluses.argmax()], used, setup, job)
                surplus = min(surplus, _surpluses(sizes, squares, explicable, known, level, setup).max())
            elif setup.bets:
                surplus = min(surplus, wealth - setup.log_threshold)
            else:
                surplus = min(surplus, looks.surplus(used, rows[-span:], level, setup, job))
        outcomes.append((setup.log_threshold + float(surplus), int(sizes[np.argmax(squares * sizes)])))
    return *max(outcomes), known


def detectable_shift(known: Wander, setup: Setup) -> float:
    """That of independent rows, raised by the autocorrelation that was last measured."""
    added = known.added_square(min(max(known.used, 1), setup.longest_span), len(setup.reference))
    return math.sqrt(setup.detectable_shift**2 + _USUAL_SURPRISE * float(added))


def _latest_runs(rows: Array, to_reference: Array, setup: Setup, job: Job) -> tuple[Array, Array, Array]:
    """Lengths of runs of the latest rows; the unbiased MMD² of each; and its mean kernel value with the reference."""
    step = len(rows) // _RUNS
    sizes, newest_first = step * np.arange(1, _RUNS + 1), rows[::-1][: step * _RUNS]
    pairs = setup.pair_sums(newest_first, np.full(_RUNS, step), job)
    within = pairs.cumsum(axis=0).cumsum(axis=1).diagonal() / (sizes * (sizes - 1))
    nearness = to_reference[::-1].cumsum()[sizes - 1] / sizes
    squares = within - 2 * nearness + 1 - setup.variance
    # Shorter runs than a quarter of the span are those of the shorter span, or too few rows to tell.
    return sizes[_RUNS // 4 - 1 :], squares[_RUNS // 4 - 1 :], nearness[_RUNS // 4 - 1 :]


def _surpluses(sizes: Array, squares: Array, explicable: Array, known: Wander, level: float, setup: Setup) -> Array:
    """For each run, roughly the log of `level` over the chance of such an MMD² without a shift."""
    surprise, rows = -math.log(level), len(setup.reference)
    # Independent rows get a tail that is too light, so that for them the exact test decides.
    chance = math.sqrt(1.5 * surprise) * setup.noise * (1 / rows + 1 / sizes)
    chance += surprise * known.added_square(sizes, rows) * explicable
    return np.asarray(surprise * (np.maximum(squares, 0) / (setup.settings.tolerance + np.sqrt(chance)) ** 2 - 1))
