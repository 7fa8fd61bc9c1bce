"""Loads a source and a target file as two samples whose columns line up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array
from credal_fast._chunked.lazy import LazyRows
from credal_fast._cli.files.cells import text_of
from credal_fast._cli.files.columns import Features, Reading, match_features
from credal_fast._cli.files.container import read_table
from credal_fast._cli.files.missing import Gaps, filled, find_gaps, is_unread, medians_of
from credal_fast._cli.files.picks import spelled
from credal_fast._cli.files.table import Problems, Table, dense, report_broken
from credal_fast._cli.files.vectors import Vector, VectorSource, read_vector
from credal_fast._messages import counted
from credal_fast._warnings import warn

REMEDIES = "pass --missing drop, --missing median or --missing indicator"

_PROBE_ROWS = 1000
_PROBE_VALUES = 1 << 22

Requests = Mapping[str, VectorSource]


class FileSample(NamedTuple):
    label: str
    features: Any
    """A pandas frame, or a matrix if the file has only numbers and no names, or is too large to copy."""
    vectors: dict[str, Array]
    """Losses and the like, for the rows of `features`."""
    rows_read: int
    """Before any row with a missing value was dropped."""

    @property
    def rows(self) -> int:
        return int(self.features.shape[0])


class Samples(NamedTuple):
    source: FileSample
    target: FileSample
    names: list[str]
    """Of the feature columns."""


class LinedUp(NamedTuple):
    samples: list[FileSample]
    features: Features
    medians: Array | None
    """Of the source's numeric features, with --missing median."""


def load_samples(
    source: str,
    target: str,
    reading: Reading,
    source_vectors: Requests | None = None,
    target_vectors: Requests | None = None,
) -> Samples:
    requests = [source_vectors or {}, target_vectors or {}]
    if [source, target, *(where.file for own in requests for where in own.values())].count("-") > 1:
        raise ValueError("only one file can come from standard input")
    tables: list[Table] = []
    problems = Problems()
    for label in (source, target):
        with problems.gathered():
            tables.append(read_table(label, replace(reading.dialect, model=tables[0] if tables else None)))
    if problems and tables:
        report_broken(tables[0], problems)
    problems.require_none()
    (first, second), features, _ = line_up(tables, reading, requests)
    return Samples(first, second, features.names)


def line_up(tables: Sequence[Table], reading: Reading, requests: Sequence[Requests]) -> LinedUp:
    """A sample for each of `requests`. With only one, the second table is the first row of a pipe."""
    problems, policy = Problems(), reading.missing
    vectors: list[dict[str, Vector]] = [{}, {}]
    reserved: list[set[int]] = [set(), set()]
    for side, wanted in enumerate(requests):
        report_broken(tables[side], problems)
        for name, where in wanted.items():
            with problems.gathered():
                if vector := read_vector(where, tables[side], reading.dialect):
                    vectors[side][name] = vector
                    reserved[side].update(vector.reserved)
    features = match_features(tables, reading, reserved, problems)
    numeric, tables = features.numeric(), tables[: len(requests)]
    matrices = [table.take(columns) for table, columns in zip(tables, numeric.positions, strict=False)]
    gaps = [find_gaps(matrix, table, numeric.names, problems) for matrix, table in zip(matrices, tables, strict=True)]
    _check_gaps(tables, gaps, numeric, policy, problems)
    keeps = [_complete_rows(*parts, policy, problems) for parts in zip(tables, gaps, vectors, requests, strict=False)]
    problems.require_none()
    _warn_of_copies(matrices[0], vectors[0], requests[0], tables[0], numeric)

    medians = None
    if policy == "median":
        lacking = sum(own.by_column for own in gaps) + (len(tables) == 1)  # a pipe may yet lack any
        medians = medians_of(matrices[0], np.flatnonzero(lacking))
        matrices = [
            filled(matrix, medians) if len(own.rows) else matrix for matrix, own in zip(matrices, gaps, strict=True)
        ]
        if any(len(own.rows) for own in gaps):
            counts = [f"{own.by_column.sum():,} in {table.label}" for own, table in zip(gaps, tables, strict=True)]
            warn(f"filled missing values ({' and '.join(counts)}) with the source's medians, taken as fixed numbers")
    samples = []
    for side, (table, matrix, keep) in enumerate(zip(tables, matrices, keeps, strict=True)):
        values = {name: vector.values for name, vector in vectors[side].items()}
        if keep is not None:
            warn(
                f"{table.label}: dropped {table.rows - keep.sum():,} of {counted(table.rows, 'row')} for missing "
                "values, so the result is about complete rows only"
            )
            values = {name: own[..., keep] for name, own in values.items()}
        is_named = not all(map(str.isdecimal, features.names))
        samples.append(
            FileSample(table.label, assembled(table, side, features, matrix, keep, is_named), values, table.rows)
        )
    return LinedUp(samples, features, medians)


