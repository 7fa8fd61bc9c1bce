"""From Arrow columns, however they were read, to a frame. Text that is numbers becomes numbers.

A column's decimal mark is the one under which most of it reads. Where both do and they disagree (1,234 or 1.234), the
file's other columns decide, and failing that the user. A column of numbers with stray words stays text, in which the
numbers are written plainly.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from credal_fast._arrays.convert import Array
from credal_fast._io.settings import Settings
from credal_fast._messages import quoted
from credal_fast._tables.names import name_key

_PROBE_ROWS = 500
MARKS = (".", ",")
TEXT = pa.large_string()

ABSENT = ("", " ", "NA", "N/A", "<NA>", "NaN", "NAN", "NULL", "Null", "\\N", "#N/A", "na", "n/a", "nan", "null")
"""The cells that are missing values in a column of text too."""
_SHEET_ERRORS = ("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
_MISSING = (*map(str.lower, ABSENT), *_SHEET_ERRORS, "?", "-", "--", ".", "-nan", "none")
COMMON_MISSING = ("", "?", "NA", "N/A", "null", "NULL")
# Full-width forms, no-break spaces and the minus sign. Superscripts stay, since 10² is not 102.
_FOLDED = "[\uff01-\uff5e\xa0\u2009\u202f]"
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}((,\d{3})+|(,\d\d)+,\d{3}|( \d{3})+|('\d{3})+|(’\d{3})+)(\.\d*)?$"


class Parsed(NamedTuple):
    values: Array
    """NaN for a cell that is missing, or no number. True and false are 1 and 0."""
    is_text: Array
    plain: Any
    """The cells as Python would write their numbers, with null for the missing ones. Words stay as they are."""

    @property
    def is_mostly_numbers(self) -> bool:
        return bool(np.count_nonzero(self.values == self.values) >= np.count_nonzero(self.is_text))


def parse(cells: Any, mark: str) -> Parsed:
    """An Arrow array of text, under this decimal mark."""
    text = cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if mark == ",":  # the two marks change places
        for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
            text = pc.replace_substring(text, old, new)
    common = _without(text, pc.is_in(text, pa.array(COMMON_MISSING, TEXT)))
    with suppress(pa.ArrowInvalid):
        common[:64].cast(pa.float64())  # a cast that fails is slow, so it had better fail early
        return Parsed(np.asarray(common.cast(pa.float64())), np.zeros(len(cells), bool), common)
    encoded = pc.fill_null(text, "").dictionary_encode()
    codes, (values, is_text, plain) = encoded.indices.to_numpy(), _parse_any(encoded.dictionary, mark)
    return Parsed(values[codes], is_text[codes], pc.if_else(is_text[codes], cells, plain.take(codes)))


def _parse_any(cells: Any, mark: str) -> Parsed:
    text = pc.utf8_trim_whitespace(cells)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        folds = pc.and_not(pc.match_substring_regex(text, _FOLDED), pc.match_substring_regex(text, r"\p{No}"))
        text = pc.replace_substring(pc.if_else(folds, pc.utf8_normalize(text, "NFKC"), text), "\u2212", "-")
    # Accountants write a negative number as (17.25) or 17.25-.
    text = pc.replace_substring_regex(pc.ascii_lower(text), r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2")
    missing = pc.is_in(text, pa.array([*_MISSING, ","] if mark == "," else _MISSING, TEXT))
    grouped = pc.match_substring_regex(text, _GROUPED)
    if pc.any(grouped).as_py():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, "[, '’]", ""), text)
    digits = pc.if_else(pc.equal(text, "true"), "1", pc.if_else(pc.equal(text, "false"), "0", text))
    fits = pc.match_substring_regex(digits, _PLAIN)
    values = np.asarray(pc.if_else(fits, digits, None).cast(pa.float64()))
    return Parsed(values, ~np.asarray(pc.or_(fits, missing)), _without(text, missing))


def _without(cells: Any, unwanted: Any) -> Any:
    """With null in place of the unwanted cells. If there are none, nothing is copied."""
    return pc.if_else(unwanted, None, cells) if pc.any(unwanted).as_py() else cells


class Converter:
    """Converts the batches of one file. The first that shows a decimal mark settles it for the later ones."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.shown = settings, {settings.decimal} if settings.decimal else set()
        self._asked = set() if isinstance(settings.text, bool) else set(map(name_key, settings.text))
        self.known = {name_key(name): _holds_numbers(column) for name, column in settings.known.items()}
        """Whether each column of the like table holds numbers, by the key of its name."""

    def frame(self, columns: Sequence[Any], names: Sequence[str] | None, lines: Any = None) -> pd.DataFrame:
        """A column is an Arrow array, or else an array for pandas to take as it is."""
        self._settings.require_columns(len(columns))
        labels = pd.RangeIndex(len(columns)) if names is None else pd.Index(_distinct(names))
        readings = list(map(self._readings, columns, labels, range(len(columns))))
        values = map(partial(self._values, lines), readings, columns, labels)
        frame = pd.DataFrame(dict(enumerate(values)), copy=False)
        frame.columns = labels
        if lines is not None:
            frame.index, frame.attrs = pd.Index(lines, name="line"), {"lines_of": self._settings.label}
        return frame

    def _readings(self, cells: Any, label: Hashable, position: int) -> dict[str, Parsed]:
        """A column of numbers under each mark that fits it best. Any other column has none."""
        is_known = self.known.get(name_key(label))
        is_asked = self._settings.text is True or {name_key(label), str(position)} & self._asked
        if getattr(cells, "type", None) != TEXT or is_asked or is_known is False:
            return {}
        step = len(cells) // _PROBE_ROWS + 1
        probe = pa.array([cells[row] for row in range(0, len(cells), step)], TEXT) if step > 1 else cells
        marks = list(self.shown) if len(self.shown) == 1 else list(MARKS)
        if step == 1 and pc.all(pc.ascii_is_decimal(cells)).as_py():  # digits alone read alike under both
            return {".": parse(cells, ".")}
        readings = _fittest({mark: parse(probe, mark) for mark in marks})
        if len(marks) == 1 and not self._settings.decimal and readings[marks[0]].is_text.any():
            marks, readings = list(MARKS), _fittest({mark: parse(probe, mark) for mark in MARKS})
        if step > 1 and (is_known or any(parsed.is_mostly_numbers for parsed in readings.values())):
            readings = _fittest({mark: parse(cells, mark) for mark in readings})
        best = next(iter(readings.values()))
        if not is_known and (not best.is_mostly_numbers or np.isnan(best.values).all()):
            return {}
        self.shown |= set(readings) if len(readings) < len(marks) and best.is_mostly_numbers else set()
        return readings

    def _values(self, lines: Any, readings: dict[str, Parsed], cells: Any, label: Hashable) -> Any:
        if not readings:
            return _unparsed(cells, self._settings.text is True) if hasattr(cells, "type") else cells
        mark = min(self.shown if len(readings) == 2 and len(self.shown) == 1 else readings)
        doubtful = np.zeros(0, bool)
        if len(readings) == 2 and len(self.shown) != 1:
            mark, by_point = ".", readings["."].values
            doubtful = (by_point != readings[","].values) & ~np.isnan(by_point)
            if self._settings.separator != ";":  # semicolons go with the countries where 1.234 is a whole number
                doubtful &= np.asarray(pc.fill_null(pc.match_substring(cells, ","), False))
        elif mark == "," and readings[mark].is_text.any():  # left as text, 1.5 would pass for a number later
            doubtful = readings[mark].is_text & ~parse(cells, ".").is_text
        if doubtful.any():
            row = int(doubtful.argmax())
            cause = "needs `decimal='.'` or `decimal=','`" if len(readings) == 2 else "does not fit the decimal commas"
            place = f"row {row}" if lines is None else f"line {lines[row]}"
            template = ": column {name!r} has {cell} on {place}, which " + cause
            raise self._settings.refusal(template, name=label, cell=quoted(cells[row].as_py()), place=place)
        return _typed(readings[mark])


