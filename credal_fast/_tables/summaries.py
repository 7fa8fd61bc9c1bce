"""Tells a spreadsheet's closing row of sums or means from a row of data."""

from __future__ import annotations

import numpy as np
import pandas as pd

_ENOUGH_COLUMNS = 100


@np.errstate(all="ignore")
def closing_summary(table: pd.DataFrame) -> tuple[str | None, bool]:
    """Whether the last row is the "sum" or the "mean" of the rows above, or neither; and whether beyond chance."""
    values = table.iloc[:, :_ENOUGH_COLUMNS].select_dtypes("number").to_numpy(float)
    above, last = values[:-1], values[-1]
    sums, half = np.nansum(above, axis=0), np.count_nonzero(abs(last) > 0) / 2
    is_sum = abs(sums - last) < 1e-6 * abs(last)
    if is_sum.sum() > half:  # one sum may be chance, unless the row has empty cells too
        signs = ((abs(above[:, is_sum]) > 0).sum(axis=0) > 2).sum() + table[-1:].isna().any(axis=None)
        return "sum", bool(signs > 1)
    # A mean is saved with two decimals or more. Unlike a column's usual value, it is in no other row.
    means = sums / (above == above).sum(axis=0)
    is_mean = np.any([abs(means.round(decimals) - last) < 1e-12 * abs(last) for decimals in range(2, 16)], axis=0)
    is_telling = (above != last).all(axis=0) & (abs(means - last) < pd.DataFrame(above).std().to_numpy() / 100)
    return "mean" if (is_mean & is_telling).sum() > max(half, 1) else None, True
