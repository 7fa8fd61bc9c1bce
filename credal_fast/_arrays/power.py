"""Whole powers of arrays and tensors."""

from __future__ import annotations

from typing import Any, TypeVar

Values = TypeVar("Values", bound=Any)


def whole_power(base: Values, degree: int) -> Values:
    """base ** degree for degree >= 1, by squaring, since NumPy's general power is many times slower."""
    if degree == 1:
        return base
    power: Values = whole_power(base * base, degree // 2)
    if degree % 2:
        power *= base
    return power