def _unparsed(cells: Any, as_written: bool) -> Any:
    if as_written and not pa.types.is_nested(cells.type):
        written = cells if cells.type == TEXT else ["" if cell is None else str(cell) for cell in cells.to_pylist()]
        return pc.fill_null(pa.array(written, TEXT), "").to_pandas()
    if cells.type == TEXT and (pc.min(pc.binary_length(cells)).as_py() or 0) <= max(map(len, ABSENT)):  # spares hashing
        cells = _without(cells, pc.is_in(cells, pa.array(ABSENT, TEXT)))
    if cells.null_count == len(cells) and not pa.types.is_nested(cells.type):
        return np.full(len(cells), np.nan)
    if pa.types.is_decimal(cells.type):  # through text, which rounds correctly
        cells = cells.cast(TEXT).cast(pa.float64())
    is_flags_with_gaps = pa.types.is_boolean(cells.type) and cells.null_count
    return (cells.cast(pa.float64()) if is_flags_with_gaps else cells).to_pandas(date_as_object=False)


def _fittest(readings: dict[str, Parsed]) -> dict[str, Parsed]:
    """Those that leave the fewest cells unread."""
    unread = {mark: np.count_nonzero(parsed.is_text) for mark, parsed in readings.items()}
    return {mark: parsed for mark, parsed in readings.items() if unread[mark] == min(unread.values())}


def _typed(parsed: Parsed) -> Any:
    """Whole numbers and flags keep their kind, unless there are gaps."""
    if parsed.is_text.any():
        return parsed.plain.to_pandas()
    if (parsed.values == np.floor(parsed.values)).all():
        if parsed.plain[0].as_py() in ("true", "false") and np.isin(parsed.values, (0, 1)).all():
            return parsed.values.astype(bool)
        with suppress(pa.ArrowInvalid):
            parsed.plain[:64].cast(pa.int64())
            return parsed.plain.cast(pa.int64()).to_numpy().copy()
    return np.require(parsed.values, requirements="W")


def _holds_numbers(column: pd.Series[Any]) -> bool | None:
    """None if it is empty, or neither numbers nor text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    probe = column.iloc[:: len(column) // _PROBE_ROWS + 1].dropna()
    if len(probe) and pd.api.types.infer_dtype(probe) == "string":
        return parse(pa.array(probe, TEXT), ".").is_mostly_numbers
    return (len(probe) > 0 and column.dtype.kind in "biuf") or None


def _distinct(names: Sequence[str]) -> list[str]:
    """An empty name is written as pandas does, and a repeated one is numbered."""
    labels = pd.Series([name or f"Unnamed: {position}" for position, name in enumerate(names)], dtype=object)
    numbers = labels.groupby(pd.factorize(labels)[0]).cumcount() + 1
    return [f"{label} ({number})" if number > 1 else label for label, number in zip(labels, numbers, strict=True)]
