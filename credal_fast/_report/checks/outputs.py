"""Findings of the kind "outputs": the model's predictions or scores moved, or parted from its inputs."""

from __future__ import annotations

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array
from credal_fast._report.changes import percent
from credal_fast._report.checks.drift import HARMFUL, DriftCheck, finding_of
from credal_fast._report.checks.joint import FLOOR, PairCheck
from credal_fast._report.checks.residuals import ResidualCheck
from credal_fast._report.log import Log
from credal_fast._report.periods import Period
from credal_fast._report.record import ColumnVerdict, Record
from credal_fast._report.tally import tally_of
from credal_fast._tables.mending import Column

SCORE_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_PAIRS = 0.2  # of the level
_MOST_PAIRED = 10
# An output ranks just below the column that means most to the model, which would be its cause.
_WEIGHT = 0.5


class OutputCheck:
    """`inputs` judges the features against the same rows of the reference."""

    def __init__(self, inputs: DriftCheck) -> None:
        self._inputs, log, pool, seasons = inputs, inputs.pool.log, inputs.pool, inputs.seasons
        self.tallies = [tally_of(column, seasons.rows) for column in log.outputs]
        self._paired = [*inputs.tallies, *self.tallies[:_MOST_PAIRED]]
        self._pairs = PairCheck(pool, self._paired, seasons, len(self.tallies[:_MOST_PAIRED]))
        self._residuals = ResidualCheck(pool, inputs.tallies, self.tallies[:_MOST_PAIRED], seasons, FLOOR)
        self._dissent = (column := _dissent(log, seasons.rows)) and tally_of(column, seasons.rows)

    def judge(self, period: Period, record: Record, level: float) -> None:
        """The record's findings are those in the inputs."""
        if not self.tallies:
            return
        has_drift, moved = any(f.harm >= HARMFUL for f in record.findings), {f.subject for f in record.findings}
        each = level * (1 - _PAIRS) / (len(self.tallies) + bool(self._dissent))
        found = dict[Hashable, ColumnVerdict]()
        for tally in self.tallies:
            name = tally.column.name
            verdict = self._inputs.judge_column(tally, period, each)
            if verdict.size > found.get(name, ColumnVerdict(name)).size:
                found[name] = verdict
        if self._dissent:
            name, dissents = self._dissent.column.name, self._dissent.column.values
            verdict = self._inputs.judge_column(self._dissent, period, each)
            if verdict.change and (share := dissents[period.rows].mean()) > dissents[self._dissent.reference].mean():
                detail = f"in {percent(share)} of the rows it is not the class that such probabilities usually give"
                found[name], has_drift = ColumnVerdict(name, verdict.pvalue, verdict.size, ("shares",), detail), False
        if not (found or has_drift):  # scores that are joined to the wrong rows keep their distribution
            pvalue, sizes = self._parted(period, moved, level * _PAIRS)
            for index, size in sizes.items():
                name = self.tallies[index].column.name
                found[name] = ColumnVerdict(name, pvalue, size, ("joint",), "it follows the inputs in a new way")
        record.columns += found.values()
        record.findings += [
            finding_of("outputs", verdict, _WEIGHT if has_drift else 1.0, "audit" if has_drift else "check the model")
            for verdict in found.values()
        ]

    def _parted(self, period: Period, moved: Collection[Hashable], level: float) -> tuple[float, dict[int, float]]:
        """A p-value, and a size for each output that no longer follows the inputs that stayed as they were."""
        names, inputs, alpha = [t.column.name for t in self._paired], len(self._inputs.tallies), self._inputs.alpha
        sound = [name not in moved and self._inputs.is_readable(name, period) for name in names]
        pvalue, named = self._pairs.judge(period, sound, level, alpha)
        if named:
            size = 5 * max(size for size, _ in named.values())
            return pvalue, {index - inputs: size for index in named if index >= inputs} or {0: size}
        return self._residuals.judge(period, level, alpha) if all(sound) and not moved else (1.0, {})


def _dissent(log: Log, reference: Array) -> Column | None:
    """Whether each prediction defies the reference's rule: a threshold on the probability, or the likeliest class."""
    scores = [c.values for c in log.outputs if c.name in log.names.probability and c.kind == "number"]
    said = next((c for c in log.outputs if c.name == log.names.prediction), None)
    if said is None or not scores:
        return None
    is_given = ~np.isnan(sum(scores)) & ~said.is_gap(np.arange(log.rows))
    if not len(known := reference[is_given[reference]]):
        return None
    if len(scores) > 2:
        cells = np.argmax(scores, axis=0)
    else:
        ordered = known[np.argsort(scores[0][known], kind="stable")]
        cells = scores[0] > scores[0][ordered[np.sum(said.values[known] == said.values[ordered[0]]) - 1]]
    usual = pd.Series(said.values[known]).groupby(cells[known]).agg(lambda answers: answers.mode()[0])
    expected = usual.reindex(cells).to_numpy(float)
    dissents = is_given & ~np.isnan(expected) & (expected != said.values)
    return Column(said.name, "category", dissents.astype(np.int32), ("agrees", "dissents"))


def score_quantiles(log: Log, rows: Array) -> list[float]:
    """Of the first numeric output, if there is one."""
    for column in log.outputs:
        if column.kind == "number":
            values = column.values[rows]
            values = values[~np.isnan(values)]
            return np.quantile(values, SCORE_QUANTILES, method="nearest").tolist() if len(values) else []
    return []
