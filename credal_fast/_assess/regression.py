"""A regression's mean absolute and mean squared error without labels, each as the median of three estimates."""

from __future__ import annotations

import math

import numpy as np
import scipy

from credal_fast._arrays.convert import Array, to_host
from credal_fast._assess.challenger import Challenger
from credal_fast._assess.estimate import BatchEstimate, MetricEstimate
from credal_fast._assess.limits import NUMBER_METRICS
from credal_fast._assess.metrics import realised
from credal_fast._assess.reweighting import Reweighter
from credal_fast._assess.task import ModelTask, Outputs
from credal_fast._backends.protocol import Job, Terms
from credal_fast._fits.ridge import fit_rows

_MOST_SOURCE_ROWS = 20_000
_POWERS = {"mae": 1, "rmse": 2}
# This quantile of the source's losses stands in for the top of their range.
_TOP = 0.95
# The allowance for drift is an angle, for a share. An amount's logarithm may fall or rise this many times as far.
_FALL_PER_ANGLE, _RISE_PER_ANGLE = 2.5, 5.0
# An RMSE below this share of the largest label is rounding: the model has probably memorised the source.
_ROUNDING = 1e-12


class NumberEstimator:
    """Inside, errors are in units of the source's RMSE."""

    def __init__(
        self, task: ModelTask, features: Terms, x: Array, truth: Array, outputs: Outputs, job: Job, seed: int
    ) -> None:
        self._task, self._source = task, realised(ModelTask(None, NUMBER_METRICS), truth, outputs)
        total, kept = len(x), fit_rows(len(x), seed, _MOST_SOURCE_ROWS)
        x, truth, predicted = to_host(x[kept]), truth[kept], outputs.predicted[kept]
        self._centre, self._spread = float(truth.mean()), float(truth.std()) or 1.0
        if self._source["rmse"] < _ROUNDING * np.abs(truth).max():
            self._source = dict.fromkeys(NUMBER_METRICS, 0.0)
        self._unit = self._source["rmse"] or self._spread
        self._misses = np.abs(truth - predicted) / self._unit
        values = np.column_stack([(truth - self._centre) / self._unit, self._misses])
        self._challenger = Challenger(features, x, values, job, seed, shared=1)
        self._signals = self._read(self._challenger.source_scores, predicted)
        self._fits = {p: scipy.optimize.nnls(self._signals**p, self._misses**p)[0] for p in _POWERS.values()}
        self._top = float(np.quantile(self._misses, _TOP)) or 1.0
        clipped = np.minimum(self._misses / self._top, 1)
        self._reweighter = Reweighter(features, x, self._signal(predicted), clipped, total, seed)

    def points(self, y: Array, outputs: Outputs, job: Job) -> dict[str, float]:
        score_job, weight_job = job.split(len(y), 4000)
        signals = self._read(self._challenger.scores(y, score_job), outputs.predicted)
        weights = self._reweighter.weights(y, self._signal(outputs.predicted), weight_job)
        return {name: float(np.median(self._guesses(name, signals, weights))) for name in self._task.metrics}

    def estimate(self, y: Array, outputs: Outputs, job: Job, delta: float, drifted: bool | None) -> BatchEstimate:
        score_job, weight_job = job.split(len(y), 4000)
        signals = self._read(self._challenger.scores(y, score_job), outputs.predicted)
        match = self._reweighter.toward(y, self._signal(outputs.predicted), weight_job, drifted)
        metrics, parts, noises = {}, {}, {}
        for name, power in _POWERS.items():
            losses, guesses = self._misses**power, self._guesses(name, signals, match.weights)
            # Losses are skewed, so the margin is a factor. That of the root is the root of the mean's.
            variation = float(losses.std() / losses.mean()) if losses.any() else 0.0
            factor = math.exp(-scipy.special.ndtri(delta / 2) * variation * math.sqrt(match.variance) / power)
            centre, shift = float(np.median(guesses)), match.shift * self._top * self._unit
            lower, upper = max(float(guesses.min()) / factor - shift, 0.0), float(guesses.max()) * factor + shift
            if match.either_way:
                lower = min(lower, centre / factor * math.exp(-_FALL_PER_ANGLE * match.either_way))
                upper = max(upper, max(centre, self._source[name]) * factor * math.exp(_RISE_PER_ANGLE * match.upward))
            if not self._source[name]:  # nothing shows how it errs, so it may do no better than the labels' mean
                upper = max(upper, self._spread)
            metrics[name] = MetricEstimate(self._source[name], centre, lower, upper)
            noises[name] = centre * (factor - 1)
            parts[name] = dict(zip(("challenger", "calibration", "reweighting"), guesses.tolist(), strict=True))
        expected = signals @ self._fits[1] + 1e-12
        row_risk, risk = expected * (metrics["mae"].estimate / expected.mean()), self._task.risk
        asked = {name: metrics[name] for name in self._task.metrics}
        return BatchEstimate(asked, row_risk, parts[risk], noises[risk], match.radius, match.either_way > 0)

    def _guesses(self, name: str, signals: Array, weights: Array) -> Array:
        power = _POWERS[name]
        change = (signals**power).mean(axis=0) - (self._signals**power).mean(axis=0)
        matched = self._misses[self._reweighter.rows] ** power
        changes = np.array([change[1], change @ self._fits[power], weights @ matched - matched.mean()])
        means = np.maximum((self._source[name] / self._unit) ** power + changes, 0)
        return np.asarray(self._unit * means ** (1 / power))

    def _read(self, scores: Array, predicted: Array) -> Array:
        """Columns: 1, how far the challenger is from the model, and the error that it expects of the model."""
        gaps = np.abs(scores[:, 0] - (predicted - self._centre) / self._unit)
        return np.column_stack([np.ones(len(gaps)), gaps, np.maximum(scores[:, 1], 0)])

    def _signal(self, predicted: Array) -> Array:
        return np.asarray(np.clip((predicted - self._centre) / (4 * self._spread), -1e6, 1e6))