def assembled(table: Table, side: int, features: Features, matrix: Any, keep: Array | None, is_named: bool) -> Any:
    """The `keep` rows of the numeric features, which are in `matrix`, and of the others."""
    if keep is not None:
        matrix = LazyRows.over(matrix).without(np.flatnonzero(~keep)) if is_unread(matrix) else matrix[keep]
    numeric = features.numeric().names
    if len(numeric) == len(features.names) and (not is_named or table.is_sparse or is_unread(matrix)):
        return matrix
    values = dense(matrix)
    frame = pd.DataFrame(values.astype(values.dtype.newbyteorder("="), copy=False), columns=numeric, copy=False)
    texts = {}
    for column, name, kind in zip(features.positions[side], features.names, features.kinds, strict=True):
        if kind != "number":
            cells = text_of(table, column) if keep is None else text_of(table, column).filter(keep)
            texts[name] = (cells if kind == "category" else cells.dictionary_decode()).to_pandas()
    return pd.concat([frame, pd.DataFrame(texts)], axis=1)[features.names] if texts else frame


def _check_gaps(
    tables: Sequence[Table], gaps: Sequence[Gaps], numeric: Features, policy: str, problems: Problems
) -> None:
    holed = [(table, own) for table, own in zip(tables, gaps, strict=True) if len(own.rows)]
    if not holed or policy == "indicator":
        return
    counts = "; ".join(
        f"in {table.label} ({counted(table.rows, 'row')}), column {own.describe(numeric.names)}" for table, own in holed
    )
    empty = [
        [numeric.positions[0][i] for i in np.flatnonzero(own.by_column == table.rows)]
        for table, own in zip(tables, gaps, strict=True)
    ]
    if policy == "error":
        table, own = holed[0]
        first = f"The first is on {table.place(own.rows[0])} of {table.label}"
        problems.append(f"missing values: {counts}. {first}; {REMEDIES}, or leave those columns out")
    elif policy == "drop" and any(len(own.rows) > max(0, table.rows - 2) for table, own in holed):
        problems.append(
            f"--missing drop leaves fewer than 2 rows: {counts}; --drop the emptiest columns, or pass --missing median"
        )
    elif empty[0]:
        problems.append(
            f"{tables[0].label} has columns with no value to take a median of; pass {spelled(tables[0], empty[0])}"
        )
    elif empty[-1]:
        warn(f"{tables[-1].label} has columns with no value at all; consider {spelled(tables[0], empty[-1])}")


def _complete_rows(
    table: Table, gaps: Gaps, vectors: Mapping[str, Vector], requests: Requests, policy: str, problems: Problems
) -> Array | None:
    """Which rows to keep, or None for all."""
    if not vectors and not len(gaps.rows):
        return None
    keep = np.ones(table.rows, bool)
    keep[gaps.rows] = policy != "drop"
    for name, vector in vectors.items():
        flag, values, own = requests[name].flag, np.atleast_2d(vector.values), vector.table
        if values.dtype.kind == "f" and (infinite := np.isinf(values).any(axis=0)).any():
            problems.append(f"{flag}: {own.label} is infinite on {own.place(int(infinite.argmax()))}")
        lacking = pd.isna(values).any(axis=0) & (not requests[name].allow_missing)
        if lacking.any() and policy != "drop":  # a made-up loss would go straight into the bound
            problems.append(
                f"{flag}: {own.label} lacks {counted(int(lacking.sum()), 'value')}, the first on "
                f"{own.place(int(lacking.argmax()))}; these are never filled in, but --missing drop leaves the rows out"
            )
        keep &= ~lacking
    if policy == "drop" and not keep.any() and len(gaps.rows) < table.rows:
        problems.append(f"--missing drop leaves no row of {table.label}")
    return None if keep.all() else keep


def _warn_of_copies(
    matrix: Array, vectors: Mapping[str, Vector], requests: Requests, table: Table, numeric: Features
) -> None:
    """A feature that is the loss under another name."""
    rows = min(_PROBE_ROWS, _PROBE_VALUES // max(1, matrix.shape[1]))
    for name, vector in vectors.items():
        head = vector.values[..., :rows]
        if head.ndim == 1 and head.dtype != object and (head != head[0]).any():
            equal = np.flatnonzero((dense(matrix[:rows]) == head[:, None]).all(axis=0))
            if copies := [numeric.positions[0][i] for i in equal]:
                warn(f"a feature of {table.label} equals {requests[name].flag}; pass {spelled(table, copies)}")
