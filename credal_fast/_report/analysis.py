"""Finds the drift in a log, and lays it out as tables."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job
from credal_fast._backends.random import Stream, generator
from credal_fast._messages import Message, counted, listing, quoted
from credal_fast._report import calibration, changes
from credal_fast._report.calibration import Evidence, Scores
from credal_fast._report.log import Log
from credal_fast._report.periods import Period
from credal_fast._report.pool import KernelView, Pool
from credal_fast._report.tally import CategoryTally, NumberTally, Tally
from credal_fast._warnings import warn

_MOST_SEGMENTS, _LEAST_SEGMENT_ROWS = 20, 20
_UNUSUAL_ROWS, _SEARCHED_ROWS = 25, 50_000
_PICTURED_COLUMNS = 12


class Analysis:
    """`seasons` are the reference's whole periods if it has enough, and otherwise none."""

    def __init__(
        self,
        log: Log,
        pool: Pool,
        reference: Array,
        seasons: list[Period],
        periods: list[Period],
        alpha: float,
        job: Job,
    ) -> None:
        self._log, self._pool, self._reference, self._periods, self._alpha = log, pool, reference, periods, alpha
        self._names = [pool.columns.name(column) for column in range(pool.columns.width)]
        self._evidence = Evidence(pool.view(), [self._column(column) for column in range(len(self._names))])
        seasons_job, scores_job = job.split(1, 4)
        self.seasons = seasons if seasons and calibration.differ(self._evidence, seasons, seasons_job) else []
        if self.seasons and not calibration.can_rank(len(seasons), alpha):
            template = (
                "the reference's periods differ from one another, and {count} are too few to rank a new one among them "
                "at `alpha` {alpha:g}, so the verdicts rest on a fitted curve; a longer reference is more reliable"
            )
            warn(Message("few_periods", template, count=len(seasons), alpha=alpha))
        self.scores = self._score(reference, self.seasons, periods, alpha, scores_job)
        self.flags: Array = self.scores.pvalues.min(axis=1) <= alpha
        if lone := int(np.isnan(self.scores.mmds).sum()):
            warn(f"{counted(lone, 'period')} with too few rows got no MMD (NaN)")

    @property
    def calibration(self) -> Literal["rows", "periods"]:
        return "periods" if self.seasons else "rows"

    def periods(self) -> pd.DataFrame:
        return pd.DataFrame(self._lines(self._periods, self.scores))

    def columns(self) -> pd.DataFrame:
        lines = []
        for period, pvalues in zip(self._periods, self.scores.pvalues[:, 1:].tolist(), strict=True):
            for name, column, pvalue in zip(self._names, self._evidence.columns, pvalues, strict=True):
                drift = pvalue <= self._alpha
                kinds, detail = changes.describe(column, self._reference, period.rows) if drift else ([], "")
                lines.append((period.start, name, pvalue, drift, kinds, detail))
        return pd.DataFrame(lines, columns=["start", "column", "pvalue", "drift", "change", "detail"])

    def segments(self, by: Sequence[Hashable], job: Job) -> pd.DataFrame:
        """Each is judged against the reference's rows of that segment, at its share of the level."""
        chosen = [(name, *own) for name in by for own in self._segments_of(name)]
        lines = []
        for (name, level, member), step in zip(chosen, job.split(*[1] * len(chosen)), strict=True):
            seasons, periods = ([own.where(member[own.rows]) for own in both] for both in (self.seasons, self._periods))
            seasons, periods = ([own for own in both if len(own.rows) >= 2] for both in (seasons, periods))
            if self.seasons and len(seasons) < calibration.FEWEST_PERIODS:
                warn(f"left out segment {quoted(level)} of {name!r}, which too few of the reference's periods have")
            elif periods:
                scores = self._score(
                    self._reference[member[self._reference]], seasons, periods, self._alpha / len(chosen), step
                )
                scores = scores._replace(pvalues=np.minimum(scores.pvalues * len(chosen), 1))
                lines += [{"by": name, "segment": level, **line} for line in self._lines(periods, scores)]
        table = pd.DataFrame(lines, columns=["start", "by", "segment", "rows", "mmd", "pvalue", "drift", "columns"])
        return table.astype({"drift": bool}).sort_values("start", kind="stable", ignore_index=True)

    def unusual_rows(self, job: Job) -> pd.DataFrame:
        """Of the flagged periods, or of all if there is none."""
        periods = [own for own, flag in zip(self._periods, self.flags, strict=True) if flag or not self.flags.any()]
        places = [self._pool.places(period.rows, max(_SEARCHED_ROWS // len(periods), 1)) for period in periods]
        owners, searched = np.repeat(np.arange(len(periods)), [len(own) for own in places]), np.concatenate(places)
        distances = self._evidence.joint.strangeness(self._reference, searched, job)
        top = np.argsort(-distances, kind="stable")[:_UNUSUAL_ROWS]
        rows = self._pool.numbers[searched[top]] - self._log.border
        return pd.DataFrame(
            {"row": rows, "start": [periods[own].start for own in owners[top]], "distance": distances[top]}
        )

    def pictures(self) -> list[tuple[Hashable, changes.Change, changes.Shares]]:
        """The columns that moved, those flagged most often first, each over all the periods in which it was."""
        flags, found = self.scores.pvalues[:, 1:] <= self._alpha, []
        for index in np.lexsort((self.scores.pvalues[:, 1:].min(axis=0), -flags.sum(axis=0)))[:_PICTURED_COLUMNS]:
            if groups := [own.rows for own, flag in zip(self._periods, flags[:, index], strict=True) if flag]:
                column, rows = (
                    self._evidence.columns[index],
                    np.concatenate([own[: 50_000 // len(groups)] for own in groups]),
                )
                shares = (
                    changes.shares(column, self._reference, rows) if isinstance(column, Tally) else changes.Shares([])
                )
                found.append((self._names[index], changes.describe(column, self._reference, rows), shares))
        return found

    def _column(self, column: int) -> Tally | KernelView:
        fields, name = self._pool.columns.fields, self._names[column]
        kind = "number" if fields is None else fields[column].kind
        if kind == "vector":
            return self._pool.view(column)
        if kind == "category":
            return CategoryTally(self._log.cells(name))
        return NumberTally(name, self._log.cells(name), generator(self._pool.seed, Stream.REPORT_QUANTILES))

    def _score(self, reference: Array, seasons: list[Period], periods: list[Period], level: float, job: Job) -> Scores:
        if seasons:
            scores = calibration.by_periods(self._evidence, seasons, periods, level, job)
        else:
            scores = calibration.by_rows(self._evidence, reference, periods, job)
        if len(self._names) == 1:  # all columns together are that column
            scores.pvalues[:, 1] = scores.pvalues.min(axis=1)
        return scores

    def _lines(self, periods: list[Period], scores: Scores) -> list[dict[str, Any]]:
        return [
            {
                "start": period.start,
                "rows": len(period.rows),
                "mmd": mmd,
                "pvalue": pvalues.min(),
                "drift": pvalues.min() <= self._alpha,
                "columns": [
                    self._names[i] for i in np.argsort(pvalues[1:], kind="stable") if pvalues[1 + i] <= self._alpha
                ],
            }
            for period, mmd, pvalues in zip(periods, scores.mmds, scores.pvalues, strict=True)
        ]

    def _segments_of(self, name: Hashable) -> list[tuple[str, Array]]:
        tally = CategoryTally(self._log.cells(name))
        known = np.append(tally.level_counts(self._reference), tally.counts(self._reference)[-1])
        places, levels = np.where(tally.places < 0, len(tally.levels), tally.places), [*tally.levels, "(empty)"]
        chosen = np.flatnonzero(known >= _LEAST_SEGMENT_ROWS)[:_MOST_SEGMENTS].tolist()
        if others := [quoted(levels[place]) for place in np.setdiff1d(places[self._log.border :], chosen)]:
            template = (
                "segment {others} is not judged: only the {most} largest are, if they have {least} reference rows"
            )
            warn(
                Message(
                    "few_segments", template, most=_MOST_SEGMENTS, least=_LEAST_SEGMENT_ROWS, others=listing(others, 5)
                )
            )
        return [(levels[place], places == place) for place in chosen]
