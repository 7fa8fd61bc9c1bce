"""An interval that holds after every label, by betting against each possible mean loss.

The means are cut into cells. Each cell has one bet that the mean is lower, and one that it is higher, both of which are
fair or worse if the mean lies in the cell. A cell is ruled out once they have together multiplied their stake by
1 / delta. By Ville's inequality that ever happens to the true cell with a chance of at most delta.
"""

from __future__ import annotations

import math

import numpy as np
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._assess.audit.plan import SLOPE_SHARES, SLOPES, AuditPlan

_CELLS = 256
_OFFSETS = np.linspace(-16, 16, 65)
# The share of a cell's stake on the side that would decide `max_risk`; and without one, the least on either side.
DECIDING_SHARE, _LEAST_SHARE = 0.9, 0.2


class Cells:
    """`sign` times the values from `low` to `high`, cut finest near those two, and also at `limit`."""

    def __init__(self, low: float, high: float, limit: float, delta: float, sign: int = 1) -> None:
        starts = low + (high - low) * np.sin(np.linspace(0, math.pi / 2, _CELLS + 1)[:-1]) ** 2
        self._edges = np.unique(sign * np.clip([*starts, high, limit], low, high))
        self._possible, self._sign, self._goal = np.ones(len(self._edges) - 1, bool), sign, -math.log(delta)
        self.history = [(low, high)]
        """The interval after each number of labels, in the user's units."""

    def _rule_out(self, log_wealth: Array) -> None:
        possible = self._possible & (log_wealth < self._goal)
        if possible.any():
            self._possible = possible
        first, last = np.flatnonzero(self._possible)[[0, -1]]
        start = np.nextafter(self._edges[first], np.inf) if first else self._edges[0]  # an edge is the lower cell's
        lower, upper = sorted(self._sign * float(end) + 0.0 for end in (start, self._edges[last + 1]))
        self.history.append((lower, upper))


class ConfidenceSequence(Cells):
    """Takes the losses in the order in which their rows were drawn."""

    def __init__(self, plan: AuditPlan, delta: float) -> None:
        (low, high), guess = plan.loss_range, plan.guess
        super().__init__(low, high, low if plan.max_risk is None else plan.max_risk, delta)
        scaled = plan.scaled(self._edges)
        below = guess.prior.below(scaled)
        if plan.max_risk is None:
            share = np.clip(below[1:], _LEAST_SHARE, 1 - _LEAST_SHARE)
        else:
            share = np.where(self._edges[:-1] >= plan.max_risk, DECIDING_SHARE, 1 - DECIDING_SHARE)
        chances, masses = np.array(guess.chances), np.maximum(np.diff(below), 1e-300)
        self._lower = _BetOnLower(guess.rows, scaled, masses, chances, share)
        self._higher = _BetOnLower(guess.rows, 1 - scaled[::-1], masses[::-1], 1 - chances, 1 - share[::-1])
        self._left, self._weights = guess.sizes.astype(float), plan.weights

    def take(self, stratum: int, least: float, most: float) -> None:
        """The next row's loss lies between these. Each bet takes the end that is worse for it."""
        shares = self._left / self._left.sum()
        rarity = (shares @ self._weights) / self._weights
        self._lower.take(shares, rarity, stratum, most, self._possible)
        self._higher.take(shares, rarity, stratum, 1 - least, self._possible[::-1])
        self._left[stratum] -= 1
        self._rule_out(np.logaddexp(self._lower.wealth, self._higher.wealth[::-1]))


class _BetOnLower:
    """For each cell, the bet against a mean at or above its lower edge. `wealth` is the logarithm of its worth."""

    def __init__(self, rows: int, edges: Array, masses: Array, chances: Array, stakes: Array) -> None:
        self.wealth = np.log(stakes)
        self._rows, self._least, self._middle = rows, rows * edges[:-1], rows * (edges[:-1] + edges[1:]) / 2
        self._count, self._sum, self._squares = 0, 0.0, 0.0
        self._logits = SLOPES[:, None, None] * scipy.special.logit(chances)
        self._tilted = scipy.special.expit(self._logits + _OFFSETS[:, None])
        self._prior = np.log(SLOPE_SHARES)[:, None] + np.log(masses)
        self._fit = np.zeros_like(self._prior)

    def take(self, shares: Array, rarity: Array, stratum: int, loss: float, possible: Array) -> None:
        """`shares` are the strata's among the rows that are left. `rarity` is 1 / (those rows × a row's chance)."""
        left = self._rows - self._count
        means = np.clip((self._middle - self._sum) / left, 1e-5, 1 - 1e-5)
        offsets = np.array([np.interp(means, reached, _OFFSETS) for reached in self._tilted @ shares])
        models = 1 / (1 + np.exp(-self._logits - offsets[:, :, None]))

        # Each cell bets on what the models below it expect, each weighted by its posterior.
        logs = self._prior + self._fit / self._spread()
        posterior = np.exp(np.maximum(logs - logs.max(), -600))
        expected = np.einsum("kj,kjs->js", posterior, models).cumsum(axis=0) / posterior.sum(axis=0).cumsum()[:, None]
        nulls = (self._least[1:] - self._sum) / left
        cells = np.flatnonzero(possible[1:] & (expected[:-1] @ shares < nulls - 1e-9) & (nulls < 1))
        self.wealth[cells + 1] += self._gains(expected[cells], nulls[cells], shares, rarity, stratum, loss)

        chance = models[:, :, stratum]
        self._fit += loss * np.log(chance) + (1 - loss) * np.log1p(-chance)
        self._count, self._sum, self._squares = self._count + 1, self._sum + loss, self._squares + loss**2

    def _spread(self) -> float:
        """The variance of the losses so far, over that of 0/1 losses with the same mean."""
        square = self._sum**2 / max(self._count, 1)
        return (0.2 + self._squares - square) / (0.2 + self._sum - square)

    def _gains(self, h: Array, nulls: Array, shares: Array, rarity: Array, stratum: int, loss: float) -> Array:
        """The logarithm of (1 - c (loss - p)) / (1 + λ (mean p - null)), where c = λ rarity and p - h = c p (1 - p).

        For any λ ≥ 0 the numerator is positive, and under the null its mean is at most the denominator. It grows
        fastest where the mean of p is the null's. Losses that vary less than 0/1 ones allow a bolder h.
        """
        mean = h @ shares
        bolder = np.maximum(nulls - (nulls - mean) / self._spread(), mean / 10)
        h = h * (bolder / mean)[:, None]
        size = (nulls - bolder) / (nulls * (1 - nulls))
        for is_last in (False, False, True):
            c = size[:, None] * rarity
            p = 2 * h / (1 - c + np.sqrt((1 - c) ** 2 + 4 * c * h))
            if not is_last:
                size = np.minimum(size * (nulls - bolder) / np.maximum(p @ shares - bolder, 1e-12), 1e4)
        gains = (1 - c[:, stratum] * (loss - p[:, stratum])) / (1 + size * (p @ shares - nulls))
        return np.asarray(np.log(np.maximum(gains, 1e-300)))
