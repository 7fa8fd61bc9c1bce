"""What every reader takes and returns, and the wording that their messages share."""

from __future__ import annotations

import importlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._chunked.lazy import CHUNK_BYTES, LazyRows, is_mapped
from credal_fast._chunked.storage import is_large
from credal_fast._messages import listing


@dataclass(frozen=True)
class Dialect:
    """What the user said about text files and sheets. None leaves it to the reader."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Table:
    """The columns of one file. NaN stands for a missing value."""

    label: str
    """The file, as the user named it."""
    data: Array | list[Array]
    """A matrix, which may be memory-mapped, or one vector per column."""
    names: tuple[str, ...] | None = None
    faults: dict[int, str] = field(default_factory=dict)
    """What each column that is not numeric holds instead. It is an error only if the column is used."""
    saved_index: frozenset[int] = frozenset()
    """The columns that the file itself declares to be an index."""
    lines: Array | None = None
    """The line that each row came from, as an editor counts them."""
    remark: str = ""
    """How the file was read, if that may explain names that look wrong."""

    @property
    def is_matrix(self) -> bool:
        return not isinstance(self.data, list)

    @property
    def rows(self) -> int:
        return len(self.data[0]) if isinstance(self.data, list) else len(self.data)

    @property
    def width(self) -> int:
        return len(self.data) if isinstance(self.data, list) else int(self.data.shape[1])

    def name(self, column: int) -> str:
        """The column's name, or else its position."""
        return (self.names and self.names[column]) or str(column)

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def column(self, column: int, rows: int | None = None) -> Array:
        """All of it, or its first `rows` values."""
        return self.data[column][:rows] if isinstance(self.data, list) else self.data[:rows, column]

    def take(self, columns: Sequence[int]) -> Array:
        """These columns as a matrix. Those of a large memory map are a view, or are read on demand."""
        if isinstance(self.data, list):
            vectors = [self.data[column] for column in columns]
            narrow = all(vector.dtype.kind == "f" and vector.itemsize <= 4 for vector in vectors)
            fields = _Fields(vectors, (self.rows, len(vectors)), FLOAT32 if narrow else FLOAT64)
            unread = all(map(is_mapped, vectors)) and self.rows * len(vectors) * fields.dtype.itemsize > CHUNK_BYTES
            return cast(Array, LazyRows.over(fields)) if unread else fields[:]
        start, stop = columns[0], columns[0] + len(columns)
        if list(columns) == list(range(start, stop)):
            return self.data[:, start:stop]
        matrix: Array = (LazyRows.over(self.data) if is_large(self.data) else self.data)[:, list(columns)]
        return matrix


@dataclass(frozen=True)
class _Fields:
    """Columns that lie apart, as a matrix to read rows from."""

    vectors: list[Array]
    shape: tuple[int, int]
    dtype: np.dtype

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.stack([vector[rows] for vector in self.vectors], axis=1, dtype=self.dtype)


def placeholder(rows: int) -> Array:
    """The data of a column that is not numeric."""
    return np.broadcast_to(np.nan, rows)


def choose_member(label: str, members: Sequence[str], wanted: str | None, noun: str) -> str:
    """The array, sheet or file that FILE:NAME asks for, or the only one."""
    if not members:
        raise ValueError(f"{label} is empty: it has no {noun}")
    known = listing(map(repr, members))
    if wanted is None:
        if len(members) > 1:
            example = shlex.quote(f"{label}:{members[0]}")
            raise ValueError(f"{label} has {len(members)} {noun}s ({known}); choose one, as in {example}")
        return members[0]
    if wanted not in members:
        raise ValueError(f"{label}: the file has no {noun} named {wanted!r}, only {known}")
    return wanted


def optional_module(name: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise RuntimeError(f"{purpose} needs {name.split('.')[0]}: pip install 'credal_fast[{extra}]'") from error
