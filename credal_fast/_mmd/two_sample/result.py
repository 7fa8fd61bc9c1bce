"""What a test returns."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from credal_fast._arrays.convert import Array
from credal_fast._kernels.base import Kernel
from credal_fast._messages import counted, labelled, listing, printable
from credal_fast._mmd.wording import comparison
from credal_fast._results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class MMDTest(Result):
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
        For "learned", its `scale` is the one that was learned.
    method : str
    alpha : float
    seed : int
        The seed that was used, which repeats the result.
    permutations : int or None
    can_reject : bool
        False if there are too few rows, groups or permutations for any values to be rejected at `alpha`.
    rows : (int, int)
        How many rows of X and of Y the statistic rests on.
    columns : tuple or None
        The names of the columns that were compared, if they have names.
    relevance : dict or None
        For "learned": each column's share of the learned metric, by name or position, the largest first. Columns
        on which the difference does not rest get 0, and the shares add up to 1. Read them only if the test rejects.
    """

    __module__ = "credal_fast"
    _OMITTED = ("null_distribution",)

    statistic: float
    pvalue: float
    reject: bool
    threshold: float
    null_distribution: Array | None = field(repr=False, compare=False)
    kernel: Kernel = field(repr=False)
    method: str
    alpha: float
    seed: int
    permutations: int | None = None
    can_reject: bool = True
    rows: tuple[int, int] | None = None
    columns: tuple[Hashable, ...] | None = field(default=None, repr=False)
    relevance: dict[Hashable, float] | None = field(default=None, repr=False, hash=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the statistic beside its threshold and its permuted values, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        from credal_fast._plots.shift import plot_test

        title = f"The {self.method} test: the p-value is {self.pvalue:.4g}"
        return plot_test(ax, self.statistic, self.threshold, self.null_distribution, title)

    def __str__(self) -> str:
        pvalue, level = f"the p-value is {self.pvalue:.4g}", f"the level of {self.alpha:g}"
        if self.reject:
            verdict = f"The samples differ: {pvalue}, within {level} for independent rows."
        elif self.can_reject:
            verdict = f"No difference was shown: {pvalue}, above {level}. A small one may still exist."
        else:
            verdict = f"No difference could be shown: there are too few rows, groups or permutations for {level}."
        null = self.null_distribution
        basis = "a normal approximation" if null is None else counted(len(null), "permutation")
        statistic = f"{self.statistic:.6g}; the {self.method} test rejects above {self.threshold:.6g}, from {basis}"
        lines = [verdict, labelled("Statistic", statistic)]
        if self.relevance and self.reject:
            shares = (f"{printable(str(name))} {share:.0%}" for name, share in self.relevance.items() if share >= 0.05)
            lines.append(labelled("Where", listing(shares, 8) or "no column has 5% of the learned metric"))
        return "\n".join([*lines, *comparison(self.kernel, self.rows, self.columns)])
