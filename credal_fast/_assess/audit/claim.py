"""A limit on a classifier's metric, as a limit on a weighted count of its false alarms and misses.

A row is flagged if it is predicted positive. A metric's "badness" is the metric with the sign that makes higher worse.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._assess.limits import HIGHER_IS_BETTER

POSITIVE_CLASS_METRICS = ("precision", "recall", "f1")


class Claim(NamedTuple):
    metric: str
    limit: float
    rows: int
    flagged: int = 0
    """The number of flagged rows."""
    is_flagged: tuple[bool, ...] = (False,)
    """Whether the rows of each stratum are flagged."""
    costs: tuple[float, float] = (1.0, 1.0)
    """Of a false alarm and of a miss."""
    pulls: tuple[float, ...] = (1.0,)
    """For each stratum, a number in proportion to the chance that one of its rows is drawn next."""

    @property
    def sign(self) -> int:
        return -1 if self.metric in HIGHER_IS_BETTER else 1

    @property
    def is_void(self) -> bool:
        """A model that flags nothing has a precision, recall and F1 of 0, and meets no limit on them."""
        return self.metric in POSITIVE_CLASS_METRICS and not self.flagged

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest value that the metric can have."""
        return self.between((0, 0), (self.flagged, self.rows - self.flagged))

    def value(self, false_alarms: Array | float, misses: Array | float) -> Array:
        """The metric, with 0 for 0 / 0. It never improves with one more error of either kind."""
        hits = self.flagged - false_alarms
        part, whole = {
            "precision": (hits + 0 * misses, self.flagged),
            "recall": (hits, hits + misses),
            "f1": (2 * hits, self.flagged + hits + misses),
            "accuracy": (self.rows - false_alarms - misses, self.rows),
        }.get(self.metric, (self.costs[0] * false_alarms + self.costs[1] * misses, self.rows))
        return np.asarray(part / np.maximum(whole, 1e-12))

    def between(self, fewest: tuple[float, float], most: tuple[float, float]) -> tuple[float, float]:
        """The metric's range, given the fewest and the most (false alarms, misses)."""
        lower, upper = sorted(float(self.value(*errors)) for errors in (fewest, most))
        return lower, upper

    def terms(self, values: Array) -> tuple[Array, Array]:
        """For each value, the weight of an error in each stratum, and a total.

        If the metric is that value or worse, its errors weigh at least the total; if that or better, at most.
        """
        one, room = np.ones_like(values), (1 - values) * self.flagged
        false_alarm, miss, totals = {
            "precision": (one, 0 * one, room),
            "recall": (1 - values, values, room),
            "f1": (2 - values, values, 2 * room),
            "accuracy": (one, one, (1 - values) * self.rows),
        }.get(self.metric, (self.costs[0] * one, self.costs[1] * one, values * self.rows))
        return np.where(self.is_flagged, false_alarm[:, None], miss[:, None]), totals
