"""A label for each row, such as a number, a text or a date, that names the row's group."""

from __future__ import annotations

from typing import Any

import numpy as np

from credal_fast._arrays.convert import Array, computed, is_tensor, require_unmasked, to_host
from credal_fast._arrays.device import is_on_device


def as_groups(value: Any, name: str, rows: int) -> tuple[Array, Array, Array]:
    """The distinct labels in rising order, how many rows each has, and the rows' numbers sorted by label."""
    require_unmasked(value, name)
    value = value.detach().cpu() if is_tensor(value) else to_host(value) if is_on_device(value) else computed(value)
    labels = np.asarray(value)
    if labels.dtype.kind in "US" and isinstance(value, (list, tuple)):  # NumPy would turn a NaN among texts into a text
        labels = np.asarray(value, dtype=object)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} must hold one label for each of {rows} rows, got shape {labels.shape}")
    labels = labels.reshape(rows)
    missing = np.array([_is_missing(label) for label in labels]) if labels.dtype == object else labels != labels
    if missing.any():
        raise ValueError(f"{name}: the label of row {int(missing.argmax())} is missing")
    try:
        distinct, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    except TypeError:
        raise TypeError(f"{name} must hold labels of one kind, which can be sorted") from None
    return distinct, sizes.astype(np.int64), np.argsort(codes, kind="stable")


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA
        return True
