"""How much stretches of the reference differ from each other, which a finding must exceed.

An exact test takes the rows to be independent. Seasons and autocorrelation make healthy periods differ by more than
that allows. So each check also measures a few traits, such as a mean or a share, on blocks of the reference: its own
periods, or else runs of its rows. If those vary by more than sampling explains, a period must have some trait well
beyond them all. How far is a rule that was set by simulation, and not a proof.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._report.periods import Period
from credal_fast._report.tails import SMALLEST_PVALUE, angle

FEWEST_PERIODS = 4
_FEWEST_RUNS, _MOST_RUNS, _LEAST_RUN_ROWS, _MOST_BLOCKS = 16, 100, 5, 400
# Blocks differ if they do at the first level. Up to the second, the exact test is only discounted.
SEASONS_LEVEL, _SUSPECTED_LEVEL, HINT_LEVEL = 0.01, 0.25, 0.5
# A few blocks may be far more alike than the process is. So where seasons are likely, at the first level, the discount
# is the dispersion's upper limit at the second.
_LIKELY_LEVEL, _DISPERSION_LEVEL = 0.03, 0.15
# A period at either end is partial with under this share of the usual rows, and any other with under the second.
_WHOLE_AT_ENDS, _WHOLE = 0.8, 0.25
# From this many days of reference on, a yearly wave is told from its noise, if it has this share of the variance.
_YEAR_DAYS, _WAVE_SHARE = 300, 0.75
# A finding lies this many times as far out as the strangest block: with a normal tail, and with the heaviest. A wave
# has shown its whole range.
_REACH, _WAVE_REACH = (2.0, 3.0), 1.5
# Beside its nearest blocks, a finding lies at least this share of the widest distance between two away, and further
# than all but this share of healthy periods.
_OF_WIDEST, _BEYOND = 0.6, 0.001


class Traits(NamedTuple):
    """A few numbers that describe some rows. The first says the most. A value is NaN where they do not define it."""

    values: Array
    variances: Array
    """Of each value, were the rows independent."""
    roughness: Array
    """How many times too small that variance may be. Infinite for a trait that cannot show blocks to differ."""

    @classmethod
    def of_shares(cls, hits: Any, rows: Any) -> Traits:
        hits, rows = np.broadcast_arrays(np.atleast_1d(hits), rows)
        values = np.where(rows > 0, angle(hits, rows), np.nan)
        return cls(values, 1 / np.maximum(rows, 1), 1 + 1 / np.maximum(np.minimum(hits, rows - hits), 1))

    @classmethod
    def of_values(cls, values: Sequence[float], variance: float, roughness: float = math.inf) -> Traits:
        """By default the variance is only a guess."""
        return cls(np.array(values, float), np.full(len(values), variance), np.full(len(values), roughness))

    def plus(self, other: Traits) -> Traits:
        return Traits(*map(np.append, self, other))


class Blocks(NamedTuple):
    key: Hashable
    groups: list[Array]
    scale: float = 1.0
    """A block's rows over the period's, where the reference is too short for blocks as long as that."""
    days: Array | None = None


class Variation:
    """Each trait over the blocks. `gates` has the p-value of its being the same in all but for sampling."""

    def __init__(self, traits: Sequence[Traits], overall: Array, scale: float = 1.0, days: Array | None = None) -> None:
        values, variances, roughness = (np.array(part) for part in zip(*traits, strict=True))
        is_set = ~np.isnan(values)
        self._count, self._scale, self._overall = is_set.sum(axis=0), scale, overall
        count = np.maximum(self._count, 2)
        squares = np.nan_to_num((values - overall) ** 2 / variances)
        rough = roughness.mean(axis=0)
        total, can_show = squares.sum(axis=0) / rough, np.isfinite(rough) & (self._count >= 2)
        lone = count * 2 * scipy.special.ndtr(-np.sqrt(squares.max(axis=0)))
        self.gates = np.where(can_show, np.minimum(2 * np.minimum(scipy.special.chdtrc(count - 1, total), lone), 1), 1)
        self.gate = float(self.gates.min(initial=1) * max(can_show.sum(), 1))
        self.dispersions = np.where(can_show, (total + 2) / (count + 1), np.nan)
        self._most_dispersion = can_show[0] * total[0] / scipy.special.chdtri(count[0] - 1, 1 - _DISPERSION_LEVEL)

        self.mean = np.nansum(values, axis=0) / np.maximum(self._count, 1)
        centred = np.where(is_set, values - self.mean, 0)
        residuals, fitted = centred, np.ones(len(count), int)
        if days is not None and np.ptp(days) >= _YEAR_DAYS and len(values) >= 10:
            phase = days * 2 * np.pi / 365.25
            wave = np.column_stack([np.ones(len(phase)), np.cos(phase), np.sin(phase)])
            rest = centred - wave @ np.linalg.lstsq(wave, centred, rcond=None)[0]
            is_wave = np.square(rest).sum(axis=0) < (1 - _WAVE_SHARE) * np.square(centred).sum(axis=0)
            residuals, fitted = np.where(is_wave, rest, centred), 1 + 2 * is_wave
        # Blocks that follow their neighbours count as fewer, and have not yet shown their whole range.
        squares = np.square(residuals).sum(axis=0)
        memory = np.clip((residuals[1:] * residuals[:-1]).sum(axis=0) / np.maximum(squares, 1e-300), 0, 0.9)
        independent = np.maximum(count * (1 - memory) / (1 + memory), 2)
        self._freedom = np.maximum((count - fitted) * (1 - memory**2) / (1 + memory**2), 1)
        self._sampling = np.where(is_set, variances, 0).sum(axis=0) / np.maximum(self._count, 1)
        self._variance = np.maximum(
            squares / (count - fitted) / (1 - 1 / independent) * (1 - 1 / count), self._sampling
        )
        self._low, self._high = centred.min(axis=0), centred.max(axis=0)
        self._expected_top = scipy.special.ndtri((count - 0.375) / (count + 0.25))
        # The heavier the blocks' tail, the further beyond the strangest one a healthy period may lie.
        deviations = np.abs(centred - np.median(centred, axis=0))
        typical = np.maximum(np.median(deviations, axis=0) / 0.6745, np.sqrt(self._sampling))
        heaviness = deviations.max(axis=0) / np.maximum(typical * self._expected_top, 1e-300)
        # So too if the blocks count as few: the strangest of those lies less far out.
        shortfall = self._expected_top / scipy.special.ndtri((independent - 0.375) / (independent + 0.25))
        reach = np.where(fitted > 1, _WAVE_REACH, np.clip(_REACH[0] * np.maximum(heaviness, shortfall), *_REACH))
        self._reach = reach * np.abs(centred).max(axis=0)

    def pvalues(self, seen: Traits) -> Array:
        """For each trait, about how often a healthy period lies as far out."""
        if self._scale < 1:
            scores = np.abs(seen.values - self._overall) / np.sqrt(
                self._variance * (self._scale + 1 / self._count.clip(1))
            )
        else:
            offset = seen.values - self.mean
            spread = np.sqrt(self._variance + np.maximum(seen.variances - self._sampling, 0)) + 1e-300
            distance, top = np.abs(offset), np.where(offset > 0, self._high, -self._low)
            scores = np.minimum(
                distance / spread / np.sqrt(1 + 1 / self._count.clip(1)), self._expected_top + (distance - top) / spread
            )
            scores = np.where(distance > self._reach, scores, 0)
        scores = np.clip(np.where(self._count >= 2, np.nan_to_num(scores), 0), 0, 500)
        # With a handful of blocks, Student's tail would excuse anything.
        tenfold = np.maximum(12 / self._count.clip(FEWEST_PERIODS), 2)
        tails = np.minimum(2 * scipy.special.stdtr(self._freedom, -scores), 10 ** (-scores / tenfold))
        return np.asarray(np.maximum(tails, SMALLEST_PVALUE))

    def allowed_for(self, pvalue: float, seen: Traits, level: float) -> float:
        """An exact test's p-value, given that the traits describe what it tests. Blocks differ at `level`."""
        if self.gate <= level:
            tails = self.pvalues(seen)
            return max(pvalue, min(float(tails.min()) * math.sqrt(len(tails)), 1.0))
        suspected = np.nanmean(self.dispersions) if self.gate <= _SUSPECTED_LEVEL else 1
        leading = self.dispersions[0] if self.gates[0] <= _SUSPECTED_LEVEL else 1
        if level > SEASONS_LEVEL or self.gates[0] <= _LIKELY_LEVEL:
            leading = self._most_dispersion
        return float(pvalue ** (1 / max(suspected, leading, 1)))


