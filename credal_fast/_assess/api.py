"""`assess`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.inputs import Pair, Sample
from credal_fast._assess.assessment import Assessment
from credal_fast._assess.source import FittedSource
from credal_fast._assess.task import read_task
from credal_fast._backends.progress import Progress
from credal_fast._call import Call
from credal_fast._kernels.families import Gaussian
from credal_fast._kernels.holdout import wants_scaling
from credal_fast._tables.alignment import require_same_order, without_answers


def assess(
    source: Sample,
    target: Sample,
    *,
    labels: ArrayLike,
    predictions: Pair | None = None,
    probabilities: Pair | None = None,
    classes: Sequence[Hashable] | None = None,
    positive: Hashable | None = None,
    metrics: Sequence[str] | None = None,
    costs: tuple[float, float] | None = None,
    max_risk: float | None = None,
    limits: Mapping[str, float] | None = None,
    delta: float = 0.05,
    standardize: bool | None = None,
    missing: str = "indicator",
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> Assessment:
    """Estimate a model's quality on target rows that have no labels, from source rows that do.

    The result is an estimate with a range, and no guarantee; pass it to `Audit` for one. docs/theory/evidence.md says
    how far off it has been.

    Parameters
    ----------
    source, target : samples
        Features or embeddings. The model must not have been trained on the source rows.
    labels : array
        The true class or number of each source row.
    predictions : pair of arrays, optional
        The model's classes or numbers, on the source and on the target. By default, the most probable class.
    probabilities : pair of arrays, optional
        On the source and on the target: (rows, classes), or (rows,) for the positive one of two classes. Columns
        that are named after their classes, as p_dog is, may come in any order. They need not be calibrated.
    classes : sequence, optional
        In the order of the probabilities' columns; by default the sorted labels.
    positive : optional
        Of two classes, the one that precision and recall are about. By default the last of the `classes` if you give
        them, and otherwise 1, True or "yes". Other classes need it wherever the choice is in doubt.
    metrics : sequence of str, optional
        Of "error", "accuracy", "precision", "recall", "f1", "auc", "average_precision" and "cost", or of "mae" and
        "rmse". By default, all that apply but the average precision. They also settle whether whole numbers are
        classes or amounts.
    costs : (float, float), optional
        Of a false alarm and of a miss. The metric "cost" is their mean over all rows.
    max_risk : float, optional
        The highest acceptable error rate, or for a regression the highest MAE, for `.decision`.
    limits : dict, optional
        The worst allowed value of any metrics, such as {"recall": 0.3}, for `.decision`.
    delta : float
        Sets the part of each range that allows for sampling. A smaller one widens it.
    standardize : bool, optional
        Whether to divide each column by its spread in the source. By default, named columns are, and arrays are not.
    missing : "indicator" or "error"
        By default a missing number is filled in, and whether it was missing is one more feature.
    seed : int
        Chooses every subsample.
    backend, threads, precision, progress
        See `credal_fast`.

    Returns
    -------
    Assessment

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> rng = np.random.default_rng(0)
    >>> source, target = rng.normal(0, 1, (500, 2)), rng.normal(0, 0.5, (500, 2))  # the target has more close calls
    >>> chances = [1 / (1 + np.exp(-4 * rows[:, 0])) for rows in (source, target)]
    >>> result = cf.assess(source, target, labels=rng.random(500) < chances[0], probabilities=chances, max_risk=0.5)
    >>> error = result.metrics["error"]
    >>> round(error.source, 1), round(error.estimate, 1), result.decision
    (0.1, 0.2, 'within_tolerance')
    """
    delta, seed = scalars.probability(delta, "delta"), scalars.seed(seed)
    samples = without_answers({"source": source, "target": target}, labels)
    require_same_order(labels, "labels", samples["source"], "source")
    answers = _by_sample(predictions, "predictions", samples)
    chances = _by_sample(probabilities, "probabilities", samples)
    asked = {"classes": classes, "metrics": metrics, "positive": positive, "costs": costs, "limits": limits}
    task = read_task(labels, answers, chances.get("source"), max_risk=max_risk, **asked)
    with Call(
        samples, backend, threads, precision, progress, missing=missing, keep=Gaussian()._asks(standardize)
    ) as call:
        x, y = call.samples
        truth = task.truth(labels, "labels", len(x))
        known, new = (
            task.outputs(answers.get(side), chances.get(side), side, len(rows))
            for side, rows in zip(samples, call.samples, strict=True)
        )
        fit_job, batch_job = call.job.split(min(len(x), 20_000), len(y))
        scaling = wants_scaling(standardize, Gaussian(), call)
        fitted = FittedSource(task, x, call.columns, truth, known, fit_job, standardize=scaling, seed=seed)
        return fitted.assess(y, new, batch_job, delta=delta)


def _by_sample(value: Any, name: str, samples: dict[str, Any]) -> dict[str, Any]:
    if value is None:
        return {}
    stacked = getattr(value, "ndim", 0) >= 2 and not hasattr(value, "columns")
    if not (isinstance(value, (tuple, list)) or stacked) or len(value) != 2 or any(part is None for part in value):
        raise TypeError(f"{name} must be a pair: the model's {name} on the source, and those on the target")
    for side, values in zip(samples, value, strict=True):
        require_same_order(values, f"the {side}'s {name}", samples[side], side)
    return dict(zip(samples, value, strict=True))
