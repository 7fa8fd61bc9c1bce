"""Finds the separator, the header and the first row of data among the first lines of a text file or a sheet.

The lower rows show which columns hold numbers. A header has text in those columns and data has not. A row that could
be either is an error.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from itertools import chain, takewhile
from statistics import multimode
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from credal_fast._io.columns import MARKS, TEXT, parse
from credal_fast._io.records import ONE_COLUMN, SPACES
from credal_fast._io.settings import Settings
from credal_fast._messages import listing, quoted

HEAD_ROWS = 100
# With fewer rows to compare it with, ordinary data too often looks unlike the rest.
_ENOUGH_ROWS = 8


class Cell(str):
    """Without its padding. A missing value is neither a number, under either decimal mark, nor text."""

    value, is_number, is_text = np.nan, False, False


class Row(NamedTuple):
    line: int
    cells: list[Cell]

    @property
    def span(self) -> int:
        """The number of cells up to the last filled one."""
        return next((i + 1 for i in reversed(range(len(self.cells))) if self.cells[i]), 0)

    @property
    def is_caption(self) -> bool:
        """One piece of text, as a title or a footnote is."""
        return self.span == 1 and self.cells[0].is_text

    def at(self, columns: Sequence[int]) -> list[Cell]:
        return [self.cells[i] if i < len(self.cells) else Cell() for i in columns]

    def __str__(self) -> str:
        return f"line {self.line} ({quoted(', '.join(self.cells[: self.span]))})"


class Layout(NamedTuple):
    header: Row | None
    width: int
    first_line: int  # the data starts on it or below

    def names(self, columns: Sequence[int]) -> list[str] | None:
        return self.header and [name.removeprefix("# ") for name in self.header.at(columns)]


def glance(records: Sequence[str], separator: str) -> list[list[Cell]]:
    """The cells of a few records, however many each has."""
    records = [record.replace("\0", "\ufffd") for record in records]  # Python 3.10's csv refuses a NUL
    if separator == SPACES:  # NumPy puts a # before its header
        records = [record.replace("\t", " ").strip("# ") for record in records]
    limit = csv.field_size_limit(2**31 - 1)
    rows = [next(csv.reader([record], delimiter=separator, skipinitialspace=True)) for record in records]
    csv.field_size_limit(limit)
    cells = {text: Cell(text.strip()) for text in chain.from_iterable(rows)}
    by_point, by_comma = (parse(pa.array(cells.values(), TEXT), mark) for mark in MARKS)
    values, are_text = np.where(by_point.is_text, by_comma.values, by_point.values), by_point.is_text & by_comma.is_text
    for cell, value, is_text in zip(cells.values(), values.tolist(), are_text.tolist(), strict=True):
        cell.value, cell.is_number, cell.is_text = value, value == value, is_text
    return [[cells[text] for text in row] for row in rows]


def find_separator(lines: list[str], settings: Settings) -> str:
    """The one that leaves the most digits in cells that are numbers, and of equals the one that splits most lines."""
    # Long lines are costly to score, and a few of them say enough.
    lines = [line[:20_000] for line in lines[: max(12, 50_000 // max(map(len, lines), default=1))]]
    tables = dict.fromkeys((*"\t;|,", ONE_COLUMN), glance(lines, ONE_COLUMN))  # as any mark that is absent gives
    tables |= {mark: glance(lines, mark) for mark in (*filter("".join(lines).count, "\t;|,"), SPACES)}
    numbers = {mark: "".join(cell for cell in chain(*rows) if cell.is_number) for mark, rows in tables.items()}
    digits = {mark: sum(map(str.isdigit, text)) for mark, text in numbers.items()}
    splits = {mark: sum(len(row) > 1 for row in rows) for mark, rows in tables.items()}
    best = max(filter(splits.get, "\t;|,"), key=lambda mark: (digits[mark], splits[mark]), default=ONE_COLUMN)
    best = ONE_COLUMN if digits[ONE_COLUMN] > digits[best] else best
    # Spaces also stand inside text and between thousands, so they must do clearly better.
    if best in (",", ONE_COLUMN) and digits[SPACES] > digits[best] and splits[SPACES] > len(lines) / 2:
        is_free_of_text = not any(cell.is_text for cell in tables[SPACES][-1])
        return SPACES if is_free_of_text or not (digits[best] or splits[best] == len(lines)) else best
    if best != "," or not 0 < digits[best] == digits[ONE_COLUMN] or re.search(r"\.(?!\d{3},)", numbers[ONE_COLUMN]):
        return best
    # Lines such as 0,25 hold one number or two.
    titles = [row for row in tables[best] if any(cell.is_text for cell in row)]
    if titles or settings.decimal:
        return ONE_COLUMN if (len(titles[-1]) == 1 if titles else settings.decimal == ",") else best
    if any(len(row) == 1 or row[0] == "-0" or re.match(r"0\d", row[1]) for row in tables[best]):
        raise settings.refusal(": {x!r} could be one number or two; pass `decimal=','` or `separator=','`", x=lines[0])
    settings.note("read {line!r} as several columns; if it is one number, pass `decimal=','`", line=lines[0])
    return best


def find_layout(head: Sequence[Row], settings: Settings) -> Layout:
    rows = [row for row in head if row.span]
    if not rows:
        raise settings.refusal(" is empty", "empty_file")
    with_numbers = [row for row in rows if any(cell.is_number for cell in row.cells)] or rows
    lower = with_numbers[len(with_numbers) // 2 :]
    width = max(multimode(len(row.cells) for row in [*with_numbers, *lower]))
    columns = enumerate(zip(*(row.at(range(width)) for row in lower), strict=True))
    numeric = [i for i, cells in columns if sum(c.is_number for c in cells) >= max(1, sum(c.is_text for c in cells))]
    start = _first_numbers(rows, numeric) if numeric else 0
    header = None if settings.header is False else _text_header(rows[:start], rows[start:], numeric, settings)
    if header:
        under = takewhile(lambda row: _is_units(row, numeric), (row for row in rows if row.line > header.line))
        skipped = [*(row for row in rows if row.line < header.line), *under]
    else:  # what is as wide as the table is data, however wrong it looks
        wide = [i for i, row in enumerate(rows) if len(row.cells) == width and (width == 1 or not row.is_caption)]
        top = min(wide[:1] + [start] * bool(numeric), default=0)
        skipped, (first, *below) = rows[:top], rows[top:]
        if settings.header or (settings.header is None and _is_header(first, below, numeric, settings)):
            header = first
    if skipped:
        settings.note("skipped {rows} above the data", rows=listing(map(str, skipped), 3))
    if header and (header.span > width or len(header.cells) <= max(numeric, default=0)):
        raise settings.refusal(": {row} does not have a name for each of the {n} fields below", row=header, n=width)
    return Layout(header, width, max([0, *(row.line for row in skipped), header.line if header else 0]) + 1)


def _is_text_row(row: Row, numeric: Sequence[int]) -> bool:
    return any(cell.is_text for cell in row.at(numeric)) and not any(cell.is_number for cell in row.at(numeric))


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    return {*row.at(numeric), ""} == {"-", ""} or (_is_text_row(row, numeric) and not _resembles_numbers(row, numeric))


def _resembles_numbers(row: Row, numeric: Sequence[int]) -> bool:
    """Whether its text is numbers with a unit or a word attached, such as "12 kg" or "about 0.1"."""
    return all(re.search(r"^\W*\d|\s\d+[.,]\d", cell) for cell in row.at(numeric) if cell.is_text)


def _first_numbers(rows: Sequence[Row], numeric: Sequence[int]) -> int:
    """The first row with a number where numbers belong, other than a label and its value above the header."""
    holding = [index for index, row in enumerate(rows) if any(cell.is_number for cell in row.at(numeric))]
    texts = [index for index, row in enumerate(rows) if row.span >= 3 - (0 in numeric) and _is_text_row(row, numeric)]
    details = {i for i in holding[:-1] if rows[i].span <= 2 and rows[i].cells[0].is_text and i < max(texts, default=0)}
    return min(set(holding) - details)


def _text_header(above: Sequence[Row], data: Sequence[Row], numeric: Sequence[int], settings: Settings) -> Row | None:
    """The row of names, among those above the first numbers."""
    texts = [row for row in above if _is_text_row(row, numeric) and (row.span > 1 or max(numeric) == 0)]
    if not texts:
        return None
    filled = [i for i in range(len(data[-1].cells)) if any(row.at([i])[0] for row in data)]
    distinct = [len({cell for cell in row.at(filled) if cell[:1] not in "(["}) for row in texts]
    merits = [(not _resembles_numbers(row, numeric), count) for row, count in zip(texts, distinct, strict=True)]
    best = [row for row, merit in zip(texts, merits, strict=True) if merit == max(merits)]
    # Names stand above units, but below a title or a label and its value, which fit a narrow table too.
    header = best[0] if len(filled) > 2 else best[-1]
    if settings.header is None and header.cells[0] and _resembles_numbers(header, numeric):
        raise _unsure(header, settings)
    if len(header.cells) > filled[-1]:
        return header
    is_as_r_writes = len(header.cells) == filled[-1] and _counts_up([row.cells[0] for row in data])
    is_title = header.line + 1 < data[0].line or header.cells[0].startswith("#")
    return Row(header.line, [Cell(), *header.cells]) if is_as_r_writes else None if is_title else header


def _is_header(first: Row, below: Sequence[Row], numeric: Sequence[int], settings: Settings) -> bool:
    """For a table without numbers, or a first row with numbers in it, as the 0,1,2 that pandas writes is."""
    if first.cells == list(settings.known.columns):
        return True
    if not numeric:
        others = [row for row in below if row.cells != first.cells or first.span == 1]
        if any(cell and row.at([i]) == [cell] for row in others for i, cell in enumerate(first.cells)):
            raise _unsure(first, settings)
        return any(cell.is_text for cell in first.cells)
    columns = [i for i in numeric if first.at([i])[0].is_number]
    numbers, has_text = first.at(columns), any(cell.is_text for cell in first.at(numeric))
    is_positions = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
    is_above_index = not first.cells[0] and (is_positions or _counts_up([row.cells[0] for row in below]))
    if is_above_index or (is_positions and has_text):
        return True
    if has_text:
        raise _unsure(first, settings)
    if not below or len(numbers) < max(2, len(numeric)):
        return False
    values = np.array([[cell.value for cell in row.at(columns)] for row in [first, *below]])
    is_whole_among_fractions = all(map(str.isdecimal, numbers)) and (values[1:] % 1 > 0).any(axis=1).all()
    if is_positions and is_whole_among_fractions and (len(numbers) > 2 or len(below) >= _ENOUGH_ROWS):
        settings.note("took {row} for the names that pandas writes; if it is data, pass `header=False`", row=first)
        return True
    # Years or wavelengths are in order, and each further from its column's values than those are from each other.
    low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    is_axis = len(set(np.sign(np.diff(values[0])))) == 1 and (abs(2 * values[0] - low - high) > 3 * (high - low)).all()
    is_telling = (low < high).all() and len(below) >= (2 if is_whole_among_fractions else _ENOUGH_ROWS)
    if (is_positions and len(numbers) > 2) or (is_axis and is_telling):
        raise _unsure(first, settings)
    return False


def _counts_up(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(list(cells) == [str(i + base) for i in range(len(cells))] for base in (0, 1))


def _unsure(row: Row, settings: Settings) -> ValueError:
    return settings.refusal(": {row} could be column names or data; pass `header=True` or `header=False`", row=row)
