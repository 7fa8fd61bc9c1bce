"""From a user's arguments to an audit's plan."""

from __future__ import annotations

import math
import secrets
from typing import Any, NamedTuple

import numpy as np
import scipy

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._assess.assessment import Assessment
from credal_fast._assess.audit.claim import POSITIVE_CLASS_METRICS, Claim
from credal_fast._assess.audit.model import Model
from credal_fast._assess.audit.plan import AuditPlan, Guess, Prior
from credal_fast._assess.classes import read_column
from credal_fast._assess.limits import read_limits
from credal_fast._assess.task import read_task
from credal_fast._messages import Message
from credal_fast._risk.drift import arc
from credal_fast._risk.losses import as_loss_range

_TWO_CLASS_METRICS = (*POSITIVE_CLASS_METRICS, "cost")
_STRATA, _LEAST_LOSS = 16, 0.005
# With rare positives, a chance of a miss of 1 in 1,000 differs from one of 1 in 100. So strata are cut by their logits.
_STRATUM_LOGITS, _LEAST_CHANCE = 0.8, 1e-4
# With nothing but predicted classes to go by: this share of the flagged rows are false alarms, and as many are missed.
_BLIND_GUESS = 0.3
# As `_prior_scale`, for the model's probabilities where no assessment has checked them.
_UNCALIBRATED_SCALE = 0.2
# The draws are planned for a truth at least this far from the limit, as a share of the errors that the limit allows.
_LEAST_GAP = 0.15
# Safe-looking rows can hide errors, but cannot lack many. So they matter less if the limit looks missed than if met.
_SAFE_PULL_IF_MISSED, _SAFE_PULL_IF_MET = 0.15, 0.7


class Subject(NamedTuple):
    """What is known of the batch and the model."""

    rows: int
    model: Model | None = None
    has_positive: bool = False
    costs: tuple[float, float] | None = None
    row_risk: Array | None = None
    assessment: Assessment | None = None

    @classmethod
    def of(cls, batch: Any) -> Subject:
        if isinstance(batch, Assessment):
            model = None if batch.predicted is None else Model(batch.predicted, batch.classes)
            return cls(len(batch.row_risk), model, batch.positive is not None, batch.costs, batch.row_risk, batch)
        if isinstance(batch, (int, np.integer)):
            return cls(scalars.integer(batch, "batch", 1))
        if not isinstance(batch, Subject):
            raise TypeError(f"batch must be the result of assess, or a number of rows; got {type(batch).__name__}")
        return batch

    @classmethod
    def of_outputs(cls, predictions: Any, probabilities: Any, limits: Any, **asked: Any) -> Subject:
        if probabilities is not None and asked["classes"] is None:
            raise ValueError(Message("no_classes", "without labelled source rows, `probabilities` need the `classes`"))
        answers = {} if predictions is None else {"target": predictions}
        if asked["metrics"] is None:  # only those that are needed, since most need a positive class
            has_classes = any(value is not None for value in asked.values())
            is_amount = not has_classes and answers and read_column(predictions, "predictions", None).fractional
            asked["metrics"] = list(read_limits(limits)) or ["mae" if is_amount else "error"]
        task = read_task(None, answers, probabilities, limits=limits, **asked)
        rows = len(probabilities if predictions is None else predictions)
        predicted, table = task.outputs(predictions, probabilities, "target", scalars.integer(rows, "batch", 1))
        row_risk = None if table is None else 1 - table[np.arange(rows), predicted]
        return cls(rows, Model(predicted, task.classes), task.positive is not None, task.costs, row_risk)

    @property
    def is_regression(self) -> bool:
        known = self.assessment or self.model
        return known is not None and known.classes is None


def make_plan(
    subject: Subject, max_risk: Any, limits: Any, budget: Any, delta: Any, loss_range: Any, cap: Any, seed: Any
) -> AuditPlan:
    (low, high), limits = as_loss_range(loss_range), read_limits(limits)
    if cap is not None:
        if (low, high) != (0, 1):
            raise ValueError(Message("two_ranges", "give either a `cap` or a `loss_range`"))
        high = scalars.positive(cap, "cap")
    if len(limits) + (max_risk is not None) > 1:
        raise ValueError(Message("two_limits", "an audit decides one limit: `max_risk`, or one metric in `limits`"))
    claim, guess = None, _guess_at_losses(subject.assessment, low, high) if subject.assessment else Guess(subject.rows)
    for metric, limit in limits.items():
        _require_auditable(subject, metric)
        if metric in ("error", "mae"):
            max_risk = limit
        elif (low, high) != (0, 1):
            template = "an audit of the {metric} counts errors, so it has no `loss_range` or `cap`"
            raise ValueError(Message("two_ranges", template, metric=metric))
        else:
            guess, claim = _with_claim(subject, metric, limit)
    if max_risk is not None and not low <= (max_risk := scalars.real(max_risk, "max_risk")) <= high:
        template = "`max_risk` must lie in the `loss_range`, from {low:g} to {high:g}; got {got:g}"
        raise ValueError(Message("out_of_range", template, low=low, high=high, got=max_risk))
    if cap is not None and max_risk == high:
        raise ValueError(Message("out_of_range", "the `cap` must lie above the limit, or no model could fail"))
    return AuditPlan(
        secrets.token_hex(16),
        guess,
        max_risk,
        None if budget is None else min(scalars.integer(budget, "budget", 1), guess.rows),
        scalars.probability(delta, "delta"),
        (low, high),
        scalars.given_or_fresh_seed(seed),
        not subject.is_regression and cap is None and (low, high) == (0, 1),
        claim,
        subject.model,
        cap is not None,
    )


