"""From computed kernel sums to confidence bounds on the MMD, with rounding errors put on the safe side."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from credal_fast import bounds
from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import VALUE_TOLERANCE, Job, Terms
from credal_fast._kernels.base import Kernel
from credal_fast._messages import Argument, Message
from credal_fast._mmd import paired
from credal_fast._mmd.degenerate import warn_if_degenerate, warn_if_terms_degenerate
from credal_fast._mmd.exact import SelfSums, Sums, across, exact_mmd2, within
from credal_fast._mmd.tally import Tally

BOUNDS = ("hoeffding", "bernstein")
"""These hold at any sample size."""
ALL_BOUNDS = (*BOUNDS, "normal")


class Bracket(NamedTuple):
    """An estimate of the MMD (not its square), and confidence bounds around it."""

    mmd: float
    lower: float
    upper: float
    mmd2: float | None = None
    """The estimate before its root was taken, which may be negative."""
    standard_error: float | None = None


class Plan(NamedTuple):
    """Which interval to compute. `size` is the number of rows in a block."""

    estimator: str = "biased"
    bound: str = "hoeffding"
    delta: float = 0.05
    side: str = "both"
    size: int = 2
    seed: int = 0


class Spread(NamedTuple):
    """Upper bounds on the trace and the Frobenius norm of a centred Gram matrix, each over (rows - 1)."""

    trace: float
    frobenius: float


Summary: TypeAlias = tuple[SelfSums, Spread | None]
"""What a bound needs of the pairs within one sample. Only Bernstein's needs a spread."""


def require_bounded(kernel: Kernel, bound: str | None = None) -> None:
    """`bound` is given where the caller could also choose "normal"."""
    if not kernel.bounded and bound != "normal":
        raise ValueError(
            f"kernel must have values in [0, 1] for a confidence bound, and {kernel!r} is unbounded; "
            "use Gaussian, Laplacian, Matern, RationalQuadratic or a Mixture of them"
            + (', or bound="normal", which takes any kernel' if bound else "")
        )


def rounding_allowance(job: Job) -> float:
    """The most that rounding moves any estimate of MMD²: its kernel values' coefficients sum to 4 in magnitude."""
    return 4 * VALUE_TOLERANCE[job.dtype]


def root(square: float) -> float:
    """The MMD for an MMD² that noise or rounding may have put outside [0, 2]."""
    return math.sqrt(min(max(square, 0.0), 2.0))


def bracket(terms: Terms, x: Array, y: Array, job: Job, plan: Plan, of_x: Summary | None = None) -> Bracket:
    """The interval for a bounded kernel that depends on neither sample, and samples that pass `require_rows`.

    `of_x` is `summarise` of x, if that is at hand.
    """
    allowance = rounding_allowance(job)
    if plan.estimator in ("linear", "block"):
        return from_tally(tally_of(terms, x, y, job, plan, allowance), plan)
    m, n = len(x), len(y)
    x_job, y_job, cross_job = job.split(0 if of_x else m * m / 2, n * n / 2, m * n)
    within_x, spread_x = of_x or summarise(terms, x, plan.bound, x_job)
    within_y, spread_y = summarise(terms, y, plan.bound, y_job)
    sums = Sums(within_x, within_y, across(terms, x, y, cross_job))
    warn_if_degenerate(sums, terms, x, y, job)

    def interval(square: float) -> bounds.Interval:
        if spread_x is None or spread_y is None:
            return bounds.mmd_hoeffding(root(square), m, n, delta=plan.delta, side=plan.side)
        traces, norms = zip(spread_x, spread_y, strict=True)
        return bounds.mmd_bernstein(
            root(square), m, n, variances=traces, eigenvalues=norms, delta=plan.delta, side=plan.side
        )

    # The bounds always rest on the biased estimate: around the unbiased one they would not hold.
    lower, upper = interval(sums.biased - allowance).lower, interval(sums.biased + allowance).upper
    return _around(exact_mmd2(sums, plan.estimator, terms), lower, upper)


