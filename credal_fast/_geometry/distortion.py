"""How much a shift changes the mean distance from fixed points. docs/theory/proofs.md has the proofs."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Term
from credal_fast._backends.random import Stream, generator
from credal_fast._call import Call
from credal_fast._geometry.distances import as_gaussian, geodesics, squared_chords
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.holdout import first_rows, hold_out, wants_scaling
from credal_fast._messages import counted
from credal_fast._mmd import bracket
from credal_fast._plots.estimates import plot_estimates
from credal_fast._results import Result
from credal_fast.bounds import paper

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Distortion(Result):
    """The result of `distortion`. Its arrays are NumPy's, with one entry per anchor; each is target less source.

    Attributes
    ----------
    anchors : array
        One row per anchor.
    estimate, lower, upper : arrays
        The change in the mean geodesic distance, capped at `cap`, and an interval for the population's change.
        All intervals hold together at `delta`.
    uncapped : array
        The same change without the cap.
    spread_bound : float
        A bound on the size of `uncapped` for these samples, at any anchor, from their means and spreads.
    squared_chord : array
        The change in the mean squared chord distance.
    squared_chord_bound : float
        Twice an upper bound on the MMD. At `delta`, it bounds the population's `squared_chord`, in size, at any anchor.
    mmd : float
        The biased estimate.
    kernel, cap, delta
        As used.
    """

    anchors: Array = field(repr=False)
    estimate: Array
    lower: Array
    upper: Array
    uncapped: Array = field(repr=False)
    spread_bound: float
    squared_chord: Array = field(repr=False)
    squared_chord_bound: float
    mmd: float
    kernel: Kernel
    cap: float
    delta: float

    def paper_term(self, operator_norm: float) -> float:
        """Equation 11's sqrt(2 gamma) C_W MMD for this C_W, to compare with `uncapped`. It is not a bound.

        Parameters
        ----------
        operator_norm : float
            The paper's constant C_W.
        """
        return paper.equation_11(self.mmd, gamma=self.kernel.gamma, operator_norm=operator_norm)  # type: ignore[attr-defined]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each anchor's change with its interval, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        changes = dict(enumerate(zip(self.estimate, self.lower, self.upper, strict=True)))
        return plot_estimates(ax, changes, "change, in bandwidths", "The mean distance from each anchor")

    def __str__(self) -> str:
        return (
            f"The mean distance from {counted(len(self.estimate), 'anchor')} changed by {self.estimate.min():.3g} to "
            f"{self.estimate.max():.3g} bandwidths. With {100 * (1 - self.delta):.10g}% confidence, every change lies "
            f"between {self.lower.min():.3g} and {self.upper.max():.3g}."
        )


Distortion.__module__ = "credal_fast.geometry"  # not in its body: `dataclass` would need that module loaded


def distortion(
    source: Sample,
    target: Sample,
    anchors: int | Sample = 20,
    *,
    kernel: Kernel | None = None,
    cap: float = 3.0,
    delta: float = 0.05,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Distortion:
    """Measure, for each anchor, how much further the target's rows lie from it than the source's, on average.

    Parameters
    ----------
    source : sample
        The features of rows on which the model was validated.
    target : sample
        The features of the new rows.
    anchors : int or array
        A number of random source rows, which are then left out; or points that depend on neither sample.
    kernel : Gaussian, optional
        An automatic bandwidth is fitted on a few random source rows, which are then left out.
    cap : float
        Geodesic distances, which are in bandwidths, count up to this. The intervals' width is proportional to it.
        Choose it before seeing the data.
    delta : float
        The chance that the result does not hold.
    seed : int
        For every random choice.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> result = cf.geometry.distortion(np.zeros(1000), np.ones(1000), [0, 1], kernel=cf.Gaussian(2.0))
    >>> result.estimate.round(3).tolist(), result.lower.round(3).tolist()
    ([0.5, -0.5], [0.301, -0.699])
    """
    kernel, cap = as_gaussian(kernel), scalars.positive(cap, "cap")
    delta, seed = scalars.probability(delta, "delta"), scalars.seed(seed)
    count = scalars.integer(anchors, "anchors", 1) if isinstance(anchors, numbers.Real) else 0
    samples = {"source": source, "target": target} | ({} if count else {"anchors": anchors})
    with Call(
        samples, backend, threads, precision, progress, fit_rows=first_rows(seed), keep=kernel._asks(None)
    ) as call:
        x, y, points = call.samples[0], call.samples[1], call.samples[-1]
        if count >= len(x):
            raise ValueError(f"source needs more rows than the {count} anchors to take from it, got {len(x)}")
        scaling, keep = wants_scaling(None, kernel, call), count + 1
        held = hold_out(kernel, x, call.columns, call.job, seed=seed, standardize=scaling, name="source", keep=keep)
        x = held.rest(x)
        if count:
            order = generator(seed, Stream.ANCHOR_ROWS).permutation(len(x))
            points, x = x[order[:count]], x[np.sort(order[count:])]
        (term,) = terms = describe(held.kernel, call.columns)
        x_job, y_job, mmd_job = call.job.split(len(points) * len(x), len(points) * len(y), (len(x) + len(y)) ** 2 / 2)
        before, after = mean_distances(term, points, x, cap, x_job), mean_distances(term, points, y, cap, y_job)
        estimate = after.capped - before.capped
        margin = capped_margin(cap, len(x), len(y), delta / len(points))
        ends = bracket.bracket(terms, x, y, mmd_job, bracket.Plan(delta=delta, side="upper"))
        return Distortion(
            anchors=to_host(points).copy(),
            estimate=estimate,
            lower=np.maximum(estimate - margin, -cap),
            upper=np.minimum(estimate + margin, cap),
            uncapped=after.plain - before.plain,
            spread_bound=_spread_bound(term, x, y, call.job._replace(report=None)),
            squared_chord=after.squared_chord - before.squared_chord,
            squared_chord_bound=2 * ends.upper,
            mmd=ends.mmd,
            kernel=held.kernel,
            cap=cap,
            delta=delta,
        )


class MeanDistances(NamedTuple):
    """From each anchor to the rows of a sample."""

    capped: Array
    plain: Array
    squared_chord: Array


def mean_distances(gaussian: Term, anchors: Array, x: Array, cap: float, job: Job) -> MeanDistances:
    """In float64, since a distance is only promised to be accurate relative to the largest one."""
    sums, step = np.zeros((3, len(anchors))), max(1, _BLOCK_VALUES // len(anchors))
    starts = range(0, len(x), step)
    for start, block_job in zip(starts, job._replace(dtype=FLOAT64).split(*[1] * len(starts)), strict=True):
        block = geodesics(gaussian, anchors, x[start : start + step], block_job)
        sums += [to_host(values.sum(axis=1)) for values in (np.minimum(block, cap), block, squared_chords(block))]
    return MeanDistances(*sums / len(x))


def capped_margin(cap: float, m: int, n: int, delta: float) -> float:
    """Hoeffding's two-sided radius for a difference of two means of values in [0, cap]."""
    return cap * math.sqrt((1 / m + 1 / n) * (math.log(2) - math.log(delta)) / 2)


def _spread_bound(gaussian: Term, x: Array, y: Array, job: Job) -> float:
    """The distance between the two means, plus the larger mean distance of a sample from its own mean."""
    x_centre, y_centre = (sample.mean(axis=0, dtype=FLOAT64, keepdims=True) for sample in (x, y))
    apart, *spreads = (
        float(mean_distances(gaussian, centre, sample, math.inf, job).plain[0])
        for centre, sample in ((x_centre, y_centre), (x_centre, x), (y_centre, y))
    )
    return apart + max(spreads)