class Seasons:
    """`rows` are the reference's, in the order of time if `is_ordered`. `periods` are its whole ones, or none."""

    def __init__(self, rows: Array, is_ordered: bool, periods: Sequence[Period]) -> None:
        self.rows, self._is_ordered = rows, is_ordered
        self.periods = list(periods) if len(periods) >= FEWEST_PERIODS else []
        self.level = SEASONS_LEVEL
        self._blocks: dict[Hashable, Blocks | None] = {}
        self._variations: dict[Hashable, Variation] = {}
        if len(self.periods) > _MOST_BLOCKS:  # a random choice, since a stride could keep to one hour of the day
            chosen = np.sort(np.random.default_rng(0).choice(len(self.periods), _MOST_BLOCKS, replace=False))
            self.periods = [self.periods[index] for index in chosen]
        self._ticks = np.sort(np.concatenate([period.ticks for period in self.periods] or [np.empty(0)]))

    def within(self, is_member: Array) -> Seasons:
        """Of some of the rows, such as a segment."""
        periods = [period.where(is_member[period.rows]) for period in self.periods]
        return Seasons(self.rows[is_member[self.rows]], self._is_ordered, [p for p in periods if len(p.rows) >= 2])

    def blocks(self, period: Period | None) -> Blocks | None:
        """Like this period, or like a whole one. A Monday alone is set beside the reference's Mondays."""
        key: Hashable = None
        if not self.periods:
            key = 2 ** int(math.log2(len(self.rows if period is None else period.rows)))
        elif period is not None:
            first, last = int(period.ticks.min()), int(period.ticks.max())
            covered = np.diff(np.searchsorted(self._ticks, [first, last + 1]))[0]
            key = (first, last) if covered < _WHOLE_AT_ENDS * len(self._ticks) else None
        if key not in self._blocks:
            self._blocks[key] = self._runs(key) if isinstance(key, int) else self._parts(key)
        return self._blocks[key]

    def variation(self, measure: Callable[[Array], Traits], period: Period | None) -> Variation | None:
        """`measure` gives the traits of some rows. Its values on the blocks are kept for the next call with it."""
        if (blocks := self.blocks(period)) is None:
            return None
        if (measure, blocks.key) not in self._variations:
            traits = [measure(rows) for rows in blocks.groups]
            self._variations[measure, blocks.key] = Variation(
                traits, measure(self.rows).values, blocks.scale, blocks.days
            )
        return self._variations[measure, blocks.key]

    def allowed_for(self, pvalue: float, measure: Callable[[Array], Traits], period: Period) -> float:
        variation = self.variation(measure, period)
        return pvalue if variation is None else variation.allowed_for(pvalue, measure(period.rows), self.level)

    def _parts(self, span: Any) -> Blocks | None:
        parts = self.periods
        if span is not None:
            parts = [period.where((period.ticks >= span[0]) & (period.ticks <= span[1])) for period in parts]
            if len(parts := [period for period in parts if len(period.rows)]) < FEWEST_PERIODS:
                return self.blocks(None)
        is_dated = hasattr(parts[0].start, "toordinal")
        days = np.array([period.start.toordinal() for period in parts]) if is_dated else None
        return Blocks(span, [period.rows for period in parts], days=days)

    def _runs(self, size: int) -> Blocks | None:
        if not self._is_ordered or len(self.rows) < _FEWEST_RUNS * _LEAST_RUN_ROWS:
            return None
        runs = np.array_split(self.rows, min(max(len(self.rows) // size, _FEWEST_RUNS), _MOST_RUNS))
        return Blocks(size, [run[: max(size, 2)] for run in runs], min(len(runs[-1]) / size, 1.0))


def margin_among(squares: Array, nearest: int) -> float:
    """How far a healthy period may lie from its `nearest` blocks, given the squared distances between all the blocks.

    Were they normal points on a line, the next would lie within Student's interval, which is far wider than the range
    of a few. Each further direction in which they differ as much adds its degrees of freedom.
    """
    count = len(squares)
    centred = squares - squares.mean(axis=0)
    spreads = np.linalg.eigvalsh(centred.mean(axis=1, keepdims=True) - centred).clip(0)
    directions = max(spreads.sum() / max(spreads[-1], 1e-300), 1)
    farthest = -scipy.special.stdtrit((count - 1) * directions, _BEYOND / 2) * math.sqrt(1 + 1 / count)
    tops = scipy.special.ndtri((count - np.arange(nearest) - 0.375) / (count + 0.25))
    return float(max((farthest - tops.mean()) / (2 * tops[0]), _OF_WIDEST) * math.sqrt(max(squares.max(), 0)))


def whole_periods(periods: Sequence[Period]) -> list[Period]:
    usual, ends = np.median([len(period.rows) for period in periods] or [0]), (0, len(periods) - 1)
    least = [max(usual * (_WHOLE_AT_ENDS if index in ends else _WHOLE), 2) for index in range(len(periods))]
    return [period for period, rows in zip(periods, least, strict=True) if len(period.rows) >= rows]
