"""The door that every public computation goes through."""

from __future__ import annotations

from collections.abc import Mapping
from types import TracebackType
from typing import Any

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._arrays.samples import Columns, as_samples, not_finite
from credal_fast._backends.progress import Progress, open_meter
from credal_fast._backends.protocol import Job
from credal_fast._backends.select import select_backend

_MAX_THREADS = 1024


class Call:
    """Validates the samples and the four common arguments. As a context, it ends the progress display.

    `samples` maps argument names to values. `columns` is for samples that must line up with an earlier one.

    Attributes: `samples` (finite 2-D arrays, in the order given), `columns` and `job`.
    """

    def __init__(
        self,
        samples: Mapping[str, Any],
        backend: str,
        threads: int | None,
        precision: str | None,
        progress: Progress,
        columns: Columns | None = None,
    ) -> None:
        if threads is not None:
            threads = min(scalars.integer(threads, "threads", 1), _MAX_THREADS)
        if precision is not None:
            scalars.choice(precision, "precision", ("float32", "float64"))
        self._meter = open_meter(progress)
        self.samples, self.columns = as_samples(samples, columns)
        job = Job(select_backend(backend), FLOAT64, threads)
        for name, sample in zip(samples, self.samples, strict=True):
            row = job.backend.first_nonfinite_row(sample, job)
            if row >= 0:
                raise not_finite(sample, name, row, self.columns.names)
        if precision == "float32":
            self.samples = [_narrow(sample, name, job) for name, sample in zip(samples, self.samples, strict=True)]
        narrow = precision != "float64" and all(sample.dtype == FLOAT32 for sample in self.samples)
        report = self._meter.report if self._meter else None
        self.job = Job(job.backend, FLOAT32 if narrow else FLOAT64, threads, report)

    def __enter__(self) -> Call:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._meter is not None:
            self._meter.close(succeeded=kind is None)


def _narrow(sample: Array, name: str, job: Job) -> Array:
    with np.errstate(over="ignore"):
        narrow = sample.astype(FLOAT32, copy=False)
    row = -1 if narrow is sample else job.backend.first_nonfinite_row(narrow, job)
    if row >= 0:
        raise ValueError(f'{name} has a value in row {row} that is too large for precision="float32"')
    return narrow
