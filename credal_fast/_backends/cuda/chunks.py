"""Samples in chunks of rows, so that the device memory of a call does not grow with them.

Chunks depend on the shapes alone, never on the free memory, so results repeat bit for bit.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from credal_fast._arrays.convert import Array
from credal_fast._arrays.spans import reports, span_pairs
from credal_fast._arrays.spans import spans as spans
from credal_fast._backends.cuda.device import Device
from credal_fast._backends.protocol import Job

# The engine packs a chunk into at most about three times its size, and works on two chunks at a time.
CHUNK_BYTES = 1 << 28
_TILE_ROWS = 128


class ChunkPair(NamedTuple):
    """Two chunks on the device. `y` is None where a symmetric matrix pairs a chunk with itself."""

    rows: slice
    columns: slice
    x: Array
    y: Array | None
    job: Job


def chunk_rows(row_bytes: int) -> int:
    rows = max(1, CHUNK_BYTES // row_bytes)
    return rows if rows < _TILE_ROWS else rows - rows % _TILE_ROWS


def row_bytes(sample: Array, extra_values: int = 0) -> int:
    return int(sample.shape[1] * sample.itemsize + 8 * extra_values)


def steps(job: Job, shares: list[float]) -> Iterator[Job]:
    """As `Job.split`, in linear time."""
    return (job._replace(report=report) for report in reports(job.report, shares))


def pairs(device: Device, x: Array, y: Array | None, size: int, job: Job) -> Iterator[ChunkPair]:
    """Every pair of chunks, row by row. Without y, those on and above the diagonal of x against itself."""
    other = x if y is None else y
    places = span_pairs(spans(len(x), size), None if y is None else spans(len(y), size))
    shares = [(rows.stop - rows.start) * (columns.stop - columns.start) for rows, columns in places]
    held, chunk = None, x
    for step, (rows, columns) in zip(steps(job, shares), places, strict=True):
        if rows != held:
            held, chunk = rows, device.put(x[rows])
        yield ChunkPair(
            rows, columns, chunk, None if y is None and rows == columns else device.put(other[columns]), step
        )
