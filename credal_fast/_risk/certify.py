"""`certify`."""

from __future__ import annotations

import math
from typing import Any

from credal_fast import bounds
from credal_fast._backends.call import Call
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job
from credal_fast._estimators.bracket import require_rows
from credal_fast._kernels.base import Kernel
from credal_fast._risk import diagnostics, methods
from credal_fast._risk.certificate import Certificate, Status
from credal_fast._risk.losses import Losses, as_losses, as_partial_losses
from credal_fast._risk.norm import FittedNorm, LossFit, fit_losses, least_norm
from credal_fast._risk.options import Options, Space, check_options, resolve_space


def certify(
    source: Any,
    target: Any,
    losses: Any,
    *,
    kernel: Kernel | None = None,
    rkhs_norm: float | None = None,
    kl: float | None = None,
    loss_range: tuple[float, float] = (0, 1),
    delta: float = 0.05,
    side: str = "both",
    max_risk: float | None = None,
    method: str = "auto",
    estimator: str = "biased",
    slack: float = 0.0,
    standardize: bool | None = None,
    confidence: Any = None,
    target_losses: Any = None,
    adapted: bool = False,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Certificate:
    """An interval for a model's risk on the target, from its losses on the source and the features of both.

    Read the result's `.status` and `.warnings` before its numbers. docs/certify.md states the assumptions.

    Parameters
    ----------
    source, target : samples
        Features, with independent rows.
    losses : array
        One per source row, for a model that was not trained on those rows. With `kl` they are a posterior's expected
        losses, or (draws, rows) for independent draws from it, whose Monte Carlo error is then allowed for.
    kernel : Kernel, optional
        A bounded kernel, by default `Gaussian()`.
    rkhs_norm : float, optional
        Your bound on the RKHS norm of the expected loss less a constant, for a resolved `kernel`. By default it is
        fitted on at most 1,000 source rows, and the status is "estimated".
    kl : float, optional
        KL(posterior ‖ prior) of a randomised model. The prior must not depend on the source rows; the posterior may.
    loss_range : pair of floats
        The values that the loss can take, known in advance. A loss outside is refused.
    delta : float
        The probability with which the interval may fail.
    side : "both" or "upper"
        "upper" spends all of `delta` on the upper end.
    max_risk : float, optional
        The highest acceptable risk, for `.decision` and `.break_even_norm`.
    method : "auto", "reweighted", "ball" or "paper"
        "reweighted" first weights the source toward the target, and is far tighter where they overlap. "ball" covers
        every distribution within an MMD ball around the source. "paper" is Equation 6 to the letter. "auto" is
        "reweighted", but "ball" with `kl`, `adapted` or a linear-time estimator.
    estimator : "biased", "unbiased", "linear" or "block"
        Of the MMD. The last two avoid quadratic time, and give a wider interval.
    slack : float
        The range of any part of the expected loss that `rkhs_norm` does not cover. It widens each end.
    standardize : bool, optional
        Whether to divide each column by its spread in the source. By default, if the kernel is automatic and has no
        `scale` of its own.
    confidence : pair of arrays, optional
        The model's confidence, in [0, 1], on each source row and on each target row. It joins an automatic kernel.
    target_losses : array, optional
        One per target row, NaN where the row has no label. The labelled rows must be a random few. The interval then
        comes from them alone, and the status is "audited".
    adapted : bool
        Whether the model was adapted on these target rows. The features must still come from a frozen encoder.
    seed : int
        Chooses every subsample.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> rng = np.random.default_rng(0)
    >>> source, target = rng.normal(0.0, 1, (800, 2)), rng.normal(0.3, 1, (800, 2))
    >>> losses = rng.random(800) < 0.1 + 0.05 * np.tanh(source[:, 0])
    >>> result = cf.certify(source, target, losses, max_risk=0.3)
    >>> result.status, result.decision
    ('estimated', 'within_tolerance')
    """
    options = check_options(
        kernel=kernel,
        rkhs_norm=rkhs_norm,
        loss_range=loss_range,
        delta=delta,
        side=side,
        max_risk=max_risk,
        method=method,
        estimator=estimator,
        slack=slack,
        standardize=standardize,
        adapted=adapted,
        seed=seed,
        has_kl=kl is not None,
        has_confidence=confidence is not None,
        has_target_losses=target_losses is not None,
    )
    with Call({"source": source, "target": target}, backend, threads, precision, progress) as call:
        m, n = map(len, call.samples)
        require_rows({"source": m, "target": n}, estimator, "hoeffding")
        observed = as_losses(losses, m, options.loss_range, kl)
        labelled = None
        if target_losses is not None:
            labelled = as_partial_losses(target_losses, n, options.loss_range, "target_losses")
        space = resolve_space(options, call, confidence)
        if options.method == "reweighted":
            bound = methods.reweighted(space, observed, options, call.job, precision)
        else:
            bound = (methods.ball if options.method == "ball" else methods.paper)(space, observed, options, call.job)
        return _conclude(bound, space, observed, labelled, options, call.job._replace(report=None))


def _conclude(
    bound: methods.Bound, space: Space, losses: Losses, labelled: Losses | None, options: Options, job: Job
) -> Certificate:
    """Bounds work on the scale [0, 1]; the certificate is in the loss's own units."""
    scale, width = options.loss_range, options.loss_range.width
    fit = None
    if options.rkhs_norm is None or bound.weights is None:
        fit = fit_losses(space.terms, space.x, losses.values, job, options.seed)
    own_fit = fit if options.rkhs_norm is None else None
    norm = FittedNorm(own_fit.norm * width) if own_fit else options.rkhs_norm
    assert norm is not None
    unit_norm, slack = float(norm) / width, options.slack / width
    if not math.isfinite(2 * (norm + unit_norm + slack)):
        raise ValueError(f"rkhs_norm or slack is too large for loss_range {tuple(scale)}")

    def restored(ends: bounds.Interval) -> bounds.Interval:
        return bounds.Interval(scale.restore(ends.lower if options.side == "both" else 0), scale.restore(ends.upper))

    status: Status = "estimated" if isinstance(norm, FittedNorm) else "conditional"
    if options.method == "paper":
        status = "unproven"
    parts, estimate = bound.parts(unit_norm, slack), _point_estimate(bound, fit, space, job)
    interval = label_free = restored(bound.ends(unit_norm, slack))
    notes = [
        diagnostics.uninformative_fit(own_fit, norm) if own_fit else _doubts(norm, space, losses, options, job),
        diagnostics.rescaled_kernel() if options.standardize and not own_fit else None,
        diagnostics.little_overlap(bound, len(space.x), len(space.y)),
    ]
    if labelled is not None and len(labelled.values):
        audit = labelled.interval(options.delta, options.side)
        status, interval, estimate = "audited", restored(audit), labelled.mean
        parts = methods.Parts(estimate, target_sampling=audit.upper - estimate)
        both_ends = bounds.Interval(*map(scale.restore, labelled.interval(options.delta)))
        notes = [diagnostics.contradiction(both_ends, label_free)]  # the others concern the label-free interval
    elif labelled is not None:
        notes.append(diagnostics.no_labels())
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
        rkhs_norm=norm,
        rkhs_norm_range=own_fit and (FittedNorm(width * own_fit.low), FittedNorm(width * own_fit.high)),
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
            "norm_fit": len(own_fit.centres) if own_fit else 0,
        },
        method=options.method,
        delta=options.delta,
        side=options.side,
        max_risk=options.max_risk,
        loss_range=(scale.low, scale.high),
    )


def _point_estimate(bound: methods.Bound, fit: LossFit | None, space: Space, job: Job) -> float:
    """The weighted mean loss; without weights, the mean plus the change in the fitted loss from source to target."""
    if bound.weights is not None or fit is None:
        return bound.centre
    return bound.centre + fit.mean_over(space.terms, space.y, job) - fit.mean_over(space.terms, space.x, job)


def _doubts(norm: float, space: Space, losses: Losses, options: Options, job: Job) -> str | None:
    if losses.kl is not None:  # a posterior may have been trained on these losses, which the test forbids
        return None
    width = options.loss_range.width
    least = least_norm(space.terms, space.x, losses.values, options.slack / width, options.delta, job, options.seed)
    return diagnostics.refuted_norm(norm, least * width)
