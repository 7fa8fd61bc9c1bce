"""An exact two-sample test that reaches any level in a fixed time, where permutations would need 1 / level draws.

Both samples are cut into bins of one size. The bins of one sample are revealed in turn, and before each a guesser gives
every hidden bin a chance of being next, the higher the more it resembles those revealed. Without a shift all hidden
bins are equally likely, so the guesser's chances over the uniform ones multiply to a martingale of mean 1.
"""

from __future__ import annotations

import math

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Job
from credal_fast._backends.random import Stream, generator
from credal_fast._monitor.setup import Setup

_BINS = 32  # of the smaller sample
# Each guesser expects the two samples' bins to lie this many standard deviations apart, and is that bold once the
# revealed bins are enough to show the direction.
_SEPARATIONS = np.array([0.7, 1.4, 2.8])[:, None, None]
_LEARNING_BINS = 16 / _SEPARATIONS**2


def log_e_value(setup: Setup, reference: Array, latest: Array, seed: int, job: Job) -> float:
    """Without a shift, this reaches log(1 / a) with a chance of at most a. The newest rows are revealed first."""
    random, size = generator(seed, Stream.POOLED_ROWS), max(min(len(reference), len(latest)) // _BINS, 1)
    stream_bins, reference_bins = len(latest) // size, len(reference) // size
    bins = stream_bins + reference_bins
    pooled = np.concatenate(
        [latest[::-1][: stream_bins * size], random.permutation(reference)[: reference_bins * size]]
    )
    # The backend gets the bins in random order, so that its rounding says nothing of their sample.
    order = random.permutation(bins)
    shuffled = pooled.reshape(bins, size, -1)[order].reshape(pooled.shape)
    pairs = setup.pair_sums(shuffled, np.full(bins, size), job)[np.ix_(order.argsort(), order.argsort())]
    np.fill_diagonal(pairs, 0.0)
    if stream_bins <= reference_bins:
        return _best_wealth(pairs, stream_bins)
    # The rarer kind of bin is the more telling to guess, but only the stream's order can find a recent shift.
    return max(_best_wealth(pairs, stream_bins), _best_wealth(pairs[::-1, ::-1], reference_bins)) - math.log(2)


def _best_wealth(pairs: Array, count: int) -> float:
    """The log of the highest mean wealth of the guessers, as the first `count` bins are revealed."""
    shown = np.arange(1, count)[:, None]
    hidden, left = np.arange(len(pairs)) >= shown, len(pairs) - shown
    to_shown = pairs[: count - 1].cumsum(axis=0)
    likeness = to_shown / shown - (pairs.sum(axis=0) - to_shown) / (left - 1)
    likeness -= likeness.mean(axis=1, where=hidden, keepdims=True)
    deviations = likeness.std(axis=1, where=hidden, keepdims=True)
    scores = np.divide(likeness, deviations, out=np.zeros_like(likeness), where=hidden & (deviations > 0))
    chances = np.exp(_SEPARATIONS * np.sqrt(shown / (shown + _LEARNING_BINS)) * scores) * hidden
    gains = np.log(left[:, 0] * chances.diagonal(1, 1, 2) / chances.sum(axis=2))
    wealth = np.logaddexp.reduce(gains.cumsum(axis=1), axis=0) - math.log(len(_SEPARATIONS))
    return float(wealth.max(initial=0.0))
