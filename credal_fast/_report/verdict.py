"""The one list of findings, ranked and followed through time to their start. The whole verdict comes from it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._report.record import Finding, Record

Status: TypeAlias = Literal["failing", "changed", "undetermined", "ok"]

_COLUMNS = ["start", "kind", "subject", "segment", "text", "state", "advice", "cause", "harm", "check", "by", "checked"]
# A period can end an incident from this share of the usual rows on: once it is closed, and while it is open.
_CLOSED_FULLNESS, _OPEN_FULLNESS = 0.5, 0.9
# An incident is new again once it is this many times as harmful as any run has said.
_ESCALATION = 10
# A period counts toward a change by how far its normal score exceeds the first. Starts within the second are plausible.
_LEAST_Z_SCORE, _PLAUSIBLE = 1.5, 2.5
_PERIODS = 52


def ranked(records: Sequence[Record], checked: Collection[float], *, has_past: bool) -> pd.DataFrame:
    """Those that are not over come first, and then the most harmful. `checked` has the numbers of some periods.

    Findings with one key are one incident, until a period that could have shown it does not. Its first finding is
    "new" unless an earlier run raised it. The rest are "lasting", and all are "over" once it has ended.
    """
    going: dict[Any, list[tuple[Record, Finding]]] = {}
    incidents = []
    for record in records:
        found = {finding.key: finding for finding in record.findings}
        for key in [key for key, incident in going.items() if key not in found and _ends(record, *incident[-1])]:
            incidents.append((going.pop(key), True))
        for key, finding in found.items():
            going.setdefault(key, []).append((record, finding))
    lines = []
    for incident, is_over in [*incidents, *((incident, False) for incident in going.values())]:
        told = max(record.raised.get(finding.key, -1) for record, finding in incident)
        news = [index for index, (_, finding) in enumerate(incident) if finding.harm > _ESCALATION * told]
        for index, (record, finding) in enumerate(incident):
            state = "new" if index in news[:1] and (has_past or not is_over) else "over" if is_over else "lasting"
            is_checked = record.number in checked or (has_past and finding.key not in record.raised)
            line = {**finding._asdict(), "start": record.start, "state": state, "checked": is_checked}
            lines.append(((state == "over", -finding.harm, -record.number, str(finding.subject)), line))
    lines.sort(key=lambda pair: pair[0])
    table = pd.DataFrame([line for _, line in lines], columns=_COLUMNS, dtype=object)
    starts = pd.Series([record.start for record in records]).dtype
    return table.astype({"start": starts, "harm": float, "checked": bool})


def _ends(record: Record, last: Record, finding: Finding) -> bool:
    """Whether `record` would have shown the finding that `last` has."""
    if finding.check == "volume":
        return (record.closed and record.rows > 0) or record.fullness >= _OPEN_FULLNESS
    if record.fullness < (_CLOSED_FULLNESS if record.closed else _OPEN_FULLNESS):
        return False
    is_about_labels = finding.kind == "quality" or finding.check == "labels"
    return not is_about_labels or record.labelled / record.rows >= 0.9 * last.labelled / last.rows


def status_of(records: Sequence[Record]) -> Status:
    """Of the latest closed period, and the open one."""
    recent = records[-1:] if records[-1].closed else records[-2:]
    if any(record.findings for record in recent):
        return "failing" if any(record.has("quality") for record in recent) else "changed"
    return "undetermined" if any(record.decision == "undetermined" for record in recent) else "ok"


def find_onset(flags: Array, pvalues: Array) -> tuple[int, int, int]:
    """The likeliest period, and the first and last that are plausible. Some period must be flagged.

    It goes back from the first flag for as long as the evidence adds up. A change may always have begun late in the
    period before, too faintly to show.
    """
    anchor = int(flags.argmax())
    # The p-values allow for a year of periods, so any that is under 1 is a strong hint.
    strength = np.where(pvalues < 1, -scipy.special.ndtri(np.clip(pvalues / _PERIODS, 1e-300, 1)), 0)
    gains = np.append(0, np.cumsum(np.clip(strength[:anchor][::-1], -2, 4) - _LEAST_Z_SCORE))
    likeliest = anchor - int(gains.argmax())
    earliest = anchor - int(np.flatnonzero(gains >= gains.max() - _PLAUSIBLE)[-1])
    return likeliest, max(min(earliest, likeliest - 1), 0), anchor