def _require_auditable(subject: Subject, metric: str) -> None:
    classes, is_known = subject.model and subject.model.classes, subject.assessment or subject.model
    if metric not in (*_TWO_CLASS_METRICS, "accuracy", "error", "mae"):
        fault = "an audit can limit the precision, recall, f1, cost, accuracy, error or mae, but not the {metric}"
    elif is_known and subject.is_regression != (metric == "mae"):
        fault = f"the {{metric}} is no metric of a {'regression' if subject.is_regression else 'classifier'}"
    elif metric not in _TWO_CLASS_METRICS:
        return
    elif not classes:
        fault = "a limit on the {metric} needs the model's `predictions`: start from a new assessment, or from them"
    elif len(classes) != 2:
        fault = f"an audit of the {{metric}} is for two classes, but there are {len(classes)}"
    elif not subject.has_positive:
        fault = "a limit on the {metric} needs the assessment to have its `positive` class named"
    elif metric == "cost" and subject.costs is None:
        fault = "a limit on the cost needs the assessment to have `costs`: that of a false alarm, and that of a miss"
    else:
        return
    raise ValueError(Message("bad_limit", fault, metric=metric))


def _prior_scale(batch: Assessment) -> float:
    """How far a classifier's estimated error is typically off, on the scale of `arc`. The factors were measured."""
    noise = 0.4 * math.sqrt(1 / batch.rows["source"] + 1 / batch.rows["target"])
    disagreement = float(np.nanstd(arc(np.array([batch.row_risk.mean(), *batch.parts.values()]))))
    return noise + batch.radius / 4 + 0.6 * disagreement + 0.01 * batch.drifted


def _guess_at_losses(batch: Assessment, low: float, high: float) -> Guess:
    if batch.classes is not None:
        expected, scale = batch.row_risk, _prior_scale(batch)
    else:
        risk = batch.metrics[batch.risk_metric]
        ends = arc((np.array([risk.lower, risk.upper]) - low) / (high - low))
        expected, scale = (batch.row_risk - low) / (high - low), max(float(ends[1] - ends[0]) / 2, 0.01)
    prior = Prior(float(np.clip(expected.mean(), 0, 1)), scale)
    expected = np.clip(expected, _LEAST_LOSS, 1 - _LEAST_LOSS)
    return Guess.stratified(expected, (arc(expected) * (2 / math.pi * _STRATA)).astype(np.uint8), prior)


def _with_claim(subject: Subject, metric: str, limit: float) -> tuple[Guess, Claim]:
    if subject.model is None:
        return Guess(subject.rows), Claim(metric, limit, subject.rows)
    flagged = (subject.model.predicted == 1) & (metric != "accuracy")
    count, risk = int(flagged.sum()), subject.row_risk
    if risk is None:
        misses = _BLIND_GUESS * min(count / max(subject.rows - count, 1), 1) if count else _BLIND_GUESS
        risk = np.where(flagged, _BLIND_GUESS, misses)
    risk = np.clip(risk, _LEAST_CHANCE, 1 - _LEAST_CHANCE).astype(float)
    bins = np.round(scipy.special.logit(risk) / _STRATUM_LOGITS) + 100 * flagged
    unassessed = None if subject.row_risk is None else _UNCALIBRATED_SCALE
    prior = Prior(float(risk.mean()), _prior_scale(subject.assessment) if subject.assessment else unassessed)
    guess = Guess.stratified(risk, bins, prior)
    is_flagged = flagged[np.unique(bins, return_index=True)[1]]
    costs = subject.costs if metric == "cost" and subject.costs else (1.0, 1.0)
    claim = Claim(metric, limit, subject.rows, count, tuple(is_flagged.tolist()), costs)
    return guess, claim._replace(pulls=tuple(_pulls(claim, np.array(guess.chances), guess.sizes).tolist()))


def _pulls(claim: Claim, chances: Array, sizes: Array) -> Array:
    """The draws under which errors that the guess overlooks are as hard to hide in one stratum as in any other.

    At a divergence of x² / 2 for each label, a stratum's chance can be about x spread + x² / 2 off. So x follows from
    the gap between the guessed errors and the limit, and the best pull is about weight (spread + x).
    """
    # Away from 0 and 1, so that each row that counts at any value of the metric can be drawn.
    limit = claim.limit if claim.metric == "cost" else min(max(claim.limit, 0.05), 0.95)
    ((weights,), (allowed,)), spreads = claim.terms(np.array([limit])), np.sqrt(chances * (1 - chances))
    if not (whole := sizes @ weights):
        return np.asarray(weights)
    room, least = (allowed - (sizes * weights) @ chances) / whole, _LEAST_GAP * allowed / whole
    spread = (sizes * weights) @ spreads / whole
    x = math.sqrt(spread**2 + 2 * max(abs(room), least)) - spread
    return np.asarray(weights * (spreads + x * np.interp(room, [-least, 0], [_SAFE_PULL_IF_MISSED, _SAFE_PULL_IF_MET])))
