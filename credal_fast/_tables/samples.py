"""Samples as (rows, columns) arrays whose columns line up."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credal_fast._arrays.convert import Array, UnreadRows, as_float_array, to_host
from credal_fast._arrays.device import device_scope, is_on_device
from credal_fast._messages import Argument, Message, listing
from credal_fast._tables import encoding, features
from credal_fast._tables.columns import Columns as Columns
from credal_fast._tables.frames import Cells, Frame, common_dtype, is_table
from credal_fast._warnings import warn

Convert: TypeAlias = Callable[[Any, str], Array]
Names: TypeAlias = tuple[Hashable, ...]


class TableOptions(NamedTuple):
    indicator: bool = False
    """Whether a missing number is filled and flagged. Otherwise it stays NaN."""
    fit_rows: Callable[[int], Array] | None = None
    """From the first sample's length, the rows to fit an encoding on. By default all rows of all samples."""
    lasting: bool = False
    """Whether the encoding must also serve samples that are still to come."""
    drop_identifiers: bool = False
    """Whether to leave out numeric identifiers too."""


_PLAIN = TableOptions()


def as_samples(
    values: Mapping[str, Any],
    known: Columns | None = None,
    convert: Convert = as_float_array,
    options: TableOptions = _PLAIN,
) -> tuple[list[Array], Columns]:
    """Each argument as 2-D numbers, with named columns in the order of `known` or else of the first frame."""
    given: dict[str, Frame | Array] = {}
    layouts: dict[tuple[int, ...], str] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    for label, value in values.items():
        if type(value) is not np.ndarray and is_table(value):
            given[label] = frame = Frame(value, label)
            shapes[label] = len(frame), len(frame.names)
        else:
            given[label], shapes[label] = _flattened(convert(value, label), label, layouts)
        if 0 in shapes[label]:
            raise ValueError(f"{label} is empty: its shape is {shapes[label]}")
    frames = [sample for sample in given.values() if isinstance(sample, Frame)]
    names = (known and known.names) or (frames[0].names if frames else None)

    if known is None:
        is_plain = not (frames and (options.drop_identifiers or not all(frames[0].numeric)))
    else:
        is_plain = known.fields is None
    if is_plain and frames and names:
        picks = {frame.label: _positions(frame, names, known.ignored if known else ()) for frame in frames}
        if is_plain := all(frame.numeric[pick] for frame in frames for pick in picks[frame.label]):
            given |= {frame.label: convert(frame.matrix(picks[frame.label]), frame.label) for frame in frames}
    if is_plain:
        arrays: list[Any] = list(given.values())
        width = _common_width(
            {label: array.shape[1] for label, array in zip(given, arrays, strict=True)}, shapes, known
        )
        if known or not options.indicator or not (options.lasting or any(map(_has_gaps, arrays))):
            return arrays, (known or Columns(width))._replace(names=names)
    return _encoded(given, shapes, names, known, options)


def _flattened(array: Array, label: str, layouts: dict[tuple[int, ...], str]) -> tuple[Array, tuple[int, ...]]:
    shape = array.given_shape if isinstance(array, UnreadRows) else array.shape
    if array.ndim == 0:
        raise ValueError(f"{label} must have one row per observation, got a scalar")
    if len(shape) != 2 and array.size:
        with device_scope(array):
            array = array.reshape(shape[0], -1)
        axes = tuple(extent for extent in shape[1:] if extent > 1)
        if len(axes) > 1:  # channels first and channels last flatten to the same width, but do not line up
            layouts.setdefault(axes, f"{label} has shape {shape}")
        if len(layouts) > 1:
            raise ValueError(f"the samples must have the same axes, but {' and '.join(layouts.values())}")
    return array, shape


def _common_width(widths: Mapping[str, int], shapes: Mapping[str, tuple[int, ...]], known: Columns | None) -> int:
    first = next(iter(widths), "")
    wanted = known.width if known else widths[first]
    for label, width in widths.items():
        if width != wanted:
            other = f"the reference has {wanted} columns" if known else f"{first} has shape {shapes[first]}"
            raise ValueError(
                f"the samples must have the same columns, but {other} and {label} has shape {shapes[label]}"
            )
    return wanted


def _has_gaps(array: Array) -> bool:
    return bool(np.isnan(to_host(array.min(axis=0))).any())


def _positions(frame: Frame, wanted: Names, ignored: Sequence[Hashable]) -> list[int]:
    """Where the frame has these columns. It warns of any others."""
    if frame.names == wanted:
        return list(range(len(wanted)))
    position, expected = {name: index for index, name in enumerate(frame.names)}, {*wanted, *ignored}
    if len(position) != len(frame.names) or len(set(wanted)) != len(wanted):
        raise ValueError(f"the columns of {frame.label} cannot be matched by name, because a name is repeated")
    missing = [name for name in wanted if name not in position]
    extra = [name for name in frame.names if name not in expected]
    if missing:
        faults = (f"{verb} [{listing(map(repr, own))}]" for verb, own in (("lacks", missing), ("adds", extra)) if own)
        raise ValueError(f"columns are matched by name, and {frame.label} {' and '.join(faults)}")
    if extra:
        template = "left out column {shown}, which only {sample} has"
        warn(Message("extra_columns", template, shown=listing(map(repr, extra)), sample=Argument(frame.label)))
    return [position[name] for name in wanted]


