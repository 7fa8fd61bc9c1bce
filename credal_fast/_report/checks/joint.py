"""Changes that no single column shows: in how two columns go together, or in the MMD of them all."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

import numpy as np
import scipy

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._messages import listing, quoted
from credal_fast._mmd.two_sample.api import mmd_test
from credal_fast._report.periods import Period
from credal_fast._report.pool import REFERENCE_ROWS, Comparison, KernelView, Pool
from credal_fast._report.seasons import SEASONS_LEVEL, Blocks, Seasons, Traits, Variation, margin_among
from credal_fast._report.tails import SMALLEST_PVALUE
from credal_fast._report.tally import Tally

FLOOR = 0.1
"""In standard deviations of one column. A smaller shift is no finding."""

# On two normal columns, a change of their correlation by this much has the MMD of a move by one standard deviation.
_CORRELATION_PER_SIZE = 2.2
_MOST_SCORES, _LEAST_PAIR_ROWS = 256, 10
_BLOCK_ROWS, _MOST_BLOCKS, _NEAREST = 4000, 60, 3
_LEARNED_ROWS, _LEARNED_LEVEL = 1000, 0.05


class PairCheck:
    """Compares the correlation of each two columns' scores with the reference's, by Bernstein's inequality.

    With `subjects`, only the pairs of one of the last so many tallies with one of the others count.
    """

    def __init__(self, pool: Pool, tallies: Sequence[Tally], seasons: Seasons, subjects: int = 0) -> None:
        self._pool, self._tallies, self._seasons = pool, tallies, seasons
        widths = np.array([tally.scores(seasons.rows[:1]).shape[1] for tally in tallies], int)
        owners = np.repeat(np.arange(len(tallies)), widths)
        depths = np.arange(len(owners)) - (widths.cumsum() - widths)[owners]
        # Of a wide table each column keeps its first scores, and an embedding is left to the MMD.
        self._kept = np.sort(np.argsort(depths, kind="stable")[: _MOST_SCORES * (len(tallies) <= _MOST_SCORES)])
        self._owners, border = owners[self._kept], len(tallies) - subjects
        first, second = self._owners[:, None], self._owners
        self._pairs = np.nonzero((first < border) & (second >= border) if subjects else first < second)

    def judge(
        self, period: Period, sound: Sequence[bool], level: float, alpha: float
    ) -> tuple[float, dict[int, tuple[float, str]]]:
        """A p-value on the scale of `alpha`, and the size and wording for each column behind a change."""
        first, second = (self._owners[side] for side in self._pairs)
        if not len(first) or min(len(period.rows), len(self._seasons.rows)) < _LEAST_PAIR_ROWS:
            return 1.0, {}
        (m, before, scales, known), (n, after, _, seen) = self._known, self._moments(period.rows)
        change, weight = np.abs(after - before), 1 / m + 1 / n
        variance = weight * np.maximum((m * known + n * seen) / (m + n), 0)
        tails = 2 * np.exp(-np.square(change) / (2 * variance + 2 * change / (3 * min(m, n)) + 1e-300))
        sizes = (change - np.sqrt(variance)) / np.maximum(scales, 1e-300) / _CORRELATION_PER_SIZE
        counts = np.array(sound)[first] & np.array(sound)[second] & (sizes >= FLOOR) & (scales > 0)
        pvalues = np.where(counts, np.maximum(tails, SMALLEST_PVALUE) * len(tails), 1.0)
        if pvalues.min() < level / alpha and (variation := self._seasons.variation(self._traits, period)):
            seasonal = np.maximum(pvalues, variation.pvalues(self._traits(period.rows)) * len(tails))
            discounted = np.minimum(pvalues, 1) ** (1 / np.fmax(variation.dispersions, 1))
            pvalues = np.where(variation.gates <= self._seasons.level, seasonal, discounted)
        links = np.zeros((len(self._tallies),) * 2)
        np.maximum.at(links, (first, second), np.where(pvalues <= level, sizes, 0))
        return min(float(pvalues.min()) * alpha / level, 1.0), self._named(links + links.T)

    def _named(self, links: Array) -> dict[int, tuple[float, str]]:
        """A column that parted from several others is to blame alone. Of a lone pair, either may be."""
        named, names = dict[int, tuple[float, str]](), [quoted(str(tally.column.name)) for tally in self._tallies]
        while links.any():
            worst = int(links.sum(axis=1).argmax())
            partners = np.argsort(-links[worst], kind="stable")[: np.count_nonzero(links[worst])].tolist()
            blamed = {worst: partners} | ({partners[0]: [worst]} if len(partners) == 1 else {})
            for index, others in blamed.items():
                detail = f"its relation to {listing([names[other] for other in others], 3)} changed"
                named.setdefault(index, (float(links[worst].max()), detail))
            links[worst] = links[:, worst] = 0
        return named

    @cached_property
    def _known(self) -> tuple[int, Array, Array, Array]:
        return self._moments(self._seasons.rows, REFERENCE_ROWS)

    def _moments(self, rows: Array, most: int | None = None) -> tuple[int, Array, Array, Array]:
        """The rows taken; and for each pair the covariance, the product of the spreads, and the products' variance."""
        rows = self._pool.sample(rows, most)
        scores = np.hstack([tally.scores(rows) for tally in self._tallies])[:, self._kept].astype(FLOAT64)
        scores -= scores.mean(axis=0)
        squares, (first, second) = np.square(scores), self._pairs
        covariances, spreads = (scores.T @ scores)[self._pairs] / len(rows), np.sqrt(squares.mean(axis=0))
        variances = (squares.T @ squares)[self._pairs] / len(rows) - covariances**2
        return len(rows), covariances, spreads[first] * spreads[second], variances

    def _traits(self, rows: Array) -> Traits:
        count, covariances, scales, _ = self._moments(rows)
        _, _, known_scales, variances = self._known
        values = np.arctanh(0.995 * covariances / np.where(scales > 1e-9, scales, np.nan))
        kurtosis = np.maximum(variances / np.maximum(known_scales, 1e-9) ** 2, 1)
        return Traits(values, kurtosis / max(count - 3, 1), np.full(len(values), 1.25))


