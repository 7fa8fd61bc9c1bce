"""`report`."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.blas import BLAS
from credal_fast._backends.progress import Progress
from credal_fast._call import Call
from credal_fast._messages import Message
from credal_fast._report import history, periods
from credal_fast._report.given import Given, Names, as_names, model_task, read_frames, read_labels
from credal_fast._report.result import DriftReport
from credal_fast._report.run import run
from credal_fast._warnings import collected


def report(
    reference: Sample,
    current: Sample,
    *,
    time: Hashable | None = None,
    every: Literal["hour", "day", "week", "month", "quarter", "year"] | int | None = None,
    label: Hashable | None = None,
    prediction: Hashable | None = None,
    probability: Hashable | Sequence[Hashable] | None = None,
    by: Hashable | Sequence[Hashable] | None = None,
    drop: Hashable | Sequence[Hashable] = (),
    id: Hashable | None = None,
    labels: Any = None,
    classes: Sequence[Hashable] | None = None,
    positive: Hashable | None = None,
    metrics: Sequence[str] | None = None,
    costs: tuple[float, float] | None = None,
    max_risk: float | None = None,
    limits: Mapping[str, float] | None = None,
    dayfirst: bool | None = None,
    time_format: str | None = None,
    now: Any = None,
    state: str | os.PathLike[str] | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> DriftReport:
    """Is anything wrong with a model, its outputs, its log or its inputs? Since when, why, and what should be done?

    Columns are scaled to have an equal say, and a gap counts as information. The columns that are named below are not
    compared as inputs, except `by`. A bad cell in `current` is a finding, and one in `reference` an error.

    Parameters
    ----------
    reference, current : tables
        Rows on which the model was validated, and a log of later ones.
    time : column name, optional
        Dates or times, in `current`. If the reference has them too, its seasons are allowed for.
    every : "hour", "day", "week", "month", "quarter", "year" or int, optional
        The length of a period, or its number of rows. By default it suits the dates; without any, there is one period.
    label : column name, optional
        The true class or number. In `current` it may be absent, or empty wherever it is not yet known.
    prediction, probability : column names, optional
        The model's answer, and its probability of the positive class or a list of columns with one for each class.
        Both are watched. With `label`, either gives metrics.
    by : column name or list of them, optional
        Also judge each segment, such as each region, against the same segment of the reference.
    drop : column name or list of them
        Columns to leave out.
    id : column name, optional
        What tells the rows of `current` apart.
    labels : table, optional
        The columns `id` and `label`, with all the labels that have arrived for the rows of `current`.
    classes, positive, metrics, costs, max_risk, limits
        As in `assess`. A metric past its limit is a finding.
    dayfirst : bool, optional
        Whether 03/04/2024 is the third of April. It is needed only if no date in the column shows that.
    time_format : str, optional
        The format of `time`, as for `strptime`, if it cannot be told.
    now : time or "clock", optional
        Periods that ended before it without rows are findings. By default the log's last period is still open.
    state : path, optional
        An SQLite file that keeps the history. A run then judges only the periods that are new, have grown or have new
        labels. `current` may leave out the others.
    alpha : float
        The chance of any false finding in a year of daily runs, in 52 periods without dates, or in one comparison.
    seed : int
        Chooses every subsample.
    backend, threads, precision, progress
        See `credal_fast`. Kernel values are computed in float32, after scaling, unless you ask for "float64".

    Returns
    -------
    DriftReport

    Examples
    --------
    >>> import numpy as np, pandas as pd, credal_fast as cf
    >>> rows = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["age", "income"])
    >>> rows.loc[2500:, "income"] += 1
    >>> result = cf.report(rows[:1000], rows[1000:], every=500)
    >>> result.drift, result.onset, result.periods["columns"].tolist()
    (True, 1500, [[], [], [], ['income']])
    """
    alpha, seed, length = scalars.probability(alpha, "alpha"), scalars.seed(seed), periods.read_every(every)
    dayfirst = None if dayfirst is None else scalars.flag(dayfirst, "dayfirst")
    names = Names(time, label, prediction, as_names(probability), as_names(by), as_names(drop), id)
    if labels is not None and (id is None or label is None or not names.outputs):
        raise ValueError(Message("no_id", "`labels` needs `id` and `label`, and a `prediction` or a `probability`"))
    with collected() as notes, Call({"rows": np.zeros((1, 1))}, backend, threads, precision, progress) as call, BLAS:
        job = call.job._replace(dtype=FLOAT64 if precision == "float64" else FLOAT32)
        known, log = read_frames(reference, current, names)
        options = {"classes": classes, "positive": positive, "metrics": metrics, "costs": costs}
        task = model_task(known, names, **options, max_risk=max_risk, limits=limits or None)
        found = None if task is None else read_labels(log, names, labels, task)
        known_times, times = (
            (None, None) if time is None else periods.read_both_times(known, log, time, dayfirst, time_format)
        )
        moment = periods.read_now(now, times)
        times = times and periods.without_strays(times, moment)
        given = Given(known, log, names, task, found, known_times, times, moment)
        with history.opened(state) as past:
            return run(given, length, past, job, notes, alpha=alpha, seed=seed)
