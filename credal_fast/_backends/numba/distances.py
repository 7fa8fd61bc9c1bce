"""Distances themselves, by float64 differences, and their exact median."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._backends.numba.evaluator import Evaluator, apply_formula
from credal_fast._backends.numba.loops import SQUARED
from credal_fast._backends.numba.metrics import Measure
from credal_fast._backends.numba.profiles import formula_of
from credal_fast._backends.numba.tiles import PairTile, Tiling
from credal_fast._backends.protocol import Job, Metric, Term
from credal_fast._backends.ranks import order_statistics

_MINUS_DISTANCE = formula_of(Term("energy"))
_TERM_WITH_METRIC = {"euclidean": Term("energy"), "manhattan": Term("laplacian")}


def distances(s: Array, measure: Measure, x: Array, y: Array) -> Array:
    """From a tile of the measure's metric, in place."""
    return np.abs(apply_formula(_MINUS_DISTANCE, 1.0, s, measure, x, y), out=s) if measure.metric == SQUARED else s


def median_distance(metric: Metric, x: Array, job: Job) -> float:
    """May be infinite."""
    kernel = Evaluator((_TERM_WITH_METRIC[metric],), x.shape[1], FLOAT64, by_differences=True)
    (measure,) = kernel.measures

    def scan(summarise: Callable[[Array], Array], merge: Callable[[Array], None], step: Job) -> None:
        def summary(tile: PairTile) -> Array:
            a, b = x[tile.rows], x[tile.columns]
            values = distances(measure.tile(a, b), measure, a, b)
            return summarise(
                values[(values > 0) & np.tri(len(a), k=-1, dtype=bool) if tile.on_diagonal else values > 0]
            )

        Tiling(kernel, len(x), None).run(summary, lambda tile, part: merge(part), step, 10.0)

    middle = order_statistics(scan, len(x) * (len(x) - 1) // 2, lambda count: [(count - 1) // 2, count // 2], job)
    lower, upper = middle or (0.0, 0.0)
    return (lower + upper) / 2 if upper < 1e300 else lower / 2 + upper / 2
