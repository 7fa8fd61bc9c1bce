"""A log's cells after the reference's, in the reference's types. What cannot be read becomes a gap, and is counted."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._messages import quoted
from credal_fast._tables.features import Kept, roles_of
from credal_fast._tables.frames import Cells, Frame, as_list, read_numbers, shared_levels


class Column(NamedTuple):
    name: Hashable
    kind: Literal["number", "vector", "category"]
    values: Array
    """For each row of the log a number or a vector, with NaN for a gap; or a position in `levels`, with -1 for one."""
    levels: Sequence[str] = ()

    def is_gap(self, rows: Array) -> Array:
        values = self.values[rows]
        return np.asarray(
            values < 0 if self.kind == "category" else np.isnan(values.reshape(len(rows), -1)).any(axis=1)
        )

    def for_frame(self, rows: slice) -> Any:
        """These rows' cells, as a pandas frame takes them."""
        if self.kind == "category":
            return pd.Categorical.from_codes(self.values[rows], pd.Index(self.levels))
        return list(self.values[rows]) if self.kind == "vector" else self.values[rows]


def mended(reference: pd.DataFrame, current: pd.DataFrame) -> Iterator[tuple[Column, Array]]:
    """Each column of the reference, and which current rows held a word, an infinity or a vector of another length.

    A column that the current rows lack is all gaps there. The reference is not mended: a bad cell in it is an error.
    """
    source, log = Frame(reference, "reference"), Frame(current.reindex(columns=reference.columns), "current")
    for position, role in enumerate(roles_of([source, log], Kept(source.names))):
        name, known, cells = source.names[position], source.cells(position), log.cells(position)
        if role == "category" or (role == "vector" and known.is_empty):
            yield as_categories(name, known, cells), np.zeros(len(log), bool)
            continue
        width = known.values.shape[1] if known.kind == "vector" else None
        values, is_bad = _as_numbers(known) if width is None else (known.values, np.isinf(known.values).any(axis=1))
        if is_bad.any():
            row = int(is_bad.argmax())
            raise ValueError(
                f"column {name!r} of the reference holds {quoted(str(reference[name].iloc[row]))} in row {row}, where "
                "a finite number or vector belongs; mend it, make the column categorical, or drop it"
            )
        later, unread = _as_numbers(cells) if width is None else _as_vectors(cells, width)
        yield Column(name, "number" if width is None else "vector", np.concatenate([values, later])), unread


def as_categories(name: Hashable, known: Cells, cells: Cells) -> Column:
    """Spelled as in the reference, whose levels come first, in the order of their text."""
    sides = shared_levels([known, cells], shared_levels([known])[0].levels)
    levels = list(dict.fromkeys(level for side in sides for level in sorted(filter(None, side.levels))))
    places: dict[str | None, int] = {level: place for place, level in enumerate(levels)}
    codes = [np.array([places.get(level, -1) for level in side.levels], np.int32)[side.values] for side in sides]
    return Column(name, "category", np.concatenate(codes), levels)


def _as_numbers(cells: Cells) -> tuple[Array, Array]:
    values, unread = read_numbers(cells.native)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values), unread | infinite


def _as_vectors(cells: Cells, width: int) -> tuple[Array, Array]:
    if cells.kind == "vector" and cells.values.shape[1] == width and not np.isinf(cells.values).any():
        return cells.values, np.zeros(len(cells.values), bool)
    vectors, unread = np.full((len(cells.values), width), np.nan), np.array(cells.native.notna())
    for row, cell in enumerate(cells.native):
        try:
            vector = np.asarray(as_list(cell), FLOAT64).ravel()
        except (TypeError, ValueError):
            continue
        if len(vector) == width and not np.isinf(vector).any():
            vectors[row], unread[row] = vector, False
    return vectors, unread
