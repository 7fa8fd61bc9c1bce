"""A model's probabilities as a table with a column for each class, and which class each given column stands for."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import scipy

from credal_fast._arrays.convert import FLOAT64, Array, as_float_array, computed, to_host
from credal_fast._assess.classes import as_numbers, is_word
from credal_fast._messages import Message, listing
from credal_fast._tables.levels import match_levels

# Logs round probabilities, often to two decimals.
_ROUNDING = 0.005
# By this many standard errors the labels must speak against one column, or against the order of several.
_BACKWARD_Z_SCORE, _DISORDER_Z_SCORE = 2.5, 3.0
_CHECKED_VALUES, _LEAST_CHECKED_ROWS = 1_000_000, 2000


class GivenTable(NamedTuple):
    """Probabilities as the user gave them, with NaN where a cell is no number."""

    name: str
    values: Array
    headings: tuple[Hashable, ...] = ()

    @property
    def has_names(self) -> bool:
        return self.headings not in ((), tuple(range(len(self.headings))))


class Layout(NamedTuple):
    """The source's probability columns: the position of each one's class, and their headings if they have any."""

    codes: tuple[int, ...] = ()
    headings: tuple[Hashable, ...] = ()


def read_table(value: Any, name: str) -> GivenTable:
    """One column, several, or one whose cells are vectors."""
    value = computed(value)
    headings = getattr(value, "column_names", getattr(value, "columns", None))
    headings = tuple(headings) if headings is not None else (getattr(value, "name", None),)
    try:
        values = to_host(as_float_array(value, name))
    except (TypeError, ValueError):
        if not hasattr(value, "__array__") or (cells := np.asarray(value)).dtype != object:
            raise
        lengths = [len(cell) if np.ndim(cell) == 1 else 0 for cell in cells.flat] if cells.size == len(cells) else []
        if any(lengths):
            width = int(np.bincount(lengths)[1:].argmax()) + 1
            gap = np.full(width, np.nan)
            cells = np.array([c if n == width else gap for c, n in zip(cells.flat, lengths, strict=True)])
        values = as_numbers(cells.ravel()).reshape(cells.shape)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have a row for each row and a column for each class, got shape {values.shape}")
    values = values[:, None] if values.ndim == 1 else values
    return GivenTable(
        name, values, headings if len(headings) == values.shape[1] and headings not in ((None,), ("",)) else ()
    )


def require_shape(table: GivenTable, rows: int, classes: Sequence[Hashable]) -> None:
    if table.values.shape not in ((rows, len(classes)), (rows, 1 if len(classes) == 2 else -1)):
        template = (
            "{name} must have {rows} rows and a column for each of the {count} `classes` ({shown}), got shape {shape}"
        )
        fields = {"count": len(classes), "shown": listing(map(repr, classes), 5), "shape": table.values.shape}
        raise ValueError(Message("shape", template, name=table.name, rows=rows, **fields))


def named_codes(table: GivenTable, classes: Sequence[Hashable]) -> Array:
    """The class that each heading names, as p_dog and P(cat) do; negative where it names none."""
    unnamed = np.full(table.values.shape[1], -1)
    if not table.has_names:
        return unnamed
    if len(table.headings) == 1:  # a number in one name, as in score_0, is seldom a class
        words = {code: _words(name) for code, name in enumerate(classes) if is_word(name)}
        found = [code for code, word in words.items() if f"_{word}_" in f"_{_words(table.headings[0])}_"]
        found = [code for code in found if not any(words[code] in words[other] for other in found if other != code)]
        return np.array(found) if len(found) == 1 else unnamed
    spellings: list[Sequence[Hashable]] = [classes]
    if set(classes) == {0, 1}:
        spellings += [[kind(name == 1) for name in classes] for kind in (int, bool)]
    tries = [match_levels(table.headings, classes)]
    tries += [match_levels(_differing_parts(table.headings), _differing_parts(names)) for names in spellings]
    return max(tries, key=lambda codes: len(set(codes[codes >= 0].tolist())))


def _words(name: Hashable) -> str:
    return re.sub(r"[\s_:()\[\]]+|(?<=[^\W_])[-.](?=[^\W\d])", "_", str(name).casefold())


def _differing_parts(names: Sequence[Hashable]) -> list[str]:
    """The names without the beginning and the end that they share."""
    words = [_words(name) for name in names]
    start = _shared_start(words)
    words = [word.removeprefix(start) for word in words]
    end = _shared_start([word[::-1] for word in words])[::-1]
    return [word.removesuffix(end) for word in words]


def _shared_start(words: Sequence[str]) -> str:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*words, strict=False))
    return "".join(letters[0] for letters in alike)


def is_complete(codes: Array) -> bool:
    return bool((codes >= 0).all()) and len(set(codes.tolist())) == len(codes)


def column_codes(table: GivenTable, classes: Sequence[Hashable], source: Layout) -> Array:
    """The class of each column: by the source's headings, else by the classes' names, else as in the source."""
    width = table.values.shape[1]
    if len(set(table.headings)) == len(source.headings) == width and set(table.headings) == set(source.headings):
        code_of = dict(zip(source.headings, source.codes, strict=True))
        return np.array([code_of[heading] for heading in table.headings])
    if is_complete(named := named_codes(table, classes)):
        return named
    if width > 1 and table.has_names and source.headings not in ((), tuple(range(len(source.headings)))):
        shown = (listing(map(repr, headings), 5) for headings in (table.headings, source.headings))
        raise ValueError("{} have the columns {}, but the source's have {}; name them alike".format(table.name, *shown))
    if len(source.codes) == width:
        return np.array(source.codes)
    return np.arange(len(classes))[-width:]


def as_probabilities(table: GivenTable, codes: Array, *, partial: bool) -> tuple[Array, Array]:
    """The table in the order of the classes, and which rows are sound. With `partial`, the others get even chances."""
    values, sums = table.values, table.values.sum(axis=1)
    in_range = (values.min(axis=1) >= -1e-6) & (values.max(axis=1) <= 1 + 1e-6)
    sound = in_range & ((len(codes) == 1) | (np.abs(sums - 1) <= min(_ROUNDING * len(codes) + 1e-6, 0.2)))
    if not sound.all() and not partial:
        row = int(sound.argmin() if in_range.all() else in_range.argmin())
        worst = values[row, np.argmax(np.abs(values[row] - 0.5))]
        if math.isnan(worst):
            raise ValueError(f"{table.name} have a missing value, or one that is no number, in row {row}")
        if not in_range[row]:
            advice = "apply a softmax to logits"
            raise ValueError(f"{table.name} must lie between 0 and 1, got {worst} in row {row}; {advice}")
        raise ValueError(f"{table.name} must add up to 1 in each row, but row {row} adds up to {sums[row]:.4g}")
    if len(codes) == 1:
        given = np.clip(values[:, 0].astype(FLOAT64), 0, 1)
        values, codes = np.column_stack([1 - given, given]), np.array([1 - codes[0], codes[0]])
    if (np.diff(codes) < 0).any():
        values = values[:, np.argsort(codes)]
    return values if sound.all() else np.where(sound[:, None], values, 1 / len(codes)), sound


def require_forward(scores: Array, is_class: Array, name: Hashable) -> None:
    """Refuse a probability of the class `name` that ranks its rows plainly worse than chance, by Wilcoxon's test."""
    _, places, ties = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - ties / 2)[places]
    if len(ties) < 2 or is_class.all() or not is_class.any():
        return
    if np.corrcoef(ranks, is_class)[0, 1] * math.sqrt(len(ranks) - 1) < -_BACKWARD_Z_SCORE:
        template = (
            "read as the chance of {name!r}, the probability ranks the source's labels worse than chance. If it is "
            "that of the other class, name that class in `positive`, or last in `classes`"
        )
        raise ValueError(Message("backward_probability", template, name=name))


