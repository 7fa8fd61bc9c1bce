"""Fitting a kernel on a few source rows that are then left out, so that it is independent of the rows that remain.

Rows are drawn in a seeded random order, and whether to draw more depends only on those drawn so far. Given them, the
others are therefore still independent draws from the source, and a bound that needs a fixed kernel applies to them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import Job
from credal_fast._backends.random import Stream, generator
from credal_fast._call import Call
from credal_fast._chunked.lazy import LazyRows, is_on_dask, pooled
from credal_fast._kernels.base import K, Kernel, View, fit_kernel
from credal_fast._messages import Argument, Message
from credal_fast._tables.advice import advise
from credal_fast._tables.samples import Columns
from credal_fast._tables.scaling import Scaling

# The median distance of 200 rows is good to a few percent, and a bandwidth needs no more.
_USUAL_ROWS = 200
_MOST_ROWS = 4096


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
    standardize: Scaling = False,
    name: str = "X",
    keep: int = 2,
) -> Holdout:
    """Resolve `kernel`, and with `standardize` scale its columns, on rows of x. At least `keep` rows remain.

    That takes a tenth of the rows and at most 200; from a small sample, a quarter and at most 20. The count doubles,
    up to half of the sample, while the kernel sees no difference between them.
    """
    rows = len(x)
    job = job._replace(report=None)
    encoded_on = np.array(columns.fit_rows, np.int64)
    if kernel.resolved and not standardize and rows - len(encoded_on) >= keep * bool(len(encoded_on)):
        return Holdout(kernel, rows, encoded_on)
    if rows < keep + 2:
        what = "a column scaling" if kernel.resolved else "an automatic bandwidth"
        remedy = Message("remedy", "`standardize=False`" if kernel.resolved else "a kernel with a given `sigma`")
        template = "{sample} needs at least {needed} rows to spare 2 for {what}, got {rows}; pass {remedy}"
        fields = {"sample": Argument(name), "needed": keep + 2, "what": what, "rows": rows, "remedy": remedy}
        raise ValueError(Message("few_rows", template, **fields))
    count, order = _draw(rows, seed, keep)
    while True:
        drawn = x[order[:count]]
        fitted = fit_kernel(standardized(kernel, drawn, columns, standardize), [drawn], columns, job)
        varies = columns.totals(to_host(drawn.max(axis=0) != drawn.min(axis=0))) > 0
        picks = [list(term.columns or range(columns.width)) for term in fitted._terms(fitted._narrow(View(columns)))]
        if count == len(order) or all(varies[pick].any() for pick in picks):
            break
        count = min(2 * count, len(order))
    return Holdout(fitted, rows, np.union1d(order[:count], encoded_on))


def first_rows(seed: int, keep: int = 2) -> Callable[[int], Array]:
    """For `Call`'s `fit_rows`: those that `hold_out` takes first, from a sample of the given length."""

    def rows_of(rows: int) -> Array:
        count, order = _draw(max(rows, keep + 1), seed, keep)
        return np.sort(order[:count] % rows)

    return rows_of


def _draw(rows: int, seed: int, keep: int) -> tuple[int, Array]:
    """How many rows to take at first, and the order in which to take them and any more."""
    count = min(max(min(rows // 10, _USUAL_ROWS), min(rows // 4, 20), 2), rows - keep)
    most = max(count, min(rows // 2, _MOST_ROWS, rows - keep))
    return count, generator(seed, Stream.HOLDOUT_ROWS).choice(rows, most, replace=False)


def wants_scaling(standardize: object, kernel: Kernel, call: Call) -> Scaling:
    """What a `standardize=` argument comes to; None is the default. It also warns of columns that would mislead."""
    scaling = (standardize is not None or call.columns.is_table) and kernel._scaling(standardize)
    parts = kernel._parts()
    if not any(part.columns for part in parts) and not is_on_dask(call.samples[0]):
        is_unscaled = standardize is None and not scaling and not any(part.scale for part in parts)
        advise(call.samples[0], call.columns, unscaled=is_unscaled)
    return scaling


def pooled_scaling(kernel: K, standardize: object, call: Call) -> K:
    """`kernel`, standardized on the first two samples together if that is wanted. A test then stays exact."""
    scaling = wants_scaling(standardize, kernel, call)
    return standardized(kernel, pooled(*call.samples[:2]), call.columns, scaling) if scaling else kernel


def standardized(kernel: K, x: Array, columns: Columns, scaling: Scaling = True) -> K:
    """`kernel` on columns divided by their spread in x, if `scaling` says so. Its own `scale` then applies to those."""
    return kernel._scaled(columns.spreads(x, scaling), columns) if scaling else kernel
