"""`mmd2` and `witness`."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array, like
from credal_fast._arrays.inputs import Sample
from credal_fast._arrays.samples import as_weights
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import ChecksAsItGoes, Job, Terms
from credal_fast._call import Call
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._kernels.families import Linear, Polynomial, as_kernel
from credal_fast._kernels.gram import in_dtype
from credal_fast._kernels.holdout import pooled_scaling
from credal_fast._mmd import paired, pairless
from credal_fast._mmd.degenerate import warn_if_degenerate, warn_if_terms_degenerate
from credal_fast._mmd.exact import Sums, exact_mmd2, exact_sums, require_pairs, without_linear_offset
from credal_fast._mmd.overflow import finite
from credal_fast._tables.alignment import require_same_order

ESTIMATORS = ("unbiased", "biased", "linear", "block")


def mmd2(
    X: Sample,
    Y: Sample,
    *,
    kernel: Kernel | None = None,
    estimator: str = "unbiased",
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
    block_size: int | None = None,
    shuffle: bool = True,
    seed: int = 0,
    standardize: bool | None = None,
    missing: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> float:
    """The squared maximum mean discrepancy between the samples X (m rows) and Y (n rows).

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample
        A row for each observation, with the columns of the first sample.
    kernel : Kernel, optional
        By default `Gaussian()`. An automatic bandwidth is the median distance among the pooled rows.
    estimator : "unbiased", "biased", "linear" or "block"
        The first two use every pair of rows. "linear" averages over min(m, n) // 2 disjoint pairs of rows from each
        sample, and "block" averages the unbiased estimate over min(m, n) // block_size disjoint blocks. Those two
        leave out the rows that fill no pair or block: random ones, or the last ones with `shuffle=False`. They warn
        when unequal sizes make that more than a tenth of a sample.
    x_weights, y_weights : arrays, optional
        Non-negative row weights, normalised to sum 1; not for "linear" and "block". Unbiased, a sample's own term is
        (w'Kw - Σw²k_ii) / (1 - Σw²).
    block_size : int, optional
        By default the square root of min(m, n).
    shuffle, seed
        "linear" and "block" pair rows in a seeded random order, so that sorted data does not bias them.
    standardize, missing
        See `credal_fast`.
    backend, threads, precision, progress
        See `credal_fast`.

    Returns
    -------
    float
        A negative estimate is not clamped. The biased one is a squared norm (unless a `Polynomial` has a negative
        `coef0`), so there alone a rounding error below 0 is removed.

    Examples
    --------
    >>> import credal_fast as cf
    >>> round(cf.mmd2([0, 1], [2, 3], kernel=cf.Gaussian(1.0)), 10)
    0.7689062081
    """
    kernel = as_kernel(kernel)
    scalars.choice(estimator, "estimator", ESTIMATORS)
    shuffle, seed = scalars.flag(shuffle, "shuffle"), scalars.seed(seed)
    is_paired = estimator in ("linear", "block")
    if is_paired and (x_weights is not None or y_weights is not None):
        raise ValueError(f'x_weights and y_weights need estimator="unbiased" or "biased", not {estimator!r}')
    is_plain = x_weights is None and y_weights is None and standardize is None and estimator != "block"
    options: dict[str, Any] = {"missing": missing, "may_defer_check": is_plain and kernel.resolved and kernel.bounded}
    with Call(
        {"X": X, "Y": Y},
        backend,
        threads,
        precision,
        progress,
        storage=_storage(kernel, backend),
        keep=kernel._asks(standardize),
        **options,
    ) as call:
        (x, y), job = call.samples, call.job.as_asked()
        if estimator != "biased":
            require_pairs(len(x), "X")
            require_pairs(len(y), "Y")
        size = paired.check_block_size(block_size, estimator, len(x), len(y))
        wx = None if x_weights is None else _row_weights(x_weights, X, "X", len(x), estimator)
        wy = None if y_weights is None else _row_weights(y_weights, Y, "Y", len(y), estimator)
        terms = describe(pooled_kernel(kernel, standardize, call), call.columns)
        if is_paired:
            paired.announce_unused_rows(estimator, {"X": len(x), "Y": len(y)}, size, shuffle)
        if (
            call.unchecked
            and (value := _in_one_step(terms, x, y, job, estimator, seed if shuffle else None)) is not None
        ):
            return value
        call.check()
        return point_estimate(terms, x, y, job, estimator, size, seed if shuffle else None, (wx, wy))


def _storage(kernel: Kernel, backend: str) -> Storage:
    """Only the C++ engine reads narrow types, and it is NumPy that centres and sums the rows for a linear kernel."""
    may_be_linear = any(isinstance(part, (Linear, Polynomial)) for part in kernel._parts())
    return Storage.NARROW if backend in ("auto", "cpp") and not may_be_linear else Storage.CLUSTER


def point_estimate(
    terms: Terms,
    x: Array,
    y: Array,
    job: Job,
    estimator: str,
    size: int,
    seed: int | None,
    weights: tuple[Array | None, Array | None] = (None, None),
) -> float:
    """`mmd2` of validated samples. `size` is the rows in a block, and without a `seed` rows are paired in order."""
    if estimator != "unbiased" or all(side is None for side in weights):  # otherwise the origin matters
        x, y, job = without_linear_offset(terms, x, y, job)
    if estimator in ("linear", "block"):
        values = paired.paired_terms(terms, x, y, job, estimator, size, seed).unbiased
        warn_if_terms_degenerate(values, terms, x, y, job)
        with np.errstate(over="ignore", invalid="ignore"):  # checked below
            value = float(values.mean())
    else:
        sums = exact_sums(terms, x, y, job._replace(averaged=True), *weights)
        warn_if_degenerate(sums, terms, x, y, job)
        value = exact_mmd2(sums, estimator, terms)
    return finite(value)


def _in_one_step(terms: Terms, x: Array, y: Array, job: Job, estimator: str, seed: int | None) -> float | None:
    """`point_estimate` for a bounded kernel, on a device that checks the samples as it reads them."""
    if estimator != "linear" and pairless.applies(terms, x, len(x) * len(y)):
        return None
    found = cast(ChecksAsItGoes, job.backend).unchecked_estimate(terms, x, y, estimator == "linear", seed, job)
    if found is None:
        return None
    if estimator == "linear":
        warn_if_terms_degenerate(found[1], terms, x, y, job)
        return found[0]
    sums = Sums.of_totals(found, len(x), len(y))
    warn_if_degenerate(sums, terms, x, y, job)
    return exact_mmd2(sums, estimator, terms)


def witness(
    X: Sample,
    Y: Sample,
    at: Sample,
    *,
    kernel: Kernel | None = None,
    standardize: bool | None = None,
    missing: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Any:
    """mean k(X, a) - mean k(Y, a) for each row a of `at`: positive where X is denser, negative where Y is.

    An automatic bandwidth is the median distance among the pooled rows of X and Y.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample
        A row for each observation, with the columns of the first sample.
    at : sample
        The rows at which to evaluate it.
    kernel : Kernel, optional
        By default `Gaussian()`.
    standardize, missing, backend, threads, precision, progress
        See `credal_fast`.

    Examples
    --------
    >>> import credal_fast as cf
    >>> cf.witness([0], [1], [0, 0.5, 1], kernel=cf.Gaussian(1.0)).round(4).tolist()
    [0.3935, 0.0, -0.3935]
    """
    kernel = as_kernel(kernel)
    samples = {"X": X, "Y": Y, "at": at}
    with open_call(samples, kernel, standardize, missing, backend, threads, precision, progress) as call:
        x, y, points = call.samples
        terms = describe(pooled_kernel(kernel, standardize, call), call.columns)
        x_mean, y_mean = (
            job.backend.product(terms, points, sample, np.ones((len(sample), 1)), job)[:, 0] / len(sample)
            for sample, job in zip((x, y), call.job.as_asked().split(len(x), len(y)), strict=True)
        )
        return like(in_dtype(x_mean - y_mean, call.job.dtype), at)


def _row_weights(value: Any, sample: Any, sample_name: str, rows: int, estimator: str) -> Array:
    name = f"{sample_name.lower()}_weights"
    require_same_order(value, name, sample, sample_name)
    weights = as_weights(value, name, rows)
    if estimator == "unbiased" and np.count_nonzero(weights > 1e-280) < 2:
        raise ValueError(f"{name} must be positive on at least 2 rows for the unbiased estimator")
    return weights


def open_call(
    samples: dict[str, Sample],
    kernel: Kernel,
    standardize: bool | None,
    missing: str,
    *common: Any,
    storage: Storage = Storage.CLUSTER,
) -> Call:
    """For a kernel that is fitted on all rows. `common` is the backend, threads, precision and progress."""
    backend, threads, precision, progress = common
    keep = kernel._asks(standardize)
    return Call(samples, backend, threads, precision, progress, storage=storage, missing=missing, keep=keep)


def pooled_kernel(kernel: Kernel, standardize: bool | None, call: Call) -> Kernel:
    """The kernel, scaled and resolved on the call's first two samples together."""
    if standardize is None and not call.columns.names and kernel.resolved:  # a loop over arrays pays for no advice
        return kernel
    kernel = pooled_scaling(kernel, standardize, call)
    return fit_kernel(kernel, call.samples[:2], call.columns, call.job._replace(report=None))
