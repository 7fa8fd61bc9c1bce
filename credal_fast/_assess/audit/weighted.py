"""An interval for a classifier's metric that holds after every label: `betting`, with a weight on each error.

Each edge between two cells of badness has its own weights, and two bets: the cell above it bets that the errors weigh
less than the edge allows, and the cell below it that they weigh more.
"""

from __future__ import annotations

import math

import numpy as np
import scipy

from credal_fast._arrays.convert import Array
from credal_fast._assess.audit.betting import DECIDING_SHARE, Cells
from credal_fast._assess.audit.claim import Claim
from credal_fast._assess.audit.estimate import Belief, Outlook
from credal_fast._assess.audit.plan import AuditPlan

# The cells beside the limit are the last to be ruled out, so they stake nearly all on the bet that decides.
_SHARE_AT_LIMIT, _CELLS_NEAR_LIMIT = 0.99, 16
# The bets are chosen anew after this many labels, or this share of those so far.
_REFIT_LABELS, _REFIT_SHARE = 8, 0.1
_FORECAST_GROUPS = 9
# The evidence that is lost in learning how to bet, in nats. Measured.
_LEARNING_COST = 0.5


class WeightedSequence(Cells):
    """Takes the errors in the order in which their rows were drawn. Arrays of bets have the shape (2, cells)."""

    def __init__(self, plan: AuditPlan, claim: Claim, delta: float) -> None:
        super().__init__(*claim.span, claim.limit, delta, claim.sign)
        weights, totals = claim.terms(claim.sign * self._edges)
        self._weights, self._room = np.stack([weights[:-1], weights[1:]]), np.stack([totals[:-1], totals[1:]])
        beyond = np.arange(len(self._possible)) - np.searchsorted(self._edges, claim.sign * claim.limit) + 0.5
        share = np.interp(np.abs(beyond), [1, _CELLS_NEAR_LIMIT], [_SHARE_AT_LIMIT, DECIDING_SHARE])
        share = np.where(beyond > 0, share, 1 - share)
        self._wealth, self._refit_at = np.log([share, 1 - share]), 0
        self._pulls, self._belief = plan.weights, Belief(plan.guess, claim)
        self._left = plan.guess.sizes.astype(float)
        self._labelled, self._wrong = np.zeros((2, len(self._left)))

    def take(self, stratum: int, least: float, most: float) -> None:
        """The next row's error lies between these. Each bet takes the end that is worse for it."""
        if (count := len(self.history) - 1) == self._refit_at:
            self._choose_bets()
            self._refit_at += 1 + int(min(max(_REFIT_LABELS, _REFIT_SHARE * count), _REFIT_SHARE * self._left.sum()))
        errors, weights, fair = np.array([[most], [least]]), self._weights[..., stratum], self._fair[..., stratum]
        payoff = 1 - self._sizes * weights / self._pulls[stratum] * (errors - fair)
        # Under the null the price is positive, and a higher one is always safe.
        price = np.maximum(1 + self._sizes * (self._expected - self._room) / (self._left @ self._pulls), 1e-9)
        self._wealth += np.log(np.maximum(payoff, 1e-300) / price)
        self._room -= weights * errors
        self._expected -= weights * fair
        self._left[stratum] -= 1
        if least == most:
            self._labelled[stratum] += 1
            self._wrong[stratum] += most
        self._rule_out(np.logaddexp(*self._wealth))

    def _choose_bets(self) -> None:
        """Each bet is on the mean chances of the models that lie beyond its edge."""
        outlook, cells = self._belief.after(self._labelled, self._wrong), len(self._possible)
        masses, totals = outlook.by_group(np.searchsorted(self._edges, outlook.badness).clip(0, cells + 1), cells + 2)
        masses, totals = (
            np.stack([part.cumsum(axis=0)[:-2], part[::-1].cumsum(axis=0)[::-1][2:]]) for part in (masses, totals)
        )
        active = self._possible & (masses > 0)
        self._sizes, self._fair = np.zeros(active.shape), np.zeros(self._weights.shape)
        signs = np.broadcast_to([[1], [-1]], active.shape)[active]
        chances = totals[active] / masses[active, None]
        self._sizes[active], self._fair[active] = _best_bets(
            chances, self._weights[active], self._room[active], signs, self._left, self._pulls
        )
        self._expected = (self._weights * self._fair) @ self._left


def _best_bets(
    chances: Array, weights: Array, totals: Array, signs: Array, rows: Array, pulls: Array
) -> tuple[Array, Array]:
    """For each bet, its size λ and the p with p - h = c p (1 - p), where h are its `chances` and c = λ weight / pull.

    Any λ of the right sign is valid. The wealth grows fastest where the errors that p expects weigh the total.
    """
    chances, leverage = np.clip(chances, 1e-7, 1 - 1e-7), weights / np.where(pulls > 0, pulls, np.inf)
    unit, weighed = signs / np.maximum(leverage.max(axis=1), 1e-300), weights * rows
    log_size, step = np.full(len(chances), -2.0), 4.0
    for _ in range(10):  # bisection, from e^-10 to e^6
        sizes = unit * np.exp(log_size)
        c = sizes[:, None] * leverage
        spread = np.abs(1 - c) + np.sqrt((1 - c) ** 2 + 4 * c * chances)
        fair = np.where(c > 1, spread / (2 * np.maximum(c, 1)), 2 * chances / spread)
        log_size += step * signs * np.sign(totals - (weighed * fair).sum(axis=1))
        step /= 2
    return sizes, fair


def labels_to_decide(plan: AuditPlan, claim: Claim, outlook: Outlook) -> float:
    """The median, over what the batch may be like, of the labels after which the bet at the limit is won."""
    groups = np.minimum((outlook.ranks() * _FORECAST_GROUPS).astype(int), _FORECAST_GROUPS - 1)
    masses, totals = outlook.by_group(groups, _FORECAST_GROUPS)
    chances, masses = np.clip(totals[masses > 0] / masses[masses > 0, None], 1e-7, 1 - 1e-7), masses[masses > 0]
    rows, (weights, allowed) = plan.guess.sizes, claim.terms(np.full(len(chances), claim.limit))
    signs = np.where((weights * chances) @ rows <= allowed, 1, -1)
    fair = _best_bets(chances, weights, allowed, signs, rows, plan.weights)[1]
    divergences = scipy.special.rel_entr(chances, fair) + scipy.special.rel_entr(1 - chances, 1 - fair)
    draws = rows * plan.weights / (rows @ plan.weights)
    per_label = np.maximum(divergences @ draws, 0) / (_LEARNING_COST - math.log(plan.delta))
    labels = 1 / (per_label + 1 / plan.drawable)  # the last rows of a batch tell more than the first
    order = np.argsort(labels)
    return float(labels[order][np.searchsorted(masses[order].cumsum(), 0.5)])
