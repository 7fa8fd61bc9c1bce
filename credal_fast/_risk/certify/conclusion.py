"""From a bound on the scale [0, 1] to a certificate in the loss's own units: norm, status, audit and warnings."""

from __future__ import annotations

import math
from typing import NamedTuple

from credal_fast import bounds
from credal_fast._backends.protocol import Job
from credal_fast._risk.certify import diagnostics
from credal_fast._risk.certify.blind_spot import imbalance
from credal_fast._risk.certify.certificate import Certificate, Status
from credal_fast._risk.certify.methods import Bound, Parts
from credal_fast._risk.certify.options import ComparedRows, Options
from credal_fast._risk.losses import Losses
from credal_fast._risk.norm import FittedNorm, LossFit, fit_losses, least_norm


class _Norm(NamedTuple):
    """In the loss's own units."""

    value: float
    notes: list[str | None]
    fit: LossFit | None = None
    span: tuple[float, float] | None = None
    refuted: bool = False


def conclude(
    bound: Bound, space: ComparedRows, losses: Losses, labelled: Losses | None, options: Options, job: Job
) -> Certificate:
    scale, width, quiet = options.loss_range, options.loss_range.width, job._replace(report=None)
    if options.rkhs_norm is None:
        norm = _fitted_norm(bound, space, losses, options, job)
    else:
        norm = _given_norm(options.rkhs_norm, space, losses, options, quiet)
    unit_norm, slack = float(norm.value) / width, options.slack / width
    if not math.isfinite(2 * (norm.value + unit_norm + slack)):
        raise ValueError(f"rkhs_norm or slack is too large for loss_range {tuple(scale)}")

    def restored(ends: bounds.Interval) -> bounds.Interval:
        return bounds.Interval(scale.restore(ends.lower if options.side == "both" else 0), scale.restore(ends.upper))

    label_free = restored(bound.ends(unit_norm, slack))
    status: Status = "estimated" if isinstance(norm.value, FittedNorm) else "conditional"
    if labelled is not None and len(labelled.values):
        audit = labelled.interval(options.delta, options.side)
        status, interval, estimate = "audited", restored(audit), labelled.mean
        parts = Parts(estimate, target_sampling=audit.upper - estimate)
        both_ends = bounds.Interval(*map(scale.restore, labelled.interval(options.delta)))
        notes = [diagnostics.contradiction(both_ends, label_free)]  # the others would concern the label-free interval
    else:
        status = "unproven" if options.method == "paper" else status
        interval, parts = label_free, bound.parts(unit_norm, slack)
        estimate = _point_estimate(bound, norm.fit, space, losses, quiet, options.seed)
        notes = [
            None if labelled is None else diagnostics.no_labels(),
            diagnostics.ball_for_dask() if options.ball_for_dask else None,
            *norm.notes,
            diagnostics.unscaled_columns(space.unscaled),
            diagnostics.little_overlap(bound, len(space.x), len(space.y)),
        ]
    if interval.upper >= scale.high:
        notes.append(diagnostics.vacuous(parts, options, status == "audited"))

    decision = break_even = None
    if options.max_risk is not None:
        decision = bounds.decide(*interval, options.max_risk)
        break_even = width * bound.break_even_norm((options.max_risk - scale.low) / width, slack)
    terms = {name: width * value for name, value in parts._asdict().items()}
    terms["aleatoric"] += scale.low
    return Certificate(
        lower=interval.lower,
        upper=interval.upper,
        status=status,
        decision=decision,
        estimate=min(max(scale.restore(estimate), interval.lower), interval.upper),
        source_risk=scale.restore(losses.mean),
        terms=terms,
        mmd=bound.mmd,
        radius=bound.radius,
        rkhs_norm=norm.value,
        rkhs_norm_range=norm.span,
        norm_refuted=norm.refuted,
        break_even_norm=break_even,
        weights=bound.weights,
        label_free=label_free,
        warnings=tuple(note for note in notes if note),
        kernel=space.holdout.kernel,
        rows={
            "source": len(space.x),
            "target": len(space.y),
            "labelled_target": 0 if labelled is None else len(labelled.values),
            "left_out": len(space.holdout.left_out),
            "norm_fit": 0 if norm.fit is None else len(norm.fit.centres),
        },
        method=options.method,
        delta=options.delta,
        side=options.side,
        max_risk=options.max_risk,
        loss_range=(scale.low, scale.high),
    )


def _fitted_norm(bound: Bound, space: ComparedRows, losses: Losses, options: Options, job: Job) -> _Norm:
    """With weights, the smoothest fit that is as good as the best, raised to cover what they leave unbalanced."""
    terms, x, width, seed = space.terms, space.x, options.loss_range.width, options.seed
    fit = fit_losses(terms, x, losses.values, job._replace(report=None), seed, smoothest=bound.weights is not None)
    norm, note = fit.norm, None
    if bound.weights is not None:
        left = imbalance(terms, x, space.y, losses.values, bound.weights, job, seed)
        norm, note = max(norm, left.norm(bound.radius)), diagnostics.blind_spot(left)
    span = FittedNorm(width * fit.low), FittedNorm(width * max(fit.high, norm))
    return _Norm(FittedNorm(width * norm), [diagnostics.uninformative_fit(fit, width * norm), note], fit, span)


def _given_norm(norm: float, space: ComparedRows, losses: Losses, options: Options, job: Job) -> _Norm:
    notes: list[str | None] = [diagnostics.rescaled_kernel()] if options.standardize else []
    if losses.kl is not None:  # a posterior may have been trained on these losses, which the test forbids
        return _Norm(norm, notes)
    width = options.loss_range.width
    least = least_norm(space.terms, space.x, losses.values, options.slack / width, options.delta, job, options.seed)
    refutation = diagnostics.refuted_norm(norm, least * width)
    return _Norm(norm, [*notes, refutation], refuted=refutation is not None)


def _point_estimate(
    bound: Bound, fit: LossFit | None, space: ComparedRows, losses: Losses, job: Job, seed: int
) -> float:
    """The weighted mean loss; without weights, the mean plus the change in the fitted loss from source to target."""
    if bound.weights is not None:
        return bound.centre
    fit = fit or fit_losses(space.terms, space.x, losses.values, job, seed)
    return bound.centre + fit.mean_over(space.terms, space.y, job) - fit.mean_over(space.terms, space.x, job)
