"""Findings of the kind "data" in the number of rows: an empty period, far too few or too many, or a gap within one.

Usual periods are the latest ones that had no such finding, and the reference's if those are of like size: a reference
is often only a sample. A day is set beside the same day of the week, and an open period beside their same part.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._messages import counted
from credal_fast._report.periods import Calendar, Period
from credal_fast._report.record import Finding, Record
from credal_fast._report.seasons import whole_periods

_RECENT = 26
# A count is a finding at the first factor beyond every usual one. From the second on it is one if it also lies far out
# by their own scatter, and at the third from their median.
_ANY_SCATTER, _BEYOND_ALL, _FROM_MEDIAN = 3.0, 1.2, 1.6
# The factor where nothing is known but the reference's volume, or that of other days of the week.
_UNLIKE = 5.0
# A gap must have held this share of a period, and twice the share of any usual period's worst.
_GAP_SHARE = 1 / 8
# The lengths of the cycles, in periods, in which volume may repeat itself.
_CYCLES = {"hour": (168, 24), "day": (7,)}
_EMPTY_HARM = 10.0


class VolumeCheck:
    def __init__(self, calendar: Calendar, reference: Sequence[Period], now: np.datetime64 | None) -> None:
        self._calendar, self._now = calendar, now
        self._day = {"m": 1440, "h": 24, "D": 1}[calendar.unit.tick] if calendar.unit else 1  # in ticks
        whole, given = whole_periods(reference), {period.number: period for period in reference}
        if calendar.unit and len(whole) > 1:
            numbers = range(max(int(whole[0].number), int(whole[-1].number) - 10_000), int(whole[-1].number) + 1)
            whole = [given.get(number) or calendar.empty(number) for number in numbers]
        self._reference = {period.number: calendar.profile(period) for period in whole if len(given) > 1}

    def judge(self, record: Record, earlier: Sequence[Record], level: float) -> list[Finding]:
        if not self._calendar.follows_time or self._clock_changes(record):
            return []
        profile, (usual, is_like) = np.array(record.profile), self._usual(record, earlier)
        if not len(usual):
            return [_empty(None)] if record.closed and not record.rows else []
        filled = np.flatnonzero(profile)
        step = int(np.gcd.reduce(filled)) or len(profile)  # 24 where the log has days but no hours
        first = int(filled[0]) if len(filled) and not earlier else 0
        ends = (len(profile),) * 2 if record.closed else self._elapsed(record, filled, step, usual)
        low, high = usual[:, first : ends[0]].sum(axis=1), usual[:, : ends[1]].sum(axis=1)
        if not record.rows:
            run = 1 + next((age for age, other in enumerate(reversed(earlier)) if other.rows), len(earlier))
            is_usual = np.mean(low == 0) >= 0.1 or (
                math.exp(-run * low.mean()) > level and low.min() < max(low.max(), 2)
            )
            return [] if is_usual else [_empty(float(np.median(low)))]
        is_well_known = is_like and len(usual) > 1  # only then can it be too large, or have a gap
        for counts, sign in ((low[low > 0] if np.mean(low == 0) < 0.1 else low, -1), (high, 1))[: 1 + is_well_known]:
            if _is_far(record.rows, counts, sign, level / 3, is_like=is_like):
                middle = max(float(np.median(counts)), 1)
                seen = counted(record.rows, "row") + " so far" * (not record.closed)
                text = f"The log has {seen}, where about {middle:,.0f} are usual."
                share = 1 - min(record.rows, middle) / max(record.rows, middle)
                return [Finding("data", "rows", "volume", text, (0.9 if sign < 0 else 0.4) * _EMPTY_HARM * share)]
        return self._gap(record, usual, first, ends[0], step, level / 3) if is_well_known else []

    def _usual(self, record: Record, earlier: Sequence[Record]) -> tuple[Array, bool]:
        """Their profiles, and whether they are truly like this period."""
        cycles = _CYCLES.get(str(self._calendar.every), ())
        recent = [other for other in earlier[-_RECENT * max(cycles, default=1) :] if other.closed]
        if recent and recent[0] is earlier[0] and any(recent[0].profile[len(record.profile) // 7 + 1 :]):
            recent = recent[not any(recent[0].profile[: len(record.profile) // 7 + 1]) :]  # the log began within it
        for cycle in dict.fromkeys((*cycles, 1)):
            alike = [other for other in recent if cycle == 1 or (record.number - other.number) % cycle == 0]
            sound = [o.profile for o in alike if not any(f.check == "volume" for f in o.findings)][-_RECENT:]
            known = [p for number, p in self._reference.items() if cycle == 1 or (record.number - number) % cycle == 0]
            if sound and known:
                totals, middle = np.sum(known, axis=1), np.median(np.sum(sound[:4], axis=1))
                known = known if totals.min() / _BEYOND_ALL <= middle <= totals.max() * _BEYOND_ALL else []
            if sound or known:
                is_like = cycle == max(cycles, default=1) and bool(sound)
                return np.array(sound + known), is_like
            if alike and cycle > 1:  # such as a shop that is closed on Sundays
                return np.array([other.profile for other in alike]), False
        return np.empty((0, 0)), False

    def _elapsed(self, record: Record, filled: Array, step: int, usual: Array) -> tuple[int, int]:
        """The ticks of an open period whose rows must all be in, and those that may have any."""
        last = reached = int(filled.max(initial=0))
        if self._now is not None:
            reached = max(last, int(self._calendar.tick_of(record.number, self._now)))
            reached -= 0 if record.rows else self._day  # a log that is written once a day lags by as much
        is_busy = usual[:, : max(reached, 0) + 1].any()
        # Rows that bear only a date are not all in until that day is over.
        spacing = int(np.gcd.reduce(np.flatnonzero(usual.any(axis=0)))) or usual.shape[1]
        return max(reached // spacing * spacing, 0) if is_busy else 0, last + step

    def _gap(self, record: Record, usual: Array, first: int, end: int, step: int, level: float) -> list[Finding]:
        bins = np.arange(0, usual.shape[1], step)
        usual, profile = np.add.reduceat(usual, bins, axis=1), np.add.reduceat(record.profile, bins)
        shares = usual.sum(axis=0) / max(usual.sum(), 1)
        if record.closed and self._calendar.unit:  # a short month
            end = int(self._calendar.tick_of(record.number, self._calendar.start_of(record.number + 1).to_datetime64()))
        elif self._now is not None and len(bins) > 1:
            end = max(end - self._day * (self._calendar.every != "day"), int(np.flatnonzero(record.profile)[-1]))
        share, start, stop = _longest_gap((profile == 0) & (bins >= first) & (bins + step <= end), shares)
        if share < _GAP_SHARE or math.exp(-usual[:, start:stop].sum(axis=1).min()) * len(bins) > level:
            return []
        if any(2 * _longest_gap(other == 0, shares)[0] > share for other in usual if other.any()):
            return []
        assert self._calendar.unit is not None
        since, until = (record.start + np.timedelta64(at * step, self._calendar.unit.tick) for at in (start, stop))  # type: ignore[call-overload]
        text = f"There are no rows from {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M}."
        return [Finding("data", "rows", "volume", text, 0.9 * _EMPTY_HARM * share)]

    def _clock_changes(self, record: Record) -> bool:
        """Whether it is the hour that summer time skips or repeats."""
        if self._calendar.every != "hour" or self._calendar.zone is None:
            return False
        return record.start.tz_localize(self._calendar.zone, ambiguous="NaT", nonexistent="NaT") is pd.NaT


def _empty(usual: float | None) -> Finding:
    text = "The log has no rows" + ("." if usual is None else f", where about {usual:,.0f} are usual.")
    return Finding("data", "rows", "volume", text, _EMPTY_HARM)


def _is_far(count: int, usual: Array, sign: int, level: float, *, is_like: bool) -> bool:
    """Whether `count` is far above the usual ones, or with a `sign` of -1 far below."""
    logs, seen = sign * np.log(usual + 0.5), sign * math.log(count + 0.5)
    beyond, total, share = seen - logs.max(), count + int(usual.sum()), 1 / (len(usual) + 1)
    chance = scipy.special.bdtrc(count - 1, total, share) if sign > 0 else scipy.special.bdtr(count, total, share)
    if chance > level or beyond < math.log(_BEYOND_ALL if is_like else _UNLIKE):
        return False
    if beyond >= math.log(_ANY_SCATTER) or len(usual) < 2:
        return bool(beyond >= math.log(_ANY_SCATTER))
    scatter = logs.std(ddof=1) * math.sqrt(1 + 1 / len(logs)) * -scipy.special.stdtrit(len(logs) + 1, level)
    return bool(seen - np.median(logs) > max(scatter, math.log(_FROM_MEDIAN)))


def _longest_gap(is_empty: Array, shares: Array) -> tuple[float, int, int]:
    """The run of empty ticks that usually holds the largest share: that share, its start, and its end."""
    starts, stops = np.flatnonzero(np.diff(is_empty, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return 0.0, 0, 0
    totals = np.append(0, shares.cumsum())
    best = int((totals[stops] - totals[starts]).argmax())
    return float(totals[stops[best]] - totals[starts[best]]), int(starts[best]), int(stops[best])
