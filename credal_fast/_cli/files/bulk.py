"""A short cut for a large, regular text file: its two ends are read with care, and Arrow reads the rest at once.

Anything in between that needs judgement, such as a blank line or a word among numbers, gives the short cut up.
"""

from __future__ import annotations

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from credal_fast._cli.files.delimited import SUMMARY, DelimitedReader, warn_of_sums
from credal_fast._cli.files.fields import MOST_TEXT_COLUMNS
from credal_fast._cli.files.numbers import COMMON_MISSING, TEXT
from credal_fast._cli.files.records import split_lines
from credal_fast._cli.files.table import Dialect, Table
from credal_fast._warnings import warn

FEWEST_BYTES = 1 << 20

_HEAD_LINES, _TAIL_LINES = 130, 12
_COUNTED_BYTES = 1 << 18


def read_regular(content: bytes, label: str, dialect: Dialect) -> Table | None:
    """None if the file needs the careful reader throughout."""
    head = re.match(rb"(?:[^\n]*\n){%d}" % _HEAD_LINES, content)
    tail = len(content)
    for _ in range(_TAIL_LINES):
        tail = content.rfind(b"\n", 0, max(tail - 1, 0)) + 1
    if len(content) < FEWEST_BYTES or head is None or tail <= head.end() or b"\0" in content:
        return None
    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            table = _read(content, head[0], content[tail:], label, dialect)
    except ValueError:  # the careful reader names the cause, if there is one
        return None
    if table is not None:
        for note in notes:
            warn(str(note.message))
        warn_of_sums(table)
    return table


def _read(content: bytes, head: bytes, tail: bytes, label: str, dialect: Dialect) -> Table | None:
    codes = np.frombuffer(content, np.uint8)[: len(content) - len(tail)]
    above = sum(np.count_nonzero(codes[i : i + _COUNTED_BYTES] == 10) for i in range(0, len(codes), _COUNTED_BYTES))
    reader = DelimitedReader(label, dialect)
    ends = reader.read(split_lines(head.decode()).followed_by(split_lines(tail.decode(), int(above) + 1)))
    if ends is None or ends.lines is None or ends.broken or not reader.is_regular or ends.lines[-1] <= above:
        return None
    first, last, mark = int(ends.lines[0]), int(ends.lines[-1]), reader.converter.mark
    start = sum(map(len, head.splitlines(keepends=True)[: first - 1]))
    body = pa.py_buffer(content)[start : len(codes) + sum(map(len, tail.splitlines(keepends=True)[: last - above]))]
    types = {str(i): pa.float64() if _is_plain(ends.cells[i], mark) else TEXT for i in range(ends.width)}
    if not sum(kind == TEXT for kind in types.values()) < min(ends.width, MOST_TEXT_COLUMNS):
        return None

    def parse(kinds: dict[str, Any]) -> list[Any]:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=list(types), block_size=max(1 << 20, 4 * len(tail))),
            csv.ParseOptions(delimiter=reader.separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=kinds, include_columns=list(kinds), null_values=COMMON_MISSING, decimal_point=mark
            ),
        )
        return [own.combine_chunks() if own.type == TEXT else _joined(own) for own in table.columns]

    columns = parse(types)
    if len(columns[0]) != last - first + 1 or _needs_judgement(columns, has_quotes=b'"' in content):
        return None
    table = reader.converter.table(columns, ends.names, np.arange(first, last + 1))
    texts = {i: own for i, own in table.cells.items() if own.type == TEXT}
    return replace(table, cells=texts, read_cells=lambda column: parse({str(column): TEXT})[0])


def _joined(numbers: Any) -> Any:
    """With NaN for a missing value. NumPy gets large blocks of memory faster than Arrow does."""
    return pa.array(np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in numbers.chunks]))


def _is_plain(cells: Any, mark: str) -> bool:
    """Whether Arrow reads these cells as numbers, as `numbers.parse` would."""
    is_number = pc.match_substring_regex(cells, rf"^[+-]?\d+([{mark}]\d*)?([eE][+-]?\d+)?$")
    fits = pc.or_(is_number, pc.is_in(cells, pa.array(COMMON_MISSING, TEXT)))
    return bool(pc.all(fits).as_py() and pc.any(is_number).as_py())


def _needs_judgement(columns: list[Any], has_quotes: bool) -> bool:
    """Whether a row may be empty or a total, or a quoted cell padded."""
    unfilled = np.arange(len(columns[0]))
    for column in sorted(columns, key=lambda own: own.type == TEXT):
        cells = column if len(unfilled) == len(column) else column.take(unfilled)
        unfilled = unfilled[
            np.asarray(pc.match_substring_regex(cells, r"^\s*$") if cells.type == TEXT else pc.is_nan(cells))
        ]
    if columns[0].type == TEXT and pc.any(pc.match_substring_regex(columns[0], rf"(?i)^ *{SUMMARY}[: ]*$")).as_py():
        return True
    texts = (own for own in columns if own.type == TEXT and has_quotes)
    return bool(len(unfilled)) or any(pc.any(pc.match_substring_regex(own, '^ +"| $')).as_py() for own in texts)
