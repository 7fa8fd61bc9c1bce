"""What a monitor fixes before it sees the stream: its settings, the kernel, and what the reference says."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT64, Array, as_float_array, to_host
from credal_fast._arrays.samples import as_vector
from credal_fast._backends.protocol import VALUE_TOLERANCE, Groups, Job, Terms
from credal_fast._call import Call
from credal_fast._fits.ridge import fit_rows
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.gram import host_gram
from credal_fast._kernels.holdout import hold_out
from credal_fast._messages import Argument, Message
from credal_fast._mmd.bracket import require_bounded
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.exact import Sums, within
from credal_fast._mmd.landmarks.basis import centred_square
from credal_fast._risk.losses import Losses
from credal_fast._risk.norm import as_norm, fitted_or_tested_norm
from credal_fast._tables.samples import Columns
from credal_fast._tables.scaling import Scaling

# A tenth of the reference: the witness's own noise then costs about a third more in detectable shift.
_WINDOW_SHARE, _SHORTEST_WINDOW, _LONGEST_WINDOW = 10, 50, 1000

METHODS = ("auto", "betting", "permutation")
# Of a permutation test's two sides, neither gains from being over this many times the other.
SHORTEST_SPAN, LONGEST_SPAN, SIDE_RATIO = 64, 8192, 4
# An MMD² of this many standard deviations is found at the small level of one look.
_DETECTABLE_DEVIATIONS, _NOISE_ROWS = 6, 512
_FEWEST_PERMUTED_ROWS = 16
_LEAST_NOISE = 1e-12  # for a reference whose rows are all equal
# However small the reference, "auto" keeps this many rows, to measure their autocorrelation.
_SHORTEST_HISTORY = 2048
# Rows are remote if their mean kernel value with the reference is below this share of any reference row's.
_REMOTE_SHARE = 0.1


def unspent(used: int | Array) -> Any:
    """The share of a budget that is left after so many rows. It falls slowly, so a late look costs few more rows."""
    return (1 + used / 1000) ** -0.25


class Settings(NamedTuple):
    alpha: float = 0.05
    tolerance: float = 0.0
    run_length: float | None = None
    window: int | None = None
    thin: int = 1
    rkhs_norm: float | None = None
    max_risk: float | None = None
    method: str = "betting"  # what a state of format 1 has

    def checked(self) -> Settings:
        tolerance = scalars.non_negative(self.tolerance, "tolerance")
        if tolerance >= math.sqrt(2):
            raise ValueError(f"tolerance must be below the largest possible MMD, sqrt(2); got {tolerance}")
        if scalars.choice(self.method, "method", METHODS) == "permutation" and tolerance:
            raise ValueError(Message("no_tolerance", "`method='permutation'` takes no `tolerance`"))
        run_length = None if self.run_length is None else scalars.real(self.run_length, "run_length")
        if run_length is not None and run_length <= 1:
            raise ValueError(Message("out_of_range", "`run_length` must be over 1 row, got {rows}", rows=run_length))
        return Settings(
            scalars.probability(self.alpha, "alpha"),
            tolerance,
            run_length,
            None if self.window is None else _count(self.window, "window"),
            _count(self.thin, "thin"),
            None if self.rkhs_norm is None else as_norm(self.rkhs_norm),
            None if self.max_risk is None else scalars.real(self.max_risk, "max_risk"),
            self.method,
        )


class Setup(NamedTuple):
    settings: Settings
    """With `window` filled in and, if there were losses, `rkhs_norm`."""
    kernel: Kernel
    columns: Columns
    terms: Terms
    reference: Array
    """On the host, without the rows that fitted the kernel."""
    left_out: Array
    reference_mean: float
    """The mean of K(reference, reference)."""
    allowance: float
    """The most that rounding moves a sum of kernel values whose coefficients add up to 4 in magnitude."""
    precision: str | None
    source_risk: tuple[float, float] | None
    """A two-sided interval at alpha / 2 for the mean loss on the reference's distribution."""
    warnings: tuple[str, ...]
    norm_refuted: bool = False
    seed: int = 0
    noise: float = 0.0
    """Without a shift, MMD² has a standard deviation of this times 1/m + 1/n."""
    reserve: float = 0.0
    """The share of the gamblers' wealth that is kept for later rows. A monitor of format 1 or 2 staked all at once."""
    remote: float = 0.0
    """A mean kernel value with the reference that is far below that of any of its rows."""

    def pair_sums(self, rows: Array, sizes: Array, job: Job) -> Array:
        """The kernel's sums between, and over distinct rows within, consecutive groups of these sizes."""
        return to_host(job.backend.group_sums(self.terms, rows, Groups(sizes), None, None, job).pairs[0])

    @property
    def scans(self) -> bool:
        return self.settings.method == "auto"

    @property
    def bets(self) -> bool:
        """Only betting can ignore a shift up to a tolerance, or do with the fewest rows."""
        if self.scans:
            return self.settings.tolerance > 0 or len(self.reference) < _FEWEST_PERMUTED_ROWS
        return not self.permutes

    @property
    def variance(self) -> float:
        """The mean squared distance of a row's embedding from the mean embedding."""
        rows = len(self.reference)
        return max((1 - self.reference_mean) * rows / max(rows - 1, 1), _LEAST_NOISE)

    @property
    def permutes(self) -> bool:
        return self.settings.method == "permutation"

    @property
    def longest_span(self) -> int:
        least = _SHORTEST_HISTORY if self.scans else SHORTEST_SPAN
        return min(max(SIDE_RATIO * len(self.reference), least), LONGEST_SPAN)

    @property
    def window(self) -> int:
        assert self.settings.window is not None
        return self.settings.window

    @property
    def margin(self) -> float:
        """The most that a unit witness expects to score without drift, unless the reference is one of alpha / 2."""
        error = (1 + math.sqrt(math.log(2) - math.log(self.settings.alpha))) / math.sqrt(len(self.reference))
        return error + self.settings.tolerance

    @property
    def log_threshold(self) -> float:
        if not self.bets:
            return -math.log(self.settings.alpha)
        run_length = self.settings.run_length
        return math.log(2) - math.log(self.settings.alpha) if run_length is None else math.log(run_length)

    @property
    def detectable_shift(self) -> float:
        """Betting needs a typical score, (M² - allowance) / √(M² + 1 / window + allowance), above the margin."""
        if not self.bets:
            rows = min(len(self.reference), SIDE_RATIO * self.longest_span)
            span = min(self.longest_span, SIDE_RATIO * rows)
            return math.sqrt(_DETECTABLE_DEVIATIONS * self.noise * (1 / rows + 1 / span))
        square, noise = self.margin**2, 1 / self.window + 2 * self.allowance
        return math.sqrt(square / 2 + math.sqrt(square**2 / 4 + square * noise) + self.allowance)


