"""Samples as (rows, columns) arrays whose columns line up."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from credal_fast._arrays.convert import Array, UnreadRows, as_float_array, is_frame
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
