"""A report in plain words, for the terminal and for the page. All of it is read from the list of findings."""

from __future__ import annotations

from typing import Any, Literal

import pandas as pd

from credal_fast._messages import counted, labelled, listing, printable, quoted
from credal_fast._report.checks.quality import METRIC_NAMES
from credal_fast._report.content import Content

_LISTED_SUBJECTS, _LISTED_METRICS = 6, 1
_HEADLINES = {
    ("quality", "worse"): "The {metric} is worse than in the reference",
    ("quality", "limit"): "The {metric} is past its limit",
    ("quality", "estimate"): "The {metric} looks past its limit",
    ("outputs", "moved"): "The model's output {name} moved",
    ("outputs", "joint"): "The model's output {name} parted from its inputs",
    ("data", "volume"): "The number of rows is wrong",
    ("data", "repeats"): "Rows repeat",
    ("data", "absent"): "The column {name} is absent",
    ("data", "unreadable"): "The column {name} has bad cells",
    ("data", "labels"): "The column {name} has unknown labels",
    ("drift", "moved"): "Drift in {name}",
    ("drift", "joint"): "Drift in how the columns go together",
}
_STEPS = {
    "mend the feed": "Mend the feed: ask what changed upstream of {subjects}.",
    "check the model": "Check which model is serving, and how its outputs are logged: they changed by themselves.",
    "retrain": "Make sure that the recent labels are sound, and retrain on them. Fall back meanwhile if you can.",
    "audit": "To learn what this costs, label a few of the latest rows: credal-fast audit, or cf.Audit, picks them.",
    "nothing": "The labels show no harm to the model. If the change is a surprise, ask what changed upstream.",
}
_WITHOUT_A_MODEL = (
    "Ask whether a unit, a source or the population changed. With the model's label and prediction columns, the "
    "report would say what it costs."
)


def when(report: Content, time: Any) -> str:
    if isinstance(time, pd.Timestamp):
        has_clock = report._details.unit == "hour" or (report._details.unit == "period" and time != time.normalize())
        return f"{time:%Y-%m-%d %H:%M}" if has_clock else f"{time:%Y-%m-%d}"
    return f"row {time:,}" if report._details.is_by_position else f"{time:.10g}"


def starts(report: Content) -> list[str]:
    return [when(report, start) for start in report.periods["start"]]


def tone(report: Content) -> Literal["failing", "changed", "undetermined", "over", "ok"]:
    """For a colour that agrees with the headline."""
    going = report.findings[report.findings["state"] != "over"]
    if len(going):
        return "failing" if going["kind"].iloc[0] == "quality" else "changed"
    return "undetermined" if report.status == "undetermined" else "over" if len(report.findings) else "ok"


def headline(report: Content) -> str:
    count, unit, found = len(report.periods), report._details.unit, report.findings
    if tone(report) == "undetermined":
        return "A limit is not decided"
    if not len(found):
        return "Nothing found" + (f" in {counted(count, unit)}" if count > 1 else "")
    worst = found.iloc[0]
    names = {"metric": METRIC_NAMES.get(worst["subject"], worst["subject"]), "name": quoted(str(worst["subject"]))}
    text = _HEADLINES[worst["kind"], worst["check"]].format(**names)
    if worst["segment"] is not None:
        text += f" where {worst['by']} is {quoted(worst['segment'])}"
    same = _same(found, worst)
    span = "" if count == 1 else f" ({_span(report, same[same['segment'].isna() == (worst['segment'] is None)])})"
    return f"{'Over: ' * (worst['state'] == 'over')}{text}{span}"


def findings(report: Content) -> list[tuple[str, str]]:
    """A paragraph for each subject, the worst first, under a label of one word."""
    found, entries, others, metrics = report.findings, list[tuple[str, str]](), [], 0
    keys = found.assign(is_over=found["state"] == "over", check=found["check"].where(found["kind"] == "data"))
    for index in keys.drop_duplicates(["kind", "subject", "check", "is_over"]).index:
        worst = found.loc[index]
        metrics += worst["kind"] == "quality" and worst["check"] == "worse" and worst["state"] != "over"
        is_minor = worst["kind"] == "quality" and worst["check"] == "worse" and metrics > _LISTED_METRICS
        if is_minor or len(entries) == _LISTED_SUBJECTS or (worst["state"] == "over" and len(entries) >= 3):
            name = "the joint drift" if worst["subject"] is None else quoted(str(worst["subject"]))
            others.append(name + " (over)" * (worst["state"] == "over"))
            continue
        same, text = _same(found, worst), worst["text"]
        if len(report.periods) > 1:
            state = "Over" if worst["state"] == "over" else "New" if (same["state"] == "new").any() else "Lasting"
            at = f"In the {report._details.unit} from {when(report, worst['start'])}"
            text = f"{state}, {_span(report, same)}. " + (f"{at}: {text}" if same["start"].nunique() > 1 else text)
        segments = same[same["segment"].notna() & (same["segment"] != worst["segment"])]
        if names := dict.fromkeys(f"{by} is {quoted(name)}" for by, name in segments[["by", "segment"]].to_numpy()):
            text += f" It shows where {listing(names, 4)}."
        entries.append((str(worst["kind"]).capitalize(), text))
    if others:
        entries.append(("Also", f"Findings on {listing(dict.fromkeys(others))}."))
    if report._details.risk_metric is not None and (latest := _latest_quality(report, report._details.risk_metric)):
        entries.append(("Model", latest))
    return entries