def tally_of(terms: Terms, x: Array, y: Array, job: Job, plan: Plan, allowance: float) -> Tally:
    found = paired.paired_terms(terms, x, y, job, plan.estimator, plan.size, plan.seed)
    warn_if_terms_degenerate(found.unbiased, terms, x, y, job)
    return Tally.of(found, allowance)


def rows_needed(estimator: str, bound: str) -> int:
    if (estimator == "linear" and bound != "hoeffding") or (estimator == "block" and bound == "normal"):
        return 4  # two terms, to have a variance
    return 1 if estimator == "biased" and bound == "hoeffding" else 2


def require_rows(counts: dict[str, int], estimator: str, bound: str) -> None:
    needed = rows_needed(estimator, bound)
    for name, rows in counts.items():
        if rows < needed:
            template = "{sample} needs at least {needed} rows for this estimator and bound, got {rows}"
            raise ValueError(Message("few_rows", template, sample=Argument(name), needed=needed, rows=rows))


def announce_unequal_sizes(given: dict[str, int], used: dict[str, int], estimator: str, size: int) -> None:
    """Warn of rows that no pair or block takes, unless it is only the held-out rows that make the sizes unequal."""
    smaller, larger = sorted(given.values())
    if estimator in ("linear", "block") and larger - smaller > larger / 10:
        paired.announce_unused_rows(estimator, used, size, shuffled=True)


def summarise(terms: Terms, x: Array, bound: str, job: Job) -> Summary:
    """One pass over K(x, x), for a bounded kernel: those are all 1 on the diagonal."""
    if bound == "hoeffding":
        return within(terms, x, None, job), None
    rows, tolerance = len(x), VALUE_TOLERANCE[job.dtype]
    row_sums, squares = job.backend.self_moments(terms, x, job)
    row_means = to_host(row_sums) / rows
    mean = float(row_means.mean())
    trace = 1 - mean + tolerance
    # ‖HKH‖² / rows². A squared value is off by at most 2t + t², and the coefficients sum to 4 in magnitude.
    centred = squares / rows**2 - 2 * float(np.mean(row_means**2)) + mean**2 + 4 * tolerance * (2 + tolerance)
    frobenius = min(math.sqrt(max(centred, 0.0)), trace)
    spread = Spread(*(min(max(value * rows / (rows - 1), 0.0), 1.0) for value in (trace, frobenius)))
    return SelfSums(mean - 1 / rows, 1 / rows, (rows - 1) / rows), spread


def from_tally(tally: Tally, plan: Plan) -> Bracket:
    """For the linear and block estimators."""
    count, level = tally.terms, cast(dict[str, Any], {"delta": plan.delta, "side": plan.side})

    def interval(square: float, mean_root: float) -> Iterable[float]:
        square = min(max(square, -2.0 if plan.estimator == "linear" else -2 / plan.size), 2.0)
        if plan.estimator == "block" and plan.bound == "hoeffding":
            return bounds.mmd_block_mean(min(mean_root, math.sqrt(2)), count, plan.size, **level)
        if plan.estimator == "block":
            return map(root, bounds.mmd2_block_kl(square, count, plan.size, **level))
        if plan.bound == "hoeffding":
            return map(root, bounds.mmd2_linear_hoeffding(square, count, **level))
        variance = (tally.deviation + tally.allowance * math.sqrt(count / (count - 1))) ** 2
        return map(root, bounds.mmd2_linear_bernstein(square, count, variance=variance, **level))

    lower, _ = interval(tally.mean - tally.allowance, tally.low_root)
    _, upper = interval(tally.mean + tally.allowance, tally.high_root)
    return _around(tally.mean, lower, upper)


def _around(mmd2: float, lower: float, upper: float) -> Bracket:
    """The interval is widened, which is always sound, where a bound on one statistic excludes the other."""
    mmd = root(mmd2)
    return Bracket(mmd, min(lower, mmd), max(upper, mmd), mmd2)
