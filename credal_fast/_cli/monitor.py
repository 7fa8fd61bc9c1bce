"""Watch STREAM for drift from REFERENCE, and print one line of JSON for each batch of rows.

Text that is piped in (STREAM is -) is read live. With --state, a run continues where the last one stopped.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import time
from collections.abc import Iterator
from typing import Any

import pandas as pd

import credal_fast as cf
from credal_fast._cli import inputs, options, outputs
from credal_fast._cli.report import Report, risk_verdict
from credal_fast._cli.wording import flag
from credal_fast._messages import counted

SUMMARY = "an alarm for drift in STREAM, to be checked as often as you like"

# Saving writes the whole reference, so while rows are waiting it is done no more often than this.
_SAVE_SECONDS = 1.0
_SETTINGS = ("method", "alpha", "tolerance", "run_length", "window", "thin", "rkhs_norm", "max_risk")
# How the files were read. A state keeps these flags in its notes, for a later run that leaves them out.
_READING = ("missing", "columns", "drop", "categorical", "loss_column", "header", "separator", "decimal", "encoding")
_NEW_STATE = "start a new --state to change that"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_files(parser, "reference", "stream")
    rows: dict[str, Any] = {"type": options.whole(1), "metavar": "ROWS"}

    alarm = parser.add_argument_group("the alarm; a resumed monitor keeps these, and its kernel")
    alarm.add_argument(
        "--method",
        choices=("auto", "betting", "permutation"),
        help="the last two assume independent rows (default: auto)",
    )
    alarm.add_argument("--alpha", type=options.probability, help="the chance of ever a false alarm (default: 0.05)")
    alarm.add_argument("--tolerance", type=options.non_negative, metavar="MMD", help="ignore shifts up to this size")
    alarm.add_argument(
        "--run-length",
        type=options.positive,
        metavar="ROWS",
        help="in place of --alpha: allow about one false alarm in this many rows",
    )
    alarm.add_argument(
        "--window", **rows, help="the latest rows to compare (default: a tenth of REFERENCE, 50 to 1000)"
    )
    alarm.add_argument("--thin", **rows, help="use one row in this many, for an autocorrelated stream")

    risk = parser.add_argument_group("the risk, of a loss from 0 to 1")
    options.add_losses(risk, "REFERENCE")
    options.add_risk(risk)

    run = parser.add_argument_group("this run")
    run.add_argument("--batch-size", **rows, default=256, help="the most rows for one line of output")
    run.add_argument(
        "--state", type=outputs.StateFile, metavar="FILE", help="resume from this file if it exists, and save to it"
    )
    run.add_argument(
        "--all-new", action="store_true", help="count every row, even if STREAM begins like an earlier one"
    )
    run.add_argument("--reset", action="store_true", help="clear the saved alarm, evidence and window first")
    outputs.add_plot(run, "at the end, ")
    run.add_argument(
        "--check",
        action="store_true",
        help="exit with 3 after an alarm; with 4 if rows are too few, or the last risk is not shown to be within R",
    )

    options.add_kernel(parser, bounded=True)
    options.add_computation(parser)
    parser.set_defaults(kernel=None, missing=None, keep_total=False)


def run(args: argparse.Namespace) -> Report:
    options.require(args, all_new="state", reset="state", allow_estimated="check")
    monitor = None
    if args.state and os.path.exists(args.state):
        monitor = cf.Monitor.load(args.state, backend=args.backend, threads=args.threads, progress=False)
        _recall_flags(args, monitor)
    typed = {name: getattr(args, name) for name in _READING if getattr(args, name)}
    args.missing = args.missing or "error"
    reference, pieces = inputs.reader(args).stream(args.source, args.target, **inputs.values(args))
    table, losses = reference.data, reference.values.get("losses")
    if monitor is not None and monitor.was_made_from(respelled := _as_version_0_1(table)):
        table, pieces = respelled, map(_as_version_0_1, pieces)
    if monitor is None:
        settings = options.given(args, *_SETTINGS) | options.comparison(args)
        monitor = cf.Monitor(table, kernel=options.kernel(args), losses=losses, progress=False, **settings)
    elif not monitor.was_made_from(table):
        raise ValueError(f"{args.state} was made from other reference rows or columns than {args.source}; {_NEW_STATE}")
    elif losses is not None and not monitor.was_made_from(table, losses):
        raise ValueError(f"{args.state} was not made with these losses; {_NEW_STATE}")
    monitor.notes["flags"] = typed | {"keep_total": args.keep_total}
    if args.reset:
        monitor.reset()

    output, name = _Output(args, monitor), "standard input" if args.target == "-" else args.target
    for result in monitor.follow(output.between(pieces), batch_size=args.batch_size, all_new=args.all_new, name=name):
        output.add(result)
    if output.is_empty:
        output.add(monitor.latest)
    output.flush()
    panels = 2 if monitor.rkhs_norm is None else 3
    outputs.save_plot(args.plot, monitor, (8.5, 2.1 * panels + 0.5), panels)
    return Report({}, "", *_verdict(monitor, args))


class _Output:
    """Prints a batch's line only once its rows are in the saved state, since a pipe may never bring them again."""

    def __init__(self, args: argparse.Namespace, monitor: cf.Monitor) -> None:
        self._args, self._monitor = args, monitor
        self._lines: list[str] = []
        self._notes_used, self._flushed = 0, time.monotonic()
        self._rows = 0 if monitor.latest is None else monitor.latest.rows
        self.is_empty = True

    def between(self, pieces: Iterator[Any]) -> Iterator[Any]:
        """The same pieces. What is pending is printed before each wait for the next."""
        for piece in pieces:
            yield piece
            self.flush()

    def add(self, result: cf.MonitorResult | None) -> None:
        data, notes = {"alarm": False, "rows": 0} if result is None else result.to_dict(), self._args.console.notes
        data |= {
            "batch_rows": data["rows"] - self._rows,
            "detectable_shift": self._monitor.detectable_shift,
            "warnings": notes[self._notes_used :],
        }
        self._lines.append(json.dumps(data, allow_nan=False) + "\n")
        self._rows, self._notes_used, self.is_empty = data["rows"], len(notes), False
        if self._args.state is None or time.monotonic() - self._flushed > _SAVE_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            if self._args.state is not None:
                self._monitor.save(self._args.state)
            self._args.console.show_notes()
            self._args.console.result("".join(self._lines))
            self._lines, self._flushed = [], time.monotonic()


