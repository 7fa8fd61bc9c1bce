"""A file's columns, and those that a list names: by name in any letter case, by position from 0, or by a range."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from credal_fast._chunked.storage import Storage
from credal_fast._messages import Argument, Message, listing
from credal_fast._tables.names import are_names, find_names, name_key


@dataclass(frozen=True)
class Table:
    file: str
    data: Any
    """A frame, or a matrix that may be sparse or left on disk."""
    kept: Sequence[int] = field(default=(), kw_only=True)
    """Where the file has these columns, if they are a choice of its columns."""

    @property
    def rows(self) -> int:
        return int(self.data.shape[0])

    @property
    def names(self) -> list[Any]:
        """Of the columns. Those of a matrix are their positions in the file."""
        return list(
            self.data.columns if isinstance(self.data, pd.DataFrame) else self.kept or range(self.data.shape[1])
        )

    @property
    def keys(self) -> list[str]:
        """The names in the spelling by which they are matched."""
        return list(map(name_key, self.names))

    @property
    def is_named(self) -> bool:
        return isinstance(self.data, pd.DataFrame) and are_names(self.names)

    def find(self, name: str) -> list[int]:
        places = find_names([name], self.names) if self.is_named else []
        return [place for place in places if place is not None]

    def pick(self, lists: Iterable[str], argument: str, source: Table | None = None) -> list[int]:
        """The columns that these comma-separated lists name. A position counts in `source`, if there is one."""
        return select(lists, [source, self] if source else [self], argument)[-1]

    def describe(self) -> str:
        if self.is_named:
            return f"{self.file} has {listing(map(repr, self.names), 20)}"
        return f"{self.file} has no column names, so give positions from 0 to {self.data.shape[1] - 1}"

    def place(self, row: int) -> str:
        has_lines = isinstance(self.data, pd.DataFrame) and self.data.index.name == "line"
        return f"line {self.data.index[row]} of {self.file}" if has_lines else f"row {row} of {self.file}"

    def head(self, rows: int) -> Table:
        return replace(self, data=self.data[:rows])

    def take(self, columns: Sequence[int]) -> Any:
        """Those of a large memory map are a view, or are read on demand."""
        if len(columns) == self.data.shape[1] and list(columns) == sorted(columns):
            return self.data
        if isinstance(self.data, pd.DataFrame):
            return self.data.iloc[:, list(columns)]
        if columns and list(columns) == list(range(columns[0], columns[-1] + 1)):
            return self.data[:, columns[0] : columns[-1] + 1]
        return (Storage.DISK.open(self.data, self.file) if isinstance(self.data, np.ndarray) else self.data)[:, columns]

    def frame(self, columns: Sequence[int] | None = None) -> pd.DataFrame:
        """These columns, or all, in memory."""
        part = self.data if columns is None else self.take(columns)
        if isinstance(part, pd.DataFrame):
            return part
        values = part.toarray() if hasattr(part, "nnz") else part[:]
        native = values.astype(values.dtype.newbyteorder("="), copy=False)
        return pd.DataFrame(native, columns=None if columns is None else list(columns), copy=False)


def refusal(argument: str, template: str, /, **fields: Any) -> ValueError:
    """The template of a `Message`, which goes on from the argument's name."""
    return ValueError(Message("unfit_argument", "{argument}" + template, argument=Argument(argument), **fields))


def items(values: Iterable[str]) -> list[str]:
    """Each comma-separated list as a whole, since a name may hold a comma, and its parts."""
    return [item.strip() for value in values for item in (value, *value.split(",")) if item.strip()]


def positions(text: str) -> range:
    """A position as in Python, or FIRST-LAST with both ends included. Empty if the text is neither."""
    match = re.fullmatch(r"(-?\d+)|(\d+)-(\d+)", text.strip())
    return range(int(match[1] or match[2]), int(match[1] or match[3]) + 1) if match else range(0)


def select(lists: Iterable[str], tables: Sequence[Table], argument: str) -> list[list[int]]:
    """For each table, the columns that these comma-separated lists name. A position counts in the first table."""
    chosen: list[list[int]] = [[] for _ in tables]
    for text in lists:
        is_one_name = any(table.find(text) for table in tables)
        for item in [text] if is_one_name else [item for item in text.split(",") if item.strip()] or [text]:
            found = [table.find(item) for table in tables]
            if any(item in table.names for table in tables if table.is_named):  # x must not take X along
                found = [places * (item in table.names) for places, table in zip(found, tables, strict=True)]
            elif not any(found):
                found[0] = _at_positions(item, tables[0], argument)
            for places, more in zip(chosen, found, strict=True):
                places += more
    for places, table in zip(chosen[1:], tables[1:], strict=True):
        places += twins(tables[0], chosen[0], table)
    return chosen


def _at_positions(item: str, table: Table, argument: str) -> list[int]:
    span, width = positions(item), table.data.shape[1]
    if not span:
        raise refusal(argument, ": there is no column {item!r}; {columns}", item=item, columns=table.describe())
    if not -width <= span[0] <= span[-1] < width:
        template = " {item} is out of range: the columns of {file} are 0 to {last}"
        raise refusal(argument, template, item=item, file=table.file, last=width - 1)
    return [position % width for position in span]


def twins(table: Table, columns: Sequence[int], other: Table) -> list[int]:
    """The same columns in another table: by name, or by position if either has none and the two are equally wide."""
    if not (columns and table.is_named and other.is_named):
        return list(columns) if table.data.shape[1] == other.data.shape[1] else []
    places = find_names(table.names, other.names)
    return [place for column in columns if (place := places[column]) is not None]
