"""One period through all the checks. It sees the reference, its own rows and the earlier periods' records, no more."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job
from credal_fast._messages import Message, listing, quoted
from credal_fast._report.checks.data import DataCheck
from credal_fast._report.checks.drift import DriftCheck
from credal_fast._report.checks.estimates import Estimator
from credal_fast._report.checks.outputs import OutputCheck, score_quantiles
from credal_fast._report.checks.quality import QualityCheck
from credal_fast._report.log import Log
from credal_fast._report.periods import Calendar, Period
from credal_fast._report.pool import Pool
from credal_fast._report.record import Record, SegmentVerdict
from credal_fast._report.seasons import Seasons, whole_periods
from credal_fast._report.why import Explainer
from credal_fast._tables.mending import Column
from credal_fast._warnings import warn

# How the checks that apply share a period's level.
_SHARES = {"drift": 4.0, "outputs": 1.5, "quality": 2.0, "data": 0.5, "segments": 2.0}
# Periods that are not dates are budgeted as weeks.
_UNDATED_PERIODS, _UNDATED_LOOKS = 52, 7
_PERIOD_ROWS, _UNDIVIDED_ROWS = 2000, 10_000
_MOST_SEGMENTS, _LEAST_SEGMENT_ROWS = 20, 20
_RELIABLE_PERIODS = 8
_UNUSUAL_ROWS, _SEARCHED_ROWS, _SEARCHED_PERIODS = 25, 16_000, 8


class Segment(NamedTuple):
    by: Hashable
    name: str
    is_member: Array
    drift: DriftCheck
    outputs: OutputCheck
    quality: QualityCheck | None


class Judge:
    """`known` are the reference's periods. `is_lone` is for one comparison, never repeated."""

    def __init__(
        self, log: Log, calendar: Calendar, known: Sequence[Period], job: Job, *, alpha: float, seed: int, is_lone: bool
    ) -> None:
        self._log, self._calendar, self._alpha, self._is_lone = log, calendar, alpha, is_lone
        is_divided = calendar.every is not None or calendar.by_value
        self.pool = Pool(log, _PERIOD_ROWS if is_divided else _UNDIVIDED_ROWS, seed, job)
        is_timed = log.times is not None and len(pd.unique(log.times[: log.border])) > 1
        self.seasons = Seasons(log.order, is_timed or not _is_sorted(log), whole_periods(known))
        self.drift = DriftCheck(self.pool, self.seasons, alpha)
        self.has_seasons = self.drift.has_seasons()
        self._outputs, self._data = OutputCheck(self.drift), DataCheck(log)
        self._explainer = Explainer(self.pool, self.drift.tallies)
        if log.task is not None:
            self._estimator = Estimator(self.pool, log.task, alpha, self.has_seasons)
            self._quality = QualityCheck(log, self.seasons, self._explainer, log.task.limits)
        applies = {"outputs": log.outputs, "quality": log.task, "segments": log.segmenting}
        shares = {check: share for check, share in _SHARES.items() if applies.get(check, True)}
        self._shares = {check: share / sum(shares.values()) for check, share in shares.items()}
        if self.has_seasons and 0 < len(self.seasons.periods) < _RELIABLE_PERIODS:
            template = (
                "the reference's periods differ from one another, and {count} are too few to show by how much; a "
                "longer reference would find smaller changes, with fewer false alarms"
            )
            warn(Message("few_periods", template, count=len(self.seasons.periods)))

    def level(self, record: Record, check: str) -> float:
        """The chance of a false finding that a check may spend on this look at a period.

        A year's periods share `alpha`. Within each, the look that sees its last day gets half, and the days before
        share the rest. It depends on the period's own rows alone, so that no later run judges the same rows otherwise.
        """
        level, unit, every = self._alpha * self._shares.get(check, 0), self._calendar.unit, self._calendar.every
        if self._is_lone:
            return level
        if unit is None:
            is_whole = every is None or record.rows == every
            return level / _UNDATED_PERIODS / 2 / (1 if is_whole else _UNDATED_LOOKS - 1)
        is_whole = record.last + pd.Timedelta(days=1) >= self._calendar.start_of(record.number + 1)
        return level / unit.in_a_year / 2 / (1 if is_whole else unit.days - 1)

    def judge(self, period: Period, record: Record, earlier: Sequence[Record]) -> None:
        """Fills in the record, but for its volume. The period has rows."""
        weights, previous = self._explainer.weights, earlier[-1] if earlier else None
        encoded = self.pool.rows(sample := self.pool.sample(period.rows))
        self.drift.judge(period, record, encoded, self.level(record, "drift"), weights)
        self._outputs.judge(period, record, self.level(record, "outputs"))
        record.findings += self._data.judge(period, record, previous, self.level(record, "data") / 4, weights)
        record.scores = score_quantiles(self._log, period.rows)
        if self._log.task is not None:
            guesses = self._estimator.guesses(record, sample, encoded, earlier)
            self._quality.judge(period, record, guesses, self.level(record, "quality"))
        for segment in self._segments:
            self._judge_segment(segment, period.where(segment.is_member[period.rows]), record)
        if self._log.task is not None and record.labelled == record.rows and not record.has("quality"):
            record.findings = [f._replace(advice="nothing") if f.advice == "audit" else f for f in record.findings]

    def unusual_rows(self, periods: Sequence[Period]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Those of the latest of these periods, as `DriftReport.unusual_rows` has them; and their compared cells."""
        log, periods = self._log, periods[-_SEARCHED_PERIODS:]
        samples = [self.pool.sample(period.rows, _SEARCHED_ROWS // len(periods)) for period in periods]
        rows = np.concatenate([np.empty(0, int), *samples])
        owners = np.repeat(np.arange(len(periods)), [len(sample) for sample in samples])
        distances = self.drift.view.strangeness(rows) if len(rows) else np.empty(0)
        top = np.argsort(-distances, kind="stable")[:_UNUSUAL_ROWS]
        rows, starts = rows[top] - log.border, [periods[owner].start for owner in owners[top]]
        shown = dict.fromkeys(column.name for column in self.pool.columns if column.name in log.current)
        cells = log.current.iloc[rows][list(shown)].reset_index(drop=True)
        cells.attrs = {}
        return pd.DataFrame({"row": log.positions[rows], "start": starts, "distance": distances[top]}), cells

    def _judge_segment(self, segment: Segment, part: Period, whole: Record) -> None:
        """The checks fill in a record of the segment's rows alone, which is then added to that of the `whole`."""
        by, name, record = segment.by, segment.name, Record(whole.number, whole.start, whole.last, len(part.rows))
        level = self.level(whole, "segments") / len(self._segments)
        if record.rows >= 2:
            encoded = self.pool.rows(self.pool.sample(part.rows))
            segment.drift.judge(part, record, encoded, level * 0.5, self._explainer.weights)
            whole.segments.append(SegmentVerdict(by, name, record.rows, record.mmd, record.pvalue, record.moved))
            segment.outputs.judge(part, record, level * 0.15)
        if segment.quality is not None:
            segment.quality.judge(part, record, {}, level * 0.35)
        whole.metrics += [value._replace(by=by, segment=name) for value in record.metrics]
        share = record.rows / whole.rows
        for finding in record.findings:
            harm = finding.harm - 5 + share if finding.kind == "quality" else finding.harm * share * 0.5
            text = f"Where {by} is {quoted(name)}: {finding.text[0].lower()}{finding.text[1:]}"
            whole.findings.append(finding._replace(text=text, harm=harm, by=by, segment=name))

    @cached_property
    def _segments(self) -> list[Segment]:
        log, found = self._log, []
        for column in log.segmenting:
            for name, is_member in _largest_levels(column, log.border):
                drift, quality = DriftCheck(self.pool, self.seasons.within(is_member), self._alpha), None
                if log.task is not None and is_member[self._estimator.labelled].sum() >= _LEAST_SEGMENT_ROWS:
                    quality = QualityCheck(log, drift.seasons, self._explainer, {})
                found.append(Segment(column.name, name, is_member, drift, OutputCheck(drift), quality))
        return found


def _largest_levels(column: Column, border: int) -> list[tuple[str, Array]]:
    levels, places = ["(empty)", *column.levels], column.values + 1
    known = np.bincount(places[:border], minlength=len(levels))
    chosen = [at for at in np.argsort(-known, kind="stable")[:_MOST_SEGMENTS] if known[at] >= _LEAST_SEGMENT_ROWS]
    if others := [quoted(levels[place]) for place in np.setdiff1d(places[border:], chosen)]:
        template = "segment {others} is not judged: only the {most} largest are, if they have {least} reference rows"
        warn(
            Message("few_segments", template, most=_MOST_SEGMENTS, least=_LEAST_SEGMENT_ROWS, others=listing(others, 5))
        )
    return [(levels[place], places == place) for place in chosen]


def _is_sorted(log: Log) -> bool:
    """Whether the reference is sorted by a column, so that the order of its rows says nothing of time."""
    columns = [(column.values[: log.border], column.kind) for column in (*log.features, *log.outputs)]
    for values, kind in [*columns, *([(log.truth[: log.border], "label")] if log.task else [])]:
        if kind == "vector":
            continue
        steps = np.diff(values[~np.isnan(values)].astype(float))
        changes = np.count_nonzero(steps)
        is_grouped = kind != "number" and changes < math.isqrt(len(values)) and changes + 1 == len(pd.unique(values))
        if changes and (is_grouped or (steps >= 0).all() or (steps <= 0).all()):
            return True
    return False
