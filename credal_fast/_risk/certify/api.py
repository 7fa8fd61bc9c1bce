"""`certify`."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import is_dask_array
from credal_fast._arrays.inputs import Pair, Sample
from credal_fast._backends.progress import Progress
from credal_fast._call import Call
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.families import as_kernel
from credal_fast._kernels.holdout import first_rows, wants_scaling
from credal_fast._mmd.bracket import require_rows
from credal_fast._mmd.mmd import ESTIMATORS
from credal_fast._risk.certify.certificate import Certificate
from credal_fast._risk.certify.conclusion import conclude
from credal_fast._risk.certify.methods import METHODS
from credal_fast._risk.certify.options import (
    KERNEL_SEED,
    CertifyOptions,
    as_confidence,
    chosen_method,
    compared_rows,
    require_consistent,
)
from credal_fast._risk.losses import as_loss_range, as_losses, as_target_losses
from credal_fast._risk.norm import as_norm
from credal_fast._tables.alignment import require_same_order, without_answers


def certify(
    source: Sample,
    target: Sample,
    losses: ArrayLike,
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
    missing: str = "error",
    confidence: Pair | None = None,
    target_losses: ArrayLike | None = None,
    adapted: bool = False,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Certificate:
    """An interval for a model's risk on the target, from its losses on the source and the features of both.

    Read the result's `.status` and `.warnings` before its numbers. docs/guides/certify.md states the assumptions.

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
        fitted, by ridge regression on at most 1,000 source rows, and the status is "estimated". Where the rows have
        drifted, the interval then has an allowance for what the fit cannot see.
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
        "reweighted", but "ball" with `kl`, `adapted`, a linear-time estimator or Dask arrays; `.method` says which.
    estimator : "biased", "unbiased", "linear" or "block"
        Of the MMD. The last two avoid quadratic time, and give a wider interval.
    slack : float
        The range of any part of the expected loss that `rkhs_norm` does not cover. It widens each end.
    standardize : bool, optional
        Whether to divide each column by its spread in the source. By default, if the kernel is automatic or the table
        has categories, unless the kernel has a `scale` of its own.
    missing : "error" or "indicator"
        "indicator" fills a missing feature with the median, and also compares whether it was missing.
    confidence : pair of arrays, optional
        The model's confidence, in [0, 1], on each source row and on each target row. It joins an automatic kernel.
    target_losses : array, optional
        One per target row, NaN where the row has no label. The labelled rows must be a random few. The interval then
        comes from them alone, and the status is "audited".
    adapted : bool
        Whether the model was adapted on these target rows. The features must still come from a frozen encoder.
    seed : int
        Chooses every subsample but those that the kernel and the norm are fitted on.
    backend, threads, precision, progress
        See `credal_fast`.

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
    scalars.choice(method, "method", ("auto", *METHODS))
    asked = method, scalars.choice(estimator, "estimator", ESTIMATORS), kl is not None, scalars.flag(adapted, "adapted")
    used = chosen_method(*asked, on_dask=is_dask_array(source) or is_dask_array(target))
    options = CertifyOptions(
        as_kernel(kernel),
        None if rkhs_norm is None else as_norm(rkhs_norm),
        as_loss_range(loss_range),
        scalars.probability(delta, "delta"),
        scalars.choice(side, "side", ("both", "upper")),
        None if max_risk is None else scalars.real(max_risk, "max_risk"),
        used,
        estimator,
        scalars.non_negative(slack, "slack"),
        scalars.seed(seed),
        precision,
        ball_for_dask=used != chosen_method(*asked, on_dask=False),
    )
    require_consistent(
        options, has_confidence=confidence is not None, audits_adapted=adapted and target_losses is not None
    )
    samples, fit_rows = {"source": source, "target": target}, first_rows(KERNEL_SEED)
    samples = samples if any(options.kernel._kept._replace(codes=())) else without_answers(samples, losses)
    tables: dict[str, Any] = {"missing": missing, "fit_rows": None if used == "reweighted" else fit_rows}
    with Call(
        samples,
        backend,
        threads,
        precision,
        progress,
        storage=Storage.CLUSTER,
        keep=options.kernel._asks(standardize),
        **tables,
    ) as call:
        scaled = wants_scaling(standardize, options.kernel, call)
        options = options._replace(standardize=scaled)
        m, n = map(len, call.samples)
        require_rows({"source": m, "target": n}, estimator, "hoeffding")
        require_same_order(losses, "losses", samples["source"], "source")
        require_same_order(target_losses, "target_losses", samples["target"], "target")
        observed = as_losses(losses, m, options.loss_range, kl)
        labelled = None if target_losses is None else as_target_losses(target_losses, n, options.loss_range)
        pair = None if confidence is None else as_confidence(confidence, samples, (m, n))
        space = compared_rows(options, call, pair)
        shift_job, norm_job = call.job.split(0.9, 0.1)
        bound = METHODS[used](space, observed, options, shift_job)
        return conclude(bound, space, observed, labelled, options, norm_job)
