"""The latest rows of the stream, and each new row's score under the witness of the rows before it.

With g the window's mean embedding less the reference's, a row y scores (g(y) - mean of g on the reference) / ‖g‖.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._monitor.setup import Setup

CHUNK_ROWS = 256


class Window(NamedTuple):
    """One entry per row, oldest first. Every sum is rebuilt from these, so rounding does not build up over a stream."""

    to_reference: Array = np.empty(0)
    """The row's mean kernel value with the reference."""
    to_later: Array = np.empty(0)
    """The sum of its kernel values with the rows after it."""


class Step(NamedTuple):
    """The new window, and one entry per new row."""

    window: Window
    scores: Array
    """At most the exact score under a witness of norm at most 1 that depends on earlier rows alone."""
    squares: Array
    """The biased MMD² between the reference and the window that ends with this row."""
    to_window: Array
    """The row's mean kernel value with the window before it."""


def advance(window: Window, gram: Array, to_reference: Array, setup: Setup) -> Step:
    """`gram` has a row for each new row, and its last columns are the window and the new rows. It is overwritten."""
    held, new, length = len(window.to_later), len(gram), setup.window
    band = gram[:, -(held + new) :]
    below, rest = _triangles(gram.dtype)
    band[:, held:] *= below[:new, :new]  # a row meets earlier rows only
    leaving = max(held + new - length, 0)
    band[new - leaving :, :leaving] *= rest[:leaving, :leaving]  # and none that has left the window
    to_earlier, to_later = band.sum(axis=1, dtype=FLOAT64), band.sum(axis=0, dtype=FLOAT64)
    to_later[:held] += window.to_later
    means = np.concatenate([window.to_reference, to_reference])

    # Sums over the window before each new row, and after the last. Each row adds its terms, and may push out another's.
    changes = np.empty((2, new + 1))
    changes[:, 0] = window.to_later.sum(), window.to_reference.sum()
    changes[:, 1:] = to_earlier, to_reference
    changes[:, new + 1 - leaving :] -= to_later[:leaving], means[:leaving]
    pairs, crosses = changes.cumsum(axis=1)
    sizes = np.clip(np.arange(held, held + new + 1.0), 1, length)
    crosses /= sizes
    squares = (2 * pairs + sizes) / sizes**2 - 2 * crosses + setup.reference_mean  # k(y, y) = 1

    to_window = to_earlier / sizes[:-1]
    gaps = to_window - to_reference - crosses[:-1] + setup.reference_mean
    scores = _rounded_down(gaps, squares[:-1], setup.allowance)
    if not held:
        scores[0] = 0.0  # there is no witness yet
    return Step(Window(means[leaving:], to_later[leaving:]), scores, squares[1:], to_window)


def _rounded_down(gaps: Array, squares: Array, allowance: float) -> Array:
    """A lower bound on gap / sqrt(max(square, allowance)), given each of the two to within `allowance`.

    How a kernel value is rounded may depend on later rows of its batch. The bound is on an exact quantity that cannot.
    """
    least = gaps - allowance
    norms = np.sqrt(np.maximum(squares + np.copysign(allowance, least), allowance))
    scores: Array = np.maximum(least / norms, -math.sqrt(2))
    return scores


@cache
def _triangles(dtype: np.dtype) -> tuple[Array, Array]:
    """Ones strictly below the diagonal, and ones everywhere else."""
    below = np.tri(CHUNK_ROWS, k=-1, dtype=dtype)
    return below, 1 - below
