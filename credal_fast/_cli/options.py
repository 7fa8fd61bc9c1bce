"""The flags that several commands share. A flag, once released, is for good."""

from __future__ import annotations

import argparse
import codecs
import math
from collections.abc import Callable
from typing import Any

from credal_fast._backends.select import BACKEND_NAMES
from credal_fast._cli.files.columns import Reading
from credal_fast._cli.files.table import FORMATS, Dialect, Limits
from credal_fast._cli.outputs import Input
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.registry import KERNELS


def _checked(convert: Callable[[str], Any], accept: Callable[[Any], bool], wanted: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if accept(value := convert(text)):
                return value
        except (ValueError, LookupError):
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, got {text!r}")

    return parse


def whole(minimum: int) -> Callable[[str], Any]:
    return _checked(int, lambda value: minimum <= value < 2**64, f"a whole number, {minimum} or more")


real = _checked(float, math.isfinite, "a number")
positive = _checked(float, lambda value: 0 < value < math.inf, "a positive number")
non_negative = _checked(float, lambda value: 0 <= value < math.inf, "a number, 0 or more")
probability = _checked(float, lambda value: 0 < value < 1, "strictly between 0 and 1")

_encoding = _checked(
    lambda name: codecs.lookup(name).name, lambda name: "0,".encode(name) == b"0,", "a code page, such as cp1251"
)
_separator = _checked(
    lambda text: {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text),
    lambda text: len(text) == 1 and not text.isalnum() and text not in '"\r\n.+-',
    "one punctuation mark, tab or space",
)


def add_files(
    parser: argparse.ArgumentParser,
    first: str = "source",
    second: str = "target",
    missing: str = "error",
    optional: bool = False,
) -> None:
    """Two files, found as `args.source` and `args.target` whatever the help calls them, and how to read them."""
    formats = f"{FORMATS}; FILE:NAME picks an array or sheet; - is stdin"
    files: dict[str, Any] = {"type": Input, "nargs": "?" if optional else None}
    parser.add_argument("source", metavar=first.upper(), **files, help=formats)
    parser.add_argument("target", metavar=second.upper(), **files, help="in any of those formats")
    group = parser.add_argument_group("reading the files")
    lists: dict[str, Any] = {"action": "append", "default": [], "metavar": "LIST"}
    group.add_argument("--columns", **lists, help="use only these: names, positions from 0, or ranges, as in age,3,5-9")
    group.add_argument("--drop", **lists, help="leave these columns out; -1 is the last")
    group.add_argument("--categorical", **lists, help="compare these columns as categories, whatever they hold")
    group.add_argument(
        "--missing",
        choices=("error", "drop", "median", "indicator"),
        default=missing,
        help=f"on a missing number: stop, drop its row, fill in the {first}'s median, or also compare how often it "
        f"is missing (default: {missing})",
    )
    group.add_argument("--header", choices=("yes", "no"), help="whether there is a row of names (default: detected)")
    group.add_argument("--separator", type=_separator, metavar="CHAR", help="or tab, or space (default: detected)")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark (default: detected)")
    group.add_argument(
        "--encoding", type=_encoding, metavar="NAME", help="of text that is not UTF-8 or UTF-16 (default: cp1252)"
    )
    limits = parser.add_argument_group("limits on a file")
    limits.add_argument(
        "--max-unpacked", type=positive, metavar="MB", help="default: 100 times the file's size, and at least 256"
    )
    limits.add_argument(
        "--max-columns", type=whole(1), default=Limits.columns, metavar="N", help=f"default: {Limits.columns:,}"
    )
    limits.add_argument(
        "--max-nesting",
        type=whole(1),
        default=Limits.nesting,
        metavar="N",
        help=f"of archives in archives, and of fields in fields (default: {Limits.nesting})",
    )


def add_kernel(
    parser: argparse.ArgumentParser,
    *,
    bounded: bool,
    standardize_default: str = "only if some column holds categories",
    standardize_over: str = "the first file",
) -> None:
    """`args.standardize` is None unless the user chose."""
    group = parser.add_argument_group("kernel")
    names = [name for name, kind in KERNELS.items() if not bounded or kind().bounded]
    group.add_argument(
        "--kernel", choices=names, default="gaussian", metavar="NAME", help=f"{', '.join(names)} (default: gaussian)"
    )
    group.add_argument("--sigma", type=positive, help="the bandwidth (default: the median distance)")
    add_standardize(group, standardize_default, standardize_over)


def add_standardize(parser: argparse._ActionsContainer, default: str, over: str = "the first file") -> None:
    parser.add_argument(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help=f"divide each column by its spread in {over} (default: {default})",
    )


def require_max_risk(check: bool, max_risk: float | None) -> None:
    if check and max_risk is None:
        raise ValueError("--check needs --max-risk, the risk to check against")


def add_computation(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("computation")
    group.add_argument("--backend", choices=BACKEND_NAMES, default="auto", help="default: auto")
    group.add_argument("--threads", type=whole(1), metavar="N", help="default: all that this process may use")
    group.add_argument("--seed", type=whole(0), default=0, metavar="N", help="for every random choice (default: 0)")


def reading(args: argparse.Namespace) -> Reading:
    header = None if args.header is None else args.header == "yes"
    limits = Limits(args.max_unpacked and math.ceil(args.max_unpacked * 10**6), args.max_columns, args.max_nesting)
    dialect = Dialect(header, args.separator, args.decimal, args.encoding, args.missing == "indicator", limits)
    return Reading(args.columns, args.drop, args.missing, dialect, args.categorical)


def missing(args: argparse.Namespace) -> str:
    """The library's `missing`. The other remedies are applied while reading."""
    return "indicator" if args.missing == "indicator" else "error"


def kernel(args: argparse.Namespace) -> Kernel:
    default = KERNELS[args.kernel]()
    if args.sigma is None:
        return default
    if default.resolved:
        raise ValueError(f"--sigma does not apply to --kernel {args.kernel}, which has no bandwidth")
    return default._replace(sigma=args.sigma)


def computation(args: argparse.Namespace) -> dict[str, Any]:
    return {"backend": args.backend, "threads": args.threads, "seed": args.seed}
