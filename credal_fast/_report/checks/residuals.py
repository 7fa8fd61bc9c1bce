"""A column against what the others predict of it, which takes out the seasons that they share.

A temperature that is two deviations too high may pass for summer, but not beside a felt temperature that stayed put.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._report.periods import Period
from credal_fast._report.pool import Pool
from credal_fast._report.seasons import Seasons, Traits
from credal_fast._report.tally import NumberTally, Tally

_FIT_ROWS, _MOST_AXES, _PENALTY, _WAVES = 5000, 400, 1e-3, np.arange(3, 9)
# The fit takes up some of the blocks' own differences, and too much of them if they are few.
_FEWEST_BLOCKS, _LEAST_ROWS = 12, 20
# A column is watched if the others explain this share of its variance.
_EXPLAINED = 0.6


def additive_basis(pool: Pool, tallies: Sequence[Tally], rows: Array) -> tuple[Array, Array]:
    """Functions of single features on these rows, and the feature of each."""
    scores = [3 * tally.scores(rows)[:, : 2 * (tally.column.kind == "number")] for tally in tallies]
    if 10 * len(_WAVES) * len(tallies) <= min(len(pool.reference), 1000):  # few columns can each have a freer shape
        scores = [
            np.hstack([s, np.cos(np.pi * _WAVES * (s[:, :1] / 3 + 0.5))]) if s.shape[1] > 1 else s for s in scores
        ]
    owners = np.repeat(np.arange(len(scores)), [part.shape[1] for part in scores])
    return np.hstack([np.clip(pool.rows(rows), -5, 5), *scores], dtype=FLOAT64), np.append(pool.owners, owners)


class ResidualCheck:
    """Each numeric one of `targets` is fitted by ridge regression on the `inputs` other than itself.

    It must move by `least` standard deviations.
    """

    def __init__(
        self, pool: Pool, inputs: Sequence[Tally], targets: Sequence[Tally], seasons: Seasons, least: float
    ) -> None:
        self._pool, self._inputs, self._seasons, self._least = pool, inputs, seasons, least
        self._targets = {at: t for at, t in enumerate(targets) if isinstance(t, NumberTally) and t.varies}

    def judge(self, period: Period, level: float, alpha: float) -> tuple[float, dict[int, float]]:
        """A p-value on the scale of `alpha`, and the size of the change for each target that is to blame."""
        blocks = self._seasons.blocks(period)
        if blocks is None or len(blocks.groups) < _FEWEST_BLOCKS or len(period.rows) < _LEAST_ROWS or not self._fit[0]:
            return 1.0, {}
        variation, seen = self._seasons.variation(self._traits, period), self._traits(period.rows)
        assert variation is not None
        (centres, spreads), (usual_centres, usual_spreads) = (v.reshape(2, -1) for v in (seen.values, variation.mean))
        sizes = np.nan_to_num([np.abs(centres - usual_centres), np.exp(spreads) - np.exp(usual_spreads)])
        pvalues = np.where(sizes >= self._least, variation.pvalues(seen).reshape(2, -1) * sizes.size, 1).min(axis=0)
        sizes = np.where(pvalues <= level, sizes.max(axis=0), 0)
        named = {at: float(size) for at, size in zip(self._fit[0], sizes, strict=True) if size > sizes.max() / 2}
        return min(float(pvalues.min()) * alpha / level, 1.0), named

    @cached_property
    def _fit(self) -> tuple[list[int], Array, Array]:
        """The targets that are watched, their coefficients, and their intercepts."""
        rows = self._pool.sample(self._seasons.rows, _FIT_ROWS)
        basis, owners = additive_basis(self._pool, self._inputs, rows)
        means, watched, fits = basis.mean(axis=0), [], []
        if self._inputs and len(owners) <= min(_MOST_AXES, len(rows) / 10):
            basis -= means
            gram = basis.T @ basis + _PENALTY * len(rows) * np.eye(len(owners))
            for at, tally in self._targets.items():
                values = np.nan_to_num(tally.scaled(tally.column.values[rows]))
                others, fit = np.array([self._inputs[owner] is not tally for owner in owners]), np.zeros(len(owners))
                fit[others] = np.linalg.solve(gram[np.ix_(others, others)], (values @ basis)[others])
                if np.var(values - basis @ fit) < (1 - _EXPLAINED) * values.var():
                    watched.append(at)
                    fits.append(np.append(fit, values.mean() - means @ fit))
        table = np.reshape(fits, (-1, len(owners) + 1)).T
        return watched, table[:-1], table[-1]

    def _traits(self, rows: Array) -> Traits:
        """Each residual's median, and the logarithm of its median distance from that. Both shrug off a bad day."""
        rows, (watched, coefficients, intercepts) = self._pool.sample(rows, self._pool.most // 4), self._fit
        values = np.column_stack([self._targets[at].scaled(self._targets[at].column.values[rows]) for at in watched])
        residuals = (
            np.nan_to_num(values) - additive_basis(self._pool, self._inputs, rows)[0] @ coefficients - intercepts
        )
        centres = np.median(residuals, axis=0)
        spreads = 1.5 * np.median(np.abs(residuals - centres), axis=0) + 0.05
        variances = np.append(1.6 * spreads**2, np.full(len(watched), 1.4)) / len(rows)
        return Traits(np.append(centres, np.log(spreads)), variances, np.full(len(variances), math.inf))
