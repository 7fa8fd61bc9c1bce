"""`Reference`: a source sample prepared once, for comparison with many batches. A `CredalSet` holds one too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Packed
from credal_fast._call import Call, narrowed
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._kernels.families import RadialKernel, as_kernel
from credal_fast._kernels.holdout import first_rows, hold_out, wants_scaling
from credal_fast._mmd import bracket
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.error_bar import normal_bracket
from credal_fast._mmd.exact import SelfSums, Sums, exact_mmd2, linear_offset, require_pairs, within
from credal_fast._mmd.interval import MMDInterval, check_plan, interval_of
from credal_fast._mmd.overflow import finite
from credal_fast._mmd.two_sample.api import check_options, run_test
from credal_fast._mmd.two_sample.dependent import read_groups
from credal_fast._mmd.two_sample.methods import METHODS
from credal_fast._mmd.two_sample.result import MMDTest
from credal_fast._mmd.two_sample.trial import StoredBins
from credal_fast._mmd.two_sample.units import Bins
from credal_fast._results import check_format
from credal_fast._tables.samples import Columns

_PICKLE_FORMAT = 2
_ESTIMATORS = ("unbiased", "biased")

Defaults: TypeAlias = tuple[str, int | None, str | None]
"""The `backend`, `threads` and `precision` that a stored sample's methods use unless they are given others."""


