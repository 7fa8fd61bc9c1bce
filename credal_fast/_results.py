"""What every result and every stored file shares: a format version, and values that JSON can hold."""

from __future__ import annotations

import dataclasses
import datetime
import math
from collections.abc import Mapping
from typing import Any, ClassVar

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


class Result:
    """The base of each dataclass that a call returns. A subclass adds `__str__` and `plot`.

    A field that is added later needs a plain default, which a result pickled without it then shows.
    """

    _DICT_FORMAT: ClassVar[int] = 1
    _OMITTED: ClassVar[tuple[str, ...]] = ()
    """Public fields that the dict leaves out, such as those with a value for each row."""
    _DERIVED: ClassVar[tuple[str, ...]] = ()
    """Properties that the dict holds too."""

    def to_dict(self) -> dict[str, Any]:
        """The result as values that strict JSON can hold. Times are ISO text, and a NaN or an infinity is None."""
        names = [name for name in _public_fields(self) if name not in self._OMITTED] + list(self._DERIVED)
        return {"format": self._DICT_FORMAT, **{name: plain(getattr(self, name)) for name in names}}


def plain(value: Any) -> Any:
    """The value as dicts, lists, text, finite built-in numbers and None. A frame becomes a list of its rows."""
    if isinstance(value, (np.ndarray, np.generic)):
        listed = (np.datetime_as_string(np.asarray(value)) if value.dtype.kind == "M" else value).tolist()
        return plain(float(listed) if isinstance(listed, np.floating) else listed)  # a long double stays one
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key) if isinstance(key, tuple) else plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if hasattr(value, "to_dict"):
        is_frame = getattr(value, "ndim", None) == 2
        return plain(value.to_dict("records") if is_frame else value.to_dict())
    if dataclasses.is_dataclass(value):
        return {name: plain(getattr(value, name)) for name in _public_fields(value)}
    if (value == value) is not True:  # pandas' missing time and missing value
        return None
    return value.isoformat() if isinstance(value, (datetime.date, datetime.time)) else str(value)


def hashable(value: Any) -> Any:
    """A value that was read from JSON, with its lists as tuples."""
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def _public_fields(value: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
