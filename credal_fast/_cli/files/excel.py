"""Workbooks (.xlsx, .xlsm, .xlsb, .xls and .ods), through python-calamine. A sheet is laid out like a text file."""

from __future__ import annotations

import re
import zipfile
from dataclasses import replace
from typing import IO, Any

from credal_fast._cli.files.delimited import DelimitedReader
from credal_fast._cli.files.layout import HEAD_ROWS
from credal_fast._cli.files.numbers import judged
from credal_fast._cli.files.records import Records
from credal_fast._cli.files.separators import ONE_COLUMN
from credal_fast._cli.files.table import Dialect, Table, choose_member, optional_module
from credal_fast._warnings import warn

_CELL_BYTES = 32  # as the library holds a sheet, empty cells included


def read_excel(stream: IO[bytes], label: str, member: str | None, dialect: Dialect) -> Table | None:
    calamine = optional_module("python_calamine", f"reading {label}")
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
    texts = [ONE_COLUMN.join(map(_quoted, cells)) for cells in sheet.to_python()]
    records = Records.of(texts, range(sheet.start[0] + 1, sheet.start[0] + 1 + len(texts)))
    return DelimitedReader(label, replace(dialect, separator=ONE_COLUMN)).read_records(records)


def unpacked_size(archive: zipfile.ZipFile) -> int:
    """Of the rectangles that an .xlsx's sheets fill, which one stray cell can make vast."""
    cells = 0
    for name in archive.namelist():
        if name.startswith("xl/worksheets/sheet"):
            content = archive.read(name)
            # Only a sheet that claims to be far larger than its text needs a closer look.
            claim = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', content[:4096])
            if claim and _number(claim[1]) * int(claim[2]) > len(content):
                places = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', content) or [(b"", b"0")]
                cells += max(map(_number, {column for column, _ in places})) * int(places[-1][1])
    return cells * _CELL_BYTES


def _number(letters: bytes) -> int:
    return sum((letter - 64) * int(26**power) for power, letter in enumerate(reversed(letters)))


def _has_numbers(sheet: Any) -> bool:
    rows = judged([list(map(_text, cells)) for cells in sheet.to_python(nrows=HEAD_ROWS)])
    return any(cell.is_number for row in rows for cell in row)


def _quoted(cell: object) -> str:
    return '"' + cell.replace('"', '""') + '"' if isinstance(cell, str) else _text(cell)


def _text(cell: object) -> str:
    """A number such as 1.234 gets an exponent, so that its point is never taken to stand between thousands."""
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    digits, _, exponent = repr(cell).partition("e")
    whole, _, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"
