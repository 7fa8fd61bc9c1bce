"""Which calibration score a conformal threshold takes. docs/theory/proofs.md has the proofs."""

from __future__ import annotations

import bisect
import math
from fractions import Fraction

# A level such as 1 - 0.9 or 1 / 3 is a few roundings away from the number that was meant.
_ROUNDING = Fraction(1, 10**15)


def tightened_level(alpha: float, score_norm: float, radius: float, slack: float) -> Fraction:
    """alpha - score_norm * radius - slack, and at least 0: the source miscoverage that leaves room for the shift.

    It is exact in the numbers as they print, because a rank jumps where (rows + 1) * level is whole.
    """
    level, norm, distance, extra = (Fraction(repr(value)) for value in (alpha, score_norm, radius, slack))
    return max(level - norm * distance - extra, Fraction(0))


def marginal_rank(rows: int, level: Fraction) -> int:
    """The least rank whose score misses at most `level` on average over calibration sets; rows + 1 if none does."""
    return max(math.ceil((rows + 1) * (1 - level - _ROUNDING)), 1)


def conditional_rank(rows: int, level: Fraction, delta: float) -> int:
    """The least rank whose score misses at most `level`, except with probability `delta`; rows + 1 if none does.

    The miscoverage of the k-th smallest score is stochastically at most Beta(rows + 1 - k, k).
    """
    from scipy.special import betaincc

    def suffices(rank: int) -> bool:
        return bool(betaincc(rows + 1 - rank, rank, float(level)) <= delta)

    return 1 + bisect.bisect_left(range(1, rows + 1), True, key=suffices)
