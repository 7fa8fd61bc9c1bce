"""CSV, TSV and other delimited text: the encoding, the separator, and the split into cells."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from credal_fast._cli.files import numbers
from credal_fast._cli.files.grid import table_from_layout, warn_of_totals
from credal_fast._cli.files.layout import HEAD_ROWS, Layout, Row, find_layout
from credal_fast._cli.files.table import Dialect, Table
from credal_fast._warnings import warn

SPACES = " "
"""As a separator, any run of spaces and tabs."""

# In the order that breaks a tie. A line feed never splits a line, so it stands for a single column.
_ONE_COLUMN = "\n"
_SEPARATORS = ("\t", ";", "|", ",")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1e]")
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"|(\S+)')
_PLAIN_BYTES = b"0123456789+-.eE \t\n"


def read_delimited(content: bytes, label: str, dialect: Dialect) -> Table:
    content, remark = _as_utf8(content, label, dialect.encoding)
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content.rstrip(b"\x1a")  # the end-of-file mark of DOS
    separator = dialect.separator
    if declared := re.match(rb'"?sep=([^\n])"?\n', content):  # Excel's own
        separator = separator or declared[1].decode()
        content = content[declared.end() - 1 :]
    if separator is None:
        filled = list(islice(filter(str.strip, _lines(content)), HEAD_ROWS))
        separator = _find_separator(filled, label, dialect.decimal)
    rows = _split(_lines(content), separator, label)
    head = list(islice((row for row in rows if row.cells), HEAD_ROWS))
    layout = find_layout(head, label, dialect.header)
    dialect = replace(dialect, separator=separator)
    table = _plain_table(content, layout, label, dialect) or table_from_layout(
        chain(head, rows), layout, label, dialect
    )
    warn_of_totals(table)
    return replace(table, remark=remark)


def _as_utf8(content: bytes, label: str, fallback: str | None) -> tuple[bytes, str]:
    """Also returns a remark, if the encoding was a guess."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)
    even, odd = (content[offset:4096:2].count(0) for offset in (0, 1))
    if encoding is None and max(even, odd) > 10 * min(even, odd) + min(len(content), 4096) / 4:
        encoding = "utf-16-le" if odd > even else "utf-16-be"
    remark = ""
    if encoding is None and not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            encoding = fallback or "cp1252"
            remark = "" if fallback else f"{label} is not UTF-8 and was read as cp1252; --encoding names another"
    if encoding is not None:
        # Digits are the same in every code page, so a wrong guess can spoil names only.
        content = content.decode(encoding, "replace" if remark else "strict").encode()
    control = _CONTROL.search(content, 0, 4096)
    if (at := control.start() if control else content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, at) + 1
        raise ValueError(
            f"{label} has the byte {content[at]:#04x} on line {line}, so it is not text, "
            "and it is not .npy, .npz, Parquet, Excel or safetensors"
        )
    return content, remark


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="\n")


def _split(lines: Iterable[str], separator: str, label: str) -> Iterator[Row]:
    if separator in (SPACES, _ONE_COLUMN):
        for number, line in enumerate(lines, 1):
            yield Row(number, _spaced_cells(line) if separator == SPACES else _single_cell(line))
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{label}: line {number} has a quotation mark out of place ({error})") from error


def _spaced_cells(line: str) -> list[str]:
    if line.startswith("#"):  # NumPy puts this before its header
        words = line.lstrip("#").split()
        return [line.strip()] if any(map(numbers.is_number, words)) else words
    return [inner or bare for inner, bare in _SPACED_CELL.findall(line)] if '"' in line else line.split()


def _single_cell(line: str) -> list[str]:
    text = line.strip()
    return [text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text] if text else []


