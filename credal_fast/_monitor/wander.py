"""How far autocorrelated rows stray from the reference without any shift. It is an estimate, with no proved level.

For neighbouring blocks of b rows, take b / 2 times the squared distance between their mean embeddings (Allan's
variance). Independent rows give the same mean at every b. The *excess* over that at b = 1 adds about excess / max(b, n)
to the MMD² of n rows. A step touches two such distances at most, and a stuck feed has none, so neither hides itself.

It is measured in all directions together, and along the shift that is suspected, where one slow column stands out.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array, to_host
from credal_fast._backends.protocol import Job, Terms
from credal_fast._monitor.setup import LONGEST_SPAN, Setup

BLOCK_ROWS = 2.0 ** np.arange(24)

_FEWEST_BLOCKS, _WITNESS_ROWS = 8, 1024
# The weights of the two excesses. A square along one direction exceeds 2x times its mean with a chance of about e^-x.
_ALL_WEIGHT, _ALONG_WEIGHT = 0.5, 2.5
# An excess counts as far as it is beyond this many standard errors.
_STANDARD_ERRORS = 2
# It is still rising where it has grown by this factor over blocks four times as long.
_RISE = 1.5
# Fewer rows than this, with less than this share of the reference's variance, may all be one episode.
_EPISODE_ROWS, _EPISODE_VARIANCE = 128, 0.7
# A sorted table is no time series. That takes short blocks, of which this share differ clearly from their neighbours.
_SHORT_BLOCK_ROWS, _SHORT_BLOCKS, _RESTLESS_SHARE = (4, 8, 16, 32, 64), 32, 0.4
# Or it takes a cycle: of this many blocks, those some way apart are only this share as unlike as nearer ones.
_CYCLE_BLOCKS, _RETURN_SHARE = 32, 0.4
# A column stands still while its steps are below this share of the reference's.
_STILL_STEP, _FEWEST_STUCK_ROWS, _STUCK_RATIO = 0.03, 32, 10


class Wander(NamedTuple):
    """The weighted excess at each of `BLOCK_ROWS`, for the stream and for the reference, and when it was measured."""

    excess: Array = np.zeros((2, len(BLOCK_ROWS)))
    used: int = 0

    def added_square(self, stream_rows: Array | int, reference_rows: int) -> Array:
        """The MMD² that autocorrelation may add, for each factor e by which that is to be unlikely."""
        stream, reference = (
            (excess / np.maximum(BLOCK_ROWS, np.expand_dims(rows, -1))).max(axis=-1)
            for excess, rows in zip(self.excess, (stream_rows, reference_rows), strict=True)
        )
        return np.asarray(stream + reference)


class _Blocks(NamedTuple):
    """A series cut into blocks of one length."""

    steps: Array
    """Half that length times the squared distance between the means of neighbours."""
    within: float
    """The mean variance within a block."""


def measure(rows: Array, suspects: int, used: int, setup: Setup, job: Job) -> Wander:
    """`rows` are the stream's latest, and so many `suspects` at their end differ from the reference."""
    terms, doublings = setup.terms, ((len(setup.reference) - 1) // LONGEST_SPAN).bit_length()
    reference = setup.reference[:: 1 << doublings]
    series = [_embedded(part, terms, job) for part in (rows, reference)]
    overall = _excess(series[0], series[1], doublings, setup.variance, setup.noise / setup.variance, False)
    if len(rows) < _EPISODE_ROWS:
        variance = 1 - job.backend.self_sums(terms, rows, None, job)[0] / (len(rows) * (len(rows) - 1))
        if variance < _EPISODE_VARIANCE * setup.variance:
            overall[0] = np.maximum(overall[0], (setup.variance - variance) * BLOCK_ROWS * _ALONG_WEIGHT)
    scores = np.split(_witness(np.concatenate([rows, reference]), rows[-suspects:], reference, terms, job), [len(rows)])
    cycles = _has_cycle(reference, setup, job)  # along the shift only, so that other faults are heard
    along = _excess(_scalar(scores[0]), _scalar(scores[1]), doublings, scores[1].var(), math.sqrt(2), cycles)
    return Wander(_ALL_WEIGHT * overall + _ALONG_WEIGHT * along, used)


def stuck_rows(rows: Array, reference: Array) -> int:
    """For how many of the latest rows a column has stood still, if that is far longer than it ever did before."""
    reference = reference[-LONGEST_SPAN:]
    least = _STILL_STEP * np.diff(reference, axis=0, append=reference[:1]).std(axis=0)
    columns = (np.abs(np.diff(rows[-_FEWEST_STUCK_ROWS:], axis=0)) <= least).all(axis=0)
    runs, usual = (_still_runs(part[:, columns], least[columns]) for part in (rows, reference))
    earlier = np.where(np.arange(len(rows))[:, None] < len(rows) - runs[-1], runs, 0)
    return int(runs[-1].max(where=runs[-1] >= _STUCK_RATIO * np.concatenate([earlier, usual]).max(axis=0), initial=0))


def _still_runs(rows: Array, least: Array) -> Array:
    """For each cell, the length of the run up to it in which its column made no step above `least`."""
    numbers, moved = np.arange(len(rows))[:, None], np.abs(np.diff(rows, axis=0, prepend=rows[:1])) > least
    return np.asarray(numbers + 1 - np.maximum.accumulate(numbers * moved, axis=0))


def _has_cycle(rows: Array, setup: Setup, job: Job) -> bool:
    """Whether the rows clearly move away from where they were, and then come back."""
    if (size := len(rows) // _CYCLE_BLOCKS) < 2:
        return False
    noise, pairs = setup.noise, setup.pair_sums(rows[: size * _CYCLE_BLOCKS], np.full(_CYCLE_BLOCKS, size), job)
    within = pairs.diagonal() / (size * (size - 1))
    squares = np.add.outer(within, within) - 2 * pairs / size**2
    by_lag = np.array([squares.diagonal(lag).mean() for lag in range(1, 3 * _CYCLE_BLOCKS // 4)])
    return bool((by_lag + noise / size < _RETURN_SHARE * np.maximum.accumulate(by_lag) - noise / size).any())


def _excess(
    stream: list[_Blocks], reference: list[_Blocks], doublings: int, variance: float, spread: float, is_series: bool
) -> Array:
    """The reference has been thinned by so many `doublings`. A step's standard deviation is `spread` times its mean."""
    excess = np.zeros((2, len(BLOCK_ROWS)))
    for index, (steps, within) in enumerate(reference):
        error = _STANDARD_ERRORS * spread / math.sqrt(len(steps))
        # The reference has no step to guard against, so its blocks are compared with its mean.
        found = BLOCK_ROWS[index] * (variance - within) - variance * (1 + error)
        excess[1, index + doublings] = max(found, 0.0) * (1 << doublings)
        if BLOCK_ROWS[index] in _SHORT_BLOCK_ROWS and len(steps) + 1 >= _SHORT_BLOCKS:
            is_series |= bool((steps > variance * (1 + spread / 4 + 2 * error)).mean() > _RESTLESS_SHARE)
    excess[1] *= is_series
    excess[0, len(stream) - 1 :] = excess[1, len(stream) - 1 :]  # blocks so long that the stream has too few
    means = [stream[0].steps.mean(), *(_mean_but_one_step(blocks.steps) for blocks in stream[1:])]
    for index, (steps, within) in enumerate(stream[1:], 1):
        found = means[index] - means[0] * (1 + _STANDARD_ERRORS * spread / math.sqrt(len(steps)))
        excess[0, index] = max(excess[0, index], found)
        if found > 0 and index >= len(stream) - 3 and means[index] > _RISE * means[max(index - 2, 0)]:
            # The memory outlasts the blocks. Take it for a first-order process that diffuses at the rate seen, over as
            # much of the reference's variance as the blocks have not shown within themselves.
            unseen, diffusion = max(variance - within, 0.0), 1.5 * found / BLOCK_ROWS[index] ** 2
            excess[0] = np.maximum(excess[0], np.minimum(unseen * BLOCK_ROWS, 2 * unseen**2 / diffusion))
    return excess


def _mean_but_one_step(steps: Array) -> float:
    """A step within a block shows on both its sides."""
    return float((steps.sum() - (steps[:-1] + steps[1:]).max()) / (len(steps) - 2))


def _witness(rows: Array, suspects: Array, reference: Array, terms: Terms, job: Job) -> Array:
    """Each row's embedding along the unit vector from the reference's mean to the suspects'."""
    sides = [side[:: -(-len(side) // _WITNESS_ROWS)] for side in (suspects, reference)]
    weights = np.concatenate([np.full(len(side), sign / len(side)) for side, sign in zip(sides, (1, -1), strict=True)])
    points = np.concatenate(sides)
    values = to_host(job.backend.product(terms, np.concatenate([points, rows]), points, weights[:, None], job))[:, 0]
    return np.asarray(values[len(points) :] / math.sqrt(max((weights * values[: len(points)]).sum(), 1e-12)))


def _cuts(series: Array) -> list[tuple[int, Array]]:
    """Each length of block that fits, with the latest entries that fill such blocks."""
    sizes = BLOCK_ROWS[len(series) >= _FEWEST_BLOCKS * BLOCK_ROWS].astype(int).tolist()
    return [(size, series[len(series) % size :]) for size in sizes]


def _embedded(rows: Array, terms: Terms, job: Job) -> list[_Blocks]:
    found = []
    for size, whole in _cuts(rows):
        sums = to_host(job.backend.block_sums(terms, whole[:-size], whole[size:], None, None, size, job))
        squares = sums[:, :4].sum(axis=1)
        found.append(_Blocks((squares - 2 * sums[:, 4]) / (2 * size), 1 - squares.mean() / (2 * size**2)))
    return found


def _scalar(values: Array) -> list[_Blocks]:
    tables = [(size, whole.reshape(-1, size)) for size, whole in _cuts(values)]
    return [_Blocks(size / 2 * np.diff(rows.mean(axis=1)) ** 2, rows.var(axis=1).mean()) for size, rows in tables]
