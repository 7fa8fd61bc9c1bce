"""From a bound on the scale [0, 1] to a certificate in the loss's own units: norm, status, audit and warnings."""

from __future__ import annotations

import math

from credal_fast import bounds
from credal_fast._backends.protocol import Job
from credal_fast._fits.norm import FittedNorm, LossFit, fit_losses
from credal_fast._messages import Message
from credal_fast._risk import drift
from credal_fast._risk.certify import diagnostics
from credal_fast._risk.certify.blind_spot import imbalance
from credal_fast._risk.certify.certificate import Certificate, Status
from credal_fast._risk.certify.methods import Bound, Parts
from credal_fast._risk.certify.options import CertifyOptions, ComparedRows
from credal_fast._risk.losses import Losses
from credal_fast._risk.norm import Norm, fitted_or_tested_norm
from credal_fast.bounds._decision import Decision


def conclude(
    bound: Bound, space: ComparedRows, losses: Losses, labelled: Losses | None, options: CertifyOptions, job: Job
) -> Certificate:
    scale, width, quiet = options.loss_range, options.loss_range.width, job._replace(report=None)
    norm, norm_range, norm_notes = _norm(bound, space, losses, options, job)
    unit_norm, slack = float(norm.value) / width, options.slack / width
    if not math.isfinite(2 * (norm.value + unit_norm + slack)):
        raise ValueError(
            Message("out_of_range", "`rkhs_norm` or `slack` is too large for `loss_range` {ends}", ends=tuple(scale))
        )

    def restored(ends: bounds.Interval) -> bounds.Interval:
        return bounds.Interval(scale.restore(ends.lower if options.side == "both" else 0), scale.restore(ends.upper))

    estimate, parts = _point_estimate(bound, norm.fit, space, losses, quiet), bound.parts(unit_norm, slack)
    ends = bound.ends(unit_norm, slack)
    if norm.status == "estimated" and options.method != "paper":
        ends, parts = _with_drift(ends, parts, estimate, losses.mean, space, options.delta, quiet)
    label_free = restored(ends)
    status: Status
    if labelled is not None and labelled.known is not None and len(labelled.values):
        audit = labelled.interval(options.delta, options.side)
        status, interval, estimate = "audited", restored(audit), labelled.mean
        parts = Parts(estimate, target_sampling=audit.upper - estimate)
        both_ends = bounds.Interval(*map(scale.restore, labelled.interval(options.delta)))
        doubt = diagnostics.unrepresentative_labels(space.terms, space.y, labelled.known, quiet, options.seed)
        is_refuted = doubt is not None
        # The other warnings would concern the label-free interval.
        notes = [doubt, diagnostics.contradiction(both_ends, label_free)]
    else:
        status, is_refuted = "unproven" if options.method == "paper" else norm.status, norm.refuted
        interval = label_free
        notes = [
            None if labelled is None else diagnostics.NO_LABELS,
            diagnostics.BALL_FOR_DASK if options.ball_for_dask else None,
            diagnostics.FROM_LANDMARKS if bound.is_approximate else None,
            *norm_notes,
            diagnostics.unscaled_columns(space.unscaled),
            diagnostics.little_overlap(bound, len(space.x), len(space.y)),
        ]
    if interval.upper >= scale.high:
        notes.append(diagnostics.vacuous(parts, options, status == "audited"))

    decision: Decision | None = None
    break_even = None
    if options.max_risk is not None:
        decision = "undetermined" if is_refuted else bounds.decide(*interval, options.max_risk)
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
        rkhs_norm_range=norm_range,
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
        labels_refuted=is_refuted and status == "audited",
        columns=space.names,
    )


def _norm(
    bound: Bound, space: ComparedRows, losses: Losses, options: CertifyOptions, job: Job
) -> tuple[Norm, tuple[float, float] | None, list[str | None]]:
    """The norm, the range of a fitted one, and the warnings about it.

    With weights, a fitted norm is raised to cover what they leave unbalanced.
    """
    terms, x, width = space.terms, space.x, losses.width
    norm = fitted_or_tested_norm(
        options.rkhs_norm, terms, x, losses, job, delta=options.delta, seed=options.seed, slack=options.slack
    )
    if norm.fit is None:
        return norm, None, [diagnostics.RESCALED_KERNEL if options.standardize else None, norm.refutation]
    fit, note = norm.fit, None
    if bound.weights is not None:
        left = imbalance(terms, x, space.y, losses.values, bound.weights, job)
        norm = norm._replace(value=FittedNorm(max(norm.value, width * left.norm(bound.radius))))
        note = diagnostics.blind_spot(left)
    norm_range = FittedNorm(width * fit.low), FittedNorm(max(width * fit.high, norm.value))
    return norm, norm_range, [diagnostics.uninformative_fit(fit, norm.value), note]


def _with_drift(
    ends: bounds.Interval, parts: Parts, estimate: float, source: float, space: ComparedRows, delta: float, job: Job
) -> tuple[bounds.Interval, Parts]:
    """The ends and parts with the allowance for drift, which a fitted norm knows nothing of."""
    found = drift.measured(drift.at_median(space.terms, space.x, job), space.x, space.y, job)
    if not found.either_way:
        return ends, parts
    noise = math.sqrt((1 / len(space.x) + 1 / len(space.y)) * -math.log(delta) / 4)
    lower = min(ends.lower, drift.shift_on_arcsine_scale(estimate, -math.hypot(noise, found.either_way)))
    upper = drift.shift_on_arcsine_scale(max(estimate, source), noise + max(found.either_way, found.upward))
    rise = max(upper - ends.upper, 0.0)
    return bounds.Interval(lower, ends.upper + rise), parts._replace(drift=rise)


def _point_estimate(bound: Bound, fit: LossFit | None, space: ComparedRows, losses: Losses, job: Job) -> float:
    """The weighted mean loss; without weights, the mean plus the change in the fitted loss from source to target."""
    if bound.weights is not None:
        return bound.centre
    fit = fit or fit_losses(space.terms, space.x, losses.values, job)
    return bound.centre + fit.mean_over(space.terms, space.y, job) - fit.mean_over(space.terms, space.x, job)
