"""What a report holds, as tables made from the periods' records. Its sentences and its page are made from this."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from credal_fast._report.changes import Change, Shares
from credal_fast._report.record import ColumnVerdict, Finding, MetricValue, Record
from credal_fast._report.verdict import Status, find_onset, ranked, status_of
from credal_fast._results import Result

_PICTURED_COLUMNS = 12
_OF_INPUTS = ("rows", "mmd", "pvalue", "drift", "columns")
_METRIC_VALUES = ("reference", "estimate", "lower", "upper", "realised")


class ReportDetails(NamedTuple):
    """What only the sentences and the page need. Pickles hold these by position, so a new one goes last."""

    unit: str
    reference_rows: int
    reference_periods: int
    is_dated: bool
    """Whether the reference had enough periods to look for seasons in."""
    is_by_position: bool
    sampled_rows: int | None
    risk_metric: str | None
    pictures: list[tuple[Hashable, Change, Shares]]
    """The columns and outputs that moved, the most harmful first, each in its worst period."""
    unusual: pd.DataFrame
    mmd_floor: float | None = None
    """The MMD under which a joint change is no finding."""
    scores: tuple[list[float], ...] = ()
    """Quantiles of the first numeric output in the reference, and then in each period. Empty where there is none."""
    is_lone: bool = False
    """Whether it is one comparison, with all of `alpha`."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Content(Result):
    status: Status
    findings: pd.DataFrame
    drift: bool
    onset: Any
    onset_range: tuple[Any, Any] | None
    calibration: Literal["rows", "periods"]
    periods: pd.DataFrame
    metrics: pd.DataFrame
    columns: pd.DataFrame
    segments: pd.DataFrame
    unusual_rows: pd.DataFrame
    warnings: tuple[str, ...]
    alpha: float
    max_risk: float | None
    limits: dict[str, float] = field(default_factory=dict)
    positive: Hashable | None = None
    unmatched_labels: int = 0
    _details: ReportDetails

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "findings" in state else _upgraded(state))


def tables(
    records: Sequence[Record], features: Collection[Hashable], checked: Collection[float], alpha: float
) -> dict[str, Any]:
    """The fields of `Content` that the records alone give, but for the findings."""
    lines, columns, segments, metrics = [], [], [], []
    model = next((record.metrics for record in records if record.metrics), [])
    unknown: dict[str, Any] = dict.fromkeys(_METRIC_VALUES[1:], math.nan)
    blank = [value._replace(**unknown, labelled=0) for value in model if value.segment is None]
    for record in records:
        values = record.metrics or blank
        has_drift = any(finding.kind == "drift" and finding.segment is None for finding in record.findings)
        of_whole = {m.metric: {key: getattr(m, key) for key in _METRIC_VALUES} for m in values if m.segment is None}
        inputs = record.start, record.rows, record.mmd, record.pvalue, has_drift, list(record.moved)
        lines.append((*inputs, of_whole, record.labelled, record.decision, record.closed, record.number in checked))
        columns += [
            (record.start, c.name, c.pvalue, bool(c.change), list(c.change), c.detail, c.size)
            for c in record.columns
            if c.name in features
        ]
        segments += [(record.start, *s[:5], s.pvalue <= alpha, list(s.columns)) for s in record.segments]
        metrics += [(record.start, *value[1:], value.by) for value in values]
    periods = _table(lines, ["start", *_OF_INPUTS, "metrics", "labelled", "decision", "closed", "checked"])
    onset, onset_range = None, None
    if periods["drift"].any():
        at, first, last = find_onset(periods["drift"].to_numpy(), periods["pvalue"].to_numpy())
        onset, onset_range = records[at].start, (records[first].start, records[last].last)
    return {
        "status": status_of(records),
        "drift": any(record.has("drift") for record in records),
        "onset": onset,
        "onset_range": onset_range,
        "periods": periods,
        "metrics": _table(metrics, ["start", *MetricValue._fields[1:], "by"]),
        "columns": _table(columns, ["start", "column", "pvalue", "drift", "change", "detail", "size"]),
        "segments": _table(segments, ["start", "by", "segment", *_OF_INPUTS]),
    }


def pictures(records: Sequence[Record], findings: pd.DataFrame) -> list[tuple[Hashable, Change, Shares]]:
    shown = findings[findings["kind"].isin(["drift", "outputs"]) & findings["segment"].isna()]
    verdicts = {(record.start, column.name): column for record in records for column in record.columns if column.change}
    found: dict[Hashable, ColumnVerdict] = {}
    for key in zip(shown["start"], shown["subject"], strict=True):
        if key in verdicts and len(found) < _PICTURED_COLUMNS:
            found.setdefault(key[1], verdicts[key])
    return [(name, Change(list(c.change), c.detail), c.picture or Shares([])) for name, c in found.items()]


def _table(lines: list[tuple[Any, ...]], names: list[str]) -> pd.DataFrame:
    """A segment or a decision stays None where there is none."""
    table = pd.DataFrame(lines, columns=names)
    for name in {"segment", "by", "decision"} & {*names}:
        table[name] = pd.Series([line[names.index(name)] for line in lines], dtype=object)
    return table.astype({"drift": bool}) if "drift" in names else table


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """A report that was pickled before there were findings gets those that its tables show."""
    details, columns, segments, records = state["_details"], state["columns"], state["segments"], []
    for number, line in enumerate(state["periods"].to_dict("records")):
        start, labelled = line["start"], line["labelled"]
        record = Record(number, start, start, line["rows"], True, labelled=labelled, decision=line["decision"])
        record.metrics = [MetricValue(None, None, name, labelled=labelled, **m) for name, m in line["metrics"].items()]
        moved = columns[columns["drift"] & (columns["start"] == start)]
        texts = {name: f"{name!r}: {detail}." for name, detail in zip(moved["column"], moved["detail"], strict=True)}
        texts = texts or ({None: "The columns moved together."} if line["drift"] else {})
        record.findings = [
            Finding("drift", name, "joint" if name is None else "moved", t, 1.0, "audit") for name, t in texts.items()
        ]
        for by, name in segments.loc[segments["drift"] & (segments["start"] == start), ["by", "segment"]].to_numpy():
            text = f"Where {by} is {name!r}: the columns moved."
            record.findings.append(Finding("drift", None, "joint", text, 0.5, "audit", by=by, segment=name))
        if record.decision == "exceeds_tolerance":
            text = f"The {details.risk_metric} is past its limit of {state['max_risk']:g}."
            record.findings.append(Finding("quality", details.risk_metric, "limit", text, 100.0, "audit"))
        records.append(record)
    checked, compared = range(len(records)), list(dict.fromkeys(columns["column"]))
    added = tables(records, (), checked, state["alpha"])
    return {
        **state,
        "status": added["status"],
        "metrics": added["metrics"],
        "findings": ranked(records, checked, has_past=False),
        "limits": {} if state["max_risk"] is None else {details.risk_metric: state["max_risk"]},
        "_details": details._replace(unusual=details.unusual.loc[:, np.isin(details.unusual.columns, compared)]),
    }
