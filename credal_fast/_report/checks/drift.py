"""Findings of the kind "drift": an input moved beyond chance, the floor and the reference's seasons."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping

from credal_fast._arrays.convert import Array
from credal_fast._messages import quoted
from credal_fast._report import changes
from credal_fast._report.checks.joint import FLOOR, KernelCheck, PairCheck
from credal_fast._report.checks.residuals import ResidualCheck
from credal_fast._report.periods import Period
from credal_fast._report.pool import KernelView, Pool
from credal_fast._report.record import Advice, ColumnVerdict, Finding, Kind, Record
from credal_fast._report.seasons import HINT_LEVEL, SEASONS_LEVEL, Seasons
from credal_fast._report.tally import Tally, tally_of

# The shares of the level for single columns, for those that never varied, for pairs, and for the MMD of them all.
# With seasons the level is empirical, and the residuals get as much again as the pairs.
_SINGLE, _CONSTANT, _PAIRS, _ALL = 0.68, 0.02, 0.15, 0.15
# A column that moves by itself in the reference must move by this many standard deviations.
_SEASONAL_FLOOR = 0.25
# A column that moved by this many standard deviations is more likely broken than drifting.
_BROKEN_SIZE, _LARGEST_SIZE = 2.0, 3.0

HARMFUL = 0.15
"""From this harm on, a column that moved may be why the outputs or the quality did."""


class DriftCheck:
    """Against the reference's rows in `seasons`. A p-value is scaled so that a finding has at most `alpha`."""

    def __init__(self, pool: Pool, seasons: Seasons, alpha: float) -> None:
        self.pool, self.seasons, self.alpha = pool, seasons, alpha
        self.tallies = [tally_of(column, seasons.rows) for column in pool.log.features]
        self._varying = sum(tally.varies for tally in self.tallies)
        if self.has_seasons():  # once one column has seasons, a hint is enough for the others
            seasons.level = HINT_LEVEL
        self.view = KernelView(pool, seasons.rows)
        self._all = KernelCheck(self.view, seasons, self.has_seasons)
        self._pairs = PairCheck(pool, self.tallies, seasons)
        self._residuals = ResidualCheck(pool, self.tallies, self.tallies, seasons, _SEASONAL_FLOOR)
        self._vectors = {
            tally: KernelCheck(self.view if len(self.tallies) == 1 else KernelView(pool, seasons.rows, index), seasons)
            for index, tally in enumerate(self.tallies)
            if tally.column.kind == "vector"
        }

    def has_seasons(self, period: Period | None = None) -> bool:
        """Whether some column differs between the reference's blocks."""
        return any(self._is_seasonal(tally, period, self._varying) for tally in self.tallies if tally.varies)

    def is_readable(self, name: Hashable, period: Period) -> bool:
        """But for a few cells."""
        return bool(self.pool.log.readable(name, period.rows).sum() >= 0.98 * len(period.rows))

    def judge_column(self, tally: Tally, period: Period, level: float) -> ColumnVerdict:
        """On the cells that could be read. A finding needs a p-value of at most `level`."""
        name, shown, evidence = tally.column.name, level / self.alpha, []
        period = period.where(self.pool.log.readable(name, period.rows))
        if not len(period.rows):
            return ColumnVerdict(name)
        floor = FLOOR + math.sqrt(1 / len(period.rows) + 1 / len(tally.reference))
        for sign in tally.signs(period.rows):
            pvalue = sign.pvalue if sign.size >= floor else 1.0
            if pvalue < shown:  # otherwise it is shown as 1 anyway
                is_slight = sign.aspect != "gaps" and sign.size < _SEASONAL_FLOOR and self._is_seasonal(tally, period)
                pvalue = 1.0 if is_slight else self.seasons.allowed_for(pvalue, sign.traits, period)
            evidence.append((sign.aspect, pvalue, sign.size))
        if tally in self._vectors:
            comparison = self._vectors[tally].judge(period, shown)
            evidence.append(("vectors", 1.25 * comparison.pvalue, comparison.size))
        least = min([pvalue * self.alpha / level for _, pvalue, _ in evidence] + [1.0])
        if not (found := {aspect: size for aspect, pvalue, size in evidence if pvalue <= level}):
            return ColumnVerdict(name, least)
        kinds, detail = changes.describe(tally, period.rows, found)
        return ColumnVerdict(name, least, max(found.values()), tuple(kinds), detail, changes.shares(tally, period.rows))

    def judge(
        self, period: Period, record: Record, encoded: Array, level: float, weights: Mapping[Hashable, float]
    ) -> None:
        """`encoded` is a sample of the period. `weights` says how much each column means to the model, up to 1."""
        count, alpha = self._varying, self.alpha
        each = level * (_SINGLE / count if count > 1 else 1 - _CONSTANT)
        each_constant = level * _CONSTANT / max(len(self.tallies) - count, 1)
        columns = [self.judge_column(tally, period, each if tally.varies else each_constant) for tally in self.tallies]
        comparison, pvalue = self.view.compare(encoded), 1.0
        # A column that moved or broke would explain any joint change that it is part of.
        sound = [not verdict.change and self.is_readable(verdict.name, period) for verdict in columns]
        if count > 1:
            pvalue, named = self._pairs.judge(period, sound, level * _PAIRS, alpha)
            if all(sound) and not named and self.has_seasons():
                by_residuals, sizes = self._residuals.judge(period, level * _PAIRS, alpha)
                named = {at: (size, "it is far from what the other columns suggest") for at, size in sizes.items()}
                pvalue = min(pvalue, by_residuals)
            if all(sound) and not named:
                comparison = self._all.allowed_for(comparison, period, level * _ALL / alpha)
                joint = comparison.pvalue * alpha / (level * _ALL)
                pvalue = min(pvalue, joint)
                if joint <= alpha:
                    detail = "it goes with the other columns in a new way"
                    named = dict.fromkeys(self._all.columns_behind(encoded), (comparison.size, detail))
                    if not named:
                        text = "The columns moved together, or many of them a little. No single one stands out."
                        harm = min(comparison.size, 1) / 2
                        record.findings.append(Finding("drift", None, "joint", text, harm, "audit"))
            for index, (size, detail) in named.items():
                columns[index] = ColumnVerdict(columns[index].name, pvalue, size, ("joint",), detail)
        record.findings += [finding_of("drift", c, weights[c.name], _advice(c)) for c in columns if c.change]
        record.mmd, record.pvalue, record.columns = comparison.mmd, min([pvalue, *(c.pvalue for c in columns)]), columns

    def _is_seasonal(self, tally: Tally, period: Period | None, columns: int = 1) -> bool:
        variation = self.seasons.variation(tally.traits, period)
        return variation is not None and variation.gate * columns <= SEASONS_LEVEL


def finding_of(kind: Kind, verdict: ColumnVerdict, weight: float, advice: Advice) -> Finding:
    """Its harm rises with the size without end, but ever more slowly."""
    text = f"{'The output ' if kind == 'outputs' else ''}{quoted(str(verdict.name))}: {verdict.detail}."
    harm = weight * _LARGEST_SIZE * verdict.size / (_LARGEST_SIZE + verdict.size)
    return Finding(kind, verdict.name, "joint" if verdict.change == ("joint",) else "moved", text, harm, advice)


def _advice(verdict: ColumnVerdict) -> Advice:
    levels = verdict.picture.levels if verdict.picture else []
    is_broken = verdict.size >= _BROKEN_SIZE or bool({"nulls", "new categories", "joint"} & {*verdict.change})
    is_broken |= any(before >= 0.1 and not after for _, before, after in levels)  # a common level has vanished
    return "mend the feed" if is_broken else "audit"
