"""Which columns are compared, and as what. The source alone decides, and the order of its rows never matters."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from datetime import timedelta
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._tables.codes import Codes
from credal_fast._tables.frames import Cells, Frame, read_numbers
from credal_fast._tables.levels import Level, is_decimal, is_duration
from credal_fast._tables.names import find_names, name_key
from credal_fast._tables.scaling import Scaling

_NUMBER = re.compile(
    r"[+\-\u2212]?(?:(?:\d{1,3}(?:[.,' ]\d{2,3})*[.,' ]\d{3}|\d+)(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d{1,4})?", re.IGNORECASE
)
_AMOUNT = re.compile(rf"[+\-]?[($€£¥<>~]? ?{_NUMBER.pattern} ?(?:[%$€£¥)\-]|°?[^\W\d]{{1,8}})?", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_YEAR, _TWO_DIGITS = r"(?:19|20)\d\d", r"[0-3]\d"
_DATE = re.compile(
    r"(?:[^\W\d]{3,9},? |\[)?(?:\d{1,4}([-/])\d{1,2}\1\d{1,4}(?!\d)"
    # With dots it takes a whole year or leading zeros, so that 1.2.3 and 10.15.7 stay versions.
    rf"|(?:[0-3]?\d\. ?[0-3]?\d\. ?{_YEAR}|(?:{_YEAR}|{_TWO_DIGITS})\.(?:0[1-9]|1[0-2])\.\d\d)(?!\.?\d)"
    rf"|{_YEAR}\d{{4}}[T_ -]\d|{_YEAR} ?[年년] ?\d|\d{{1,2}}:\d\d|{_YEAR}[-/](?:W?\d\d|Q\d)$"
    r"|\d{1,2}(?:st|nd|rd|th|\.)?[-/ ][^\W\d]{3,9}\.?[-/ ,]+\d{2,4}\b"
    rf"|{_MONTH}[- ]+(?:\d{{1,2}}(?:st|nd|rd|th)?,? )?(?:\d{{4}}\b|\d\d:\d\d))",
    re.IGNORECASE,
)
_IDENTIFIER_WORDS = {"id", "identifier", "uuid", "guid", "timestamp", "rowid", "userid", "customerid"}
# These end the names of measurements too, so they count only if no value repeats.
_SERIAL_WORDS = {"no", "nr", "number", "key"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "epoch", "at"}
# As `name_key` writes the headings that pandas, R and Arrow give to a saved index.
_SAVED_INDEX = re.compile(r"|#|unnamed: \d+(\.\d+)?|\.\.\.1|index level \d+")
_ROW_NUMBER = re.compile(r"(row ?)?(id|idx|index)|row ?(nr|num|number)?|level 0")

# Among fewer cells, categories are often all different.
_FEWEST_CELLS = 20
# A measurement can run 1, 2, 3 by chance, but not for this long.
_FEWEST_CONSECUTIVE = 30
# Under a name such as store_id, more different numbers than this identify something, however often each occurs.
_MOST_CODES = 50
# "36 months" and "60 months" are categories. More amounts than this are measurements.
_MOST_AMOUNTS = 12
_JUDGED_LEVELS, _PROBE_ROWS = 2000, 64
_FIRST_DAY, _LAST_DAY = 19000101, 20991231
# From 1998 to 2039, in seconds or their thousandths, millionths or billionths.
_UNIX_TIMES = [(9e8 * 1000**power, 2.2e9 * 1000**power) for power in range(4)]

Role = Literal["number", "vector", "category", "dates or times", "identifiers", "identifiers or free text"]
FEATURES = ("number", "vector", "category")


class Kept(NamedTuple):
    """The columns that a kernel asks for, which are compared even if they look like identifiers."""

    names: Collection[Hashable] = ()
    all_numbers: bool = False
    """Whether it picks columns by position, so that no numeric one may move."""
    width: int | None = None
    """The length of a scale without names. Numeric identifiers stay if it has entries for them."""
    codes: tuple[tuple[str, Codes], ...] = ()
    """Those that it was fitted with, by the `name_key` of their column's name or position."""
    scaling: Scaling = False
    """Whether the columns will be scaled, so that codes must be looked for. With "auto" those of a table will."""


def roles_of(frames: Sequence[Frame], kept: Kept) -> list[Role]:
    """The role of each column of the first frame. The next one is asked only about a column that has no value."""
    source, numeric = frames[0], np.flatnonzero(frames[0].numeric).tolist()
    # The first rows settle most numeric columns: no identifier has fractions, and one that repeats is known by name.
    head = np.sort(source.matrix(numeric, _PROBE_ROWS), axis=0)
    fractional = set(compress(numeric, (head > np.floor(head)).any(axis=0) & (head[0] < _UNIX_TIMES[0][0])))
    repeating = set(compress(numeric, (head[1:] == head[:-1]).any(axis=0) & (head[0] < _FIRST_DAY)))
    asked = {*kept.names, *source.native.attrs.get("features", ())}
    roles: list[Role] = []
    for position, name in enumerate(source.names):
        if position in fractional or (position in repeating and not _is_named(name)):
            roles.append("number")
            continue
        cells = source.cells(position)
        for frame in frames[1:] if cells.kind != "category" else ():
            if cells.is_empty and (place := find_names([name], frame.names)[0]) is not None:
                cells = frame.cells(place)
        role = role_of(name, cells)
        if role not in FEATURES and name in asked:
            role = "number" if role == "identifiers" or cells.kind == "number" else "category"
        roles.append(role)
    if kept.all_numbers or kept.width == sum(role in (*FEATURES, "identifiers") for role in roles):
        return ["number" if role == "identifiers" else role for role in roles]
    if roles == ["identifiers"] and not names_an_identifier(source.names[0]):
        return ["number"]  # a table of one column was made for that column's sake
    return roles


