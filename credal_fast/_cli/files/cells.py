"""From columns of Arrow values, however they were read, to a Table.

A column's decimal mark is the one under which all of it reads. Where both do and they disagree (1,234 or 1.234), the
file's other columns decide, and failing that the user.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credal_fast._arrays.convert import Array
from credal_fast._cli.files.numbers import ABSENT, MARKS, TEXT, Parsed, judged, parse
from credal_fast._cli.files.table import Dialect, Fault, Table, placeholder
from credal_fast._messages import quoted

_BLOCK_CELLS = 1 << 16
_PROBE_ROWS = 500
# Amounts such as $5, 12%, (17.25) and 17.25-, and with many different values also 12 kg, are numbers and no categories.
_AMOUNT = r"^\s*[(+-]?\s*(\p{Sc}\s*[+-]?\d[\d.,' ]*\)?|\d[\d.,' ]*(\p{Sc}|%|\)|-)\)?)\s*$"
_MEASURE = r"^\s*[+-]?\d[\d.,]*\s?[\pL°][\pL/²³]{0,3}\s*$"
_MEASURES = 30


class _Column(NamedTuple):
    readings: dict[str, Parsed]
    """Under each decimal mark that was tried. None is, for a column of plain text."""
    marks: list[str]
    """Those that fit every cell."""


class Converter:
    """Converts the pieces of one file. The first piece that shows a decimal mark settles it for the later ones."""

    def __init__(self, label: str, dialect: Dialect, *, is_live: bool = False) -> None:
        self._label, self._dialect, self._is_live = label, dialect, is_live
        self._shown: set[str] = set()

    @property
    def mark(self) -> str:
        """The decimal mark so far. Until the cells show one, semicolons go with a comma."""
        is_open = self._dialect.separator == ";" and not self._shown
        return self._dialect.decimal or ("," if is_open or self._shown == {","} else ".")

    def table(self, columns: Sequence[Any], names: Sequence[str] | None, lines: Array | None = None) -> Table:
        """`columns` has Arrow arrays of text, numbers or dates, or a `Fault` for a column of anything else."""
        rows = next((len(own) for own in columns if not isinstance(own, Fault)), 1 if lines is None else len(lines))
        table = Table(self._label, [], None if names is None else tuple(names), lines=lines)
        texts = [i for i, own in enumerate(columns) if not isinstance(own, Fault) and own.type == TEXT]
        read = dict(zip(texts, self._read([columns[i] for i in texts], rows), strict=True))
        self._shown |= {own.marks[0] for own in read.values() if len(own.marks) == 1 < len(own.readings)}
        vectors = []
        for i, column in enumerate(columns):
            fault: Fault | None = None
            if isinstance(column, Fault):
                values, fault = placeholder(rows), column
            elif i in read:
                values, fault = self._values(read[i], column, table)
            elif pa.types.is_temporal(column.type):
                values, fault = placeholder(rows), Fault("text", "dates or times")
            else:
                values = typed_numbers(column)
            vectors.append(values)
            if fault:
                table.faults[i] = fault
            if not isinstance(column, Fault):
                table.cells[i] = column
        return replace(table, data=vectors)

    def _read(self, columns: list[Any], rows: int) -> Iterator[_Column]:
        """Short columns are parsed many at a time, and a long one only under the marks that fit a sample of it."""
        marks: Sequence[str] = (self._dialect.decimal,) if self._dialect.decimal else MARKS
        if not any(map(_has_comma, _blocks(columns, rows))):
            marks = marks if self._dialect.separator == ";" or "," in self._shown else marks[:1]
        for block in _blocks(columns, rows):
            own = marks
            if len(block) == rows > _PROBE_ROWS and not self._is_live:
                probe = block.take(np.linspace(0, rows - 1, _PROBE_ROWS, dtype=int))
                probed = {mark: parse(probe, mark) for mark in marks}
                if all(3 * (~np.isnan(p.values)).sum() < p.is_text.sum() > _PROBE_ROWS / 10 for p in probed.values()):
                    yield _Column({}, [])
                    continue
                own = [mark for mark in marks if not probed[mark].is_text.any()] or marks
            parsed = {mark: parse(block, mark) for mark in own}
            for start in range(0, len(block), rows) if rows else [0]:
                part = slice(start, start + rows)
                readings = {mark: Parsed(p.values[part], p.is_text[part]) for mark, p in parsed.items()}
                fitting = [mark for mark, p in readings.items() if not p.is_text.any()]
                self._shown |= set(fitting) if len(own) < len(marks) else set()
                yield _Column(readings, fitting)
        if self._is_live and len(marks) == 1 and not self._dialect.decimal:  # a later 1,234 is then no fraction
            fraction = r"^[+-]?(0\.\d+|\d+\.(\d\d?|\d{4,}))$"
            if any(pc.any(pc.match_substring_regex(block, fraction)).as_py() for block in _blocks(columns, rows)):
                self._shown.add(".")

    def _values(self, column: _Column, cells: Any, table: Table) -> tuple[Array, Fault | None]:
        def where(row: int) -> str:
            return f"{quoted(cells[row].as_py().strip())} on {table.place(row)}"

        if column.marks:
            mark = min(self._shown) if len(column.marks) == 2 and len(self._shown) == 1 else column.marks[0]
            values = column.readings[mark].values
            if len(column.marks) == 2 and len(self._shown) != 1:
                differs = (values != column.readings[","].values) & ~np.isnan(values)
                # Semicolons go with the countries where 1.234 is a whole number. Elsewhere a point is a decimal point.
                row = int(differs.argmax()) if differs.any() else None
                if row is not None and ("," in cells[row].as_py() or self._dialect.separator == ";"):
                    return values, Fault("stray", f"{where(row)}, which needs --decimal . or --decimal ,", row)
            return values, None
        if not column.readings:
            probe = cells.take(np.linspace(0, len(cells) - 1, _PROBE_ROWS, dtype=int))
            row = int(pc.index(pc.invert(_is_absent(cells[:_BLOCK_CELLS])), True).as_py())
            what = f"text, {where(row)}" if row >= 0 else "text"
            return placeholder(len(cells)), Fault("stray" if _are_amounts(probe) else "text", what, max(row, 0))
        values, is_text = max(column.readings.values(), key=lambda parsed: int(parsed.is_text.argmax()))
        row = int(is_text.argmax())
        numbers = max(np.count_nonzero(~np.isnan(parsed.values)) for parsed in column.readings.values())
        if judged([[cells[row].as_py()]])[0][0].is_number and numbers > is_text.sum() / 3:
            rule = f"--decimal {self._dialect.decimal}" if self._dialect.decimal else "the others"
            return values, Fault("stray", f"{where(row)}, which does not fit {rule}", row)
        is_stray = numbers >= is_text.sum() or _are_amounts(cells.filter(is_text))
        return values, Fault("stray" if is_stray else "text", f"text, {where(row)}", row)


def _blocks(columns: list[Any], rows: int) -> Iterator[Any]:
    step = 1 if not rows else max(1, _BLOCK_CELLS // rows)
    for start in range(0, len(columns), step):
        yield columns[start] if step == 1 else pa.concat_arrays(columns[start : start + step])


def _has_comma(cells: Any) -> bool:
    if not len(cells):
        return False
    _, offsets, content = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return bool(stop > start and ord(",") in np.frombuffer(content, np.uint8)[start:stop])


def _are_amounts(cells: Any) -> bool:
    distinct = cells[:_BLOCK_CELLS].unique().drop_null()
    pattern = f"{_AMOUNT}|{_MEASURE}" if len(distinct) > _MEASURES else _AMOUNT
    return bool(2 * np.count_nonzero(pc.match_substring_regex(distinct, pattern)) > len(distinct))


def _is_absent(cells: Any) -> Any:
    return pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(cells)), pa.array([*ABSENT, None], TEXT))


def typed_numbers(column: Any) -> Array:
    if pa.types.is_decimal(column.type):  # through text, which rounds correctly
        column = column.cast(TEXT)
    if not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def raw_cells(table: Table, column: int, rows: Sequence[int] | None = None) -> Any:
    """A column as the file has it, in an Arrow array: all of it, or these rows."""
    picks = None if rows is None else np.asarray(rows, np.int64)
    if column not in table.cells and not table.read_cells:
        return pa.array(table.column(column)[slice(None) if picks is None else picks].tolist())
    cells = table.cells[column] if column in table.cells or not table.read_cells else table.read_cells(column)
    return cells if picks is None else cells.take(picks)


def text_of(table: Table, column: int) -> Any:
    """A column as an Arrow dictionary array. One value is one text in every format: 1.0 is 1, and TRUE is true."""
    cells = raw_cells(table, column)
    if pa.types.is_floating(cells.type):  # Arrow would write a large whole number as 1e+15
        values = typed_numbers(cells)
        whole = (values == np.floor(values)) & (np.abs(values, dtype=float) < 2.0**63)
        cells = pc.if_else(whole, pa.array(np.where(whole, values, 0).astype(np.int64)).cast(TEXT), cells.cast(TEXT))
    encoded = cells.cast(TEXT).dictionary_encode()
    levels = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)\.0+$", r"\1")
    lower = pc.ascii_lower(levels)
    levels = pc.if_else(pc.is_in(lower, pa.array(["true", "false"], TEXT)), lower, levels)
    merged = pc.if_else(_is_absent(levels), None, levels).dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(encoded.indices), merged.dictionary)
