"""From computed kernel sums to confidence bounds on the MMD, with rounding errors put on the safe side."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from credal_fast import bounds
from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import VALUE_TOLERANCE, Job, Terms
from credal_fast._kernels.base import Kernel
from credal_fast._messages import Argument, Message
from credal_fast._mmd import paired
from credal_fast._mmd.degenerate import warn_if_degenerate, warn_if_terms_degenerate
from credal_fast._mmd.exact import SelfSums, Sums, exact_mmd2, exact_sums

BOUNDS = ("hoeffding", "bernstein")


class Bracket(NamedTuple):
    """An estimate of the MMD (not its square), and confidence bounds around it."""

    mmd: float
    lower: float
    upper: float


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


def require_bounded(kernel: Kernel) -> None:
    if not kernel.bounded:
        raise ValueError(
            f"kernel must have values in [0, 1] for a confidence bound, and {kernel!r} is unbounded; "
            "use Gaussian, Laplacian, Matern, RationalQuadratic or a Mixture of them"
        )


def rounding_allowance(job: Job) -> float:
    """The most that rounding moves any estimate of MMD²: its kernel values' coefficients sum to 4 in magnitude."""
    return 4 * VALUE_TOLERANCE[job.dtype]


def root(square: float) -> float:
    """The MMD for an MMD² that noise or rounding may have put outside [0, 2]."""
    return math.sqrt(min(max(square, 0.0), 2.0))


def bracket(terms: Terms, x: Array, y: Array, job: Job, plan: Plan) -> Bracket:
    """For a bounded kernel that depends on neither sample, and samples that pass `require_rows`."""
    return measure(terms, x, y, job, plan)[1]


def measure(terms: Terms, x: Array, y: Array, job: Job, plan: Plan) -> tuple[float, Bracket]:
    """The estimate of MMD², which may be negative, and the `bracket`."""
    if plan.estimator == "linear":
        return _linear(terms, x, y, job, plan)
    if plan.estimator == "block":
        return _block(terms, x, y, job, plan)
    m, n = len(x), len(y)
    if plan.bound == "hoeffding":
        sums, spreads = exact_sums(terms, x, y, job), None
    else:
        x_job, y_job, cross_job = job.split(m * m / 2, n * n / 2, m * n)
        (within_x, spread_x), (within_y, spread_y) = moments(terms, x, x_job), moments(terms, y, y_job)
        sums = Sums(within_x, within_y, job.backend.cross_sum(terms, x, y, None, None, cross_job) / (m * n))
        spreads = spread_x, spread_y
    warn_if_degenerate(sums, terms, x, y, job)
    return exact_mmd2(sums, plan.estimator, terms), from_sums(sums, spreads, m, n, job, plan)


def can_exclude_zero(m: int, n: int, plan: Plan) -> bool:
    """Whether the lower end is above 0 for the most different samples of these sizes: two distant points, repeated."""
    count, top = min(m, n) // plan.size, math.sqrt(2)
    if plan.estimator == "linear":
        return from_linear_terms(2.0, 0.0, count, 0.0, plan).lower > 0
    if plan.estimator == "block":
        return from_blocks(2.0, (top, top), count, 0.0, plan).lower > 0
    if plan.bound == "hoeffding":
        return bounds.mmd_hoeffding(top, m, n, delta=plan.delta, side=plan.side).lower > 0
    return (
        bounds.mmd_bernstein(top, m, n, variances=(0, 0), eigenvalues=(0, 0), delta=plan.delta, side=plan.side).lower
        > 0
    )


def rows_needed(estimator: str, bound: str) -> int:
    if estimator == "linear" and bound == "bernstein":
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


def moments(terms: Terms, x: Array, job: Job) -> tuple[SelfSums, Spread]:
    """One pass over K(x, x), for a bounded kernel: those are all 1 on the diagonal."""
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


