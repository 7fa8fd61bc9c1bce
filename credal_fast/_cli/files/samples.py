"""Loads a source and a target file as two finite matrices whose columns line up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._chunked.lazy import LazyRows
from credal_fast._chunked.storage import is_large
from credal_fast._cli.files.columns import Features, match_features
from credal_fast._cli.files.container import read_table
from credal_fast._cli.files.missing import Gaps, fill_with_medians, find_gaps
from credal_fast._cli.files.picks import spelled
from credal_fast._cli.files.table import Dialect, Table
from credal_fast._cli.files.vectors import Vector, VectorSource, read_vector
from credal_fast._messages import counted
from credal_fast._warnings import warn

MISSING_POLICIES = ("error", "drop", "median")

_PROBE_ROWS = 1000


@dataclass(frozen=True)
class Reading:
    """How the user wants the files read."""

    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    missing: str = "error"
    dialect: Dialect = field(default_factory=Dialect)


class Sample(NamedTuple):
    label: str
    features: Array
    vectors: dict[str, Array]
    """Losses and the like, for the rows of `features`."""
    rows_read: int
    """Before any row with a missing value was dropped."""


class Samples(NamedTuple):
    source: Sample
    target: Sample
    names: list[str]
    """Of the feature columns."""


def load_samples(
    source: str,
    target: str,
    reading: Reading,
    source_vectors: Mapping[str, VectorSource] | None = None,
    target_vectors: Mapping[str, VectorSource] | None = None,
) -> Samples:
    requests = [source_vectors or {}, target_vectors or {}]
    if [source, target, *(where.file for own in requests for where in own.values())].count("-") > 1:
        raise ValueError("only one file can come from standard input")
    tables = [read_table(label, reading.dialect) for label in (source, target)]
    vectors = [
        {name: read_vector(where, table, reading.dialect) for name, where in own.items()}
        for table, own in zip(tables, requests, strict=True)
    ]
    reserved = [{column for vector in own.values() for column in vector.reserved} for own in vectors]
    features = match_features(tables, reading.columns, reading.drop, reserved)
    matrices = [tables[0].take(features.source), tables[1].take(features.target)]
    gaps = [find_gaps(matrix, table, features.names) for matrix, table in zip(matrices, tables, strict=True)]
    _warn_of_copies(matrices[0], vectors[0], requests[0], tables[0], features)
    if any(len(own.rows) for own in gaps):
        _require_remedy(tables, gaps, features, reading.missing)
        if reading.missing == "median":
            matrices = fill_with_medians(matrices, gaps)
            counts = [f"{own.by_column.sum():,} in {table.label}" for own, table in zip(gaps, tables, strict=True)]
            warn(f"filled missing values ({' and '.join(counts)}) with the source's medians, taken as fixed numbers")
    first, second = (
        _complete_rows(*parts, reading.missing) for parts in zip(tables, matrices, gaps, vectors, requests, strict=True)
    )
    return Samples(first, second, features.names)


def _require_remedy(tables: Sequence[Table], gaps: Sequence[Gaps], features: Features, policy: str) -> None:
    counts = "; ".join(
        f"in {table.label} ({counted(table.rows, 'row')}), column {own.describe(features.names)}"
        for table, own in zip(tables, gaps, strict=True)
        if len(own.rows)
    )
    if policy == "error":
        table, own = next((table, own) for table, own in zip(tables, gaps, strict=True) if len(own.rows))
        raise ValueError(
            f"missing values: {counts}. The first is on {table.place(own.rows[0])} of {table.label}; "
            "pass --missing drop or --missing median, or --drop those columns"
        )
    if policy == "drop" and any(
        len(own.rows) > max(0, table.rows - 2) for table, own in zip(tables, gaps, strict=True)
    ):
        raise ValueError(
            f"--missing drop leaves fewer than 2 rows: {counts}; --drop the emptiest columns, or pass --missing median"
        )
    empty = [features.source[i] for i in np.flatnonzero(gaps[0].by_column == tables[0].rows)]
    if empty:
        raise ValueError(
            f"{tables[0].label} has columns with no value to take a median of; pass {spelled(tables[0], empty)}"
        )
    empty = [features.source[i] for i in np.flatnonzero(gaps[1].by_column == tables[1].rows)]
    if empty:
        warn(f"{tables[1].label} has columns with no value at all; consider {spelled(tables[0], empty)}")


def _complete_rows(
    table: Table,
    matrix: Array,
    gaps: Gaps,
    vectors: Mapping[str, Vector],
    requests: Mapping[str, VectorSource],
    policy: str,
) -> Sample:
    if not vectors and not len(gaps.rows):
        return Sample(table.label, matrix, {}, table.rows)
    keep = np.ones(table.rows, bool)
    keep[gaps.rows] = policy != "drop"
    for name, vector in vectors.items():
        flag, values = requests[name].flag, np.atleast_2d(vector.values)
        infinite, lacking = np.isinf(values).any(axis=0), np.isnan(values).any(axis=0)
        if infinite.any():
            raise ValueError(
                f"{flag}: {vector.table.label} is infinite on {vector.table.place(int(infinite.argmax()))}"
            )
        if lacking.any() and not requests[name].allow_missing:
            if policy != "drop":  # a made-up loss would go straight into the bound
                raise ValueError(
                    f"{flag}: {vector.table.label} lacks {counted(int(lacking.sum()), 'value')}, the first on "
                    f"{vector.table.place(int(lacking.argmax()))}; these are never filled in, but --missing drop "
                    "leaves their rows out"
                )
            keep &= ~lacking
    if keep.all():
        return Sample(table.label, matrix, {name: vector.values for name, vector in vectors.items()}, table.rows)
    if not keep.any():
        raise ValueError(f"--missing drop leaves no row of {table.label}")
    warn(
        f"{table.label}: dropped {table.rows - keep.sum():,} of {counted(table.rows, 'row')} for missing values, "
        "so the result is about complete rows only"
    )
    kept = {name: vector.values[..., keep] for name, vector in vectors.items()}
    if isinstance(matrix, LazyRows) or is_large(matrix):
        return Sample(table.label, cast(Array, LazyRows.over(matrix).without(np.flatnonzero(~keep))), kept, table.rows)
    return Sample(table.label, matrix[keep], kept, table.rows)


def _warn_of_copies(
    matrix: Array, vectors: Mapping[str, Vector], requests: Mapping[str, VectorSource], table: Table, features: Features
) -> None:
    """A feature that is the loss under another name."""
    for name, vector in vectors.items():
        head = vector.values[..., :_PROBE_ROWS]
        if head.ndim == 1 and (head != head[0]).any():
            copies = [features.source[i] for i in np.flatnonzero((matrix[:_PROBE_ROWS] == head[:, None]).all(axis=0))]
            if copies:
                warn(f"a feature of {table.label} equals {requests[name].flag}; pass {spelled(table, copies)}")
