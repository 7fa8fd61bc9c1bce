"""`mmd_interval`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from credal_fast._arrays import scalars
from credal_fast._backends.progress import Progress
from credal_fast._call import Call
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_kernel
from credal_fast._kernels.holdout import hold_out
from credal_fast._mmd import bracket, paired
from credal_fast._mmd.mmd import ESTIMATORS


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
    X: Any,
    Y: Any,
    *,
    kernel: Kernel | None = None,
    estimator: str = "biased",
    bound: str = "hoeffding",
    delta: float = 0.05,
    block_size: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> MMDInterval:
    """An interval that holds the population MMD with probability at least 1 - delta, at any sample size.

    The rows must be independent draws, and X independent of Y.

    Parameters
    ----------
    kernel : Kernel, optional
        A bounded kernel, by default `Gaussian()`. An automatic bandwidth is fitted on a few random rows of X, which
        are then left out. A given one must not have been chosen by looking at X or Y.
    estimator : "biased", "unbiased", "linear" or "block"
        As in `mmd2`. "unbiased" changes `.mmd` alone: the ends rest on the biased estimate, which their proofs need.
    bound : "hoeffding" or "bernstein"
        "bernstein" adapts to the variance, and is usually narrower for all but the block estimator. Choose before
        seeing the data: the narrower of the two does not hold at `delta`.
    seed : int
        Chooses the rows left out, and the pairing of the linear and block estimators.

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
    scalars.choice(estimator, "estimator", ESTIMATORS)
    scalars.choice(bound, "bound", bracket.BOUNDS)
    delta, seed = scalars.probability(delta, "delta"), scalars.seed(seed)
    with Call({"X": X, "Y": Y}, backend, threads, precision, progress, storage=Storage.CLUSTER) as call:
        x, y = call.samples
        given = {"X": len(x), "Y": len(y)}
        bracket.require_rows(given, estimator, bound)
        keep = bracket.rows_needed(estimator, bound)
        if block_size is not None:
            keep = paired.check_block_size(block_size, estimator, len(x), len(y))
        holdout = hold_out(kernel, x, call.columns, call.job, seed=seed, keep=keep)
        x = holdout.rest(x)
        size = paired.check_block_size(block_size, estimator, len(x), len(y))
        bracket.announce_unequal_sizes(given, {"X": len(x), "Y": len(y)}, estimator, size)
        plan = bracket.Plan(estimator, bound, delta, "both", size, seed)
        ends = bracket.bracket(describe(holdout.kernel, call.columns), x, y, call.job, plan)
        return MMDInterval(*ends, holdout.kernel, delta)
