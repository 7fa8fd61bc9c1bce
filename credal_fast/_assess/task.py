"""What a model is asked to do, read from its labels and outputs, and those as arrays of class codes or numbers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from credal_fast._arrays.convert import FLOAT64, Array, as_float_array, computed, is_tensor, require_unmasked, to_host
from credal_fast._arrays.device import is_on_device
from credal_fast._messages import Message, listing
from credal_fast._warnings import warn

CLASS_METRICS = ("error", "accuracy", "precision", "recall", "f1", "auc")
NUMBER_METRICS = ("mae", "rmse")
MISSING, OTHER = -1, -2
"""The codes of a row without a label, and of a label that is none of the classes."""

# Whole numbers are classes if there are this few, or if the model hits this share of them exactly.
FEW_CLASSES, _EXACT_HITS = 20, 0.25
# Logs round probabilities, often to two decimals.
_ROUNDING = 0.005


class Outputs(NamedTuple):
    """A model's answers on some rows."""

    predicted: Array
    """Positions in the classes, or numbers."""
    probabilities: Array | None = None
    """Of shape (rows, classes)."""

    def take(self, rows: Array | slice) -> Outputs:
        return Outputs(self.predicted[rows], None if self.probabilities is None else self.probabilities[rows])


class ModelTask(NamedTuple):
    classes: tuple[Hashable, ...] | None
    """None for regression. Of two, the last is the positive one."""
    metrics: tuple[str, ...]

    @property
    def risk(self) -> str:
        """The metric that `max_risk` limits."""
        if self.classes is not None:
            return "error"
        return "mae" if "mae" in self.metrics else "rmse"

    def truth(self, labels: Any, name: str, rows: int | None, *, partial: bool = False) -> Array:
        """Class codes or numbers. With `partial`, gaps are MISSING or NaN, and an unknown class is OTHER."""
        column = read_column(labels, name, rows, partial=partial)
        if self.classes is None:
            return column.numbers()
        position = {label: code for code, label in enumerate(self.classes)}
        unknown = [label for label in column.levels if label not in position]
        if unknown and not partial:
            template = "{name} holds {unknown}, which is not among the `classes`: {classes}"
            shown = {"unknown": listing(map(repr, unknown), 3), "classes": listing(map(repr, self.classes))}
            raise ValueError(Message("unknown_class", template, name=name, **shown))
        return np.array([*(position.get(label, OTHER) for label in column.levels), MISSING])[column.codes]

    def outputs(self, predictions: Any, probabilities: Any, side: str, rows: int) -> Outputs:
        """One of the two may be None. `side` names the sample in messages."""
        table = None
        if probabilities is not None:
            assert self.classes is not None
            table = _probabilities(probabilities, f"the {side}'s probabilities", rows, self.classes)
            if predictions is None:
                return Outputs(table.argmax(axis=1), table)
        return Outputs(self.truth(predictions, f"the {side}'s predictions", rows), table)


class Column(NamedTuple):
    """Row i holds levels[codes[i]], or nothing if its code is -1."""

    name: str
    codes: Array
    levels: list[Any]

    @property
    def fractional(self) -> bool:
        return any(isinstance(level, float) for level in self.levels)

    @property
    def values(self) -> Array:
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def numbers(self) -> Array:
        for level in self.levels:
            if isinstance(level, str) or not abs(level) < 1e150:  # its square must be finite
                raise ValueError(f"{self.name} must hold finite numbers for a regression, got {level!r}")
        return np.array([*self.levels, np.nan], dtype=FLOAT64)[self.codes]


def read_column(value: Any, name: str, rows: int | None, *, partial: bool = False) -> Column:
    """Text or numbers, one for each row. 1.0 is the same level as 1."""
    import pandas as pd

    value = to_host(value) if is_on_device(value) else computed(value)
    require_unmasked(value, name)
    array = np.asarray(value.numpy(force=True) if is_tensor(value) else value, object if type(value) is list else None)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)) or rows not in (None, len(array)):
        expected = "each row" if rows is None else f"each of {rows} rows"
        raise ValueError(f"{name} must hold one value for {expected}, got shape {array.shape}")
    codes, levels = pd.factorize(array.ravel())
    if not partial and (codes < 0).any():
        raise ValueError(f"{name} has no value in row {int(codes.argmin())}; fill it, or leave that row out")
    return Column(name, codes, [_plain(level, name) for level in levels.tolist()])


def _plain(level: Any, name: str) -> Any:
    level = level.item() if isinstance(level, np.generic) else level
    if not isinstance(level, (int, float, str)):
        raise TypeError(f"{name} must hold numbers or text, got {level!r}")
    return int(level) if isinstance(level, float) and level.is_integer() else level


