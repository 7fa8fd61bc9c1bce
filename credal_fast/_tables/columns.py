"""What the samples of one call share: the user's columns, and where each lies in the encoded rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._tables.encoding import Field, field_spreads
from credal_fast._tables.scaling import column_spreads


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

    @property
    def widths(self) -> Array:
        """How many encoded columns each takes."""
        return np.ones(self.width, np.int64) if self.fields is None else np.array([own.width for own in self.fields])

    @property
    def owners(self) -> Array:
        """For each encoded column, the user's."""
        return np.repeat(np.arange(self.width), self.widths)

    @property
    def has_categories(self) -> bool:
        return any(field.kind == "category" for field in self.fields or ())

    def name(self, column: int) -> Hashable:
        return self.names[column] if self.names else int(column)

    def encoded(
        self, indices: tuple[int, ...] | None, scale: tuple[float, ...] | None
    ) -> tuple[tuple[int, ...] | None, tuple[float, ...] | None]:
        """A choice of the user's columns and their divisors, for the encoded rows."""
        if self.fields is None:
            return indices, scale
        widths = self.widths
        starts = widths.cumsum() - widths
        if scale is not None:
            scale = tuple(np.repeat(scale, widths if indices is None else widths[list(indices)]).tolist())
        return indices and tuple(axis for i in indices for axis in range(starts[i], starts[i] + widths[i])), scale

    def totals(self, values: Array) -> Array:
        """From a value for each encoded column, on the last axis, to their sum for each of the user's."""
        return values if self.fields is None else np.add.reduceat(values, self.widths.cumsum() - self.widths, axis=-1)

    def spreads(self, x: Array) -> Array:
        """The divisors that standardize the encoded rows x."""
        return column_spreads(x) if self.fields is None else field_spreads(x, self.fields)

    def with_number(self) -> Columns:
        """With one more, which no name can pick."""
        names, fields = self.names and (*self.names, object()), self.fields and (*self.fields, Field("number"))
        return self._replace(width=self.width + 1, names=names, fields=fields)

    def to_stored(self) -> tuple[Any, ...]:
        """Without any class of this package. Format 1 had the first two entries only."""
        return self.width, self.names, self.fields and [field._asdict() for field in self.fields], self.ignored

    @classmethod
    def from_stored(cls, stored: Sequence[Any]) -> Columns:
        padded: list[Any] = [*stored, None, ()]
        width, names, fields, ignored = padded[:4]
        return cls(width, names, fields and tuple(map(Field.from_dict, fields)), tuple(ignored))
