"""The norm that a risk interval rests on: the user's, once it has been tested, or else a fitted one."""

from __future__ import annotations

from typing import Literal, NamedTuple

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job, Terms
from credal_fast._fits.norm import FittedNorm, LossFit, fit_losses, least_norm
from credal_fast._messages import Argument, Message
from credal_fast._risk.losses import Losses


def as_norm(value: object) -> float:
    """An `rkhs_norm` argument, still marked if it was fitted."""
    norm = scalars.non_negative(value, "rkhs_norm")
    return FittedNorm(norm) if isinstance(value, FittedNorm) else norm


class Norm(NamedTuple):
    """The norm that an interval rests on, in the loss's own units."""

    value: float
    fit: LossFit | None = None
    """None for a norm that the user gave."""
    least: float = 0.0
    """What the source losses show a given norm to be at least."""

    @property
    def status(self) -> Literal["estimated", "conditional"]:
        return "estimated" if isinstance(self.value, FittedNorm) else "conditional"

    @property
    def refuted(self) -> bool:
        return self.value < self.least

    @property
    def refutation(self) -> Message | None:
        if not self.refuted:
            return None
        return Message(
            "norm_refuted",
            "The source data refute {given}: the losses vary with the features as only a norm of at least "
            "{least:.3g} allows. Do not rely on an interval that assumes it.",
            given=Argument("rkhs_norm", float(f"{self.value:.3g}")),
            least=self.least,
        )


def fitted_or_tested_norm(
    given: float | None, terms: Terms, x: Array, losses: Losses, job: Job, *, delta: float, seed: int, slack: float = 0
) -> Norm:
    """Fit a norm if none is given, and otherwise try to refute the given one at level `delta`.

    `given` and `slack` are in the loss's own units.
    """
    job, width = job._replace(report=None), losses.width
    if given is None:
        fit = fit_losses(terms, x, losses.values, job)
        return Norm(FittedNorm(width * fit.norm), fit)
    if losses.kl is not None:  # a posterior may have been trained on these losses, which the test forbids
        return Norm(given)
    return Norm(given, least=width * least_norm(terms, x, losses.values, slack / width, delta, job, seed))
