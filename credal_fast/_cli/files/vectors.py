"""Values that go with the rows of a sample, such as losses: a column of its file, or a file of their own."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._cli.files.cells import text_of
from credal_fast._cli.files.container import read_table
from credal_fast._cli.files.indexes import index_columns
from credal_fast._cli.files.layout import HEAD_ROWS
from credal_fast._cli.files.picks import by_name, describe_columns, select
from credal_fast._cli.files.table import Dialect, Problems, Table, dense, report_broken
from credal_fast._messages import counted
from credal_fast._warnings import warn


class VectorSource(NamedTuple):
    """Where the user said that the values are."""

    flag: str
    file: str | None = None
    column: str | None = None
    allow_missing: bool = False
    allow_draws: bool = False
    """Whether an array of (draws, rows) will do."""
    allow_text: bool = False
    """Whether text or dates will do. They come as an array of `str`, with None for a missing value."""
    allow_absent: bool = False
    """Whether the sample may lack the column."""
    allow_several: bool = False
    """Whether several columns will do. They come as an array of (columns, rows)."""


class Vector(NamedTuple):
    values: Array
    """The last axis runs over the sample's rows."""
    table: Table
    reserved: list[int]
    """The columns of the sample's own file that hold these values."""


def read_vector(where: VectorSource, sample: Table, dialect: Dialect) -> Vector | None:
    """None for a column that may be absent, and is."""
    if where.file is None:
        assert where.column is not None
        (columns,) = select([where.column], [sample], where.flag, problems := Problems())
        if problems and where.allow_absent:
            return None
        problems.require_none()
        if len(columns) != 1 and not where.allow_several:
            raise ValueError(
                f"{where.flag} must name one column, but {where.column!r} fits {len(columns)} in {sample.label}"
            )
        return Vector(_values(sample, columns, where), sample, columns)
    table = _read_own_file(where.file, sample.rows, dialect)
    report_broken(table, problems := Problems())
    problems.require_none()
    if table.is_matrix and table.width == sample.rows and (table.rows == 1 or where.allow_draws):
        draws = np.asarray(dense(table.data))
        return Vector(draws[0] if table.rows == 1 else draws, replace(table, lines=None), [])
    indexes = index_columns(table)
    columns = [column for column in range(table.width) if column not in indexes]
    if table.rows == 1 and len(columns) == sample.rows > 1 and not table.faults:  # all on one line
        return Vector(table.take(columns)[0], replace(table, lines=None), [])
    if len(columns) != 1 and not where.allow_several:
        found = describe_columns(table) if table.names else f"{table.label} has {table.width}"
        raise ValueError(f"{where.flag} needs a file of one column, but {found}")
    if table.rows == sample.rows + 1 and dialect.header is None and _has_header_of_pandas(table):
        assert table.lines is not None
        table = replace(table, data=[table.column(0)[1:]], cells={0: table.cells[0][1:]}, lines=table.lines[1:])
    if table.rows != sample.rows:
        hint = "; if its first line is a header, pass --header yes" if table.rows == sample.rows + 1 else ""
        if where.allow_missing and table.rows < sample.rows:
            hint = "; write NA for a row that has none, since blank lines are skipped"
        raise ValueError(
            f"{where.flag}: {table.label} has {counted(table.rows, 'value')}, but {sample.label} has "
            f"{counted(sample.rows, 'row')}{'' if table.is_matrix else hint}"
        )
    _require_same_index(table, indexes, sample, where.flag)
    values = _values(table, columns, where)
    name = table.names[columns[0]] if table.names else ""
    twins = by_name(sample, name) if name and not name.isdecimal() else []
    if twins:
        warn(f"left out column {name!r} of {sample.label}, which has the name of the values in {table.label}")
    return Vector(values, table, twins)


def _has_header_of_pandas(table: Table) -> bool:
    """A Series without a name is saved under the header 0, which stands out above True and False, or 0.0 and 1.0."""
    if table.width > 1 or table.names or table.lines is None or 0 not in table.cells:
        return False
    first, *below = map(str, table.cells[0][:HEAD_ROWS].to_pylist())
    return first == "0" and not any(map(str.isdecimal, below))


def _read_own_file(path: str, rows: int, dialect: Dialect) -> Table:
    """--header and --separator are about the samples. They apply here only if the file does not fit without them."""
    relaxed = replace(dialect, header=None, separator=None)
    if relaxed != dialect and os.path.isfile(path):
        with warnings.catch_warnings(), suppress(ValueError):
            warnings.simplefilter("ignore")
            if read_table(path, relaxed).rows == rows:
                dialect = relaxed
    return read_table(path, dialect)


def _require_same_index(table: Table, indexes: set[int], sample: Table, flag: str) -> None:
    """Values go with rows by position, which is wrong if both files list the same rows in different orders."""
    for own in indexes:
        for other in index_columns(sample):
            a, b = table.column(own), sample.column(other)
            if not np.array_equal(a, b, equal_nan=True) and np.array_equal(np.sort(a), np.sort(b)):
                raise ValueError(
                    f"{flag}: the index of {table.label} lists the rows in another order than that of {sample.label}; "
                    "save both in one order"
                )


def _values(table: Table, columns: list[int], where: VectorSource) -> Array:
    vectors = []
    for column in columns:
        fault = table.faults.get(column)
        if fault is None:
            vectors.append(np.array(table.column(column)))
        elif where.allow_text and fault.kind != "unusable":
            vectors.append(text_of(table, column).dictionary_decode().to_numpy(zero_copy_only=False))
        else:
            raise ValueError(
                f"{where.flag}: column {table.name(column)!r} of {table.label} is not numeric ({fault.what})"
            )
    return vectors[0] if len(vectors) == 1 else np.stack(vectors)
