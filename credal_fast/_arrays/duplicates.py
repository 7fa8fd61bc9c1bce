"""Which rows of a sample are equal."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import Array, to_host


def row_labels(x: Array) -> Array:
    """Numbers the distinct rows from 0 in sorted order, and gives each row its number.

    As `numpy.unique` along an axis would, in operations that a device runs too.
    """
    order = np.lexsort(x.T[::-1].copy())
    ordered = x[order]
    labels = np.zeros(len(x), np.int64)
    labels[to_host(order)[1:]] = to_host((ordered[1:] != ordered[:-1]).any(axis=1)).cumsum()
    return labels
