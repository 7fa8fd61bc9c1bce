"""A bandwidth chosen by how well it lets the source losses be predicted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array, to_host
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.samples import as_vector
from credal_fast._backends.progress import Progress
from credal_fast._backends.random import Stream, generator
from credal_fast._call import Call
from credal_fast._fits import ridge
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._kernels.families import RadialKernel, as_kernel
from credal_fast._kernels.holdout import standardized, wants_scaling
from credal_fast._kernels.views import as_tuple
from credal_fast._plots.estimates import plot_estimates
from credal_fast._results import Result
from credal_fast._tables.alignment import require_same_order
from credal_fast._warnings import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_ROWS = 10
# Each candidate decomposes a Gram matrix of this many rows: 128 MB and some seconds at the limit.
_MOST_ROWS = 4000


@dataclass(frozen=True, eq=False)
class BandwidthChoice(Result):
    """The result of `cross_validate_bandwidth`.

    Attributes
    ----------
    kernel : Kernel
        The resolved kernel.
    used, kept : NumPy arrays
        The sorted positions of the source rows that chose it, and of all the others. Only `source[kept]` and
        `losses[kept]` can carry a confidence statement with this kernel.
    sigmas, explained : tuples of float
        The candidates, and for each the share of the losses' variance that it predicts, leaving each row out in turn.
        The best of them is optimistic, because it was picked.
    """

    __module__ = "credal_fast"

    kernel: Kernel
    used: Array = field(repr=False)
    kept: Array = field(repr=False)
    sigmas: tuple[float, ...]
    explained: tuple[float, ...]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how well each candidate predicts the losses, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        scores = {f"{sigma:.3g}": [share] for sigma, share in zip(self.sigmas, self.explained, strict=True)}
        return plot_estimates(ax, scores, "share of the losses' variance", "What each bandwidth predicts")

    def __str__(self) -> str:
        return (
            f"Chose {self.kernel!r} on {len(self.used):,} rows, where the best candidate predicts "
            f"{max(*self.explained, 0.0):.0%} of the losses' variance. Use the {len(self.kept):,} rows in `kept`."
        )


def cross_validate_bandwidth(
    source: Sample,
    losses: ArrayLike,
    *,
    kernel: Kernel | None = None,
    factors: Iterable[float] = (0.125, 0.25, 0.5, 1, 2, 4),
    rows: int | None = None,
    standardize: bool | None = None,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> BandwidthChoice:
    """The bandwidth at which kernel ridge regression predicts the losses best, by leave-one-out error.

    A risk interval assumes that the expected loss is a smooth function under the kernel, so that is what is tuned.
    Equal rows count as one, with their mean loss.
    The choice spends some source rows: go on with those in the result's `kept`. If no candidate predicts better than
    the mean loss does, this warns and returns the median distance.

    Parameters
    ----------
    source : sample
        The features of rows on which the model was validated.
    losses : array
        The model's loss on each source row.
    kernel : Kernel, optional
        A Gaussian (the default), Laplacian, Matern or RationalQuadratic without a bandwidth.
    factors : numbers
        The candidates, as multiples of the median distance.
    rows : int, optional
        How many random rows to spend, from 10 to 4,000. By default a third of them, and at most 1,000.
    standardize : bool
        Also scale the columns by their spread on those rows.
    seed : int
        For every random choice.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> x = np.linspace(0, 10, 300)
    >>> choice = cf.cross_validate_bandwidth(x, np.sin(3 * x) > 0)
    >>> choice.kernel.sigma < cf.median_bandwidth(x) / 2, len(choice.used), len(choice.kept)
    (True, 100, 200)
    """
    kernel = as_kernel(kernel)
    if not isinstance(kernel, RadialKernel) or kernel.resolved:
        raise ValueError(f"kernel must have one bandwidth left to choose, such as Gaussian(); got {kernel!r}")
    multiples = sorted({scalars.positive(factor, "each of factors") for factor in as_tuple(factors, "factors")})
    seed = scalars.seed(seed)

    def draw(length: int) -> Array:
        return np.sort(generator(seed, Stream.VALIDATION_ROWS).choice(length, _count(rows, length), replace=False))

    keep = kernel._asks(standardize)
    with Call({"source": source}, backend, threads, precision, progress, fit_rows=draw, keep=keep) as call:
        (x,), quiet = call.samples, call.job._replace(report=None)
        require_same_order(losses, "losses", source, "source")
        values = as_vector(losses, "losses", len(x))
        used = draw(len(x))
        x, values, kept = x[used], values[used], np.delete(np.arange(len(x)), used)
        scaled = standardized(kernel, x, call.columns, wants_scaling(standardize, kernel, call))
        median = fit_kernel(scaled, [x], call.columns, quiet)
        assert isinstance(median, RadialKernel)
        assert median.sigma is not None
        sigmas = [median.sigma * factor for factor in multiples]
        explained = [0.0] * len(sigmas)
        # Losses of at most 1 in size, so that no square overflows.
        x, values = _distinct(x, values / (np.abs(values).max() or 1.0), describe(median, call.columns)[0].columns)
        if values.min() < values.max():
            for index, job in enumerate(call.job.split(*[1] * len(sigmas))):
                terms = describe(median._replace(sigma=sigmas[index]), call.columns)
                explained[index] = 1 - ridge.leave_one_out(terms, x, values, job).error / ridge.constant_error(values)
        best = int(np.argmax(explained))
        if explained[best] <= 0:
            warn(f"no bandwidth predicts the losses better than their mean on {len(used)} rows; using the median")
        chosen = median._replace(sigma=sigmas[best]) if explained[best] > 0 else median
        return BandwidthChoice(chosen, used, kept, tuple(sigmas), tuple(explained))


def _distinct(x: Array, values: Array, columns: tuple[int, ...] | None) -> tuple[Array, Array]:
    """One row, with their mean value, for each set of equal rows. A tiny bandwidth would win by recalling the twin."""
    seen = to_host(x if columns is None else x[:, list(columns)])
    _, first, groups, sizes = np.unique(seen, axis=0, return_index=True, return_inverse=True, return_counts=True)
    groups = groups.ravel()
    # Around each set's first value, so that equal values stay exactly equal.
    return x[first], values[first] + np.bincount(groups, values - values[first][groups]) / sizes


def _count(rows: int | None, available: int) -> int:
    if rows is None:
        count = max(min(available // 3, ridge.FIT_ROWS), _FEWEST_ROWS)
    elif (count := scalars.integer(rows, "rows", _FEWEST_ROWS)) > _MOST_ROWS:
        raise ValueError(f"rows must be at most {_MOST_ROWS}, got {count}")
    if count > available:
        raise ValueError(f"source has {available} rows, fewer than the {count} to cross-validate on")
    return count
