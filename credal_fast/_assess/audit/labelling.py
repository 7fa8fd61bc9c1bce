"""What every audit does once it is planned: draw rows, keep their losses, show the result, and save itself."""

from __future__ import annotations

import json
import math
import os
import threading
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credal_fast._arrays import scalars
from credal_fast._assess.audit import storage
from credal_fast._assess.audit.progress import AuditProgress
from credal_fast._assess.limits import decide_limit, verdict
from credal_fast._atomic import atomic_write, locked
from credal_fast._messages import counted, labelled, listing, quoted
from credal_fast._results import plain
from credal_fast._tables.alignment import require_same_order, row_labels_of
from credal_fast.bounds._decision import Decision

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RESULTS = ("lower", "upper", "estimate", "decision", "labelled", "labels_needed")
_PLOTTED_POINTS = 200
# An audit that has outlasted its forecast is expected to take this many times its labels so far.
_OVERRUN = 1.3


class Labelling:
    _WHICH_ROWS = ""

    notes: dict[str, Any]
    """Values that JSON can hold, which are saved with the audit. The command keeps its batch's file name here."""

    def next(self, k: int = 1) -> NDArray[np.int64]:
        """The positions of `k` more rows to label, from 0. Fewer, or none, once the budget or the batch runs out.

        Parameters
        ----------
        k : int
            How many.
        """
        k, progress = scalars.integer(k, "k", 0), self._progress
        with self._lock:
            most = min(progress.plan.drawable, math.inf if progress.plan.budget is None else progress.plan.budget)
            new = progress.plan.draw(progress.drawn, int(min(k, most - len(progress.drawn))))
            progress.drawn += new
        return self._positions(new)

    def give_up(self, positions: ArrayLike) -> None:
        """Mark drawn rows that nobody can label. Each end of the interval counts them at its worst.

        Parameters
        ----------
        positions : array of int
            Rows that `next` returned.
        """
        rows = as_positions(positions)
        self._add(rows, [None] * len(rows))

    @property
    def lower(self) -> float:
        """The lower end of the interval for the batch's mean loss, or for the metric that has the limit."""
        return self._interval()[0]

    @property
    def upper(self) -> float:
        """The upper end."""
        return self._interval()[1]

    @property
    def estimate(self) -> float | None:
        """The best guess, from the assessment and the labels so far; None with neither. It is no guarantee."""
        with self._lock:
            return self.lower if self.lower == self.upper else self._progress.estimate()

    @property
    def decision(self) -> Decision | None:
        """One of "within_tolerance", "exceeds_tolerance" and "undetermined"; None without `max_risk` or `limits`."""
        if (claim := self._progress.plan.claim) and claim.is_void:
            return "exceeds_tolerance"
        return None if self._limit is None else decide_limit(self._subject, *self._interval(), self._limit)

    @property
    def labels_needed(self) -> int | None:
        """About how many labels a decision takes in all, if the estimate is to be believed.

        None without a limit or an estimate, and for losses other than a classifier's errors.
        """
        with self._lock:
            if self.decision != "undetermined":
                return None if self.decision is None else self.labelled
            if self.estimate is None or (forecast := self._progress.forecast()) is None:
                return None
            rounded = float(f"{max(forecast, _OVERRUN * self.labelled + 1):.2g}")
            return min(math.ceil(rounded), self._progress.plan.drawable)

    @property
    def labelled(self) -> int:
        """How many losses were recorded."""
        with self._lock:
            return sum(loss is not None for loss in self._progress.answers.values())

    @property
    def pending(self) -> NDArray[np.int64]:
        """The positions that were drawn but not yet recorded. Without a budget, later labels wait for these."""
        with self._lock:
            return self._positions([row for row in self._progress.drawn if row not in self._progress.answers])

    @property
    def recorded(self) -> dict[int, float | None]:
        """The loss of each row that has one, by position, and None for a row that was given up."""
        with self._lock:
            answers = self._progress.answers
            return dict(zip(self._positions(list(answers)).tolist(), answers.values(), strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the audit in one step, under a lock.

        If the file holds another copy of this audit, the labels of both are kept, in the file and in this object.
        A file that holds anything else, such as another audit that has drawn rows, is refused.

        Parameters
        ----------
        path : str or path
            The file.
        """
        with self._lock, locked(path):
            if stored := storage.read_copy(path, self._progress.plan.identity):
                other, notes = stored
                self._progress.merge(other, os.fspath(path))
                self.notes = notes | self.notes
            with atomic_write(path, private=True, merged=True) as stream:
                stream.write(json.dumps(self.__getstate__(), default=str).encode())

    def to_dict(self) -> dict[str, Any]:
        """The settings and the result so far, as plain values that `json.dumps` takes."""
        plan = self._progress.plan
        return {
            "format": 1,
            "status": "audited",
            "metric": plan.claim.metric if plan.claim else "risk",
            "limits": {plan.claim.metric: plan.claim.limit} if plan.claim else {},
            "classes": plain(plan.model and plan.model.classes),
            "positive": plain(self._positive),
            "costs": list(plan.claim.costs) if self._subject == "cost" and plan.claim else None,
            "cap": plan.loss_range[1] if plan.is_capped else None,
            **{name: getattr(self, name) for name in _RESULTS},
            "pending": self.pending.tolist(),
            "given_up": len(self._progress.answers) - self.labelled,
            "rows": plan.guess.rows,
            **{name: getattr(plan, name) for name in ("max_risk", "budget", "delta", "seed")},
            "loss_range": list(plan.loss_range),
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the interval as it narrowed with the labels, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        from credal_fast._plots.risk import plot_audit

        with self._lock:
            progress = self._progress
            counts = np.unique(np.linspace(0, len(progress.drawn), _PLOTTED_POINTS).astype(int)).tolist()
            history = [(count, *progress.interval_after(count)) for count in counts]
        return plot_audit(ax, history, self._limit, self._subject)

    def __str__(self) -> str:
        data = self.to_dict()
        entries = [("Decision", self._verdict())] if self.decision else []
        if data["estimate"] is not None:
            entries.append(("Estimate", f"{data['estimate']:.3g}, which is a best guess and no guarantee."))
        if self._positive is not None:
            entries.append(("Classes", f"The positive class is {quoted(str(self._positive))}."))
        if data["cap"] is not None:
            reached = sum(loss == data["cap"] for loss in self.recorded.values())
            text = f"A loss above {data['cap']:g} counts as {data['cap']:g}, and {reached:,} so far reached that."
            entries.append(("Cap", f"{text} The mean without the cap may be any amount higher."))
        counts = f"{data['labelled']:,} of {counted(data['rows'], 'row')}{self._WHICH_ROWS}"
        counts += f", on a budget of {data['budget']:,}" if data["budget"] else ""
        counts += f". Given up: {data['given_up']:,}" if data["given_up"] else ""
        counts += f". Drawn and still to label: {len(data['pending']):,}" if data["pending"] else ""
        if self.decision == "undetermined" and data["labels_needed"] is not None:
            counts += f". A decision may take about {data['labels_needed']:,} in all"
        level = f"{100 * (1 - data['delta']):.10g}%"
        head = (
            f"The {self._subject} is between {self.lower:.4g} and {self.upper:.4g}, with {level} confidence (audited)"
        )
        return "\n".join([head, *(labelled(*entry) for entry in [*entries, ("Labelled", f"{counts}.")])])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} after {counted(self.labelled, 'label')}: {self.lower:.4g} to {self.upper:.4g}>"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return storage.to_data(self._progress, self.notes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(*storage.from_data(state, "this audit"))

    @property
    def _subject(self) -> str:
        plan = self._progress.plan
        return plan.claim.metric if plan.claim else "capped risk" if plan.is_capped else "risk"

    @property
    def _limit(self) -> float | None:
        plan = self._progress.plan
        return plan.claim.limit if plan.claim else plan.max_risk

    @property
    def _positive(self) -> Any:
        """The class that the limit's metric is about, if it is about one."""
        claim, model = self._progress.plan.claim, self._progress.plan.model
        return model.classes[1] if claim and claim.metric != "accuracy" and model and model.classes else None

    def _adopt(self, progress: AuditProgress, notes: dict[str, Any]) -> None:
        self._progress, self.notes, self._lock = progress, notes, threading.RLock()

    def _positions(self, rows: Sequence[int]) -> NDArray[np.int64]:
        return np.array(rows, np.int64)

    def _add(self, positions: Sequence[int], losses: Sequence[float | None]) -> None:
        with self._lock:
            self._progress.answers.update(zip(self._open_rows(positions), losses, strict=True))

    def _open_rows(self, positions: Sequence[int]) -> list[int]:
        """The plan's rows at these positions, each of which must have been drawn and still lack its answer."""
        drawn, answers, counts = list(self._progress.drawn), self._progress.answers, Counter(positions)
        row_at = dict(zip(self._positions(drawn).tolist(), drawn, strict=True))
        faults = {
            "not drawn": [position for position in counts if position not in row_at],
            "recorded before": [position for position in counts if row_at.get(position) in answers],
            "given twice": [position for position, count in counts.items() if count > 1],
        }
        if found := [f"{fault}: {listing(map(str, bad))}" for fault, bad in faults.items() if bad]:
            advice = ". An earlier answer cannot be changed, so leave those rows out" * bool(faults["recorded before"])
            raise ValueError(f"nothing was recorded, since some rows were {'; '.join(found)}{advice}")
        return [row_at[position] for position in positions]

    def _interval(self) -> tuple[float, float]:
        with self._lock:
            return self._progress.interval()

    def _verdict(self) -> str:
        if (claim := self._progress.plan.claim) and claim.is_void:
            return f"The model predicts no positive, so its {self._subject} meets no limit."
        return verdict(self._subject, self.decision, self._limit, "is")


def as_positions(positions: Any, **per_row: Any) -> list[int]:
    """`per_row` are the arguments that go with them. One that has them as its index must keep their order."""
    values = np.asarray(positions).ravel()
    if len(values) and (values.dtype.kind not in "iuf" or (values != np.round(values)).any() or np.isinf(values).any()):
        raise TypeError("positions must be whole numbers, as next() returned them")
    rows = [int(value) for value in values.tolist()]
    for name, vector in per_row.items():
        if row_labels_of(vector) is not None:
            import pandas as pd

            expected = positions if isinstance(positions, pd.Series) else pd.Index(rows)
            require_same_order(vector, name, expected, "positions")
    return rows
