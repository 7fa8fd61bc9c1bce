"""Samples as (rows, columns) arrays whose columns line up."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credal_fast._arrays.convert import Array, UnreadRows, as_float_array, to_host
from credal_fast._arrays.device import device_scope, is_on_device
from credal_fast._messages import Argument, Message, listing, quoted
from credal_fast._tables import encoding, features
from credal_fast._tables.alignment import place_of_row
from credal_fast._tables.codes import shows_codes
from credal_fast._tables.columns import Columns as Columns
from credal_fast._tables.features import FEATURES, Kept, Role
from credal_fast._tables.frames import Cells, Frame, common_dtype, is_table, read_numbers, shared_levels
from credal_fast._tables.names import are_names, name_key, positions_of
from credal_fast._warnings import warn

Convert: TypeAlias = Callable[[Any, str], Array]
Given: TypeAlias = dict[str, Frame | Array]
Shapes: TypeAlias = Mapping[str, tuple[int, ...]]


class TableOptions(NamedTuple):
    indicator: bool = False
    """Whether a missing number is filled and flagged. Otherwise it stays NaN."""
    fit_rows: Callable[[int], Array] | None = None
    """From the first sample's length, the rows to fit an encoding on. By default all rows of all samples."""
    lasting: bool = False
    """Whether the encoding must also serve samples that are still to come."""
    keep: Kept = Kept()


_PLAIN = TableOptions()
_MANY_LEVELS = 50
_REMEDIES = {
    "identifiers": "list it in the frame's attrs['features']",
    "dates or times": "turn it into numbers, such as an age or an hour",
    "identifiers or free text": "make it categorical",
}


def columns_of(source: Any) -> Columns:
    """The `names` of a table's columns that a call compares, and the `ignored` ones. It gives no warning."""
    frame = Frame(source, "source")
    return _compared(frame, features.roles_of([frame], Kept()))


def as_samples(
    values: Mapping[str, Any],
    known: Columns | None = None,
    convert: Convert = as_float_array,
    options: TableOptions = _PLAIN,
) -> tuple[list[Array], Columns]:
    """Each argument as 2-D numbers, with named columns in the order of `known` or else of the first frame."""
    given: Given = {}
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
    columns, roles = (known, []) if known else _chosen(given, frames, options.keep)
    if columns.names is None and frames:
        columns = columns._replace(names=frames[0].names)

    picks = {label: _picks(sample, label, columns, shapes, known is not None) for label, sample in given.items()}
    is_scaled = options.keep.scaling and (options.keep.scaling is True or columns.is_table or "category" in roles)
    seeks_codes = bool(is_scaled) and all(isinstance(sample, (Frame, np.ndarray)) for sample in given.values())
    is_plain = not (columns.fields if known else options.keep.codes) and all(role == "number" for role in roles)
    if is_plain and all(frame.numeric[pick] for frame in frames for pick in picks[frame.label] or ()):
        arrays = [_matrix(sample, picks[label], convert) for label, sample in given.items()]
        flags_gaps = not known and options.indicator and (options.lasting or any(map(_has_gaps, arrays)))
        if not flags_gaps and (known or not seeks_codes or not _may_have_codes(arrays, options)):
            return arrays, columns
    by_column = _by_column(given, picks, columns, roles)
    if not known:
        columns = _fitted(columns, roles or ["number"] * columns.width, by_column, options, seeks_codes)
    fields = columns.fields or (encoding.Field("number"),) * columns.width
    dtype = common_dtype([cells for column in by_column for cells in column])
    encoded = zip(given, zip(*by_column, strict=True), strict=True)
    return [encoding.encode(fields, cells, shapes[label][0], dtype, label) for label, cells in encoded], columns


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


def _chosen(given: Given, frames: list[Frame], kept: Kept) -> tuple[Columns, list[Role]]:
    """The columns to compare, and their roles. Of arrays, all columns are numbers and no roles are listed."""
    source = next(iter(given.values()))
    if not isinstance(source, Frame):
        if not frames or len(frames[0].names) == source.shape[1]:
            return Columns(source.shape[1]), []
        source = frames[0]  # it may have dates or identifiers besides
    _require_split(source)
    roles = features.roles_of(frames, kept)
    columns = _compared(source, roles)
    if not columns.width:
        raise ValueError(f"no column is left to compare, since {listing(map(repr, source.names))} cannot be features")
    for role in dict.fromkeys(role for role in roles if role not in FEATURES):
        names = [name for name, other in zip(source.names, roles, strict=True) if other == role]
        template = "left out column {shown}, which holds {what}; to compare it, {remedy}"
        fields = {"what": role, "remedy": _REMEDIES[role], "names": names}
        warn(Message("ignored_columns", template, shown=listing(map(repr, names)), **fields))
    return columns, [role for role in roles if role in FEATURES]


