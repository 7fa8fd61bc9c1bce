"""The flags that name a command's two files and say how to read them."""

from __future__ import annotations

import argparse
from typing import Any

import credal_fast as cf
from credal_fast._cli.options import given, positive, whole
from credal_fast._cli.outputs import Input

_FORMATS = "CSV, TSV, JSON Lines, ARFF, Excel, Parquet, Arrow, .npy, .npz and safetensors"
_VALUES = ("label", "prediction", "probability", "losses", "target_losses", "confidence")
_VALUE_COLUMNS = ("loss_column", "target_loss_column", "confidence_column")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class _Default(str):
    """A flag's value that the user did not type."""


def add_files(
    parser: argparse.ArgumentParser,
    first: str = "source",
    second: str = "target",
    missing: str = "error",
    optional: bool = False,
) -> None:
    """Two files, found as `args.source` and `args.target` whatever the help calls them, and how to read them."""
    files: dict[str, Any] = {"type": Input, "nargs": "?" if optional else None}
    parser.add_argument(
        "source", metavar=first.upper(), **files, help=f"{_FORMATS}; FILE:NAME picks an array or sheet; - is stdin"
    )
    parser.add_argument("target", metavar=second.upper(), **files, help="in any of those formats")
    group = parser.add_argument_group("reading the files")
    lists: dict[str, Any] = {"action": "append", "default": [], "metavar": "LIST"}
    group.add_argument("--columns", **lists, help="use only these: names, positions from 0, or ranges, as in age,3,5-9")
    group.add_argument("--drop", **lists, help="leave these columns out; -1 is the last")
    group.add_argument("--categorical", **lists, help="compare these columns as categories, whatever they hold")
    group.add_argument(
        "--missing",
        choices=("error", "drop", "median", "indicator"),
        default=_Default(missing),
        help=f"on a missing number: stop, drop its row, fill in the {first}'s median, or also compare how often it "
        f"is missing (default: {missing})",
    )
    group.add_argument("--header", choices=("yes", "no"), help="whether there is a row of names (default: detected)")
    group.add_argument("--separator", metavar="CHAR", help="or tab, or space (default: detected)")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark (default: detected)")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251 (default: Unicode, or else cp1252)")
    limits = parser.add_argument_group("limits on a file")
    limits.add_argument(
        "--max-unpacked", type=positive, metavar="MB", help="default: 100 times the file's size, and at least 256"
    )
    limits.add_argument("--max-columns", type=whole(1), metavar="N", help="default: 2,000,000")
    limits.add_argument(
        "--max-nesting",
        type=whole(1),
        metavar="N",
        help="of archives in archives, and of fields in fields (default: 8)",
    )


def dialect(args: argparse.Namespace) -> dict[str, Any]:
    """Arguments of `cf.files.read`. A line of empty cells is a row only for one who asks to compare gaps."""
    has_model = bool(given(args, "prediction", "probability"))
    return {
        "header": args.header and args.header == "yes",
        "separator": _SEPARATORS.get(args.separator, args.separator),
        "decimal": args.decimal,
        "encoding": args.encoding,
        "keep_empty_rows": args.missing == "indicator" and not isinstance(args.missing, _Default) and not has_model,
    }


def reader(args: argparse.Namespace) -> cf.files.Reader:
    choices = given(args, "columns", "drop", "categorical", "missing", "keep_total")
    return cf.files.Reader(**choices, **dialect(args), **given(args, "max_unpacked", "max_columns", "max_nesting"))


def values(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that name a column or a file with a value for each row, such as a label."""
    return given(args, *_VALUES, *_VALUE_COLUMNS)


def load(args: argparse.Namespace) -> tuple[Any, Any]:
    """The source's sample and the target's."""
    samples = reader(args).pair(args.source, args.target, **values(args))
    args.console.show_notes_if_watched()
    return samples
