"""Warnings of numeric columns that would mislead a comparison."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._arrays.device import is_on_device
from credal_fast._messages import Message, listing
from credal_fast._tables.columns import Columns
from credal_fast._tables.scaling import column_spreads
from credal_fast._warnings import warn

_PROBE_ROWS, _PROBE_VALUES = 2000, 1 << 20
_SPREAD_RATIO, _FEWEST_ROWS = 10, 20


def advise(x: Array, columns: Columns, *, unscaled: bool) -> None:
    """x is the first sample. `unscaled` says that its columns count in their own units, and nobody asked for that."""
    if columns.width < 2 or is_on_device(x):  # fetching rows from a device could take longer than the call
        return
    probe = to_host(x[:: max(1, len(x) // _PROBE_ROWS, len(x) * x.shape[1] // _PROBE_VALUES)]).astype(FLOAT64)
    _warn_of_identifiers(probe, columns)
    if unscaled:
        _warn_of_dominance(probe, columns)


def _warn_of_identifiers(probe: Array, columns: Columns) -> None:
    """Whole numbers that are all different beyond what chance explains, in an array or under an innocent name."""
    starts = columns.starts
    is_whole = (probe == np.floor(probe)).all(axis=0)[starts] & (len(probe) >= _FEWEST_ROWS)
    suspects = []
    for column in np.flatnonzero(is_whole).tolist():
        values = probe[:, starts[column]]
        # Among n random values in a range of this length, n² / (2 length) pairs would be equal.
        if len(values) - 1 <= np.ptp(values) < len(values) ** 2 / 16 and len(np.unique(values)) == len(values):
            suspects.append(columns.name(column))
    if suspects:
        template = "column {shown} may only identify rows, which would look like drift; if so, leave it out"
        warn(Message("identifiers", template, shown=listing(map(repr, suspects)), names=suspects))


def _warn_of_dominance(probe: Array, columns: Columns) -> None:
    """A column's share of the variance is its share of the mean squared distance, which is all that a kernel sees."""
    probe = probe / 2 - probe[0] / 2
    probe /= np.abs(probe).max() or 1.0
    varying = np.flatnonzero(columns.totals(probe.any(axis=0)))
    variances = columns.totals(probe.var(axis=0))
    if len(varying) < 2 or variances.max() <= _SPREAD_RATIO**2 * np.median(np.sort(variances[varying])[:-1]):
        return
    variances = columns.totals(column_spreads(probe, constant=0.0, least_share=0.0) ** 2)  # without wild cells
    widest = int(variances.argmax())
    share = variances[widest] / (variances.sum() or 1.0)
    if share > 1 / 3 and variances[widest] > _SPREAD_RATIO**2 * np.median(variances[varying[varying != widest]]):
        template = (
            "column {name!r} makes up {share:.0%} of the variance, so the kernel barely sees the columns with small "
            "values; `standardize=True` gives each an equal say"
        )
        warn(Message("dominant_column", template, name=columns.name(widest), share=share))
