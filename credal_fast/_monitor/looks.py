"""The alarm of `method="permutation"`: permutation tests at planned looks, each with a share of the level.

A look compares the reference with the latest rows, over spans that grow fourfold. When it happens, what it tests and at
what level depend on the count of rows alone, so the levels add up.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job
from credal_fast._fits.ridge import fit_rows
from credal_fast._mmd.two_sample.relabel import splits_of_bins
from credal_fast._mmd.two_sample.units import of_rows
from credal_fast._monitor import guessing
from credal_fast._monitor.setup import SHORTEST_SPAN, SIDE_RATIO, Setup

# Without a run length, looks lie this share of the stream's length apart, and the first this many get half the level.
_GAP_SHARE, _EARLY_LOOKS = 16, 20
# With one, they lie far enough apart for each to have at least this level.
_LEAST_LEVEL = 2e-5
# A test rejects if fewer than this many permutations reach its statistic, so it can stop when that many have. At a
# level that would take more than the most permutations, fewer may reach it; and at last `guessing` takes over.
_REACHING, _MOST_PERMUTATIONS = 5, 1 << 18
_BINS, _FIRST_BATCH, _LARGEST_BATCH = 16, 32, 16_384
_ONSET_STEPS = 128


class Look(NamedTuple):
    used: int
    """The number of rows used at this look."""
    since: int
    """The number of rows used at the previous look."""
    level: float


def looks_after(used: int, setup: Setup) -> Iterator[Look]:
    """A planned look that would leave rows outside every span is split into several, which share its level."""
    for end, start, level in _planned(used, setup):
        gap = end - start
        parts = -(-gap // max(setup.longest_span // 2, SHORTEST_SPAN))
        for part in range(max((used - start) * parts // gap, 0), parts):
            since, now = start + gap * part // parts, start + gap * (part + 1) // parts
            if now > used:
                yield Look(now, since, level * ((now - since) / gap))


def _planned(used: int, setup: Setup) -> Iterator[Look]:
    if (run_length := setup.settings.run_length) is not None:
        gap = max(SHORTEST_SPAN, math.ceil(_LEAST_LEVEL * run_length))
        for number in itertools.count(used // gap):
            yield Look((number + 1) * gap, number * gap, min(gap / run_length, 1.0))
    since = 0
    for number in itertools.count(_EARLY_LOOKS):
        now = since + max(SHORTEST_SPAN, since // _GAP_SHARE)
        if now > used:
            yield Look(now, since, setup.settings.alpha * _EARLY_LOOKS / (number * (number + 1)))
        since = now


def log_evidence(look: Look, recent: Array, setup: Setup, job: Job) -> float:
    """It reaches the threshold if a test rejects. A span is tested whenever half of it is new."""
    lengths = (min(SHORTEST_SPAN * 4**step, setup.longest_span) for step in range(5))
    due = sorted({min(span, look.used) for span in lengths if 2 * look.used // span > 2 * look.since // span})
    best, level = -math.inf, look.level / len(due)
    for span in due:
        (reference, seed), rows = _draw(look.used, span, setup), recent[-span:]
        if level * _MOST_PERMUTATIONS >= 1:
            best = max(best, math.log(level / _pvalue(setup, reference, rows, level, seed, job)))
        else:
            best = max(best, math.log(level) + guessing.log_e_value(setup, reference, rows, seed, job))
        if best >= 0:
            break
    return setup.log_threshold + best


def surplus(used: int, rows: Array, level: float, setup: Setup, job: Job) -> float:
    """At least 0 if guessing or permutations reject. The first suits a recent shift, and the second a small one."""
    rows = rows[-max(SIDE_RATIO * len(setup.reference), SHORTEST_SPAN) :]
    reference, seed = _draw(used, len(rows), setup)
    permutes = level / 2 * _MOST_PERMUTATIONS >= 1
    level /= 1 + permutes
    best = math.log(level) + guessing.log_e_value(setup, reference, rows, seed, job)
    if permutes and best < 0:
        best = max(best, math.log(level / _pvalue(setup, reference, rows, level, seed, job)))
    return best


def _draw(used: int, span: int, setup: Setup) -> tuple[Array, int]:
    """The reference rows that a span is tested against, and the test's seed."""
    seed = int(np.random.SeedSequence([setup.seed, used, span]).generate_state(1)[0])
    return setup.reference[fit_rows(len(setup.reference), seed, SIDE_RATIO * span)], seed


def onset(recent: Array, setup: Setup, job: Job) -> int:
    """How many of the latest rows differ most significantly from the reference."""
    reference = setup.reference[fit_rows(len(setup.reference), setup.seed, SIDE_RATIO * len(recent))]
    sizes = np.array([len(reference), *map(len, np.array_split(recent, min(_ONSET_STEPS, len(recent) // 2)))])
    pairs = setup.pair_sums(np.concatenate([reference, recent[::-1]]), sizes, job)
    m, n = sizes[0], sizes[1:].cumsum()
    within, across = pairs[1:, 1:].cumsum(axis=0).cumsum(axis=1).diagonal(), pairs[0, 1:].cumsum()
    squares = pairs[0, 0] / max(m * (m - 1), 1) + within / (n * (n - 1)) - 2 * across / (m * n)
    return int(n[np.argmax(squares * n)])


def _pvalue(setup: Setup, x: Array, y: Array, level: float, seed: int, job: Job) -> float:
    """At most `level` only if a test with ⌈limit / level⌉ - 1 permutations rejects. Otherwise a rough one."""
    units = of_rows(len(x), len(y), min(_BINS, len(x)), seed, job)
    pooled = np.concatenate([x, y] if units.marks_x else [y, x])
    sums = job.backend.group_sums(setup.terms, pooled, units.groups, None, None, job.as_asked(), squares=True)
    limit = min(_REACHING, int(level * _MOST_PERMUTATIONS))
    total, done, reached = math.ceil(limit / level) - 1, 0, 0
    while done < total and reached < limit:
        count = min(max(done, _FIRST_BATCH), _LARGEST_BATCH, total - done)
        labels = units.labels(count, (seed << 32) + done, job)
        splits = splits_of_bins(sums.pairs, sums.squares, units, labels, job, repeats=True)
        reached += int((splits.mmd2[0, 1:] >= splits.mmd2[0, 0] - splits.tolerance[0, 0]).sum())
        done += count
    pvalue = (reached + 1) / (done + 1)
    return min(pvalue, level) if reached < limit else max(pvalue, level * (1 + 1e-6))
