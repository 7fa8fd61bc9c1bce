"""`Audit`, and `Comparison`, its kind for two models."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credal_fast._arrays.convert import as_float_array, to_host
from credal_fast._assess.assessment import Assessment
from credal_fast._assess.audit import storage
from credal_fast._assess.audit.labelling import Labelling, as_positions
from credal_fast._assess.audit.model import class_codes
from credal_fast._assess.audit.planning import Subject, make_plan
from credal_fast._assess.audit.progress import AuditProgress
from credal_fast._assess.classes import FEW_CLASSES, Column, read_column
from credal_fast._messages import Message, counted, listing


class Audit(Labelling):
    """Says which rows to label, and turns their losses into an interval for the mean loss of the whole batch.

    The interval and the decision hold with probability 1 - `delta`, however wrong an estimate was, however often you
    look, and in whatever order the labels come back. A good estimate only makes them need fewer labels.

    Parameters
    ----------
    batch : Assessment or int
        The result of `assess` on the batch, or just its number of rows.
    max_risk : float, optional
        The highest acceptable mean loss, for `decision`.
    limits : dict, optional
        In place of `max_risk`, the worst allowed value of one metric, as in {"f1": 0.6}: "precision", "recall", "f1"
        or "cost" of two classes, or "accuracy", "error" or "mae". The interval is then for that metric, and `record`
        still takes 1 where the model was wrong. The positive class and the costs are the assessment's.
    budget : int, optional
        How many rows you will label. That gives the narrowest interval once they are all in. Without it, stop whenever
        you like, such as when `decision` is no longer "undetermined".
    delta : float
        The chance that the interval misses.
    loss_range : (float, float)
        The least and the greatest possible loss. The default suits errors, with 1 for a wrong prediction.
    cap : float, optional
        In place of `loss_range`, for a loss with no upper end. A larger loss counts as this much, and the interval and
        the decision are about the mean of the capped losses.
    seed : int, optional
        Chooses the rows. By default a fresh one.

    Examples
    --------
    >>> import numpy as np, credal_fast as cf
    >>> errors = np.random.default_rng(0).random(5000) < 0.05  # unknown until a row is labelled
    >>> audit = cf.Audit(5000, max_risk=0.2, seed=0)
    >>> while audit.decision == "undetermined":
    ...     rows = audit.next(10)
    ...     audit.record(rows, errors[rows])
    >>> audit.decision, audit.labelled <= 100
    ('within_tolerance', True)
    """

    __module__ = "credal_fast"

    def __init__(
        self,
        batch: Assessment | int,
        *,
        max_risk: float | None = None,
        limits: Mapping[str, float] | None = None,
        budget: int | None = None,
        delta: float = 0.05,
        loss_range: tuple[float, float] = (0, 1),
        cap: float | None = None,
        seed: int | None = None,
    ) -> None:
        plan = make_plan(Subject.of(batch), max_risk, limits, budget, delta, loss_range, cap, seed)
        self._adopt(AuditProgress(plan), {})

    @staticmethod
    def from_outputs(
        *,
        predictions: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        classes: Sequence[Hashable] | None = None,
        positive: Hashable | None = None,
        costs: tuple[float, float] | None = None,
        metrics: Sequence[str] | None = None,
        **settings: Any,
    ) -> Audit:
        """An audit from the model's answers on the batch alone, where there is no labelled source to assess it from.

        Parameters
        ----------
        predictions, probabilities : array, optional
            One or both, for each row of the batch.
        classes, positive, costs, metrics
            As for `assess`. Probabilities need the `classes`.
        **settings
            Those of `Audit`.

        Examples
        --------
        >>> import numpy as np, credal_fast as cf
        >>> truth = np.arange(1000) % 10 == 0
        >>> audit = cf.Audit.from_outputs(predictions=truth, limits={"precision": 0.8}, seed=0)
        >>> rows = audit.next(30)
        >>> audit.record(rows, audit.losses(rows, truth[rows]))
        >>> audit.decision
        'within_tolerance'
        """
        asked = {"classes": classes, "positive": positive, "costs": costs, "metrics": metrics}
        return Audit(Subject.of_outputs(predictions, probabilities, settings.get("limits"), **asked), **settings)  # type: ignore[arg-type]

    @staticmethod
    def compare(
        before: ArrayLike, after: ArrayLike, *, budget: int | None = None, delta: float = 0.05, seed: int | None = None
    ) -> Comparison:
        """An audit of which of two classifiers errs less on one batch. It draws only rows on which they disagree.

        Parameters
        ----------
        before, after : array
            The class that each model predicts for each row.
        budget, delta, seed
            As for `Audit`.

        Examples
        --------
        >>> import numpy as np, credal_fast as cf
        >>> truth = np.arange(1000) % 3
        >>> audit = cf.Audit.compare(np.zeros(1000, int), truth, seed=0)
        >>> rows = audit.next(20)
        >>> audit.record(rows, truth[rows])
        >>> audit.better
        'after'
        """
        return Comparison(before, after, budget=budget, delta=delta, seed=seed)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Audit:
        """Open what `save` or `credal-fast audit` wrote. Nothing in the file is run as code.

        Parameters
        ----------
        path : str or path
            The file.
        """
        progress, notes = storage.read(path)
        audit = object.__new__(Comparison if "comparison" in notes else Audit)
        audit._adopt(progress, notes)
        return audit

    def record(self, positions: ArrayLike, losses: ArrayLike) -> None:
        """Give the loss of rows that `next` returned, in any order. After an error, none of them is recorded.

        Parameters
        ----------
        positions : array of int
            Rows that `next` returned.
        losses : array
            The loss of each. For a classifier's error rate, 1 if it was wrong and 0 if not.
        """
        rows, plan = as_positions(positions, losses=losses), self._progress.plan
        low, high = plan.loss_range
        values = to_host(as_float_array(losses, "losses")).astype(float).ravel()
        values = np.minimum(values, high) if plan.is_capped else values
        if len(values) != len(rows):
            raise ValueError(f"there are {counted(len(rows), 'position')}, but {len(values):,} losses")
        for row, loss in zip(rows, values.tolist(), strict=True):
            if np.isnan(loss):
                raise ValueError(f"row {row} has no loss. Record it later, or give it up if nobody can label it")
            if plan.claim is not None and loss not in (0, 1):
                raise ValueError(
                    f"the loss of row {row} is {loss:g}; give 1 where the model was wrong, and 0 where not"
                )
            if not low <= loss <= high:
                template = "the loss of row {row} is {loss:g}, outside the `loss_range` of {low:g} to {high:g}"
                template += ". For a loss with no upper end, start an audit with a `cap`" * (loss > high != 1)
                raise ValueError(Message("out_of_range", template, row=row, loss=loss, low=low, high=high))
        self._add(rows, values.tolist())

    def losses(self, positions: ArrayLike, labels: ArrayLike) -> NDArray[np.float64]:
        """What `record` takes, from true classes or numbers. The audit must know its `predictions`.

        Parameters
        ----------
        positions : array of int
            Rows of the batch.
        labels : array
            The true class or number of each. One that matches no class is refused.
        """
        if (plan := self._progress.plan).model is None:
            raise ValueError("this audit does not know the model's predictions, so work out the losses yourself")
        losses = plan.model.losses(as_positions(positions, labels=labels), labels)
        return np.minimum(losses, plan.loss_range[1]) if plan.is_capped else losses

    @property
    def predictions(self) -> NDArray[Any] | None:
        """The class or number that the model predicts for each row. None if only the number of rows was given."""
        if (model := self._progress.plan.model) is None:
            return None
        return model.predicted.copy() if model.classes is None else np.array(model.classes, object)[model.predicted]


class Comparison(Audit):
    """What `Audit.compare` returns. It works as an `Audit` does, but `record` takes the true classes.

    `lower` and `upper` bound the error rate of `after` less that of `before`, over the whole batch. `decision` is
    "within_tolerance" if `after` is no worse, and "exceeds_tolerance" if it is worse.

    On the D rows of N where the two disagree, a row's loss is D / N if only `after` is wrong, -D / N if only `before`
    is, and 0 if both are. Their mean is the change in the error rate.

    Parameters
    ----------
    before, after, budget, delta, seed
        As in `Audit.compare`.
    """

    __module__ = "credal_fast"
    _subject = "change in the error rate"
    _WHICH_ROWS = " on which the models disagree"

    def __init__(
        self,
        before: ArrayLike,
        after: ArrayLike,
        *,
        budget: int | None = None,
        delta: float = 0.05,
        seed: int | None = None,
    ) -> None:
        first = read_column(before, "before", None)
        second = read_column(after, "after", len(first.codes))
        for column in (first, second):
            if not column.levels or (column.fractional and len(column.levels) > FEW_CLASSES):
                raise ValueError(f"{column.name} must hold a predicted class for each row, not scores or amounts")
        known = class_codes(second.levels, first.levels)
        if (known < 0).all() and isinstance(first.levels[0], str) != isinstance(second.levels[0], str):
            raise ValueError("one of before and after holds text and the other numbers; name the classes alike")
        classes = [*first.levels, *(name for name, code in zip(second.levels, known, strict=True) if code < 0)]
        second = Column("after", class_codes(second.levels, classes)[second.codes], classes)
        rows = np.flatnonzero(first.codes != second.codes)
        step = max(len(rows), 1) / len(first.codes)
        super().__init__(max(len(rows), 1), max_risk=0, budget=budget, delta=delta, loss_range=(-step, step), seed=seed)
        plan = self._progress.plan._replace(expects_two_values=len(classes) == 2)
        self._progress.plan = plan if len(rows) else plan._replace(budget=0)
        said = {"before": first.values[rows].tolist(), "after": second.values[rows].tolist()}
        self.notes["comparison"] = {"rows": rows.tolist(), "classes": classes, **said}

    def record(self, positions: ArrayLike, labels: ArrayLike, *, other_classes: Sequence[Any] = ()) -> None:  # type: ignore[override, unused-ignore]
        """Give the true class of rows that `next` returned, in any order. After an error, none of them is recorded.

        Parameters
        ----------
        positions : array of int
            Rows that `next` returned.
        labels : array
            The true class of each.
        other_classes : sequence
            Classes that neither model ever predicts. Any other such label is refused, since it may be a slip.
        """
        rows = as_positions(positions, labels=labels)
        notes, step = self.notes["comparison"], self._progress.plan.loss_range[1]
        column = read_column([labels] if np.ndim(labels) == 0 else labels, "labels", len(rows))
        classes, places = notes["classes"], self._open_rows(rows)
        codes = class_codes(column.levels, classes)
        is_stray = (codes < 0) & (class_codes(column.levels, other_classes) < 0)
        if strays := listing((repr(column.levels[level]) for level in np.flatnonzero(is_stray)), 3):
            known = listing(map(repr, classes), 5)
            raise ValueError(f"labels must be true classes ({known}), or be among the other_classes; got {strays}")
        before, after = (class_codes([notes[model][p] for p in places], classes) for model in ("before", "after"))
        truth = codes[column.codes]
        self._add(rows, (step * (before == truth) - step * (after == truth)).tolist())

    @property
    def better(self) -> Literal["before", "after", "neither"] | None:
        """Which model errs less, or None while that is open. "after" allows for a tie that is not yet certain."""
        if self.decision == "undetermined":
            return None
        return "before" if self.lower > 0 else "after" if self.lower < 0 else "neither"

    def to_dict(self) -> dict[str, Any]:
        """As for an `Audit`, with `better`. "rows" counts those on which the models disagree."""
        return {**super().to_dict(), "rows": len(self.notes["comparison"]["rows"]), "better": self.better}

    def _positions(self, rows: Sequence[int]) -> NDArray[np.int64]:
        return np.array([self.notes["comparison"]["rows"][row] for row in rows], np.int64)

    def _interval(self) -> tuple[float, float]:
        return super()._interval() if self.notes["comparison"]["rows"] else (0.0, 0.0)

    def _verdict(self) -> str:
        return {
            None: "Undetermined: either model may be the better one.",
            "before": "The model from before makes fewer errors.",
            "after": "The new model makes no more errors than the one before.",
            "neither": "Both models make as many errors.",
        }[self.better]
