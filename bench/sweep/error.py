"""An estimator's statistical error, against the closed form of MMD² between two normal distributions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from bench.baselines import SHIFT, samples
from bench.sweep.plan import Task
from tests.mmd.closed_forms import mean_kernel

# How often a correct estimator with normal errors fails the test of its mean.
_FALSE_ALARM = 1e-7


class WrongValue(Exception):
    """A contender's answer failed its check."""


def over_draws(function: Callable[..., float], task: Task, draws: int) -> dict[str, float]:
    """The error on independent samples. Raises `WrongValue` if a t-test rejects the estimates' known mean."""
    values = np.empty(draws)
    for draw in range(draws):
        x, y, sigma = samples(task.rows, task.columns, np.dtype(task.dtype).type, seed=draw + 1)
        values[draw] = function(x, y)
    p, q = (np.zeros(task.columns), 1.0), (np.full(task.columns, SHIFT), 1.0)
    within, between = (float(mean_kernel(0.5 / sigma**2, p, other)) for other in (p, q))
    population = 2 * (within - between)
    mean = population + (2 * (1 - within) / task.rows if task.estimator == "biased" else 0)
    allowed = stdtrit(draws - 1, 1 - _FALSE_ALARM / 2) * values.std(ddof=1) / draws**0.5
    if not abs(values.mean() - mean) <= allowed:
        raise WrongValue(f"the mean of {draws} draws is {values.mean():.6g}, not {mean:.6g} within {allowed:.2g}")
    return {"population": population, "rms_error": float(np.sqrt(np.mean((values - population) ** 2)))}
