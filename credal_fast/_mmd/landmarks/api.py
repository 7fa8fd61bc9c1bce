"""`landmark_mmd2`."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from credal_fast._arrays import scalars
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.families import as_kernel
from credal_fast._mmd import pairless
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.exact import require_pairs
from credal_fast._mmd.landmarks.estimate import estimate
from credal_fast._mmd.landmarks.rounds import WeightedSample
from credal_fast._mmd.mmd import open_call, point_estimate, pooled_kernel
from credal_fast._mmd.wording import comparison
from credal_fast._plots.estimates import plot_estimates
from credal_fast._results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class LandmarkMMD(Result):
    """An estimate of the value that `mmd2` would give on the same rows.

    Attributes
    ----------
    mmd2 : float
    standard_error : float
        Of `mmd2` around that exact value, not around the distributions' MMD². It includes rounding. 0 if all pairs
        were summed.
    kernel : Kernel
        The resolved kernel.
    landmarks : int
        How many were used. 0 if all pairs were summed.
    rows : (int, int)
        How many X and Y have.
    columns : tuple or None
        The names of the columns that were compared, if they have names.
    """

    __module__ = "credal_fast"
    _DERIVED = ("mmd",)

    mmd2: float
    standard_error: float
    kernel: Kernel = field(repr=False)
    landmarks: int
    rows: tuple[int, int] | None = None
    columns: tuple[Hashable, ...] | None = field(default=None, repr=False)

    @property
    def mmd(self) -> float:
        """The root of `mmd2`, or 0 where that is negative."""
        return math.sqrt(max(self.mmd2, 0.0))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimate with two standard errors on each side, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        margin, title = 2 * self.standard_error, "Where the sum over all pairs most likely lies"
        return plot_estimates(ax, {"": (self.mmd2, self.mmd2 - margin, self.mmd2 + margin)}, "MMD²", title)

    def __str__(self) -> str:
        text = f"MMD² is {self.mmd2:.6g}. All pairs of rows were summed, since landmarks would not have saved time."
        if self.landmarks:
            text = (
                f"MMD² is about {self.mmd2:.6g}, from {self.landmarks:,} landmarks. "
                f"Summing all pairs of rows would most likely change it by less than {2 * self.standard_error:.2g}."
            )
        return "\n".join([text, *comparison(self.kernel, self.rows, self.columns)])


def landmark_mmd2(
    X: Sample,
    Y: Sample,
    *,
    kernel: Kernel | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    standardize: bool | None = None,
    missing: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> LandmarkMMD:
    """The unbiased `mmd2` of large samples to within a tolerance, in nearly linear time.

    Each row is compared with a few landmark points, and a random share of the pairs corrects for what those miss.
    Where that would save little time, as on small samples or with a narrow or unbounded kernel, all pairs are summed.

    Parameters
    ----------
    X, Y : samples
        Also memory maps and Dask arrays.
    kernel : Kernel, optional
        By default `Gaussian()`. An automatic bandwidth is the median distance among the pooled rows.
    tolerance : float, optional
        The largest standard error. By default a third of what the exact value itself varies by when there is no shift,
        with rounding on top. One that float32's rounding would exceed is reached in float64.
    seed : int
        Chooses the landmarks and the pairs.
    standardize, missing, backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> rng = np.random.default_rng(0)
    >>> result = cf.landmark_mmd2(rng.normal(0, 1, (50_000, 3)), rng.normal(0.2, 1, (50_000, 3)))
    >>> round(result.mmd2, 2), result.standard_error < 1e-5
    (0.01, True)
    """
    kernel, seed = as_kernel(kernel), scalars.seed(seed)
    tolerance = None if tolerance is None else scalars.non_negative(tolerance, "tolerance")
    with open_call({"X": X, "Y": Y}, kernel, standardize, missing, backend, threads, precision, progress) as call:
        (x, y), job = call.samples, call.job
        require_pairs(len(x), "X")
        require_pairs(len(y), "Y")
        kernel = pooled_kernel(kernel, standardize, call)
        terms, found = describe(kernel, call.columns), None
        if kernel.bounded and not pairless.applies(terms, x, len(x) * len(y)):
            found = estimate(terms, WeightedSample(x), WeightedSample(y), job, seed, tolerance)
        compared = (len(x), len(y)), call.columns.names
        if found is None:
            exact = point_estimate(terms, x, y, job, "unbiased", 2, None)
            return LandmarkMMD(exact, 0.0, kernel, 0, *compared)
        warn_if_degenerate(found.sums, terms, x, y, job)
        return LandmarkMMD(found.sums.unbiased, found.standard_error, kernel, found.landmarks, *compared)
