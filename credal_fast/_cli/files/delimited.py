"""CSV, TSV and other delimited text, from a file or a pipe. The first lines fix the layout; Arrow parses the rest."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credal_fast._cli.files.cells import Converter
from credal_fast._cli.files.fields import split_cells
from credal_fast._cli.files.layout import HEAD_ROWS, Layout, Row, find_layout
from credal_fast._cli.files.numbers import TEXT
from credal_fast._cli.files.records import NO_RECORDS, QUOTED, Joiner, Records
from credal_fast._cli.files.separators import SPACES, find_separator, glance
from credal_fast._cli.files.table import Dialect, Table, key
from credal_fast._messages import counted, listing, quoted
from credal_fast._warnings import warn

_HEAD_BYTES = 1 << 21
_FOOTER_ROWS = 10
_TOTAL = r"(?:grand |sub)?totals?|sum(?:me)?|gesamt"
SUMMARY = rf"(?:{_TOTAL}|mean|average|avg|median|std)"
# Among fewer rows, one is too often the sum of the others by chance.
_ROWS_FOR_A_SUM = 5
# Enough to tell the 0,1,2 that pandas writes for a header from a row of data.
_LINES_AFTER_POSITIONS = 9


class DelimitedReader:
    """Turns each batch of lines into a table. Lines that cannot be judged yet wait for the next batch."""

    def __init__(self, label: str, dialect: Dialect, *, is_live: bool = False, layout: Layout | None = None) -> None:
        self._label, self._dialect, self._is_live, self._layout = label, dialect, is_live, layout
        self.separator = dialect.separator or ""
        self._lines = self._records = NO_RECORDS
        self._header: str | None = None
        self._is_padded = layout is not None
        self._kept: list[int] | None = None
        self._broken: list[tuple[int, str]] = []
        self._is_started = False
        self._words: set[str] = set()
        """Those such as "average" that have begun a row of data."""

    @cached_property
    def _joiner(self) -> Joiner:
        return Joiner(self.separator)

    @cached_property
    def converter(self) -> Converter:
        return Converter(self._label, replace(self._dialect, separator=self.separator), is_live=self._is_live)

    @property
    def is_regular(self) -> bool:
        """Whether the rows so far are plain CSV, in which every column is used."""
        is_whole = self._layout is not None and self._kept is not None and 1 < len(self._kept) == self._layout.width
        return is_whole and self.separator != SPACES and self.separator.isascii() and not self._is_padded

    def read(self, lines: Records, is_last: bool = True) -> Table | None:
        """None, if a pipe has not yet brought a row."""
        if not self._is_started:
            self._lines = self._lines.followed_by(lines)
            if not (is_last or self._has_data()):
                return None
            lines, self._lines, self._is_started = self._find_separator(self._lines), NO_RECORDS, True
        records, misplaced = self._joiner.records(lines, is_last)
        self._broken += [(line, f"line {line} has a quotation mark out of place") for line in misplaced]
        records = records.part(records.matching(r"[^ ]" if self.separator == "\t" else r"\S"))
        return self.read_records(records, is_last)

    def read_records(self, records: Records, is_last: bool = True) -> Table | None:
        records, self._records = self._records.followed_by(records), NO_RECORDS
        if self._layout is None and not is_last and not self._broken and records.size < 2 and not self._is_row(records):
            self._records = records
            return None
        layout = self._layout = self._layout or self._find_layout(records)
        records = self._data(records.part(slice(np.searchsorted(records.lines, layout.first_line), None)), is_last)
        if not records.size and self._kept is None and not is_last and not self._broken:
            return None
        columns, records = self._parse(records, layout.width)
        if not records.size and self._kept is None:
            raise ValueError(
                f"{self._label}: {min(self._broken)[1]}" if self._broken else f"{self._label} has no rows of data"
            )
        if self._kept is None:
            self._kept = self._without_padding(columns, layout)
        unused = set(range(layout.width)).difference(self._kept)
        for i in unused:  # in a later batch of a pipe
            lines = records.lines[Records(columns[i], records.lines).matching(r"\S")].tolist()
            self._broken += [(line, f"line {line} has a value in a column that began empty") for line in lines]
        names = [str(layout.names[i]) for i in self._kept] if layout.names else None
        table = self.converter.table([columns[i] for i in self._kept], names, records.lines)
        if not self._is_live:
            warn_of_sums(table)
        return replace(table, broken=tuple(sorted(self._broken)))

    def _has_data(self) -> bool:
        """Whether a pipe has come as far as its first row of data."""
        lines = [line for line in self._lines.texts[:HEAD_ROWS].to_pylist() if line.strip()]
        names = {key(name) for name in self._known_names}
        rows = glance([re.sub(r'[\s,;|"]+', ";", line).strip(";") for line in lines], ";")
        named = [i for i, line in enumerate(lines) if names and all(name in key(line) for name in names)]
        if named and named[0] < len(lines) - 1 and any(cell.is_text for cell in rows[named[0]]):
            return True
        data = [row for row in rows if any(cell.is_number for cell in row) and not names >= {*map(key, row)}]
        # A title may hold a number too, but has more words than the table has columns of text.
        words = len(self._dialect.model.faults) if self._dialect.model else 0
        data = [
            row for row in data if len(row) == 1 or 2 * (sum(c.is_text for c in row) - words) < len(row) - words
        ] or data[2:]
        is_positions = bool(data) and len(data[0]) > 1 and data[0] == [str(i) for i in range(len(data[0]))]
        return len(data) > is_positions * _LINES_AFTER_POSITIONS or self._lines.size >= HEAD_ROWS

    def _is_row(self, records: Records) -> bool:
        return any(cell.is_number for row in self._rows(records) for cell in row.cells)

    @property
    def _known_names(self) -> tuple[str, ...]:
        return (self._dialect.model and self._dialect.model.names) or ()

    def _find_separator(self, lines: Records) -> Records:
        if lines.size and (declared := re.fullmatch(r'"?sep=(.)"?', lines.texts[0].as_py())):  # Excel's own
            self.separator, lines = self.separator or declared[1], lines.part(slice(1, None))
        if not self.separator:
            top = lines.part(slice(0, 100 * HEAD_ROWS))
            filled = _head(top.part(top.matching(r"\S"))).texts.to_pylist()
            self.separator = find_separator(filled, self._label, self._dialect.decimal)
        return lines

    def _rows(self, records: Records) -> list[Row]:
        cells = glance(records.texts.to_pylist(), self.separator)
        return [Row(*row) for row in zip(records.lines.tolist(), cells, strict=True)]

    def _find_layout(self, records: Records) -> Layout:
        if self._broken and records.size < 2:
            raise ValueError(f"{self._label}: {min(self._broken)[1]}")
        head = _head(records)
        fields = pc.max(pc.count_substring(head.texts[:2], self.separator)).as_py() or 0
        self._dialect.limits.require_columns(0 if self.separator == SPACES else fields + 1, self._label)
        rows = self._rows(head)
        layout = find_layout(rows, self._label, self._dialect.header, self._known_names)
        self._dialect.limits.require_columns(layout.width, self._label)
        if layout.names is not None and len(layout.names) > layout.width:
            raise ValueError(
                f"{self._label}: the header has {counted(len(layout.names), 'name')}, "
                f"but the rows have {counted(layout.width, 'field')}"
            )
        texts = head.texts.to_pylist()
        start = int(np.searchsorted(head.lines, layout.first_line))
        names = [text for text, row in zip(texts[:start], rows, strict=False) if row.cells == layout.names]
        # In a single column of text, the header's word may be a value too.
        is_unlike_data = layout.width > 1 or any(row.cells[0].is_number for row in rows)
        if names and is_unlike_data and any(cell.is_text for cell in layout.names or ()):
            self._header = names[-1]
        # Spaces are padding if the header has them too, or every row. Otherwise they are part of a value.
        padding = re.compile(f"{re.escape(self.separator)} | {re.escape(self.separator)}")
        self._is_padded = any(
            own and all(padding.search(re.sub(QUOTED, "_", text)) for text in own) for own in (names, texts[start:])
        )
        return layout

    def _data(self, records: Records, is_last: bool) -> Records:
        """Without repeated headers, empty rows, and the totals and footnotes at the end."""
        assert self._layout is not None
        label, mark, is_wide = self._label, re.escape(self.separator), self._layout.width > 1
        if self._header is not None and (repeats := np.asarray(pc.equal(records.texts, self._header))).any():
            warn(f"{label}: skipped lines that repeat the header")
            records = records.part(~repeats)
        empty = records.matching(rf'^(?:\s|{mark}|"")*$') & is_wide
        end = records.size
        filled = np.flatnonzero(~empty)
        tail = filled[-_FOOTER_ROWS:] if self._kept is not None else filled[1:][-_FOOTER_ROWS:]
        footers: list[Row] = []
        for index in reversed(tail.tolist() if is_wide else []):
            (row,) = self._rows(records.part(slice(index, index + 1)))
            if not self._is_footer(row, records.part(slice(0, index))):
                break
            end, footers = index, [row, *footers]
        if footers and is_last:
            warn(f"{label}: skipped {listing(map(str, footers), 3)} below the data")
        self._records = records.part(slice(end, None))
        records, empty = records.part(slice(0, end)), empty[:end]
        if empty.any():
            how = "read as rows of missing values" if self._dialect.keeps_empty_rows else "skipped"
            where = "" if self._is_live else f": {listing(map(str, records.lines[empty].tolist()), 5)}"
            warn(f"{label}: lines of empty cells were {how}{where}")
            records = records if self._dialect.keeps_empty_rows else records.part(~empty)
        summaries = records.part(records.matching(rf'(?i)^[" ]*{SUMMARY}[": ]*{mark}') & is_wide)
        words = summaries.replaced(rf'(?s)^[" ]*([^"{mark}]*).*', r"\1").texts
        for word in words.unique().to_pylist():
            if re.match(rf"(?i){_TOTAL}", word) and word.strip() not in self._words and not self._is_level(word):
                line = summaries.lines[pc.index(words, word).as_py()]
                warn(f"{label}: line {line} looks like a total, but has data below it and was read as data")
            self._words.add(word.strip())
        return records

    def _is_footer(self, row: Row, above: Records) -> bool:
        first = next(filter(None, row.cells), "0")
        if first[0].isdigit() or not (row.is_caption or re.fullmatch(rf"(?i){SUMMARY}[: ]*", first)):
            return False
        is_seen = (
            len(first) < 200 and above.matching(rf'^[" ]*{re.escape(first)}[" ]*{re.escape(self.separator)}').any()
        )
        return not (is_seen or first in self._words or self._is_level(first))

    def _is_level(self, text: str) -> bool:
        """Whether a file of the same kind has this text among its values."""
        model = self._dialect.model
        columns = [model.cells[i] for i in model.faults if i in model.cells] if model else []
        return any(own.type == TEXT and pc.any(pc.equal(own, str(text))).as_py() for own in columns)

    def _parse(self, records: Records, width: int) -> tuple[list[Any], Records]:
        """The columns, and the records that have as many cells as they should."""
        mark, plain, separator = re.escape(self.separator), records, self.separator
        if separator == SPACES:
            plain = Records(pc.ascii_trim_whitespace(records.texts), records.lines)
            plain = plain.replaced(rf"({QUOTED}|[^ \t]+)[ \t]+", r"\1 ")
        elif self._is_padded or records.matching(rf'(?:^|{mark}) +"|" +(?:$|{mark})').any():
            plain = plain.replaced(rf"(?:^|({mark})) *({QUOTED}) *", r"\1\2")
        columns, ragged = split_cells(plain.texts, separator, width)
        if ragged:  # empty cells at the end of a line do not count
            texts = plain.texts.to_pylist()
            for index, count in ragged.items():
                text, *extra = texts[index].rsplit(separator, max(0, count - width))
                texts[index] = texts[index] if "".join(extra).strip(' "') else text
            columns, ragged = split_cells(pa.array(texts, TEXT), separator, width)
        for index, count in ragged.items():
            line, shown = int(records.lines[index]), quoted(records.texts[index].as_py())
            self._broken.append(
                (line, f"line {line} ({shown}) has {counted(count, 'field')}, but the other rows have {width}")
            )
        if self._is_padded:
            columns = [pc.ascii_trim(column, " ") for column in columns]
        return columns, records.part(~np.isin(np.arange(records.size), list(ragged))) if ragged else records

    def _without_padding(self, columns: list[Any], layout: Layout) -> list[int]:
        """The columns, less empty ones that have no name. Without a header, only those at the edges are padding."""
        names, model = layout.names, self._dialect.model
        if not names and self._is_live and model is not None and layout.width <= model.width:
            return list(range(layout.width))
        used = [
            i
            for i, column in enumerate(columns)
            if (names and names[i])
            or column[0].as_py().strip()
            or pc.any(pc.match_substring_regex(column, r"\S")).as_py()
        ]
        return used if names else list(range(used[0], used[-1] + 1) if used else range(layout.width))


def _head(records: Records) -> Records:
    """The first hundred, or a dozen if they are very long."""
    lengths = np.asarray(pc.binary_length(records.texts[:HEAD_ROWS]))
    return records.part(slice(0, min(HEAD_ROWS, max(12, np.searchsorted(lengths.cumsum(), _HEAD_BYTES)))))


def warn_of_sums(table: Table) -> None:
    """A last row of sums that has no label to tell it by."""
    if table.rows <= _ROWS_FOR_A_SUM:
        return
    with np.errstate(all="ignore"):
        columns = [column for column in map(table.column, range(min(table.width, 1000))) if np.isfinite(column[-1])]
        sums = [c for c in columns if np.count_nonzero(c) > 2 and abs(np.nansum(c[:-1]) - c[-1]) < 1e-6 * abs(c[-1])]
    if 2 * len(sums) > len(columns):
        warn(f"{table.label}: {table.place(table.rows - 1)} is the sum of the rows above; if it is a total, delete it")
