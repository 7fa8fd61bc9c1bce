"""Cuts delimited text into records, and those into columns with Arrow's parser.

A record is a line, except that a line break inside quotation marks belongs to its cell.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from credal_fast._arrays.convert import Array
from credal_fast._io.columns import COMMON_MISSING, TEXT

# As separators: any run of spaces and tabs, and a character that no text has.
SPACES, ONE_COLUMN = " ", "\x1f"
_OPEN = rb'"[^"]*(?:""[^"]*)*'
QUOTED, COMMENTS = _OPEN + b'"', (b"# ", b"##")
# A cell in a pipe that is still open after so many bytes lacks its closing quotation mark.
_LONGEST_OPEN_CELL = 1 << 22
# Arrow columns, and the number of cells in each record that has too few or too many and is left out of them.
Columns = tuple[list[Any], dict[int, int]]


class Records(NamedTuple):
    content: bytes
    starts: Array
    """Where each record begins in `content`, and where the last one ends."""
    lines: Array
    """The line on which each begins."""
    has_quotes: bool

    def texts(self, which: Iterable[int]) -> list[bytes]:
        return [self.content[self.starts[i] : self.starts[i + 1] - 1] for i in which]

    def part(self, start: int, stop: int) -> Records:
        return self._replace(starts=self.starts[start : stop + 1], lines=self.lines[start:stop])


def find_records(content: bytes, separator: str, first_line: int, is_last: bool) -> tuple[Records, int | None]:
    """The complete records. If they end at a quotation mark that is out of place, also its line."""
    codes, blocks = np.frombuffer(content, np.uint8), range(0, len(content), 1 << 18)  # each fits in the cache
    starts = np.concatenate([[0], *(np.flatnonzero(codes[i : i + blocks.step] == ord("\n")) + i + 1 for i in blocks)])
    if b'"' not in content:
        return Records(content, starts, np.arange(first_line, first_line + len(starts) - 1), False), None
    begins, misplaced = np.ones(len(starts), bool), None
    mark = re.escape(separator.encode())
    lead, gap, pad, bare = b"", mark, b" *", rb' *(?![ "])(?:(?!%s).)*' % mark
    if separator == SPACES:
        lead, gap, pad, bare = rb"[ \t]*", rb"[ \t]+", b"", rb'[^"\s]\S*'
    cell = rb"(?:%s%s%s|%s)" % (pad, QUOTED, pad, bare)
    cells = rb"%s(?:%s%s)*" % (lead, cell, gap)
    whole, unfinished = re.compile(cells + cell + rb"?\n"), re.compile(cells + pad + _OPEN + rb"\Z")
    # Only a line with an odd number of quotation marks can leave a cell open.
    is_odd = np.bitwise_xor.reduceat((codes[: starts[-1]] == ord('"')).view(np.uint8), starts[:-1])
    for line in np.flatnonzero(is_odd).tolist():
        if begins[line] and (match := whole.match(content, starts[line])):
            begins[line + 1 : np.searchsorted(starts, match.end())] = False
        elif begins[line]:
            may_close = not is_last and len(content) - starts[line] < _LONGEST_OPEN_CELL
            misplaced = None if may_close and unfinished.match(content, starts[line]) else first_line + line
            begins[line + 1 :] = False
            break
    return Records(content, starts[begins], first_line + np.flatnonzero(begins)[:-1], True), misplaced


def split_cells(records: Records, mark: bytes, is_padded: bool, types: list[Any], decimal: str) -> Columns:
    """Columns of these types. A blank line or a comment is a row of empty cells. Further empty cells do not count."""
    content, start = records.content, records.starts[0]
    body: Any = memoryview(content)[start : records.starts[-1]]
    if mark == SPACES.encode():
        if content[start] == ord(" ") or any(content.find(gap, start) >= 0 for gap in (b"  ", b"\t", b"\n ", b" \n")):
            body = re.sub(rb"(?m)(%s)|^ +| +$|( ) *" % QUOTED, rb"\1\2", bytes(body).replace(b"\t", b" "))
    elif records.has_quotes and (is_padded or re.search(rb' "(?<![^\n%s] ")' % re.escape(mark), body)):
        body = re.sub(rb"(?m)(?:^|(?<=%s)) *(%s) *" % (re.escape(mark), QUOTED), rb"\1", bytes(body))
    names, block = list(map(str, range(len(types)))), max(1 << 20, 1024 * int(np.diff(records.starts).max()))
    ragged, threaded = cast(Any, []), len(body) > 8 * block and set(types) != {TEXT}  # then a ragged line raises
    cuts = {"delimiter": mark.decode(), "newlines_in_values": records.has_quotes, "ignore_empty_lines": False}
    numbers = {"null_values": COMMON_MISSING, "decimal_point": decimal, "check_utf8": False}
    table = csv.read_csv(
        pa.BufferReader(body),
        csv.ReadOptions(column_names=names, use_threads=threaded, block_size=min(block, 2**31 - 1)),
        csv.ParseOptions(invalid_row_handler=None if threaded else lambda row: ragged.append(row) or "skip", **cuts),
        csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), **numbers),
    )
    counts = {row.number - 1: row.actual_columns for row in ragged}
    texts, mended = records.texts(range(len(records.lines) * bool(ragged))), False
    for index, count in counts.items():
        text, *extra = texts[index].rsplit(mark, max(0, count - len(types)))
        is_comment = count == 1 and text.startswith(COMMENTS)
        if is_comment or (extra and not b"".join(extra).strip(b' "')) or not texts[index].strip(mark + b' \t"'):
            texts[index], mended = text if extra else b"", True
    if mended:
        starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        records = records._replace(content=b"\n".join([*texts, b""]), starts=starts)
        return split_cells(records, mark, is_padded, types, decimal)
    return [pc.ascii_trim(cells, " ") if is_padded and cells.type == TEXT else cells for cells in table.columns], counts