def role_of(name: Hashable, cells: Cells) -> Role:
    """Text that is mostly numbers is a "number", and collections are a "vector": reading them as such will refuse."""
    if cells.kind == "category":
        return "category"
    if cells.kind == "time":
        return "dates or times"
    if cells.kind in ("vector", "collection"):
        return "vector"
    if cells.kind == "number":
        if cells.native is not None and isinstance(cells.native.iloc[np.isnan(cells.values).argmin()], timedelta):
            return _role_of_durations(cells.values)
        is_exact = cells.native is not None and cells.native.dtype.kind in "iu"
        return _role_of_numbers(name, cells.native.dropna().to_numpy() if is_exact else cells.values)
    counts = level_counts([cells])
    counts.pop(None, None)
    if all(map(is_decimal, counts)):
        return _role_of_numbers(name, read_numbers(cells.native)[0])
    if all(map(is_duration, counts)):
        return _role_of_durations(read_numbers(cells.native)[0])
    return _role_of_text(name, counts)


def level_counts(columns: Sequence[Cells], rows: Array | None = None) -> Counter[Level]:
    counts: Counter[Level] = Counter()
    for cells in columns:
        sizes = np.bincount(cells.values if rows is None else cells.values[rows], minlength=len(cells.levels))
        for level, size in zip(cells.levels, sizes.tolist(), strict=True):
            if size:
                counts[level] += size
    return counts


def _role_of_durations(seconds: Array) -> Role:
    """Those in even steps are a clock."""
    steps = np.diff(np.sort(seconds))
    return "dates or times" if len(seconds) >= _FEWEST_CONSECUTIVE and np.ptp(steps) < 1e-3 * steps[0] else "number"


def _role_of_numbers(name: Hashable, values: Array) -> Role:
    values = values[values == values]
    is_timed = len(values) and _TIME_WORDS & set(_words(name))
    if is_timed and any(first <= values.min() <= values.max() <= last for first, last in _UNIX_TIMES):
        return "dates or times"
    if not len(values) or (values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.floor(values))).all()):
        return "number"
    low, high, key = int(values.min()), int(values.max()), name_key(name)
    if _FIRST_DAY <= low <= high <= _LAST_DAY and _are_days(values.astype(np.int64)):
        return "dates or times"
    if _SAVED_INDEX.fullmatch(key):
        return "identifiers"
    is_named = names_an_identifier(name)
    is_serial = len(values) == high - low + 1 or _SERIAL_WORDS & set(_words(name)[-1:])
    if is_named or _ROW_NUMBER.fullmatch(key) or (is_serial and len(values) >= _FEWEST_CONSECUTIVE):
        distinct = len(np.unique(values))
        is_many = distinct > _MOST_CODES or (distinct >= _FEWEST_CELLS and 10 * distinct > len(values))
        if (is_named and is_many) or 1 < distinct == len(values):
            return "identifiers"
    return "number"


def _are_days(numbers: Array) -> bool:
    """Whether each could be a date such as 20240129."""
    months, days = np.divmod(numbers % 10_000, 100)
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _role_of_text(name: Hashable, counts: Counter[Level]) -> Role:
    total, distinct, judged = counts.total(), len(counts), _judged(counts)
    if _mostly(judged, [level for level in judged if _DATE.match(level[:40])]):
        return "dates or times"
    is_many = distinct > _FEWEST_CELLS and 10 * distinct > total
    if (is_many and names_an_identifier(name)) or _SAVED_INDEX.fullmatch(name_key(name)):
        return "identifiers or free text"
    if are_numbers(counts):
        return "number"
    is_unique = total >= _FEWEST_CELLS and (distinct > 0.9 * total or max(counts.values()) <= 2)
    is_prose = is_many and 4 * distinct > total and _mostly(judged, [text for text in judged if text.count(" ") >= 3])
    return "identifiers or free text" if is_unique or is_prose else "category"


def are_numbers(counts: Counter[Level]) -> bool:
    """Whether most of this text is numbers, or amounts such as $5 and 12 kg."""
    judged, pattern = _judged(counts), _AMOUNT if len(counts) > _MOST_AMOUNTS else _NUMBER
    return _mostly(judged, [level for level in judged if len(level) < 60 and pattern.fullmatch(level)])


def _judged(counts: Counter[Level]) -> dict[str, int]:
    """The counts of evenly spaced levels in their sorted order, which are enough to judge a column by."""
    ordered = sorted(filter(None, counts))
    return {level.strip(): counts[level] for level in ordered[:: len(ordered) // _JUDGED_LEVELS + 1]}


def _mostly(counts: dict[str, int], fitting: list[str]) -> bool:
    return 2 * sum(counts[level] for level in fitting) > sum(counts.values())


def _is_named(name: Hashable) -> bool:
    return names_an_identifier(name) or bool(_SAVED_INDEX.fullmatch(name_key(name)))


def names_an_identifier(name: Hashable) -> bool:
    """Whether its last word is one such as "id", as in user_id, PassengerId and customerID."""
    return bool(_IDENTIFIER_WORDS & set(_words(name)[-1:]))


def _words(name: Hashable) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name)[-100:])]


def lookalikes(levels: Collection[Level]) -> list[str]:
    """The first levels that differ only by letter case, spaces, a final stop or the form of a letter, if any do."""
    seen: dict[str, str] = {}
    for level in sorted(filter(None, levels)):
        first = seen.setdefault("".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".,;"), level)
        if first != level:
            return [first, level]
    return []
