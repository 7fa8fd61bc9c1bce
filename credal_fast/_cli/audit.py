"""Label a few rows of TARGET, and get an interval for the model's risk that holds whatever the shift.

The first run writes a sheet of rows. Fill in its empty column, and pass it back with --labelled; repeat until the risk
is decided. With SOURCE, an estimate picks the rows, so that fewer are needed. Later runs need only --state.
The sheet's column "row" counts TARGET's rows from 0, without the header.
"""

from __future__ import annotations

import argparse
import hashlib
import itertools
import json
import os
import secrets
import shlex
from contextlib import suppress
from typing import Any

from credal_fast import Assessment, Audit, Comparison
from credal_fast._cli import assess, inputs, model, options, outputs, sheet
from credal_fast._cli.batch import Batch, first_format_digests
from credal_fast._cli.console import PROGRAM
from credal_fast._cli.report import Report
from credal_fast._cli.wording import flag
from credal_fast._messages import counted, labelled, message_of, printable
from credal_fast._warnings import warn

SUMMARY = "say which rows of TARGET to label, and turn the labels into a guarantee"

_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE = 25, 200
_SETTINGS = ("max_risk", "limits", "budget", "delta", "loss_range", "cap")
_MODEL = ("prediction", "probability", "classes", "positive")
# A sheet's own lines show its dialect, whatever the flags say of the batch. None of them is a total.
_SHEET_DIALECT = dict.fromkeys(("header", "separator", "decimal", "encoding", "keep_empty_rows")) | {"keep_total": True}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("each run")
    group.add_argument("--state", type=outputs.StateFile, metavar="FILE", required=True, help="where the audit is kept")
    group.add_argument("--labelled", type=outputs.Input, metavar="FILE", help="a sheet that was filled in, even partly")
    group.add_argument(
        "--give-up",
        type=options.whole(0),
        nargs="+",
        metavar="ROW",
        help="rows that nobody can label; they count at their worst",
    )
    group.add_argument(
        "--next",
        type=options.whole(0),
        metavar="N",
        help=f"draw N more rows (default: the whole budget, or {_ROWS_AT_ONCE} or more whenever a decision needs more)",
    )
    group.add_argument(
        "--to-label",
        type=outputs.Output,
        metavar="FILE",
        help="a new .csv file for the sheet (default: beside the state)",
    )
    group.add_argument("--show", action="append", default=[], metavar="LIST", help="more columns for the sheets")
    group.add_argument("--check", action="store_true", help="exit with 3 if the limit is missed, and 4 while undecided")
    outputs.add_plot(group)
    group = parser.add_argument_group("the first run")
    model.add_limits(group)
    group.add_argument(
        "--budget", type=options.whole(1), metavar="N", help="label exactly N rows, for the best interval"
    )
    group.add_argument("--delta", type=options.probability, help="the chance that the interval misses (default: 0.05)")
    group.add_argument(
        "--loss-range",
        nargs=2,
        type=options.real,
        metavar=("LOW", "HIGH"),
        help="a regression needs this or --cap (default: 0 1)",
    )
    group.add_argument("--cap", type=options.positive, metavar="HIGH", help="count a larger loss as this much")
    inputs.add_files(parser, missing="indicator", optional=True)
    assess.add_estimate(parser)
    (seed,) = (action for action in parser._actions if action.dest == "seed")
    seed.default, seed.help = None, "chooses the rows (default: one that follows from TARGET and the model)"


def run(args: argparse.Namespace) -> Report:
    given = args.target or args.source
    if given == "-":
        raise ValueError("an audit reads TARGET again for each sheet, so save it to a file")
    audit, batch = _resume(args, given) if os.path.exists(args.state) else _start(args, given)
    if args.check and audit.decision is None:
        raise ValueError("--check needs --max-risk or --limit, to check against")
    notes = audit.notes["command"]
    form = sheet.Form(notes["blank"], notes["token"])
    if args.labelled is not None:
        _record(args, audit, form, batch)
    audit.give_up(args.give_up or [])
    if args.labelled is not None or args.give_up:
        audit.save(args.state)  # whatever becomes of the next sheet

    new, path = audit.next(_usual_rows(audit) if args.next is None else args.next), None
    if len(pending := audit.pending.tolist()) and (len(new) or args.next is not None or args.to_label or args.show):
        path, batch = _sheet_path(args), batch or _stored_batch(args, audit)
        notes["columns"] = _shown(args, batch, notes.get("columns"))
        sheet.write(path, form, batch, pending, notes["columns"])
    audit.save(args.state)
    outputs.save_plot(args.plot, audit)

    text, data = str(audit), audit.to_dict()
    if pending:
        where = f"in {printable(path)}" if path else f"of the {counted(len(pending), 'row')} still to label"
        words = [PROGRAM, "audit", "--state", args.state, "--labelled", path or "SHEET"]
        step = f"Fill in the column {form.blank!r} {where} (rows count from 0), and then run:"
        text += f"\n{labelled('Next', step)}\n{'':12}{printable(shlex.join(words))}"
    faults = {"exceeds_tolerance": "is past its limit", "undetermined": "may lie on either side of its limit"}
    failure = f"the {data['metric']} {faults[data['decision']]}" if data["decision"] in faults else ""
    if args.check and not failure and batch is None and os.path.exists(notes.get("file", "")):
        try:
            _stored_batch(args, audit)
        except ValueError as error:  # a script would take the pass for one of the rows that the file holds today
            failure = str(error)
    return Report(data | {"to_label": path}, text, failure, bool(failure) and data["decision"] != "exceeds_tolerance")


