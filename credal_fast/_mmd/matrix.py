"""`mmd_matrix`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.memory import require_memory
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Groups, Job, Terms
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_kernel
from credal_fast._messages import Message, printable, quoted
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._mmd.exact import without_linear_offset
from credal_fast._mmd.mmd import open_call, pooled_kernel
from credal_fast._results import Result
from credal_fast._tables.alignment import require_same_order
from credal_fast._tables.levels import as_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class MMDMatrix(Result):
    """The MMD² between every two groups of rows.

    Attributes
    ----------
    groups : numpy.ndarray
        The distinct labels, sorted.
    values : numpy.ndarray
        Symmetric, with 0 on the diagonal. `values[a, b]` is `mmd2` of the rows of `groups[a]` and `groups[b]`.
    kernel : Kernel
        The resolved kernel, which is the same for all pairs.
    """

    __module__ = "credal_fast"

    groups: Array
    values: Array
    kernel: Kernel = field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the MMDs as a heat map, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        from credal_fast._plots.shift import plot_heat

        names = [printable(str(label)) for label in self.groups]
        axes: Axes = plot_heat(ax, np.sqrt(np.maximum(self.values, 0)), names, names, "MMD")
        return axes

    def __str__(self) -> str:
        if len(self.groups) < 2:
            return "There is only one group, so nothing was compared."
        above = np.triu_indices(len(self.groups), 1)
        best = int(self.values[above].argmax())
        first, second = (quoted(str(self.groups[side[best]])) for side in above)
        return (
            f"MMD² between every two of {len(self.groups):,} groups. The median is {np.median(self.values[above]):.4g}."
            f"\nThe groups {first} and {second} differ the most, at {self.values[above][best]:.4g}."
        )


def mmd_matrix(
    X: Sample,
    groups: ArrayLike,
    *,
    kernel: Kernel | None = None,
    estimator: str = "unbiased",
    standardize: bool | None = None,
    missing: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> MMDMatrix:
    """The squared MMD between every two groups of rows, such as weeks or sites, in one pass over the pairs.

    Parameters
    ----------
    X : sample
        The rows of all groups, in any order.
    groups : array
        A label for each row: a number, a text or a date.
    kernel : Kernel, optional
        By default `Gaussian()`. An automatic bandwidth is the median distance among all rows.
    estimator : "unbiased" or "biased"
        The first needs two rows in each group.
    standardize, missing, backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import credal_fast as cf
    >>> result = cf.mmd_matrix([0, 2, 1, 3], ["a", "b", "a", "b"], kernel=cf.Gaussian(1.0))
    >>> result.groups.tolist(), result.values.round(4).tolist()
    (['a', 'b'], [[0.0, 0.7689], [0.7689, 0.0]])
    """
    kernel = as_kernel(kernel)
    scalars.choice(estimator, "estimator", ("unbiased", "biased"))
    require_same_order(groups, "groups", X, "X")
    with open_call({"X": X}, kernel, standardize, missing, backend, threads, precision, progress) as call:
        (x,), job = call.samples, call.job
        labels, sizes, order = as_groups(groups, "groups", len(x))
        if estimator == "unbiased" and sizes.min() < 2:
            template = "group {label} has 1 row, and this estimator needs 2; `estimator='biased'` takes 1"
            raise ValueError(Message("few_rows", template, label=quoted(str(labels[sizes.argmin()]))))
        require_memory(40 * len(sizes) ** 2, f"a matrix of {len(sizes):,} groups", "use fewer groups")
        kernel = pooled_kernel(kernel, standardize, call)
        terms = describe(kernel, call.columns)
        values = between_groups(terms, x, Groups(sizes, order), estimator, job)
        if len(sizes) > 1:
            first, second = (x[order[start : start + min(size, 256)]] for start, size in ((0, sizes[0]), sizes[:2]))
            warn_if_terms_degenerate(values, terms, first, second, job)
        return MMDMatrix(labels, values, kernel)


def between_groups(terms: Terms, x: Array, groups: Groups, estimator: str, job: Job) -> Array:
    x, _, job = without_linear_offset(terms, x, x[:0], job)
    sums, sizes = job.backend.group_sums(terms, x, groups, None, None, job.as_asked()), groups.sizes.astype(FLOAT64)
    means = sums.pairs[0] / np.outer(sizes, sizes)
    if estimator == "unbiased":
        within = means.diagonal() * sizes / (sizes - 1)
    else:
        within = means.diagonal() + sums.diagonal[0] / sizes**2
    values: Array = (within[:, None] - means) + (within - means)
    np.fill_diagonal(values, 0.0)
    return np.maximum(values, 0.0) if estimator == "biased" and all(term.coef0 >= 0 for term in terms) else values
