"""Checks of scalar arguments. Each returns the plain Python value or raises, naming the argument."""

from __future__ import annotations

import math
import numbers
import secrets
import sys
from collections.abc import Collection

import numpy as np


def real(value: object, name: str) -> float:
    """A finite number."""
    if type(value) is not float:
        if getattr(value, "ndim", None) == 0:  # NumPy scalars and 0-d tensors
            if getattr(value, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
                raise TypeError(
                    f"{name} is a tensor whose gradient would be lost. Detach it; or, to learn a bandwidth, pass it "
                    "as sigma= to credal_fast.torch.mmd2"
                )
            value = value.item()  # type: ignore[attr-defined]
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
        try:
            value = float(value)
        except OverflowError:
            raise ValueError(f"{name} must be finite, but is too large for float64") from None
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    return value


def positive(value: object, name: str) -> float:
    number = real(value, name)
    if number <= 0:
        raise ValueError(f"{name} must be positive, got {number}")
    return number


def non_negative(value: object, name: str) -> float:
    number = real(value, name)
    if number < 0:
        raise ValueError(f"{name} must not be negative, got {number}")
    return number


def probability(value: object, name: str) -> float:
    """A level strictly between 0 and 1."""
    number = real(value, name)
    if not 0 < number < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, got {number}")
    return number


def integer(value: object, name: str, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def seed(value: object) -> int:
    number = integer(value, "seed", 0)
    if number >= 2**64:
        raise ValueError(f"seed must be below 2**64, got {number}")
    return number


def given_or_fresh_seed(value: object) -> int:
    """None draws a new seed, of 48 bits so that any reader of JSON holds it exactly."""
    return secrets.randbits(48) if value is None else seed(value)


def flag(value: object, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(value: object, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")
    return value
