"""`mmd_interval`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from credal_fast._arrays import scalars
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._call import Call
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_kernel
from credal_fast._kernels.holdout import first_rows, hold_out, standardized, wants_scaling
from credal_fast._mmd import bracket, paired
from credal_fast._mmd.mmd import ESTIMATORS, point_estimate


@dataclass(frozen=True)
class MMDInterval:
    """A confidence interval for the population MMD (not its square).

    Attributes
    ----------
    mmd : float
        The root of the estimate, or 0 where that is negative.
    lower, upper : float
        Each fails with probability at most `delta / 2`.
    kernel : Kernel
        The resolved kernel that all three refer to.
    delta : float
    """

    __module__ = "credal_fast"

    mmd: float
    lower: float
    upper: float
    kernel: Kernel
    delta: float


def mmd_interval(
    X: Sample,
    Y: Sample,
    *,
    kernel: Kernel | None = None,
    estimator: str = "biased",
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

    The rows must be independent draws, and X independent of Y.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample
        A row for each observation, with the columns of the first sample.
    kernel : Kernel, optional
        A bounded kernel, by default `Gaussian()`. An automatic bandwidth is fitted on a few random rows of X, which
        are then left out. A given one must not have been chosen by looking at X or Y.
    estimator : "biased", "unbiased", "linear" or "block"
        As in `mmd2`. "unbiased" changes `.mmd` alone: the ends rest on the biased estimate, which their proofs need.
    bound : "hoeffding" or "bernstein"
        "bernstein" adapts to the variance, and is usually narrower for all but the block estimator. Choose before
        seeing the data: the narrower of the two does not hold at `delta`.
    delta : float
        The chance that the interval misses.
    block_size
        As in `mmd2`.
    seed : int
        Chooses the rows left out, and the pairing of the linear and block estimators.
    standardize, missing
        See `credal_fast`. Both are fitted on the rows left out.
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
    kernel = as_kernel(kernel)
    bracket.require_bounded(kernel)
    found = estimate(
        X, Y, kernel=kernel, estimator=estimator, bound=bound, delta=delta, block_size=block_size, seed=seed,
        standardize=standardize, missing=missing, backend=backend, threads=threads, precision=precision,
        progress=progress,
    )  # fmt: skip
    assert found.ends is not None
    return MMDInterval(*found.ends, found.kernel, found.plan.delta)


class Estimate(NamedTuple):
    """Every number comes from one kernel and one set of rows."""

    mmd2: float
    ends: bracket.Bracket | None
    """None for an unbounded kernel."""
    kernel: Kernel
    plan: bracket.Plan
    held_out: int
    """The rows of X that fitted the kernel."""
    used: tuple[int, int]


def estimate(
    X: Any,
    Y: Any,
    *,
    kernel: Kernel,
    estimator: str,
    bound: str,
    delta: float,
    block_size: int | None,
    seed: int,
    standardize: bool | None,
    backend: str,
    threads: int | None,
    missing: str = "error",
    precision: str | None = None,
    progress: Progress = None,
) -> Estimate:
    """`mmd_interval` with all that it finds on the way, for any kernel."""
    scalars.choice(estimator, "estimator", ESTIMATORS)
    scalars.choice(bound, "bound", bracket.BOUNDS)
    delta, seed = scalars.probability(delta, "delta"), scalars.seed(seed)
    fit_rows = first_rows(seed, bracket.rows_needed(estimator, bound)) if kernel.bounded else None
    with Call(
        {"X": X, "Y": Y},
        backend,
        threads,
        precision,
        progress,
        storage=Storage.CLUSTER,
        missing=missing,
        fit_rows=fit_rows,
    ) as call:
        standardize = wants_scaling(standardize, kernel, call)
        x, y = call.samples
        given = {"X": len(x), "Y": len(y)}
        bracket.require_rows(given, estimator, bound)
        keep = bracket.rows_needed(estimator, bound)
        if block_size is not None:
            keep = paired.check_block_size(block_size, estimator, len(x), len(y))
        if kernel.bounded:
            holdout = hold_out(kernel, x, call.columns, call.job, seed=seed, standardize=standardize, keep=keep)
            kernel, x = holdout.kernel, holdout.rest(x)
        elif standardize:  # no confidence level is stated, so no row need be left out
            kernel = standardized(kernel, x, call.columns)
        size = paired.check_block_size(block_size, estimator, len(x), len(y))
        bracket.announce_unequal_sizes(given, {"X": len(x), "Y": len(y)}, estimator, size)
        plan, terms = bracket.Plan(estimator, bound, delta, "both", size, seed), describe(kernel, call.columns)
        if kernel.bounded:
            value, ends = bracket.measure(terms, x, y, call.job, plan)
        else:
            value, ends = point_estimate(terms, False, x, y, call.job, estimator, size, seed), None
    used = (len(x), len(y))
    if estimator in ("linear", "block"):
        used = (paired.rows_used(*used, size),) * 2
    return Estimate(value, ends, kernel, plan, given["X"] - len(x), used)