class Reference:
    """A copy of the sample X, packed and summed once, so that a batch of n rows costs O(n (m + n)).

    It can be pickled, and used from several threads at once.

    Parameters
    ----------
    X : sample
        The rows that batches are compared with.
    kernel : Kernel, optional
        By default `Gaussian()`. An automatic bandwidth is fitted on a few random rows of X, which are then left out.
    seed : int
        Chooses those rows.
    standardize, missing
        See `credal_fast`. Both are fitted on those rows too.
    backend, threads, precision
        These also become the defaults of the methods. A float64 batch against a float32 reference is computed in
        float64, for which X is packed and summed once more.
    progress
        See `credal_fast`.

    Examples
    --------
    >>> import credal_fast as cf
    >>> reference = cf.Reference([0, 1], kernel=cf.Gaussian(1.0))
    >>> round(reference.mmd2([2, 3]), 10)
    0.7689062081
    """

    __module__ = "credal_fast"

    def __init__(
        self,
        X: Sample,
        *,
        kernel: Kernel | None = None,
        seed: int = 0,
        standardize: bool | None = None,
        missing: str = "error",
        backend: str = "auto",
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> None:
        defaults = backend, threads, precision
        with self._storing({"X": X}, as_kernel(kernel), seed, standardize, missing, defaults, progress) as call:
            self._stored_sums(call.job)
            self._pack(call.job)

    @contextmanager
    def _storing(
        self,
        samples: dict[str, Sample],
        kernel: Kernel,
        seed: int,
        standardize: bool | None,
        missing: str,
        defaults: Defaults,
        progress: Progress,
        keep: int = 2,
    ) -> Iterator[Call]:
        """A call in which a few rows of the first sample have fitted the kernel, and `keep` or more are stored."""
        seed, name = scalars.seed(seed), next(iter(samples))
        tables: dict[str, Any] = {"missing": missing, "fit_rows": first_rows(seed, keep), "lasting": True}
        with Call(samples, *defaults, progress, keep=kernel._asks(standardize), **tables) as call:
            x, scaling = call.samples[0], wants_scaling(standardize, kernel, call)
            held = hold_out(kernel, x, call.columns, call.job, seed=seed, standardize=scaling, name=name, keep=keep)
            kernel = fit_kernel(held.kernel, [x], call.columns, call.job)  # fills in a Polynomial's gamma
            self._adopt(x[held.kept], kernel, call.columns, held.left_out, defaults)
            yield call

    def _adopt(self, x: Array, kernel: Kernel, columns: Columns, left_out: Array, defaults: Defaults) -> None:
        self._x, self._kernel, self._columns, self._left_out = x, kernel, columns, left_out
        self._defaults = defaults
        self._terms = describe(kernel, columns)
        self._offset = linear_offset(self._terms, x)
        # Each is filled on first use, by backend and dtype. Threads that race to fill one store equal values.
        self._sums: dict[tuple[str, str], SelfSums] = {}
        self._spreads: dict[tuple[str, str], bracket.Summary] = {}
        self._packs: dict[tuple[str, str], Packed] = {}
        self._bins: StoredBins = {}

    @property
    def kernel(self) -> Kernel:
        """The resolved kernel."""
        return self._kernel

    @property
    def left_out(self) -> Array:
        """The positions in X of the rows that fitted the bandwidth, and so take no part in any comparison."""
        return self._left_out.copy()

    def __len__(self) -> int:
        """The number of rows that batches are compared with."""
        return len(self._x)

    def __repr__(self) -> str:
        return f"<Reference of {len(self)} rows and {self._columns.width} columns, with {self._kernel!r}>"

    def mmd2(
        self,
        Y: Sample,
        *,
        estimator: str = "unbiased",
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> float:
        """`credal_fast.mmd2` between the reference and Y. `estimator` is "unbiased" or "biased".

        Parameters
        ----------
        Y : sample
            A batch.
        estimator
            As in `credal_fast.mmd2`.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        scalars.choice(estimator, "estimator", _ESTIMATORS)
        with self._open({"Y": Y}, backend, threads, precision, progress) as call:
            (y,) = call.samples
            if estimator == "unbiased":
                require_pairs(len(self), "the reference")
                require_pairs(len(y), "Y")
            cross_job, y_job = call.job.as_asked()._replace(averaged=True).split(len(self), len(y) / 2)
            cross = self._pack(cross_job).cross_sum(*self._centred(y, cross_job)) / (len(self) * len(y))
            sums = Sums(self._stored_sums(_idle(y_job)), self._within(y, y_job), cross)
            warn_if_degenerate(sums, self._terms, self._x, y, call.job)
            return finite(exact_mmd2(sums, estimator, self._terms))

    def interval(
        self,
        Y: Sample,
        *,
        estimator: str | None = None,
        bound: str = "hoeffding",
        delta: float = 0.05,
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> MMDInterval:
        """`credal_fast.mmd_interval` between the reference and Y. `estimator` is "biased" or "unbiased".

        The level holds for each batch, not for all batches at once. "normal" sums the reference's pairs every time.

        Parameters
        ----------
        Y : sample
            A batch.
        estimator, bound, delta
            As in `mmd_interval`.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        plan = check_plan(self._kernel, estimator, _ESTIMATORS, bound, delta)
        with self._open({"Y": Y}, backend, threads, precision, progress) as call:
            (y,) = call.samples
            bracket.require_rows({"the reference": len(self), "Y": len(y)}, plan.estimator, bound)
            ends = self._bracket(y, call.job, plan)
        return interval_of(ends, self._kernel, plan, (len(self), len(y)), self._columns.names, len(self._left_out))

    def test(
        self,
        Y: Sample,
        *,
        method: str = "permutation",
        permutations: int = 999,
        alpha: float = 0.05,
        seed: int | None = None,
        bins: Bins = "auto",
        groups: tuple[ArrayLike, ArrayLike] | None = None,
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> MMDTest:
        """`credal_fast.mmd_test` between the reference and Y, with the reference's kernel.

        An automatic bandwidth was fitted on the rows `left_out`, which the test does not see, so it stays exact. "fuse"
        and "agg" try ten bandwidths in its place, unless the kernel is a `Mixture`. The level holds for each batch,
        not for all batches at once. The first of `groups` has a label for each row that the reference was made from.

        The default test of a batch of at most m / 2 rows costs O(n (m + n)), once an earlier batch of about its size
        has summed the reference's pairs. Other methods, `bins` and `groups` cost O((m + n)²) every time.

        Parameters
        ----------
        Y : sample
            A batch.
        method, permutations, alpha, seed, bins, groups
            As in `mmd_test`.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        options, kernel = check_options(method, permutations, alpha, seed, bins), self._kernel
        if METHODS[method].searches and len(self._left_out) and isinstance(kernel, RadialKernel):
            kernel = kernel._replace(sigma=None)
        with self._open({"Y": Y}, backend, threads, precision, progress) as call:
            samples = {"the reference": self._rows(call.job), "Y": call.samples[0]}
            rows = [len(self) + len(self._left_out), len(call.samples[0])]
            if grouped := read_groups(groups, {"the reference": None, "Y": Y}, rows):
                grouped[0] = grouped[0].without(self._left_out)
            return run_test(samples, kernel, self._columns, call.job, options, grouped, self._bins)

    def _open(
        self,
        samples: dict[str, Any],
        backend: str | None,
        threads: int | None,
        precision: str | None,
        progress: Progress,
    ) -> Call:
        """The call for a batch, whose job is float32 only if the reference's rows can be."""
        backend = self._defaults[0] if backend is None else backend
        threads = self._defaults[1] if threads is None else threads
        precision = self._defaults[2] if precision is None else precision
        if precision is None and self._x.dtype == FLOAT64:
            precision = "float64"
        return Call(samples, backend, threads, precision, progress, self._columns, self._x)

    def _bracket(self, y: Array, job: Job, plan: bracket.Plan) -> bracket.Bracket:
        x, key = self._rows(job), _key(job)
        if plan.bound == "normal":
            return normal_bracket(self._terms, x, y, job, plan)
        if plan.bound == "bernstein" and key not in self._spreads:
            self._spreads[key] = bracket.summarise(self._terms, x, plan.bound, _idle(job))
        of_x = self._spreads[key] if plan.bound == "bernstein" else (self._stored_sums(_idle(job)), None)
        return bracket.bracket(self._terms, x, y, job, plan, of_x)

    def _rows(self, job: Job) -> Array:
        return narrowed(self._x, "the reference", job) if job.dtype == FLOAT32 else self._x

    def _centred(self, rows: Array, job: Job) -> tuple[Array, Job]:
        return (rows, job) if self._offset is None else (rows - self._offset, job._replace(dtype=FLOAT64))

    def _within(self, rows: Array, job: Job) -> SelfSums:
        rows, job = self._centred(rows, job)
        return within(self._terms, rows, None, job)

    def _stored_sums(self, job: Job) -> SelfSums:
        if _key(job) not in self._sums:
            # Intervals rest on these sums too.
            self._sums[_key(job)] = self._within(self._rows(job), job._replace(averaged=False, coarse=False))
        return self._sums[_key(job)]

    def _pack(self, job: Job) -> Packed:
        if _key(job) not in self._packs:
            self._packs[_key(job)] = job.backend.pack(self._terms, *self._centred(self._rows(job), _idle(job)))
        return self._packs[_key(job)]

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _PICKLE_FORMAT,
            "rows": self._x,
            "kernel": self._kernel,
            "columns": self._columns.to_stored(),
            "left_out": self._left_out,
            "options": self._defaults,
            "offset": self._offset,
            "sums": {key: tuple(sums) for key, sums in self._sums.copy().items()},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], _PICKLE_FORMAT, "this Reference")
        self._adopt(
            state["rows"], state["kernel"], Columns.from_stored(state["columns"]), state["left_out"], state["options"]
        )
        self._offset = state["offset"]  # the one that the stored sums were taken with
        self._sums.update({key: SelfSums(*sums) for key, sums in state["sums"].items()})


def _key(job: Job) -> tuple[str, str]:
    return job.backend.name, job.dtype.name


def _idle(job: Job) -> Job:
    """For one-off work that the progress of a batch does not count."""
    return job._replace(report=None)
