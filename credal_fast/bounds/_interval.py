"""What the bounds share: their result, the split of a level between two sides, and the inverse of the binary KL."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from credal_fast._arrays import scalars

SIDES = ("both", "upper", "lower")


class Interval(NamedTuple):
    """The two ends of a confidence interval. An end that was not asked for is the end of the quantity's range."""

    lower: float
    upper: float


def side_level(delta: float, side: str) -> float:
    """The probability with which each requested end may fail."""
    delta = scalars.probability(delta, "delta")
    return delta / 2 if scalars.choice(side, "side", SIDES) == "both" else delta


def clipped(lower: float, upper: float, side: str, top: float) -> Interval:
    """The requested ends, within [0, top]."""
    return Interval(
        0.0 if side == "upper" else min(max(lower, 0.0), top),
        top if side == "lower" else min(max(upper, 0.0), top),
    )


def widened(source: tuple[float, float], norm: float, radius: Any, slack: float = 0.0) -> Interval:
    """The source's risk interval, widened to hold within each MMD `radius` of the source. It is not clipped."""
    shift = float(norm) * radius + slack
    return Interval(source[0] - shift, source[1] + shift)


def between(value: object, name: str, low: float, high: float) -> float:
    """A number in [low, high]. One that rounding has put just outside is moved to the end."""
    number = scalars.real(value, name)
    if not low - 1e-9 <= number <= high + 1e-9:
        raise ValueError(f"{name} must lie between {low:.6g} and {high:.6g}, got {number}")
    return min(max(number, low), high)


def binary_kl(q: float, p: float) -> float:
    """KL(Bernoulli(q) ‖ Bernoulli(p)), for 0 < p < 1."""
    return _weighted_log_ratio(q, p, q - p) + _weighted_log_ratio(1 - q, 1 - p, p - q)


def _weighted_log_ratio(a: float, b: float, gap: float) -> float:
    """a log(a / b). Near a = b the KL's two terms cancel to first order, so there it is taken from gap = a - b."""
    if a == 0:
        return 0.0
    return a * (math.log1p(gap / b) if abs(gap) < b / 2 else math.log(a) - math.log(b))


def kl_inverse(q: float, budget: float, outer: float) -> float:
    """The p nearest to `outer`, which is 0 or 1, with kl(q, p) <= budget. It is rounded towards `outer`."""
    inner = q
    for _ in range(80):
        middle = (inner + outer) / 2
        if middle in (inner, outer):
            break
        if binary_kl(q, middle) <= budget:
            inner = middle
        else:
            outer = middle
    return outer
