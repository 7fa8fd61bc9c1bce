"""The monitor's speed, against the exact engine's rate of kernel values."""

from __future__ import annotations

from functools import partial

import numpy as np

import credal_fast as cf
from bench.baselines import samples
from bench.rows import OPTIONS, Contest, Row, mmd2
from bench.rows.estimators import EXACT_ROWS, pairs

WIDTH, BATCH_ROWS = 64, 256


def pair_rate(rows: int) -> Contest:
    """A row needs one kernel value for each row of the reference and of the window. No other pair is counted."""
    x, y, sigma = samples(rows, WIDTH)
    kernel = cf.Gaussian(sigma)
    monitor = cf.Monitor(x, kernel=kernel, **OPTIONS)
    monitor.update(y[: monitor.window])
    random = np.random.default_rng(1)

    def update() -> object:
        # Drawn afresh, since a stream that repeats itself is autocorrelated.
        return monitor.update(y[random.integers(len(y), size=BATCH_ROWS)])

    few = min(rows, EXACT_ROWS)
    exact = partial(mmd2, x[:few], y[:few], kernel=kernel)
    work = BATCH_ROWS * (rows + monitor.window) / pairs(few)
    return Contest(update, {"exact": exact}, tolerance=None, work=work)


ROWS = [Row("Monitor's pair rate, {rows:,} x 64, batches of 256", pair_rate, 10_000, 0.5)]
