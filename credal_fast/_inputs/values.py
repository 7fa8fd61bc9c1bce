"""Values for each row that are no features, such as labels and losses: in a column, or in a file of their own."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from credal_fast._inputs.table import Table, refusal
from credal_fast._messages import counted

_SOURCE, _TARGET, _BOTH = (0,), (1,), (0, 1)
# For each argument that names a column or a file: what the values are, and which samples have them.
_COLUMNS = {
    "label": ("label", _SOURCE),
    "prediction": ("prediction", _BOTH),
    "probability": ("probability", _BOTH),
    "loss_column": ("losses", _SOURCE),
    "target_loss_column": ("target_losses", _TARGET),
    "confidence_column": ("confidence", _BOTH),
}
_FILES = {
    "losses": ("losses", _SOURCE),
    "target_losses": ("target_losses", _TARGET),
    "confidence": ("confidence", _BOTH),
}
_INDEX = re.compile(r"(?i)unnamed: 0|.*id|idx|index|row")


class Values(NamedTuple):
    argument: str
    """The one that named them."""
    data: Any
    """A Series or a frame if they are the sample's columns, and otherwise an array."""
    columns: list[int]
    """The sample's columns that hold them, and so are no features."""


def find_values(
    wanted: Mapping[str, Any], tables: Sequence[Table], read: Callable[..., Table]
) -> list[dict[str, Values]]:
    """For the source and the target, their values by what they are. `read` gives the table in a file."""
    found: list[dict[str, Values]] = [{}, {}]
    for argument, where in wanted.items():
        name, sides = (_COLUMNS | _FILES).get(argument, ("", _BOTH))
        if not name or max(sides) >= len(tables) or name in found[sides[0]]:
            raise TypeError(f"the argument {argument!r} is unknown here, or names values that another one does too")
        for side in sides:
            if argument in _FILES:
                found[side][name] = _in_file(argument, where[side] if sides == _BOTH else where, tables[side], read)
            elif side and name in found[0] and all(table.is_named for table in tables):  # positions are the source's
                found[1][name] = _in_columns(argument, [tables[0].names[i] for i in found[0][name].columns], tables[1])
            else:
                found[side][name] = _in_columns(argument, [str(where)], tables[side])
    return found


def _in_columns(argument: str, lists: list[str], sample: Table) -> Values:
    columns = sample.pick(lists, argument)
    if len(columns) != 1 and argument != "probability":
        raise refusal(argument, " must name one column, but {text!r} fits {count}", text=lists[0], count=len(columns))
    return Values(argument, sample.frame(columns).squeeze(axis=1), columns)


def _in_file(argument: str, file: Any, sample: Table, read: Callable[..., Table]) -> Values:
    plain: dict[str, Any] = dict.fromkeys(("header", "separator", "keep_empty_rows"))  # those are the samples' options
    table, rows = read(file, **plain), sample.rows
    frame, files = table.frame(), {"file": table.file, "sample": sample.file}
    if frame.shape[1] == rows > 1 and (len(frame) == 1 or (argument == "losses" and rows > 2)):
        return Values(argument, np.squeeze(frame.to_numpy(float)).T, [])  # one line, or one for each draw
    if frame.shape == (rows + 1, 1) and frame.index.name and os.path.isfile(table.file):
        # pandas saves a Series without a name under the header 0, which stands out above True or 1.0.
        first, *below = read(table.file, text=True, **plain).data.iloc[:, 0]
        frame = frame[1:] if first == "0" and not any(map(str.isdecimal, below)) else frame
    index = [name for name in frame.columns[:1] if frame.shape[1] == 2 and _INDEX.fullmatch(str(name))]
    for name in (index := frame.attrs.get("index") or index):
        for listed in (sample.data.iloc[:, column].tolist() for column in sample.find(name)):
            if listed != frame[name].tolist() and set(listed) == set(frame[name]):
                raise refusal(argument, ": {file} lists the rows in another order than {sample}", **files)
    if (frame := frame.drop(columns=index)).shape[1] != 1:
        raise refusal(argument, " needs a file of one column, but {file} has {count}", count=frame.shape[1], **files)
    if len(frame) != rows:
        hint = "; give it a header in words or none, and write NA for a missing value" if frame.index.name else ""
        template = ": {file} has {count}, but {sample} has {rows:,} rows" + hint
        raise refusal(argument, template, count=counted(len(frame), "value"), rows=rows, **files)
    return Values(argument, frame.iloc[:, 0].to_numpy(), sample.find(str(frame.columns[0])) if table.is_named else [])