def from_sums(sums: Sums, spreads: tuple[Spread, Spread] | None, m: int, n: int, job: Job, plan: Plan) -> Bracket:
    """The bounds always rest on the biased estimate: around the unbiased one they would not hold."""

    def interval(square: float) -> bounds.Interval:
        if spreads is None:
            return bounds.mmd_hoeffding(root(square), m, n, delta=plan.delta, side=plan.side)
        traces, norms = zip(*spreads, strict=True)
        return bounds.mmd_bernstein(
            root(square), m, n, variances=traces, eigenvalues=norms, delta=plan.delta, side=plan.side
        )

    allowance = rounding_allowance(job)
    estimate = sums.unbiased if plan.estimator == "unbiased" else sums.biased
    return _around(root(estimate), interval(sums.biased - allowance).lower, interval(sums.biased + allowance).upper)


def _linear(terms: Terms, x: Array, y: Array, job: Job, plan: Plan) -> tuple[float, Bracket]:
    values = to_host(paired.linear_terms(terms, x, y, job, plan.seed))
    warn_if_terms_degenerate(float(np.abs(values).max()), terms, x, y, job)
    deviation = float(values.std(ddof=1)) if plan.bound == "bernstein" else 0.0
    mean = float(values.mean())
    return mean, from_linear_terms(mean, deviation, len(values), rounding_allowance(job), plan)


def from_linear_terms(mean: float, deviation: float, count: int, allowance: float, plan: Plan) -> Bracket:
    """`deviation` is the terms' standard deviation with ddof=1, which only Bernstein's bound uses."""

    def interval(centre: float) -> bounds.Interval:
        centre = min(max(centre, -2.0), 2.0)
        if plan.bound == "hoeffding":
            return bounds.mmd2_linear_hoeffding(centre, count, delta=plan.delta, side=plan.side)
        variance = (deviation + allowance * math.sqrt(count / (count - 1))) ** 2
        return bounds.mmd2_linear_bernstein(centre, count, variance=variance, delta=plan.delta, side=plan.side)

    return _around(root(mean), root(interval(mean - allowance).lower), root(interval(mean + allowance).upper))


def _block(terms: Terms, x: Array, y: Array, job: Job, plan: Plan) -> tuple[float, Bracket]:
    blocks = paired.block_terms(terms, x, y, plan.size, job, plan.seed)
    warn_if_terms_degenerate(float(np.abs(blocks.unbiased).max()), terms, x, y, job)
    allowance = rounding_allowance(job)
    roots = mean_roots(blocks.biased, allowance)
    mean = float(blocks.unbiased.mean())
    return mean, from_blocks(mean, roots, len(blocks.unbiased), allowance, plan)


def mean_roots(biased: Array, allowance: float) -> tuple[float, float]:
    """The mean of the blocks' biased MMDs, rounded down and rounded up."""
    low, high = (float(np.sqrt(np.clip(biased + nudge, 0.0, 2.0)).mean()) for nudge in (-allowance, allowance))
    return low, high


def from_blocks(mean: float, roots: tuple[float, float], count: int, allowance: float, plan: Plan) -> Bracket:
    """`mean` is that of the blocks' unbiased estimates, and `roots` is `mean_roots`."""

    def interval(nudge: float, mean_root: float) -> bounds.Interval:
        if plan.bound == "hoeffding":
            centre = min(mean_root, math.sqrt(2))
            return bounds.mmd_block_mean(centre, count, plan.size, delta=plan.delta, side=plan.side)
        centre = min(max(mean + nudge, -2 / plan.size), 2.0)
        return bounds.Interval(
            *map(root, bounds.mmd2_block_kl(centre, count, plan.size, delta=plan.delta, side=plan.side))
        )

    return _around(root(mean), interval(-allowance, roots[0]).lower, interval(allowance, roots[1]).upper)


def _around(mmd: float, lower: float, upper: float) -> Bracket:
    """Widened, which is always sound, in the rare case that a bound on one statistic excludes the other."""
    return Bracket(mmd, min(lower, mmd), max(upper, mmd))
