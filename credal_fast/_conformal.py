"""Split conformal prediction at a level that leaves room for a shift. docs/theory/proofs.md has the proofs."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array, as_float_array, like, to_host
from credal_fast._fits.norm import FittedNorm
from credal_fast._plots.estimates import plot_estimates
from credal_fast._results import Result
from credal_fast._risk.credal.credal_set import CredalSet
from credal_fast._warnings import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A level such as 1 - 0.9 or 1 / 3 is a few roundings away from the number that was meant.
_ROUNDING = Fraction(1, 10**15)


@dataclass(frozen=True)
class Calibration(Result):
    """A threshold on scores, from `calibrate`.

    Attributes
    ----------
    threshold : float
        A label is in the prediction set if its score is at most this. Infinite if no calibration score is high enough.
    rank : int
        Which calibration score that is, from the smallest as 1; one more than their number if none is.
    level : float
        The miscoverage allowed on the source: `alpha`, less what the shift may cost.
    coverage : float
        The least probability that a target row's set holds its label.
    confidence : float or None
        The least probability, over the data, that `coverage` holds for this very threshold. None where `coverage`
        is an average over calibration sets.
    status : "conditional" or "estimated"
        "conditional" holds under the assumption that `calibrate` states. "estimated" has a fitted `score_norm`, so
        `coverage` and `confidence` are aims and no guarantee.
    """

    threshold: float
    rank: int
    level: float
    coverage: float
    confidence: float | None
    status: Literal["conditional", "estimated"]

    def sets(self, scores: ArrayLike) -> Any:
        """Which labels are in each row's set, as booleans, from their (rows, labels) scores.

        For calibration scores of 1 - p(true label), pass 1 - probabilities. A set can be empty.

        Parameters
        ----------
        scores : array
            How badly each label fits each new row.
        """
        return like(np.asarray(_numbers(scores, "scores", allow_infinite=True) <= self.threshold), scores)

    def intervals(self, predictions: ArrayLike, *, scale: ArrayLike | None = None) -> tuple[Any, Any]:
        """The lower and upper ends for each prediction, for calibration scores of abs(y - prediction) / scale.

        `scale` is 1 unless given, and otherwise holds one positive value per prediction.

        Parameters
        ----------
        predictions : array
            The model's numbers for the new rows.
        scale : array, optional
            What each row's residual would be divided by.
        """
        centres = _numbers(predictions, "predictions")
        widths = np.ones_like(centres) if scale is None else _numbers(scale, "scale")
        if widths.shape != centres.shape:
            raise ValueError(f"scale must have the shape of predictions, {centres.shape}, got {widths.shape}")
        if (widths <= 0).any():
            raise ValueError(f"scale must be positive, got {widths.min()}")
        if self.threshold < 0:
            raise ValueError("intervals need calibration scores that are absolute residuals, but some were negative")
        margin = self.threshold * widths
        return like(np.asarray(centres - margin), predictions), like(np.asarray(centres + margin), predictions)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the share of labels that the sets may miss, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        missed = {"source": [self.level], "target": [1 - self.coverage]}
        return plot_estimates(ax, missed, "share of labels missed", f"At a threshold of {self.threshold:.4g}")

    def __str__(self) -> str:
        if math.isinf(self.threshold):
            return "No threshold is high enough, so every prediction set is full and every interval infinite."
        confidence = "on average" if self.confidence is None else f"with {100 * self.confidence:.10g}% confidence"
        return (
            f"Labels with a score of at most {self.threshold:.4g} cover {100 * self.coverage:.10g}% of the target's "
            f"rows, {confidence} ({self.status})."
        )


Calibration.__module__ = "credal_fast.conformal"  # not in its body: `dataclass` would need that module loaded


def calibrate(
    scores: ArrayLike,
    *,
    alpha: float = 0.1,
    radius: float | CredalSet = 0.0,
    score_norm: float | None = None,
    slack: float = 0.0,
    delta: float | None = None,
) -> Calibration:
    """A threshold whose sets cover with probability 1 - alpha on every target within `radius` of the source.

    It is split conformal prediction at the level alpha - score_norm * radius - slack. It assumes that for every q,
    P(score > q | features) is one function on source and target, with RKHS norm at most `score_norm` up to a constant
    and a remainder of range `slack`. Unlabelled data cannot check that. If the level is too small for the number of
    scores, this warns and every set is full.

    Parameters
    ----------
    scores : array
        For each source row that the model never saw, the score of its true label. Larger is a worse fit.
    alpha : float
        The share of labels that may lie outside their sets.
    radius : float or CredalSet
        An MMD. A set's `radius_delta` is taken off the result's `coverage`, or off its `confidence` if it has one.
    score_norm : float
        Required with a positive radius. It is another constant than the `rkhs_norm` of the loss.
    slack : float
        The range of the part that `score_norm` does not cover.
    delta : float, optional
        Make the coverage hold for this calibration set except with probability `delta`, not only on average.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> residuals = np.arange(1, 1001)
    >>> cf.conformal.calibrate(residuals).threshold
    901.0
    >>> cf.conformal.calibrate(residuals, radius=0.05, score_norm=0.5).threshold
    926.0
    """
    values = _numbers(scores, "scores", allow_infinite=True)
    if values.size == 0 or values.shape not in ((values.size,), (values.size, 1)):
        raise ValueError(f"scores must hold one score per calibration row, the true label's; got shape {values.shape}")
    alpha, slack = scalars.probability(alpha, "alpha"), scalars.non_negative(slack, "slack")
    delta = None if delta is None else scalars.probability(delta, "delta")
    distance, radius_delta = _radius(radius, score_norm)
    norm = 0.0 if score_norm is None else scalars.non_negative(score_norm, "score_norm")
    level, rows = _tightened_level(alpha, norm, distance, slack), values.size
    rank = _least_rank(rows, level, delta)
    if rank > rows:
        cause = f"{rows} scores are too few for the level {float(level):.3g}" if level else "the shift uses up alpha"
        warn(f"every prediction set is full and every interval infinite, because {cause}")
    return Calibration(
        threshold=math.inf if rank > rows else float(np.partition(values.ravel(), rank - 1)[rank - 1]),
        rank=rank,
        level=float(level),
        coverage=max(1 - alpha - (radius_delta if delta is None else 0.0), 0.0),
        confidence=None if delta is None else max(1 - delta - radius_delta, 0.0),
        status="estimated" if isinstance(score_norm, FittedNorm) else "conditional",
    )


def _tightened_level(alpha: float, score_norm: float, radius: float, slack: float) -> Fraction:
    """alpha - score_norm * radius - slack, and at least 0: the source miscoverage that leaves room for the shift.

    It is exact in the numbers as they print, because a rank jumps where (rows + 1) * level is whole.
    """
    level, norm, distance, extra = (Fraction(repr(value)) for value in (alpha, score_norm, radius, slack))
    return max(level - norm * distance - extra, Fraction(0))


def _least_rank(rows: int, level: Fraction, delta: float | None) -> int:
    """The least rank whose score misses at most `level`; rows + 1 if none does.

    That is on average over calibration sets, or except with probability `delta`: the miscoverage of the k-th smallest
    score is stochastically at most Beta(rows + 1 - k, k).
    """
    if delta is None:
        return max(math.ceil((rows + 1) * (1 - level - _ROUNDING)), 1)
    from scipy.special import betaincc

    def suffices(rank: int) -> bool:
        return bool(betaincc(rows + 1 - rank, rank, float(level)) <= delta)

    return 1 + bisect.bisect_left(range(1, rows + 1), True, key=suffices)


def _radius(radius: float | CredalSet, score_norm: float | None) -> tuple[float, float]:
    """The radius, and the probability that it is too small."""
    if isinstance(radius, CredalSet):
        if radius._automatic and score_norm is not None and not isinstance(score_norm, FittedNorm):
            raise ValueError("score_norm means nothing beside an automatic bandwidth; build the set with a given sigma")
        distance, radius_delta = radius.radius, radius.radius_delta
    else:
        distance, radius_delta = scalars.non_negative(radius, "radius"), 0.0
    if distance > 0 and score_norm is None:
        raise ValueError("score_norm is required with a positive radius; no data can supply it")
    return distance, radius_delta


def _numbers(value: Any, name: str, *, allow_infinite: bool = False) -> Array:
    array = to_host(as_float_array(value, name)).astype(FLOAT64, copy=False)
    bad = np.atleast_1d(np.isnan(array) if allow_infinite else ~np.isfinite(array))
    if bad.any():
        raise ValueError(f"{name} has a non-finite value in row {np.argwhere(bad)[0][0]}")
    return array
