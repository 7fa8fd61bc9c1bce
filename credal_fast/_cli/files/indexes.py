"""Tells a saved row index from a feature. Row numbers would make any two files look far apart."""

from __future__ import annotations

import re

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._cli.files.table import Table

_UNNAMED = re.compile(r"|#|unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_\d+__", re.IGNORECASE)
_INDEX_NAME = re.compile(r"(row[ _]?)?(id|idx|index)|row([ _]?(nr|num|number))?|level_0", re.IGNORECASE)
# A feature can count 1, 2, 3 by chance, but not for this long.
_ROWS_FOR_A_COUNTER = 10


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


def _whole(values: Array) -> bool:
    return bool((np.isfinite(values) & (values == np.floor(values))).all())


def _counter(values: Array) -> bool:
    return _whole(values) and bool((np.diff(values.astype(np.float64)) == 1).all())
