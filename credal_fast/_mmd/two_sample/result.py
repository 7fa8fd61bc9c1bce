"""What a test returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from credal_fast._arrays.convert import Array
from credal_fast._kernels.base import Kernel


class Verdict(NamedTuple):
    """`statistic > threshold` exactly when `pvalue <= alpha`."""

    statistic: float
    pvalue: float
    threshold: float
    null: Array | None = None


@dataclass(frozen=True)
class MMDTest:
    """The result of a test of whether two samples come from one distribution.

    Attributes
    ----------
    statistic : float
        An unbiased estimate of MMD². For "landmark", of the part of it that the landmarks span. For "fuse" and "agg", a
        score that combines several kernels.
    pvalue : float
        Never 0.
    reject : bool
        `pvalue <= alpha`, which is the same as `statistic > threshold`.
    threshold : float
        Infinite if there are too few permutations, or rows, ever to reject.
    null_distribution : numpy.ndarray or None
        The statistic under each permutation. None for "cross", "linear" and "block", which take none.
    kernel : Kernel
        The resolved kernel. For "fuse" and "agg", usually a `Mixture` whose members are the kernels that were tried.
    method : str
    alpha : float
    seed : int
        The seed that was used, which repeats the result.
    """

    __module__ = "credal_fast"

    statistic: float
    pvalue: float
    reject: bool
    threshold: float
    null_distribution: Array | None = field(repr=False, compare=False)
    kernel: Kernel = field(repr=False)
    method: str
    alpha: float
    seed: int

    def __str__(self) -> str:
        level = f"the level of {self.alpha:g}"
        if self.reject:
            return f"The samples differ: the p-value is {self.pvalue:.4g}, within {level} for independent rows."
        return f"No difference was shown: the p-value is {self.pvalue:.4g}, above {level}. A small one may still exist."
