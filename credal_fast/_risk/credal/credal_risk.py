"""The lowest and highest risk over an MMD ball: the source's risk interval, widened by norm * radius + slack."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array, as_float_array, to_host
from credal_fast._results import Result
from credal_fast._risk.losses import Losses, LossRange
from credal_fast._risk.norm import Norm
from credal_fast.bounds import Interval
from credal_fast.bounds._interval import widened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class CredalRisk(Result):
    """Bounds on the risk of every distribution in a credal set, from `CredalSet.risk_interval`.

    Attributes
    ----------
    lower, upper, width : float
        Clipped to `loss_range`. The width includes the source's sampling error.
    source_risk : float
        The mean source loss.
    source_interval : bounds.Interval
        The interval for the source's own risk.
    status : "conditional" or "estimated"
        "conditional" holds at `delta`, if the expected loss is the same function of the features throughout the set,
        with at most `rkhs_norm` up to a constant and `slack`. "estimated" has a fitted norm and no confidence level.
    norm_refuted : bool
        Whether the source losses show that a given `rkhs_norm` is too small. False does not confirm it.
    warnings : tuple of str
        What to know before relying on the numbers.
    radius, rkhs_norm, slack, loss_range, delta
        As used.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> ball = cf.CredalSet(np.arange(1000), 0.05, kernel=cf.Gaussian(100.0))
    >>> risk = ball.risk_interval(np.arange(1000) % 10 == 0, rkhs_norm=1)
    >>> round(risk.lower, 4), round(risk.upper, 4), risk.curve([0, 0.2])[1].round(4).tolist()
    (0.0321, 0.1703, [0.1203, 0.3203])
    """

    __module__ = "credal_fast"
    _DERIVED = ("width",)

    lower: float
    upper: float
    source_risk: float
    source_interval: Interval
    radius: float
    rkhs_norm: float
    slack: float
    loss_range: tuple[float, float]
    delta: float
    status: Literal["conditional", "estimated"]
    norm_refuted: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def curve(self, radii: ArrayLike) -> tuple[Array, Array]:
        """The lower and the upper risk at each of `radii`. They hold for all radii at once.

        Parameters
        ----------
        radii : array
            MMDs from the source.
        """
        values = to_host(as_float_array(radii, "radii")).astype(FLOAT64)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("radii must be finite and not negative")
        with np.errstate(over="ignore"):
            lower, upper = widened(self.source_interval, self.rkhs_norm, values, self.slack)
        return np.clip(np.asarray(lower), *self.loss_range), np.clip(np.asarray(upper), *self.loss_range)

    def plot(self, ax: Axes | None = None, *, max_risk: float | None = None, max_radius: float | None = None) -> Axes:
        """Draw the two risks against the radius, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        max_risk : float, optional
            Draws a line at this tolerance.
        max_radius : float, optional
            Where the horizontal axis ends.
        """
        from credal_fast._plots.risk import plot_risk_curve

        max_risk = None if max_risk is None else scalars.real(max_risk, "max_risk")
        if max_radius is None:
            room = (self.loss_range[1] if max_risk is None else max_risk) - self.source_interval.upper - self.slack
            reach = min(room / self.rkhs_norm, 1.0) if self.rkhs_norm else 0.0
            max_radius = 1.4 * max(self.radius, reach) or 0.1
        radii = np.linspace(0, scalars.positive(max_radius, "max_radius"), 500)
        return plot_risk_curve(
            ax,
            radii,
            *self.curve(radii),
            source_risk=self.source_risk,
            source_interval=self.source_interval,
            marked=(self.radius, self.lower, self.upper),
            max_risk=max_risk,
            title=f"Risk within an MMD radius of the source\n{self._standing()}",
        )

    def _standing(self) -> str:
        if self.status == "estimated":
            return f"An estimate with no confidence level: the RKHS norm of {self.rkhs_norm:.3g} was fitted"
        if self.norm_refuted:
            return f"No guarantee: it assumes an RKHS norm of at most {self.rkhs_norm:g}, which the losses refute"
        return f"Holds at {100 * (1 - self.delta):.10g}% if the expected loss has RKHS norm at most {self.rkhs_norm:g}"

    def __str__(self) -> str:
        first = (
            f"Risk within MMD {self.radius:.3g} of the source: {self.lower:.3g} to {self.upper:.3g} "
            f"(on the source rows {self.source_risk:.3g})."
        )
        return "\n".join([first, f"{self._standing()}.", *(f"Warning: {text}" for text in self.warnings)])


def over_ball(
    losses: Losses, span: LossRange, norm: Norm, slack: float, radius: float, delta: float, radius_delta: float
) -> CredalRisk:
    """`norm` and `slack` are on the loss's own scale."""
    warnings: list[str] = [norm.refutation] if norm.refutation else []
    if norm.fit is not None and norm.fit.explained <= 0:
        warnings.append("the kernel predicts none of the losses' variance, so the fitted norm is only a guess.")
    source = Interval(*map(span.restore, losses.interval(delta - radius_delta)))
    at_source = CredalRisk(
        *source,
        source_risk=span.restore(losses.mean),
        source_interval=source,
        radius=radius,
        rkhs_norm=norm.value,
        slack=slack,
        loss_range=(span.low, span.high),
        delta=delta,
        status=norm.status,
        norm_refuted=norm.refuted,
    )
    lower, upper = map(float, at_source.curve(radius))
    if upper == span.high:
        warnings.append("the upper risk is the top of the loss's range, so it says nothing.")
    return replace(at_source, lower=lower, upper=upper, warnings=tuple(warnings))
