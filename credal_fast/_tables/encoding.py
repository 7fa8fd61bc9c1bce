"""Categories, vectors and gaps as columns of numbers.

A category becomes a vector of length 1. Each of the commonest levels has an axis of its own. Every other level, seen or
not, points in a direction that its hash picks among a few shared axes. So any two levels lie about √2 apart, a new one
needs no new axis, and 100,000 levels take no more room than 50.

A number that may be missing becomes two: the number or the median, and a flag of two spreads' height. One divisor
therefore scales both. The same flag marks a column's `codes`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._arrays.memory import require_memory
from credal_fast._arrays.spans import spans
from credal_fast._tables.codes import Codes, find_codes
from credal_fast._tables.features import level_counts
from credal_fast._tables.frames import Cells
from credal_fast._tables.levels import Level, category_key
from credal_fast._tables.scaling import Measure, column_spreads

_LISTED_LEVELS, _SHARED_AXES = 40, 8
_ROWS_AT_ONCE = 8192
_FLAG_SPREADS = 2.0  # as far as standardizing puts the two values of a balanced flag apart


class Field(NamedTuple):
    """How one of the user's columns is encoded."""

    kind: Literal["number", "vector", "category"]
    size: int = 1
    """The axes of its values: a vector's length, or the levels and any shared axes."""
    levels: tuple[Level, ...] = ()
    fill: tuple[float, ...] = ()
    """For gaps, if they are allowed. A flag then follows the values."""
    height: float = 0.0
    merges: bool = False
    """Whether a category's spellings are one level. In what version 0.1 stored, each is a level."""
    codes: Codes | None = None

    @property
    def width(self) -> int:
        return self.size + bool(self.fill or self.codes)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Field:
        levels, fill = tuple(data["levels"]), tuple(map(float, data["fill"]))
        merges, codes = bool(data.get("merges")), Codes.from_stored(data["codes"]) if data.get("codes") else None
        field = cls(data["kind"], int(data["size"]), levels, fill, float(data["height"]), merges, codes)
        sizes = (len(levels), len(levels) + _SHARED_AXES) if field.kind == "category" else (len(fill) or field.size,)
        if field.kind not in ("number", "vector", "category") or field.size not in sizes:
            raise ValueError("a column's encoding is inconsistent")
        return field


def fit_categories(column: list[Cells], rows: Array | None, lasting: bool) -> Field:
    """On `rows` of the first sample, or on all of all samples. If `lasting`, later samples may bring other levels."""
    counts = level_counts(column) if rows is None else level_counts(column[:1], rows)
    commonest = sorted(counts, key=lambda level: (-counts[level], level or ""))[:_LISTED_LEVELS]
    has_others = lasting or len(level_counts(column)) > len(commonest)
    return Field("category", len(commonest) + _SHARED_AXES * has_others, tuple(commonest), merges=True)


