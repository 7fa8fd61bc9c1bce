"""The options of `certify`, checked against one another, and the kernel that they lead to."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._arrays.device import beside, device_scope
from credal_fast._arrays.samples import as_vector
from credal_fast._backends.protocol import Terms
from credal_fast._call import Call
from credal_fast._chunked.lazy import LazyRows
from credal_fast._fits.ridge import fit_rows
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._kernels.families import Gaussian, Mixture
from credal_fast._kernels.holdout import Holdout, hold_out, standardized
from credal_fast._messages import Message
from credal_fast._mmd.bracket import require_bounded
from credal_fast._risk.losses import LossRange
from credal_fast._tables.alignment import require_same_order
from credal_fast._tables.samples import Columns
from credal_fast._tables.scaling import Scaling, differ_by_rounding

# A quarter of the range of a probability.
CONFIDENCE_SIGMA = 0.25
# A fitted norm is sensitive to the bandwidth, so the user's seed does not choose the rows that fit the kernel.
KERNEL_SEED = 0


class CertifyOptions(NamedTuple):
    """Norm, slack and tolerance are in the loss's own units."""

    kernel: Kernel
    rkhs_norm: float | None
    loss_range: LossRange
    delta: float
    side: str
    max_risk: float | None
    method: str
    """The proofs of all but "reweighted" need an automatic kernel to be fitted on rows that they then leave out."""
    estimator: str
    slack: float
    seed: int
    precision: str | None
    ball_for_dask: bool = False
    """Whether "auto" would have reweighted, had the samples been local."""
    standardize: Scaling = False
    """Known once the samples are."""


class ComparedRows(NamedTuple):
    """The resolved kernel and the rows that it compares, the model's confidence being a last column if given."""

    holdout: Holdout
    terms: Terms
    x: Array
    y: Array
    names: tuple[Hashable, ...] | None
    unscaled: tuple[Hashable, ...] = ()
    """The columns that have moved, but have no spread in the source to be scaled by."""


def require_consistent(options: CertifyOptions, *, has_confidence: bool, audits_adapted: bool) -> None:
    require_bounded(options.kernel)
    if options.rkhs_norm is not None and not options.kernel.resolved:
        raise ValueError(
            "rkhs_norm means nothing without the kernel that it refers to; give kernel= with its bandwidth too, "
            "such as Gaussian(sigma=1.0) or an earlier result's .kernel"
        )
    if has_confidence and options.kernel.resolved:
        raise ValueError(
            "confidence joins an automatic kernel, and would change the resolved one that you gave; "
            "append the confidence to both samples as a last column that your kernel covers"
        )
    if audits_adapted:
        template = "`target_losses` cannot audit a model adapted on these rows (`adapted=True`); pass fresh target rows"
        raise ValueError(Message("adapted_audit", template))
    if options.max_risk is not None and not options.loss_range.low <= options.max_risk <= options.loss_range.high:
        template = "`max_risk` must lie in `loss_range` {ends}, got {given}"
        raise ValueError(Message("out_of_range", template, ends=tuple(options.loss_range), given=options.max_risk))


def chosen_method(method: str, estimator: str, has_kl: bool, adapted: bool, on_dask: bool) -> str:
    if has_kl:
        obstacle = "`kl`: its proof needs a model that never saw the source rows"
    elif adapted:
        obstacle = "`adapted=True`: its proof needs a model that never saw the target rows"
    elif estimator in ("linear", "block"):
        obstacle = f"`estimator={estimator!r}`: it needs every pair of rows"
    elif on_dask:
        obstacle = "Dask arrays: its search for weights needs the source on one machine"
    else:
        return "reweighted" if method == "auto" else method
    if method == "reweighted":
        raise ValueError(Message("no_weights", f"`method='reweighted'` cannot take {obstacle}; use `method='ball'`"))
    return "ball" if method == "auto" else method


def compared_rows(options: CertifyOptions, call: Call, confidence: list[Array] | None) -> ComparedRows:
    (x, y), columns, job = call.samples, call.columns, call.job._replace(report=None)
    if options.method == "reweighted":
        kernel = standardized(options.kernel, x, columns, options.standardize)
        holdout = Holdout(fit_kernel(kernel, [x], columns, job), len(x), np.arange(0))
    else:
        holdout = hold_out(
            options.kernel, x, columns, job, seed=KERNEL_SEED, standardize=options.standardize, name="source"
        )
    on_features = describe(holdout.kernel, columns)  # which refuses a kernel whose columns are not among them
    unscaled = _moved_constants(x, y, on_features, columns) if options.standardize else ()
    if confidence is not None:
        features = holdout.kernel._replace(columns=holdout.kernel.columns or range(columns.width))
        holdout = holdout._replace(kernel=Mixture([features, Gaussian(CONFIDENCE_SIGMA, columns=[columns.width])]))
        x, y = _with_column(x, confidence[0]), _with_column(y, confidence[1])
        columns = columns.with_number()
    return ComparedRows(holdout, describe(holdout.kernel, columns), x, y, call.columns.names, unscaled)


def _moved_constants(x: Array, y: Array, terms: Terms, columns: Columns) -> tuple[Hashable, ...]:
    """The kernel's columns that hold one value in some random source rows, and another in most target rows."""
    with device_scope(x):
        source, target = (sample[fit_rows(len(sample), 0)] for sample in (x, y))
        constant = np.flatnonzero(to_host(source.min(axis=0) == source.max(axis=0)))
        value, target = (to_host(rows[:, constant.tolist()]).astype(FLOAT64) for rows in (source[:1], target))
    differs = (target != value) & ~differ_by_rounding(np.minimum(target, value), np.maximum(target, value))
    moved = set(constant[differs.mean(axis=0) > 0.5].tolist())
    owners, seen = columns.owners, {index for term in terms for index in term.columns or range(x.shape[1])}
    starts = np.flatnonzero(np.diff(owners, prepend=-1))  # of a number, the next axis would be its flag
    numbers = (i for i in starts.tolist() if not columns.fields or columns.fields[owners[i]].kind == "number")
    return tuple(columns.name(owners[i]) for i in numbers if i in moved and i in seen)


def as_confidence(confidence: Any, samples: dict[str, Any], rows: tuple[int, int]) -> list[Array]:
    if (not isinstance(confidence, (tuple, list)) and getattr(confidence, "ndim", 0) != 2) or len(confidence) != 2:
        raise TypeError("confidence must be a pair of arrays: the model's confidence on source and on target rows")
    pair = []
    for index, (side, sample) in enumerate(samples.items()):
        require_same_order(confidence[index], f"confidence[{index}]", sample, side)
        pair.append(values := as_vector(confidence[index], f"confidence[{index}]", rows[index]))
        outside = np.abs(values - 0.5) > 0.5 + 1e-6  # a float32 softmax may round just past 1
        if outside.any():
            row = int(outside.argmax())
            raise ValueError(f"confidence[{index}] must hold probabilities in [0, 1], got {values[row]} in row {row}")
    return pair


def _with_column(sample: Array, column: Array) -> Array:
    if isinstance(sample, LazyRows):
        return sample.with_column(column)
    wider = np.empty_like(sample, shape=(len(sample), sample.shape[1] + 1), order="C")
    wider[:, :-1], wider[:, -1] = sample, beside(column, sample)
    return wider
