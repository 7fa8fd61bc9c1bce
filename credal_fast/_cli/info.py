"""Print the version, the backends and what they run on."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from credal_fast._cli.report import Report, aligned
from credal_fast._info import info

SUMMARY = "what this installation can do"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(args: argparse.Namespace) -> Report:
    data = info()
    return Report(data, aligned(_entries(data)))


def _entries(data: Mapping[str, Any], indent: str = "") -> Iterator[tuple[str, str]]:
    for name, value in data.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}", ""
            yield from _entries(value, indent + "  ")
        else:
            yield f"{indent}{name}", _text(value)


def _text(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return ", ".join(map(_text, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)
