"""Compare a log with a reference, period by period: is anything wrong with the model, its outputs or its data?"""

from __future__ import annotations

import argparse
from dataclasses import replace

import pandas as pd

import credal_fast as cf
from credal_fast._cli import inputs, model, options, outputs
from credal_fast._cli.report import Report

SUMMARY = "is anything wrong in CURRENT, since when, why, and what should be done?"

_KINDS = ("quality", "outputs", "data", "drift", "new")
_COLUMNS = ("time", "by", "id", "label", "prediction", "probability")
_PASSED_ON = ("every", "dayfirst", "time_format", "now", "state", "limits", "max_risk", "alpha")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the periods").add_argument
    add("--time", metavar="COL", help="the column of dates; in REFERENCE too, to allow for seasons")
    add(
        "--every",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="LENGTH",
        help="hour, day, week, month, quarter, year, or a number of rows (default: to suit the dates)",
    )
    add("--dayfirst", action=argparse.BooleanOptionalAction, help="whether 03/04 is in April (default: as dates show)")
    add("--time-format", metavar="FORMAT", help="of the dates, such as %%d.%%m.%%y, if it cannot be told")
    add("--now", metavar="TIME", help="a time, or clock; periods that ended before it without rows are findings")

    group = parser.add_argument_group("the report")
    add = group.add_argument
    add("--by", metavar="COL", help="also judge each segment of this column")
    add("--id", metavar="COL", help="the column that tells the rows apart, and joins --labels to them")
    add("--labels", type=outputs.Input, metavar="FILE", help="labels that came later, in the columns --id and --label")
    add("--alpha", type=options.probability, default=0.05, help="the chance of a false finding in a year")
    model.add_limits(group)
    add("--state", type=outputs.Database, metavar="FILE", help="keep the history in this SQLite file")
    add("--html", type=outputs.Output, metavar="FILE", help="save the report as a page")
    add("--check", action="store_true", help="exit with 3 on a finding, and with 4 if a limit is not decided")
    add(
        "--fail-on",
        type=_kinds,
        metavar="KINDS",
        help="check only for these of quality, outputs, data and drift; add new to let lasting findings pass",
    )
    model.add_arguments(parser, "the true class or number; in CURRENT it may be absent, or empty in places")
    inputs.add_files(parser, "reference", "current", missing="indicator")
    options.add_computation(parser)


def run(args: argparse.Namespace) -> Report:
    args.check = args.check or args.fail_on is not None
    reader = inputs.reader(args)
    reference, current, columns = reader.log(args.source, args.target, **options.given(args, *_COLUMNS))
    no_labels = pd.DataFrame(columns=[columns.get("id"), columns.get("label")])
    result = cf.report(
        reference,
        current,
        labels=None if args.labels is None else reader.table(args.labels, empty=no_labels).frame(),
        **columns,
        **options.given(args, *_PASSED_ON),
        **model.task_options(args),
        **options.computation(args),
    )
    warnings = tuple(map(args.console.worded, result.warnings))
    if args.html is not None:
        replace(result, warnings=tuple(dict.fromkeys([*args.console.notes, *warnings]))).to_html(args.html)
    text = str(replace(result, warnings=tuple(warning for warning in warnings if warning not in args.console.notes)))
    outcome, failing = result.check(args.fail_on), result.failing(args.fail_on)["text"]
    doubt = (
        "a limit is not decided" if (result.periods["decision"] == "undetermined").any() else "no label matches a row"
    )
    failure = failing.iloc[0] if len(failing) else doubt * (outcome == "undetermined")
    return Report(result.to_dict(), text, failure, outcome == "undetermined", result.warnings)


def _kinds(text: str) -> list[str]:
    """Checked before the run, which may write the history."""
    kinds = [kind.strip() for kind in text.lower().split(",")]
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise argparse.ArgumentTypeError(f"expected some of {', '.join(_KINDS)}; got {unknown[0]!r}")
    return kinds
