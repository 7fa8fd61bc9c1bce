"""The file of rows that an audit is of: what tells it from any other, and which of its cells a labeller sees."""

from __future__ import annotations

import argparse
import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from credal_fast._cli import inputs

# Enough to recognise a row by. So many numbers under names such as e0, e1, ... are an embedding, which helps nobody.
_MOST_NUMERIC_COLUMNS, _EMBEDDING_COLUMNS = 100, 16
_DIGEST_ROWS = 1000


class Batch:
    def __init__(self, args: argparse.Namespace, file: str, dialect: dict[str, Any]) -> None:
        self._read = partial(inputs.reader(args).table, file, **dialect)
        self.table = self._read()
        self.rows = self.table.rows

    @cached_property
    def written(self) -> pd.DataFrame:
        """The cells as the file has them."""
        return self._read(text=True).frame()

    @cached_property
    def digest(self) -> str:
        """Of every value. States hold it, so it must never change."""
        data, found = self.table.data, hashlib.sha256(str(self.table.data.shape).encode())
        if isinstance(data, pd.DataFrame):
            parts: Any = (np.asarray(cells) for _, cells in data.items())
        elif hasattr(data, "nnz"):
            parts = data.data, data.indices, data.indptr
        else:
            parts = (np.asarray(data[start : start + 1024]) for start in range(0, self.rows, 1024))
        for part in parts:
            if part.dtype.kind in "biuf":
                found.update(np.where(np.isnan(part), np.nan, part).astype("<f8").tobytes())
            else:
                found.update(b"\0".join(map(_as_bytes, part.tolist())))
        return found.hexdigest()

    def readable(self, columns: Sequence[int]) -> list[int]:
        """Those that may help a labeller: any text, and numbers that are no embedding."""
        head = self.table.head(_DIGEST_ROWS).frame(list(columns))
        numeric, texts = {}, []
        for column, (name, cells) in zip(columns, head.items(), strict=True):
            if cells.dtype.kind in "biuf":
                numeric[column] = re.sub(r"\d+", "0", str(name))
            elif not any(isinstance(cell, np.ndarray) and cell.dtype.kind == "f" for cell in cells):
                texts.append(column)
        sizes = Counter(numeric.values())
        apart = [column for column, stem in numeric.items() if sizes[stem] < _EMBEDDING_COLUMNS]
        return sorted([*apart[:_MOST_NUMERIC_COLUMNS], *texts])

    def cells(self, columns: Sequence[int], rows: Sequence[int]) -> list[tuple[str, list[str]]]:
        """Each column's name, and its text in these rows."""
        part = self.written.iloc[list(rows), list(columns)].items() if columns else ()
        return [(str(name), ["" if cell is None else str(cell) for cell in cells.tolist()]) for name, cells in part]


def _as_bytes(cell: Any) -> bytes:
    if isinstance(cell, np.ndarray):
        return cell.astype("<f8").tobytes() if cell.dtype.kind in "biuf" else b"\1".join(map(_as_bytes, cell))
    return b"" if pd.isna(cell) is True else str(cell).encode(errors="backslashreplace")


def first_format_digests(batch: Batch) -> Iterator[str]:
    """What a state of format 1 may hold for this batch: a digest of evenly spaced rows.

    It has a list as the columns name[0], name[1], ..., an unnamed column under its position, and a workbook's 2.5 as
    25e-1.
    """
    rows, columns, numbers = list(range(0, batch.rows, -(-batch.rows // _DIGEST_ROWS))), [], 0
    typed = batch.table.frame().iloc[rows]
    for position, (name, cells) in enumerate(typed.items()):
        first = next(iter(batch.written.iloc[:, position].dropna()), None)
        if isinstance(first, np.ndarray) and first.dtype != object:
            stacked = np.stack([np.full(len(first), np.nan) if cell is None else cell for cell in cells]).astype(float)
            parts = [(f"{name}[{i}]", list(map(str, part))) for i, part in enumerate(stacked.T.tolist())]
        else:
            parts = batch.cells([position], rows)
        is_numeric = cells.dtype.kind in "biuf" or isinstance(first, np.ndarray)
        columns += parts[: max(0, _MOST_NUMERIC_COLUMNS - numbers)] if is_numeric else parts
        numbers += len(parts) * is_numeric
    for is_unnamed, is_workbook in itertools.product((False, True), repeat=2):
        listed = [
            (name.removeprefix("Unnamed: " * is_unnamed), list(map(_with_exponent, cells)) if is_workbook else cells)
            for name, cells in columns
        ]
        yield hashlib.sha256(json.dumps([batch.rows, listed]).encode()).hexdigest()


def _with_exponent(cell: str) -> str:
    match = re.fullmatch(r"(-?\d+)(?:\.(\d*[1-9])|(?=e))(?:e(-\d+))?", cell)
    return f"{match[1]}{match[2] or ''}e{int(match[3] or 0) - len(match[2] or '')}" if match else cell
