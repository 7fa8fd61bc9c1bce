"""Workbooks (.xlsx, .xlsm, .xlsb, .xls and .ods), through python-calamine. A sheet is laid out like a text file."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, islice
from typing import Any, BinaryIO

from credal_fast._cli.files.grid import table_from_layout, warn_of_totals
from credal_fast._cli.files.layout import HEAD_ROWS, Row, find_layout
from credal_fast._cli.files.numbers import is_number
from credal_fast._cli.files.table import Dialect, Table, choose_member, optional_module
from credal_fast._warnings import warn


def read_excel(stream: BinaryIO, label: str, member: str | None, dialect: Dialect) -> Table:
    calamine = optional_module("python_calamine", "excel", f"reading {label}")
    book = calamine.CalamineWorkbook.from_filelike(stream)
    sheets = {
        sheet.name: book.get_sheet_by_name(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet and (member not in book.sheet_names or sheet.name == member)
    }
    filled = [name for name, sheet in sheets.items() if sheet.start is not None]
    tables = [name for name in filled if _has_numbers(sheets[name])]
    if member is None and len(filled) > 1 and len(tables) == 1:
        member = tables[0]
        warn(f"{label}: read the sheet {member!r}, the only one with numbers")
    sheet = sheets[choose_member(label, filled, member, "filled sheet")]
    numbered = enumerate(sheet.to_python(), sheet.start[0] + 1)
    rows = (Row(line, list(map(_text, cells))) for line, cells in numbered)
    head = list(islice(rows, HEAD_ROWS))
    layout = find_layout(head, label, dialect.header)
    table = table_from_layout(chain(head, rows), layout, label, replace(dialect, separator=None))
    warn_of_totals(table)
    return table


def _has_numbers(sheet: Any) -> bool:
    return any(is_number(_text(cell)) for cells in sheet.to_python(nrows=HEAD_ROWS) for cell in cells)


def _text(cell: object) -> str:
    """A number gets an exponent, so that it reads the same whatever the decimal mark of numbers stored as text."""
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    digits, _, exponent = repr(cell).partition("e")
    whole, _, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"