def _encoded(
    given: Mapping[str, Frame | Array],
    shapes: Mapping[str, tuple[int, ...]],
    names: Names | None,
    known: Columns | None,
    options: TableOptions,
) -> tuple[list[Array], Columns]:
    frames = {label: sample for label, sample in given.items() if isinstance(sample, Frame)}
    read: dict[tuple[str, int], Cells] = {}

    def cells(frame: Frame, position: int) -> Cells:
        if (frame.label, position) not in read:
            read[frame.label, position] = frame.cells(position)
        return read[frame.label, position]

    ignored = known.ignored if known else ()
    if frames and names and not known:
        ignored = _ignored(list(frames.values()), cells, options.drop_identifiers)
        names = tuple(name for name in names if name not in ignored)
        if not names:
            raise ValueError(f"no column is left to compare, since {listing(map(repr, ignored))} cannot be features")
    table: dict[str, list[Cells]] = {}
    for label, sample in given.items():
        if isinstance(sample, Frame):
            table[label] = [cells(sample, position) for position in _positions(sample, names or (), ignored)]
        elif is_on_device(sample):
            raise TypeError(f"{label} is on a CUDA device, where gaps and categories cannot be encoded; move it")
        else:
            table[label] = [Cells("number", column) for column in as_float_array(sample, label).T]
    columns = Columns(_common_width({label: len(own) for label, own in table.items()}, shapes, known), names)
    by_column = [dict(zip(table, own, strict=True)) for own in zip(*table.values(), strict=True)]
    columns = known._replace(names=names) if known else _fitted(columns._replace(ignored=ignored), by_column, options)
    fields = columns.fields or (encoding.Field("number"),) * columns.width
    for index, (field, column) in enumerate(zip(fields, by_column, strict=True)):
        _check_cells(field, column, columns.name(index))
    dtype = common_dtype([own for column in table.values() for own in column])
    return [encoding.encode(fields, own, shapes[label][0], dtype, label) for label, own in table.items()], columns


def _ignored(frames: list[Frame], cells: Callable[[Frame, int], Cells], drop_identifiers: bool) -> Names:
    """The first frame's columns that are no features. The other frames need not have them."""
    places = [{name: position for position, name in enumerate(frame.names)} for frame in frames]
    found: dict[str, list[Hashable]] = {}
    for name in frames[0].names:
        column = {f.label: cells(f, own[name]) for f, own in zip(frames, places, strict=True) if name in own}
        role: str = features.role_of(name, column)
        if role == "number" and drop_identifiers and features.numbers_rows(column[frames[0].label].values, name):
            role = "identifiers or free text"
        if role not in ("number", "vector", "category"):
            found.setdefault(role, []).append(name)
    for role, own in found.items():
        template = "left out column {shown}, which holds {what}; to compare it, convert it to numbers or to categories"
        warn(Message("ignored_columns", template, shown=listing(map(repr, own)), what=role, names=own))
    return tuple(name for own in found.values() for name in own)


def _fitted(columns: Columns, by_column: list[dict[str, Cells]], options: TableOptions) -> Columns:
    first = next(iter(by_column[0].values()))
    rows = None if options.fit_rows is None else options.fit_rows(len(first.values))
    fields = []
    for index, column in enumerate(by_column):
        role, parts = features.role_of(columns.name(index), column), list(column.values())
        if role == "number" or role == "vector":
            gaps = options.lasting or any(cells.levels or np.isnan(cells.values).any() for cells in parts)
            fields.append(encoding.fit_numbers(role, parts, rows, options.indicator and gaps))
        else:
            fields.append(encoding.fit_categories([cells.as_levels() for cells in parts], rows, options.lasting))
    if all(field == encoding.Field("number") for field in fields):
        return columns
    is_fitted = rows is not None and any(field.kind == "category" or field.fill for field in fields)
    return columns._replace(
        fields=tuple(fields), fit_rows=tuple(rows.tolist()) if rows is not None and is_fitted else ()
    )


def _check_cells(field: encoding.Field, column: dict[str, Cells], name: Hashable) -> None:
    for label, cells in column.items():
        is_wrong = cells.kind != field.kind and (field.kind != "category" or cells.kind in ("vector", "time"))
        if is_wrong and (cells.kind == "time" or not cells.is_empty):
            held = "text or categories" if cells.levels else f"{cells.kind}s"
            raise TypeError(f"column {name!r} is compared as a {field.kind}, but in {label} it holds {held}")
        if cells.kind == "vector" and cells.values.shape[1] != field.size:
            sizes = f"{field.size} values, but in {label} they have {cells.values.shape[1]}"
            raise ValueError(f"the vectors of column {name!r} have {sizes}")
    levels = {*field.levels, *(level for cells in column.values() for level in cells.levels)}
    if pair := features.lookalikes(list(levels)):
        template = (
            "column {name!r} has levels that differ only by case, spaces or spelling, and count as different: {pair}"
        )
        warn(Message("lookalike_levels", template, name=name, pair=" and ".join(map(repr, pair))))
