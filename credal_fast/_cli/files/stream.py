"""Loads a reference, and a stream whose columns line up with it, from a file or live from a pipe.

The first rows of a pipe fix its layout. A later line that does not fit is an error, once the rows above it are out.
"""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from credal_fast._cli.files import jsonl
from credal_fast._cli.files.columns import Reading
from credal_fast._cli.files.container import explained, read_table
from credal_fast._cli.files.delimited import DelimitedReader
from credal_fast._cli.files.missing import filled
from credal_fast._cli.files.records import arrivals
from credal_fast._cli.files.samples import REMEDIES, FileSample, LinedUp, Requests, assembled, line_up, load_samples
from credal_fast._cli.files.table import Dialect, Table, dense
from credal_fast._warnings import warn

LABEL = "standard input"

_NOT_LINES = re.compile(
    rb"[\x00-\x08\x0e-\x19\x1c-\x1f]|^(\xff\xfe|\xfe\xff|\xff\xff|BZh|\x28\xb5|\s*([<%]|(?i:@relation)|\[\s*([\[{]|$)))"
)
_SIGNATURE_BYTES = 16  # of a binary format, which may hold a line feed
_SPARSE_VALUES = 1 << 22


class MonitorInput(NamedTuple):
    reference: FileSample
    names: list[str]
    pieces: Iterator[Any]
    """The rows, in order, as they become available: matrices, or frames if some column is text."""


def load_stream(reference: str, stream: str, reading: Reading, requests: Requests) -> MonitorInput:
    if stream != "-" or "-" in (reference, *(where.file for where in requests.values())):
        source, target, names = load_samples(reference, stream, reading, requests)
        return MonitorInput(source, names, _whole(target.features))
    table = read_table(reference, reading.dialect)
    dialect = replace(reading.dialect, model=table)
    pipe = _live_input()
    if pipe is None:
        lined_up = line_up([table, read_table("-", dialect)], reading, [requests, {}])
        return MonitorInput(lined_up.samples[0], lined_up.features.names, _whole(lined_up.samples[1].features))
    pieces = _tables(pipe, dialect)
    first = next(pieces)
    # One row: with more, whether a column seems to count the rows would depend on how many had arrived.
    faults = {column: fault for column, fault in first.faults.items() if fault.row == 0}
    head = replace(first, data=[first.column(column, 1) for column in range(first.width)], faults=faults)
    lined_up = line_up([table, head], reading, [requests])
    return MonitorInput(
        lined_up.samples[0], lined_up.features.names, _rows(chain([first], pieces), lined_up, reading.missing)
    )


def _whole(features: Any) -> Iterator[Any]:
    if hasattr(features, "nnz"):
        step = max(1, _SPARSE_VALUES // features.shape[1])
        yield from (dense(features[start : start + step]) for start in range(0, features.shape[0], step))
    else:
        is_numeric = hasattr(features, "dtypes") and all(dtype.kind in "biuf" for dtype in features.dtypes)
        yield features.to_numpy() if is_numeric else features


def _live_input() -> io.BufferedReader | None:
    """Standard input, if it is lines of text that may still be growing. This waits for its first bytes."""
    stream = getattr(sys.stdin, "buffer", None)
    if not isinstance(stream, io.BufferedReader) or stream.seekable():
        return None
    start = stream.peek(512)[:512]
    # Only up to the first line's end: a stray byte further down is a bad line, however early it arrives.
    first_line = start[:_SIGNATURE_BYTES] + start[_SIGNATURE_BYTES:].partition(b"\n")[0]
    return None if _NOT_LINES.search(first_line) else stream


def _tables(pipe: io.BufferedReader, dialect: Dialect) -> Iterator[Table]:
    reader: jsonl.JsonReader | DelimitedReader | None = None
    with explained(LABEL):
        for lines, is_last in arrivals(pipe, LABEL, dialect):
            start = "\n".join(lines.texts[:10].to_pylist())
            if reader is None and (start.strip() or is_last):
                reader = (jsonl.JsonReader if jsonl.SIGNATURE.match(start) else DelimitedReader)(
                    LABEL, dialect, is_live=True
                )
            if reader and (table := reader.read(lines, is_last)) and (table.rows or table.broken):
                yield table


def _rows(tables: Iterator[Table], lined_up: LinedUp, policy: str) -> Iterator[Any]:
    features, numeric = lined_up.features, lined_up.features.numeric()
    for table in tables:
        assert table.lines is not None
        matrix, errors = table.take(numeric.positions[1]), [(line, f"{LABEL}: {why}") for line, why in table.broken]
        for column, name, kind in zip(features.positions[1], features.names, features.kinds, strict=True):
            if (fault := table.faults.get(column)) and (kind == "number" or fault.kind == "unusable"):
                errors.append((table.lines[fault.row], f"column {name!r} of {LABEL} is not numeric ({fault.what})"))
        missing = np.isnan(matrix)
        for row, column in np.argwhere(np.isinf(matrix) | (missing & (policy == "error")))[:1]:
            why = f"is missing; {REMEDIES}" if missing[row, column] else "is infinite"
            errors.append(
                (table.lines[row], f"on {table.place(row)} of {LABEL}, column {numeric.names[column]!r} {why}")
            )
        end, error = min(errors, key=lambda own: own[0], default=(np.inf, ""))
        keep = table.lines < end
        if missing[keep].any() and lined_up.medians is not None:
            warn(f"filling missing values in {LABEL} with the reference's medians, taken as fixed numbers")
            matrix = filled(matrix, lined_up.medians)
        elif missing[keep].any() and policy == "drop":
            warn(f"dropping rows of {LABEL} for missing values, so the result is about complete rows only")
            keep &= ~missing.any(axis=1)
        if keep.any():
            yield assembled(table, 1, features, matrix, keep, is_named=False)
        if error:
            raise ValueError(error)
