"""Values that go with the rows of a sample, such as losses: a column of its file, or a file of their own."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._cli.files.container import read_table
from credal_fast._cli.files.indexes import index_columns
from credal_fast._cli.files.picks import by_name, describe_columns, select_one
from credal_fast._cli.files.table import Dialect, Table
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


def read_vector(where: VectorSource, sample: Table, dialect: Dialect) -> Vector:
    if where.file is None:
        assert where.column is not None
        column = select_one(where.column, sample, where.flag)
        return Vector(_numbers(sample, column, where.flag), sample, [column])
    table = _read_own_file(where.file, sample.rows, dialect)
    if table.is_matrix and table.width == sample.rows and (table.rows == 1 or where.allow_draws):
        draws = np.asarray(table.data)
        return Vector(draws[0] if table.rows == 1 else draws, replace(table, lines=None), [])
    indexes = index_columns(table)
    columns = [column for column in range(table.width) if column not in indexes]
    if table.rows == 1 and len(columns) == sample.rows > 1 and not table.faults:  # all on one line
        return Vector(table.take(columns)[0], replace(table, lines=None), [])
    if len(columns) != 1:
        found = describe_columns(table) if table.names else f"{table.label} has {table.width}"
        raise ValueError(f"{where.flag} needs a file of one column, but {found}")
    if table.rows != sample.rows:
        hint = "; if its first line is a header, pass --header yes" if table.rows == sample.rows + 1 else ""
        if where.allow_missing and table.rows < sample.rows:
            hint = "; write NA for a row that has none, since blank lines are skipped"
        raise ValueError(
            f"{where.flag}: {table.label} has {counted(table.rows, 'value')}, but {sample.label} has "
            f"{counted(sample.rows, 'row')}{'' if table.is_matrix else hint}"
        )
    _require_same_index(table, indexes, sample, where.flag)
    values = _numbers(table, columns[0], where.flag)
    name = table.names[columns[0]] if table.names else ""
    twins = by_name(sample, name) if name and not name.isdecimal() else []
    if twins:
        warn(f"left out column {name!r} of {sample.label}, which has the name of the values in {table.label}")
    return Vector(values, table, twins)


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


def _numbers(table: Table, column: int, flag: str) -> Array:
    if column in table.faults:
        raise ValueError(
            f"{flag}: column {table.name(column)!r} of {table.label} is not numeric ({table.faults[column]})"
        )
    return np.array(table.column(column))
