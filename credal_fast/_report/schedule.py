"""Which periods a run has before it, and which of them are due to be judged."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array
from credal_fast._assess.task import ModelTask
from credal_fast._messages import Message
from credal_fast._report.given import Given, Labels
from credal_fast._report.log import mixed, number_bits, text_hashes
from credal_fast._report.periods import Calendar, Period
from credal_fast._report.record import Record
from credal_fast._tables.levels import value_key
from credal_fast._tables.times import Times
from credal_fast._warnings import warn

_HEAD_ROWS = 20
# With nothing to compare it with, a period is taken to be half full at this many rows.
_HALF_FULL_ROWS = 30


class Entry(NamedTuple):
    record: Record
    period: Period | None
    """Its rows, as positions in the current table, if they are to be judged."""
    is_fresh: bool
    """Whether it is new, has grown or has new labels."""
    was_open: bool


def schedule(given: Given, calendar: Calendar, stored: Sequence[Record] | None) -> list[Entry]:
    """Every period of the history and of the log, in order. `stored` is None without a history."""
    _, current, names, task, labels, _, times, now = given
    known = {record.number: record for record in stored or ()}
    periods, heads = calendar.cut(times, len(current)), {}
    if stored is not None and not calendar.follows_time:
        cells = current[sorted((name for name in current.columns if name not in (names.label, *names.drop)), key=str)]
        periods = _placed(periods, cells, stored, is_by_position=times is None)
        heads = {period.number: _head(cells, period, _HEAD_ROWS) for period in periods}
    timeless = _timeless(periods, len(current))
    found = {period.number: period for period in periods}
    if calendar.unit:
        found = {number: calendar.empty(number) for number in _missing(calendar, now, found, known)} | found
    if not (found or known):
        raise ValueError("current has no rows; with `time` and `now` that would be a finding")
    calendar.require_few(len(found))

    entries, numbers = list[Entry](), sorted({*found, *known})
    for number in numbers:
        old, period = known.get(number), found.get(number)
        record, is_fresh, was_open = old, False, old is not None and not old.closed
        if period is not None:
            record = Record(number, period.start, period.last, len(period.rows), timeless=timeless.get(number, 0))
            record.profile, record.head = calendar.profile(period), heads.get(number, (0, 0))
            if task is not None and labels is not None:
                _count_labels(record, period, task, labels, times)
            is_fresh = old is None or _has_more(record, old)
            # A log that leaves out old rows begins within a period, but should not end so.
            if old is not None and 0 < record.rows < old.rows and number == periods[-1].number:
                template = "the log's last period is not judged again: it has {rows:,} rows, and {stored:,} in `state`"
                warn(Message("shrunk_period", template, rows=record.rows, stored=old.rows))
        assert record is not None
        is_last = number == numbers[-1]
        closed = (old is not None and old.closed) or _has_ended(record, calendar, now, is_last=is_last)
        # A stub's limits were judged with a margin, which it loses when it ends.
        is_due = is_fresh or (
            old is not None and old.is_stub and closed and period is not None and record.rows == old.rows
        )
        record = record if is_due or old is None else old
        record.closed, record.raised = closed, {} if old is None else old.raised
        if is_due:
            sizes = [entry.record.rows for entry in entries[-8:] if entry.record.rows][-4:]
            record.fullness = record.rows / (float(np.median(sizes)) if sizes else 2 * _HALF_FULL_ROWS)
        entries.append(Entry(record, period if is_due else None, is_fresh, was_open))
    return entries


def _has_more(record: Record, old: Record) -> bool:
    if record.rows != old.rows:
        return record.rows > old.rows
    has_new_labels = record.labelled >= old.labelled and record.labels_digest != old.labels_digest
    return has_new_labels or (record.timeless > old.timeless and record.labelled >= old.labelled)


def _has_ended(record: Record, calendar: Calendar, now: np.datetime64 | None, *, is_last: bool) -> bool:
    if not is_last:
        return True
    if calendar.unit:
        return now is not None and bool(now >= calendar.start_of(record.number + 1))
    return not calendar.by_value and (calendar.every is None or record.rows == calendar.every)


def _missing(
    calendar: Calendar, now: np.datetime64 | None, found: Collection[float], known: Collection[float]
) -> set[int]:
    """The periods without rows: between the others, and up to `now`. Its own counts once it is two days old."""
    numbers = [int(number) for number in (*found, *known)]
    if now is not None:
        numbers.append(max(calendar.number_of(now) - 1, calendar.number_of(now - np.timedelta64(2, "D"))))
        if len(numbers) > 1 and numbers[-1] < min(numbers[:-1]):
            numbers.pop()
    span = range(min(numbers, default=0), max(numbers, default=-1) + 1)
    calendar.require_few(len(span) - len(known))
    return set(span).difference(found, known)


def _timeless(periods: Sequence[Period], count: int) -> dict[float, int]:
    """A row without a time is counted with the period of the row before it."""
    if not periods or sum(len(period.rows) for period in periods) == count:
        return {}
    owners = np.full(count, np.nan)
    for index, period in enumerate(periods):
        owners[period.rows] = index
    beside = pd.Series(owners).ffill().bfill().to_numpy()[np.isnan(owners)].astype(int)
    return {periods[index].number: int(size) for index, size in enumerate(np.bincount(beside)) if size}


def _count_labels(record: Record, period: Period, task: ModelTask, labels: Labels, times: Times | None) -> None:
    truth, strays = labels.truth[period.rows], labels.strays[period.rows]
    given = task.known(truth) | strays
    bits: Array = mixed(number_bits(truth[given]) + np.uint64(1))
    if times is not None:
        bits = mixed(bits + mixed(number_bits(times.instants[period.rows[given]])))
    record.labelled, record.labels_digest = int(given.sum() - strays.sum()), int(bits.sum())


def _head(cells: pd.DataFrame, period: Period, most: int) -> tuple[int, int]:
    rows = cells.iloc[period.rows[:most]].to_numpy(object)
    return len(rows), int(text_hashes([repr([value_key(cell) for cell in rows.ravel()])])[0])


def _placed(
    periods: list[Period], cells: pd.DataFrame, stored: Sequence[Record], *, is_by_position: bool
) -> list[Period]:
    """Without dates, a log goes on from the stored period that begins with the same rows, or else after the last."""
    if not (periods and stored):
        return periods
    heads = {_head(cells, periods[0], count) for count in {record.head[0] for record in stored}}
    same = next((record for record in stored if record.head in heads), None)
    number, row = (same.number, same.start) if same else (stored[-1].number + 1, stored[-1].last)
    if is_by_position:
        row += same is None
        periods = [period._replace(start=period.start + row, last=period.last + row) for period in periods]
    return [period._replace(number=period.number + number) for period in periods]
