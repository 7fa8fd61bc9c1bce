"""Rows cut into periods, by the calendar or by count."""

from __future__ import annotations

from collections.abc import Hashable
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Groups
from credal_fast._messages import Argument, Message
from credal_fast._tables.times import NO_TIME, Times, read_times
from credal_fast._warnings import warn


class Unit(NamedTuple):
    frequency: Any
    """As pandas takes it. Weeks start on a Monday."""
    in_a_year: int
    days: int
    """At most, and so the most looks that a daily job takes at one period."""
    tick: str
    """A period's rows are counted by this unit of time, to tell how far it has got."""
    ticks: int


UNITS = {
    "hour": Unit(pd.offsets.Hour(), 8760, 1, "m", 60),
    "day": Unit("D", 365, 1, "h", 24),
    "week": Unit("W-SUN", 52, 7, "h", 168),
    "month": Unit("M", 12, 31, "h", 744),
    "quarter": Unit("Q", 4, 92, "D", 92),
    "year": Unit("Y", 1, 366, "D", 366),
}
_MOST_PERIODS, _MOST_HOURS = 2000, 9000
_DAY = np.timedelta64(1, "D")
# Times are strays if they are this few, and lie further from the rest than a year and than the rest span.
_STRAY_SHARE = 0.02
# Plain numbers name periods if each is shared by this many rows on average, or if there are this few.
_ROWS_OF_A_NUMBER, _FEW_NUMBERS = 10, 12


class Period(NamedTuple):
    number: float
    """Rises with time, and is the same in every run."""
    start: Any
    """A Timestamp; or without dates, the first row's time or position."""
    last: Any
    """The time or position of its last row."""
    rows: Array
    ticks: Array
    """How far into the period each row lies. Zeros unless periods follow the calendar."""

    def where(self, chosen: Array) -> Period:
        return self._replace(rows=self.rows[chosen], ticks=self.ticks[chosen])


class Calendar(NamedTuple):
    """`every` is a unit, a number of rows, or None: one period for each time if `by_value`, and otherwise just one."""

    every: str | int | None
    by_value: bool = False
    zone: tzinfo | None = None

    @property
    def unit(self) -> Unit | None:
        return UNITS[self.every] if isinstance(self.every, str) else None

    @property
    def follows_time(self) -> bool:
        """Whether a row's time alone says which period it is in."""
        return bool(self.unit or self.by_value)

    def profile(self, period: Period) -> list[int]:
        return list(np.bincount(period.ticks, minlength=self.unit.ticks if self.unit else 1).tolist())

    def number_of(self, time: Any) -> int:
        return int(self._numbers(np.array([time], NO_TIME.dtype))[0])

    def start_of(self, number: float) -> pd.Timestamp:
        return pd.Period(ordinal=int(number), freq=UNITS[str(self.every)].frequency).start_time.as_unit("us")

    def tick_of(self, number: float, times: Any) -> Any:
        tick = np.timedelta64(1, UNITS[str(self.every)].tick)  # type: ignore[call-overload]
        return (times - self.start_of(number).to_datetime64()) // tick

    def empty(self, number: int) -> Period:
        start = self.start_of(number)
        return Period(number, start, start, np.empty(0, np.int64), np.empty(0, np.int64))

    def cut(self, times: Times | None, count: int) -> list[Period]:
        """The periods that have rows, of a table of `count` rows. A row without a time is in none."""
        rows = np.arange(count) if times is None else np.flatnonzero(~pd.isna(times.clock))
        if not len(rows):
            return []
        clock = rows if times is None else times.clock[rows]
        if self.unit:
            numbers = self._numbers(clock)
        elif isinstance(self.every, int):
            instants = rows if times is None else times.instants[rows]
            numbers = np.argsort(np.argsort(instants, kind="stable")) // self.every
        else:
            numbers = clock if self.by_value else np.zeros(len(rows), np.int64)
        distinct, (sizes, order) = Groups.of_labels(numbers)
        assert order is not None
        periods = []
        for number, part in zip(distinct.tolist(), np.split(order, sizes.cumsum()[:-1]), strict=True):
            start = self.start_of(number) if self.unit else _plain(clock[part].min())
            ticks = self.tick_of(number, clock[part]) if self.unit else np.zeros(len(part), np.int64)
            periods.append(Period(number, start, _plain(clock[part].max()), rows[part], ticks))
        return periods

    def require_few(self, count: int) -> None:
        if count > (limit := _MOST_HOURS if self.every == "hour" else _MOST_PERIODS):
            template = (
                "the current rows would have {count:,} periods, and the limit is {limit:,}; choose a longer `every`"
            )
            raise ValueError(Message("many_periods", template, count=count, limit=limit))

    def _numbers(self, clock: Array) -> Array:
        codes, hours = pd.factorize(clock.astype("datetime64[h]").view(np.int64))
        index = pd.DatetimeIndex(hours.view("datetime64[h]").astype("datetime64[s]"))
        return np.asarray(index.to_period(UNITS[str(self.every)].frequency).asi8[codes])


def read_every(every: object) -> str | int | None:
    if isinstance(every, str):
        return scalars.choice(every.lower(), "every", UNITS)
    return None if every is None else scalars.integer(every, "every", 2)


