"""An audit's sheet: the rows to label, as a CSV file for a spreadsheet, and the same file when it comes back."""

from __future__ import annotations

import csv
import hashlib
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credal_fast import Audit
from credal_fast._atomic import atomic_write
from credal_fast._cli.batch import Batch
from credal_fast._messages import listing, quoted

_OUR_COLUMNS = ("row", "label", "loss", "audit")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")
_MARK = re.compile(r"k[0-9a-f]{7}", re.IGNORECASE)


class Form(NamedTuple):
    """What all the sheets of one audit share."""

    blank: str
    """The column to fill in: "label" or "loss"."""
    token: str

    def mark(self, row: int) -> str:
        """Ties a line to its audit and its row. No spreadsheet takes it for a number or a date."""
        return "k" + hashlib.sha256(f"{self.token} {row}".encode()).hexdigest()[:7]


def write(path: str, form: Form, batch: Batch, rows: Sequence[int], columns: Sequence[int]) -> None:
    text, shown, keys = io.StringIO(), batch.cells(columns, rows), batch.table.keys
    names = [f"{name} (data)" if keys[i] in _OUR_COLUMNS else name for i, (name, _) in zip(columns, shown, strict=True)]
    lines = zip(map(str, rows), [""] * len(rows), map(form.mark, rows), *(cells for _, cells in shown), strict=True)
    head = ["row", form.blank, "audit", *names]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, line) for line in [head, *lines])
    with atomic_write(path) as stream:
        stream.write(text.getvalue().encode("utf-8-sig", "backslashreplace"))  # the mark tells Excel the encoding


def _inert(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell[:400]) else cell


class Filled:
    """A sheet that came back. Its numbers are read by their values, and its classes as they are written."""

    def __init__(self, sheet: Batch, form: Form, audit: Audit) -> None:
        self._table, self._form, self._audit, self._classes = sheet.table, form, audit, audit.to_dict()["classes"]
        places = {name: sheet.table.find(name) for name in _OUR_COLUMNS if name != "label" or form.blank == name}
        if not places["row"] or not (places["loss"] or places[form.blank]):
            raise ValueError(f"--labelled needs the columns 'row' and {form.blank!r}, but {sheet.table.describe()}")
        self._values, self._texts = (
            {name: _column(frame, places.get(name)) for name in _OUR_COLUMNS}
            for frame in (sheet.table.data, sheet.written)
        )
        self._shortened = _shortened(self._classes or [], self._texts["label"])
        self.is_marked = any(_MARK.fullmatch(str(text)) for text in self._texts["audit"])

    def losses(self) -> list[tuple[int, float]]:
        """Each filled line's row and loss."""
        found, faults, has_stray = [], [], False
        for line, number in enumerate(self._table.data.index):
            try:
                found += self._line(line)
            except ValueError as error:
                faults.append(f"on line {number} {error}")
                has_stray |= self._texts["label"][line] not in map(str, self._classes or [])
        if faults:
            classes = listing(map(repr, self._classes or []))
            advice = f". The classes are {classes}; for a row of another one, add a column 'loss' and put 1 there"
            is_asked = self._classes and self._form.blank == "label" and has_stray
            raise ValueError(
                f"nothing was recorded from {self._table.file}: {listing(faults, 3)}{advice * bool(is_asked)}"
            )
        return found

    def require_rows_of(self, batch: Batch) -> None:
        """For a sheet without marks. A spreadsheet may have rounded its numbers, and rewritten its dates."""
        rows = pd.to_numeric(pd.Series(self._values["row"], dtype=object), errors="coerce").to_numpy(float)
        is_row = np.isin(rows, self._audit.pending)
        for key, (name, cells) in zip(self._table.keys, self._table.data.items(), strict=True):
            if key not in _OUR_COLUMNS and cells.dtype.kind in "iuf" and (places := batch.table.find(str(name))):
                numbers = pd.to_numeric(batch.table.frame(places).iloc[:, 0], errors="coerce").to_numpy(float)
                expected, noise = numbers[rows[is_row].astype(int)], np.nan_to_num(pd.Series(numbers).std()) / 4
                differs = np.abs(cells.to_numpy(float)[is_row] - expected) > noise + 1e-4 * np.abs(expected)
                if differs.sum() > is_row.sum() / 2:
                    raise ValueError(
                        f"{self._table.file} is of another batch: its {name!r} is not {batch.table.file}'s"
                    )

    def _line(self, line: int) -> list[tuple[int, float]]:
        row, label, loss, mark = (self._values[name][line] for name in _OUR_COLUMNS)
        if loss is None and (text := self._texts["label"][line]) is None:
            return []
        if loss is None and label is None and text not in (self._classes or []):  # such as the NA that R writes
            return []
        if not (position := _number(row, "row")).is_integer():
            raise ValueError(f"the row {position:g} is no whole number")
        if _MARK.fullmatch(str(mark)) and mark.lower() != self._form.mark(int(position)):
            raise ValueError(f"row {position:.0f} is from another audit's sheet, or its number was changed")
        if loss is not None:
            return [(int(position), _number(loss, "loss"))]
        if text in self._shortened:
            raise ValueError(
                f"a spreadsheet may have made {text} of another class, so put an apostrophe before each label"
            )
        try:
            (loss,) = self._audit.losses([position], [text if self._classes else label])
        except ValueError:
            if label is None or isinstance(label, str):
                raise
            (loss,) = self._audit.losses([position], [label])  # a class such as 0,5
        return [(int(position), float(loss))]


def _column(frame: pd.DataFrame, places: list[int] | None) -> list[Any]:
    cells = frame.iloc[:, places[0]].tolist() if places else [None] * len(frame)
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
    return [None if pd.isna(cell) is True or cell == "" else cell for cell in cells]


def _shortened(classes: Sequence[Any], labels: Sequence[Any]) -> set[Any]:
    """The labels that may stand for several classes, as 7 does for 7 and 007, unless the sheet kept such a spelling."""
    numbers = pd.to_numeric(pd.Series(classes, index=list(map(str, classes)), dtype=object), errors="coerce").dropna()
    twins = numbers[numbers.duplicated(keep=False)]
    short = {f"{number:.15g}" for number in twins}
    return set() if (set(twins.index) - short).intersection(labels) else short | set(twins)


def _number(cell: Any, name: str) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        raise ValueError(f"the {name} {quoted(str(cell or ''))} is no number") from None
