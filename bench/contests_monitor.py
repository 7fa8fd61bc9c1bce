"""The monitor's speed, against the exact engine's rate of kernel values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

import credal_fast as cf
from bench.contests import PAIRS, ROWS, THREADS, mmd2, samples
from bench.timing import Contest

REFERENCE_ROWS, WIDTH, BATCH_ROWS = 10_000, 64, 256


def pair_rate() -> Contest:
    """A row needs one kernel value for each row of the reference and of the window. No other pair is counted."""
    x, y, sigma = samples(REFERENCE_ROWS, WIDTH)
    kernel = cf.Gaussian(sigma)
    monitor = cf.Monitor(x, kernel=kernel, threads=THREADS, progress=False, backend="cpp")
    monitor.update(y[: monitor.window])
    random = np.random.default_rng(1)

    def update() -> object:
        # Drawn afresh, since a stream that repeats itself is autocorrelated.
        return monitor.update(y[random.integers(len(y), size=BATCH_ROWS)])

    exact = partial(mmd2, x[:ROWS], y[:ROWS], kernel=kernel)
    work = BATCH_ROWS * (REFERENCE_ROWS + monitor.window) / PAIRS
    return Contest(update, {"exact": exact}, 0.5, tolerance=None, work=work)


CONTESTS: dict[str, Callable[[], Contest]] = {"Monitor's pair rate, 10,000 x 64, batches of 256": pair_rate}