def choose_calendar(every: str | int | None, times: Times | None) -> Calendar:
    """`times` are those of the current rows."""
    is_dated = times is not None and times.clock.dtype.kind == "M"
    if isinstance(every, str) and not is_dated:
        template = "`every` is {every!r}, so `time` must name a column of dates; or give `every` as a number of rows"
        raise ValueError(Message("no_dates", template, every=every))
    if every is not None or times is None:
        return Calendar(every, zone=times and times.zone)
    known = times.clock[~pd.isna(times.clock)]
    if not is_dated:
        by_value = len(np.unique(known)) <= max(len(known) / _ROWS_OF_A_NUMBER, _FEW_NUMBERS)
        if not by_value:
            template = "`time` holds numbers that are no dates, so the log is one period; `every=1000` would cut it"
            warn(Message("undivided", template))
        return Calendar(None, by_value)
    steps = np.diff(np.unique(known.astype("datetime64[D]"))) / _DAY
    spacing, span = (np.median(steps), steps.sum()) if len(steps) else (0, 0)
    coarse = [name for name, least in (("year", 360), ("quarter", 85), ("month", 13)) if spacing >= least]
    fine = "day" if span <= 21 and spacing <= 1 else "week" if span <= 731 else "month"
    return Calendar(coarse[0] if coarse else fine, zone=times.zone)


def read_both_times(
    reference: pd.DataFrame, current: pd.DataFrame, name: Hashable, dayfirst: bool | None, time_format: str | None
) -> tuple[Times | None, Times]:
    """The reference's are None if it has none. Each table may have a format of its own."""
    columns = [frame[name] if name in frame.columns else pd.Series([], dtype=object) for frame in (reference, current)]
    if len(current) and columns[1].isna().all():
        template = "`time`: column {name!r} of {side} is empty"
        raise ValueError(Message("no_times", template, name=name, side=Argument("current")))

    def read(side: int) -> Times | None:
        column, other = columns[side], columns[1 - side].dropna()
        if column.isna().all():
            return None
        errors: Any = ("raise", "count")[side]
        try:
            return read_times(column, name, dayfirst, time_format, errors)
        except ValueError as alone:  # the other table may show which of the day and the month comes first
            try:
                both = read_times(pd.concat([column.astype(object), other.astype(object)]), name, dayfirst, time_format)
            except ValueError:
                raise alone from None
            return Times(both.instants[: len(column)], both.clock[: len(column)], both.unread[: len(column)], both.zone)

    known, times = read(0), read(1)
    if times is None:
        none = np.empty(0, NO_TIME.dtype)
        times = Times(none, none, np.empty(0, bool), known and known.zone)
    if known is not None and known.clock.dtype.kind != times.clock.dtype.kind:
        raise ValueError(Message("mixed_times", "`time`: column {name!r} holds dates in one table only", name=name))
    return known, times


def read_now(now: Any, times: Times | None) -> np.datetime64 | None:
    """As the log's clock shows it. A log that names no zone is taken to be in this machine's."""
    if now is None:
        return None
    if times is None or times.clock.dtype.kind != "M":
        raise ValueError(Message("no_dates", "`now` needs a `time` that names a column of dates"))
    if isinstance(now, str) and now == "clock":
        return np.datetime64(datetime.now(times.zone).replace(tzinfo=None), "us")
    try:
        moment = pd.to_datetime(now, format="ISO8601") if isinstance(now, str) else pd.Timestamp(now)
    except (ValueError, TypeError):
        moment = pd.NaT
    if pd.isna(moment) or isinstance(now, (int, float)):
        raise ValueError(Message("bad_now", '`now` must be "clock" or a time such as 2024-01-31, got {now!r}', now=now))
    moment = moment.tz_convert(times.zone) if moment.tz and times.zone else moment
    return np.datetime64(moment.tz_localize(None).as_unit("us").to_datetime64())


def without_strays(times: Times, now: np.datetime64 | None) -> Times:
    """Dates such as 1970-01-01, and those over a day after `now`, count as unread. They would stretch the log."""
    known = times.clock[~pd.isna(times.clock)]
    if times.clock.dtype.kind != "M" or not len(known):
        return times
    if now is not None and known.min() > now + _DAY:
        raise ValueError(Message("bad_now", "`now` is {now}, which is before every current row", now=pd.Timestamp(now)))
    days, counts = np.unique(known.astype("datetime64[D]"), return_counts=True)
    cut = max(int(_STRAY_SHARE * len(known)), len(known) >= 20)
    first, last = np.searchsorted(counts.cumsum(), [cut + 1, len(known) - cut])
    breaks = np.flatnonzero(np.diff(days) > max(days[last] - days[first], 366 * _DAY))
    low, high = (
        days[breaks[breaks < first].max(initial=-1) + 1],
        days[breaks[breaks >= last].min(initial=len(days) - 1)],
    )
    strays = (times.clock < low) | (times.clock >= (high if now is None else min(high, now)) + _DAY)
    if not strays.any():
        return times
    instants, clock = (np.where(strays, NO_TIME, part) for part in times[:2])
    return Times(instants, clock, times.unread | strays, times.zone)


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    return int(value) if float(value).is_integer() else float(value)
