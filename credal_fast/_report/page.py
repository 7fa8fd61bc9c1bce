"""The report as one HTML file. Jinja escapes all text, and a chart's paths hold only numbers."""

from __future__ import annotations

from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array
from credal_fast._assess.limits import HIGHER_IS_BETTER
from credal_fast._messages import counted
from credal_fast._plots import label
from credal_fast._report import story
from credal_fast._report.changes import Shares, percent
from credal_fast._report.chart import Chart
from credal_fast._report.checks.quality import FLOOR, METRIC_NAMES
from credal_fast._report.content import Content

_MAP_LINES, _SHOWN_ROWS, _SHOWN_CELLS = 40, 10, 30


class Card(NamedTuple):
    title: Any
    note: str
    chart: Chart | None
    levels: Any = ()


def render(report: Content) -> str:
    import jinja2

    details, starts, found = report._details, story.starts(report), report.findings
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(label=label, percent=percent)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    scope = counted(int(report.periods["rows"].sum()), "row")
    scope += f" in {counted(len(starts), details.unit)}" * (len(starts) > 1)
    segments, of_segments = (
        table.assign(name=[f"{a} = {b}" for a, b in zip(table["by"], table["segment"], strict=True)])
        for table in (report.segments, found[found["segment"].notna()])
    )
    of_columns = found[(found["kind"] != "quality") & found["segment"].isna() & found["subject"].notna()]
    of_columns = of_columns[~of_columns["check"].isin(["volume", "repeats"])]
    return template.render(
        headline=story.headline(report),
        tone=story.tone(report),
        scope=f"{scope}, against a reference of {details.reference_rows:,}",
        findings=story.findings(report),
        steps=story.next_steps(report),
        warnings=report.warnings,
        starts=starts,
        unit=details.unit,
        kind_map=_heat_map(report, segments[:0], found.assign(name=found["kind"])),
        timelines=_timelines(report, starts),
        metrics=_metrics(report, starts),
        column_map=_heat_map(
            report, report.columns.rename(columns={"column": "name"}), of_columns.assign(name=of_columns["subject"])
        ),
        segment_map=_heat_map(report, segments, of_segments),
        moved=[
            Card(name, change.detail, _histogram(shares), shares.levels) for name, change, shares in details.pictures
        ],
        unusual=_unusual(report),
        method=story.method(report),
    )


def _flags(report: Content, findings: pd.DataFrame) -> Array:
    return report.periods["start"].isin(findings["start"]).to_numpy()


def _heat_map(report: Content, tests: pd.DataFrame, findings: pd.DataFrame) -> dict[str, Any]:
    """Lines of (name, cells), the worst first. A cell is its style and its text. Only a finding has a text."""
    lines: dict[Any, dict[Any, tuple[str, str]]] = {name: {} for name in findings["name"]}
    for name, start, pvalue in zip(tests["name"], tests["start"], tests["pvalue"], strict=True):
        lines.setdefault(name, {})[start] = "hint" if pvalue <= min(4 * report.alpha, 0.5) else "quiet", ""
    for name, start, kind, text in findings[["name", "start", "kind", "text"]][::-1].itertuples(index=False):
        lines[name][start] = "failing" if kind == "quality" else "changed", text
    blanks = {start: ("quiet" * bool(rows), "") for start, rows in report.periods[["start", "rows"]].itertuples(False)}
    shown = [(name, [cells.get(*blank) for blank in blanks.items()]) for name, cells in [*lines.items()][:_MAP_LINES]]
    return {"lines": shown, "more": len(lines) - len(shown)}


def _timelines(report: Content, starts: list[str]) -> list[Card]:
    periods, details, found = report.periods, report._details, report.findings
    rows, mmds = periods["rows"].to_numpy(), periods["mmd"].to_numpy()

    def bars(values: Array, flags: Array, *shown: Any) -> Chart:
        chart = Chart(starts, 0, values, *shown)
        chart.bars("plain", 0, values)
        chart.bars("changed", 0, np.where(flags, values, np.nan), "a finding")
        chart.dots("changed dot", np.where(flags & ~(values > 0), 0, np.nan))
        return chart

    distance = bars(mmds, periods["drift"].to_numpy(), details.mmd_floor)
    distance.rule("threshold", details.mmd_floor, "the least joint change that counts, {:.2g}")
    volume = bars(rows, odd := _flags(report, found[found["check"].isin(["volume", "repeats"])]))
    usual = rows[~odd & np.asarray(periods.get("closed", True))]
    volume.rule("reference", np.median(usual) if len(usual) else None, "usual, {:,.0f}")
    cards = [Card("Inputs", "Their distance from the reference (MMD). Chance or a season can pass the line.", distance)]
    if len(rows) > 1:
        cards.append(Card("Rows", f"The latest {details.unit} has {counted(int(rows[-1]), 'row')}.", volume))
    if details.scores and details.scores[0]:
        reference, *scores = (values or [np.nan] * 5 for values in details.scores)
        chart, quantiles = Chart(starts, reference, scores), np.transpose(scores)
        moved = _flags(report, found[found["kind"] == "outputs"])
        for style, chosen, name in (("blue", ~moved, ""), ("changed", moved, "a finding")):
            chart.bars(f"{style} faint", np.where(chosen, quantiles[0], np.nan), quantiles[4])
            chart.bars(style, np.where(chosen, quantiles[1], np.nan), quantiles[3], name)
        chart.steps("line", quantiles[2], "median")
        for value, name in zip(reference[::2], ("the reference's 5%, 50% and 95%", "", ""), strict=True):
            chart.rule("reference", value, name)
        cards.append(Card("Scores", "The middle half of them, and the middle 90%.", chart))
    if details.risk_metric is not None and len(rows) > 1:
        labelled = periods["labelled"].to_numpy()
        coverage = bars(100 * labelled / np.maximum(rows, 1), _flags(report, found[found["check"] == "labels"]), 100)
        cards.append(Card("Labels", f"The percentage of rows that have one: {labelled.sum():,} in all.", coverage))
    return cards


