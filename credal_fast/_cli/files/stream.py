"""Loads a reference, and a stream whose columns line up with it, from a file or live from a pipe."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._cli.files import samples
from credal_fast._cli.files.columns import Features, match_features
from credal_fast._cli.files.container import read_table, split_member
from credal_fast._cli.files.live import LiveTable, live_input
from credal_fast._cli.files.missing import fill_with_medians, find_gaps
from credal_fast._cli.files.samples import Reading, Sample, load_samples
from credal_fast._cli.files.vectors import VectorSource, read_vector
from credal_fast._warnings import warn


class Stream(NamedTuple):
    reference: Sample
    names: list[str]
    pieces: Iterator[Array]
    """Finite rows, in order, as they become available."""


def load_stream(reference: str, stream: str, reading: Reading, requests: Mapping[str, VectorSource]) -> Stream:
    is_free = "-" not in (reference, *(where.file for where in requests.values()))
    if is_free and stream == "-" and not os.path.exists(split_member(os.path.expanduser(reference))[0]):
        read_table(reference)  # says so now, and not when the first row arrives
    pipe = live_input() if is_free and stream == "-" else None
    if pipe is None:
        whole = load_samples(reference, stream, reading, requests)
        return Stream(whole.source, whole.names, iter([whole.target.features]))

    table = read_table(reference, reading.dialect)
    vectors = {name: read_vector(where, table, reading.dialect) for name, where in requests.items()}
    live = LiveTable(pipe, reading.dialect, table)
    reserved = {column for vector in vectors.values() for column in vector.reserved}
    features = match_features([table, live.head], reading.columns, reading.drop, [reserved, ()])
    matrix = table.take(features.source)
    gaps = find_gaps(matrix, table, features.names)
    samples._warn_of_copies(matrix, vectors, requests, table, features)
    if len(gaps.rows):
        samples._require_remedy([table, table], [gaps, find_gaps(matrix[:0], table, ())], features, reading.missing)
    medians = np.nanmedian(matrix.astype(np.float64), axis=0) if reading.missing == "median" else None
    if medians is not None and len(gaps.rows):
        (matrix,) = fill_with_medians([matrix], [gaps])
        warn(f"filled missing values in {table.label} with its medians, taken as fixed numbers")
    sample = samples._complete_rows(table, matrix, gaps, vectors, requests, reading.missing)
    return Stream(sample, features.names, _finite_rows(live, features, reading.missing, medians))


def _finite_rows(live: LiveTable, features: Features, policy: str, medians: Array | None) -> Iterator[Array]:
    for table in live.rows(features.target):
        rows = np.asarray(table.data)
        missing = np.isnan(rows)
        refused = ~np.isfinite(rows) if policy == "error" else np.isinf(rows)
        end = int(refused.any(axis=1).argmax()) if refused.any() else len(rows)
        good = rows[:end]
        if missing[:end].any() and medians is not None:
            warn(f"filling missing values in {table.label} with the reference's medians, taken as fixed numbers")
            good = np.where(missing[:end], medians, good)
        elif missing[:end].any():
            warn(f"dropping rows of {table.label} for missing values, so the result is about complete rows only")
            good = good[~missing[:end].any(axis=1)]
        if len(good):
            yield good
        if end < len(rows):
            column = int(refused[end].argmax())
            fault = "is missing; pass --missing drop or --missing median" if missing[end, column] else "is infinite"
            raise ValueError(f"on {table.place(end)} of {table.label}, column {features.names[column]!r} {fault}")
