"""The result of `assess`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import astuple, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from credal_fast._arrays.convert import Array
from credal_fast._assess.estimate import MetricEstimate
from credal_fast._assess.limits import AMOUNT_METRICS, verdict
from credal_fast._messages import labelled, quoted
from credal_fast._results import Result
from credal_fast.bounds._decision import Decision

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True)
class Assessment(Result):
    """A model's estimated quality on a batch without labels. Print it for a summary in plain words.

    Attributes
    ----------
    metrics : dict of str to MetricEstimate
        Each has its value on the source, an estimate and a range. A classifier's always include "error".
    status : "estimated"
        The ranges come with no guarantee. `Audit` gives one.
    decision : str or None
        "within_tolerance", "exceeds_tolerance" or "undetermined", for the worst of the limits; None without any.
    decisions : dict of str to str
        The same for each metric that has a limit, from its range.
    risk_metric : str
        The metric that counts as the risk: "error" or "mae", or "rmse" if only that was asked for.
    row_risk : array
        Each target row's chance of an error, or for a regression its expected absolute error.
    parts : dict of str to float
        The separate estimates of the risk.
    drifted : bool
        Whether the features and the model's outputs plainly differ from the source's. The ranges are then far wider.
    radius : float
        The MMD between the target and the source, after reweighting the source; 0 if they are too alike for that.
    warnings : tuple of str
    classes : tuple, or None for a regression
        Of two, the positive one comes last.
    positive : a class, or None
        The class that precision and recall are about. None unless there are two, or if no metric settled it.
    predicted : array
        Each target row's prediction: a position in `classes`, or a number.
    rows : dict
        The numbers of "source" and "target" rows.
    limits : dict of str to float
        The worst allowed values, `max_risk` among them.
    max_risk, costs, delta
        As given.
    """

    __module__ = "credal_fast"
    _OMITTED = ("row_risk", "predicted")

    metrics: dict[str, MetricEstimate]
    status: Literal["estimated"] = "estimated"
    decision: Decision | None
    risk_metric: str
    row_risk: Array = field(repr=False)
    parts: dict[str, float]
    drifted: bool
    radius: float
    warnings: tuple[str, ...]
    classes: tuple[Hashable, ...] | None
    rows: dict[str, int]
    max_risk: float | None
    delta: float
    positive: Hashable | None = None
    costs: tuple[float, float] | None = None
    limits: dict[str, float] = field(default_factory=dict)
    decisions: dict[str, Decision] = field(default_factory=dict)
    predicted: Array | None = field(default=None, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a pickle of 0.1.0, the last of two classes is positive, and `max_risk` is the only limit."""
        risk, classes, has_limit = state["risk_metric"], state["classes"] or [], state["max_risk"] is not None
        vars(self).update(
            positive=classes[1] if len(classes) == 2 else None,
            limits={risk: state["max_risk"]} if has_limit else {},
            decisions={risk: state["decision"]} if has_limit else {},
        )
        vars(self).update(state)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each metric's range beside its value on the source, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        from credal_fast._plots.estimates import plot_metrics

        rows = {name: (m.source, m.estimate, m.lower, m.upper) for name, m in self.metrics.items()}
        return plot_metrics(ax, rows, self.limits)

    def __str__(self) -> str:
        width = max(12, *(len(name) + 1 for name in self.metrics))
        lines = [f"Quality on {self.rows['target']:,} target rows, without their labels (estimated)"]
        lines.append(f"{'':{width}}{'source':>10}{'target':>12}   range")
        for name, metric in self.metrics.items():
            form = "#.4g" if name in AMOUNT_METRICS else ".3f"
            source, estimate, lower, upper = (format(value, form) for value in astuple(metric))
            lines.append(f"{name:{width}}{source:>10}{estimate:>12}   {lower} to {upper}")
        entries = []
        if self.positive is not None:
            entries.append(("Classes", f"The positive class is {quoted(str(self.positive))}."))
        elif self.classes is not None and not set(self.metrics) <= {"error", "accuracy"}:
            entries.append(("Classes", f"Each of the {len(self.classes):,} classes counts equally."))
        if self.drifted:
            entries.append(("Drift", "The rows have drifted, so the ranges allow for errors that the source lacks."))
        for name, decision in self.decisions.items():
            advice = " Audit it." if decision == "undetermined" else ""
            entries.append(("Decision", verdict(name, decision, self.limits[name], "looks") + advice))
        trust = (
            "An estimate, not a guarantee. It misses a change in the labels that leaves the rows as they were. An "
            "audit of a few labelled rows gives a guarantee."
        )
        entries += [("Trust", trust), *(("Warning", warning) for warning in self.warnings)]
        return "\n".join([*lines, *(labelled(*entry) for entry in entries)])
