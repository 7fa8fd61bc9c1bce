"""The formulas of "MMD-Balls as Credal Sets" (arXiv:2605.21783) to the letter, for comparison.

Some do not hold as stated, and each says so. `credal_fast.bounds` has the sound and tighter ones.
"""

from credal_fast.bounds._paper_risk import (
    equation_4,
    equation_5,
    equation_6,
    equation_7,
    equation_9,
    equation_10,
    equation_46,
    equation_47,
    mmd_radius,
)
from credal_fast.bounds._paper_shift import equation_11, equation_40, equation_41

__all__ = [
    "equation_4",
    "equation_5",
    "equation_6",
    "equation_7",
    "equation_9",
    "equation_10",
    "equation_11",
    "equation_40",
    "equation_41",
    "equation_46",
    "equation_47",
    "mmd_radius",
]
