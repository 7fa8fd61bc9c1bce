"""What the user gave: two tables, the part that each named column plays, and labels, some in a table of their own."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array, as_float_array, to_host
from credal_fast._arrays.matrices import dense
from credal_fast._assess.task import ModelTask, read_task
from credal_fast._messages import Argument, Message, counted, listing
from credal_fast._tables.frames import Frame, as_pandas, is_table
from credal_fast._tables.levels import match_levels, read_levels
from credal_fast._tables.names import find_names
from credal_fast._tables.times import Times
from credal_fast._warnings import warn


class Names(NamedTuple):
    time: Hashable | None
    label: Hashable | None
    prediction: Hashable | None
    probability: list[Hashable]
    by: list[Hashable]
    drop: list[Hashable]
    id: Hashable | None

    @property
    def outputs(self) -> list[Hashable]:
        return [*self.probability, *as_names(self.prediction)]


class Labels(NamedTuple):
    """Of the current rows."""

    truth: Array
    """As `ModelTask.truth` gives it."""
    strays: Array
    """Which rows hold something that is no class, or no number."""
    cells: pd.Series[Any]
    unmatched: int
    """How many of the labels in a table of their own belong to no row."""


class Given(NamedTuple):
    reference: pd.DataFrame
    current: pd.DataFrame
    names: Names
    task: ModelTask | None
    labels: Labels | None
    reference_times: Times | None
    times: Times | None
    now: np.datetime64 | None


def as_names(value: Any) -> list[Hashable]:
    """One name, several or none."""
    return [] if value is None else list(value) if isinstance(value, (list, tuple, set, pd.Index)) else [value]


def read_frames(reference: Any, current: Any, names: Names) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both as pandas frames, with the reference's spelling of each name. The current one may have no rows."""
    known, log = _as_frame(reference, "reference", 2), _as_frame(current, "current", 0)
    if not (is_table(reference) and is_table(current)):  # an array goes by position
        if known.shape[1] != log.shape[1]:
            raise ValueError(f"reference has shape {known.shape} and current {log.shape}; they need the same columns")
        headings = (known if is_table(reference) else log).columns
        known, log = known.set_axis(headings, axis=1), log.set_axis(headings, axis=1)
    log = _respelled(log, list(known.columns))
    _require(log, "current", "time", as_names(names.time))
    _require(known, "reference", "label", as_names(names.label))
    _require(known, "reference", "by", names.by)
    # A column that only the reference has is absent from the log, which is a finding. One that neither has is a slip.
    for argument in ("drop", "prediction", "probability", "id"):
        named = as_names(getattr(names, argument))
        _require(log, "current", argument, [name for name in named if name not in list(known.columns)])
    return known, log


def model_task(reference: pd.DataFrame, names: Names, **options: Any) -> ModelTask | None:
    """From the reference alone. None if the columns name no model to score, and no option asks for one."""
    if names.label is None or not names.outputs:
        if any(value is not None for name, value in options.items() if name not in ("classes", "positive")):
            raise ValueError(Message("no_outputs", "metrics need a `label`, and a `prediction` or a `probability`"))
        return None
    _require(reference, "reference", "prediction", as_names(names.prediction))
    _require(reference, "reference", "probability", names.probability)
    said = {} if names.prediction is None else {"reference": reference[names.prediction]}
    return read_task(reference[names.label], said, probabilities_of(reference, names), **options)


def probabilities_of(frame: pd.DataFrame, names: Names) -> Any:
    """The named columns; or a matrix, if one column holds a list for each row."""
    if not names.probability:
        return None
    cells = Frame(table := frame[names.probability], "the probabilities").cells(0)
    return cells.values if cells.kind == "vector" else table


def read_labels(current: pd.DataFrame, names: Names, table: Any, task: ModelTask) -> Labels:
    """A label in `table` replaces the one that the log has for its row."""
    cells = current[names.label] if names.label in current.columns else pd.Series(np.full(len(current), np.nan))
    unmatched = 0
    if table is not None:
        late, unmatched = _joined(current, names, _respelled(_as_frame(table, "labels", 0), [names.id, names.label]))
        cells = cells.reset_index(drop=True)
        cells = late.astype(object).where(late.notna(), cells) if cells.notna().any() else late
    truth = task.truth(cells, "the current labels", len(cells), partial=True)
    strays = ~task.known(truth) & cells.notna().to_numpy()
    if strays.any():  # empty text is a gap
        strays[strays] = task.strays(cells[strays])
    return Labels(truth, strays, cells, unmatched)


def _joined(current: pd.DataFrame, names: Names, table: pd.DataFrame) -> tuple[pd.Series[Any], int]:
    for frame, side in ((current, "current"), (table, "labels")):
        _require(frame, side, "id", [names.id])
    _require(table, "labels", "label", [names.label])
    table = table[table[names.label].notna()]
    row_codes, ids = pd.factorize(current[names.id])
    given = table[names.id]
    is_alike = {ids.dtype.kind, given.dtype.kind} <= set("iu") or all(
        pd.api.types.infer_dtype(column) == "string" for column in (ids, given)
    )
    if is_alike:
        places = ids.get_indexer(pd.Index(given))
    else:
        codes, values = read_levels(given, "the labels' ids")
        places = np.append(match_levels(values, ids.tolist()), -1)[codes]
    matched = np.flatnonzero(places >= 0)
    sources = np.full(len(ids) + 1, -1)
    np.maximum.at(sources, places[matched], matched)
    labels = table[names.label].reset_index(drop=True)
    codes = pd.factorize(labels)[0]
    if disputed := len(np.unique(places[matched][codes[matched] != codes[sources[places[matched]]]])):
        template = "`labels` has different labels for {ids}; the last of each counts"
        warn(Message("disputed_labels", template, ids=counted(disputed, "id")))
    if unmatched := len(table) - len(matched):
        template = "{count:,} of the {total:,} labels match no row of the log by `id`"
        warn(Message("unmatched_labels", template, count=unmatched, total=len(table)))
    return labels.reindex(sources[row_codes]).reset_index(drop=True), unmatched


def _respelled(frame: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """With these names for the columns that spell them otherwise."""
    places = zip(names, find_names(names, list(frame.columns)), strict=True)
    spellings = {frame.columns[at]: name for name, at in places if at is not None and frame.columns[at] != name}
    return frame.rename(columns=spellings) if spellings else frame


def _require(frame: pd.DataFrame, side: str, argument: str, names: Sequence[Hashable]) -> None:
    present = list(frame.columns)
    if missing := [name for name in names if not isinstance(name, Hashable) or name not in present]:
        template = "{argument} must name columns, but {side} has no {missing}; it has {have}"
        shown = {"missing": repr(missing[0])[:60], "have": listing(map(repr, present), 20)}
        raise ValueError(Message("no_column", template, argument=Argument(argument), side=Argument(side), **shown))


def _as_frame(value: Any, name: str, least_rows: int) -> pd.DataFrame:
    if is_table(value):
        frame = as_pandas(value)
    else:
        array = to_host(as_float_array(dense(value), name))
        frame = pd.DataFrame(array.reshape(len(array), -1) if array.ndim and array.size else np.empty((0, 0)))
    if not frame.shape[1] or len(frame) < least_rows:
        template = "{sample} needs at least 2 rows and a column, got shape {shape}"
        raise ValueError(Message("few_rows", template, sample=Argument(name), shape=frame.shape))
    if frame.columns.has_duplicates:
        raise ValueError(f"{name} has the column name {frame.columns[frame.columns.duplicated()][0]!r} more than once")
    return frame
