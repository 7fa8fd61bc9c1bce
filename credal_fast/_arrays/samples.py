"""Samples as (rows, columns) arrays whose columns line up, and vectors with one entry per row."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, UnreadRows, as_float_array, computed, is_frame, to_host
from credal_fast._arrays.device import device_scope


class Columns(NamedTuple):
    """What the samples of one call share: their width, and the column names if any sample has them."""

    width: int
    names: tuple[Hashable, ...] | None = None


def as_samples(
    values: Mapping[str, Any], known: Columns | None = None, convert: Callable[[Any, str], Array] = as_float_array
) -> tuple[list[Array], Columns]:
    """Convert each argument to 2-D, with named columns in the order of `known` or else of the first frame."""
    arrays = []
    count, names = known or (None, None)
    first = f"the reference has {count} columns" if known else ""
    layouts: dict[tuple[int, ...], str] = {}
    for name, value in values.items():
        array = convert(value, name)
        shape = array.given_shape if isinstance(array, UnreadRows) else array.shape
        if array.ndim == 0:
            raise ValueError(f"{name} must have one row per observation, got a scalar")
        if array.size == 0:
            raise ValueError(f"{name} is empty: its shape is {shape}")
        if len(shape) != 2:
            with device_scope(array):
                array = array.reshape(shape[0], -1)
            axes = tuple(extent for extent in shape[1:] if extent > 1)
            if len(axes) > 1:  # channels first and channels last flatten to the same width, but do not line up
                layouts.setdefault(axes, f"{name} has shape {shape}")
            if len(layouts) > 1:
                raise ValueError(f"the samples must have the same axes, but {' and '.join(layouts.values())}")
        if array is not value and is_frame(value):
            own = tuple(value.columns)
            if names is None:
                names = own
            elif own != names:
                array = array[:, _column_order(own, names, name)]
        if count is None:
            count, first = array.shape[1], f"{name} has shape {shape}"
        elif array.shape[1] != count:
            raise ValueError(f"the samples must have the same columns, but {first} and {name} has shape {shape}")
        arrays.append(array)
    assert count is not None
    return arrays, Columns(count, names)


def _column_order(own: tuple[Hashable, ...], wanted: tuple[Hashable, ...], name: str) -> list[int]:
    position = {column: index for index, column in enumerate(own)}
    known = set(wanted)
    if len(position) != len(own) or len(known) != len(wanted):
        raise ValueError(f"the columns of {name} cannot be matched by name, because a name is repeated")
    missing = [column for column in wanted if column not in position]
    extra = [column for column in own if column not in known]
    if missing or extra:
        faults = [f"{verb} {columns}" for verb, columns in (("lacks", missing), ("adds", extra)) if columns]
        raise ValueError(f"columns are matched by name, and {name} {' and '.join(faults)}")
    return [position[column] for column in wanted]


def not_finite(array: Array, name: str, row: int, names: tuple[Hashable, ...] | None = None) -> ValueError:
    """The error for a row that is known to hold a NaN or an infinity."""
    values = to_host(array[row : row + 1]).ravel()
    column = int(np.argmin(np.isfinite(values)))
    where = f", column {names[column] if names else column!r}" if len(values) > 1 else ""
    return ValueError(f"{name} has a non-finite value ({values[column]}) in row {row}{where}")


def as_vector(value: Any, name: str, rows: int, *, allow_nan: bool = False) -> Array:
    """One finite float64 per row, on the host."""
    array = to_host(as_float_array(computed(value), name))
    if array.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} must hold one value for each of {rows} rows, got shape {array.shape}")
    vector = np.ascontiguousarray(array.reshape(rows), dtype=FLOAT64)
    bad = np.isinf(vector) if allow_nan else ~np.isfinite(vector)
    if bad.any():
        raise not_finite(vector, name, int(bad.argmax()))
    return vector


def require_same_order(vector: Any, name: str, sample: Any, sample_name: str) -> None:
    """Rows are matched by position. Refuse a pandas vector whose labels show that it is in another order."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not all(isinstance(value, (pandas.Series, pandas.DataFrame)) for value in (vector, sample)):
        return
    own, wanted = vector.index, sample.index
    if len(own) != len(wanted) or own.equals(wanted) or own.equals(pandas.RangeIndex(len(own))):
        return  # the default labels say nothing about the rows
    if set(own) == set(wanted):
        raise ValueError(
            f"{name} has the index of {sample_name} in another order, but rows are matched by position; "
            f"reindex it, or pass its .to_numpy() if the positions are right"
        )


def as_weights(value: Any, name: str, rows: int) -> Array:
    """Non-negative weights, normalised to sum 1."""
    weights = as_vector(value, name, rows)
    if weights.min() < 0:
        raise ValueError(f"{name} must not be negative, got {weights.min()} in row {weights.argmin()}")
    if weights.max() == 0:
        raise ValueError(f"{name} must not be all zero")
    shares: Array = weights / weights.max()  # so that the sum cannot overflow
    shares /= shares.sum()
    return shares
