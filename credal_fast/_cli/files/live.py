"""Delimited text from a pipe, handed on as soon as each line is complete.

The lines that have arrived with the first number fix the layout. What a whole file would have shown later, such as its
decimal mark, is settled by the first cell that tells, and a line that does not fit is an error.
"""

from __future__ import annotations

import io
import re
import select
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._cli.files import delimited, grid, numbers
from credal_fast._cli.files.layout import HEAD_ROWS, Row, find_layout
from credal_fast._cli.files.picks import key
from credal_fast._cli.files.table import Dialect, Table, placeholder
from credal_fast._warnings import warn

LABEL = "standard input"

_READ_BYTES = 1 << 20
# A writer in full flow pauses for less than the first, and no line waits much longer than the second.
_PAUSE_SECONDS, _BURST_SECONDS = 0.01, 0.2
_LONGEST_LINE = 1 << 26
_NOT_LINES = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]|^(\xff\xfe|\xfe\xff|BZh|\x28\xb5|\s*[\[{<])")
_SIGNATURE_BYTES = 16  # of a binary format, which may hold a line feed
# Enough to tell the 0,1,2 that pandas writes for a header from a row of data.
_LINES_AFTER_POSITIONS = 9


def live_input() -> io.BufferedReader | None:
    """Standard input, if it is text that may still be growing. This waits for its first bytes."""
    stream = getattr(sys.stdin, "buffer", None)
    if not isinstance(stream, io.BufferedReader) or stream.seekable():
        return None
    start = stream.peek(512)[:512]
    # Only up to the first line's end: a stray byte further down is a bad line, however early it arrives.
    first_line = start[:_SIGNATURE_BYTES] + start[_SIGNATURE_BYTES:].partition(b"\n")[0]
    return None if _NOT_LINES.search(first_line) else stream


class LiveTable:
    """`head` is a table of the first row, to match columns by. `rows` then starts from that row again."""

    def __init__(self, stream: io.BufferedIOBase, dialect: Dialect, reference: Table) -> None:
        self._arrivals = _arrivals(stream, dialect.encoding)
        lines = self._first_lines(reference)
        if declared := re.fullmatch(r'"?sep=(.)"?\n', lines[0]):  # Excel's own
            dialect, lines[0] = replace(dialect, separator=dialect.separator or declared[1]), "\n"
        filled = [line for line in lines if line.strip()][:HEAD_ROWS]
        self._separator = dialect.separator or delimited._find_separator(filled, LABEL, dialect.decimal)
        self._dialect = replace(dialect, separator=self._separator)
        self._marks: Sequence[str] = (dialect.decimal,) if dialect.decimal else numbers.MARKS
        self._lines_read = 0
        self._fault: ValueError | None = None
        rows = self._split(lines)
        if self._fault and len(rows) < 2:
            raise self._fault
        is_named = reference.names is not None and [*map(key, rows[0].cells)] == [*map(key, reference.names)]
        self._layout = find_layout(
            rows[:HEAD_ROWS], LABEL, True if is_named and dialect.header is None else dialect.header
        )
        self._waiting = self._data(rows)
        if not self._waiting:
            raise ValueError(f"{LABEL} has no rows of data")
        self.head = self._head(reference.width)

    def rows(self, columns: Sequence[int]) -> Iterator[Table]:
        """These columns, as they arrive. The rows above a bad line are handed on before its error is raised."""
        for rows in chain([self._waiting], (self._data(self._split(lines)) for lines in self._arrivals)):
            try:
                tables = iter([self._table(rows, columns)] if rows else [])
            except ValueError:
                tables = (self._table([row], columns) for row in rows)
            yield from tables
            if self._fault:
                raise self._fault

    def _first_lines(self, reference: Table) -> list[str]:
        lines: list[str] = []
        names = {key(name) for name in reference.names or ()}
        for arrived in self._arrivals:
            lines += arrived
            cells = [re.split(r'[\s,;|"]+', line.strip(' \t\n,;|"')) for line in lines[:HEAD_ROWS]]
            data = [own for own in cells if any(map(numbers.is_number, own)) and not names >= {*map(key, own)}]
            # A title may hold a number too, but is not as wide as the table.
            data = [own for own in data if len(own) == 1 or 2 * sum(map(numbers.is_text, own)) < len(own)] or data[2:]
            is_positions = bool(data) and len(data[0]) > 1 and data[0] == [str(i) for i in range(len(data[0]))]
            if len(data) > is_positions * _LINES_AFTER_POSITIONS or len(lines) >= HEAD_ROWS:
                break
        if not any(line.strip(' \t\n,;|"') for line in lines):
            raise ValueError(f"{LABEL} is empty")
        return lines

    def _split(self, lines: list[str]) -> list[Row]:
        before, self._lines_read = self._lines_read, self._lines_read + len(lines)
        rows = []
        try:
            for row in delimited._split(lines, self._separator, LABEL):
                rows.append(Row(before + row.line, row.cells))
        except ValueError:
            line = rows[-1].line + 1 if rows else before + 1
            self._fault = ValueError(
                f"{LABEL}: line {line} has a quotation mark out of place, or a break inside quotes"
            )
        return [row for row in rows if row.span or row.cells == [""]]

    def _data(self, rows: list[Row]) -> list[Row]:
        layout, data = self._layout, []
        for row in rows:
            if row.line < layout.first_line or (not row.span and layout.width > 1):
                continue
            if layout.names and row.at(range(len(row.cells))) == layout.names:
                continue  # the next of several files that were joined
            if layout.width > 1 and grid._is_footer(row):
                warn(f"{LABEL}: skipped {row}, which looks like a total or a note")
            else:
                data.append(row)
        return data

    def _head(self, expected_width: int) -> Table:
        """A column counts as numeric if its first cell is: a fault further down is reported when its turn comes."""
        rows, names, width = self._waiting[:HEAD_ROWS], self._layout.names, self._layout.width
        if names is not None and len(names) > width:
            raise ValueError(f"{LABEL}: the header has {len(names)} names, but the rows have {width} fields")
        cells = list(zip(*(row.at(range(width)) for row in rows), strict=True))
        self._kept = [i for i in range(width) if any(cells[i]) or (names[i] if names else width <= expected_width)]
        if not names and self._kept:
            self._kept = list(range(self._kept[0], self._kept[-1] + 1))
        vectors, faults = [], {}
        for position, i in enumerate(self._kept):
            # One row: with more, whether a column seems to count the rows would depend on how many had arrived.
            column = numbers.read_column(cells[i][:1], self._marks)
            vectors.append(next(iter(column.readings.values()), placeholder(1)))
            if numbers.is_text(cells[i][0]):
                faults[position] = grid._fault(numbers.Column({}, 0, cells[i][0]), rows[0].line, self._dialect)
        return Table(LABEL, vectors, tuple(names[i] for i in self._kept) if names else None, faults)

    def _table(self, rows: list[Row], columns: Sequence[int]) -> Table:
        cells = list(zip(*(grid._fitted(row, self._layout.width, LABEL) for row in rows), strict=True))
        read = [numbers.read_column(cells[self._kept[i]], self._marks) for i in columns]
        shown = grid._decimal_marks(read)
        vectors: list[Array] = []
        for position, column in zip(columns, read, strict=True):
            values = grid._values(column, shown, self._dialect)
            if values is None:
                fault = grid._fault(column, rows[column.row].line, self._dialect)
                raise ValueError(f"column {self.head.name(position)!r} of {LABEL} is not numeric ({fault})")
            vectors.append(values)
        if len(shown) == 1:
            self._marks = tuple(shown)
        return Table(LABEL, np.stack(vectors, axis=1), lines=np.array([row.line for row in rows]))


def _arrivals(stream: io.BufferedIOBase, encoding: str | None) -> Iterator[list[str]]:
    """The complete lines that each read brings, and at the end of the input the rest."""
    rest, has_ended = b"", False
    while not has_ended:
        arrived, has_ended = _burst(stream)
        content = rest + arrived
        end = len(content) if has_ended else content.rfind(b"\n") + 1
        content, rest = content[:end], content[end:]
        if len(rest) > _LONGEST_LINE:
            raise ValueError(f"{LABEL} has a line of more than {_LONGEST_LINE >> 20} MB")
        if content:
            try:
                text = content.decode("utf-8-sig")
            except UnicodeDecodeError:  # digits are the same in every code page
                text = content.decode(encoding or "cp1252", "replace")
            yield list(io.StringIO(text.rstrip("\x1a").replace("\r\r\n", "\n"), newline=None))


def _burst(stream: io.BufferedIOBase) -> tuple[bytes, bool]:
    """Waits for input, and takes it until the writer pauses. Also returns whether the input has ended."""
    content = bytearray(arrived := stream.read1(_READ_BYTES))
    deadline = time.monotonic() + _BURST_SECONDS
    while arrived and len(content) < _READ_BYTES and time.monotonic() < deadline and _has_more(stream):
        content += (arrived := stream.read1(_READ_BYTES))
    return bytes(content), not arrived


def _has_more(stream: io.BufferedIOBase) -> bool:
    with suppress(OSError):  # Windows cannot wait on a pipe
        return not stream.isatty() and bool(select.select([stream], [], [], _PAUSE_SECONDS)[0])
    return False
