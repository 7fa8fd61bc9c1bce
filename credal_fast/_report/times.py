"""Dates and times as people write them. Each counts as the clock time that it shows, whatever its zone."""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array
from credal_fast._messages import Message, quoted
from credal_fast._warnings import warn

NO_TIME = np.datetime64("NaT", "us")
_UNIT = NO_TIME.dtype
_CLOCK = re.compile(
    r"(?:^|[T\s,]+(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?: ?([ap])\.?m\b\.?)?"
    r" ?(?:Z|UTC|GMT)? ?(?:[+-]\d\d:?(?:\d\d)?)?",
    re.IGNORECASE,
)
_DAY_OR_MONTH_FIRST = re.compile(r"(?:[^\W\d]+,? )?(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_ISO_WEEK = re.compile(r"(\d{4})-?W(\d\d)", re.IGNORECASE)
_LONGEST = 60
# Numbers in these ranges are days since 1899-12-30, as spreadsheets count them, or seconds since 1970.
_SERIAL_DAYS, _UNIX_SECONDS = (30_000, 60_000), (4e8, 4e9)


def read_times(column: pd.Series[Any], name: Hashable, dayfirst: bool | None) -> Array:
    """As datetime64 with NaT for a gap; or as floats, if they are numbers that are no dates."""
    column = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M":
        return np.asarray(column.dt.tz_localize(None).to_numpy(_UNIT, na_value=NO_TIME))
    if column.dtype.kind in "iuf":
        return _from_numbers(column.to_numpy(float, na_value=np.nan))
    codes, distinct = pd.factorize(column)
    texts = pd.Series([str(cell).strip()[:_LONGEST] for cell in distinct.tolist()], dtype=object)
    return np.asarray(np.append(_from_text(texts, name, dayfirst), NO_TIME).astype(_UNIT)[codes])


def _from_numbers(values: Array) -> Array:
    known = values[np.isfinite(values)]
    low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
    if 19000101 <= low <= high <= 21001231:
        digits = pd.to_datetime(pd.Series(values).astype("Int64").astype(str), format="%Y%m%d", errors="coerce")
        if digits.notna().sum() == len(known):
            return np.asarray(digits.to_numpy(_UNIT))
    if _SERIAL_DAYS[0] <= low <= high <= _SERIAL_DAYS[1]:
        return np.asarray(np.datetime64("1899-12-30") + np.round(values * 86_400).astype("timedelta64[s]"), _UNIT)
    for per_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] * per_second <= low <= high <= _UNIX_SECONDS[1] * per_second:
            return np.asarray(np.datetime64(0, "us") + (values * (1e6 / per_second)).astype("timedelta64[us]"))
    return np.where(np.isfinite(values), values, np.nan)


def _from_text(texts: pd.Series[Any], name: Hashable, dayfirst: bool | None) -> Array:
    """Each cell is split into a date and a clock time, since a long log has few different dates."""
    dates, seconds = [], []
    for text in texts.tolist():
        clock = _CLOCK.search(text) if ":" in text else None
        dates.append(f"{text[: clock.start()]} {text[clock.end() :]}".strip() if clock else text)
        seconds.append(_seconds(*clock.groups()) if clock else 0.0)
    codes, distinct = pd.factorize(np.array(dates, object))
    is_day_first = _order(distinct.tolist(), name, dayfirst)
    days = np.array([_day(text, is_day_first) for text in distinct.tolist()], _UNIT)
    times = days[codes] + (np.array(seconds) * 1e6).round().astype("timedelta64[us]")
    if len(unread := texts[np.isnat(times) & (texts != "").to_numpy()]):
        template = "`time`: column {name!r} holds {text}, which is not a date with a year; write it as 2024-01-31"
        raise ValueError(Message("not_a_date", template, name=name, text=quoted(unread.iloc[0])))
    return np.asarray(times)


def _seconds(hours: str, minutes: str, seconds: str | None, half: str | None) -> float:
    hour = int(hours) if half is None else int(hours) % 12 + 12 * (half.lower() == "p")
    total = 3600 * hour + 60 * int(minutes) + float((seconds or "0").replace(",", "."))
    return total if total <= 86_400 and int(minutes) < 60 else np.nan


def _order(dates: list[str], name: Hashable, dayfirst: bool | None) -> bool:
    """Whether the day comes first in dates such as 03/04/2024."""
    found = [match for text in dates if (match := _DAY_OR_MONTH_FIRST.fullmatch(text))]
    if dayfirst is not None or all(int(match[1]) == int(match[3]) for match in found):
        return bool(dayfirst)
    days_first, months_first = ([match[0] for match in found if int(match[place]) > 12] for place in (1, 3))
    if days_first and months_first:
        template = "`time`: column {name!r} has the day first in {first} but the month first in {second}; use one order"
        raise ValueError(Message("mixed_dates", template, name=name, first=days_first[0], second=months_first[0]))
    if days_first or months_first:
        return bool(days_first)
    example = next(match[0] for match in found if int(match[1]) != int(match[3]))
    template = "`time`: day and month are ambiguous in column {name!r}, as in {example}; "
    if all(match[2] == "." for match in found):
        warn(
            Message(
                "ambiguous_dates",
                template + "the day is taken to come first, as is usual with dots",
                name=name,
                example=example,
            )
        )
        return True
    raise ValueError(
        Message("ambiguous_dates", template + "pass `dayfirst=True` or `dayfirst=False`", name=name, example=example)
    )


def _day(text: str, is_day_first: bool) -> Any:
    try:
        if match := _DAY_OR_MONTH_FIRST.fullmatch(text):
            day, month = (match[1], match[3]) if is_day_first else (match[3], match[1])
            year = int(match[4]) + (len(match[4]) == 2) * (2000 if int(match[4]) < 69 else 1900)
            return date(year, int(month), int(day))
        if match := _ISO_WEEK.fullmatch(text):
            return date.fromisocalendar(int(match[1]), int(match[2]), 1)
        if not re.search(r"\d{4}|\d\W*[^\W\d]{3,}\W*\d\d|\d\D+\d\d$", text):  # the parser would make up the year
            return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            moment = pd.Timestamp(text).tz_localize(None)
        return moment.to_datetime64() if 1900 <= moment.year <= 2200 else None
    except (ValueError, OverflowError):
        return None
