"""A model's metrics, from true labels or from each row's chances of having each label.

Chances give the expected confusion matrix and the expected counts of ordered pairs, so one formula serves both. With
two classes, precision, recall, F1 and AUC are those of the last class. With more they are plain means over the classes
that occur, as scikit-learn's `average="macro"`. A metric that is undefined, such as the precision of a model that
never predicts the class, is NaN.
"""

from __future__ import annotations

import math

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._assess.task import MISSING, ModelTask, Outputs

# A class occurs if this many rows are expected to have it.
_OCCURS = 0.5


def realised(task: ModelTask, truth: Array, outputs: Outputs) -> dict[str, float]:
    """The task's metrics on the rows that have a label. `truth` comes from `ModelTask.truth`."""
    known = ~np.isnan(truth) if task.classes is None else truth != MISSING
    if not known.any():
        return dict.fromkeys(task.metrics, math.nan)
    if not known.all():
        truth, outputs = truth[known], outputs.take(known)
    if task.classes is not None:
        return Scorer(task, outputs).of_labels(truth)
    misses = np.abs(truth - outputs.predicted)
    values = {"mae": float(misses.mean()), "rmse": math.sqrt(np.square(misses).mean())}
    return {name: values[name] for name in task.metrics}


class Scorer:
    """A classifier's outputs, sorted once and then scored against any number of guesses at the labels."""

    def __init__(self, task: ModelTask, outputs: Outputs) -> None:
        assert task.classes is not None
        self._names, self._count, self._predicted = task.metrics, len(task.classes), outputs.predicted
        self._scored = np.arange(1 if self._count == 2 else 0, self._count)
        self._ranks = {}
        if "auc" in task.metrics and outputs.probabilities is not None:
            table = outputs.probabilities
            self._ranks = {c: np.unique(table[:, c], return_inverse=True)[1].astype(np.int32) for c in self._scored}

    def of_labels(self, truth: Array, weights: Array | None = None) -> dict[str, float]:
        """`weights` count rows, so their sum decides whether a rare class occurs."""
        weights = np.ones(len(truth)) if weights is None else weights
        actual = np.bincount(truth[truth >= 0], weights[truth >= 0], self._count)
        areas = [_area(ranks, weights * (truth == c), weights) for c, ranks in self._ranks.items()]
        return self._metrics(weights, weights * (truth == self._predicted), actual, areas)

    def of_chances(self, chances: Array) -> dict[str, float]:
        ones = np.ones(len(chances))
        areas = [_area(ranks, chances[:, c], ones) for c, ranks in self._ranks.items()]
        return self._metrics(ones, chances[np.arange(len(ones)), self._predicted], chances.sum(axis=0), areas)

    def _metrics(self, weights: Array, right: Array, actual: Array, areas: list[float]) -> dict[str, float]:
        called, hits = (np.bincount(self._predicted, part, self._count)[self._scored] for part in (weights, right))
        actual = actual[self._scored]
        occurs = (called >= _OCCURS) | (actual >= _OCCURS)

        def mean_ratio(totals: Array) -> float:
            if not occurs.any() or not totals[occurs].any():
                return math.nan
            return float(np.mean(hits[occurs] / np.maximum(totals[occurs], 1e-300)))

        error = float((weights - right).sum() / weights.sum())
        defined = [area for area in areas if not math.isnan(area)]
        values = {
            "error": error,
            "accuracy": 1 - error,
            "precision": mean_ratio(called),
            "recall": mean_ratio(actual),
            "f1": mean_ratio((called + actual) / 2),
            "auc": float(np.mean(defined)) if defined else math.nan,
        }
        return {name: values[name] for name in self._names}


def _area(ranks: Array, positive: Array, weights: Array) -> float:
    """The share of (positive, negative) pairs that the scores put in order. A tie counts half."""
    positives, negatives = np.bincount(ranks, positive), np.bincount(ranks, weights - positive)
    if min(positives.sum(), negatives.sum()) < _OCCURS:
        return math.nan
    return float(positives @ (negatives.cumsum() - negatives / 2) / positives.sum() / negatives.sum())
