"""Warnings of numeric columns that would mislead a comparison."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._arrays.device import is_on_device
from credal_fast._messages import Message, listing
from credal_fast._tables.columns import Columns
from credal_fast._tables.features import names_an_identifier, numbers_rows
from credal_fast._warnings import warn

_PROBE_ROWS, _PROBE_VALUES = 2000, 1 << 20
_SPREAD_RATIO = 10


def advise(x: Array, columns: Columns, *, unscaled: bool) -> None:
    """x is the first sample. `unscaled` says that its columns count in their own units, and nobody asked for that."""
    if columns.width < 2 or is_on_device(x):  # fetching rows from a device could take longer than the call
        return
    probe = to_host(x[:: max(1, len(x) // _PROBE_ROWS, len(x) * x.shape[1] // _PROBE_VALUES)]).astype(FLOAT64)
    _warn_of_identifiers(probe, columns)
    if unscaled:
        _warn_of_dominance(probe, columns)


def _warn_of_identifiers(probe: Array, columns: Columns) -> None:
    starts = columns.widths.cumsum() - columns.widths
    suspects = []
    for column in np.flatnonzero((probe == np.floor(probe)).all(axis=0)[starts]).tolist():
        name, values = columns.name(column), probe[:, starts[column]]
        is_number = columns.fields is None or columns.fields[column].kind == "number"
        is_named = names_an_identifier(name) and values.min() < values.max()
        if is_number and (is_named or numbers_rows(values, name)):
            suspects.append(name)
    if suspects:
        template = "column {shown} may only identify rows, which would look like drift; if so, leave it out"
        warn(Message("identifiers", template, shown=listing(map(repr, suspects)), names=suspects))


def _warn_of_dominance(probe: Array, columns: Columns) -> None:
    """A column's share of the variance is its share of the mean squared distance, which is all that a kernel sees."""
    probe = probe / 2 - probe[0] / 2
    variances = columns.totals((probe / (np.abs(probe).max() or 1.0)).var(axis=0))
    varying = np.flatnonzero(columns.totals(probe.any(axis=0)))
    if len(varying) < 2:
        return
    widest = int(variances.argmax())
    share = variances[widest] / variances.sum()
    if share > 1 / 3 and variances[widest] > _SPREAD_RATIO**2 * np.median(variances[varying[varying != widest]]):
        template = (
            "column {name!r} makes up {share:.0%} of the variance, so the kernel barely sees the columns with small "
            "values; `standardize=True` gives each an equal say"
        )
        warn(Message("dominant_column", template, name=columns.name(widest), share=share))