def _require_split(source: Frame) -> None:
    """A file that was read with the wrong separator is one column of text, in which no drift would show."""
    name, cell = str(source.names[0]), source.native.iat[0, 0]
    for mark in ";\t|," if len(source.names) == 1 and isinstance(cell, str) else "":
        if 0 < name.count(mark) == str(cell).count(mark):
            raise ValueError(f"{source.label} is the one column {quoted(name)}; read it with the separator {mark!r}")


def _compared(source: Frame, roles: Sequence[Role]) -> Columns:
    names = tuple(name for name, role in zip(source.names, roles, strict=True) if role in FEATURES)
    places = tuple(position for position, role in enumerate(roles) if role not in FEATURES)
    return Columns(len(names), names, ignored=tuple(source.names[i] for i in places), ignored_places=places)


def _picks(sample: Frame | Array, label: str, columns: Columns, shapes: Shapes, is_stored: bool) -> list[int] | None:
    """Where the sample has the compared columns. None stands for all of an array's."""
    is_frame, width = isinstance(sample, Frame), len(sample.names) if isinstance(sample, Frame) else sample.shape[1]
    if isinstance(sample, Frame) and columns.names and len(columns.names) == columns.width:
        if sample.names == columns.names or are_names(sample.names) == are_names((*columns.names, *columns.ignored)):
            if label != next(iter(shapes)) or is_stored or not columns.ignored:
                return positions_of(columns.names, sample.names, label, columns.ignored)
        else:
            template = "only one of the samples has column names, so those of {sample} are matched by position"
            warn(Message("matched_by_position", template, sample=Argument(label)))
    if width == columns.width:
        return list(range(width)) if is_frame else None
    if width == columns.width + len(columns.ignored_places):
        return np.delete(np.arange(width), columns.ignored_places).tolist()
    first = next(iter(shapes))
    other = f"the reference has {columns.width} columns" if is_stored else f"{first} has shape {shapes[first]}"
    label = next(name for name in shapes if name != first) if label == first and not is_stored else label
    raise ValueError(f"the samples must have the same columns, but {other} and {label} has shape {shapes[label]}")


def _matrix(sample: Frame | Array, picks: list[int] | None, convert: Convert) -> Array:
    if isinstance(sample, Frame):
        return convert(sample.matrix(picks or []), sample.label)
    return sample if picks is None else sample[:, picks]


def _may_have_codes(arrays: list[Array], options: TableOptions) -> bool:
    if options.fit_rows is None:
        return shows_codes(arrays)
    return shows_codes(arrays[:1]) or shows_codes([arrays[0][options.fit_rows(len(arrays[0]))]])


def _has_gaps(array: Array) -> bool:
    return bool(np.isnan(to_host(array.min(axis=0))).any())


def _by_column(
    given: Given, picks: Mapping[str, list[int] | None], columns: Columns, roles: Sequence[Role]
) -> list[list[Cells]]:
    """For each compared column its cells in each sample, read as what the source or the stored encoding says."""
    table = []
    for label, sample in given.items():
        if isinstance(sample, Frame):
            table.append([sample.cells(position) for position in picks[label] or ()])
        elif is_on_device(sample):
            raise TypeError(f"{label} is on a CUDA device, where gaps and categories cannot be encoded; move it")
        else:
            matrix = as_float_array(_matrix(sample, picks[label], as_float_array), label)
            table.append([Cells("number", values) for values in matrix.T])
    by_column = []
    for index, column in enumerate(zip(*table, strict=True)):
        field, name = columns.fields[index] if columns.fields else None, columns.name(index)
        kind = field.kind if field else roles[index] if roles else "number"
        by_label = dict(zip(given, column, strict=True))
        if kind == "category":
            by_column.append(shared_levels(column, field.levels, field.merges) if field else shared_levels(column))
            _warn_of_levels(name, by_column[-1], field)
        elif kind == "vector":
            _require_vectors(name, by_label, field and field.size)
            by_column.append(list(column))
        else:
            by_column.append([_as_numbers(name, cells, label, given) for label, cells in by_label.items()])
    return by_column