def method(report: Content) -> str:
    details, unit = report._details, report._details.unit
    scope = "" if details.is_lone else " in 52 periods" if unit == "period" else " in a year of daily runs"
    text = f"The rows are compared with all {details.reference_rows:,} of the reference. "
    chance = f"{100 * report.alpha:g}%"
    if report.calibration == "periods":
        text += f"Its own {unit + 's' if details.is_dated else 'stretches'} differ, as seasons do, so a finding must "
        text += f"lie well beyond them all. The aim is a {chance} chance of any false finding{scope}."
    else:
        text += f"If they are independent, the chance of any false finding{scope} is at most about {chance}."
    if details.sampled_rows is not None:
        text += f" The MMD and the estimates take at most {details.sampled_rows:,} random rows of each {unit}."
    return text


def next_steps(report: Content) -> list[str]:
    going, periods = report.findings[report.findings["state"] != "over"], report.periods
    advice = list(dict.fromkeys(going["advice"]))
    has_all_labels = (periods["labelled"] == periods["rows"]).iloc[-2:].all()
    if report.status == "undetermined" and not has_all_labels and "audit" not in advice:
        advice.append("audit")
    # Labels that show harm have answered both of these.
    moot = {"audit", "nothing"} if going["cause"].notna().any() else {"nothing"} if len(advice) > 1 else set()
    upstream = going[going["kind"].isin(["data", "drift"]) & going["subject"].notna()]
    broken = upstream["subject"][upstream["advice"] == "mend the feed"].tolist() or upstream["subject"]
    subjects = listing(("the log" if name == "rows" else quoted(str(name)) for name in dict.fromkeys(broken)), 3)
    wording = _STEPS if report._details.risk_metric else _STEPS | {"audit": _WITHOUT_A_MODEL}
    steps = [wording[step].format(subjects=subjects or "the model") for step in advice if step not in moot]
    if report.status == "undetermined" and has_all_labels:
        steps.append("Wait for more rows: those so far cannot decide the limit.")
    if report.unmatched_labels and not periods["labelled"].any():
        return [*steps, "Check the ids: no label matches a row, so the model's quality is not judged."]
    unseen = " Only labels can show that their link to the inputs still holds, so audit now and then."
    steps = steps or ["Nothing to do now." + unseen * (not periods["labelled"].iloc[-2:].any())]
    # These may only be late, so they are no finding.
    is_awaited = periods["labelled"].cummax().gt(0) & periods["labelled"].eq(0) & periods["rows"].gt(0)
    if awaited := [when(report, start) for start in periods["start"][is_awaited & periods.get("closed", True)]]:
        span = f"{counted(len(awaited), report._details.unit)} (from {listing(awaited, 3)})"
        steps.append(f"No label has come for {span}. If they are overdue, check their feed.")
    return steps


def summary(report: Content) -> str:
    status: str = report.status
    if tone(report) in ("failing", "changed") and tone(report) != status:
        status += f" in the latest {report._details.unit}, which cannot yet show that the finding below is over"
    entries = [("Status", status), *findings(report), *(("Next", step) for step in next_steps(report))]
    entries += [("Method", method(report)), *(("Warning", warning) for warning in report.warnings)]
    return "\n".join([printable(headline(report)), *(labelled(label, printable(text)) for label, text in entries)])


def _same(found: pd.DataFrame, one: pd.Series[Any]) -> pd.DataFrame:
    """The findings on the same subject that are over, or not, as this one is."""
    is_same = (found["kind"] == one["kind"]) & found["subject"].map(lambda subject: subject == one["subject"])
    is_same &= (found["check"] == one["check"]) | (one["kind"] != "data")
    same: pd.DataFrame = found.loc[is_same & ((found["state"] == "over") == (one["state"] == "over"))]
    return same


def _span(report: Content, same: pd.DataFrame) -> str:
    unit, count, first = report._details.unit, same["start"].nunique(), when(report, same["start"].min())
    return f"in the {unit} from {first}" if count == 1 else f"in {counted(count, unit)} from {first}"


def _latest_quality(report: Content, name: str) -> str:
    periods = report.periods[report.periods["rows"] > 0]
    if not len(periods) or pd.isna((latest := periods.iloc[-1])["metrics"].get(name, {}).get("upper")):
        return ""
    value = latest["metrics"][name]
    text = f"In the latest {report._details.unit} the" if len(report.periods) > 1 else "The"
    text += f" {METRIC_NAMES[name]}"
    if latest["labelled"] == latest["rows"]:
        text += f" was {value['realised']:.3g}"
    else:
        text += f" is estimated at {value['estimate']:.3g} ({value['lower']:.3g} to {value['upper']:.3g}, no guarantee)"
    text += f", against {value['reference']:.3g} in the reference."
    if 0 < latest["labelled"] < latest["rows"]:
        text += f" On the {counted(int(latest['labelled']), 'row')} with a label it is {value['realised']:.3g}."
    limits = listing(f"{METRIC_NAMES.get(metric, metric)} {limit:g}" for metric, limit in report.limits.items())
    if latest["decision"] in ("within_tolerance", "undetermined"):
        kept = "It keeps" if latest["decision"] == "within_tolerance" else "It is not decided whether it keeps"
        text += f" {kept} its limits: {limits}."
    return text + ("" if report.positive is None else f" The positive class is {quoted(str(report.positive))}.")
