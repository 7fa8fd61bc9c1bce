"""`Monitor`: an alarm for drift in a stream, which may be checked after every row."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, as_float_array, to_host
from credal_fast._arrays.device import is_on_device
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.spans import spans
from credal_fast._atomic import atomic_write
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Packed
from credal_fast._call import Call
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.families import as_kernel
from credal_fast._kernels.holdout import first_rows, wants_scaling
from credal_fast._messages import Argument, Message
from credal_fast._monitor import storage
from credal_fast._monitor.ledger import Ledger
from credal_fast._monitor.result import MonitorResult, summarize
from credal_fast._monitor.scan import detectable_shift
from credal_fast._monitor.setup import Settings, prepare, unit_losses
from credal_fast._monitor.state import advance, can_have_alarmed, initial
from credal_fast._tables.alignment import require_same_order
from credal_fast._tables.frames import is_table
from credal_fast._tables.samples import Columns, as_samples
from credal_fast._warnings import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Monitor:
    """Watches a stream for drift from a fixed reference, at a cost and memory per row that do not grow.

    If the rows are independent and their distribution stays within `tolerance` of the reference's, the chance of ever
    raising an alarm is at most `alpha`, however long the stream and however often you look.

    Parameters
    ----------
    reference : array of shape (m, d)
        Its rows are copied. The more there are, the smaller the `detectable_shift`. Keep them in time order.
    method : "auto", "betting" or "permutation"
        "auto" looks every 32 rows, finds what either of the others does, and allows for autocorrelation. "betting" is
        the cheapest, can alarm at any row, and its level holds for nearly every reference, not just on average; but
        it needs shifts three times the size. "permutation" looks every 64 rows or more, and takes no `tolerance`.
    kernel : Kernel, optional
        With values in [0, 1]; by default `Gaussian()`. An automatic bandwidth is fitted on a few rows of the
        reference, which are then left out.
    alpha : float
        The level of the alarm, and of each look at the window's intervals.
    tolerance : float
        The MMD up to which a shift does not count as drift.
    run_length : float, optional
        Spends false alarms at an even pace, in place of `alpha` in all. The chance of one within T rows used is then
        at most `T / run_length`, plus `alpha / 2` with betting or a `tolerance`.
    window : int, optional
        How many of the latest rows used the intervals describe, and betting learns from. By default a tenth of the
        reference, from 50 to 1,000.
    thin : int
        Use only every `thin`-th row. The intervals need that if neighbours resemble each other.
    losses : array of shape (m,), optional
        A fixed model's loss, in [0, 1], on each row of the reference, none of which it was trained on.
    rkhs_norm : float, optional
        As in `certify`; it needs a resolved kernel. Without it the norm is fitted, and the status is "estimated".
    max_risk : float, optional
        The largest tolerable risk, for the result's `decision`.
    standardize, missing
        See `credal_fast`. Both are fitted on the rows left out.
    seed : int
        For every random choice, such as the rows left out.
    backend, threads, precision, progress
        These also apply to every update.

    Attributes
    ----------
    notes : dict
        Any values of yours that JSON can hold. They are saved with the monitor.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> rng = np.random.default_rng(0)
    >>> monitor = cf.Monitor(rng.normal(size=(2000, 3)))
    >>> monitor.update(rng.normal(size=(500, 3))).alarm
    False
    >>> monitor.update(rng.normal(1, 1, size=(500, 3))).alarm
    True
    """

    __module__ = "credal_fast"
    notes: dict[str, Any]

    def __init__(
        self,
        reference: Sample,
        *,
        method: str = "auto",
        kernel: Kernel | None = None,
        alpha: float = 0.05,
        tolerance: float = 0.0,
        run_length: float | None = None,
        window: int | None = None,
        thin: int = 1,
        losses: ArrayLike | None = None,
        rkhs_norm: float | None = None,
        max_risk: float | None = None,
        standardize: bool | None = None,
        missing: str = "error",
        seed: int = 0,
        backend: str = "auto",
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> None:
        settings = Settings(alpha, tolerance, run_length, window, thin, rkhs_norm, max_risk, method)
        seed, kernel = scalars.seed(seed), as_kernel(kernel)
        tables: dict[str, Any] = {"missing": missing, "fit_rows": first_rows(seed), "lasting": True}
        require_same_order(losses, "losses", reference, "reference")
        with Call(
            {"reference": reference}, backend, threads, precision, progress, keep=kernel._asks(standardize), **tables
        ) as call:
            scaled = wants_scaling(standardize, kernel, call)
            setup = prepare(call, kernel, settings, losses, precision, seed=seed, standardize=scaled)
        backend = "cuda" if is_on_device(call.samples[0]) else backend
        self._adopt(storage.Stored(setup, initial(setup), (), {}), backend, threads, progress)

    def _adopt(self, stored: storage.Stored, backend: str, threads: int | None, progress: Progress) -> Monitor:
        self._setup, self._state, self._sources, self.notes = stored
        self._backend, self._threads, self._progress = backend, threads, progress
        self._references: dict[np.dtype, Packed] = {}
        self._lock = threading.RLock()
        self._warned = False
        self._packed(Call({"reference": self._setup.reference}, backend, threads, self._setup.precision, False).job)
        for warning in self._setup.warnings:
            warn(warning)
        return self

    def _packed(self, job: Job) -> Packed:
        if job.dtype not in self._references:
            self._references[job.dtype] = job.backend.pack(self._setup.terms, self._setup.reference, job)
        return self._references[job.dtype]

    @property
    def alarm(self) -> bool:
        """Whether drift has been detected. It stays set until `reset`."""
        return self._state.alarm_row is not None

    @property
    def latest(self) -> MonitorResult | None:
        """What the last `update` returned, or None before the first row."""
        return summarize(state, self._setup) if (state := self._state).rows else None

    @property
    def detectable_shift(self) -> float:
        """About the smallest MMD that raises the alarm, given time. A guide, not a bound; delays near it are long."""
        return detectable_shift(self._state.wander, self._setup)

    @property
    def kernel(self) -> Kernel:
        """The resolved kernel."""
        return self._setup.kernel

    @property
    def window(self) -> int:
        """The length of a full window, in rows used."""
        return self._setup.window

    @property
    def rkhs_norm(self) -> float | None:
        """The norm behind the risk interval: yours, or a `FittedNorm`. None without `losses`."""
        return self._setup.settings.rkhs_norm

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that are fixed for good, by name. A default that depends on the reference is filled in."""
        setup = self._setup
        missing = "indicator" if any(field.fill for field in setup.columns.fields or ()) else "error"
        return {**setup.settings._asdict(), "standardize": setup.kernel.scale is not None, "missing": missing}

    @property
    def can_alarm(self) -> bool:
        """False while the rows are too few for any values to have raised the alarm, so that silence means nothing."""
        return can_have_alarmed(self._state.rows, self._setup)

    def was_made_from(self, reference: Sample, losses: ArrayLike | None = None) -> bool:
        """Whether this monitor was made from these rows, such as after `load`.

        Parameters
        ----------
        reference : sample
            Only the columns that the monitor compares count.
        losses : array, optional
            If given, their interval must be the monitor's too.
        """
        setup = self._setup
        try:
            (rows,), _ = as_samples({"reference": reference}, setup.columns)
        except (ValueError, TypeError):
            return False
        if len(rows) != len(setup.reference) + len(setup.left_out):
            return False
        if losses is not None:
            ends = unit_losses(losses, len(rows)).interval(setup.settings.alpha / 2)
            if setup.source_risk is None or not np.allclose(ends, setup.source_risk, rtol=0, atol=1e-9):
                return False
        kept = np.delete(to_host(rows), setup.left_out, axis=0)
        return np.array_equal(kept.astype(setup.reference.dtype), setup.reference)

    def __repr__(self) -> str:
        alarm = f"alarm at row {self._state.alarm_row:,}" if self.alarm else "no alarm"
        return (
            f"<Monitor after {self._state.rows:,} rows: {alarm}. With {len(self._setup.reference):,} reference rows "
            f"it detects an MMD from about {self.detectable_shift:.2g}>"
        )

    def update(self, batch: Sample) -> MonitorResult:
        """Take the next rows, in their order: an (n, d) batch, or one row of d values.

        How a stream is cut into batches changes nothing but rounding. If this raises, on a bad batch or on Ctrl-C, none
        of the batch has been taken. Calls from several threads take turns.

        Parameters
        ----------
        batch : sample
            With the reference's columns.
        """
        return self._update(_as_batch(batch, self._setup.columns), self._setup.columns)

    def follow(
        self,
        stream: Sample | Iterator[Sample],
        *,
        batch_size: int = 256,
        all_new: bool = False,
        name: str = "the stream",
    ) -> Iterator[MonitorResult]:
        """Take those rows of a stream that were not taken from it before, and yield a result for each batch of them.

        The monitor knows the last 400 streams that it followed by their values, also after `save` and `load`. One that
        begins like such a stream, as a log that has grown does, must hold all the rows that were counted, and those
        are skipped. Nothing is read until you iterate.

        Parameters
        ----------
        stream : sample, or an iterator of samples
            The rows, from the stream's first. A piece is asked for only when those before it have been dealt with.
        batch_size : int
            The most rows for one result.
        all_new : bool
            Take every row, even if the stream begins like an earlier one.
        name : str
            What messages call the stream.
        """
        columns, ledger = self._setup.columns, Ledger(self._sources, name)
        batch_size = scalars.integer(batch_size, "batch_size", 1)
        given = stream if isinstance(stream, Iterator) else [stream]
        pieces = (as_samples({"batch": _as_batch(piece, columns)}, columns)[0][0] for piece in given)
        for piece in pieces if scalars.flag(all_new, "all_new") else ledger.unread(pieces):
            for span in spans(len(piece), batch_size):
                with self._lock:
                    result = self._update(piece[span], Columns(piece.shape[1]))
                    ledger.count(piece[span])
                    self._sources = ledger.sources
                yield result

    def _update(self, batch: Any, columns: Columns) -> MonitorResult:
        setup, samples = self._setup, {"batch": batch}
        with self._lock:
            with Call(samples, self._backend, self._threads, setup.precision, self._progress, columns) as call:
                job = call.job._replace(dtype=FLOAT64) if self._state.recent.dtype == FLOAT64 else call.job
                state = advance(self._state, call.samples[0], setup, self._packed(job._replace(report=None)), job)
            result = summarize(state, setup)
            if result.suggested_thin and not self._warned:
                alarm = "the alarm allows for that, but" if setup.scans else "an alarm may be false, and"
                template = "the stream is autocorrelated: {alarm} the window's intervals are too narrow without {thin}"
                warn(Message("autocorrelated", template, alarm=alarm, thin=Argument("thin", result.suggested_thin)))
                self._warned = True
            self._state = state
            return result

    def reset(self) -> None:
        """Clear the alarm and forget the stream. Each new start may raise a false alarm of its own."""
        with self._lock:
            self._state, self._warned = initial(self._setup), False

    def plot(self, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
        """Draw the stream so far: the evidence, the window's MMD and, given `losses`, the risk.

        Parameters
        ----------
        ax : sequence of Matplotlib axes, optional
            One for each of these; by default those of a new figure. They are returned.
        """
        if (result := self.latest) is None:
            raise ValueError("there is nothing to plot before the first update")
        return result.plot(ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the monitor, with its reference, to a file. The file is replaced in one step or not at all.

        A new file can be read by its owner only.

        Parameters
        ----------
        path : str or path
            The file.
        """
        with atomic_write(path, private=True) as stream:
            self._write(stream)

    def _write(self, stream: BinaryIO) -> None:
        with self._lock:
            storage.write(stream, storage.Stored(self._setup, self._state, self._sources, self.notes))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        backend: str = "auto",
        threads: int | None = None,
        progress: Progress = None,
    ) -> Monitor:
        """The monitor that `save` wrote. On the same backend and machine it continues to the last bit.

        Raises `ValueError` for a file that is damaged, cut short, or from a newer release.

        Parameters
        ----------
        path : str or path
            The file.
        backend, threads, progress
            See `credal_fast`.
        """
        with open(os.fspath(path), "rb") as stream:
            return cls.__new__(cls)._adopt(storage.read(stream, os.fspath(path)), backend, threads, progress)

    def __getstate__(self) -> dict[str, Any]:
        stream = io.BytesIO()
        self._write(stream)
        progress = None if callable(self._progress) else self._progress
        return {"file": stream.getvalue(), "options": (self._backend, self._threads, progress)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(storage.read(io.BytesIO(state["file"]), "this Monitor"), *state["options"])


def _as_batch(batch: Any, columns: Columns) -> Any:
    """The batch on the host, with a lone row as a batch of one. For a one-column reference, a vector is a column."""
    if is_table(batch):
        return batch
    is_series = hasattr(batch, "to_frame") and hasattr(batch, "keys")
    if is_series and columns.names and any(isinstance(label, str) for label in batch.index) and columns.width > 1:
        return batch.to_frame().T.infer_objects()
    array = to_host(as_float_array(batch, "batch"))
    return array.reshape(1, -1) if array.ndim < 2 and array.size == columns.width else array
