"""Missing and infinite values: finding them a chunk at a time, and the two remedies."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from credal_fast._arrays.convert import FLOAT32, Array
from credal_fast._chunked.lazy import LazyRows
from credal_fast._chunked.storage import is_large
from credal_fast._cli.files.table import Table
from credal_fast._messages import listing

_CHUNK_VALUES = 1 << 20


class Gaps(NamedTuple):
    by_column: Array
    """How many values each column lacks."""
    rows: Array
    """The rows that lack any."""

    def describe(self, names: Sequence[str]) -> str:
        return listing((f"{names[i]!r} has {self.by_column[i]:,}" for i in np.flatnonzero(self.by_column).tolist()), 20)


def find_gaps(matrix: Array, table: Table, names: Sequence[str]) -> Gaps:
    """An infinity is not a gap, and is an error."""
    by_column, rows = np.zeros(matrix.shape[1], np.int64), [np.empty(0, np.int64)]
    step = max(1, _CHUNK_VALUES // matrix.shape[1])
    for start in range(0, len(matrix) if matrix.dtype.kind == "f" else 0, step):
        chunk = matrix[start : start + step]
        if np.isfinite(chunk).all():
            continue
        if np.isinf(chunk).any():
            row, column = np.argwhere(np.isinf(chunk))[0]
            raise ValueError(f"{table.label}: column {names[column]!r} is infinite on {table.place(start + row)}")
        gaps = np.isnan(chunk)
        by_column += gaps.sum(axis=0)
        rows.append(start + np.flatnonzero(gaps.any(axis=1)))
    return Gaps(by_column, np.concatenate(rows))


def fill_with_medians(matrices: Sequence[Array], gaps: Sequence[Gaps]) -> list[Array]:
    """The medians are the first sample's, as those of a model trained on it would be."""
    medians = np.zeros(matrices[0].shape[1])
    for column in np.flatnonzero(sum(own.by_column for own in gaps)):
        medians[column] = np.nanmedian(matrices[0][:, column].astype(np.float64))
    fill, filled = partial(_filled, medians), list(matrices)
    for index, (matrix, own) in enumerate(zip(matrices, gaps, strict=True)):
        if len(own.rows):
            unread = isinstance(matrix, LazyRows) or is_large(matrix)
            filled[index] = cast(Array, LazyRows.over(matrix).mapped(fill)) if unread else fill(matrix)
    return filled


def _filled(medians: Array, rows: Array) -> Array:
    return np.where(np.isnan(rows), medians.astype(np.promote_types(rows.dtype, FLOAT32)), rows)