def _usual_rows(audit: Audit) -> int:
    data = audit.to_dict()
    if data["budget"] or data["pending"] or data["decision"] not in (None, "undetermined"):
        return int(data["budget"] or 0)
    half_the_rest = (data["labels_needed"] - data["labelled"]) // 2 if data["limits"] and data["labels_needed"] else 0
    return min(max(half_the_rest, _ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)


def _start(args: argparse.Namespace, given: str | None) -> tuple[Audit, Batch]:
    if given is None or args.labelled is not None:
        raise ValueError(f"there is no audit in {args.state}; to start one, name TARGET and leave out --labelled")
    batch = Batch(args, given, dialect := inputs.dialect(args) | {"keep_total": False})
    token = hashlib.sha256(json.dumps([batch.digest, _model_flags(args)]).encode()).hexdigest()
    settings = options.given(args, *_SETTINGS)
    settings["seed"], args.seed = int(token[:12], 16) if args.seed is None else args.seed, args.seed or 0
    if args.target is not None:
        assessment = _assessment(args)
        if assessment.rows["target"] != batch.rows:
            raise ValueError("an audit is of all the rows of TARGET, so use --missing indicator")
        audit = Audit(assessment, **settings)
    elif args.label is not None:
        raise ValueError("without SOURCE there is no --label")
    elif said := _outputs(args, batch):
        audit = Audit.from_outputs(**said, **model.task_options(args), **settings)
    else:
        audit = Audit(batch.rows, **settings)
    is_known = audit.predictions is not None
    if is_known and audit.to_dict()["classes"] is None and args.loss_range is None and args.cap is None:
        raise ValueError("an audit of a regression needs --loss-range 0 HIGH, the largest possible error, or a --cap")
    audit.notes["command"] = {
        "file": os.path.abspath(os.path.expanduser(given)),
        "dialect": dialect,
        "cells": batch.digest,
        "model": _model_flags(args),
        "blank": "label" if is_known else "loss",
        "token": token if is_known else secrets.token_hex(16),  # losses are of a model that nothing else names
        "columns": _shown(args, batch, None),
    }
    return audit, batch


def _assessment(args: argparse.Namespace) -> Assessment:
    try:
        return assess.estimate(args, limits=args.limits)[0]
    except ValueError as error:
        if args.metrics or getattr(message_of(error), "kind", None) != "doubtful_positive":
            raise
    args.metrics = ["error"]  # the usual metrics need a positive class, but this audit may not
    return assess.estimate(args, limits=args.limits)[0]


def _resume(args: argparse.Namespace, given: str | None) -> tuple[Audit, Batch | None]:
    audit = Audit.load(args.state)
    if isinstance(audit, Comparison):
        raise ValueError(f"{args.state} holds a comparison of two models; go on with it in Python")
    stored, advice = audit.to_dict(), "leave it out, or start another audit with another --state"
    if stored["max_risk"] is not None:
        stored["limits"] = {"mae" if "mae" in (args.limits or {}) else "error": stored["max_risk"]}
    asked = {name: getattr(args, name) for name in _SETTINGS}
    asked["budget"] = args.budget and min(args.budget, stored["rows"])
    asked["costs"] = stored["costs"] and args.costs and list(args.costs)
    for name, value in asked.items():
        if value is not None and value != stored[name]:
            raise ValueError(
                f"{flag(name)} differs from the audit in {args.state}, which has {stored[name]}; the guarantee needs "
                f"it fixed in advance, so {advice}"
            )
    # An audit from Python may have a loss of its own, which no label gives.
    has_labels = "command" in audit.notes and audit.predictions is not None
    notes = audit.notes.setdefault("command", {})
    notes.setdefault("blank", "label" if has_labels else "loss")
    notes.setdefault("token", secrets.token_hex(16))
    is_other = any(value not in (None, notes.get("model", {}).get(name)) for name, value in _model_flags(args).items())
    batch = _stored_batch(args, audit, given) if given or is_other else None
    if batch and is_other and not _is_same_model(args, audit, batch):
        flags = ", ".join(map(flag, options.given(args, *_MODEL)))
        raise ValueError(f"{args.state} is not an audit of the model that {flags} names; {advice}")
    return audit, batch


def _is_same_model(args: argparse.Namespace, audit: Audit, batch: Batch) -> bool:
    stored, predictions = audit.to_dict(), audit.predictions
    if predictions is None:
        return False
    said = _outputs(args, batch) or {"predictions": predictions}
    task = {"classes": args.classes or stored["classes"], "positive": args.positive}
    other = Audit.from_outputs(**said, **task, metrics=None if stored["classes"] else "mae")
    try:
        distances = audit.losses(range(batch.rows), other.predictions)  # type: ignore[arg-type]
    except ValueError:
        return False
    is_turned = stored["positive"] is not None and str(other.to_dict()["classes"][-1]) != str(stored["positive"])
    return not is_turned and not distances.any()


def _model_flags(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _MODEL}


def _outputs(args: argparse.Namespace, batch: Batch) -> dict[str, Any]:
    """The arguments of `Audit.from_outputs` that are columns."""
    names = {"prediction": "predictions", "probability": "probabilities"}
    given, table = options.given(args, *names), batch.table
    return {names[name]: table.frame(table.pick([text], name)).squeeze(axis=1) for name, text in given.items()}


def _stored_batch(args: argparse.Namespace, audit: Audit, given: str | None = None) -> Batch:
    """An audit from Python is tied to the first file that is named for it."""
    notes = audit.notes["command"]
    if not (file := given or notes.get("file")):
        raise ValueError("this audit was started in Python, so name TARGET to get a sheet")
    stored = notes.setdefault("dialect", inputs.dialect(args) | {"keep_total": False})
    dialect = {name.replace("keeps", "keep"): value for name, value in stored.items()}
    batch = Batch(args, file, {"keep_total": True} | dialect)  # version 0.1 counted such a row
    if (
        batch.rows != audit.to_dict()["rows"]
        or notes.get("cells", batch.digest) != batch.digest
        or ("digest" in notes and notes["digest"] not in first_format_digests(batch))
    ):
        raise ValueError(f"{file} no longer holds the rows that {args.state} audits; name the original file as TARGET")
    notes.pop("digest", None)
    notes.update(file=os.path.abspath(os.path.expanduser(file)), cells=batch.digest)
    return batch


def _shown(args: argparse.Namespace, batch: Batch, earlier: list[int] | None) -> list[int]:
    """The sheet's columns: all that were not dropped, less an embedding, and those of --show."""
    has_source = args.target is not None and (args.drop or args.columns)
    source = inputs.reader(args).table(args.source) if has_source else None
    dropped, only = (batch.table.pick(getattr(args, name), name, source) for name in ("drop", "columns"))
    added = batch.table.pick(args.show, "show")
    usual = batch.readable(sorted({*only}) or range(batch.table.data.shape[1])) if only or earlier is None else earlier
    return sorted({*usual} - {*dropped} | {*added})


def _record(args: argparse.Namespace, audit: Audit, form: sheet.Form, batch: Batch | None) -> None:
    """A sheet may come back again with more of it filled in."""
    filled = sheet.Filled(Batch(args, args.labelled, _SHEET_DIALECT), form, audit)
    if not filled.is_marked:
        if batch is None:
            with suppress(ValueError, OSError):  # labels are taken even if the batch is gone
                batch = _stored_batch(args, audit)
        if batch is not None:
            filled.require_rows_of(batch)
    answers, found = audit.recorded, filled.losses()
    new = [(row, loss) for row, loss in found if answers.get(row) != loss]
    if not new:
        raise ValueError(f"{args.labelled} has no label" + (" that was not recorded before" if found else " filled in"))
    if len(new) < len(found):
        warn(f"skipped {counted(len(found) - len(new), 'row')} of {args.labelled} that were recorded before")
    audit.record(*zip(*new, strict=True))


def _sheet_path(args: argparse.Namespace) -> str:
    if args.to_label is None:
        names = (f"{os.path.splitext(args.state)[0]}-{number}.csv" for number in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))
    if os.path.exists(args.to_label) and os.path.getsize(args.to_label):
        raise ValueError(f"--to-label {args.to_label} exists, and may hold labels; name a new file")
    if not args.to_label.lower().endswith(".csv"):
        raise ValueError(f"--to-label must end in .csv, got {args.to_label}")
    return str(args.to_label)