def prepare(
    call: Call,
    kernel: Kernel,
    settings: Settings,
    losses: Any,
    precision: str | None,
    *,
    seed: int,
    standardize: Scaling,
) -> Setup:
    """The setup of a new monitor, from a call whose one sample is the reference."""
    (x,), columns, job = call.samples, call.columns, call.job
    settings = settings.checked()
    require_bounded(kernel)
    for name in ("rkhs_norm", "max_risk"):
        if losses is None and getattr(settings, name) is not None:
            template = "{name} needs `losses`, the model's loss on each row of the reference"
            raise ValueError(Message("needs_losses", template, name=Argument(name)))
    if settings.rkhs_norm is not None and not kernel.resolved:
        raise ValueError(Message("needs_sigma", "`rkhs_norm` belongs to one kernel, so it needs a given `sigma`"))
    checked_losses = None if losses is None else unit_losses(losses, len(x))

    holdout = hold_out(kernel, x, columns, job, seed=seed, standardize=standardize, name="reference")
    rows, terms = x[holdout.kept], describe(holdout.kernel, columns)
    sums = within(terms, rows, None, job)
    if len(rows) > 1:
        warn_if_degenerate(Sums(sums, sums, sums.unbiased), terms, rows, rows, job)
    if settings.window is None:
        settings = settings._replace(window=min(max(len(rows) // _WINDOW_SHARE, _SHORTEST_WINDOW), _LONGEST_WINDOW))
    source_risk = note = None
    if checked_losses is not None:
        source = checked_losses.interval(settings.alpha / 2)
        norm = fitted_or_tested_norm(settings.rkhs_norm, terms, x, checked_losses, job, delta=settings.alpha, seed=seed)
        settings, note = settings._replace(rkhs_norm=norm.value), norm.refutation
        source_risk = source.lower, source.upper
    # Four tolerances for the kernel values, and a fifth for the float64 sums over them.
    allowance = 5 * VALUE_TOLERANCE[job.dtype]
    precision = "float64" if job.dtype == FLOAT64 else precision
    fitted = holdout.kernel, columns, terms, to_host(rows), holdout.left_out
    setup = Setup(settings, *fitted, sums.biased, allowance, precision, source_risk, (), note is not None, seed)
    if setup.permutes and len(rows) < _FEWEST_PERMUTED_ROWS:
        template = "a monitor that permutes needs {least} reference rows beside those for the kernel, got {rows}"
        raise ValueError(Message("few_rows", template, least=_FEWEST_PERMUTED_ROWS, rows=len(rows)))
    gram = host_gram(terms, rows[fit_rows(len(rows), seed, _NOISE_ROWS)], job._replace(report=None))
    noise = max(math.sqrt(2 * centred_square(gram)), _LEAST_NOISE)
    setup = setup._replace(noise=noise, reserve=0.5, remote=_REMOTE_SHARE * float(gram.mean(axis=0).min()))
    warnings: list[str] = [note] if note else []
    if setup.detectable_shift >= 1:  # at the median bandwidth, only samples with no overlap are that far apart
        warnings.append(
            f"this monitor will hardly ever raise an alarm: it detects an MMD from about {setup.detectable_shift:.2g}, "
            "and none exceeds 1.41; use more reference rows, a longer window or a smaller tolerance"
        )
    return setup._replace(warnings=tuple(warnings))


def _count(value: object, name: str) -> int:
    if (count := scalars.integer(value, name, 1)) >= 2**31:
        raise ValueError(f"{name} must be below 2**31, got {count}")
    return count


def unit_losses(losses: Any, rows: int) -> Losses:
    values = as_vector(to_host(as_float_array(losses, "losses")), "losses", rows)
    if len(outside := np.flatnonzero((values < 0) | (values > 1))):
        raise ValueError(
            f"losses must lie between 0 and 1, got {values[outside[0]]} in row {outside[0]}; divide them by the "
            "largest loss that is possible (not the largest seen), or clip them"
        )
    return Losses(values)
