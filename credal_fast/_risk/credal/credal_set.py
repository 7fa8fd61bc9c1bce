"""`CredalSet`: all distributions within an MMD radius of the source's."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.samples import as_vector
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job
from credal_fast._call import Call, narrowed
from credal_fast._fits.norm import FittedNorm
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.families import as_kernel
from credal_fast._mmd import bracket
from credal_fast._mmd.reference import Reference
from credal_fast._mmd.two_sample import ranks
from credal_fast._results import check_format
from credal_fast._risk.credal import credal_risk, stress
from credal_fast._risk.losses import as_loss_range, as_losses
from credal_fast._risk.norm import as_norm, fitted_or_tested_norm
from credal_fast._tables.alignment import require_same_order, row_labels_of
from credal_fast._tables.samples import Columns

_PICKLE_FORMAT = 2


class Membership(enum.Enum):
    """Whether a sample's distribution lies in a credal set. It has three values, so `bool()` of it raises."""

    __module__ = "credal_fast"

    INSIDE = "inside"
    OUTSIDE = "outside"
    CANNOT_TELL = "cannot_tell"

    def __bool__(self) -> bool:
        raise TypeError("a Membership has three values; compare it with Membership.INSIDE, OUTSIDE or CANNOT_TELL")


class CredalSet:
    """All distributions whose MMD from the distribution of `source` is at most `radius`. It keeps a copy of `source`.

    Parameters
    ----------
    source : sample
        The features of rows on which the model was validated.
    radius : float
        An MMD, not its square. `from_target` takes it from a target sample.
    kernel : Kernel
        Bounded, and with its bandwidth given, since a radius means nothing without one. It must not have been chosen
        by looking at these rows.
    standardize, missing
        See `credal_fast`. Both are fitted on a few rows that `seed` picks, which `membership` then leaves out.
    seed : int
        For every random choice.
    backend, threads, precision
        These also become the defaults of the methods.
    progress
        See `credal_fast`.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> ball = cf.CredalSet(np.zeros(1000), 0.3, kernel=cf.Gaussian(1.0))
    >>> [ball.membership(np.full(1000, place)).value for place in (0.1, 0.3, 1.0)]
    ['inside', 'cannot_tell', 'outside']
    """

    __module__ = "credal_fast"
    _row_labels: Any = None

    def __init__(
        self,
        source: Sample,
        radius: float,
        *,
        kernel: Kernel,
        standardize: bool | None = None,
        missing: str = "error",
        seed: int = 0,
        backend: str = "auto",
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> None:
        kernel, radius = as_kernel(kernel), scalars.non_negative(radius, "radius")
        bracket.require_bounded(kernel)
        if not kernel.resolved:
            raise ValueError(
                f"a radius means nothing without a bandwidth, and kernel is {kernel!r}; "
                "give sigma, or use CredalSet.from_target"
            )
        self._reference, defaults = Reference.__new__(Reference), (backend, threads, precision)
        with self._reference._storing(
            {"source": source}, kernel, seed, standardize, missing, defaults, progress
        ) as call:
            self._keep_fitting_rows(call.samples[0])
        self._radius, self._radius_delta, self._automatic = radius, 0.0, False
        self._row_labels = row_labels_of(source)

    @classmethod
    def from_target(
        cls,
        source: Sample,
        target: Sample,
        *,
        kernel: Kernel | None = None,
        bound: str = "hoeffding",
        delta: float = 0.05,
        seed: int = 0,
        standardize: bool | None = None,
        missing: str = "error",
        backend: str = "auto",
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> CredalSet:
        """The set whose radius is the upper end of `mmd_interval(source, target)` with these arguments.

        It holds the target's distribution except with probability `delta / 2`, which becomes its `radius_delta`.

        Parameters
        ----------
        source : sample
            The features of rows on which the model was validated.
        target : sample
            The features of the new rows.
        kernel, bound, delta, seed
            As in `mmd_interval`.
        standardize, missing, backend, threads, precision, progress
            See `credal_fast`.
        """
        kernel = as_kernel(kernel)
        bracket.require_bounded(kernel)
        bound = scalars.choice(bound, "bound", bracket.BOUNDS)
        plan = bracket.Plan("biased", bound, scalars.probability(delta, "delta"))
        samples, defaults = {"source": source, "target": target}, (backend, threads, precision)
        ball, keep = cls.__new__(cls), bracket.rows_needed(plan.estimator, bound)
        ball._reference = Reference.__new__(Reference)
        with ball._reference._storing(samples, kernel, seed, standardize, missing, defaults, progress, keep) as call:
            x, y = call.samples
            bracket.require_rows({"source": len(x), "target": len(y)}, plan.estimator, bound)
            ball._keep_fitting_rows(x)
            ball._radius = ball._reference._bracket(y, call.job, plan).upper
        ball._radius_delta, ball._automatic = plan.delta / 2, not kernel.resolved
        ball._row_labels = row_labels_of(source)
        return ball

    def _keep_fitting_rows(self, x: Array) -> None:
        """The reference leaves out the rows that fitted the kernel. They have losses too, so they are kept here."""
        self._fitting_rows, self._size = x[self._reference._left_out], len(x)

    @property
    def radius(self) -> float:
        """The largest MMD from the source's distribution."""
        return self._radius

    @property
    def radius_delta(self) -> float:
        """The most probability that a radius taken from a target is too small for it; 0 for a given radius."""
        return self._radius_delta

    @property
    def kernel(self) -> Kernel:
        """The resolved kernel."""
        return self._reference.kernel

    def __repr__(self) -> str:
        return f"<CredalSet of radius {self._radius:.4g} around {self._size} source rows, with {self.kernel!r}>"

    def membership(
        self,
        Y: Sample,
        *,
        bound: str = "hoeffding",
        delta: float = 0.05,
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> Membership:
        """Whether the distribution that Y was drawn from lies in the set, by where its `mmd_interval` lies.

        The answer is a wrong INSIDE or a wrong OUTSIDE with probability at most `delta`.

        Parameters
        ----------
        Y : sample
            The target.
        bound : "hoeffding" or "bernstein"
            The inequality behind the interval, as in `mmd_interval`.
        delta : float
            The chance of a wrong answer.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        ends = self._reference.interval(
            Y,
            bound=scalars.choice(bound, "bound", bracket.BOUNDS),
            delta=delta,
            backend=backend,
            threads=threads,
            precision=precision,
            progress=progress,
        )
        if ends.upper <= self._radius:
            return Membership.INSIDE
        return Membership.OUTSIDE if ends.lower > self._radius else Membership.CANNOT_TELL

    def detection_threshold(
        self,
        Y: Sample,
        *,
        alpha: float = 0.05,
        permutations: int = 999,
        seed: int = 0,
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> float:
        """The MMD that the root of Y's unbiased estimate must exceed for a permutation test to reject at `alpha`.

        It is not a radius: it shrinks as the samples grow, and a target that lies beyond it often passes the test.

        Parameters
        ----------
        Y : sample
            The target.
        alpha : float
            The chance of a false alarm.
        permutations : int
            How many times the rows are shuffled.
        seed : int
            For every random choice.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        alpha, seed = scalars.probability(alpha, "alpha"), scalars.seed(seed)
        permutations = scalars.integer(permutations, "permutations", 1)
        if permutations < (fewest := ranks.fewest_permutations(alpha)):
            raise ValueError(f"permutations must be at least {fewest} for alpha={alpha}, got {permutations}")
        options: dict[str, Any] = {"backend": backend, "threads": threads, "precision": precision, "progress": progress}
        test = self._reference.test(Y, permutations=permutations, alpha=alpha, seed=seed, **options)
        return math.sqrt(max(test.threshold, 0.0))

    def risk_interval(
        self,
        losses: ArrayLike,
        *,
        rkhs_norm: float | None = None,
        kl: float | None = None,
        loss_range: tuple[float, float] = (0, 1),
        delta: float = 0.05,
        slack: float = 0.0,
        seed: int = 0,
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> credal_risk.CredalRisk:
        """Bounds on the lowest and the highest risk over the set. The result also gives them at any other radius.

        The arguments are those of `certify`. `delta` includes the set's `radius_delta`, so with a radius taken from a
        target the bounds hold that target's risk at `delta`.

        Parameters
        ----------
        losses, rkhs_norm, kl, loss_range, delta, slack, seed
            As in `certify`.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        span = as_loss_range(loss_range)
        require_same_order(losses, "losses", self._row_labels, "source")
        values = as_losses(losses, self._size, span, kl)
        delta, slack = scalars.probability(delta, "delta"), scalars.non_negative(slack, "slack")
        if delta <= self._radius_delta:
            raise ValueError(f"delta must exceed the {self._radius_delta} that the radius has spent, got {delta}")
        norm = None if rkhs_norm is None else as_norm(rkhs_norm)
        if norm is not None and not isinstance(norm, FittedNorm) and self._automatic:
            raise ValueError("rkhs_norm means nothing beside an automatic bandwidth; build the set with a given sigma")
        with self._reference._open({}, backend, threads, precision, progress) as call:
            terms, x, seed = self._reference._terms, self._rows(call.job), scalars.seed(seed)
            used = fitted_or_tested_norm(norm, terms, x, values, call.job, delta=delta, seed=seed, slack=slack)
        return credal_risk.over_ball(values, span, used, slack, self._radius, delta, self._radius_delta)

    def worst_case(
        self,
        losses: ArrayLike,
        *,
        smooth: bool = False,
        tolerance: float = 1e-4,
        max_iterations: int = 5000,
        seed: int = 0,
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> stress.Reweighting:
        """The reweighting of the source rows, within the radius of equal weights, that has the highest mean loss.

        It is a stress test that shows which rows an adversary would pick, and needs no RKHS norm. It is no bound on a
        target's risk: it moves no mass outside these rows, and ignores sampling error.

        Parameters
        ----------
        losses : array
            The model's loss on each source row.
        smooth : bool
            Replace the losses by their kernel ridge regression, fitted on at most 1,000 rows that `seed` picks.
            Use it for 0/1 losses, where the adversary would otherwise pick out label noise.
        tolerance : float
            Stop at this duality gap, as a share of the losses' range.
        max_iterations : int
            Each costs one float64 product with the source's Gram matrix. The result's bracket holds at any number.
        seed : int
            For every random choice.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        search = stress.as_search(1, smooth, tolerance, max_iterations, seed)
        return self._extreme(losses, search, self._reference._open({}, backend, threads, precision, progress))

    def best_case(
        self,
        losses: ArrayLike,
        *,
        smooth: bool = False,
        tolerance: float = 1e-4,
        max_iterations: int = 5000,
        seed: int = 0,
        backend: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> stress.Reweighting:
        """As `worst_case`, for the lowest mean loss.

        Parameters
        ----------
        losses, smooth, tolerance, max_iterations, seed
            As in `worst_case`.
        backend, threads, precision, progress
            See `credal_fast`.
        """
        search = stress.as_search(-1, smooth, tolerance, max_iterations, seed)
        return self._extreme(losses, search, self._reference._open({}, backend, threads, precision, progress))

    def _extreme(self, losses: Any, search: stress.Search, call: Call) -> stress.Reweighting:
        with call:
            require_same_order(losses, "losses", self._row_labels, "source")
            values = as_vector(losses, "losses", self._size)
            return stress.extreme(self._reference._terms, self._rows(call.job), values, self._radius, search, call.job)

    def _source(self) -> Array:
        """All the source's rows, in their order."""
        kept, left_out = self._reference._x, self._reference._left_out
        if not len(left_out):
            return kept
        places = np.append(np.delete(np.arange(self._size), left_out), left_out)
        return np.concatenate([kept, self._fitting_rows])[np.argsort(places)]

    def _rows(self, job: Job) -> Array:
        return self._source() if job.dtype == FLOAT64 else narrowed(self._source(), "source", job)

    def __getstate__(self) -> dict[str, Any]:
        stored = self._reference.__getstate__()
        return {
            "format": _PICKLE_FORMAT,
            "x": self._source(),
            "radius": self._radius,
            "automatic": self._automatic,
            "radius_delta": self._radius_delta,
            **{name: stored[name] for name in ("kernel", "columns", "left_out", "options")},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], _PICKLE_FORMAT, "this CredalSet")
        x, left_out, columns = state["x"], state["left_out"], Columns.from_stored(state["columns"])
        self._reference = Reference.__new__(Reference)
        kept = x[np.delete(np.arange(len(x)), left_out)]
        self._reference._adopt(kept, state["kernel"], columns, left_out, state["options"])
        self._keep_fitting_rows(x)
        self._radius, self._radius_delta = state["radius"], state["radius_delta"]
        # In format 1, only an automatic bandwidth left rows out.
        self._automatic = state.get("automatic", len(state["left_out"]) > 0)
