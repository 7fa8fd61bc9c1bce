"""Cuts records into columns of text, with Arrow's CSV parser."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from credal_fast._cli.files.numbers import TEXT
from credal_fast._cli.files.records import QUOTED

MOST_TEXT_COLUMNS = 32
_END_OF_CELL = "\0"  # no text has it


def split_cells(texts: Any, separator: str, width: int) -> tuple[list[Any], dict[int, int]]:
    """The columns, and the number of cells in each record that has too few or too many."""
    if not len(texts):
        return [texts] * width, {}
    if width <= MOST_TEXT_COLUMNS and separator.isascii():
        return _parsed(texts, separator, width)
    # Arrow reserves room for the whole text once for each column, so the cells of a wide table become lines first.
    if pc.any(pc.match_substring(texts, '"')).as_py():
        mark, closed = re.escape(separator), pc.binary_join_element_wise(texts, _text(""), _text(separator))
        marked = pc.replace_substring_regex(closed, rf"({QUOTED}|[^{mark}]*){mark}", rf"\1{_END_OF_CELL}")
        marked = pc.utf8_slice_codeunits(marked, 0, -1)
    else:
        marked = pc.replace_substring(texts, separator, _END_OF_CELL)
    counts = np.asarray(pc.count_substring(marked, _END_OF_CELL)) + 1
    ragged = {index: int(counts[index]) for index in np.flatnonzero(counts != width).tolist()}
    lines, rows = pc.replace_substring(marked.filter(counts == width), _END_OF_CELL, "\n"), len(texts) - len(ragged)
    cells = _parsed(lines, "\x01", 1)[0][0] if rows else lines
    by_column = cells.take(np.arange(rows * width).reshape(rows, width).T.ravel())
    return [by_column[column * rows : (column + 1) * rows] for column in range(width)], ragged


def _parsed(texts: Any, separator: str, width: int) -> tuple[list[Any], dict[int, int]]:
    ragged: dict[int, int] = {}

    def note(row: Any) -> str:
        ragged[row.number - 1] = row.actual_columns
        return "skip"

    whole = pa.LargeListArray.from_arrays([0, len(texts) + 1], pa.concat_arrays([texts, pa.array([""], TEXT)]))
    content = pc.binary_join(whole, _text("\n"))[0].as_buffer()
    names = list(map(str, range(width)))
    block = max(1 << 22, 2 * pc.max(pc.binary_length(texts)).as_py() + 2)
    reader = csv.open_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
        csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    # Copying each block gives back the room that was reserved for it.
    blocks = [[pa.concat_arrays([column]) for column in batch.columns] for batch in reader]
    return [pa.concat_arrays([texts[:0], *(own[column] for own in blocks)]) for column in range(width)], ragged


def _text(value: str) -> Any:
    return pa.scalar(value, TEXT)
