"""From the text of cells to numbers.

The decimal mark is the one under which a whole column reads. Where both do and they disagree (1,234 or 1.234), the
file's other columns decide, and failing that the user.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array

MARKS = (".", ",")

_MISSING = frozenset(
    {"", "?", "-", "--", ".", "na", "n/a", "<na>", "nan", "-nan", "null", "none", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
_WORDS = {
    **dict.fromkeys(_MISSING, math.nan),
    **{sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")},
    "true": 1.0,
    "false": 0.0,
}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:e[+-]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?P<group>[{other} '’])\d{{3}}(?:(?P=group)\d{{3}})*(?:[{mark}]\d*)?)"
    )
    for mark, other in (MARKS, MARKS[::-1])
}
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{4}-\d\d$|\d{1,2}:\d\d|\d{1,2}[- ][^\W\d]{3,9}[- ]\d{2,4}")
_COMMON_MISSING = dict.fromkeys(("", "?", "NA", "N/A", "null", "NULL"), "nan")


class Column(NamedTuple):
    """The readings of one column."""

    readings: dict[str, Array]
    """The values under each decimal mark that fits every cell."""
    row: int = 0
    """With no reading, the first cell that rules out the last one. With two, the first on which they disagree."""
    cell: str = ""

    @property
    def ambiguous(self) -> bool:
        return len(self.readings) == 2 and bool(self.cell)


def value(cell: str, mark: str) -> float | None:
    """The number in a cell under this decimal mark: NaN if it is missing, None if it is something else."""
    text = cell.strip().lower()
    if not text.isascii():
        # Full-width digits, no-break spaces and the minus sign. Superscripts stay, since 10² is not 102.
        text = re.sub("[\uff01-\uff5e\xa0\u2009\u202f]", lambda m: unicodedata.normalize("NFKC", m[0]), text)
        text = text.replace("\u2212", "-")
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER[mark].fullmatch(text)
    if match is None:
        return None
    return float((text.replace(match["group"], "") if match["group"] else text).replace(mark, "."))


def any_value(cell: str) -> float | None:
    number = value(cell, ".")
    return value(cell, ",") if number is None else number


def is_number(cell: str) -> bool:
    number = any_value(cell)
    return number is not None and not math.isnan(number)


def is_text(cell: str) -> bool:
    return any_value(cell) is None


def is_date(cell: str) -> bool:
    return _DATE.match(cell.strip()) is not None


def read_column(cells: Sequence[str], marks: Sequence[str]) -> Column:
    joined = "".join(cells)
    if "." not in joined and "," not in joined:  # every mark gives the same
        result = _read(cells, joined, ".")
        return Column({}, result, cells[result]) if isinstance(result, int) else Column(dict.fromkeys(marks, result))
    results = {mark: _read(cells, joined, mark) for mark in marks}
    readings = {mark: result for mark, result in results.items() if not isinstance(result, int)}
    if not readings:
        row = max(result for result in results.values() if isinstance(result, int))
        return Column({}, row, cells[row])
    if len(readings) == 2:
        differs = (readings["."] != readings[","]) & ~np.isnan(readings["."])
        if differs.any():
            return Column(readings, int(differs.argmax()), cells[differs.argmax()])
    return Column(readings)


def _read(cells: Sequence[str], joined: str, mark: str) -> Array | int:
    """The values, or the first row that is not a number."""
    # Apart from underscores, `float` takes no more than `value` does, and is many times faster.
    if "_" not in joined and not (mark == "," and "." in joined):
        plain = cells if mark == "." else (cell.replace(",", ".") for cell in cells)
        try:
            return np.array([float(_COMMON_MISSING.get(cell, cell)) for cell in plain])
        except ValueError:
            pass
    values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        number = value(cell, mark)
        if number is None:
            return row
        values[row] = number
    return values
