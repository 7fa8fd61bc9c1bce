"""`mmd_interval`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from credal_fast._arrays import scalars
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._call import Call
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_kernel
from credal_fast._kernels.holdout import first_rows, hold_out, wants_scaling
from credal_fast._messages import labelled
from credal_fast._mmd import bracket, paired
from credal_fast._mmd.error_bar import normal_bracket
from credal_fast._mmd.mmd import ESTIMATORS, pooled_kernel
from credal_fast._mmd.wording import comparison
from credal_fast._plots.estimates import plot_estimates
from credal_fast._results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class MMDInterval(Result):
    """A confidence interval for the population MMD (not its square).

    Attributes
    ----------
    mmd : float
        The root of the estimate, or 0 where that is negative.
    lower, upper : float
        Each fails with probability at most `delta / 2`. With `bound="normal"` that is approximate.
    kernel : Kernel
        The resolved kernel that all three refer to.
    delta, estimator, bound, block_size
        As used.
    mmd2 : float
        The estimate of MMD², which may be negative.
    rows : (int, int)
        How many rows of X and of Y it rests on.
    held_out : int
        How many more rows of X fitted the kernel.
    columns : tuple or None
        The names of the columns that were compared, if they have names.
    standard_error : float or None
        Of `mmd2`, with `bound="normal"`. Where there is no shift it is about 1.4 times too large.
    """

    __module__ = "credal_fast"

    mmd: float
    lower: float
    upper: float
    kernel: Kernel
    delta: float
    mmd2: float | None = None
    estimator: str | None = None
    bound: str | None = None
    block_size: int | None = field(default=None, repr=False)
    rows: tuple[int, int] | None = None
    held_out: int = field(default=0, repr=False, compare=False)
    columns: tuple[Hashable, ...] | None = field(default=None, repr=False)
    standard_error: float | None = None

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimate with its interval, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        return plot_estimates(ax, {"": (self.mmd, self.lower, self.upper)}, "MMD", f"The MMD, with {self._level()}")

    def _level(self) -> str:
        level = f"{100 * (1 - self.delta):.10g}% confidence for independent rows"
        return f"asymptotic {level}" if self.bound == "normal" else level

    def __str__(self) -> str:
        lines = [f"The MMD is about {self.mmd:.6g}: from {self.lower:.6g} to {self.upper:.6g}, with {self._level()}."]
        if self.lower == 0:
            smaller = "smaller" if self.bound == "normal" else "far smaller"
            lines.append(f"That includes 0, which does not rule out a shift: a test finds {smaller} ones.")
        if self.mmd2 is not None:
            blocks = f", in blocks of {self.block_size:,}" if self.block_size else ""
            noise = "; it can fall below 0 by chance" if self.mmd2 < 0 else ""
            error = "" if self.standard_error is None else f", with a standard error of {self.standard_error:.2g}"
            lines.append(labelled("MMD²", f"{self.mmd2:.6g}{error} (the {self.estimator} estimate{blocks}{noise})"))
        return "\n".join([*lines, *comparison(self.kernel, self.rows, self.columns, self.held_out)])


def check_plan(
    kernel: Kernel, estimator: str | None, estimators: tuple[str, ...], bound: str, delta: float
) -> bracket.Plan:
    bracket.require_bounded(kernel, scalars.choice(bound, "bound", bracket.ALL_BOUNDS))
    if estimator is None:
        estimator = "unbiased" if bound == "normal" else "biased"
    return bracket.Plan(scalars.choice(estimator, "estimator", estimators), bound, scalars.probability(delta, "delta"))


def interval_of(
    ends: bracket.Bracket,
    kernel: Kernel,
    plan: bracket.Plan,
    rows: tuple[int, int],
    columns: tuple[Hashable, ...] | None,
    held_out: int = 0,
) -> MMDInterval:
    return MMDInterval(
        **ends._asdict(),
        kernel=kernel,
        delta=plan.delta,
        estimator=plan.estimator,
        bound=plan.bound,
        block_size=plan.size if plan.estimator == "block" else None,
        rows=rows,
        held_out=held_out,
        columns=columns,
    )


def mmd_interval(
    X: Sample,
    Y: Sample,
    *,
    kernel: Kernel | None = None,
    estimator: str | None = None,
    bound: str = "hoeffding",
    delta: float = 0.05,
    block_size: int | None = None,
    seed: int = 0,
    standardize: bool | None = None,
    missing: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> MMDInterval:
    """An interval that holds the population MMD with probability at least 1 - delta, at any sample size.

    `bound="normal"` gives a standard error instead, and a far narrower interval that is only asymptotic. The rows must
    be independent draws, and X independent of Y.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample
        A row for each observation, with the columns of the first sample.
    kernel : Kernel, optional
        A bounded kernel, by default `Gaussian()`. An automatic bandwidth is fitted on a few random rows of X, which
        are then left out. A given one must not have been chosen by looking at X or Y. "normal" takes any kernel, and
        fits it on all rows, as `mmd2` does.
    estimator : "biased", "unbiased", "linear" or "block", optional
        As in `mmd2`. By default "biased", or "unbiased" for "normal". The ends always rest on that default, so the
        other of the two changes only the estimate, and the ends as far as they must include it.
    bound : "hoeffding", "bernstein" or "normal"
        "bernstein" adapts to the variance, and is usually narrower than "hoeffding" for all but the block estimator.
        "normal" needs a few hundred rows. Choose before seeing the data: the narrowest does not hold at `delta`.
    delta : float
        The chance that the interval misses.
    block_size
        As in `mmd2`.
    seed : int
        Chooses the rows left out, the pairing of the linear and block estimators, and the bins from which "normal"
        takes a large sample's standard error.
    standardize, missing
        See `credal_fast`. Both are fitted on the same rows as the bandwidth.
    backend, threads, precision, progress
        See `credal_fast`.

    Returns
    -------
    MMDInterval

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> result = cf.mmd_interval(np.zeros(500), np.ones(1000), kernel=cf.Gaussian(1.0))
    >>> [round(value, 3) for value in (result.lower, result.mmd, result.upper)]
    [0.78, 0.887, 0.992]
    """
    kernel, seed = as_kernel(kernel), scalars.seed(seed)
    plan = check_plan(kernel, estimator, ESTIMATORS, bound, delta)
    estimator, samples, held_out = plan.estimator, {"X": X, "Y": Y}, 0
    keep = bracket.rows_needed(estimator, bound)
    fit_rows = None if bound == "normal" else first_rows(seed, keep)
    tables: dict[str, Any] = {"missing": missing, "fit_rows": fit_rows, "keep": kernel._asks(standardize)}
    with Call(samples, backend, threads, precision, progress, storage=Storage.CLUSTER, **tables) as call:
        x, y = call.samples
        given = {"X": len(x), "Y": len(y)}
        bracket.require_rows(given, estimator, bound)
        if block_size is not None:
            keep = paired.check_block_size(block_size, estimator, len(x), len(y))
        if bound == "normal":
            kernel = pooled_kernel(kernel, standardize, call)
        else:
            scaling = wants_scaling(standardize, kernel, call)
            holdout = hold_out(kernel, x, call.columns, call.job, seed=seed, standardize=scaling, keep=keep)
            kernel, x, held_out = holdout.kernel, holdout.rest(x), len(holdout.left_out)
        size = paired.check_block_size(block_size, estimator, len(x), len(y))
        bracket.announce_unequal_sizes(given, {"X": len(x), "Y": len(y)}, estimator, size)
        plan, terms = plan._replace(size=size, seed=seed), describe(kernel, call.columns)
        ends = (normal_bracket if bound == "normal" else bracket.bracket)(terms, x, y, call.job, plan)
    rows = (paired.rows_used(len(x), len(y), size),) * 2 if estimator in ("linear", "block") else (len(x), len(y))
    return interval_of(ends, kernel, plan, rows, call.columns.names, held_out)
