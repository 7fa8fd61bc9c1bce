"""`Reader`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from credal_fast._arrays import scalars
from credal_fast._chunked.lazy import LazyRows
from credal_fast._inputs.gaps import Gaps, Sample
from credal_fast._inputs.table import Table, items, positions, refusal, select, twins
from credal_fast._inputs.values import Values, find_values
from credal_fast._io.api import File, batches, located, read
from credal_fast._io.settings import MAX_COLUMNS
from credal_fast._messages import Message, message_of
from credal_fast._warnings import warn

Lists = str | int | Iterable[str | int]


class Reader:
    """Reads two files as the commands do, with their flags as arguments.

    Parameters
    ----------
    columns, drop, categorical : names, positions from 0, or lists such as "age,3,5-9"
        The only columns to use, those to leave out, and those to compare as categories. Positions are the source's.
    missing : "error", "drop", "median" or "indicator"
        A missing number is refused, drops its row, becomes the source's median, or stays for a call to compare.
    options
        As in `read`.
    """

    def __init__(
        self, *, columns: Lists = (), drop: Lists = (), categorical: Lists = (), missing: str = "error", **options: Any
    ) -> None:
        self._columns, self._drop, self._categorical = map(_texts, (columns, drop, categorical))
        self._missing = scalars.choice(missing, "missing", ("error", "drop", "median", "indicator"))
        self._options = options

    def table(self, file: File, empty: Any = None, **options: Any) -> Table:
        """One whole file, as `data`. Its `pick(lists, argument)` finds columns, and `frame(columns)` gives them.

        Parameters
        ----------
        file, options
            As in `read`. They replace the reader's.
        empty : frame, optional
            Stands in for a file without rows.
        """
        try:
            return _table(file, read(file, lines=True, **self._options | options))
        except ValueError as error:
            if empty is None or getattr(message_of(error), "kind", None) != "empty_file":
                raise
            return _table(file, empty)

    def pair(self, source: File, target: File, **values: Any) -> tuple[Sample, Sample]:
        """Two samples. Each has its features as `data`, a dict of `values`, and a count of the rows `dropped`.

        Parameters
        ----------
        source, target
            As in `read`.
        values
            What is no feature: the columns `label`, `prediction` and `probability`; and the files `losses`,
            `target_losses` and `confidence` (a pair), or in their place `loss_column`, `target_loss_column` and
            `confidence_column`. A posterior's losses have a line for each draw in the file, and a column in `values`.
        """
        first, like = self._source(source)
        tables = [first, self.table(target, **like)]
        found = find_values(values, tables, self.table)
        features = self._features(tables, _columns_of(found))
        gaps = Gaps(features[0], self._missing)
        return gaps.sample(features[0], found[0]), gaps.sample(features[1], found[1])

    def stream(self, source: File, target: File, **values: Any) -> tuple[Sample, Iterator[Any]]:
        """The source's sample, and the target's features as they arrive. A pipe's bad line raises after those above.

        Parameters
        ----------
        source, target, values
            As in `pair`. Only the source has values.
        """
        if isinstance(path := located(target)[0], str) and (os.path.isfile(path) or not os.path.exists(path)):
            reference, whole = self.pair(source, target, **values)
            return reference, iter([whole.data])
        first, like = self._source(source)
        found = find_values(values, [first], self.table)
        tables = (_table(target, rows) for rows in batches(target, lines=True, **self._options | like))
        pairs = (self._features([first, table], _columns_of(found)) for table in tables)
        features, batch = next(pairs)
        gaps = Gaps(features, self._missing)
        return gaps.sample(features, found[0]), gaps.live(chain([batch], (later for _, later in pairs)))

    def log(self, reference: File, current: File, **named: str) -> tuple[Any, Any, dict[str, Any]]:
        """The two tables of a `report`, and its arguments that name columns. Bad cells stay, for it to count.

        Parameters
        ----------
        reference, current
            As in `read`. The second may have no rows.
        named
            Such as `time="day"` or `probability="3-5"`. These columns stay in whichever file has them.
        """
        first, like = self._source(reference)
        wanted = items([*named.values(), *self._drop])
        extra = [name for name in wanted if not (first.find(name) or positions(name) or "," in name)]
        tables = [first, self.table(current, first.head(0).frame().assign(**dict.fromkeys(extra)), **like)]
        tables = [Table(table.file, table.frame()) if named else table for table in tables]
        arguments: dict[str, Any] = {}
        aside: list[dict[Any, int]] = [{}, {}]
        for argument, text in named.items():
            places = select([text], tables, argument)
            owner, columns = (tables[0], places[0]) if places[0] else (tables[1], places[1])
            labels = {owner.names[column]: column for column in columns}
            arguments[argument] = list(labels) if len(labels) > 1 else next(iter(labels))
            for table, found in zip(tables, aside, strict=True):
                found |= {label: twin for label, column in labels.items() for twin in twins(owner, [column], table)}
        features = self._features(tables, [list(found.values()) for found in aside])
        if self._missing != "indicator":
            gaps = Gaps(features[0], self._missing)
            features = [gaps.sample(table, {}, is_strict=self._missing == "error") for table in features]
        reference_rows, current_rows = (
            kept.data.join(table.frame(list(found.values())).set_axis(list(found), axis=1)) if found else kept.data
            for kept, table, found in zip(features, tables, aside, strict=True)
        )
        return reference_rows, current_rows, arguments

    def _source(self, file: File) -> tuple[Table, dict[str, Any]]:
        """The first file, and the options for the second, in which the source's categories stay text too."""
        named, most = items(self._categorical), self._options.get("max_columns", MAX_COLUMNS)
        source = self.table(file, text=[*named, *(i for item in named for i in positions(item)[:most])])
        categories = [source.names[i] for i in source.pick(self._categorical, "categorical")]
        return source, {"like": source.data, "text": categories}

    def _features(self, tables: Sequence[Table], reserved: Sequence[Sequence[int]]) -> list[Table]:
        """The kept columns, marked as `categorical` and `columns` say."""
        features: list[Table] = []
        categorical = select(self._categorical, tables, "categorical")
        for table, kept, declared in zip(tables, self._kept(tables, reserved), categorical, strict=True):
            data, names = table.frame(kept) if declared else table.take(kept), table.names
            if isinstance(data, pd.DataFrame):
                categories = {names[i]: "category" for i in declared if i in kept}
                data = data.astype(categories) if categories else data.copy(deep=False)
                data.attrs["features"] = list(data.columns) if self._columns else []
                if features and not (table.is_named or tables[0].is_named) and len(features[0].kept) == len(kept):
                    data.columns = pd.Index(features[0].names)  # the two may have had them in other positions
            features.append(Table(table.file, data, kept=kept))
        return features

    def _kept(self, tables: Sequence[Table], reserved: Sequence[Sequence[int]]) -> list[list[int]]:
        """For each table, the columns that `columns` and `drop` leave. Those reserved and their twins never count."""
        dropped, wanted = select(self._drop, tables, "drop"), select(self._columns, tables, "columns")
        source = tables[0]
        kept: list[list[int]] = []
        for side, table in enumerate(tables):
            other, names = 1 - side, table.names
            unwanted = {*reserved[side], *twins(tables[other], reserved[other], table)}
            if both := unwanted.intersection(wanted[side]):
                raise refusal("columns", " includes {name!r}, which has another use", name=names[min(both)])
            unwanted.update(dropped[side], twins(tables[other], dropped[other], table))
            needed = {*unwanted, *wanted[side], *(twins(source, kept[0], table) if side else ())}
            for name in getattr(table.data, "attrs", {}).get("index", ()):
                if names.index(name) not in needed:
                    unwanted.add(names.index(name))
                    if not side and not name.startswith("__") and not self._columns:
                        template = "left out column {name!r}, the saved index; to compare it, list it in `columns`"
                        warn(Message("saved_index", template, name=name))
            only = {*wanted[side], *twins(tables[other], wanted[other], table)}
            kept.append([column for column in sorted(only) or range(len(names)) if column not in unwanted])
        if len(set(wanted[1])) > len(set(wanted[0])) and source.is_named:
            raise refusal(
                "columns", " names a column that {file} lacks; {has}", file=source.file, has=source.describe()
            )
        if not kept[0]:
            raise ValueError(f"no column of {source.file} is left to compare")
        return kept


def _texts(lists: Lists) -> list[str]:
    return list(map(str, [lists] if isinstance(lists, (str, int)) else lists))


def _table(file: File, data: Any) -> Table:
    return Table(located(file)[1], LazyRows.over(data) if data.ndim > 2 else data)


def _columns_of(found: Sequence[dict[str, Values]]) -> list[list[int]]:
    return [[column for values in side.values() for column in values.columns] for side in found]
