"""`StreamingMMD`: the linear-time and block estimators, for rows that arrive in batches."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.memory import require_memory
from credal_fast._arrays.spans import reports, spans
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job
from credal_fast._backends.select import select_backend
from credal_fast._call import Call
from credal_fast._chunked import lazy
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_resolved_kernel
from credal_fast._mmd import bracket, paired
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._mmd.error_bar import normal_from_tally
from credal_fast._mmd.exact import without_linear_offset
from credal_fast._mmd.interval import MMDInterval, check_plan, interval_of
from credal_fast._mmd.overflow import finite
from credal_fast._mmd.tally import Queue, Tally
from credal_fast._results import check_format
from credal_fast._tables.samples import Columns

_PICKLE_FORMAT = 2
_BLOCK_SIZE = 1024
_ESTIMATORS = ("block", "linear")


class _State(NamedTuple):
    """Replaced in one assignment, so that an error or an interrupt leaves the old one."""

    tally: Tally = Tally()
    x: Queue = Queue()
    y: Queue = Queue()
    columns: Columns | None = None


class StreamingMMD:
    """MMD² by the linear-time or the block estimator, from batches of any size.

    Rows are paired in their order of arrival, so the result is that of `mmd2` with `shuffle=False` on all the rows, and
    the order must not depend on their values. Only rows that still lack a partner are stored. It can be pickled.
    Updates from several threads take turns; to run them side by side, give each thread its own, and `merge` them.

    Parameters
    ----------
    kernel : Kernel
        A resolved kernel. `kernel.fit` on rows that are not then passed in gives one.
    estimator : "block" or "linear"
    block_size : int, optional
        By default 1,024.
    backend, threads, precision
        For every batch.

    Examples
    --------
    >>> import credal_fast as cf
    >>> stream = cf.StreamingMMD(kernel=cf.Gaussian(1.0), estimator="linear")
    >>> stream.update(X=[0, 1, 5]).update(Y=[2]).update(Y=[3]).unpaired
    (1, 0)
    >>> round(stream.mmd2(), 6)
    0.595422
    """

    __module__ = "credal_fast"

    def __init__(
        self,
        *,
        kernel: Kernel,
        estimator: str = "block",
        block_size: int | None = None,
        backend: str = "auto",
        threads: int | None = None,
        precision: str | None = None,
    ) -> None:
        self._kernel = as_resolved_kernel(kernel)
        self._estimator = scalars.choice(estimator, "estimator", _ESTIMATORS)
        if estimator == "linear" and block_size is not None:
            raise ValueError("block_size applies only to estimator=\"block\", not 'linear'")
        size = _BLOCK_SIZE if block_size is None else scalars.integer(block_size, "block_size", 2)
        self._size = 2 if estimator == "linear" else size
        Call({"X": [0.0]}, backend, threads, precision, False)  # checks these three now, not at the first batch
        self._options, self._state = (backend, threads, precision), _State()
        self._lock = threading.RLock()

    @property
    def kernel(self) -> Kernel:
        return self._kernel

    @property
    def paired(self) -> int:
        """How many rows of each sample are in the estimate."""
        return self._state.tally.terms * self._size

    @property
    def unpaired(self) -> tuple[int, int]:
        """How many rows of X, and of Y, wait to fill a pair or a block."""
        return self._state.x.rows, self._state.y.rows

    def __repr__(self) -> str:
        return f"<StreamingMMD ({self._estimator}) of {self.paired} rows a sample, {self.unpaired} unpaired>"

    def update(self, X: Sample | None = None, Y: Sample | None = None, *, progress: Progress = None) -> StreamingMMD:
        """Take a batch of either sample or of both, and return self. If this raises, nothing was taken.

        Parameters
        ----------
        X : sample, optional
            The next rows of the first sample.
        Y : sample, optional
            The next rows of the second.
        progress
            See `credal_fast`.
        """
        if X is None and Y is None:
            raise TypeError("update needs a batch as X, as Y or as both")
        given = {name: batch for name, batch in (("X", X), ("Y", Y)) if batch is not None and not _is_empty(batch)}
        if not given:
            return self
        with self._lock:
            state = self._state
            with Call(
                given,
                *self._options,
                progress,
                state.columns,
                storage=Storage.DISK,
                fit_rows=_no_rows,
                lasting=True,
                keep=self._kernel._asks(),
            ) as call:
                batches = dict(zip(given, call.samples, strict=True))
                x, y = state.x.followed_by(batches.get("X")), state.y.followed_by(batches.get("Y"))
                advanced = self._advanced(_State(state.tally, x, y, call.columns), call.job)
            self._state = advanced
        return self

    def merge(self, other: StreamingMMD) -> StreamingMMD:
        """Take in all that `other` has seen, and return self. The unpaired rows of the two are paired with each other.

        The two must have seen different rows. `other` is left as it is.

        Parameters
        ----------
        other : StreamingMMD
            With the same kernel, estimator and block size.
        """
        if not isinstance(other, StreamingMMD):
            raise TypeError(f"other must be a StreamingMMD, got {type(other).__name__}")
        if other is self:
            raise ValueError("other is this accumulator itself, whose rows would be counted twice")
        for what, name in (("kernel", "_kernel"), ("estimator", "_estimator"), ("block_size", "_size")):
            if getattr(self, name) != getattr(other, name):
                raise ValueError(f"other has the {what} {getattr(other, name)!r}, not {getattr(self, name)!r}")
        with self._lock:
            self._state = self._merged(self._state, other._state)
        return self

    def _merged(self, state: _State, new: _State) -> _State:
        columns = state.columns or new.columns
        if state.columns and new.columns:
            columns = state.columns._replace(names=state.columns.names or new.columns.names)
            if new.columns not in (columns, columns._replace(names=None)):
                raise ValueError(f"other must have the same columns, got {new.columns} beside {state.columns}")
        joined = _State(
            state.tally.merged(new.tally), state.x.followed_by(*new.x.parts), state.y.followed_by(*new.y.parts), columns
        )
        if not columns:
            return state
        return self._advanced(joined, Job(select_backend(self._options[0]), FLOAT64, self._options[1]))

    def mmd2(self) -> float:
        """The unbiased estimate from the paired rows. It can be negative."""
        return self._tally(1).mean

    def interval(self, *, bound: str = "hoeffding", delta: float = 0.05) -> MMDInterval:
        """As `mmd_interval`, from the paired rows.

        The level holds at a number of rows that was fixed in advance. To look again and again, use `Monitor`.

        Parameters
        ----------
        bound : "hoeffding", "bernstein" or "normal"
            As in `mmd_interval`.
        delta : float
            The chance that the result does not hold.
        """
        plan = check_plan(self._kernel, self._estimator, _ESTIMATORS, bound, delta)._replace(size=self._size)
        tally = self._tally(bracket.rows_needed(self._estimator, bound) // 2)
        is_normal = bound == "normal"
        if is_normal and tally.deviation <= 1e-12 * max(abs(tally.mean), self._kernel.bounded):
            raise ValueError(
                'bound="normal" needs pairs or blocks that differ, and all give the same estimate so far; '
                "that hides rows that are too rare to meet in one, so wait for more rows or use a larger block_size"
            )
        ends = normal_from_tally(tally, self._kernel.bounded, plan) if is_normal else bracket.from_tally(tally, plan)
        columns = self._state.columns and self._state.columns.names
        return interval_of(ends, self._kernel, plan, (self.paired, self.paired), columns)

    def _tally(self, fewest_terms: int) -> Tally:
        if self._state.tally.terms < fewest_terms:
            x, y = (self.paired + rows for rows in self.unpaired)
            raise ValueError(f"this needs {fewest_terms * self._size} rows of each sample, got {x} of X and {y} of Y")
        return self._state.tally

    def _advanced(self, state: _State, job: Job) -> _State:
        """With every whole pair or block moved from the queues to the tally, a chunk at a time."""
        tally, x, y, columns = state
        assert columns is not None
        terms, size, width = describe(self._kernel, columns), self._size, len(columns.owners)
        ready = min(x.rows, y.rows) // size * size
        require_memory(
            (max(x.rows, y.rows) - ready) * width * job.dtype.itemsize,
            "keeping the rows that have no partner yet",
            "pass the batches of X and Y together or in turn",
        )
        groups = spans(ready, max(1, lazy.CHUNK_BYTES // (8 * width * size)) * size)
        for report, rows in zip(reports(job.report, [1] * len(groups)), groups, strict=True):
            a, b = x.read(rows), y.read(rows)
            narrow = self._options[2] != "float64" and a.dtype == b.dtype == FLOAT32
            step = job._replace(dtype=FLOAT32 if narrow else FLOAT64, report=report)
            a, b, step = without_linear_offset(terms, a, b, step)
            found = paired.paired_terms(terms, a, b, step, self._estimator, size, None)
            if tally.terms * size < _BLOCK_SIZE <= tally.terms * size + len(a):
                warn_if_terms_degenerate(found.unbiased, terms, a, b, step)
            tally = tally.merged(Tally.of(found, bracket.rounding_allowance(step)))
        finite(tally.mean)
        return _State(tally, x.kept_from(ready), y.kept_from(ready), columns)

    def __getstate__(self) -> dict[str, Any]:
        tally, x, y, columns = self._state
        return {
            "format": _PICKLE_FORMAT,
            "settings": (self._kernel, self._estimator, self._size, self._options),
            "tally": tally._asdict(),
            "unpaired": (x.parts, y.parts),
            "columns": columns and columns.to_stored(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], _PICKLE_FORMAT, "this StreamingMMD")
        self._kernel, self._estimator, self._size, self._options = state["settings"]
        self._lock = threading.RLock()
        x, y = (Queue(parts, len(parts)) for parts in state["unpaired"])
        self._state = _State(Tally(**state["tally"]), x, y, state["columns"] and Columns.from_stored(state["columns"]))


def _no_rows(rows: int) -> Array:
    """An encoding that was fitted on no rows is the same in every accumulator."""
    return np.arange(0)


def _is_empty(batch: Any) -> bool:
    return len(batch) == 0 if isinstance(batch, (list, tuple)) else tuple(getattr(batch, "shape", ()))[:1] == (0,)
