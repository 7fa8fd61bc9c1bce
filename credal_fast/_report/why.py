"""What each column means to the model, and whether a loss of quality comes from the inputs or from their link."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
import scipy

from credal_fast._arrays.convert import FLOAT64, Array
from credal_fast._report.checks.drift import HARMFUL
from credal_fast._report.checks.residuals import additive_basis
from credal_fast._report.pool import Pool
from credal_fast._report.record import Advice, Cause, Finding
from credal_fast._report.tally import Tally
from credal_fast._tables.mending import Column

_FIT_ROWS, _MOST_TARGETS, _KNOTS = 3000, 10, 8
# The weight of a column that the imitation has no use for. The model may still use it together with others.
_LEAST_WEIGHT = 0.1
# The link is to blame if it has this share of the added loss, and this many standard errors.
_LINK_SHARE, _LINK_ERRORS = 1 / 3, 2.5


class Explainer:
    def __init__(self, pool: Pool, tallies: Sequence[Tally]) -> None:
        self._log, self._pool, self._tallies = pool.log, pool, tallies

    @cached_property
    def weights(self) -> dict[Hashable, float]:
        """For each column, up to 1: the spread of its part in an additive imitation of the model's outputs."""
        names, rows = [column.name for column in self._log.features], self._pool.reference[:_FIT_ROWS]
        if not (self._log.outputs and names):
            return dict.fromkeys(names, 1.0)
        basis, owners = self._basis(rows)
        targets = np.hstack([_as_target(column, rows) for column in self._log.outputs[:_MOST_TARGETS]])
        fit = np.linalg.solve(
            basis.T @ basis + 0.01 * len(rows) * np.eye(len(owners)), basis.T @ (targets - targets.mean(axis=0))
        )
        parts = np.array([np.linalg.norm(basis[:, owners == at] @ fit[owners == at]) for at in range(len(names))])
        shares = parts / parts.max() if parts.max() > 0 else np.ones(len(names))
        return dict(zip(names, (_LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * shares).tolist(), strict=True))

    def explained(
        self, quality: list[Finding], others: Sequence[Finding], reference: Array, rows: Array
    ) -> list[Finding]:
        """The findings of quality with their cause and advice. `reference` has labels, and `rows` have outputs."""
        if all(finding.check == "estimate" for finding in quality):
            return quality
        features = [
            f for f in others if f.kind in ("drift", "data") and (f.subject in self.weights or f.check == "joint")
        ]
        suspects = sorted((f for f in features if f.harm >= HARMFUL), key=lambda finding: -finding.harm)

        def blamed(cause: Cause | None, advice: Advice, why: str) -> list[Finding]:
            return [f._replace(text=f"{f.text} {why}".strip(), cause=cause, advice=advice) for f in quality]

        if suspects and suspects[0].advice == "mend the feed":
            return blamed("inputs", "mend the feed", "It comes with a broken input.")
        if not features and any(finding.kind == "outputs" for finding in others):
            return blamed("model", "check the model", "The outputs changed, and the inputs did not.")
        if all(finding.check == "limit" for finding in quality) and not self._is_worse(reference, rows):
            return blamed(None, "retrain", "")
        if not self._blames_link(reference, rows, has_moved=bool(features)):
            return blamed("inputs", "retrain", "It comes from the inputs, which moved to where the model does worse.")
        why = "Rows that look alike get other labels: the link between inputs and labels changed."
        if suspects:  # to the log, a column in a new unit looks just the same
            return blamed("link", "mend the feed", f"{why} A moved column that changed its meaning would do that too.")
        return blamed("link", "retrain", why)

    def _losses(self, rows: Array) -> Array:
        """A row without a label counts as right, so that its label can only add to the link's part."""
        log = self._log
        assert log.task is not None
        truth, said = log.truth[rows], log.answers.predicted[rows]
        return np.where(log.task.known(truth), np.abs(truth - said) if log.task.classes is None else truth != said, 0.0)

    def _is_worse(self, reference: Array, rows: Array) -> bool:
        before, after = self._losses(reference), self._losses(rows)
        return bool(
            after.mean() - before.mean() > _LINK_ERRORS * before.std() * np.sqrt(1 / len(before) + 1 / len(after))
        )

    def _blames_link(self, reference: Array, rows: Array, *, has_moved: bool) -> bool:
        """The link's part is the change of loss between rows that look alike.

        With u and v the leave-one-out residuals of being a current row and of the loss, it is Σuv / Σu².
        """
        reference, rows = self._pool.sample(reference, _FIT_ROWS), self._pool.sample(rows, _FIT_ROWS)
        pooled, answers = np.append(reference, rows), self._log.answers
        signal = (
            answers.predicted[pooled] if answers.probabilities is None else answers.probabilities[pooled].max(axis=1)
        )
        knots = np.unique(np.quantile(signal, np.linspace(0, 1, _KNOTS)))
        tents = np.column_stack([np.interp(signal, knots, unit) for unit in np.eye(len(knots))])
        basis = np.hstack([self._basis(pooled)[0], tents - tents.mean(axis=0)])
        solver = np.linalg.solve(basis.T @ basis + np.eye(basis.shape[1]), basis.T)
        kept = np.maximum(1 - np.einsum("ij,ji->i", basis, solver) - 1 / len(basis), 1e-3)
        losses, is_current = self._losses(pooled), np.arange(len(pooled)) >= len(reference)
        u, v = ((z - z.mean() - basis @ (solver @ z)) / kept for z in (is_current * 1.0, losses))
        link = u @ v / max(u @ u, 1e-300)
        error = np.linalg.norm(u * (v - link * u)) / max(u @ u, 1e-300)
        added = losses[is_current].mean() - losses[~is_current].mean()
        if not has_moved:  # then the inputs are to blame only if they plainly explain it
            return bool(added <= 0 or link > _LINK_SHARE * added or added - link < _LINK_ERRORS * error)
        return bool(link > max(_LINK_SHARE * added, _LINK_ERRORS * error))

    def _basis(self, rows: Array) -> tuple[Array, Array]:
        basis, owners = additive_basis(self._pool, self._tallies, rows)
        return basis - basis.mean(axis=0), owners


def _as_target(column: Column, rows: Array) -> Array:
    values = column.values[rows]
    if column.kind == "category":
        return np.asarray(
            values[:, None] == np.argsort(-np.bincount(values + 1), kind="stable")[:_MOST_TARGETS] - 1, FLOAT64
        )
    values = np.clip(np.nan_to_num(values.astype(FLOAT64)), -1e100, 1e100)
    if values.min() >= 0 and values.max() <= 1:
        values = scipy.special.logit(np.clip(values, 1e-4, 1 - 1e-4))
    return np.asarray(values[:, None] / (values.std() or 1.0))
