"""What a monitor reports after a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from credal_fast import bounds
from credal_fast._arrays.convert import Array
from credal_fast._fits.norm import FittedNorm
from credal_fast._messages import counted, labelled
from credal_fast._mmd.bracket import Bracket, root
from credal_fast._monitor import dependence
from credal_fast._monitor.scan import detectable_shift
from credal_fast._monitor.setup import Settings, Setup
from credal_fast._monitor.state import State, rows_used, trace_step
from credal_fast._plots.stream import plot_stream
from credal_fast._results import Result
from credal_fast.bounds._decision import Decision
from credal_fast.bounds._interval import clipped, widened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Course(NamedTuple):
    """A stream's trace, and the numbers that turn a window's MMD² into intervals. It holds none of the user's rows."""

    trace: Array
    used: int
    settings: Settings
    reference_rows: int
    allowance: float
    detectable_shift: float
    source_risk: tuple[float, float] | None

    def mmd_interval(self, square: float, used: int) -> Bracket:
        """For the window after `used` rows, whose biased MMD² is `square`."""
        sizes, alpha = (self.reference_rows, min(used, self.settings.window or used)), self.settings.alpha
        low, high = (bounds.mmd_hoeffding(root(square + way * self.allowance), *sizes, delta=alpha) for way in (-1, 1))
        return Bracket(root(square), low.lower, high.upper)

    def risk_interval(self, radius: float) -> bounds.Interval | None:
        """The source's interval and the radius each fail with probability alpha / 2."""
        if self.source_risk is None or self.settings.rkhs_norm is None:
            return None
        return clipped(*widened(self.source_risk, self.settings.rkhs_norm, radius), "both", 1.0)


@dataclass(frozen=True, kw_only=True)
class MonitorResult(Result):
    """The state of a `Monitor` after a batch.

    The alarm's level holds over the whole stream. The intervals and the decision hold at `alpha` for any one look
    chosen in advance, not for all looks at once, and concern the average distribution of the window's rows.

    Attributes
    ----------
    alarm : bool
        Whether the evidence has reached the threshold at any row since the start or the last reset.
    alarm_row : int or None
        The first such row, counted from 0.
    onset_row : int or None
        After an alarm, a rough estimate of the row at which the shift began.
    rows : int
        The rows given since the start or the last reset, including those that `thin` skipped.
    log_evidence, log_threshold : float
        Natural logarithms. The evidence is that after the latest row, or the latest look.
    window_rows : int
        How many rows the following numbers rest on.
    mmd, lower, upper : float
        The biased MMD (not its square) between the reference and the window, and an interval for the true one.
    risk_lower, risk_upper : float or None
        Given `losses`, an interval for the model's risk.
    status : "conditional", "estimated" or None
        "conditional" if you gave `rkhs_norm`. With a fitted norm the risk interval has no confidence level.
    decision : "within_tolerance", "exceeds_tolerance", "undetermined" or None
        Given `max_risk`.
    norm_refuted : bool
        Whether the reference's losses refute `rkhs_norm`. The decision is then "undetermined".
    suggested_thin : int or None
        Set once the stream is found to be autocorrelated, so that the intervals are too narrow. Only the alarm of
        `method="auto"` allows for it.
    """

    __module__ = "credal_fast"

    alarm: bool
    alarm_row: int | None
    rows: int
    log_evidence: float
    log_threshold: float
    window_rows: int
    mmd: float
    lower: float
    upper: float
    risk_lower: float | None
    risk_upper: float | None
    status: Literal["conditional", "estimated"] | None
    decision: Decision | None
    suggested_thin: int | None
    onset_row: int | None = None
    norm_refuted: bool = False
    _course: Course | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        raise TypeError("a MonitorResult is neither true nor false; test its .alarm")

    def __str__(self) -> str:
        verdict = f"No alarm after {counted(self.rows, 'row')}."
        if self.alarm_row is not None:
            onset = "" if self.onset_row is None else f" The shift began at about row {self.onset_row:,}."
            verdict = f"Drift: the alarm was raised at row {self.alarm_row:,} of {self.rows:,}.{onset}"
        mmd = f"{self.mmd:.3g} ({self.lower:.3g} to {self.upper:.3g})"
        lines = [verdict, labelled("MMD", f"{mmd} over the last {counted(self.window_rows, 'row')}")]
        if self.status is not None:
            basis = "the losses refute its norm" if self.norm_refuted else self.status
            decision = "" if self.decision is None else f": {self.decision.replace('_', ' ')}"
            lines.append(labelled("Risk", f"{self.risk_lower:.3g} to {self.risk_upper:.3g} ({basis}){decision}"))
        if self.suggested_thin:
            lines.append(labelled("Warning", f"Autocorrelated rows: the intervals need thin={self.suggested_thin}."))
        return "\n".join(lines)

    def plot(self, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
        """Draw the stream up to this result: the evidence, the window's MMD and, given `losses`, the risk.

        Parameters
        ----------
        ax : sequence of Matplotlib axes, optional
            One for each of these; by default those of a new figure. They are returned.
        """
        intervals = self.mmd, self.lower, self.upper, self.risk_lower, self.risk_upper
        points: list[tuple[float | None, ...]] = [(self.rows - 1, self.log_evidence, *intervals)]
        if (course := self._course) is not None:  # a result that an earlier release pickled has only its last point
            for index, (square, log_evidence) in enumerate(course.trace.tolist()):
                used = (index + 1) * trace_step(course.used)
                mmd = course.mmd_interval(square, used)
                ends = course.risk_interval(mmd.upper) or (None, None)
                points.insert(index, ((used - 1) * course.settings.thin, log_evidence, *mmd[:3], *ends))
            points[-1] = ((course.used - 1) * course.settings.thin, *points[-1][1:])
        title = "No alarm" if self.alarm_row is None else f"Alarm at row {self.alarm_row:,}"
        return plot_stream(
            ax,
            np.array(points, float),
            status=self.status,
            max_risk=course and course.settings.max_risk,
            log_threshold=self.log_threshold,
            alarm_row=self.alarm_row,
            detectable_shift=course and course.detectable_shift,
            title=title + (". The stream is autocorrelated" if self.suggested_thin else ""),
        )


def summarize(state: State, setup: Setup) -> MonitorResult:
    """The result for a state with at least one row."""
    (square, log_evidence), settings = state.latest.tolist(), setup.settings
    used, rows = rows_used(state.rows, setup), len(setup.reference)
    detectable = detectable_shift(state.wander, setup)
    course = Course(state.trace, used, settings, rows, setup.allowance, detectable, setup.source_risk)
    ends = course.mmd_interval(square, course.used)
    risk, decision = course.risk_interval(ends.upper), None
    if risk is not None and settings.max_risk is not None:
        decision = "undetermined" if setup.norm_refuted else bounds.decide(*risk, settings.max_risk)
    return MonitorResult(
        alarm=state.alarm_row is not None,
        alarm_row=state.alarm_row,
        onset_row=state.onset_row,
        rows=state.rows,
        log_evidence=log_evidence,
        log_threshold=setup.log_threshold,
        window_rows=len(state.window.to_later),
        mmd=ends.mmd,
        lower=ends.lower,
        upper=ends.upper,
        risk_lower=None if risk is None else risk.lower,
        risk_upper=None if risk is None else risk.upper,
        status=None if risk is None else "estimated" if isinstance(settings.rkhs_norm, FittedNorm) else "conditional",
        decision=decision,
        norm_refuted=setup.norm_refuted,
        suggested_thin=settings.thin * dependence.spacing(state.dependence) if state.autocorrelated else None,
        _course=course,
    )
