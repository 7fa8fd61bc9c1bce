"""What every reader is told about its file, and how it refuses one."""

from __future__ import annotations

import importlib
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from credal_fast._messages import Message, listing
from credal_fast._warnings import warn

FORMATS = "CSV, TSV, JSON Lines, ARFF, Excel, Parquet, Arrow, .npy, .npz and safetensors"
MAX_COLUMNS, MAX_NESTING = 2_000_000, 8

# Text and tables of numbers seldom pack tighter than 20 to 1, and a small file may be far more regular than that.
_UNPACKED_RATIO, _UNPACKED_MEGABYTES = 100, 256


@dataclass(frozen=True)
class Settings:
    """The arguments of `api.read`. `label` is the file as the user named it."""

    label: str
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    text: bool | Collection[str | int] = ()
    like: Any = None
    keep_empty_rows: bool = False
    keep_total: bool = False
    max_unpacked: float | None = None
    max_columns: int = MAX_COLUMNS
    max_nesting: int = MAX_NESTING

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r"[\t\x1f !#-*,/:-@[-`{-~]", self.separator):
            raise self.refusal(": `separator` must be ASCII punctuation, tab or space, got {x!r}", x=self.separator)
        if self.decimal not in (None, ".", ",") or self.header not in (None, True, False):
            raise self.refusal(": `decimal` must be '.' or ',', and `header` True or False")

    @property
    def known(self) -> pd.DataFrame:
        """The frame of `like`, or an empty one."""
        return self.like if isinstance(self.like, pd.DataFrame) else pd.DataFrame()

    def refusal(self, template: str, kind: str = "unreadable_file", /, **fields: Any) -> ValueError:
        """The template of a `Message`, which goes on from the file's name."""
        return ValueError(Message(kind, "{file}" + template, file=self.label, **fields))

    def note(self, template: str, /, **fields: Any) -> None:
        warn(Message("file_note", "{file}: " + template, file=self.label, **fields))

    def for_size(self, size: int) -> Settings:
        """With the default limit for a file of so many bytes."""
        return replace(self, max_unpacked=self.max_unpacked or max(_UNPACKED_MEGABYTES, _UNPACKED_RATIO * size / 1e6))

    def require_size(self, size: float) -> None:
        if size > (limit := self.max_unpacked or 0) * 1e6:
            raise self.refusal(f" unpacks to more than {limit:,.6g} MB; `max_unpacked` raises that limit")

    def require_columns(self, count: int) -> None:
        if count > self.max_columns:
            raise self.refusal(f" has more than {self.max_columns:,} columns; `max_columns` raises that limit")

    def require_depth(self, depth: int) -> None:
        if depth > self.max_nesting:
            raise self.refusal(f" is nested more than {self.max_nesting} deep; `max_nesting` raises that limit")

    def choose(self, members: Sequence[str], wanted: str | None, noun: str) -> str:
        """The array, sheet or file that FILE:NAME asks for, or the only one."""
        fields = {"noun": noun, "names": listing(map(repr, members))}
        if not members:
            raise self.refusal(" is empty: it has no {noun}", **fields)
        if wanted is None and len(members) > 1:
            example = shlex.quote(f"{self.label}:{members[0]}")
            raise self.refusal(" has several {noun}s ({names}); choose one, as in {example}", example=example, **fields)
        if wanted is not None and wanted not in members:
            raise self.refusal(": the file has no {noun} named {wanted!r}, only {names}", wanted=wanted, **fields)
        return wanted or members[0]

    def library(self, name: str) -> Any:
        """An optional package that this file's format needs."""
        try:
            return importlib.import_module(name)
        except ImportError:
            raise self.refusal(" needs another package: pip install {name}", name=name.replace("_", "-")) from None
