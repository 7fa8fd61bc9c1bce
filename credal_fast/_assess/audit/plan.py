"""What an audit fixes before its first label: its settings, a guess at each row's loss, and how rows are drawn.

The guesses only steer. No guarantee depends on them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._assess.audit.claim import Claim
from credal_fast._assess.audit.model import Model
from credal_fast._risk.drift import arc

# The shares of the prior that is flat, and of the draws that are uniform. Both limit what a wrong guess can cost.
_FLAT_PRIOR, _UNIFORM_DRAWS = 0.1, 0.2
# How far the guesses at each row's loss are believed: as a slope on their logits, and the prior share of that slope.
SLOPES, SLOPE_SHARES = np.array([1.0, 0.5, 0.0]), np.array([0.45, 0.45, 0.1])


class Prior(NamedTuple):
    """A belief about the mean loss: mostly Student's t with 3 degrees of freedom, on the scale of `arc`."""

    centre: float = 0.5
    scale: float | None = None
    """None for a flat one."""

    def below(self, means: Array) -> Array:
        if self.scale is None:
            return means
        low, high, *inner = scipy.special.stdtr(3, (arc(np.append([0, 1], means)) - arc(self.centre)) / self.scale)
        return np.asarray((1 - _FLAT_PRIOR) * (np.array(inner) - low) / (high - low) + _FLAT_PRIOR * means)


class Guess(NamedTuple):
    rows: int
    prior: Prior = Prior()
    strata: Array | None = None
    """Each row's group of rows with like expected losses. None if there is one."""
    chances: tuple[float, ...] = (0.5,)
    """The expected loss in each stratum."""

    @classmethod
    def stratified(cls, expected: Array, bins: Array, prior: Prior) -> Guess:
        """From the loss that is expected of each row. Rows in the same one of the `bins` make a stratum."""
        strata = np.unique(bins, return_inverse=True)[1]
        chances = np.bincount(strata, expected) / np.bincount(strata)
        return cls(len(expected), prior, strata.astype(np.uint8), tuple(chances.tolist()))

    @property
    def sizes(self) -> Array:
        return np.array([self.rows]) if self.strata is None else np.bincount(self.strata, minlength=len(self.chances))

    def strata_of(self, positions: Sequence[int]) -> Array:
        return np.zeros(len(positions), np.uint8) if self.strata is None else self.strata[list(positions)]


class AuditPlan(NamedTuple):
    identity: str
    """Tells copies of one audit from other audits."""
    guess: Guess
    max_risk: float | None
    budget: int | None
    delta: float
    loss_range: tuple[float, float]
    seed: int
    expects_two_values: bool
    """Whether the losses will probably all lie at the ends of their range."""
    claim: Claim | None = None
    """The limit, if it is on another metric than the mean loss."""
    model: Model | None = None
    is_capped: bool = False
    """Whether a loss above its range counts as the top of it."""

    @property
    def drawable(self) -> int:
        """How many rows have a loss that can matter."""
        return int(self.guess.sizes @ (self.weights > 0))

    def scaled(self, loss: Array | float) -> Array:
        low, high = self.loss_range
        return np.asarray((loss - low) / (high - low))

    @property
    def weights(self) -> Array:
        """A row's chance of being drawn next is in proportion to its stratum's weight."""
        if self.claim is not None:
            return np.array(self.claim.pulls)
        chances, sizes = np.array(self.guess.chances), self.guess.sizes
        if self.budget is not None:
            return np.ones(len(chances))
        spreads = np.sqrt(chances * (1 - chances))
        return np.asarray(_UNIFORM_DRAWS + (1 - _UNIFORM_DRAWS) * spreads / np.average(spreads, weights=sizes))

    def draw(self, earlier: Sequence[int], count: int) -> list[int]:
        """More rows, without replacement. Each draw has random numbers of its own, so batch sizes change nothing."""
        guess, weights, drawn = self.guess, self.weights, dict.fromkeys(earlier)
        sizes, members = guess.sizes, {}
        left = sizes - np.bincount(guess.strata_of(earlier), minlength=len(sizes))
        for number in range(len(earlier), len(earlier) + count):
            random, totals = np.random.default_rng([self.seed, number]), np.cumsum(left * weights)
            stratum = int(np.searchsorted(totals, (1 - random.random()) * totals[-1]))
            if stratum not in members:
                members[stratum] = (
                    range(guess.rows) if guess.strata is None else np.flatnonzero(guess.strata == stratum)
                )
            while (row := int(members[stratum][random.integers(sizes[stratum])])) in drawn:
                pass
            drawn[row] = None
            left[stratum] -= 1
        return list(drawn)[len(earlier) :]