def _find_separator(lines: list[str], label: str, decimal: str | None) -> str:
    """The separator that leaves the most digits in cells that are numbers."""

    def cells(separator: str) -> list[list[str]]:
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]

    def digits(rows: list[list[str]]) -> int:
        return sum(sum(map(str.isdigit, cell)) for row in rows for cell in row if numbers.is_number(cell))

    def splits(rows: list[list[str]]) -> int:
        return sum(len(row) > 1 for row in rows)

    # Long lines are costly to score, and a few of them say enough.
    lines = lines[: max(12, 50_000 // max(map(len, lines), default=1))]
    tables = {s: cells(s) for s in _SEPARATORS if any(s in line for line in lines)}
    tables = {s: rows for s, rows in tables.items() if splits(rows)}
    single = [_single_cell(line) for line in lines]
    spaced = [_spaced_cells(line) for line in lines]
    scores = {s: (digits(rows), splits(rows)) for s, rows in tables.items()}
    best = max(scores, key=scores.__getitem__, default=None)
    score = scores[best][0] if best else 0
    if best and best != "," and score >= digits(single):
        return best
    if splits([row for row in spaced if any(map(numbers.is_number, row))]) > len(lines) / 3:
        # Spaces also stand inside text and between thousands, so they must do clearly better.
        text_free = not any(numbers.is_text(cell) for cell in spaced[-1])
        if digits(spaced) > score and (text_free or not score):
            return SPACES
    if best is None or (best != "," and digits(single) > score):
        return _ONE_COLUMN
    return _ONE_COLUMN if _is_one_column_of_commas(single, tables[","], label, decimal) else ","


def _is_one_column_of_commas(single: list[list[str]], split: list[list[str]], label: str, decimal: str | None) -> bool:
    """Whether lines such as 0,25 hold one number each."""
    numeric = [(cell, row) for (cell,), row in zip(single, split, strict=True) if any(map(numbers.is_number, row))]
    if not numeric or any(numbers.value(cell, ",") is None for cell, _ in numeric):
        return False
    titles = [row for row in split if any(map(numbers.is_text, row))]
    if not any("," in cell for cell, _ in numeric):  # the comma is in a title
        return not titles or len(titles[-1]) == 1 or titles[-1] is not split[split.index(numeric[0][1]) - 1]
    if (titles and len(titles[-1]) > 1) or any(cell.endswith(",") or cell.startswith(",") for cell, _ in numeric):
        return False
    if decimal:
        return decimal == ","
    example = next(cell for cell, _ in numeric if "," in cell)
    if not titles and any(len(row) == 1 or re.search(r"^-0,|,0\d", cell) for cell, row in numeric):
        raise ValueError(f"{label}: {example!r} could be one number or two; pass --decimal , or --separator ,")
    if titles:
        warn(f"{label}: read {example!r} as one number with a decimal comma; for two columns, pass --separator ,")
        return True
    warn(f"{label}: read {example!r} as two columns; if it is one number, pass --decimal ,")
    return False


def _plain_table(content: bytes, layout: Layout, label: str, dialect: Dialect) -> Table | None:
    """The common case, several times faster: nothing but plain numbers below the header, and no blank lines."""
    separator, names = dialect.separator or "", layout.names
    if dialect.decimal == "," or (names is not None and len(names) != layout.width):
        return None
    parts = content.split(b"\n", max(0, layout.first_line - 1))
    body = parts[-1].rstrip(b"\n") if len(parts) >= layout.first_line else b""
    if body.translate(None, _PLAIN_BYTES + separator.encode()) or not body.strip():
        return None
    if separator == ";" and not dialect.decimal and not re.search(rb"\.(\d\d?(?!\d)|\d{4})", body):
        return None  # every point may stand between thousands
    try:
        delimiter = {SPACES: None, _ONE_COLUMN: ","}.get(separator, separator)
        matrix = np.loadtxt(io.BytesIO(body), delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    if matrix.shape != (body.count(b"\n") + 1, layout.width):
        return None
    lines = np.arange(len(matrix)) + max(1, layout.first_line)
    return Table(label, list(matrix.T), tuple(names) if names else None, lines=lines)
