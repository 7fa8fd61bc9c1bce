"""A shift class by class, since a rare class can move far while the overall MMD stays small."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Terms
from credal_fast._backends.random import Stream, generator
from credal_fast._call import Call
from credal_fast._geometry.distances import as_gaussian
from credal_fast._geometry.distortion import capped_margin, mean_distances
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.holdout import first_rows, hold_out, wants_scaling
from credal_fast._mmd import bracket
from credal_fast._plots.estimates import plot_estimates
from credal_fast._results import Result
from credal_fast._tables.alignment import require_same_order
from credal_fast._tables.levels import match_levels, read_levels
from credal_fast.bounds import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# With fewer rows the intervals cover most of their range.
_FEWEST_ROWS = 20
# The mean of this many rows lies within a fifth of the class's spread from its centre.
_ANCHOR_ROWS = 25


@dataclass(frozen=True)
class ClassDistortion(Result):
    """One class in the result of `class_distortion`. With insufficient data, the four measurements are None.

    Attributes
    ----------
    status : "measured" or "insufficient data"
        A class needs 20 rows in each sample.
    source_rows, target_rows : int
        The class's rows, less those that fitted an automatic bandwidth.
    distortion : float or None
        How much further the class's target rows lie from its source centre than its source rows do, as a mean of
        capped geodesic distances. Negative where the class has contracted.
    distortion_interval : bounds.Interval or None
    mmd : float or None
        The biased estimate, between the class's source and target rows.
    mmd_interval : bounds.Interval or None
    kernel : Kernel
    """

    status: Literal["measured", "insufficient data"]
    source_rows: int
    target_rows: int
    kernel: Kernel
    distortion: float | None = None
    distortion_interval: Interval | None = None
    mmd: float | None = None
    mmd_interval: Interval | None = None

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the class's distortion and MMD with their intervals, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        return plot_estimates(ax, self._measurements(), "", f"The shift within one class ({self.status})")

    def _measurements(self) -> dict[str, tuple[float, float, float]]:
        pairs = {"distortion": (self.distortion, self.distortion_interval), "MMD": (self.mmd, self.mmd_interval)}
        return {name: (value, *ends) for name, (value, ends) in pairs.items() if value is not None and ends}

    def __str__(self) -> str:
        found = ["{} {:.3g} ({:.3g} to {:.3g})".format(name, *values) for name, values in self._measurements().items()]
        return f"{self.source_rows:,} source and {self.target_rows:,} target rows: {', '.join(found) or self.status}."


ClassDistortion.__module__ = "credal_fast.geometry"  # not in its body: `dataclass` would need that module loaded


def class_distortion(
    source: Sample,
    target: Sample,
    source_classes: ArrayLike,
    target_classes: ArrayLike,
    *,
    kernel: Kernel | None = None,
    cap: float = 3.0,
    delta: float = 0.05,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> dict[Hashable, ClassDistortion]:
    """The distortion and the MMD within each class, by class label.

    The distortion intervals of all classes hold together at `delta`, and so do the MMD intervals. A class's anchor is
    the mean of up to 25 of its source rows, which its distortion then leaves out. `kernel` and `cap` are as in
    `distortion`.

    Parameters
    ----------
    source : sample
        The features of rows on which the model was validated.
    target : sample
        The features of the new rows.
    source_classes, target_classes : arrays of integers or strings
        One label per row. Without target labels, pass a frozen model's predictions for **both** samples. The result
        then describes predicted classes, and cannot see rows that have moved into another one.
    kernel, cap
        As in `distortion`.
    delta : float
        The chance that the result does not hold.
    seed : int
        For every random choice.
    backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> classes = np.repeat(["common", "rare"], [990, 30])
    >>> moved = np.where(classes == "rare", 2.0, 0.0)
    >>> result = cf.geometry.class_distortion(np.zeros(1020), moved, classes, classes, kernel=cf.Gaussian(1.0))
    >>> {label: round(row.distortion, 3) for label, row in result.items()}
    {'common': 0.0, 'rare': 2.0}
    """
    kernel, cap = as_gaussian(kernel), scalars.positive(cap, "cap")
    delta, seed = scalars.probability(delta, "delta"), scalars.seed(seed)
    samples = {"source": source, "target": target}
    with Call(
        samples, backend, threads, precision, progress, fit_rows=first_rows(seed), keep=kernel._asks(None)
    ) as call:
        x, y = call.samples
        require_same_order(source_classes, "source_classes", source, "source")
        require_same_order(target_classes, "target_classes", target, "target")
        x_groups = _groups(source_classes, "source_classes", len(x), [])
        y_groups = _groups(target_classes, "target_classes", len(y), list(x_groups))
        if len({isinstance(label, str) for label in [*x_groups, *y_groups]}) > 1:
            raise TypeError("source_classes and target_classes must both hold integers, or both hold strings")
        scaling = wants_scaling(None, kernel, call)
        held = hold_out(kernel, x, call.columns, call.job, seed=seed, standardize=scaling, name="source")
        terms, random = describe(held.kernel, call.columns), generator(seed, Stream.ANCHOR_ROWS)
        rows = {
            label: (np.setdiff1d(x_groups.get(label, []), held.left_out), np.array(y_groups.get(label, [])))
            for label in sorted({*x_groups, *y_groups})
        }
        measured = [label for label, pair in rows.items() if min(map(len, pair)) >= _FEWEST_ROWS]
        costs = [sum(map(len, rows[label])) ** 2 for label in measured]
        jobs = dict(zip(measured, call.job.split(*costs), strict=True))
        result: dict[Hashable, ClassDistortion] = {}
        for label, (x_rows, y_rows) in rows.items():
            if label in jobs:
                values = _measure(terms, x[random.permutation(x_rows)], y[y_rows], cap, delta / len(jobs), jobs[label])
                result[label] = ClassDistortion("measured", len(x_rows), len(y_rows), held.kernel, *values)
            else:
                result[label] = ClassDistortion("insufficient data", len(x_rows), len(y_rows), held.kernel)
        return result


def _measure(
    terms: Terms, x: Array, y: Array, cap: float, delta: float, job: Job
) -> tuple[float, Interval, float, Interval]:
    """For source rows in a random order."""
    ends = bracket.bracket(terms, x, y, job, bracket.Plan(delta=delta))
    spent = min(len(x) // 4, _ANCHOR_ROWS)
    anchor, x, job = x[:spent].mean(axis=0, dtype=FLOAT64, keepdims=True), x[spent:], job._replace(report=None)
    before, after = (float(mean_distances(terms[0], anchor, sample, cap, job).capped[0]) for sample in (x, y))
    change, margin = after - before, capped_margin(cap, len(x), len(y), delta)
    interval = Interval(max(change - margin, -cap), min(change + margin, cap))
    return change, interval, ends.mmd, Interval(ends.lower, ends.upper)


def _groups(classes: Any, name: str, rows: int, known: list[Any]) -> dict[Any, Array]:
    """The positions of each label. One that equals a `known` label takes its type."""
    levels = read_levels(classes, name, rows).complete(name)
    labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in levels.values]
    if odd := [label for label in labels if not isinstance(label, (int, str))]:
        raise ValueError(f"{name} must hold integers or strings, got {odd[0]!r}")
    places = match_levels(labels, known)
    labels = [label if place < 0 else known[place] for label, place in zip(labels, places, strict=True)]
    return dict(zip(labels, np.split(levels.order, levels.sizes.cumsum()[:-1]), strict=True))
