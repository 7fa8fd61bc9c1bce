"""The rows that a shift concerns most, by the witness function or by the distance to the nearest source row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array, empty_beside, to_host
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.spans import reports, spans
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Terms
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_kernel
from credal_fast._messages import listing, printable
from credal_fast._mmd import bracket
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._mmd.mmd import open_call, pooled_kernel
from credal_fast._results import Result
from credal_fast._tables.samples import Columns
from credal_fast._tables.scaling import column_spreads

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# As many as a picture can label, and enough rows to know a column's centre and spread for it.
_SHOWN_ROWS, _SHOWN_COLUMNS, _SCALING_ROWS = 25, 12, 5000
_NEIGHBOUR_ROWS, _BLOCK_ROWS = 16_384, 256


class _Table(NamedTuple):
    """The leading target rows in their most unusual columns, in source spreads from the source's mean."""

    deviations: Array
    columns: list[str]


@dataclass(frozen=True, eq=False)
class ShiftedRows(Result):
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
    ranked_by : "witness" or "distance"
        How `target_rows` were picked.
    """

    __module__ = "credal_fast"
    _OMITTED = ("source_witness", "target_witness")

    source_witness: Array = field(repr=False)
    target_witness: Array = field(repr=False)
    source_rows: Array
    target_rows: Array
    kernel: Kernel
    _table: _Table = field(repr=False)
    ranked_by: str = "witness"

    def plot(self, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
        """Draw the witness beside the most shifted target rows, and return the two Matplotlib axes.

        Parameters
        ----------
        ax : pair of Matplotlib axes, optional
            By default those of a new figure.
        """
        from credal_fast._plots.shift import plot_witness

        rows = self.target_rows[:_SHOWN_ROWS]
        axes: Sequence[Axes] = plot_witness(ax, self.source_witness, self.target_witness, rows, *self._table)
        return axes

    def __str__(self) -> str:
        target, source = (listing(map(str, rows.tolist())) for rows in (self.target_rows, self.source_rows))
        return (
            f"The most shifted target rows, by {self.ranked_by}: {target}.\n"
            f"The source rows that the target most lacks: {source}.\n"
            f"The columns that changed most: {listing(map(printable, self._table.columns[:5]))}.\n"
            "Some come first even when nothing has shifted, so test for a shift too."
        )


def shifted_rows(
    source: Sample,
    target: Sample,
    *,
    kernel: Kernel | None = None,
    count: int = 10,
    standardize: bool | None = None,
    missing: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> ShiftedRows:
    """The `count` rows of each sample that a shift concerns most, and a picture of them.

    The witness finds where mass has moved to or from. A few foreign rows barely move it, so target rows are ranked by
    their distance from the nearest source row instead, if that sets them further apart from the source's own rows.
    Some rows come first even when nothing has shifted, so test for a shift before reading anything into them.

    Parameters
    ----------
    source : sample
        The features of rows on which the model was validated.
    target : sample
        The features of the new rows.
    kernel : Kernel, optional
        A bounded kernel, by default `Gaussian()`. An automatic bandwidth is the median distance of the pooled rows.
        With a given bandwidth, rows are always ranked by the witness.
    count : int
        How many rows of each sample to return.
    standardize, missing
        See `credal_fast`.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.shifted_rows([0, 1, 2, 3], [0, 9, 2, 9.1], kernel=cf.Gaussian(1.0), count=2).target_rows.tolist()
    [3, 1]
    """
    kernel, count = as_kernel(kernel), scalars.integer(count, "count", 1)
    if not kernel.bounded:
        raise ValueError(f"kernel must have values in [0, 1], and {kernel!r} is unbounded; `witness` takes any kernel")
    samples, common = {"source": source, "target": target}, (backend, threads, precision, progress)
    with open_call(samples, kernel, standardize, missing, *common, storage=Storage.DISK) as call:
        x, y = call.samples
        bracket.require_rows({"source": len(x), "target": len(y)}, "unbiased", "hoeffding")
        is_automatic, kernel = not kernel.resolved, pooled_kernel(kernel, standardize, call)
        terms = describe(kernel, call.columns)
        x_job, y_job, near_job = call.job.split(len(x), len(y), is_automatic * min(len(x), _NEIGHBOUR_ROWS))
        at_source, at_target = _witness_at(terms, x, y, x_job), -_witness_at(terms, y, x, y_job)
        warn_if_terms_degenerate(np.append(at_source, at_target), terms, x, y, call.job)
        scores = {"witness": (at_source, at_target)}
        if is_automatic:  # first, so that it wins a tie
            scores = {"distance": nearness(terms, x, y, near_job), **scores}
        ranked_by = min(scores, key=lambda name: _source_rows_among_lowest(*scores[name], count))
        source_rows, target_rows = (
            np.argsort(score, kind="stable")[:count] for score in (-at_source, scores[ranked_by][1])
        )
        table = _table(terms, x, y, target_rows[:_SHOWN_ROWS], call.columns)
        return ShiftedRows(at_source, at_target, source_rows, target_rows, kernel, table, ranked_by)


def nearness(terms: Terms, x: Array, y: Array, job: Job) -> tuple[Array, Array]:
    """The largest kernel value with another row of x, for rows of x and for each row of y. A long x is thinned."""
    x = x[:: -(-len(x) // _NEIGHBOUR_ROWS)]
    of_x, of_y = np.empty(len(x)), np.empty(len(y))
    steps = [(rows, out, span) for rows, out in ((x, of_x), (y, of_y)) for span in spans(len(rows), _BLOCK_ROWS)]
    buffer = empty_beside(x, (_BLOCK_ROWS, len(x)), job.dtype)
    for _, (rows, out, span) in zip(reports(job.report, [1] * len(steps)), steps, strict=True):
        job.backend.gram(terms, rows[span], x, buffer[: span.stop - span.start], job._replace(report=None))
        block = to_host(buffer[: span.stop - span.start])
        if out is of_x:
            np.fill_diagonal(block[:, span], 0)
        out[span] = block.max(axis=1)
    return of_x, of_y


def _source_rows_among_lowest(source: Array, target: Array, count: int) -> float:
    """The share of the source's scores that are as low as one of the `count` lowest in the target."""
    return float(np.mean(source <= np.sort(target)[:count][-1]))