class KernelCheck:
    """The MMD of a view. `has_seasons` says whether other evidence shows the reference's blocks to differ."""

    def __init__(
        self, view: KernelView, seasons: Seasons, has_seasons: Callable[[Period], bool] = lambda _: False
    ) -> None:
        self._pool, self._view, self._seasons, self._has_seasons = view.pool, view, seasons, has_seasons
        self._samples: dict[Hashable, list[Array]] = {}

    def judge(self, period: Period, shown: float) -> Comparison:
        return self.allowed_for(self._view.compare(self._pool.rows(self._pool.sample(period.rows))), period, shown)

    def allowed_for(self, found: Comparison, period: Period, shown: float) -> Comparison:
        """With the floor and the seasons. A p-value above `shown` is not worth that work."""
        if found.pvalue >= shown or found.size < FLOOR:
            return found._replace(pvalue=1.0)
        blocks = self._seasons.blocks(period)
        if blocks is None or not (self._witness_varies(found, blocks) or self._has_seasons(period)):
            return found
        return found._replace(pvalue=max(found.pvalue, self._among_blocks(period, blocks)))

    def columns_behind(self, encoded: Array) -> list[int]:
        """Those on which a test that learns a scale for each column puts its weight, if it finds the change too."""
        pool, known = self._pool, self._view.rows(self._view.reference[:_LEARNED_ROWS])
        if min(len(known), len(encoded)) < _LEAST_PAIR_ROWS:
            return []
        options = {"seed": pool.seed, "backend": pool.job.backend.name, "threads": pool.job.threads}
        test = mmd_test(known, encoded[:_LEARNED_ROWS], method="learned", **options)  # type: ignore[arg-type]
        if test.pvalue > _LEARNED_LEVEL or not test.relevance:
            return []
        shares = np.bincount(pool.owners[np.array(list(test.relevance))], list(test.relevance.values()))
        named = np.flatnonzero(shares >= max(shares.max() / 5, min(3 / len(shares), 0.1)))
        return named.tolist() if shares[named].sum() > 0.5 else []

    def _witness_varies(self, found: Comparison, blocks: Blocks) -> bool:
        """Whether the reference's blocks differ in the direction in which the period does."""
        assert found.witness is not None
        held_out = self._view.reference[-len(found.witness) :]
        values = np.full(self._seasons.rows.max() + 1, np.nan)
        values[held_out] = found.witness - found.witness.mean()
        groups = [part[~np.isnan(part)] for part in (values[rows] for rows in blocks.groups)]
        between = [group.sum() ** 2 / len(group) for group in groups if len(group)]
        spread = max(float(found.witness.var()), 1e-300)
        pvalue = scipy.special.chdtrc(len(between) - 1, sum(between) / spread) if len(between) > 1 else 1.0
        return bool(pvalue <= 5 * SEASONS_LEVEL)

    def _among_blocks(self, period: Period, blocks: Blocks) -> float:
        """From the period's MMD with its nearest blocks, beside each block's with its own nearest."""
        if blocks.key not in self._samples:
            groups = [rows for rows in blocks.groups if len(rows) >= 2]
            groups = [groups[index] for index in self._pool.sample(np.arange(len(groups)), _MOST_BLOCKS)]
            most = _BLOCK_ROWS // max(len(groups), 1)
            self._samples[blocks.key] = [self._view.rows(self._pool.sample(rows, most)) for rows in groups]
        samples = self._samples[blocks.key]
        if len(samples) <= _NEAREST:
            return 1.0
        size = max(map(len, samples))
        squares = self._view.between([*samples, self._view.rows(self._pool.sample(period.rows, size))])[:, :-1]
        margin = margin_among(squares[:-1], _NEAREST)
        np.fill_diagonal(squares, np.inf)
        distances = np.sqrt(np.maximum(np.sort(squares, axis=1)[:, :_NEAREST].mean(axis=1), 0) + 0.1 / size)
        if distances[-1] <= max(distances[:-1].max(), margin):
            return 1.0
        *known, seen = (Traits.of_values([distance], 0.01 / size) for distance in distances)
        return float(Variation(known, distances[:-1].mean(keepdims=True)).pvalues(seen)[0])
