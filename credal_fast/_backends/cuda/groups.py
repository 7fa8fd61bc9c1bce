"""Sums by group from tiles of `gram`, which are added up on the host. The device has no reduction of its own for it."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._arrays.spans import reports, span_pairs, spans
from credal_fast._backends.protocol import Backend, Groups, GroupSums, Job, Terms

_TILE_ROWS = 2048


def group_sums(
    backend: Backend,
    kernels: list[Terms],
    x: Array,
    x_groups: Groups,
    y: Array | None,
    y_groups: Groups | None,
    job: Job,
    squares: bool,
) -> GroupSums:
    other, other_groups = (x, x_groups) if y is None or y_groups is None else (y, y_groups)
    row_labels, column_labels = x_groups.labels(), other_groups.labels()
    shape = len(kernels), len(x_groups.sizes), len(other_groups.sizes)
    sums = GroupSums(np.zeros(shape), np.zeros(shape[:2]), np.zeros(shape[0]))
    tiles = span_pairs(spans(len(row_labels), _TILE_ROWS), None if y is None else spans(len(column_labels), _TILE_ROWS))
    for report, (rows, columns) in zip(reports(job.report, [1] * len(tiles)), tiles, strict=True):
        on_diagonal = y is None and rows == columns
        a, b = _taken(x, x_groups, rows), None if on_diagonal else _taken(other, other_groups, columns)
        down, tops = np.unique(row_labels[rows], return_index=True)
        across, lefts = np.unique(column_labels[columns], return_index=True)
        tile = np.empty((rows.stop - rows.start, columns.stop - columns.start))
        for k, (terms, step) in enumerate(zip(kernels, reports(report, [1] * shape[0]), strict=True)):
            backend.gram(terms, a, b, tile, job._replace(report=step))
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the totals
                if on_diagonal:
                    sums.diagonal[k, down] += np.add.reduceat(tile.diagonal(), tops)
                    tile[np.tril_indices(len(tile))] = 0
                sums.pairs[k][np.ix_(down, across)] += np.add.reduceat(np.add.reduceat(tile, lefts, axis=1), tops)
                if squares:
                    sums.squares[k] += np.einsum("ij,ij->", tile, tile)
    if y is not None:
        return sums
    with np.errstate(over="ignore", invalid="ignore"):
        return GroupSums(sums.pairs + sums.pairs.transpose(0, 2, 1), sums.diagonal, 2 * sums.squares)


def _taken(sample: Array, groups: Groups, span: slice) -> Array:
    return sample[span] if groups.order is None else sample[groups.order[span]]
