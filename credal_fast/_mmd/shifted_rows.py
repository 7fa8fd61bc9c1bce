"""The rows that a shift concerns most, by the witness function."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Terms
from credal_fast._call import Call
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._kernels.families import as_kernel
from credal_fast._kernels.holdout import column_spreads
from credal_fast._mmd import bracket
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._tables.samples import Columns

# As many as a picture can label, and enough rows to know a column's centre and spread for it.
_SHOWN_ROWS, _SHOWN_COLUMNS, _SCALING_ROWS = 25, 12, 5000


class _Table(NamedTuple):
    """The leading target rows in their most unusual columns, in source spreads from the source's mean."""

    deviations: Array
    columns: list[str]


@dataclass(frozen=True, eq=False)
class ShiftedRows:
    """The result of `shifted_rows`. Its arrays are NumPy's.

    Attributes
    ----------
    source_witness, target_witness : arrays
        The witness at each row of the two samples, leaving that row itself out: positive where the source is denser.
        The difference of their means is the unbiased MMD².
    target_rows : array
        The positions of the target rows where the target most outweighs the source, the most shifted first.
    source_rows : array
        The positions of the source rows that the target most lacks.
    kernel : Kernel
    """

    __module__ = "credal_fast"

    source_witness: Array = field(repr=False)
    target_witness: Array = field(repr=False)
    source_rows: Array
    target_rows: Array
    kernel: Kernel
    _table: _Table = field(repr=False)

    def plot(self, ax: Any = None) -> Any:
        """Draw the witness beside the most shifted target rows, and return the two Matplotlib axes.

        `ax` is a pair to draw on. Needs the `plot` extra.
        """
        from credal_fast._plots.witness import plot_witness

        rows = self.target_rows[:_SHOWN_ROWS]
        return plot_witness(ax, self.source_witness, self.target_witness, rows, *self._table)


def shifted_rows(
    source: Any,
    target: Any,
    *,
    kernel: Kernel | None = None,
    count: int = 10,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> ShiftedRows:
    """The `count` rows of each sample at which the witness is most extreme, and a picture of them.

    These lie where mass has moved to or from, which is not the same as being outliers. Some rows come first even
    when nothing has shifted, so test for a shift before reading anything into them.

    Parameters
    ----------
    kernel : Kernel, optional
        A bounded kernel, by default `Gaussian()`. An automatic bandwidth is the median distance of the pooled rows.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.shifted_rows([0, 1, 2, 3], [0, 9, 2, 9.1], kernel=cf.Gaussian(1.0), count=2).target_rows.tolist()
    [3, 1]
    """
    kernel, count = as_kernel(kernel), scalars.integer(count, "count", 1)
    if not kernel.bounded:
        raise ValueError(f"kernel must have values in [0, 1], and {kernel!r} is unbounded; `witness` takes any kernel")
    with Call(
        {"source": source, "target": target}, backend, threads, precision, progress, storage=Storage.DISK
    ) as call:
        x, y = call.samples
        bracket.require_rows({"source": len(x), "target": len(y)}, "unbiased", "hoeffding")
        kernel = fit_kernel(kernel, [x, y], call.columns, call.job._replace(report=None))
        terms = describe(kernel, call.columns)
        x_job, y_job = call.job.split(len(x), len(y))
        at_source, at_target = _own_less_other(terms, x, y, x_job), -_own_less_other(terms, y, x, y_job)
        warn_if_terms_degenerate(float(max(abs(at_source).max(), abs(at_target).max())), terms, x, y, call.job)
        source_rows, target_rows = (np.argsort(values, kind="stable")[:count] for values in (-at_source, at_target))
        table = _table(terms, x, y[target_rows[:_SHOWN_ROWS]], call.columns)
        return ShiftedRows(at_source, at_target, source_rows, target_rows, kernel, table)


def _own_less_other(terms: Terms, own: Array, other: Array, job: Job) -> Array:
    own_job, other_job = job.split(len(own), len(other))
    own_sums = to_host(job.backend.product(terms, own, None, np.ones((len(own), 1)), own_job))[:, 0]
    other_sums = to_host(job.backend.product(terms, own, other, np.ones((len(other), 1)), other_job))[:, 0]
    return np.asarray((own_sums - 1) / (len(own) - 1) - other_sums / len(other))  # k(x, x) = 1


def _table(terms: Terms, x: Array, rows: Array, columns: Columns) -> _Table:
    seen = np.array(sorted({index for term in terms for index in term.columns or range(columns.width)}))
    x = x[:: max(1, len(x) // _SCALING_ROWS)].astype(FLOAT64)
    deviations = (to_host(rows) - to_host(x.mean(axis=0))) / column_spreads(x)
    shown = seen[np.argsort(-np.abs(deviations[:, seen]).mean(axis=0), kind="stable")[:_SHOWN_COLUMNS]]
    return _Table(deviations[:, shown], [str(columns.names[index] if columns.names else index) for index in shown])
