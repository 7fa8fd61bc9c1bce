"""Tells a spreadsheet's closing rows of sums or means from rows of data."""

from __future__ import annotations

import numpy as np
import pandas as pd

from credal_fast._arrays.convert import Array

_ENOUGH_COLUMNS = 100


def closing_summary(table: pd.DataFrame) -> tuple[str | None, int, bool]:
    """What the last one or two rows are of the rows above, or None; how many they are; and whether beyond chance."""
    values = table.iloc[:, :_ENOUGH_COLUMNS].select_dtypes("number").to_numpy(float)
    first, second = (_summary(values[:-2], values[row], False) for row in (-2, -1))
    if {first, second} == {("sum", True), ("mean", True)}:
        return f"{first[0]} (and the next the {second[0]})", 2, True
    what, is_sure = _summary(values[:-1], values[-1], bool(table[-1:].isna().any(axis=None)))
    return what, 1, is_sure


@np.errstate(all="ignore")
def _summary(above: Array, last: Array, has_gaps: bool) -> tuple[str | None, bool]:
    """Whether the row is the "sum" or the "mean" of those above, or neither; and whether beyond chance."""
    sums, half = np.nansum(above, axis=0), np.count_nonzero(abs(last) > 0) / 2
    is_sum = abs(sums - last) < 1e-6 * abs(last)
    is_sum |= (sums.round() == last) & (abs(last) > 3 * np.fmax.reduce(abs(above)))  # shown as a whole number
    if is_sum.sum() > half:  # one sum may be chance, unless the row has empty cells too
        signs = ((abs(above[:, is_sum]) > 0).sum(axis=0) > 2).sum() + has_gaps
        return "sum", bool(signs > 1)
    # A mean is saved with two decimals or more. Unlike a column's usual value, it is in no other row.
    means = sums / (above == above).sum(axis=0)
    is_mean = np.any([abs(means.round(decimals) - last) < 1e-12 * abs(last) for decimals in range(2, 16)], axis=0)
    is_telling = (above != last).all(axis=0) & (abs(means - last) < pd.DataFrame(above).std().to_numpy() / 100)
    needed = 1 if is_mean.sum() == 2 * half else max(half, 1)  # fewer need tell if every cell fits
    return "mean" if (is_mean & is_telling).sum() > needed else None, True
