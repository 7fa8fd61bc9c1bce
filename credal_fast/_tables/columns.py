"""What the samples of one call share: the user's columns, and where each lies in the encoded rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._tables.encoding import Field, field_spreads
from credal_fast._tables.names import are_names, natural_key, stem_of
from credal_fast._tables.scaling import Scaling, column_spreads, embedding_spread

_EMBEDDING_WIDTH = 32


class Columns(NamedTuple):
    width: int
    names: tuple[Hashable, ...] | None = None
    """If any sample has them."""
    fields: tuple[Field, ...] | None = None
    """None if each column is a plain number."""
    ignored: tuple[Hashable, ...] = ()
    """The first sample's columns that are not compared."""
    fit_rows: tuple[int, ...] = ()
    """The rows of the first sample that `fields` were fitted on, if a confidence bound must leave them out."""
    ignored_places: tuple[int, ...] = ()
    """Where the first sample has the `ignored` columns, and so where an array of its full width has them."""

    @property
    def widths(self) -> Array:
        """How many encoded columns each takes."""
        return np.array([field.width for field in self.fields]) if self.fields else np.ones(self.width, np.int64)

    @property
    def starts(self) -> Array:
        """The first encoded column of each."""
        return np.asarray(self.widths.cumsum() - self.widths)

    @property
    def owners(self) -> Array:
        """For each encoded column, the user's."""
        return np.repeat(np.arange(self.width), self.widths)

    @property
    def is_table(self) -> bool:
        """Whether the columns have names or categories, and so probably no common unit."""
        return are_names(self.names) or any(field.kind == "category" for field in self.fields or ())

    def name(self, column: int) -> Hashable:
        return self.names[column] if self.names else int(column)

    def encoded(
        self, indices: tuple[int, ...] | None, scale: tuple[float, ...] | None
    ) -> tuple[tuple[int, ...] | None, tuple[float, ...] | None]:
        """A choice of the user's columns and their divisors, for the encoded rows."""
        if self.fields is None:
            return indices, scale
        widths, starts = self.widths, self.starts
        if scale is not None:
            scale = tuple(np.repeat(scale, widths if indices is None else widths[list(indices)]).tolist())
        return indices and tuple(axis for i in indices for axis in range(starts[i], starts[i] + widths[i])), scale

    def totals(self, values: Array) -> Array:
        """From a value for each encoded column, on the last axis, to their sum for each of the user's."""
        return values if self.fields is None else np.add.reduceat(values, self.starts, axis=-1)

    def spreads(self, x: Array, scaling: Scaling = True) -> Array:
        """The divisors that standardize the encoded rows x. With "auto", the columns of an embedding share one."""
        measure = partial(column_spreads, every_row=self.is_table)
        spreads = measure(x) if self.fields is None else field_spreads(x, self.fields, measure)
        for run in self._numbered_runs() if scaling == "auto" else ():
            rows = x if len(run) == x.shape[1] else x[:, self.starts[run].tolist()]
            spreads[run] = embedding_spread(rows, measure) or spreads[run]
        return spreads

    def axis_ranks(self, axes: Sequence[int], varies: Array) -> Array:
        """A rank for each of these encoded columns that stays when a table's are reordered, or a constant one is added.

        Columns that are numbered in order, as those of an embedding are, get the ranks of their positions.
        """
        owners, numbered = self.owners[list(axes)], {column for run in self._numbered_runs() for column in run}
        counted = numbered | set(owners[varies].tolist())
        keys = [(owner not in counted, natural_key(self.name(owner))) for owner in owners.tolist()]
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))

    def _numbered_runs(self) -> list[list[int]]:
        """The long runs of numeric columns whose names differ only by a number, such as e0 to e383."""
        runs: dict[str, list[int]] = {}
        for column, name in enumerate(self.names or ()):
            if self.fields is None or self.fields[column].kind == "number":
                runs.setdefault(stem_of(name), []).append(column)
        return [run for run in runs.values() if len(run) >= _EMBEDDING_WIDTH]

    def with_number(self) -> Columns:
        """A copy with an extra, unnamed numeric column at the end."""
        names, fields = self.names and (*self.names, object()), self.fields and (*self.fields, Field("number"))
        return self._replace(width=self.width + 1, names=names, fields=fields)

    def to_stored(self) -> tuple[Any, ...]:
        """As built-in values only. Older files have just the first two or four of these entries."""
        fields = self.fields and [{**field._asdict(), "codes": field.codes and [*field.codes]} for field in self.fields]
        return self.width, self.names, fields, self.ignored, self.ignored_places

    @classmethod
    def from_stored(cls, stored: Sequence[Any]) -> Columns:
        padded: list[Any] = [*stored, *(None, (), ())[len(stored) - 2 :]]
        width, names, fields, ignored, places = padded
        return cls(width, names, fields and tuple(map(Field.from_dict, fields)), tuple(ignored), (), tuple(places))
