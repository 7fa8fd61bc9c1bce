"""From evidence to p-values for each period and column, in one of two ways.

By rows: a period is compared with the reference as a whole, and any difference beyond chance counts. By periods: where
the reference's own periods already differ, as seasons do, a period must be stranger than nearly all of those.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job
from credal_fast._report.periods import Period
from credal_fast._report.pool import KernelView
from credal_fast._report.tally import Tally

FEWEST_PERIODS = 4
_NEAREST = 3
_SEASONS_LEVEL = 0.01
# By rows, the share of the level for all columns together. The single columns share the rest.
_JOINT_SHARE = 0.25
# A period at either end is partial with under this share of the usual rows, and any other with under the second.
_WHOLE_AT_ENDS, _WHOLE = 0.8, 0.6


class Evidence(NamedTuple):
    joint: KernelView
    columns: list[Tally | KernelView]

    @property
    def all(self) -> list[Tally | KernelView]:
        return [self.joint, *self.columns]

    def steps(self, job: Job) -> list[Job]:
        return job.split(*(1.0 if isinstance(own, KernelView) else 0.003 for own in self.all))


class Scores(NamedTuple):
    mmds: Array
    pvalues: Array
    """Of shape (periods, 1 + columns): all columns together, and then each. They allow for how many there are."""
    strength: Array
    """For each period, a standard normal score of its evidence, before allowing for the other periods."""


def by_rows(evidence: Evidence, reference: Array, periods: Sequence[Period], job: Job) -> Scores:
    """Bonferroni's rule across the columns, and within each the rule of Benjamini and Hochberg across the periods."""
    groups, (joint_job, *jobs) = [period.rows for period in periods], evidence.steps(job)
    mmds, joint = evidence.joint.tests(reference, groups, joint_job)
    share = (1 - _JOINT_SHARE) / len(evidence.columns)
    single = [own.pvalues(reference, groups, step) / share for own, step in zip(evidence.columns, jobs, strict=True)]
    pvalues = np.clip(np.column_stack([joint / _JOINT_SHARE, *single]), 1e-300, 1)
    return Scores(mmds, scipy.stats.false_discovery_control(pvalues, axis=0), -scipy.special.ndtri(pvalues.min(axis=1)))


def whole_periods(periods: Sequence[Period]) -> list[Period]:
    usual, ends = np.median([len(period.rows) for period in periods]), (0, len(periods) - 1)
    least = [max(usual * (_WHOLE_AT_ENDS if index in ends else _WHOLE), 2) for index in range(len(periods))]
    return [period for period, rows in zip(periods, least, strict=True) if len(period.rows) >= rows]


def differ(evidence: Evidence, reference: Sequence[Period], job: Job) -> bool:
    """Whether the reference's periods are more unlike than random groups of its rows would be."""
    groups = [period.rows for period in reference]
    rows = np.concatenate(groups)
    rows = rows[np.argsort(np.concatenate([np.linspace(0, 1, len(own)) for own in groups]), kind="stable")]
    for own, step in reversed(list(zip(evidence.all, evidence.steps(job), strict=True))):
        pvalues = own.pvalues(rows, groups, step, inside=True)
        if pvalues.min() * len(pvalues) * len(evidence.all) <= _SEASONS_LEVEL:
            return True
    return False


def by_periods(
    evidence: Evidence, reference: Sequence[Period], periods: Sequence[Period], level: float, job: Job
) -> Scores:
    """A period with fewer rows than usual is compared with reference periods that are cut down to match."""
    usual = np.median([len(period.rows) for period in reference])
    cuts: dict[tuple[float, float, int | None], list[int]] = defaultdict(list)
    for index, period in enumerate(periods):
        share = len(period.rows) / usual
        if index in (0, len(periods) - 1) and share < _WHOLE_AT_ENDS:
            cuts[period.offsets.min(), period.offsets.max(), len(period.rows)].append(index)
        else:
            cuts[-math.inf, math.inf, round(usual * 2.0 ** round(math.log2(share))) if share < _WHOLE else None].append(
                index
            )
    mmds, pvalues = np.empty(len(periods)), np.empty((len(periods), len(evidence.all)))
    jobs = job.split(*(len(reference) + len(own) for own in cuts.values()))
    for ((first, last, most), chosen), step in zip(cuts.items(), jobs, strict=True):
        known = [own.rows[(own.offsets >= first) & (own.offsets <= last)][:most] for own in reference]
        known = [rows for rows in known if len(rows)]
        known = known if len(known) >= FEWEST_PERIODS else [own.rows[:most] for own in reference]
        groups = [periods[index].rows for index in chosen]
        parts = zip(evidence.all, evidence.steps(step), strict=True)
        scores = np.column_stack([_to_nearest(own.distances(known, groups, part)) for own, part in parts])
        noise = np.full(scores.shape[1], 0.5 / math.sqrt(np.median([len(rows) for rows in known])))
        noise[0] /= 5  # an MMD is on a smaller scale than a distance between shares
        mmds[chosen], pvalues[chosen] = (
            scores[len(known) :, 0],
            _ranked(np.nan_to_num(scores), len(known), noise, level),
        )
    return Scores(mmds, pvalues, -scipy.special.ndtri(pvalues.min(axis=1)))


def can_rank(periods: int, level: float) -> bool:
    return (periods + 1) * level >= 1 - 1e-9


def _to_nearest(distances: Array) -> Array:
    """The mean distance to the nearest reference periods, other than itself."""
    np.fill_diagonal(distances, np.nan)
    return np.asarray(np.sort(distances, axis=1)[:, :_NEAREST].mean(axis=1))


def _ranked(scores: Array, known: int, noise: Array, level: float) -> Array:
    """The first `known` rows are the reference's. No column's spread counts as less than its `noise`."""
    if not can_rank(known, level):  # a prediction bound, on logarithms since scores are skewed
        logs = np.log(scores + 2 * noise)
        spread = np.maximum(logs[:known].std(axis=0, ddof=1), 0.15) * math.sqrt(1 + 1 / known)
        tails = scipy.special.stdtr(known - 1, (logs[:known].mean(axis=0) - logs[known:]) / spread)
        return np.asarray(np.clip(tails * scores.shape[1], 1e-300, 1))
    z = (scores - scores[:known].mean(axis=0)) / np.hypot(scores[:known].std(axis=0, ddof=1), noise)
    return np.asarray((1 + known - np.searchsorted(np.sort(z[:known].max(axis=1)), z[known:])) / (known + 1))
