"""Findings of the kind "data" in a period's cells: absent columns, what cannot be read, and rows that repeat."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._messages import counted, listing, quoted
from credal_fast._report.changes import percent
from credal_fast._report.log import Log, mixed, number_bits
from credal_fast._report.periods import Period
from credal_fast._report.record import Finding, Record
from credal_fast._report.tails import angle

# The least share of repeats beyond the usual that is a finding: of whole rows, and of rows under new times or ids.
_EXACT_REPEATS, _LOOSE_REPEATS = 0.01, 0.25
# Rows with the same time are taken to be at most this many times as often equal as any two rows.
_ALIKE_AT_ONE_TIME = 5
_SKETCH_ROWS, _LEAST_SKETCH, _REPLAYED = 32, 16, 0.8


def _lost_cells(subject: Hashable, check: str, text: str, share: float, weight: float = 1.0) -> Finding:
    return Finding("data", subject, check, text, 2 * weight * float(angle(share, 1)))


class DataCheck:
    def __init__(self, log: Log) -> None:
        self._log, self._times = log, log.times
        self._usual: dict[tuple[str, int], float] = {}

    def judge(
        self, period: Period, record: Record, previous: Record | None, level: float, weights: Mapping[Hashable, float]
    ) -> Iterator[Finding]:
        """It also fills in the record's sketch."""
        log, count, current = self._log, len(period.rows), period.rows - self._log.border
        for name in log.absent:
            text = f"The column {quoted(str(name))} is absent from the log."
            yield _lost_cells(name, "absent", text, 1.0, weights.get(name, 1.0))
        for name, unread in log.unread.items():
            if len(rows := current[unread[current]]):
                cells = log.current[name].iloc[rows]
                what = "missing" if cells.isna().all() else f"unreadable, such as {_examples(cells.dropna())}"
                text = f"{quoted(str(name))}: {_part(len(rows), count)} {what}."
                yield _lost_cells(name, "unreadable", text, len(rows) / count, weights.get(name, 1.0))
        if log.labels is not None:
            positions = log.positions[current]
            if len(strays := positions[log.labels.strays[positions]]):
                what = "no class" if log.task and log.task.classes else "no number"
                text = f"{quoted(str(log.names.label))}: {_part(len(strays), count, 'label')}"
                text += f" {what}, such as {_examples(log.labels.cells.iloc[strays])}."
                yield _lost_cells(log.names.label, "labels", text, len(strays) / count, 0.5)
        if record.timeless:
            text = f"{quoted(str(log.names.time))}: {counted(record.timeless, 'row')} had no usable time."
            yield _lost_cells(log.names.time, "unreadable", text, record.timeless / (record.timeless + count))
        distinct = np.sort(pd.unique(log.hashes[period.rows]))
        record.sketch = distinct[:_SKETCH_ROWS].tolist()
        if repeats := self._repeats(period.rows, count - len(distinct), level):
            text = f"{_part(repeats, count, 'row')} the same as another."
            yield _lost_cells("rows", "repeats", text, repeats / count)
        elif previous is not None and len(previous.sketch) >= _LEAST_SKETCH:
            share = float(np.isin(np.array(previous.sketch, np.uint64), distinct[: 100 * _SKETCH_ROWS]).mean())
            if share >= _REPLAYED and self._usual_share("cells", 2 * count) < 0.1:
                yield _lost_cells("rows", "repeats", "The rows are those of the period before, under new times.", 0.5)

    def _repeats(self, rows: Array, equal_cells: int, level: float) -> int:
        """How many rows repeat, by the first way of telling that shows far more than the reference does; or 0."""
        count = len(rows)
        loose = self._usual_share("cells", count) if equal_cells else 0.0
        for way, hashes in self._ways.items():
            if not equal_cells and way != "id":
                continue
            repeats = equal_cells if way == "cells" else count - len(pd.unique(hashes[rows]))
            usual = self._usual_share(way, count) if repeats else 1.0
            if way == "time":  # the log's times may be denser than the reference's
                assert self._times is not None
                pairs = _pairs(number_bits(self._times[rows])) * self._chance_of_equal_cells
                usual = min(loose, _ALIKE_AT_ONE_TIME * pairs / count + usual)
            least = _LOOSE_REPEATS if way == "cells" and self._times is not None else _EXACT_REPEATS
            is_many = repeats / count > usual + max(least * (1 - usual), min(usual, (1 - usual) / 4))
            if is_many and scipy.special.pdtrc(repeats - 1, usual * count + 1) * len(self._ways) <= level:
                return repeats
        return 0

    @cached_property
    def _ways(self) -> dict[str, Array]:
        """Hashes of the rows: with their identifiers, with their times, and of the compared cells alone."""
        log, ways = self._log, {}
        if log.names.id in log.current.columns:
            ways["id"] = self._codes(log.names.id)
        elif names := [name for name in log.ignored if name in log.current.columns]:
            ways["names"] = log.hashes + sum(
                mixed(self._codes(name) + np.uint64(at << 40)) for at, name in enumerate(names)
            )
        if self._times is not None:
            has_time = ~pd.isna(self._times)
            ways["time"] = log.hashes + mixed(
                np.where(has_time, number_bits(self._times), np.arange(log.rows, dtype=np.uint64))
            )
        return {**ways, "cells": log.hashes}

    def _codes(self, name: Hashable) -> Array:
        """Within each table, equal for equal cells. A gap equals nothing."""
        parts: list[Any] = []
        for frame in (self._log.reference, self._log.current):
            codes = pd.factorize(frame[name])[0] if name in frame.columns else np.full(len(frame), -1)
            parts.append(np.where(codes < 0, len(codes) + np.arange(len(codes)), codes))
        return np.concatenate(parts).astype(np.uint64)

    @cached_property
    def _chance_of_equal_cells(self) -> float:
        known = self._log.hashes[: self._log.border]
        return (_pairs(known) + 3) / (len(known) * (len(known) - 1) / 2)

    @cached_property
    def _has_fine_numbers(self) -> bool:
        """Whether some column alone tells all the reference's rows apart."""
        columns = (column.values[: self._log.border] for column in (*self._log.features, *self._log.outputs))
        return any(values.ndim > 1 or (values.dtype.kind == "f" and pd.Series(values).is_unique) for values in columns)

    def _usual_share(self, way: str, count: int) -> float:
        """The largest share of repeats in a run of `count` rows of the reference, or what its whole suggests."""
        size = int(1.25 ** np.ceil(np.log(count) / np.log(1.25))) + 1
        if (way, size) not in self._usual:
            known = self._ways[way][self._log.order]
            starts = {*range(0, max(len(known) - size, 0), max(size, len(known) // 200)), max(len(known) - size, 0)}
            runs = (known[start : start + size] for start in starts)
            repeats = max(len(run) - len(pd.unique(run)) for run in runs)
            growth = max(size / len(known), 1)  # pairs, and so repeats, grow with the square of the rows
            unseen = 3 * (growth > 1 and way != "id" and not self._has_fine_numbers)
            self._usual[way, size] = min((repeats + unseen) * growth**2 / size, 1.0)
        return self._usual[way, size]


def _pairs(hashes: Array) -> float:
    counts = np.bincount(pd.factorize(hashes)[0]).astype(float)
    return float(counts @ (counts - 1) / 2)


def _part(some: int, count: int, noun: str = "cell") -> str:
    return f"{some:,} of {counted(count, noun)} ({percent(some / count)}) {'is' if some == 1 else 'are'}"


def _examples(cells: pd.Series[Any]) -> str:
    """The commonest few, for a sentence."""
    return listing(map(quoted, cells.iloc[:1000].map(str).value_counts().index[:3]))
