"""Missing and infinite values: finding them a chunk at a time, and the two remedies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from credal_fast._arrays.convert import FLOAT32, Array
from credal_fast._chunked.lazy import LazyRows
from credal_fast._chunked.storage import is_large
from credal_fast._cli.files.table import Problems, Table, dense
from credal_fast._messages import listing

_CHUNK_VALUES = 1 << 20


class Gaps(NamedTuple):
    by_column: Array
    """How many values each column lacks."""
    rows: Array
    """The rows that lack any."""

    def describe(self, names: Sequence[str]) -> str:
        return listing((f"{names[i]!r} has {self.by_column[i]:,}" for i in np.flatnonzero(self.by_column).tolist()), 20)


def find_gaps(matrix: Array, table: Table, names: Sequence[str], problems: Problems) -> Gaps:
    """An infinity is not a gap, and is a problem."""
    by_column, gaps = np.zeros(matrix.shape[1], np.int64), [np.empty(0, np.int64)]
    infinite: dict[int, int] = {}
    for rows, columns, is_gap in _not_finite(matrix):
        by_column += np.bincount(columns[is_gap], minlength=len(by_column))
        gaps.append(np.unique(rows[is_gap]))
        found, first = np.unique(columns[~is_gap], return_index=True)
        infinite = dict(zip(found.tolist(), rows[~is_gap][first].tolist(), strict=True)) | infinite
    if infinite:
        places = (f"column {names[column]!r} is infinite on {table.place(row)}" for column, row in infinite.items())
        problems.append(f"{table.label}: {listing(places)}")
    return Gaps(by_column, np.concatenate(gaps))


def _not_finite(matrix: Any) -> Iterator[tuple[Array, Array, Array]]:
    """The rows and columns of such values, and whether each is a gap."""
    if matrix.dtype.kind != "f" or not matrix.shape[1]:
        return
    if hasattr(matrix, "nnz"):
        entries = matrix.tocoo()
        odd = ~np.isfinite(entries.data)
        yield entries.row[odd], entries.col[odd], np.isnan(entries.data[odd])
        return
    step = max(1, _CHUNK_VALUES // matrix.shape[1])
    for start in range(0, len(matrix), step):
        chunk = matrix[start : start + step]
        if not (finite := np.isfinite(chunk)).all():
            rows, columns = np.nonzero(~finite)
            yield start + rows, columns, np.isnan(chunk[rows, columns])


def medians_of(matrix: Array, columns: Array) -> Array:
    """0 for the other columns."""
    medians = np.zeros(matrix.shape[1])
    for column in columns.tolist():
        medians[column] = np.nanmedian(dense(matrix[:, [column]]).astype(np.float64))
    return medians


def filled(matrix: Any, medians: Array) -> Array:
    if hasattr(matrix, "nnz"):
        matrix = matrix.copy()
        matrix.data = _filled(medians[matrix.indices], matrix.data)
        return cast(Array, matrix)
    fill = partial(_filled, medians)
    return cast(Array, LazyRows.over(matrix).mapped(fill)) if is_unread(matrix) else fill(matrix)


def is_unread(matrix: Any) -> bool:
    return isinstance(matrix, LazyRows) or (isinstance(matrix, np.ndarray) and is_large(matrix))


def _filled(medians: Array, rows: Array) -> Array:
    return np.where(np.isnan(rows), medians.astype(np.promote_types(rows.dtype, FLOAT32)), rows)
