"""CSV, TSV and other delimited text, from a file or a pipe. The first lines fix the layout for the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from credal_fast._arrays.convert import Array
from credal_fast._io.columns import TEXT, Converter
from credal_fast._io.layout import HEAD_ROWS, Layout, Row, find_layout, find_separator, glance
from credal_fast._io.records import COMMENTS, QUOTED, SPACES, Columns, Records, find_records, split_cells
from credal_fast._io.settings import Settings
from credal_fast._messages import counted, listing, quoted
from credal_fast._tables.names import name_key

_HEAD_BYTES, _FEWEST_HEAD_ROWS = 1 << 17, 12
_FOOTER_ROWS, _REMEMBERED_BYTES = 10, 1 << 16
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum(me)?|gesamt|mean|average|avg|median|std)[: ]*", re.IGNORECASE)
# Enough to tell the 0,1,2 that pandas writes for a header from a row of data.
_LINES_AFTER_POSITIONS = 9
_MANY_ROWS, _TYPES = 2000, {"f": pa.float64(), "i": pa.int64(), "b": pa.bool_()}


class DelimitedReader:
    """Turns each batch of lines into a frame. Lines that cannot be judged yet wait for the next batch."""

    def __init__(self, settings: Settings, is_live: bool) -> None:
        self._settings, self._is_live, self._separator = settings, is_live, ""
        self._converter = Converter(settings)
        self._text_columns = {name for name, is_numeric in self._converter.known.items() if is_numeric is False}
        self._held, self._line, self._earlier = b"", 1, b"\n"
        """The lines that wait, the number of the first of them, and the last ones before."""
        self._layout: Layout | None = None
        self._header, self._is_padded = b"", False
        self._kept: list[int] = []

    def read(self, content: bytes, is_last: bool) -> Iterator[pd.DataFrame]:
        """Yields at most one frame, and raises afterwards if its rows end at a bad line."""
        content = self._held = self._held + content if self._held else content
        if not self._separator and not (is_last or self._has_data(_first_lines(content))):
            return
        content = self._held = content if self._separator else self._find_separator(content)
        records, misplaced = find_records(content, self._separator, self._line, is_last)
        faults = {misplaced: "has a quotation mark out of place"} if misplaced else {}
        if not faults or len(records.lines) > (self._layout is None):
            if self._layout is None and not is_last and records.starts[-1] < len(content) and len(records.lines) < 2:
                return
            layout = self._layout = self._layout or self._find_layout(records)
            data = records.part(int(np.searchsorted(records.lines, layout.first_line)), len(records.lines))
            data = self._without_footers(data, layout, is_last)
            end = int(data.starts[-1])
            self._held, self._line = content[end:], self._line + (0 if is_last else content.count(b"\n", 0, end))
            self._earlier = (self._earlier + content[max(0, end - _REMEMBERED_BYTES) : end])[-_REMEMBERED_BYTES:]
            if len(data.lines):
                yield from self._frame(data, layout, faults)
        if faults:
            raise self._settings.refusal(": line {line} {fault}", line=min(faults), fault=faults[min(faults)])
        if is_last and not self._kept:
            raise self._settings.refusal(" has no rows of data", "empty_file")

    def _has_data(self, lines: list[str]) -> bool:
        """Whether a pipe has come as far as its first row of data."""
        names, words = set(self._converter.known), len(self._text_columns)
        rows = glance([re.sub(r'[\s,;|"]+', ";", line).strip(";") for line in lines], ";")
        if any(names and all(name in name_key(line) and not name.isdecimal() for name in names) for line in lines[:-1]):
            return True
        data = [row for row in rows if any(cell.is_number for cell in row) and not names >= {*map(name_key, row)}]
        # A title may hold a number too, but has more words than the table has columns of text.
        data = [row for row in data if 2 * sum(cell.is_text for cell in row) < len(row) + words] or data[2:]
        is_positions = bool(data) and len(data[0]) > 1 and data[0] == [str(i) for i in range(len(data[0]))]
        return len(data) > is_positions * _LINES_AFTER_POSITIONS or len(lines) >= HEAD_ROWS

    def _find_separator(self, content: bytes) -> bytes:
        """Returns the content without the line in which Excel declares the separator."""
        declared = re.match(rb'"?sep=([ -~\t])"?(?=\n)', content)
        given = self._settings.separator or (declared[1].decode() if declared else None)
        self._separator = given or find_separator(_first_lines(content), self._settings)
        self._filler = self._separator.encode() + b' \t"'
        self._converter = Converter(replace(self._settings, separator=self._separator))
        return content[declared.end() :] if declared else content

    def _rows(self, records: Records, which: Array) -> list[Row]:
        cells = glance([text.decode() for text in records.texts(which)], self._separator)
        return [Row(*row) for row in zip(records.lines[which].tolist(), cells, strict=True)]

    def _find_layout(self, records: Records) -> Layout:
        head, mark = np.flatnonzero(np.diff(records.starts) > 1)[:HEAD_ROWS], self._separator.encode()
        head = head[: max(_FEWEST_HEAD_ROWS, int(np.searchsorted(records.starts[head], _HEAD_BYTES)))]
        texts = dict(zip(records.lines[head].tolist(), records.texts(head), strict=True))
        self._settings.require_columns(0 if self._separator == SPACES else next(iter(texts.values()), b"").count(mark))
        layout = find_layout(rows := self._rows(records, head), self._settings)
        is_unlike_data = layout.width > 1 or any(cell.is_number for row in rows for cell in row.cells)
        # A header of numbers could come again as data, and so could the word above one column of words.
        if layout.header and is_unlike_data and any(cell.is_text for cell in layout.header.cells):
            self._header = texts[layout.header.line]
        # Spaces are padding if the header has them too, or every row. Otherwise they are part of a value.
        padding = re.compile(b" %s|%s " % (re.escape(mark), re.escape(mark)))
        padded = {line: padding.search(re.sub(QUOTED, b"_", text)) for line, text in texts.items()}
        data = [match for line, match in padded.items() if line >= layout.first_line]
        self._is_padded = bool((layout.header and padded[layout.header.line]) or (data and all(data)))
        return layout

    def _without_footers(self, records: Records, layout: Layout, is_last: bool) -> Records:
        """Without the totals and footnotes at the end. In a pipe they wait, since a next row would make them data."""
        end = len(records.lines)
        tail = range(end)[-HEAD_ROWS:] if layout.width > 1 else range(0)
        filled = [index for index, text in zip(tail, records.texts(tail), strict=True) if text.strip(self._filler)]
        footers: list[str] = []
        for index in filled[not self._kept :][-_FOOTER_ROWS:][::-1]:
            (row,) = self._rows(records, np.array([index]))
            first = next(filter(None, row.cells), "0")
            is_odd = not first[0].isdigit() and (row.is_caption or _SUMMARY.fullmatch(first))
            if not is_odd or self._is_value(first, records.content[records.starts[0] : records.starts[index]]):
                break
            end, footers = index, [f"line {row.line}", *footers]
        if footers and is_last:
            self._settings.note("skipped {rows} below the data", rows=listing(footers))
        return records.part(0, end)

    def _is_value(self, text: str, above: bytes) -> bool:
        """Whether an earlier row begins with this text, or a table of the same kind has it in a cell."""
        pattern = rb'\n[" ]*%s[" ]*%s' % (re.escape(text.encode()), re.escape(self._separator.encode()))
        columns = (column for name, column in self._settings.known.items() if name_key(name) in self._text_columns)
        return any((cells == text).any() for cells in columns) or bool(re.search(pattern, self._earlier + above))

    def _frame(self, records: Records, layout: Layout, faults: dict[int, str]) -> Iterator[pd.DataFrame]:
        """Adds to `faults`, and yields the rows above the first of them."""
        columns, ragged = self._split(records, layout)
        if len(columns[0]) + len(ragged) != len(records.lines):
            raise self._settings.refusal(" has a quotation mark out of place, which joins two lines")
        if ragged:
            index = min(ragged)
            shown, fields = quoted(records.texts([index])[0].decode()), counted(ragged[index], "field")
            faults[int(records.lines[index])] = f"({shown}) has {fields}, but the other rows have {layout.width}"
            columns, records = [cells[:index] for cells in columns], records.part(0, index)
        keep = self._data_rows(records, columns)
        if keep.any() and (self._is_live or not faults):
            self._kept = self._kept or self._without_padding(columns, layout)
            cells = [columns[i] if keep.all() else columns[i].filter(keep) for i in self._kept]
            yield self._converter.frame(cells, layout.names(self._kept), records.lines[keep])

    def _split(self, records: Records, layout: Layout) -> Columns:
        """Arrow is far quicker if it reads numbers as such. It gives up at a cell that is unlike the first ones."""
        split = partial(split_cells, mark=self._separator.encode(), is_padded=self._is_padded)
        texts = [TEXT] * layout.width
        if len(records.lines) > _MANY_ROWS:
            with suppress(ValueError):
                columns, _ = split(records.part(0, HEAD_ROWS), types=texts, decimal=".")
                head, shown = self._converter.frame(columns, layout.names(range(layout.width))), self._converter.shown
                types = [_TYPES.get(cells.dtype.kind, TEXT) if cells.count() else TEXT for _, cells in head.items()]
                if len(shown) == 1 or not (shown or self._separator == ";"):
                    return split(records, types=types, decimal=min(shown, default="."))
        return split(records, types=texts, decimal=".")

    def _data_rows(self, records: Records, columns: list[Any]) -> Array:
        """Which records are neither blank, nor empty cells, nor the header again."""
        first, *others = sorted(columns, key=lambda cells: cells.type == TEXT)
        keep, empty = np.ones(len(records.lines), bool), np.flatnonzero(_is_blank(first))
        for cells in others:
            empty = empty[_is_blank(cells)[empty]] if len(empty) else empty
        spaces = b" " if self._separator == "\t" else b" \t"
        texts = [b"" if text.startswith(COMMENTS) else text for text in records.texts(empty)]
        has_cells, has_words = (np.array([bool(t.strip(idle)) for t in texts], bool) for idle in (spaces, self._filler))
        keep[empty] = has_words | (has_cells & bool(len(columns) == 1 or self._settings.keep_empty_rows))
        if lines := records.lines[empty[has_cells & ~keep[empty]]].tolist():
            where = "" if self._is_live else f": {listing(map(str, lines), 5)}"
            self._settings.note("lines of empty cells were skipped{where}", where=where)
        if self._header and all(cells.type == TEXT for cells in columns):
            alike = np.flatnonzero(np.diff(records.starts) == len(self._header) + 1)
            if repeats := [i for i, text in zip(alike, records.texts(alike), strict=True) if text == self._header]:
                self._settings.note("skipped lines that repeat the header")
                keep[repeats] = False
        return keep

    def _without_padding(self, columns: list[Any], layout: Layout) -> list[int]:
        """The columns, less empty ones that have no name. Without a header, only those at the edges are padding."""
        names, like = layout.names(range(layout.width)), self._settings.like
        if not names and self._is_live and (like is None or layout.width <= like.shape[1]):  # they may yet fill
            return list(range(layout.width))
        used = [i for i, cells in enumerate(columns) if (names and names[i]) or not _is_blank(cells).all()]
        return used if names else list(range(used[0], used[-1] + 1) if used else range(layout.width))


def _first_lines(content: bytes) -> list[str]:
    """The first hundred that are not blank, or a dozen if they are very long."""
    lines = islice(re.finditer(rb"(?m)^[ \t]*\S.*", content), HEAD_ROWS)
    return [line[0].decode() for i, line in enumerate(lines) if i < _FEWEST_HEAD_ROWS or line.start() < _HEAD_BYTES]


def _is_blank(cells: Any) -> Array:
    return np.asarray(pc.equal(pc.ascii_trim_whitespace(cells), "") if cells.type == TEXT else cells.is_null())
