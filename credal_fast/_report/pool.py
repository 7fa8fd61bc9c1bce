"""Rows of the log as numbers on the reference's scales, and kernel sums between samples of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.protocol import Groups, Job, Term
from credal_fast._backends.random import Stream, generator
from credal_fast._kernels.bandwidth import pooled_median
from credal_fast._mmd.matrix import between_groups
from credal_fast._mmd.shifted_rows import nearness
from credal_fast._report.log import Log
from credal_fast._report.tails import excess_pvalues
from credal_fast._tables import encoding
from credal_fast._tables.columns import Columns
from credal_fast._tables.frames import Cells
from credal_fast._tables.mending import Column

REFERENCE_ROWS = 20_000
_NEIGHBOUR_ROWS = 4096
_FARTHEST = 1e6  # in spreads; a kernel sees no difference beyond it, and float32 cannot overflow
_WITNESS_QUANTILES = (0.5, 0.75, 0.9, 0.98)


class Pool:
    """`most` is how many rows of a group a comparison takes. The encoding is fitted on the reference alone."""

    def __init__(self, log: Log, most: int, seed: int, job: Job) -> None:
        self.log, self.most, self.seed, self.job = log, most, seed, job
        self.columns = log.features or log.outputs
        self.reference = self.sample(np.arange(log.border), REFERENCE_ROWS)
        self._fields = tuple(
            encoding.fit_categories([cells], None, True)
            if column.kind == "category"
            else encoding.fit_numbers(column.kind, [cells], None, True, codes=True)
            for column in self.columns
            for cells in [_cells(column, self.reference)]
        )
        layout, x = Columns(len(self._fields), fields=self._fields), self._encoded(self.reference)
        # An axis that the reference leaves at zero is for gaps or new levels, which the tallies judge.
        self._axes = np.union1d(np.flatnonzero(x.any(axis=0)), layout.starts)
        self.owners = layout.owners[self._axes]
        self._centre, self._spreads = np.median(x[:1000, self._axes], axis=0), layout.spreads(x)[self.owners]

    def sample(self, rows: Array, most: int | None = None) -> Array:
        """In random order, which depends only on the seed and on how many rows there are."""
        return np.asarray(generator(self.seed, Stream.REPORT_ROWS).permutation(rows)[: most or self.most])

    def rows(self, rows: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled = (self._encoded(rows)[:, self._axes] - self._centre) / self._spreads
        return np.asarray(np.clip(scaled, -_FARTHEST, _FARTHEST), self.job.dtype, order="C")

    def _encoded(self, rows: Array) -> Array:
        cells = [_cells(column, rows) for column in self.columns]
        return encoding.encode(self._fields, cells, len(rows), FLOAT64, "the log")


def _cells(column: Column, rows: Array) -> Cells:
    if column.kind != "category":
        return Cells(column.kind, column.values[rows])
    present, codes = np.unique(column.values[rows], return_inverse=True)
    return Cells("category", codes, [column.levels[code] if code >= 0 else None for code in present.tolist()])


class Comparison(NamedTuple):
    mmd: float
    pvalue: float = 1.0
    size: float = 0.0
    """The move in one column, in standard deviations, that has the same MMD."""
    witness: Array | None = None
    """Its value on the held-out rows of the reference."""


class KernelView:
    """All columns or one, against some rows of the reference, by a Gaussian kernel at their median distance."""

    def __init__(self, pool: Pool, reference: Array, column: int | None = None) -> None:
        self.pool, self.reference = pool, pool.sample(reference)
        self._axes = slice(None) if column is None else pool.owners == column
        self._x = self.rows(self.reference)
        sigma = pooled_median([self._x], "euclidean", pool.job)
        self.terms = (Term("gaussian", sigma=sigma),)

    def rows(self, rows: Array) -> Array:
        return np.ascontiguousarray(self.pool.rows(rows)[:, self._axes])

    def compare(self, encoded: Array) -> Comparison:
        """`encoded` comes from `Pool.rows`, in random order.

        Half of each sample makes a witness function, which is large where the current rows are denser. Given that, its
        values on the other halves are exchangeable, so counts of large ones get an exact test, however far the tail.
        """
        x, y = self._x, np.ascontiguousarray(encoded[:, self._axes])
        m, n = len(x), len(y)
        if min(m, n) < 2:
            return Comparison(math.nan)
        xx, yy = self._within, self._sums(y, None)
        xy, yx = self._sums(x[m // 2 :], y[: n // 2], halves=False), self._sums(y, x)
        within = [(sums.sum() - count) / (count * (count - 1)) for sums, count in ((xx, m), (yy, n))]
        mmd = math.sqrt(max(within[0] + within[1] - 2 * yx.sum() / (m * n), 0))
        known = xy[:, 0] / (n // 2) - xx[m // 2 :, 0] / (m // 2)
        seen = yy[n // 2 :, 0] / (n // 2) - yx[n // 2 :, 0] / (m // 2)
        # The margin keeps rounding from parting rows that are equal.
        edges = np.quantile(np.append(known, seen), _WITNESS_QUANTILES, method="lower")[:, None] + 1e-5
        pvalues = excess_pvalues((seen > edges).sum(axis=1), len(seen), (known > edges).sum(axis=1), len(known))
        return Comparison(mmd, float(pvalues.min()) * len(edges), mmd / self.unit, known)

    @cached_property
    def unit(self) -> float:
        """The MMD of a small move in one normal column, per standard deviation."""
        count = len(self._x)
        mean = (self._within.sum() - count) / max(count * (count - 1), 1)
        return math.sqrt(max(mean, 1e-3) / (self.terms[0].sigma ** 2 + 2))

    def between(self, samples: Sequence[Array]) -> Array:
        """The unbiased MMD² between each two of these samples from `rows`."""
        groups = Groups(np.array([len(sample) for sample in samples]))
        return between_groups(self.terms, np.concatenate(samples), groups, "unbiased", self.pool.job)

    def strangeness(self, rows: Array) -> Array:
        """Each row's distance from the nearest reference row, where 1 is as far as the reference's loneliest lie."""
        terms = (self.terms[0]._replace(family="matern", shape=0.5),)  # exp(-distance), which is slow to vanish
        near = nearness(terms, self.rows(self.pool.reference[:_NEIGHBOUR_ROWS]), self.rows(rows), self.pool.job)
        known, seen = (-np.log(np.clip(values, 1e-30, 1)) for values in near)
        return np.asarray(seen / max(float(np.quantile(known, 0.999, method="higher")), 0.1))

    @cached_property
    def _within(self) -> Array:
        return self._sums(self._x, None)

    def _sums(self, rows: Array, others: Array | None, *, halves: bool = True) -> Array:
        """Each row's kernel sums with the two halves of `others`, or of `rows` themselves."""
        count = len(rows if others is None else others)
        is_first = np.arange(count) < (count // 2 if halves else count)
        marks = np.column_stack([is_first, ~is_first]).astype(FLOAT64)
        return np.asarray(self.pool.job.backend.product(self.terms, rows, others, marks, self.pool.job), FLOAT64)
