"""The result of `certify`."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._kernels.base import Kernel
from credal_fast._messages import labelled
from credal_fast._results import Result
from credal_fast.bounds import Interval
from credal_fast.bounds._decision import Decision

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Status: TypeAlias = Literal["conditional", "estimated", "audited", "unproven"]

_TERM_NAMES = {
    "aleatoric": "observed loss",
    "source_sampling": "source sampling",
    "target_sampling": "target sampling",
    "shift": "shift",
    "slack": "slack",
    "drift": "allowance for drift",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Certificate(Result):
    """An interval for a model's risk (its expected loss) on the target. Print it for a summary in plain words.

    Risks, terms and norms are in the loss's own units.

    Attributes
    ----------
    lower, upper : float
        The interval, clipped to `loss_range`.
    status : str
        How far to trust it. "audited": it holds at `delta`, from the labelled target rows alone. "conditional": it
        holds at `delta` if your `rkhs_norm` is right and the link from features to loss has not changed. "estimated":
        the norm was fitted, and no level is claimed. "unproven": the paper's Equation 6.
    decision : str or None
        "within_tolerance", "exceeds_tolerance" or "undetermined"; None without `max_risk`. An interval whose
        assumption the data refute decides nothing.
    estimate : float
        A point estimate of the target risk, with no guarantee.
    source_risk : float
        The plain mean of the source losses.
    terms : dict
        What the upper end is the sum of, before clipping. "aleatoric" is the mean loss that it starts from;
        "source_sampling", "target_sampling", "shift" and "slack" are epistemic. So is "drift", which a fitted norm
        adds for what the source cannot show.
    mmd : float
        The estimated MMD between source and target.
    radius : float
        What the shift term multiplies the norm by: a bound on that MMD, or for "reweighted" the MMD that remains.
    rkhs_norm : float
        As given, or else a `FittedNorm`.
    rkhs_norm_range : pair of floats, or None
        For a norm fitted here, how it moves with a tenfold change in the ridge penalty. Not a confidence interval.
    norm_refuted : bool
        Whether the source losses show that a given `rkhs_norm` is too small. False does not confirm it.
    labels_refuted : bool
        Whether the labelled target rows plainly differ from the others, and so are no random few.
    break_even_norm : float or None
        The largest given norm for which the label-free upper end is within `max_risk`; negative if there is none.
    weights : array or None
        For "reweighted", one per source row, summing to 1.
    label_free : pair of floats
        The interval without `target_losses`.
    warnings : tuple of str
    kernel : Kernel
        Resolved and scaled. With `confidence=`, it takes the confidence as one more, last column.
    columns : tuple or None
        The names of the columns that were compared, if they have names.
    rows : dict
        The numbers of "source", "target" and "labelled_target" rows, of source rows "left_out" of the MMD to fit the
        kernel, and of those in the "norm_fit".
    method, delta, side, max_risk, loss_range
        As used.
    """

    __module__ = "credal_fast"
    _OMITTED = ("weights",)
    _DERIVED = ("vacuous", "effective_sample_size")

    lower: float
    upper: float
    status: Status
    decision: Decision | None
    estimate: float
    source_risk: float
    terms: dict[str, float]
    mmd: float
    radius: float
    rkhs_norm: float
    rkhs_norm_range: tuple[float, float] | None
    norm_refuted: bool
    break_even_norm: float | None
    weights: Array | None = field(repr=False)
    label_free: Interval
    warnings: tuple[str, ...]
    kernel: Kernel = field(repr=False)
    rows: dict[str, int]
    method: str
    delta: float
    side: str
    max_risk: float | None
    loss_range: tuple[float, float]
    labels_refuted: bool = False
    columns: tuple[Hashable, ...] | None = None

    @property
    def vacuous(self) -> bool:
        """Whether the upper end is the top of the loss range."""
        return self.upper >= self.loss_range[1]

    @property
    def effective_sample_size(self) -> float:
        """How many equally weighted source rows would be as informative: 1 / Σw²."""
        return float(self.rows["source"] if self.weights is None else 1 / np.square(self.weights).sum())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the interval and its terms against the tolerance, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        from credal_fast._plots.risk import plot_certificate

        return plot_certificate(
            ax,
            interval=(self.lower, self.upper),
            estimate=self.estimate,
            terms={_TERM_NAMES[name]: value for name, value in self.terms.items()},
            loss_range=self.loss_range,
            max_risk=self.max_risk,
            title=self._headline(),
        )

    def _headline(self) -> str:
        """The ends are rounded outward, so that the printed interval holds the computed one."""
        places = self._places()
        lower, upper = (
            self._number(outward(round(end * 10.0**places, 9)) / 10.0**places)
            for outward, end in ((math.floor, self.lower), (math.ceil, self.upper))
        )
        span = f"at most {upper}" if self.side == "upper" else f"between {lower} and {upper}"
        return f"Risk (average loss) on the target: {span} ({self.status})"

    def __str__(self) -> str:
        estimate, source = self._number(self.estimate), self._number(self.source_risk)
        parts = (f"{self._number(value)} {_TERM_NAMES[name]}" for name, value in self.terms.items() if value)
        entries = [
            ("Best guess", f"{estimate}, against {source} on the source."),
            ("Upper end", (" + ".join(parts) or "0") + (", cut off at the top of the range." if self.vacuous else ".")),
            ("Trust", self._trust()),
        ]
        if self.decision is not None:
            entries.insert(0, ("Decision", self._decision()))
        entries += [("Warning", warning) for warning in self.warnings]
        return "\n".join([self._headline(), *(labelled(*entry) for entry in entries)])

    def _trust(self) -> str:
        level, norm = f"This holds with probability at least {100 * (1 - self.delta):.10g}%", f"{self.rkhs_norm:.3g}"
        if self.labels_refuted:
            return "None: it assumes that the labelled target rows were picked at random, and they plainly were not."
        if self.status == "audited":
            return (
                f"{level} if the {self.rows['labelled_target']} labelled target rows are independent and were picked "
                "at random. It assumes nothing about the shift."
            )
        if self.norm_refuted:
            return f"None: it assumes a smoothness (norm {norm}) that the source losses refute."
        if self.status == "conditional":
            return (
                f"{level} if the rows are independent, equal features mean equal expected loss on source and target, "
                f"and that loss is as smooth as you said (norm {norm}). Unlabelled data cannot confirm the last two."
            )
        if self.status == "estimated":
            return (
                f"An estimate, not a guarantee. How fast the loss can change with the features (norm {norm}) was "
                "fitted on the source. It allows for drift roughly, and misses a change in the labels that leaves "
                "the features as they were."
            )
        return "This is the paper's Equation 6, for comparison. Its proof is invalid, so it guarantees nothing."

    def _decision(self) -> str:
        limit = f"the tolerance of {self.max_risk:.6g}"
        if self.decision == "exceeds_tolerance":
            return f"Above {limit}."
        text = f"Undetermined: the risk may lie on either side of {limit}. Label a random few target rows."
        text = f"Within {limit}." if self.decision == "within_tolerance" else text
        norm = self.break_even_norm
        is_beside_the_point = self.status == "audited" or self.norm_refuted or self.terms.get("drift")
        if is_beside_the_point or norm is None or self.max_risk == self.loss_range[1]:
            return text
        if norm < 0:
            return f"{text} Even if the shift cost nothing, the upper end would be above your tolerance."
        verb = "stays" if self.decision == "within_tolerance" else "would be"
        return f"{text} It {verb} within the tolerance for any norm up to about {norm:.3g}."

    def _places(self) -> int:
        """Decimal places that resolve a thousandth of the loss range, and a tenth of the interval."""
        low, high = self.loss_range
        step = min((high - low) / 1000, (self.upper - self.lower) / 10 or math.inf)
        return min(max(math.ceil(-math.log10(step) - 1e-9), 0), 300)

    def _number(self, value: float) -> str:
        return f"{value:.{self._places()}f}"