def _witness_at(terms: Terms, sample: Array, other: Array, job: Job) -> Array:
    """For each row of `sample`, its mean kernel value with the other rows of `sample` less that with `other`."""
    within_job, other_job = job.as_asked().split(len(sample), len(other))
    within_sums = to_host(job.backend.product(terms, sample, None, np.ones((len(sample), 1)), within_job))[:, 0]
    other_sums = to_host(job.backend.product(terms, sample, other, np.ones((len(other), 1)), other_job))[:, 0]
    return np.asarray((within_sums - 1) / (len(sample) - 1) - other_sums / len(other))  # k(x, x) = 1


def _table(terms: Terms, x: Array, y: Array, rows: Array, columns: Columns) -> _Table:
    """Columns are ranked on the whole samples: the rows that a witness picks may be extreme in any column."""
    owners = columns.owners
    seen = np.unique(owners[[index for term in terms for index in term.columns or range(len(owners))]])
    source, target = (to_host(sample[:: max(1, len(sample) // _SCALING_ROWS)]).astype(FLOAT64) for sample in (x, y))
    changes = np.array([_change(*pair) for pair in zip(source.T, target.T, strict=True)])
    # A column that takes several axes is shown by the one that changed most.
    axes = np.array([np.flatnonzero(owners == column)[changes[owners == column].argmax()] for column in seen])
    shown = axes[np.argsort(-changes[axes], kind="stable")[:_SHOWN_COLUMNS]]
    deviations = (to_host(y[rows])[:, shown] - source[:, shown].mean(axis=0)) / column_spreads(source[:, shown])
    return _Table(deviations, [str(columns.name(column)) for column in owners[shown]])


def _change(source: Array, target: Array) -> float:
    """The largest gap between the two distribution functions, in units of its noise, so that the tails count too."""
    source, target = np.sort(source), np.sort(target)
    pooled = np.sort(np.concatenate([source, target]))
    points = pooled[:: max(1, len(pooled) // 200)]
    in_source, in_target, both = (
        np.searchsorted(values, points, "right") / len(values) for values in (source, target, pooled)
    )
    return float(np.max(np.abs(in_source - in_target) / np.sqrt(both * (1 - both) + 1 / len(pooled))))
