"""What every reader takes and returns, and the wording that their messages share."""

from __future__ import annotations

import importlib
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._chunked.lazy import CHUNK_BYTES, LazyRows, is_mapped
from credal_fast._chunked.storage import is_large
from credal_fast._messages import listing

FORMATS = "CSV, TSV, JSON Lines, ARFF, Excel, Parquet, Arrow, .npy, .npz and safetensors"

# Text and tables of numbers seldom pack tighter than 20 to 1, and a small file may be far more regular than that.
_UNPACKED_RATIO, _UNPACKED_BYTES = 100, 256 * 10**6


@dataclass(frozen=True)
class Limits:
    """What keeps a small file from filling the memory."""

    unpacked: int | None = None
    """In bytes. None for the default, which grows with the size of the file."""
    columns: int = 2_000_000
    nesting: int = 8

    def for_file(self, size: int) -> Limits:
        return replace(self, unpacked=self.unpacked or max(_UNPACKED_BYTES, _UNPACKED_RATIO * size))

    def require_size(self, size: int, label: str) -> None:
        if self.unpacked is not None and size > self.unpacked:
            megabytes = f"{self.unpacked / 10**6:,.6g} MB"
            raise ValueError(f"{label} unpacks to more than {megabytes}; --max-unpacked raises that limit")

    def require_columns(self, count: int, label: str) -> None:
        if count > self.columns:
            raise ValueError(f"{label} has more than {self.columns:,} columns; --max-columns raises that limit")

    def require_depth(self, depth: int, label: str) -> None:
        if depth > self.nesting:
            raise ValueError(f"{label} is nested more than {self.nesting} deep; --max-nesting raises that limit")


@dataclass(frozen=True)
class Dialect:
    """What the user said about the files. None leaves it to the reader."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    keeps_empty_rows: bool = False
    """Whether a line of empty cells is a row of missing values, and not spacing."""
    limits: Limits = Limits()
    model: Table | None = None
    """A file of the same kind, whose names and categories tell a header or a footnote from data."""


class Fault(NamedTuple):
    """Why a column is not numeric."""

    kind: Literal["text", "stray", "unusable"]
    """Text may be categories. A stray is a cell that does not fit a column of numbers."""
    what: str
    row: int = 0
    """The first that is no number."""


@dataclass(frozen=True)
class Table:
    """The columns of one file. NaN stands for a missing value."""

    label: str
    """The file, as the user named it."""
    data: Array | list[Array]
    """A matrix, which may be memory-mapped or sparse, or one vector per column."""
    names: tuple[str, ...] | None = None
    faults: dict[int, Fault] = field(default_factory=dict)
    cells: dict[int, Any] = field(default_factory=dict)
    """The columns as the file has them, in Arrow arrays, for those that are wanted as text."""
    read_cells: Callable[[int], Any] | None = None
    """For a column that `cells` lacks."""
    categories: frozenset[int] = frozenset()
    """The columns that the file itself declares to be categorical."""
    saved_index: frozenset[int] = frozenset()
    """The columns that the file itself declares to be an index."""
    lines: Array | None = None
    """The line that each row came from, as an editor counts them."""
    broken: tuple[tuple[int, str], ...] = ()
    """The lines that are no row of the table, each with the reason."""
    remark: str = ""
    """How the file was read, if that may explain names that look wrong."""

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.data, "nnz")

    @property
    def is_matrix(self) -> bool:
        return not isinstance(self.data, list)

    @property
    def rows(self) -> int:
        return len(self.data[0]) if isinstance(self.data, list) else int(self.data.shape[0])

    @property
    def width(self) -> int:
        return len(self.data) if isinstance(self.data, list) else int(self.data.shape[1])

    @cached_property
    def spellings(self) -> dict[tuple[int, str], list[int]]:
        """The columns under (0, their name), (1, its key) and (2, the key of the list that they are part of)."""
        found: dict[tuple[int, str], list[int]] = {}
        for column, name in enumerate(self.names or ()):
            for entry in enumerate((name, own := key(name), re.sub(r"\[\d+\]$", "", own))):
                found.setdefault(entry, []).append(column)
        return found

    def name(self, column: int) -> str:
        """The column's name, or else its position."""
        return (self.names and self.names[column]) or str(column)

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def column(self, column: int, rows: int | None = None) -> Array:
        """All of it, or its first `rows` values."""
        if isinstance(self.data, list):
            return self.data[column][:rows]
        return dense(self.data[:rows, [column]])[:, 0] if self.is_sparse else self.data[:rows, column]

    def take(self, columns: Sequence[int]) -> Array:
        """These columns as a matrix. Those of a large memory map are a view, or are read on demand."""
        if not columns:
            return np.empty((self.rows, 0))
        if isinstance(self.data, list):
            vectors = [self.data[column] for column in columns]
            narrow = all(vector.dtype.kind == "f" and vector.itemsize <= 4 for vector in vectors)
            fields = _Fields(vectors, (self.rows, len(vectors)), FLOAT32 if narrow else FLOAT64)
            unread = all(map(is_mapped, vectors)) and self.rows * len(vectors) * fields.dtype.itemsize > CHUNK_BYTES
            return cast(Array, LazyRows.over(fields)) if unread else fields[:]
        start, stop = columns[0], columns[0] + len(columns)
        if list(columns) == list(range(start, stop)):
            return self.data[:, start:stop]
        unread = not self.is_sparse and is_large(self.data)
        matrix: Array = (LazyRows.over(self.data) if unread else self.data)[:, list(columns)]
        return matrix


@dataclass(frozen=True)
class _Fields:
    """Columns that lie apart, as a matrix to read rows from."""

    vectors: list[Array]
    shape: tuple[int, int]
    dtype: np.dtype

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.stack([vector[rows] for vector in self.vectors], axis=1, dtype=self.dtype)


def key(name: str) -> str:
    """What two spellings of one name share. The # is NumPy's, before a header."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("#\ufeff").replace("_", " ").split())


def dense(matrix: Any) -> Array:
    """All the rows of a matrix that may be sparse or unread."""
    return cast(Array, matrix.toarray() if hasattr(matrix, "nnz") else matrix[:])


class Problems(list[str]):
    """What is wrong with the input, gathered so that one run reports it all."""

    @contextmanager
    def gathered(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.append(str(error))

    def require_none(self) -> None:
        distinct = list(dict.fromkeys(self))
        if len(distinct) > 1:
            numbered = " ".join(f"({number}) {text}." for number, text in enumerate(distinct, 1))
            raise ValueError(f"{len(distinct)} problems: {numbered.removesuffix('.')}")
        if distinct:
            raise ValueError(distinct[0])


def report_broken(table: Table, problems: Problems) -> None:
    if table.broken:
        problems.append(f"{table.label}: {listing((reason for _, reason in table.broken), 5)}")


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


def optional_module(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise RuntimeError(f"{purpose} needs another package: pip install {name.replace('_', '-')}") from error
