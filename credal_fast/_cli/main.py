"""Parses the arguments, runs one command, prints its report and chooses the exit status."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from typing import NoReturn

import credal_fast as cf
from credal_fast._cli import assess, audit, certify, drift_report, info, mmd, monitor, outputs, two_sample
from credal_fast._cli.console import PROGRAM, Console

COMMANDS = {
    "report": drift_report,
    "assess": assess,
    "audit": audit,
    "mmd": mmd,
    "test": two_sample,
    "certify": certify,
    "monitor": monitor,
    "info": info,
}

SUCCESS, BAD_INPUT, CHECK_FAILED, UNDETERMINED, INTERRUPTED = 0, 2, 3, 4, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


class _PrintFolder(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: object, **unnamed: object) -> None:
        print(self.const())
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    # No abbreviations: a later flag would make them ambiguous and break scripts.
    parser = _Parser(
        prog=PROGRAM,
        description="How far a target sample has moved from a source sample, and what that means for a model's risk.",
        epilog="Exit status: 0 on success, 2 on bad input, 3 when --check fails, 4 when it cannot decide.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {cf.__version__}")
    for flag, folder, what in (
        ("--cmake-dir", cf.get_cmake_dir, "CMake config"),
        ("--include-dir", cf.get_include, "headers"),
    ):
        parser.add_argument(
            flag, action=_PrintFolder, nargs=0, const=folder, help=f"print the folder of the C++ {what}"
        )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.SUMMARY, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        for action in command._actions:
            if action.nargs != 0 and action.default not in (None, []) and "default:" not in str(action.help):
                action.help = f"{action.help} (default: {action.default})"
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    with Console() as console:
        try:
            return _run(argv, console)
        except KeyboardInterrupt:
            console.fail("interrupted", kind="")
            return INTERRUPTED
        except SystemExit as stop:  # after --help and its like
            console.result("")
            return int(stop.code or 0)


def _run(argv: Sequence[str] | None, console: Console) -> int:
    args = console.args
    try:
        build_parser().parse_args(argv, args)
        with outputs.guarded(args):
            report = COMMANDS[args.command].run(args)
        notes = list(dict.fromkeys([*map(console.worded, report.warnings), *console.notes]))
        console.show_notes()
        if report.data:  # a command that prints as it goes has none
            data = {**report.data, "warnings": notes}
            console.result((json.dumps(data, indent=2, allow_nan=False) if args.json else report.text) + "\n")
    except MemoryError as error:
        console.fail(f"out of memory: {console.worded(error)}".rstrip(": "))
        return BAD_INPUT
    except (ValueError, TypeError, RuntimeError, OSError) as error:
        is_about_a_file = isinstance(error, OSError) and error.filename and error.strerror
        console.fail(f"{error.filename}: {error.strerror.lower()}" if is_about_a_file else console.worded(error))  # type: ignore[union-attr]
        return BAD_INPUT
    if report.failure and getattr(args, "check", False):
        console.fail(report.failure, kind="check undecided" if report.undetermined else "check failed")
        return UNDETERMINED if report.undetermined else CHECK_FAILED
    return SUCCESS
