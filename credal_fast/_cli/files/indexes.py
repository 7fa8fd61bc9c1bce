"""Tells a saved row index from a feature. Row numbers would make any two files look far apart."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._cli.files.table import Table

_UNNAMED = re.compile(r"|#|unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_\d+__", re.IGNORECASE)
_INDEX_NAME = re.compile(r"(row[ _]?)?(id|idx|index)|row([ _]?(nr|num|number))?|level_0", re.IGNORECASE)
# A feature can count 1, 2, 3 by chance, but not for this long.
_ROWS_FOR_A_COUNTER = 10
_ROWS_FOR_AN_IDENTIFIER = 30
_PROBE_ROWS = 2000


def index_columns(table: Table) -> set[int]:
    """The columns that are surely an index. An array's columns never are: whoever saved it chose them."""
    if table.is_matrix:
        return set()
    found = set(table.saved_index)
    for position in range(table.width):
        name = table.names[position] if table.names else None
        values = table.column(position)
        if name is not None and _UNNAMED.fullmatch(name) and (name or position == 0):
            is_index = position in table.faults or _whole(values)
        elif name is not None and _INDEX_NAME.fullmatch(name):
            is_index = _whole(values) and len(np.unique(values)) == len(values)
        else:
            is_index = table.rows >= _ROWS_FOR_A_COUNTER and _counter(values[:_ROWS_FOR_A_COUNTER]) and _counter(values)
        if is_index:
            found.add(position)
    return found if len(found) < table.width else set()


def suspected_identifiers(table: Table, columns: Sequence[int]) -> list[int]:
    """Columns that may be an index, or what sampling has left of one."""
    return [position for position in columns if _is_suspect(table, position)] if len(columns) > 1 else []


def _is_suspect(table: Table, position: int) -> bool:
    values = table.column(position, _PROBE_ROWS).astype(np.float64)
    if not _whole(values):
        return False
    if _INDEX_NAME.fullmatch(table.name(position)) or table.name(position).lower().endswith(("_id", " id")):
        return True
    if len(values) < _ROWS_FOR_AN_IDENTIFIER:
        return position == 0 and len(values) > 2 and _counter(values)
    return bool(np.diff(np.sort(values) if position == 0 else values).min() > 0)


def _whole(values: Array) -> bool:
    return bool((np.isfinite(values) & (values == np.floor(values))).all())


def _counter(values: Array) -> bool:
    return _whole(values) and bool((np.diff(values.astype(np.float64)) == 1).all())
