"""The rows that an audit has drawn, their losses, and the interval and the estimate that follow."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._assess.audit.betting import ConfidenceSequence
from credal_fast._assess.audit.budget import acceptance
from credal_fast._assess.audit.claim import Claim
from credal_fast._assess.audit.estimate import Belief, Outlook, mean_amount
from credal_fast._assess.audit.plan import AuditPlan
from credal_fast._assess.audit.weighted import WeightedSequence, labels_to_decide
from credal_fast._messages import listing

# With a budget, the share of delta for the interval that counts errors. The rest is for losses between the ends.
_COUNTING_SHARE = 0.95


@dataclass
class AuditProgress:
    plan: AuditPlan
    drawn: list[int] = field(default_factory=list)
    answers: dict[int, float | None] = field(default_factory=dict)
    """The loss of each row that has one, and None for a row that was given up."""
    _sequence: ConfidenceSequence | WeightedSequence | None = None
    _latest: tuple[int, tuple[float, float]] | None = None
    """The number of answers when the interval was last asked for, and that interval."""

    def merge(self, other: AuditProgress, name: str) -> None:
        """Take over what another copy of this audit has drawn and recorded."""
        shorter, longer = sorted((self.drawn, other.drawn), key=len)
        if longer[: len(shorter)] != shorter:
            raise ValueError(f"{name} holds a copy of this audit that drew other rows; save to another file")
        if clashes := [str(row) for row, loss in other.answers.items() if self.answers.get(row, loss) != loss]:
            raise ValueError(f"{name} holds other labels for rows {listing(clashes)}; save to another file")
        self.drawn, self.answers = list(longer), other.answers | self.answers

    def interval(self) -> tuple[float, float]:
        if self._latest is None or self._latest[0] != len(self.answers):
            self._latest = len(self.answers), self.interval_after(len(self.drawn))
        return self._latest[1]

    def interval_after(self, count: int) -> tuple[float, float]:
        """From the first `count` rows that were drawn."""
        plan, (low, high) = self.plan, self.plan.loss_range
        if plan.claim is not None:
            return self._metric_after(plan.claim, count)
        rows = plan.guess.rows
        losses = [loss for row in self.drawn[:count] if (loss := self.answers.get(row)) is not None]
        if not losses:
            return low, high
        certain = [min(max(math.fsum([*losses, end * (rows - len(losses))]) / rows, low), high) for end in (low, high)]
        ends, delta, needs_bets = [(low, high)], plan.delta, True
        if plan.budget is not None and plan.expects_two_values:
            table = acceptance(rows, plan.budget, plan.guess.prior, _COUNTING_SHARE * delta)
            fewest, most = table.errors(losses.count(high), plan.budget - losses.count(low))
            ends.append((low + (high - low) * fewest / rows, low + (high - low) * (most + 1) / rows))
            delta, needs_bets = delta * (1 - _COUNTING_SHARE), not {low, high}.issuperset(losses)
        if needs_bets:
            ends.append(self._by_betting(count, delta))
        inner = max(lower for lower, _ in ends), min(upper for _, upper in ends)
        lower, upper = sorted(min(max(end, certain[0]), certain[1]) for end in inner)
        return lower, upper

    def estimate(self) -> float | None:
        """None with neither a guess nor a label."""
        plan, (low, high), (lower, upper) = self.plan, self.plan.loss_range, self.interval()
        strata, losses = self._seen(len(self.drawn))
        if plan.guess.prior.scale is None and not len(losses):
            return None
        if plan.claim is not None or (plan.guess.prior.scale is not None and len(losses) and self._counts_errors()):
            claim, outlook = self._outlook()
            value = claim.sign * outlook.median()
        else:
            value = low + (high - low) * mean_amount(plan, strata, losses)
        return min(max(value, lower), upper)

    def forecast(self) -> float | None:
        """About how many labels a decision takes in all. None without a limit on a classifier's errors."""
        if self.plan.claim is None and (self.plan.max_risk is None or not self._counts_errors()):
            return None
        return labels_to_decide(self.plan, *self._outlook())

    def _seen(self, count: int) -> tuple[Array, Array]:
        """The strata and the scaled losses of the labelled ones among the first `count` rows."""
        rows = [row for row in self.drawn[:count] if self.answers.get(row) is not None]
        return self.plan.guess.strata_of(rows), self.plan.scaled(np.array([self.answers[row] for row in rows], float))

    def _tally(self, count: int) -> tuple[Array, Array]:
        """For each stratum, how many of those rows it has, and how many were errors."""
        (strata, losses), size = self._seen(count), len(self.plan.guess.chances)
        return np.bincount(strata, minlength=size), np.bincount(strata, losses, size)

    def _counts_errors(self) -> bool:
        is_rate = self.plan.expects_two_values and self.plan.loss_range == (0, 1)
        return is_rate and {0, 1, None}.issuperset(self.answers.values())

    def _outlook(self) -> tuple[Claim, Outlook]:
        """The plan's claim, or else one on the error rate, and what the labels so far suggest about its metric."""
        plan, guess = self.plan, self.plan.guess
        claim = plan.claim or Claim("error", plan.max_risk or 0.0, guess.rows, 0, (False,) * len(guess.chances))
        return claim, Belief(guess, claim).after(*self._tally(len(self.drawn)))

    def _metric_after(self, claim: Claim, count: int) -> tuple[float, float]:
        (labelled, wrong), flagged = self._tally(count), np.array(claim.is_flagged)
        worst = wrong + self.plan.guess.sizes - labelled
        least, most = claim.between((wrong @ flagged, wrong @ ~flagged), (worst @ flagged, worst @ ~flagged))
        if least == most:
            return least, most
        lower, upper = (min(max(end, least), most) for end in self._by_betting(count, self.plan.delta))
        return lower, upper

    def _by_betting(self, count: int, delta: float) -> tuple[float, float]:
        """Only up to the first row that is still out: which labels come back first may depend on the labels."""
        plan, sequence = self.plan, self._sequence
        if sequence is None:
            sequence = WeightedSequence(plan, plan.claim, delta) if plan.claim else ConfidenceSequence(plan, delta)
            self._sequence = sequence
        for row in self.drawn[len(sequence.history) - 1 : count]:
            if row not in self.answers:
                break
            loss = self.answers[row]
            least, most = (0.0, 1.0) if loss is None else (float(plan.scaled(loss)),) * 2
            sequence.take(int(plan.guess.strata_of([row])[0]), least, most)
        return sequence.history[min(count, len(sequence.history) - 1)]