def require_order(values: Array, truth: Array, classes: Sequence[Hashable]) -> None:
    """Refuse unnamed columns if the labels are plainly likelier with the columns in another order.

    Half of each class's rows find the best order, and the others test it. Each column is centred, so a model that
    merely favours some classes gains nothing by another order.
    """
    rows = np.argsort(truth, kind="stable")
    rows = rows[:: max(len(rows) // max(_CHECKED_VALUES // len(classes), _LEAST_CHECKED_ROWS), 1)]
    logs, truth = np.log(np.maximum(values[rows], 1e-6)), truth[rows]
    logs -= logs.mean(axis=0)
    fit = 1e-9 * np.eye(len(classes))
    np.add.at(fit, truth[::2], logs[::2])
    order, tested = scipy.optimize.linear_sum_assignment(fit, maximize=True)[1], np.arange(1, len(truth), 2)
    gains = logs[tested, order[truth[tested]]] - logs[tested, truth[tested]]
    gained = np.bincount(truth[tested], gains, len(classes))
    if gains.sum() > _DISORDER_Z_SCORE * np.linalg.norm(gains):
        template = (
            "the source's labels show that the probabilities of {moved} are not in the order {order}; "
            "give the model's order as `classes`, or name the columns after their classes"
        )
        moved = listing((repr(classes[code]) for code in np.flatnonzero(gained > 0).tolist()), 5)
        raise ValueError(Message("class_order", template, moved=moved, order=listing(map(repr, classes), 5)))
