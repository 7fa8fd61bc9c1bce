"""A check that rows do not resemble their neighbours in time, from kernel values that the window needs anyway.

For independent rows, k(y_t, y_{t-lag}) - k(y_t, y_{t-11}) has mean 0 at each shorter lag. The lags are close, so a
change of distribution disturbs ten such contrasts at most, which alone give a z-score of at most sqrt(10): drift is not
taken for dependence.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array

# Primes, so that a suggested step does not lock onto a daily cycle; 7 is left out for the weekly one.
LAGS = np.array([1, 2, 3, 5, 11, 17, 29, 47, 79, 127, 211, 331, 541, 877])
CONTRAST_LAG = 11

_CONTRAST = LAGS.tolist().index(CONTRAST_LAG)
# Old rows fade, so that a long independent past does not hide a dependent present.
_DECAY = 1 - 1 / 2000
_CRITICAL_Z = 5.0
_NEGLIGIBLE_CORRELATION = 0.05


class Dependence(NamedTuple):
    """Fading sums over the stream."""

    contrast: Array = np.zeros((2, _CONTRAST))
    """For each short lag: of the contrasts, and of their squares."""
    covariances: Array = np.zeros((2, len(LAGS)))
    """For each lag: of k(y_t, y_{t-lag}) less the mean of k(y_t, window), and of 1 less that mean."""


def lagged_values(gram: Array, reach: int) -> Array:
    """k(y_t, y_{t-lag}) for each row and lag, or NaN. The last columns of `gram` are its own rows."""
    rows = np.arange(len(gram))[:, None]
    columns = rows + (gram.shape[1] - len(gram) - LAGS)
    known = (columns >= 0) & (reach >= LAGS)
    return np.where(known, gram[rows, columns * known], np.nan).astype(np.float64)


def observe(sums: Dependence, lagged: Array, to_window: Array, allowance: float) -> Dependence:
    weights, fade = _DECAY ** np.arange(len(lagged) - 1, -1, -1), _DECAY ** len(lagged)
    contrasts = lagged[:, :_CONTRAST] - lagged[:, _CONTRAST, None]
    contrasts = np.where(np.abs(contrasts) > allowance, contrasts, 0.0)  # neither NaN nor rounding noise
    known = ~np.isnan(lagged)
    covariances = weights @ np.where(known, lagged - to_window[:, None], 0.0), (weights * (1 - to_window)) @ known
    return Dependence(
        sums.contrast * [[fade], [fade * fade]] + (weights @ contrasts, weights**2 @ contrasts**2),
        sums.covariances * fade + covariances,
    )


def is_evident(sums: Dependence) -> bool:
    totals, squares = sums.contrast
    return bool(((squares > 0) & (totals**2 > _CRITICAL_Z**2 * squares)).any())


def spacing(sums: Dependence) -> int:
    """The first lag above 1 at which rows are no more alike than any two in the window, or else the longest seen."""
    covariances, variances = sums.covariances
    seen = (variances > 0) & (LAGS > 1)
    faded = LAGS[seen & (covariances < _NEGLIGIBLE_CORRELATION * variances)]
    return int(faded[0] if len(faded) else LAGS[seen].max(initial=2))