def _as_numbers(name: Hashable, cells: Cells, label: str, given: Given) -> Cells:
    sample, first = given[label], next(iter(given))
    if cells.kind == "number" or not isinstance(sample, Frame):
        return cells
    values, unread = read_numbers(cells.native)
    if not unread.any():
        return Cells("number", values)
    _require_no_collections(name, cells, label)
    row = int(unread.argmax())
    fields = {"name": name, "sample": Argument(label), "row": row, "place": place_of_row(sample.native, row)}
    if cells.levels and features.are_numbers(features.level_counts([cells])):
        template = (
            "column {name!r} of {sample} holds numbers as text, with {stray} {place}; "
            "convert it to numbers, or to categories"
        )
        raise TypeError(Message("numbers_as_text", template, stray=quoted(str(cells.native.iloc[row])), **fields))
    template = "column {name!r} holds numbers in {source} and {held} in {sample}, first {place}; give it one type"
    source, held = Argument("reference" if first == label else first), "text" if cells.levels else f"{cells.kind}s"
    raise TypeError(Message("numbers_as_text", template, source=source, held=held, **fields))


def _require_vectors(name: Hashable, column: Mapping[str, Cells], size: int | None) -> None:
    for label, cells in column.items():
        _require_no_collections(name, cells, label)
        if cells.kind == "vector":
            size = size or cells.values.shape[1]
            if cells.values.shape[1] != size:
                sizes = f"{size} values, but in {label} they have {cells.values.shape[1]}"
                raise ValueError(f"the vectors of column {name!r} have {sizes}")
        elif not cells.is_empty:
            held = "text or categories" if cells.levels else f"{cells.kind}s"
            raise TypeError(f"column {name!r} is compared as a vector, but in {label} it holds {held}")


def _require_no_collections(name: Hashable, cells: Cells, label: str) -> None:
    if cells.kind == "collection":
        what = "only empty lists, or collections that are not vectors of numbers of one length"
        raise TypeError(f"column {name!r} of {label} holds {what}; drop it")


def _warn_of_levels(name: Hashable, column: list[Cells], field: encoding.Field | None) -> None:
    counts = features.level_counts(column)
    if not field and len(counts) > max(_MANY_LEVELS, 0.9 * counts.total()):
        template = "column {name!r} has hardly any value twice, so as categories it can show little drift"
        warn(Message("distinct_levels", template, name=name))
    if pair := features.lookalikes({*(field.levels if field else ()), *counts}):
        template = (
            "column {name!r} has levels that differ only by case, spaces or spelling, and count as different: {pair}"
        )
        warn(Message("lookalike_levels", template, name=name, pair=" and ".join(map(repr, pair))))


def _fitted(
    columns: Columns, roles: Sequence[Role], by_column: list[list[Cells]], options: TableOptions, seeks_codes: bool
) -> Columns:
    rows = None if options.fit_rows is None else options.fit_rows(len(by_column[0][0].values))
    fields, known_codes = [], dict(options.keep.codes)
    by_name = not known_codes.keys().isdisjoint(map(name_key, columns.names or ()))
    for index, (role, column) in enumerate(zip(roles, by_column, strict=True)):
        if role == "number" or role == "vector":
            gaps = options.lasting or any(cells.levels or np.isnan(cells.values).any() for cells in column)
            codes = known_codes.get(name_key(columns.name(index) if by_name else index), seeks_codes)
            fields.append(encoding.fit_numbers(role, column, rows, options.indicator and gaps, codes))
        else:
            fields.append(encoding.fit_categories(column, rows, options.lasting))
    if all(field == encoding.Field("number") for field in fields):
        return columns
    is_fitted = any(field.kind == "category" or field.fill or (seeks_codes and field.codes) for field in fields)
    fit_rows = rows.tolist() if rows is not None and is_fitted else ()
    return columns._replace(fields=tuple(fields), fit_rows=tuple(fit_rows))