def read_task(
    labels: Any, predictions: Mapping[str, Any], has_probabilities: bool, classes: Any = None, metrics: Any = None
) -> ModelTask:
    """`labels` are the source's. `predictions` maps each sample's name to them, the source first; it may be empty."""
    if not predictions and not has_probabilities:
        raise ValueError(Message("no_outputs", "give the model's `predictions`, its `probabilities`, or both"))
    known = read_column(labels, "labels", None, partial=True)
    answers = [read_column(value, f"the {side}'s predictions", None) for side, value in predictions.items()]
    asked = _metric_names(metrics)
    if asked and asked[0] in NUMBER_METRICS:
        if has_probabilities or classes is not None:
            template = "{name} is for a regression, which has `predictions` but no `probabilities` or `classes`"
            raise ValueError(Message("mixed_task", template, name=asked[0]))
        return ModelTask(None, asked)
    if not (asked or has_probabilities or classes is not None) and _is_regression(known, answers):
        return ModelTask(None, NUMBER_METRICS)
    if "auc" in asked and not has_probabilities:
        raise ValueError(Message("no_probabilities", "auc needs the model's `probabilities`"))
    found = _found_classes(known, answers) if classes is None else _given_classes(classes)
    return ModelTask(found, asked or tuple(name for name in CLASS_METRICS if has_probabilities or name != "auc"))


def _metric_names(metrics: Any) -> tuple[str, ...]:
    if metrics is None:
        return ()
    names = tuple(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    if not names or not (set(names) <= set(CLASS_METRICS) or set(names) <= set(NUMBER_METRICS)):
        template = "`metrics` must be some of {of_classes} for classes, or of {of_numbers} for numbers; got {got}"
        shown = {"of_classes": listing(CLASS_METRICS), "of_numbers": listing(NUMBER_METRICS)}
        raise ValueError(Message("unknown_metric", template, got=listing(map(repr, names)) or "none", **shown))
    return names


def _is_regression(labels: Column, answers: Sequence[Column]) -> bool:
    columns = [labels, *answers]
    if any(isinstance(level, str) for column in columns for level in column.levels):
        return False
    if len(labels.levels) <= 2 and not labels.fractional and answers[0].fractional:
        template = (
            "the labels are two classes, but the `predictions` are fractions; pass them as `probabilities`, "
            "or ask for `metrics='mae'` to score them as numbers"
        )
        raise ValueError(Message("scores_as_predictions", template))
    if any(column.fractional for column in columns):
        return True
    if len(labels.levels) <= FEW_CLASSES or len(labels.codes) != len(answers[0].codes):
        return False
    if np.mean(labels.numbers() == answers[0].numbers()) >= _EXACT_HITS:
        return False
    template = "The labels, {count} different whole numbers, are read as amounts. For classes, pass `metrics='error'`."
    warn(Message("guessed_task", template, count=len(labels.levels)))
    return True


def _found_classes(labels: Column, answers: Sequence[Column]) -> tuple[Hashable, ...]:
    found = set(labels.levels)
    for column in (labels, *answers):
        if column.fractional and len(column.levels) > FEW_CLASSES:
            template = "{name} holds {count} different fractions, which are no classes; a regression has `predictions`"
            raise ValueError(Message("not_classes", template, name=column.name, count=len(column.levels)))
    for column in answers:
        unseen = listing((repr(level) for level in column.levels if level not in found), 3)
        if column.levels and found.isdisjoint(column.levels):
            seen = listing(map(repr, labels.levels), 3)
            raise ValueError(f"{column.name} ({unseen}) have no value in common with the labels ({seen})")
        if unseen:
            warn(f"No source label is {unseen}, which {column.name} hold. Those predictions may all be wrong.")
        found.update(column.levels)
    if len(found) < 2:
        template = "the labels hold only {found}; give all the model's `classes`"
        raise ValueError(Message("one_class", template, found=listing(map(repr, found)) or "gaps"))
    return tuple(sorted(found, key=lambda level: (isinstance(level, str), level)))


def _given_classes(classes: Any) -> tuple[Hashable, ...]:
    column = read_column(list(classes) if isinstance(classes, (tuple, range)) else classes, "classes", None)
    if not 2 <= len(column.levels) == len(column.codes):
        raise ValueError(Message("bad_classes", "`classes` must name two or more classes, each once"))
    return tuple(column.levels)


def _probabilities(value: Any, name: str, rows: int, classes: Sequence[Hashable]) -> Array:
    table = to_host(as_float_array(computed(value), name))
    count = len(classes)
    single = table.shape in ((rows,), (rows, 1)) and count == 2
    if not single and table.shape != (rows, count):
        template = (
            "{name} must have {rows} rows and a column for each of the {count} `classes` ({shown}), got shape {shape}"
        )
        shown = listing(map(repr, classes), 5)
        raise ValueError(Message("shape", template, name=name, rows=rows, count=count, shown=shown, shape=table.shape))
    table = table.reshape(rows, -1)
    headings = list(getattr(value, "columns", ()))
    if not single and set(headings) == set(classes) and headings not in (list(classes), list(range(count))):
        table = table[:, [headings.index(label) for label in classes]]
    outside = ~((table.min(axis=1) >= -1e-6) & (table.max(axis=1) <= 1 + 1e-6))
    if outside.any():
        row = int(outside.argmax())
        worst = table[row, np.argmax(np.abs(table[row] - 0.5))]
        raise ValueError(f"{name} must lie between 0 and 1, got {worst} in row {row}; apply a softmax to logits")
    if single:
        last = np.clip(table[:, 0].astype(FLOAT64), 0, 1)
        return np.column_stack([1 - last, last])
    sums = table.sum(axis=1)
    row = int(np.abs(sums - 1).argmax())
    if abs(sums[row] - 1) > min(_ROUNDING * count + 1e-6, 0.2):
        raise ValueError(f"{name} must add up to 1 in each row, but row {row} adds up to {sums[row]:.4g}")
    return table