def _metrics(report: Content, starts: list[str]) -> list[Card]:
    """Those with a finding come first. Accuracy mirrors the error rate, so it is shown only for its limit."""
    periods, cards = report.periods, []
    found = report.findings[(report.findings["kind"] == "quality") & report.findings["segment"].isna()]
    rows, labelled = periods["rows"].to_numpy(), periods["labelled"].to_numpy()
    names = dict.fromkeys([*found["subject"], *report.limits, *periods["metrics"].iloc[0]])
    is_whole, last = (labelled == rows) & (rows > 0), np.flatnonzero(rows).max(initial=0)
    if "error" in names and "accuracy" not in report.limits:
        names.pop("accuracy", None)
    for name in (name for name in names if name in periods["metrics"].iloc[0]):
        table = pd.DataFrame([item[name] for item in periods["metrics"]], dtype=float)
        estimate, lower, upper = (table[key].mask(is_whole).to_numpy() for key in ("estimate", "lower", "upper"))
        truth, reference, limit = table["realised"].to_numpy(), table["reference"].iloc[0], report.limits.get(name)
        floor = 1 - (1 - reference) * (1 + FLOOR) if name in HIGHER_IS_BETTER else reference * (1 + FLOOR)
        chart = Chart(starts, estimate, lower, upper, truth, reference, limit, floor)
        chart.bars("blue faint", lower, upper, width=1)
        chart.steps("line", estimate, "estimate")
        chart.rule("reference", reference, "reference, {:.3g}")
        chart.rule("threshold", floor, "the least loss that counts, {:.3g}")
        chart.rule("limit", limit, "your limit, {:g}")
        chart.dots("plain dot", np.where(is_whole, np.nan, truth), "some labels in")
        chart.dots("dot", np.where(is_whole, truth, np.nan), "all labels in")
        flags = _flags(report, found[found["subject"] == name])
        chart.dots("failing dot", np.where(flags, np.where(np.isnan(truth), estimate, truth), np.nan), "a finding")
        notes = [f"Latest estimate {estimate[last]:.3g} ({lower[last]:.3g} to {upper[last]:.3g})."]
        notes = [] if np.isnan(estimate[last]) else notes
        for known in np.flatnonzero(~np.isnan(truth))[-1:]:
            basis = "with all labels in" if is_whole[known] else f"on {counted(int(labelled[known]), 'labelled row')}"
            since = f", in the {report._details.unit} from {starts[known]}" * (len(starts) > 1)
            notes.insert(0, f"{truth[known]:.3g} {basis}{since}.")
        title = METRIC_NAMES.get(name, name)
        cards.append(Card(title[0].upper() + title[1:], " ".join(notes) or "It is undefined.", chart))
    return cards


def _histogram(shares: Shares) -> Chart | None:
    if not shares.histogram:
        return None
    edges, before, after = map(np.asarray, shares.histogram)
    digits = 3 + int(np.log10(max(np.abs(edges).max() / (edges[-1] - edges[0]), 1)))
    # Whole numbers have a bar each. Other values are named at the axis's two ends.
    is_whole = (np.diff(edges) == 1).all()
    values = edges[1:] - 0.5 if is_whole else np.linspace(edges[0], edges[-1], len(before))
    chart = Chart([f"{float(f'{value:.{digits}g}'):,.15g}" for value in values], 0, 100 * before, 100 * after)
    chart.bars("plain", 0, 100 * before, width=1)
    chart.steps("after", 100 * after)
    return chart


def _unusual(report: Content) -> dict[str, Any]:
    """The columns that moved come first."""
    cells, moved = report._details.unusual[:_SHOWN_ROWS], [name for name, _, _ in report._details.pictures]
    names = [name for name in dict.fromkeys([*moved, *cells.columns]) if name in cells.columns][:_SHOWN_CELLS]

    def shown(value: Any) -> str:
        if np.ndim(value):
            return f"({counted(np.size(value), 'number')})"
        return "" if pd.isna(value) else f"{value:.6g}" if isinstance(value, (float, np.floating)) else str(value)

    lines = zip(
        report.unusual_rows.itertuples(), zip(*(map(shown, cells[name]) for name in names), strict=True), strict=False
    )
    return {"names": names, "lines": [(item.row, item.distance, values) for item, values in lines]}
