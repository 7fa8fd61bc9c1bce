"""The reference and the current rows as one log. Rows are numbered through the first, and on through the second."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._arrays.spans import spans
from credal_fast._assess.task import ModelTask, Outputs
from credal_fast._messages import Argument, Message, listing, quoted
from credal_fast._report.given import Given, as_names, probabilities_of
from credal_fast._tables.features import FEATURES, Kept, roles_of
from credal_fast._tables.frames import Frame
from credal_fast._tables.mending import Column, as_categories, mended
from credal_fast._warnings import warn

_CELLS_AT_ONCE = 3_000_000


class Log:
    """Holds the current rows at `positions` only, as the others are not to be judged.

    `unread` has, for each column with any, which of these hold a cell that could not be read. `times` has an instant or
    a gap for each row of the log, and `order` the reference's rows by time. With a task, `truth` and `answers` have
    the label and the model's outputs for each row.
    """

    def __init__(self, given: Given, positions: Array) -> None:
        reference, current, names, task, labels = given[:5]
        self.reference, self.positions, self.names, self.task, self.labels = reference, positions, names, task, labels
        compared, self.ignored = _compared(given)
        self.current = current if len(positions) == len(current) else current.iloc[positions]
        if not len(positions):  # the door needs a row to work on; no period has this one
            self.current = reference.iloc[:1]
        self.border, self.rows = len(reference), len(reference) + len(self.current)
        self.times = _instants(given, positions)
        self.order = np.argsort(
            np.zeros(self.border) if self.times is None else self.times[: self.border], kind="stable"
        )

        watched = reference[[name for name in names.outputs if name in reference]]
        expected = [*compared, *watched.columns, *as_names(names.id)]
        self.absent = [name for name in expected if name in reference and name not in self.current]
        self.unread, self.features = dict[Hashable, Array](), list[Column]()
        for span in spans(len(compared), max(_CELLS_AT_ONCE // self.rows, 1)):
            self.features += self._read(reference[compared[span]])
        if task is not None and task.classes is not None and names.prediction is not None:
            watched = watched.astype({names.prediction: "category"})
        outputs = self._read(watched) if watched.shape[1] else []
        self.outputs = [part for column in outputs for part in _parts(column)]
        sides = [Frame(side.reindex(columns=names.by), "the log") for side in (reference, self.current)]
        self.segmenting = [as_categories(name, *(side.cells(at) for side in sides)) for at, name in enumerate(names.by)]
        self._find_unread_outputs()
        if task is not None and labels is not None:
            answers = pd.DataFrame({column.name: column.for_frame(slice(self.border, None)) for column in outputs})
            self._read_model(task, answers, labels.truth[positions] if len(positions) else None)

    def readable(self, name: Hashable, rows: Array) -> Array:
        """Which of these current rows have a cell that could be read. The others are a finding of their own."""
        if name in self.unread:
            return np.asarray(~self.unread[name][rows - self.border])
        return np.full(len(rows), name not in self.absent)

    def digest(self) -> str:
        """Of the reference, whatever the order of its rows or columns."""
        hashes = self.hashes[: self.border]
        for values in (self.truth if self.task else None, self.times):
            hashes = hashes if values is None else mixed(hashes) + mixed(number_bits(values[: self.border]))
        return f"{mixed(hashes).sum():x}"

    @cached_property
    def hashes(self) -> Array:
        """Equal for rows that are equal in every compared column and output, whatever the order of the columns."""
        total = np.zeros(self.rows, np.uint64)
        for column in (*self.features, *self.outputs):
            if column.kind == "category":
                bits = text_hashes([*column.levels, ""])[column.values]
            else:
                bits = number_bits(column.values)
                if column.kind == "vector":
                    bits = mixed(bits + mixed(np.arange(bits.shape[1], dtype=np.uint64))).sum(axis=1)
            total += mixed(bits ^ text_hashes([str(column.name)]))
        return total

    def _read(self, known: pd.DataFrame) -> list[Column]:
        found = list(mended(known, self.current))
        for column, unread in found:
            self._add_unread(column.name, unread)
        return [column for column, _ in found]

    def _add_unread(self, name: Hashable, mask: Array) -> None:
        if name not in self.absent and mask.any():
            self.unread[name] = self.unread.get(name, False) | mask

    def _find_unread_outputs(self) -> None:
        """An id or output is bad if it is missing, or is no probability, unless the reference has such values too."""
        if (key := self.names.id) in self.reference and key in self.current and self.reference[key].notna().all():
            self._add_unread(key, self.current[key].isna().to_numpy())
        for column in self.outputs:
            tests = [column.is_gap(np.arange(self.rows))]
            if column.name in self.names.probability and column.kind == "number":
                tests.append(np.abs(column.values - 0.5) > 0.5 + 1e-6)
            for is_bad in tests:
                if not is_bad[: self.border].any():
                    self._add_unread(column.name, is_bad[self.border :])

    def _read_model(self, task: ModelTask, current: pd.DataFrame, truth: Array | None) -> None:
        names, labels = self.names, self.reference[self.names.label]
        if (strays := task.strays(labels)).any():
            template = "the reference has the label {label}, which is not among the `classes`"
            text = template if task.classes else "the reference has the label {label}, which is no finite number"
            raise ValueError(Message("unknown_class", text, label=quoted(str(labels[strays].iloc[0]))))
        known = task.truth(labels, "the reference's labels", self.border, partial=True)
        self.truth = np.concatenate([known, known[:1] if truth is None else truth])
        sides = [
            task.outputs(frame.get(names.prediction), probabilities_of(frame, names), side, len(frame), partial=partial)
            for frame, side, partial in ((self.reference, "reference", False), (current, "current", True))
        ]
        tables = [side.probabilities for side in sides if side.probabilities is not None]
        self.answers = Outputs(
            np.concatenate([side.predicted for side in sides]), np.concatenate(tables) if tables else None
        )
        unexplained = ~task.known(sides[1].predicted)
        if names.prediction is not None and unexplained.any():
            self._add_unread(names.prediction, task.strays(current[names.prediction]))
        for name in names.outputs:
            unexplained &= self.readable(name, np.arange(self.border, self.rows))
        self._add_unread(names.outputs[0], unexplained)  # probabilities that do not add up to 1


def _instants(given: Given, positions: Array) -> Array | None:
    if given.times is None:
        return None
    instants = given.times.instants
    gap = np.array(["NaT" if instants.dtype.kind == "M" else np.nan], instants.dtype)
    known = np.repeat(gap, len(given.reference)) if given.reference_times is None else given.reference_times.instants
    return np.concatenate([known, instants[positions] if len(positions) else gap])


def _compared(given: Given) -> tuple[list[Hashable], list[Hashable]]:
    """The reference's features, and its columns that are left out although the caller did not say so."""
    reference, current, names = given[:3]
    named = [*names.drop, *names.outputs, *(name for name in (names.time, names.label, names.id) if name is not None)]
    sides = [frame[[name for name in frame.columns if name not in named]] for frame in (reference, current)]
    frames = [Frame(side, "the log") for side in sides if len(side)]
    roles = dict(zip(sides[0].columns, roles_of(frames, Kept()) if sides[0].shape[1] else [], strict=True))
    compared: list[Hashable] = [name for name, role in roles.items() if role in FEATURES]
    if not compared and not set(names.outputs) & set(reference.columns):
        raise ValueError("no column is left to compare")
    for role in dict.fromkeys(role for role in roles.values() if role not in FEATURES):
        ignored = [name for name in roles if roles[name] == role]
        template = "left out column {shown}, which holds {what}"
        warn(Message("ignored_columns", template, shown=listing(map(repr, ignored)), what=role, names=ignored))
    if extra := [name for name in (*sides[1].columns, *names.outputs) if name not in reference.columns]:
        template = "left out column {shown}, which only {sample} has"
        warn(Message("extra_columns", template, shown=listing(map(repr, extra)), sample=Argument("current")))
    return compared, [name for name in roles if name not in compared]


def _parts(column: Column) -> list[Column]:
    """A list of probabilities as one column for each class."""
    if column.kind != "vector":
        return [column]
    return [Column(column.name, "number", np.ascontiguousarray(values)) for values in column.values.T]


def text_hashes(texts: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def number_bits(values: Array) -> Array:
    """The same for equal numbers or times, and for every gap."""
    if values.dtype.kind == "M":
        return values.view(np.uint64)
    numbers: Any = np.add(values, 0.0, dtype=FLOAT64)
    numbers[np.isnan(numbers)] = np.nan
    return np.asarray(numbers.view(np.uint64))


def mixed(bits: Array) -> Array:
    """A one-to-one scramble of 64 bits. Histories hold sums of these, so it must never change."""
    bits = bits ^ (bits >> np.uint64(31))
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(29)
    return np.asarray(bits)
