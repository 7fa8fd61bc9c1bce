"""A look at a few kernel values, which tells how rounding will behave."""

from __future__ import annotations

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, to_host
from credal_fast._backends.protocol import Job, Terms

_ROWS = 64


def some_values(terms: Terms, samples: list[Array], job: Job) -> Array:
    """The kernel's float64 values between different rows, among a few that are evenly spaced in each sample."""
    rows = np.concatenate([part[:: -(-len(part) * len(samples) // _ROWS)] for part in samples], dtype=FLOAT64)
    matrix = np.empty_like(rows, shape=(len(rows), len(rows)))
    job.backend.gram(terms, rows, None, matrix, job._replace(dtype=FLOAT64, report=None))
    values: Array = to_host(matrix)[np.triu_indices(len(rows), 1)]
    return values


def often_repeat(values: Array) -> bool:
    """Whether over a quarter of them equal another to float32's digits, as they do for discrete data."""
    gaps = np.diff(np.sort(values / 2))
    return bool((gaps <= 1e-8 * np.abs(values).max()).mean() > 0.25)
