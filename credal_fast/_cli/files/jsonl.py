"""JSON Lines, from a file or a pipe, and a JSON file that is one list of rows. A row is an object, or a list."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from credal_fast._cli.files.arrow import flattened
from credal_fast._cli.files.cells import Converter
from credal_fast._cli.files.numbers import TEXT
from credal_fast._cli.files.records import Records
from credal_fast._cli.files.table import Dialect, Fault, Table
from credal_fast._messages import quoted

SIGNATURE = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{]|-?\d[\d.eE+-]*\s*(,|\]\s*(\n|$))))')


class JsonReader:
    """Turns each batch of lines into a table. A key that a row lacks is a missing value."""

    def __init__(self, label: str, dialect: Dialect, *, is_live: bool = False) -> None:
        self._label, self._dialect, self._is_live = label, dialect, is_live
        self._converter = Converter(label, dialect, is_live=is_live)
        self._names: list[str] | None = None
        self._kind: type | None = None

    def read(self, lines: Records, is_last: bool = True) -> Table | None:
        """None, if a pipe has not yet brought a row."""
        rows, numbers, broken = self._rows(lines.part(lines.matching(r"\S")))
        if not rows and self._names is None:
            if broken or is_last:
                raise ValueError(f"{self._label}: {broken[0][1]}" if broken else f"{self._label} is empty")
            return None
        flat = dict(self._columns(rows if self._kind is dict else [dict(enumerate(row)) for row in rows], "", 1))
        self._dialect.limits.require_columns(len(flat), self._label)
        if self._names is None:
            known = (self._is_live and self._kind is dict and self._dialect.model and self._dialect.model.names) or ()
            # A key that the first rows of a pipe lack may yet come, unless they have another in its place.
            has_others = any(
                own.type != pa.null() for name, own in flat.items() if name not in known and not isinstance(own, Fault)
            )
            self._names = list(dict.fromkeys([*flat, *(() if has_others else known)]))
        for name, column in list(flat.items()):  # in a pipe, lists that have stopped fitting
            if isinstance(column, Fault):
                flat |= {own: column for own in self._names if own.startswith(f"{name}[")}
            elif name.endswith("]") and name not in self._names:
                flat[f"{name.rpartition('[')[0]}[0]"] = Fault("unusable", "lists that differ in length")
        columns = [flat.get(name, pa.nulls(len(rows))) for name in self._names]
        if not columns:
            raise ValueError(f"{self._label} is empty: it has no columns")
        lines_read = None if numbers is None else np.array(numbers, np.int64)
        table = self._converter.table(columns, self._names if self._kind is dict else None, lines_read)
        return replace(table, broken=tuple(broken))

    def _rows(self, lines: Records) -> tuple[list[Any], list[int] | None, list[tuple[int, str]]]:
        texts, rows, numbers, broken = lines.texts.to_pylist(), [], [], []
        if not self._is_live and texts and texts[0].lstrip().startswith("["):
            with suppress(ValueError):
                whole = self._loads("\n".join(texts))
                if len(kinds := set(map(type, whole))) == 1 and kinds <= {dict, list}:
                    self._kind = kinds.pop()
                    return whole, None, []
        for line, text in zip(lines.lines.tolist(), texts, strict=True):
            try:
                row = self._loads(text)
            except ValueError:
                row = None
            self._kind = self._kind or (type(row) if isinstance(row, (dict, list)) else None)
            if type(row) is self._kind:
                rows.append(row)
                numbers.append(line)
            else:
                broken.append((line, f"line {line} ({quoted(text)}) is not one row of JSON"))
        return rows, numbers, broken

    def _loads(self, text: str) -> Any:
        try:
            return json.loads(text)
        except RecursionError:
            raise RuntimeError(f"{self._label} is nested too deeply to read") from None

    def _columns(self, rows: list[dict[Any, Any]], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        limits = self._dialect.limits
        limits.require_depth(depth, self._label)
        keys = dict.fromkeys(chain.from_iterable(rows))
        limits.require_size(8 * len(keys) * len(rows), self._label)  # each row may have keys of its own
        for key in keys:
            name, values = f"{prefix}{key}", [row.get(key) for row in rows]
            kinds = set(map(type, values)) - {type(None)}
            if kinds == {dict}:
                yield from self._columns([value or {} for value in values], f"{name}.", depth + 1)
            elif kinds in ({int}, {float}, {int, float}, {bool}, {list}, set()):
                try:
                    column = pa.array(values)
                except (pa.ArrowException, OverflowError, UnicodeError):  # huge whole numbers, or mixed lists
                    yield name, Fault("unusable", "lists without numbers") if list in kinds else _as_text(values)
                else:
                    yield from flattened(name, column, self._label, limits, depth)
            else:
                yield name, Fault("unusable", "values of mixed kinds") if kinds & {dict, list} else _as_text(values)


def _as_text(values: list[Any]) -> Any:
    texts = [None if value is None else str(value).encode(errors="backslashreplace") for value in values]
    return pa.array(texts, TEXT)
