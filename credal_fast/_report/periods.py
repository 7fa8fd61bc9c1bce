"""Rows cut into periods, by the calendar or by count."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Groups
from credal_fast._messages import Message, counted
from credal_fast._warnings import warn

MOST_PERIODS = 2000
# Weeks start on a Monday.
_FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M"}


class Period(NamedTuple):
    start: Any
    """A Timestamp; or without dates, the first row's time or position."""
    end: Any
    """Of its last row."""
    rows: Array
    """Their numbers in the log, in random order, so that any leading part is a random sample."""
    offsets: Array
    """How far into the period each row lies."""

    def where(self, chosen: Array) -> Period:
        return self._replace(rows=self.rows[chosen], offsets=self.offsets[chosen])


def choose_length(every: object, times: Array | None) -> str | int | None:
    """`times` are those of the current rows. None makes one period, or one for each time that is a plain number."""
    is_dated = times is not None and times.dtype.kind == "M"
    if isinstance(every, str):
        every = scalars.choice(every.lower(), "every", _FREQUENCIES)
        if not is_dated:
            template = (
                "`every` is a {every}, so `time` must name a column of dates; or give `every` as a number of rows"
            )
            raise ValueError(Message("no_dates", template, every=every))
        return every
    if every is not None:
        return scalars.integer(every, "every", 2)
    if times is None or not is_dated:
        return None
    days = (np.nanmax(times) - np.nanmin(times)) / np.timedelta64(1, "D")
    return "day" if days <= 21 else "week" if days <= 731 else "month"


def cut(rows: Array, times: Array | None, every: str | int | None, name: str) -> list[Period]:
    """`rows` are one frame's numbers in the log, shuffled, and `times` has an entry for each row of the log."""
    own = rows - rows.min() if times is None else times[rows]
    if (undated := pd.isna(own)).any():
        warn(f"left out {counted(int(undated.sum()), 'row')} of {name} without a time")
        rows, own = rows[~undated], own[~undated]
    if isinstance(every, str):
        keys = pd.DatetimeIndex(own).to_period(_FREQUENCIES[every]).start_time.to_numpy(own.dtype)
        offsets = (own - keys) / np.timedelta64(1, "D")
    elif every is None:
        keys, offsets = np.zeros_like(own) if times is None else own, np.zeros(len(own))
    else:
        keys, offsets = np.divmod(np.lexsort((rows, own)).argsort(), every)
    labels, (sizes, order) = Groups.of_labels(keys)
    if len(labels) > MOST_PERIODS:
        template = "{name} would have {count:,} periods, and the limit is {limit:,}; choose a longer `every`"
        raise ValueError(Message("many_periods", template, name=name, count=len(labels), limit=MOST_PERIODS))
    assert order is not None
    return [
        Period(
            _plain(label if isinstance(every, str) else own[part].min()),
            _plain(own[part].max()),
            rows[part],
            offsets[part],
        )
        for label, part in zip(labels, np.split(order, sizes.cumsum()[:-1]), strict=True)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    return int(value) if float(value).is_integer() else float(value)