def _as_version_0_1(table: Any) -> Any:
    """As its command stored rows: a list is the columns name[0], name[1], ..., 1.0 is 1, and TRUE is true."""
    for name, cells in table.items() if isinstance(table, pd.DataFrame) else ():
        if cells.dtype == object and hasattr(next(iter(filled := cells.dropna()), None), "shape"):
            parts = pd.DataFrame(filled.tolist(), filled.index).add_prefix(f"{name}[").add_suffix("]")
            table = table.drop(columns=name).join(parts)
        elif cells.dtype.kind == "O":
            found = (re.fullmatch(r"(?i)(-?\d+)\.0+|(true|false)", str(level)) for level in cells.unique())
            if spellings := {match[0]: (match[1] or match[2]).lower() for match in found if match}:
                table = table.copy(deep=False)
                table[name] = (
                    cells.astype(object).replace(spellings).astype(pd.api.types.pandas_dtype(cells.dtype.name))
                )
    return table


def _recall_flags(args: argparse.Namespace, monitor: cf.Monitor) -> None:
    """Refuses a flag that contradicts the saved monitor, and fills in those that say how its files are read."""
    kernel, saved, earlier = monitor.kernel, monitor.settings, dict(monitor.notes.get("flags", {}))
    saved["kernel"] = next((name for name, kind in options.KERNELS.items() if kind is type(kernel)), None)
    saved["sigma"] = getattr(kernel, "sigma", None)
    if isinstance(saved["rkhs_norm"], cf.FittedNorm):
        saved["rkhs_norm"] = None
    if saved.pop("missing") == "indicator":
        earlier["missing"] = "indicator"
    # A monitor that has stopped at its first gap may be told to drop or fill gaps, but it has no room for indicators.
    if earlier.get("missing", "error") != "error" or args.missing == "indicator":
        saved["missing"] = earlier.get("missing")
    for name, value in saved.items():
        if getattr(args, name) not in (None, value):
            how = f"without {flag(name)}" if value is None or value is False else f"with {flag(name)} {value}"
            raise ValueError(f"{args.state} was made {how.removesuffix(' True')}; {_NEW_STATE}")
    if args.losses is not None:
        earlier.pop("loss_column", None)
    args.keep_total = earlier.get("keep_total", True)  # version 0.1 counted such a row
    for name in _READING:
        setattr(args, name, getattr(args, name) or earlier.get(name, getattr(args, name)))


def _verdict(monitor: cf.Monitor, args: argparse.Namespace) -> tuple[str, bool]:
    """Why --check fails, if it does, and whether that is for want of evidence."""
    result, max_risk = monitor.latest, monitor.settings["max_risk"]
    if result is not None and result.alarm:
        is_doubtful = result.suggested_thin and monitor.settings["method"] != "auto"
        doubt = ", but the stream is autocorrelated, so it may be false" if is_doubtful else ""
        onset = "" if result.onset_row is None else f"; the shift began at about row {result.onset_row:,}"
        return f"drift: the alarm was raised at row {result.alarm_row:,}{doubt}{onset}", False
    if result is None or not monitor.can_alarm:
        return f"no values could raise the alarm within {counted(0 if result is None else result.rows, 'row')}", True
    if monitor.detectable_shift >= 1:
        return "hardly any shift could be told from chance with these rows", True
    if max_risk is None:
        return "", False
    if result.norm_refuted:
        return "the losses refute the norm on which the risk interval rests", True
    if result.suggested_thin:
        return "the stream is autocorrelated, so the risk interval may be too narrow", True
    return risk_verdict(result, "the risk on the last window", max_risk, 1, args.allow_estimated)
