"""Missing numbers are refused, dropped or filled with a median. Those that are compared as indicators stay."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credal_fast._chunked.lazy import LazyRows, each_chunk
from credal_fast._chunked.storage import Storage
from credal_fast._inputs.table import Table, refusal, twins
from credal_fast._inputs.values import Values
from credal_fast._messages import Message, counted, listing, quoted
from credal_fast._tables.samples import columns_of
from credal_fast._warnings import warn

_REMEDIES = "pass `missing='drop'`, `missing='median'` or `missing='indicator'`"


@dataclass(frozen=True)
class Sample(Table):
    """A file's features, and what was set aside for each of their rows."""

    values: dict[str, Any]
    dropped: int


class Gaps:
    """Applies `missing` to the columns that a source compares as numbers or vectors."""

    def __init__(self, source: Table, missing: str) -> None:
        self._source, self._missing, self._columns = source, missing, list(range(source.data.shape[1]))
        if isinstance(frame := source.data, pd.DataFrame):
            compared = set(columns_of(frame).names or ())
            self._columns = [
                i for i, (name, cells) in enumerate(frame.items()) if name in compared and _is_numeric(cells)
            ]

    def sample(self, table: Table, values: Mapping[str, Values], is_strict: bool = True) -> Sample:
        """Unless it `is_strict`, words and infinities among the numbers stay."""
        if is_strict and (fault := self._first_fault(table)[1]):
            raise ValueError(fault)
        data, unwanted = table.data, self._holed_rows(table)
        if self._missing == "median" and unwanted.any():
            warn(f"{table.file}: filled missing values with the source's medians, taken as fixed numbers")
            data, unwanted = self._filled(table), np.zeros(table.rows, bool)
        for name, found in values.items():
            is_gap = np.asarray(pd.isna(found.data)).reshape(table.rows, -1).any(axis=1)
            if is_gap.any() and name != "target_losses":
                if self._missing != "drop":  # a made-up loss would go straight into a bound
                    lack = f"{counted(int(is_gap.sum()), 'value')}, the first for {table.place(int(is_gap.argmax()))}"
                    raise refusal(found.argument, " lacks {lack}; `missing='drop'` leaves such rows out", lack=lack)
                unwanted = unwanted | is_gap
        if dropped := int(unwanted.sum()):
            if table.rows - dropped < 2:
                template = "`missing='drop'` leaves fewer than 2 rows of {file}; `drop` the emptiest columns"
                raise ValueError(Message("few_rows", template, file=table.file))
            how_many = f"{dropped:,} of {counted(table.rows, 'row')}"
            warn(f"{table.file}: dropped {how_many} for missing values, so the result is about complete rows")
            data = _without(data, unwanted)
        aside = {name: found.data[~unwanted] for name, found in values.items()}
        return Sample(table.file, data, aside, dropped, kept=table.kept)

    def live(self, tables: Iterable[Table]) -> Iterator[Any]:
        """The rows of each batch. A bad cell raises once the rows above it are out."""
        for table in tables:
            end, fault = self._first_fault(table)
            table = table.head(end) if fault else table
            data, holed = table.data, self._holed_rows(table)
            if holed.any():
                template = f"{{file}} has missing values, and `missing={self._missing!r}` is applied to them"
                warn(Message("missing_values", template, file=table.file))
                data = _without(data, holed) if self._missing == "drop" else self._filled(table)
            if data.shape[0]:
                yield data
            if fault:
                raise ValueError(fault)

    def _holed_rows(self, table: Table) -> np.ndarray:
        """Which rows are to be dropped or filled."""
        if self._missing not in ("drop", "median"):
            return np.zeros(table.rows, bool)
        if isinstance(table.data, pd.DataFrame):
            return np.asarray(table.frame(twins(self._source, self._columns, table)).isna().any(axis=1))
        return each_chunk(Storage.DISK.open(table.data, table.file), lambda rows: np.isnan(rows).any(axis=1))

    def _first_fault(self, table: Table) -> tuple[int, str]:
        """The first row of a frame with a cell that is no finite number where one belongs, and why. Or its length."""
        if not isinstance(table.data, pd.DataFrame):
            return table.rows, ""
        part = table.frame(twins(self._source, self._columns, table))
        is_gap = part.isna().to_numpy(bool)
        is_wrong = is_gap & (self._missing == "error")
        for i, (_, cells) in enumerate(part.items()):
            if cells.dtype.kind == "f" or pd.api.types.infer_dtype(cells) == "string":
                is_wrong[:, i] |= ~np.isfinite(pd.to_numeric(cells, errors="coerce").to_numpy(float)) & ~is_gap[:, i]
        if not is_wrong.any():
            return len(part), ""
        row, column = divmod(int(is_wrong.argmax()), part.shape[1])
        where, cell = f"on {table.place(row)}, column {part.columns[column]!r}", part.iat[row, column]
        if is_gap[row, column]:
            counts = listing(f"column {name!r} lacks {count:,}" for name, count in part.isna().sum().items() if count)
            template = "{where} is missing (in all, {counts}); " + _REMEDIES
            return row, Message("missing_values", template, where=where, counts=counts)
        return row, f"{where} has {quoted(cell)}, which is no number" if isinstance(
            cell, str
        ) else f"{where} is infinite"

    def _filled(self, table: Table) -> Any:
        """With the source's medians in the gaps."""
        if not isinstance(table.data, pd.DataFrame):
            rows = Storage.DISK.open(table.data, table.file)
            gaps: Any = each_chunk(rows, lambda chunk: np.isnan(chunk).any(axis=0, keepdims=True)).any(axis=0)
            fill = partial(_with_medians, np.array([self._median(i) if gap else 0 for i, gap in enumerate(gaps)]))
            return rows.mapped(fill) if isinstance(rows, LazyRows) else fill(rows)
        holed = [i for i, (_, cells) in enumerate(table.data.items()) if cells.dtype.kind == "f" and cells.hasnans]
        pairs = ((i, twin) for i in holed for twin in twins(table, [i], self._source) if twin in self._columns)
        return table.data.fillna({table.names[i]: self._median(twin) for i, twin in pairs})

    def _median(self, column: int) -> float:
        values = self._source.frame([column]).iloc[:, 0].dropna()
        if values.empty:
            template = "column {name!r} of {file} has no value to take a median of; `drop` it"
            raise ValueError(Message("missing_values", template, name=values.name, file=self._source.file))
        return float(values.astype(float).median())


def _without(data: Any, unwanted: np.ndarray) -> Any:
    """A frame or a matrix less these rows. A large memory map stays on disk."""
    rows = Storage.DISK.open(data, "the file") if isinstance(data, np.ndarray) else data
    return rows.without(np.flatnonzero(unwanted)) if isinstance(rows, LazyRows) else rows[~unwanted]


def _is_numeric(cells: pd.Series[Any]) -> bool:
    return cells.dtype.kind in "biuf" or isinstance(next(iter(cells.dropna()), None), np.ndarray)


def _with_medians(medians: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(rows), medians.astype(rows.dtype), rows)
