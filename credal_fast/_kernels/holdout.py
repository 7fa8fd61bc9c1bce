"""Fitting a kernel on a few source rows that are then left out, so that it is independent of the rows that remain.

Rows are drawn in a seeded random order, and whether to draw more depends only on those drawn so far. Given them, the
others are therefore still independent draws from the source, and a bound that needs a fixed kernel applies to them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._arrays.device import beside
from credal_fast._backends.protocol import Job
from credal_fast._backends.random import Stream, generator
from credal_fast._chunked.lazy import LazyRows
from credal_fast._kernels.base import Kernel, View, describe, fit_kernel
from credal_fast._messages import Argument, Message
from credal_fast._tables.samples import Columns

# The median distance of 200 rows is good to a few percent, and a bandwidth needs no more.
_USUAL_ROWS = 200
_MOST_ROWS = 4096
_CHUNK_VALUES = 1 << 20


class Holdout(NamedTuple):
    """A resolved kernel, the sample's length, and the sorted positions of the rows that the kernel was fitted on."""

    kernel: Kernel
    rows: int
    left_out: Array

    @property
    def kept(self) -> Array:
        return np.delete(np.arange(self.rows), self.left_out)

    def rest(self, rows: Array) -> Array:
        """The kept rows of the sample, or of anything with an entry per row. A lazy sample stays lazy."""
        if not len(self.left_out):
            return rows
        return rows.without(self.left_out) if isinstance(rows, LazyRows) else rows[self.kept]


def hold_out(
    kernel: Kernel,
    x: Array,
    columns: Columns,
    job: Job,
    *,
    seed: int = 0,
    standardize: bool = False,
    name: str = "X",
    keep: int = 2,
) -> Holdout:
    """Resolve `kernel`, and with `standardize` scale its columns, on rows of x. At least `keep` rows remain.

    That takes a tenth of the rows and at most 200; from a small sample, a quarter and at most 20. The count doubles,
    up to a quarter of the sample, while a column to be scaled is constant on them, and up to a half while all are.
    """
    rows = len(x)
    job = job._replace(report=None)
    if kernel.resolved and not standardize:
        return Holdout(kernel, rows, np.arange(0))
    if rows < keep + 2:
        what = "a column scaling" if kernel.resolved else "an automatic bandwidth"
        remedy = Message("remedy", "`standardize=False`" if kernel.resolved else "a kernel with a given `sigma`")
        template = "{sample} needs at least {needed} rows to spare 2 for {what}, got {rows}; pass {remedy}"
        fields = {"sample": Argument(name), "needed": keep + 2, "what": what, "rows": rows, "remedy": remedy}
        raise ValueError(Message("few_rows", template, **fields))
    count = min(max(min(rows // 10, _USUAL_ROWS), min(rows // 4, 20), 2), rows - keep)
    most = max(count, min(rows // 2, _MOST_ROWS, rows - keep))
    order = generator(seed, Stream.HOLDOUT_ROWS).choice(rows, most, replace=False)
    while True:
        drawn = x[order[:count]]
        fitted = fit_kernel(standardized(kernel, drawn, columns) if standardize else kernel, [drawn], columns, job)
        varies = to_host(drawn.max(axis=0) != drawn.min(axis=0))
        seen = [varies if term.columns is None else varies[list(term.columns)] for term in describe(fitted, columns)]
        if not all(part.any() for part in seen):
            limit = most
        elif standardize and not all(part.all() for part in seen):
            limit = min(most, rows // 4)
        else:
            break
        if count >= limit:
            break
        count = min(2 * count, limit)
    return Holdout(fitted, rows, np.sort(order[:count]))


def standardized(kernel: Kernel, x: Array, columns: Columns) -> Kernel:
    """`kernel` on columns divided by their spread in x. Its own `scale`, if any, then applies to those."""
    indices = kernel._narrow(View(columns)).indices
    spreads = column_spreads(x)
    scale = spreads if indices is None else spreads[list(indices)]
    return kernel._replace(scale=(scale if kernel.scale is None else scale * kernel.scale).tolist())


def column_spreads(x: Array) -> Array:
    """Each column's standard deviation, and 1 for a constant column.

    It is raised to a tenth of the column's range, so that one rare value cannot put its row far from all the others.
    """
    low, high = (to_host(end).astype(FLOAT64) for end in (x.min(axis=0), x.max(axis=0)))
    half_range = high / 2 - low / 2
    varies = half_range > 0
    unit, middle = np.where(varies, half_range, 1.0), low / 2 + high / 2
    sums, squares = np.zeros(len(low)), np.zeros(len(low))
    step = max(1, _CHUNK_VALUES // len(low))
    for start in range(0, len(x), step):
        chunk = (x[start : start + step] - beside(middle, x)) / beside(unit, x)  # in [-1, 1], so no square overflows
        sums += to_host(chunk.sum(axis=0))
        squares += to_host(np.square(chunk).sum(axis=0))
    variance = squares / len(x) - (sums / len(x)) ** 2
    return np.where(varies, unit * np.sqrt(np.maximum(variance, 0.2**2)), 1.0)
