"""One run: the periods that are due go through the checks, and all the records become the result and the history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from credal_fast._backends.protocol import Job
from credal_fast._messages import Message, counted
from credal_fast._report import content
from credal_fast._report.checks.joint import FLOOR
from credal_fast._report.checks.outputs import score_quantiles
from credal_fast._report.checks.volume import VolumeCheck
from credal_fast._report.given import Given
from credal_fast._report.history import History
from credal_fast._report.judge import Judge
from credal_fast._report.log import Log
from credal_fast._report.periods import Calendar, Period, choose_calendar
from credal_fast._report.record import Record
from credal_fast._report.result import DriftReport
from credal_fast._report.schedule import schedule
from credal_fast._report.verdict import ranked
from credal_fast._warnings import warn


def run(
    given: Given,
    every: str | int | None,
    history: History | None,
    job: Job,
    notes: list[str],
    *,
    alpha: float,
    seed: int,
) -> DriftReport:
    """`notes` collects the warnings that are given meanwhile."""
    task, calendar, stored = given.task, _calendar(given, every, history), history.records if history else None
    if history is not None:
        history.require({**_settings(given, calendar), "alpha": alpha, "seed": seed})
    entries = schedule(given, calendar, stored)
    log = Log(
        given, np.sort(np.concatenate([[], *(entry.period.rows for entry in entries if entry.period)]).astype(int))
    )
    if history is not None:
        history.require({"columns": sorted(str(column.name) for column in log.features), "reference": log.digest()})
    is_cut = given.reference_times is not None and calendar.follows_time
    known = calendar.cut(given.reference_times, log.border) if is_cut else []
    is_lone = history is None and calendar.every is None and not calendar.by_value
    judge = Judge(log, calendar, known, job._replace(report=None), alpha=alpha, seed=seed, is_lone=is_lone)

    volume, records, judged = VolumeCheck(calendar, known, given.now), list[Record](), list[tuple[Period, Record]]()
    for record, period, _, was_open in entries:
        if period is not None and len(period.rows):
            period = period._replace(rows=log.border + np.searchsorted(log.positions, period.rows))
            judge.judge(period, record, records)
            judged.append((period, record))
        if period is not None or was_open:
            others = [finding for finding in record.findings if finding.check != "volume"]
            record.findings = others + volume.judge(record, records, 0.75 * judge.level(record, "data"))
        records.append(record)
        if job.report is not None:
            job.report(len(records) / len(entries))

    checked = {entry.record.number for entry in entries if entry.is_fresh} | {records[-1].number}
    if records[-1].is_stub and len(records) > 1:
        checked.add(records[-2].number)
    findings = ranked(records, checked, has_past=bool(stored))
    _warn_of_lost_labels(records)
    flagged = [period for period, record in judged if record.has("drift")] or [period for period, _ in judged]
    unusual_rows, unusual_cells = judge.unusual_rows(flagged)
    details = content.ReportDetails(
        unit=calendar.every if isinstance(calendar.every, str) else "period",
        reference_rows=log.border,
        reference_periods=len(judge.seasons.periods),
        is_dated=bool(judge.seasons.periods),
        is_by_position=given.times is None,
        sampled_rows=judge.pool.most if max(record.rows for record in records) > judge.pool.most else None,
        risk_metric=task.risk if task else None,
        pictures=content.pictures(records, findings),
        unusual=unusual_cells,
        mmd_floor=FLOOR * judge.drift.view.unit,
        scores=(score_quantiles(log, np.arange(log.border)), *(record.scores for record in records)),
        is_lone=is_lone,
    )
    result = DriftReport(
        findings=findings,
        **content.tables(records, {column.name for column in log.features}, checked, alpha),
        calibration="periods" if judge.has_seasons else "rows",
        unusual_rows=unusual_rows,
        warnings=(*notes, *_doubts([record for record in records if record.number in checked])),
        alpha=alpha,
        max_risk=task.limits.get(task.risk) if task else None,
        limits=dict(task.limits) if task else {},
        positive=task and task.positive,
        unmatched_labels=given.labels.unmatched if given.labels else 0,
        _details=details,
    )
    if history is not None:
        history.save([entry.record for entry in entries if entry.period or entry.was_open], len(records), findings)
    return result


def _calendar(given: Given, every: str | int | None, history: History | None) -> Calendar:
    """A history keeps the length of period that its first run chose."""
    settings = history.settings if history else {}
    if every is None and settings and not isinstance(settings["every"], int):
        if settings["every"] is None:
            return Calendar(None, settings["by_value"])
        every = None if given.times is None else settings["every"]
    return choose_calendar(every, given.times)


def _settings(given: Given, calendar: Calendar) -> dict[str, Any]:
    names, task = given.names, given.task
    settings = {name: getattr(names, name) for name in ("time", "label", "prediction", "probability", "by")}
    settings |= {name: task and getattr(task, name) for name in ("classes", "costs", "limits")}
    return {
        **settings,
        "every": calendar.every,
        "by_value": calendar.by_value,
        "metrics": task and sorted(task.metrics),
    }


def _warn_of_lost_labels(records: Sequence[Record]) -> None:
    """It is no finding, since only later periods show it, and those never rewrite a period's verdict."""
    done = [index for index, record in enumerate(records) if 0 < record.rows == record.labelled]
    if lost := [
        record for record in records[min(done, default=0) : max(done, default=0)] if record.rows and not record.labelled
    ]:
        template = "{periods} from {start} on got no label, although later ones have all theirs"
        warn(Message("lost_labels", template, periods=counted(len(lost), "period"), start=lost[0].start))


def _doubts(records: Sequence[Record]) -> list[Message]:
    """The latest of each kind of warning about an estimate."""
    latest = {kind: text for record in records for kind, text in record.warnings}
    counts = {kind: sum(kind in dict(record.warnings) for record in records) for kind in latest}
    return [
        Message(kind, "In {periods}: {text}", periods=counted(counts[kind], "period"), text=text)
        for kind, text in latest.items()
    ]