def fit_numbers(
    kind: Literal["number", "vector"], column: list[Cells], rows: Array | None, gaps: bool, codes: Codes | bool = False
) -> Field:
    """With `codes=True` any are looked for."""
    size = max((cells.values.shape[1] for cells in column if cells.kind == "vector"), default=1)
    field = Field(kind, size, codes=codes if kind == "number" and isinstance(codes, Codes) else None)
    if not gaps and codes is not True:
        return field
    values = np.concatenate([_values(cells, size) for cells in (column if rows is None else column[:1])])
    found = find_codes(values, rows) if codes is True and kind == "number" else ()
    if not (gaps or found):
        return field
    values = values if rows is None else values[rows]
    whole = values[np.isfinite(values).all(axis=1)].astype(FLOAT64)
    whole = whole if len(whole) else np.zeros((1, size))
    if found:
        field = field._replace(codes=Codes(found).fitted(whole[:, 0]))
    if field.codes:
        whole[field.codes.ranks(whole[:, 0]) > 0] = field.codes.middle
    middle = np.partition(whole, len(whole) // 2, axis=0)[len(whole) // 2]
    measure = partial(column_spreads, every_row=True)
    spread = float(measure(whole)[0]) if kind == "number" else _vector_spread(whole, measure)
    return field._replace(fill=tuple(middle.tolist()), height=_FLAG_SPREADS * spread) if gaps else field


def _vector_spread(values: Array, measure: Measure) -> float:
    """The root of the summed variances, so that a whole vector counts as one column; 1 if it is constant."""
    return float(np.hypot.reduce(measure(values, constant=0.0, least_share=0.0))) or 1.0


def field_spreads(x: Array, fields: Sequence[Field], measure: Measure) -> Array:
    """One divisor for each field of the encoded rows x."""
    robust, plain = measure(x), measure(x, constant=0.0, least_share=0.0, wild=False)
    spreads, start = [], 0
    for field in fields:
        axes = slice(start, start + field.size)
        if field.kind == "category":  # the floor keeps a rare level from being blown up
            spreads.append(max(float(np.linalg.norm(plain[axes])), 0.5))
        else:
            spreads.append(float(robust[start]) if field.kind == "number" else _vector_spread(x[:, axes], measure))
        start += field.width
    return np.array(spreads, FLOAT64)


def encode(fields: Sequence[Field], columns: Sequence[Cells], rows: int, dtype: np.dtype, label: str) -> Array:
    width = sum(field.width for field in fields)
    require_memory(rows * width * dtype.itemsize, f"{label} as {width:,} columns of numbers", "pass fewer rows")
    matrix, start = np.zeros((rows, width), dtype), 0
    for field, cells in zip(fields, columns, strict=True):
        block = matrix[:, start : start + field.size]
        if field.kind == "category":
            _write_levels(field, cells, block)
        else:
            with np.errstate(over="ignore"):  # the check for infinities names the row
                block[...] = _values(cells, field.size)
            if field.fill and (gaps := np.isnan(block)).any():
                np.copyto(block, np.array(field.fill, dtype), where=gaps)
                matrix[:, start + field.size] = field.height * gaps.any(axis=1)
            if field.codes:
                ranks = field.codes.ranks(_values(cells, 1)[:, 0])
                block[ranks > 0] = field.codes.middle
                matrix[:, start + 1] -= field.codes.step * ranks
        start += field.width
    return matrix


def _values(cells: Cells, size: int) -> Array:
    """As (rows, size). A column of another kind is one that is empty."""
    if cells.levels or (cells.values.ndim == 1 and size > 1):
        return np.full((len(cells.values), size), np.nan)
    return cells.values.reshape(len(cells.values), -1)


def _write_levels(field: Field, cells: Cells, block: Array) -> None:
    places = {level: place for place, level in enumerate(field.levels)}
    axes = np.array([places.get(level, -1) for level in cells.levels])
    unlisted, directions = np.flatnonzero(axes < 0), np.zeros((len(axes), field.size - len(places)), block.dtype)
    for span in spans(len(unlisted) if directions.size else 0, _ROWS_AT_ONCE):
        levels = [cells.levels[index] for index in unlisted[span]]
        directions[unlisted[span]] = _directions([*map(category_key, levels)] if field.merges else levels)
    for span in spans(len(block), _ROWS_AT_ONCE):
        codes, part = cells.values[span], block[span]
        listed = np.flatnonzero(axes[codes] >= 0)
        part[listed, axes[codes[listed]]] = 1
        part[:, len(places) :] = directions[codes]


def _directions(levels: list[Level]) -> Array:
    """Stored objects depend on these, so they must never change."""
    texts = ((level or "").encode(errors="surrogatepass") for level in levels)
    digests = b"".join(hashlib.blake2b(text, digest_size=2 * _SHARED_AXES).digest() for text in texts)
    points = np.frombuffer(digests, "<i2").reshape(-1, _SHARED_AXES) + 0.5
    return np.asarray(points / np.sqrt(np.square(points).sum(axis=1, keepdims=True)))
