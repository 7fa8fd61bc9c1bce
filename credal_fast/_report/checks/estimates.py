"""The model's metrics in a period as `assess` estimates them, corrected by how it fared in earlier periods."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._assess.limits import AMOUNT_METRICS
from credal_fast._assess.source import LEAST_SOURCE_ROWS, FittedSource
from credal_fast._assess.task import ModelTask
from credal_fast._messages import Message
from credal_fast._report.checks.quality import Guesses
from credal_fast._report.pool import REFERENCE_ROWS, Pool
from credal_fast._report.record import Record
from credal_fast._risk.drift import arc, shift_on_arcsine_scale
from credal_fast._tables.columns import Columns

# An earlier period's miss counts by this share, which falls by the same factor with each later one that is known.
_TRUST = _MEMORY = 0.7
_REMEMBERED = 12
# Early labels are seldom typical, so a period's miss is known only once it has this share of them.
_LABELLED_SHARE = 0.9
# A period with this many labels counts half, as its own noise is then about as large as a miss.
_HALF_WEIGHT_LABELS = 50
_KNOWN_ROWS = 500


class Estimator:
    """The fit waits for the first period."""

    def __init__(self, pool: Pool, task: ModelTask, alpha: float, has_seasons: bool) -> None:
        self._pool, self._task, self._alpha, self._has_seasons = pool, task, alpha, has_seasons
        self.labelled = np.flatnonzero(task.known(pool.log.truth[: pool.log.border]))
        if (count := len(self.labelled)) < LEAST_SOURCE_ROWS:
            raise ValueError(f"metrics need at least {LEAST_SOURCE_ROWS} labelled reference rows, got {count}")

    def guesses(self, record: Record, rows: Array, encoded: Array, earlier: Sequence[Record]) -> Guesses:
        """From a sample of the period. The record gets them as they were before the correction, and their doubts."""
        answers, job = self._pool.log.answers, self._pool.job
        usable = np.flatnonzero(self._task.known(answers.predicted[rows]))
        if not len(usable):
            return {}
        if record.labelled == record.rows:  # the estimate only teaches later periods how far it misses
            usable = usable[:_KNOWN_ROWS]
            record.guesses = self._source.points(encoded[usable], answers.take(rows[usable]), job)
            return {}
        has_moved = record.has("drift", "outputs")
        drifted = True if has_moved else False if self._has_seasons else None
        found = self._source.assess(
            encoded[usable], answers.take(rows[usable]), job, delta=self._alpha, drifted=drifted
        )
        record.guesses = {name: metric.estimate for name, metric in found.metrics.items()}
        kinds = [(warning.kind, str(warning)) for warning in found.warnings if isinstance(warning, Message)]
        applies = {"drift_without_change": record.has("drift"), "parts_disagree": has_moved}
        record.warnings = [pair for pair in kinds if applies.get(pair[0], True)]
        return {name: _corrected(name, (m.estimate, m.lower, m.upper), earlier) for name, m in found.metrics.items()}

    @cached_property
    def _source(self) -> FittedSource:
        pool, task = self._pool, self._task
        rows = np.sort(pool.sample(self.labelled, REFERENCE_ROWS))
        x, truth, answers = pool.rows(rows), pool.log.truth[rows], pool.log.answers.take(rows)
        return FittedSource(task, x, Columns(x.shape[1]), truth, answers, pool.job, standardize=False, seed=pool.seed)


def _corrected(name: str, guess: tuple[float, float, float], earlier: Sequence[Record]) -> tuple[float, float, float]:
    """`guess` is an estimate and its range. The range grows with the correction, and never gives up its own ends."""
    is_amount = name in AMOUNT_METRICS

    def scaled(value: float) -> float:
        return math.log(max(value, 1e-300)) if is_amount else float(arc(value))

    misses, weights = [], list[float]()
    for record in reversed(earlier[-50 * _REMEMBERED :]):
        if record.labelled >= max(_LABELLED_SHARE * record.rows, 1) and name in record.guesses:
            truth = next(value.realised for value in record.metrics if value.metric == name and value.segment is None)
            if min(truth, record.guesses[name]) > 0 if is_amount else not math.isnan(truth + record.guesses[name]):
                misses.append(scaled(truth) - scaled(record.guesses[name]))
                weights.append(record.labelled / (record.labelled + _HALF_WEIGHT_LABELS))
        if len(misses) == _REMEMBERED:
            break
    if not misses or math.isnan(guess[0]):
        return guess
    ages = _MEMORY ** np.arange(len(misses))
    shift = _TRUST * float((ages * weights) @ misses / ages.sum())
    estimate, lower, upper = (
        value * math.exp(shift) if is_amount else shift_on_arcsine_scale(value, shift) for value in guess
    )
    return estimate, min(lower, guess[1]), max(upper, guess[2])
