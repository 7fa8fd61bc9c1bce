"""What everything that users store shares: a format version, and values that JSON can hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np


class NewerFormatError(ValueError):
    """What is being opened was stored by a later release."""


def check_format(found: int, newest: int, what: str) -> None:
    """`newest` is the format that this release writes. It reads that one and all before it."""
    if found > newest:
        raise NewerFormatError(
            f"{what} was stored in format {found} by a newer credal_fast, and this one reads up to format {newest}; "
            "upgrade it"
        )


def plain(value: Any) -> Any:
    """The value as dicts, lists, text and built-in numbers."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, str):
        return str(value)
    return float(value) if isinstance(value, float) else value
