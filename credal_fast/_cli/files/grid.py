"""From rows of text cells to a Table, for text files and sheets alike."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator
from itertools import islice

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._cli.files import numbers
from credal_fast._cli.files.layout import Layout, Row
from credal_fast._cli.files.table import Dialect, Table, placeholder
from credal_fast._messages import counted, listing, quoted
from credal_fast._warnings import warn

_CHUNK_ROWS = 2048
_FOOTER_ROWS = 10
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum(me)?|gesamt|mean|average|avg|median|std", re.IGNORECASE)
# Among fewer rows, one is too often the sum of the others by chance.
_ROWS_FOR_A_SUM = 5


def table_from_layout(rows: Iterator[Row], layout: Layout, label: str, dialect: Dialect) -> Table:
    width = layout.width
    if layout.names is not None and len(layout.names) > width:
        raise ValueError(
            f"{label}: the header has {counted(len(layout.names), 'name')}, but the rows have {counted(width, 'field')}"
        )
    # A column is held as a few long strings, since a string per cell would take ten times the memory.
    texts: list[list[str]] = [[] for _ in range(width)]
    lines = array("q")
    body = _body(rows, layout, label)
    while chunk := list(islice(body, _CHUNK_ROWS)):
        lines.extend(row.line for row in chunk)
        for text, cells in zip(texts, zip(*(_fitted(row, width, label) for row in chunk), strict=True), strict=True):
            text.append("\0".join(cells))
    if not lines:
        raise ValueError(f"{label} has no rows of data")
    kept = _without_padding(texts, layout.names)
    marks = (dialect.decimal,) if dialect.decimal else numbers.MARKS
    columns = [numbers.read_column("\0".join(texts[i]).split("\0"), marks) for i in kept]
    faults: dict[int, str] = {}
    vectors = []
    shown = _decimal_marks(columns)
    for position, column in enumerate(columns):
        values = _values(column, shown, dialect)
        if values is None:
            faults[position] = _fault(column, lines[column.row], dialect)
        vectors.append(placeholder(len(lines)) if values is None else values)
    names = layout.names and tuple(layout.names[i] for i in kept)
    return Table(label, vectors, names or None, faults, lines=np.array(lines))


def warn_of_totals(table: Table) -> None:
    """A last row of sums that has no label to tell it by."""
    if table.rows <= _ROWS_FOR_A_SUM:
        return
    with np.errstate(all="ignore"):
        columns = [column for column in map(table.column, range(table.width)) if np.isfinite(column[-1])]
        sums = [c for c in columns if np.count_nonzero(c) > 2 and abs(np.nansum(c[:-1]) - c[-1]) < 1e-6 * abs(c[-1])]
    if 2 * len(sums) > len(columns):
        warn(f"{table.label}: {table.place(table.rows - 1)} is the sum of the rows above; if it is a total, delete it")


def _body(rows: Iterator[Row], layout: Layout, label: str) -> Iterator[Row]:
    """The rows of data, without blank ones and without totals and footnotes at the end."""
    held: list[Row] = []
    started, footers = False, layout.width > 1
    for row in rows:
        # In a file of one column, "" is a missing value.
        is_blank = not "".join(row.cells).strip() and not (row.cells == [""] and layout.width == 1)
        if is_blank or row.line < layout.first_line:
            continue
        if footers and started and len(held) < _FOOTER_ROWS and _is_footer(row):
            held.append(row)
            continue
        if held:  # such rows stand among the data, so the last ones are data too
            warn(f"{label}: {held[0]} looks like a total or a note, but has data below it and was read as data")
            yield from held
            held, footers = [], False
        started = True
        yield row
    if held:
        warn(f"{label}: skipped {listing(map(str, held), 3)} below the data")


def _is_footer(row: Row) -> bool:
    first = row.cells[0].strip() or next(filter(None, map(str.strip, row.cells)))
    if first[0].isdigit():
        return False
    return row.is_caption or _SUMMARY.fullmatch(first.rstrip(": ")) is not None


def _fitted(row: Row, width: int, label: str) -> list[str]:
    if len(row.cells) == width:
        return row.cells
    if len(row.cells) < width or row.span > width:
        raise ValueError(f"{label}: {row} has {counted(len(row.cells), 'field')}, but the other rows have {width}")
    return row.cells[:width]


def _without_padding(texts: list[list[str]], names: list[str] | None) -> list[int]:
    """The columns, less empty ones that have no name. Without a header, only those at the edges are padding."""
    used = [i for i, text in enumerate(texts) if (names and names[i]) or any(part.strip("\0 \t") for part in text)]
    return used if names or not used else list(range(used[0], used[-1] + 1))


def _decimal_marks(columns: list[numbers.Column]) -> set[str]:
    """The marks of the columns that read under only one."""
    return {mark for column in columns if len(column.readings) == 1 for mark in column.readings}


def _values(column: numbers.Column, marks: set[str], dialect: Dialect) -> Array | None:
    if not column.ambiguous:
        return next(iter(column.readings.values()), None)
    if len(marks) == 1:
        return column.readings[min(marks)]
    # Semicolons go with the countries where 1.234 is a whole number. Elsewhere a point is a decimal point.
    plain = "," not in column.cell and dialect.separator != ";"
    return column.readings["."] if plain else None


def _fault(column: numbers.Column, line: int, dialect: Dialect) -> str:
    where = f"{quoted(column.cell.strip())} on line {line}"
    if column.ambiguous:
        return f"{where}, which needs --decimal . or --decimal ,"
    if numbers.is_number(column.cell):
        return f"{where}, which does not fit " + (f"--decimal {dialect.decimal}" if dialect.decimal else "the others")
    return f"{'dates or times' if numbers.is_date(column.cell) else 'text'}, {where}"
