"""Findings of the kind "quality": labels show a metric to be worse than in the reference, or it is past its limit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._assess.limits import AMOUNT_METRICS, HIGHER_IS_BETTER, NUMBER_METRICS, decide_limit, worst_decision
from credal_fast._assess.metrics import realised
from credal_fast._messages import quoted
from credal_fast._report.checks.completions import Completions, Failures, completions
from credal_fast._report.log import Log
from credal_fast._report.periods import Period
from credal_fast._report.record import Finding, MetricValue, Record
from credal_fast._report.seasons import Seasons, Traits
from credal_fast._report.tails import excess_pvalues
from credal_fast._report.why import Explainer
from credal_fast._risk.drift import arc
from credal_fast.bounds._decision import Decision

METRIC_NAMES = {"error": "error rate", "f1": "F1", "auc": "AUC", "average_precision": "average precision"}
METRIC_NAMES |= {"cost": "mean cost", "mae": "mean absolute error", "rmse": "RMSE"}

# However many labels prove it, what the model gets wrong must have grown by this share.
FLOOR = 0.05
# A regression is tested by how many of its misses exceed these quantiles of the reference's.
_MISS_QUANTILES = (0.4, 0.6, 0.75, 0.85, 0.95, 0.99, 1.0)
# With fewer labels, a realised value is too noisy to widen an estimate's range.
_TELLING_LABELS = 30
# A period that has only begun is past a limit if it is so by this many standard errors.
_STUB_ERRORS = 3.5
_HARM = 100.0

Guesses = Mapping[str, tuple[float, float, float]]
"""An estimate and its range, for any of the metrics."""


class QualityCheck:
    """Against the reference's rows in `seasons` that have a label."""

    def __init__(self, log: Log, seasons: Seasons, explainer: Explainer, limits: Mapping[str, float]) -> None:
        assert log.task is not None
        self._task = task = replace(log.task, metrics=tuple(dict.fromkeys([*log.task.metrics, log.task.risk])))
        self._log, self._seasons = log, seasons.within(task.known(log.truth))
        self._explainer, self._limits, rows = explainer, limits, self._seasons.rows
        self._reference = realised(task, log.truth[rows], log.answers.take(rows))
        if task.classes is None:
            misses = np.abs(log.truth[rows] - log.answers.predicted[rows])
            self._edges = np.unique(np.quantile(misses, _MISS_QUANTILES, method="lower")) * (1 + 1e-6)
        self._blocks: dict[tuple[int, int, int], dict[str, Failures]] = {}
        self._known = self._measured(rows).failures
        self._traits = {name: partial(self._traits_of, name) for name in self._known}

    def judge(self, period: Period, record: Record, guesses: Guesses, level: float) -> None:
        """On the rows that have outputs."""
        is_scored = self._task.known(self._log.answers.predicted[period.rows])
        if is_scored.any():
            self._judge_scored(period.where(is_scored), record, guesses, level)
        # A limit is not kept if it is kept only on the few rows that have outputs.
        if self._limits and is_scored.mean() < 0.9 and record.decision != "exceeds_tolerance":
            record.decision = "undetermined"

    def _judge_scored(self, period: Period, record: Record, guesses: Guesses, level: float) -> None:
        task, limits, rows = self._task, self._limits, period.rows
        truth = self._log.truth[rows]
        labelled, actual = int(task.known(truth).sum()), realised(task, truth, self._log.answers.take(rows))
        measured = self._measured(rows) if labelled else Completions({}, {})
        tested = [name for name in task.metrics if name in measured.failures]
        findings, decisions = [], []
        for name in task.metrics:
            least, most = measured.ranges.get(name, (0.0, math.inf if name in AMOUNT_METRICS else 1.0))
            if labelled == len(rows):
                least = most = actual[name]
            estimate, lower, upper = guesses.get(name, (math.nan, least, most))
            if labelled >= _TELLING_LABELS:  # they may be no random few, so they only widen the range
                lower, upper = np.fmin(lower, actual[name]), np.fmax(upper, actual[name])
            estimate, lower, upper = np.clip([estimate, lower, upper], least, most).tolist()
            estimate = actual[name] if labelled == len(rows) else estimate
            value = MetricValue(None, None, name, self._reference[name], estimate, lower, upper, actual[name], labelled)
            record.metrics.append(value)
            best, claims = most if name in HIGHER_IS_BETTER else least, {}
            share = 0.5 / (len(tested) - 1 or 0.5) if name != task.risk else 0.5 + 0.5 * (len(tested) == 1)
            if name in tested and (where := self._worse(name, best, measured.failures[name], period, level * share)):
                claims["worse"] = where
            if name in limits:
                trials = measured.failures.get("error" if name == "accuracy" else name)
                decisions.append(_decision(value, limits[name], len(rows), trials, is_stub=record.is_stub))
                if decisions[-1] == "exceeds_tolerance":
                    claims["limit"] = f"past its limit of {limits[name]:g}"
            if claims:
                is_proved = "worse" in claims or decide_limit(name, best, best, limits[name]) == "exceeds_tolerance"
                findings.append(self._finding(value, best if is_proved else None, len(rows), claims))
        record.findings += self._explainer.explained(findings, record.findings, self._seasons.rows, rows)
        record.decision = worst_decision(decisions)

    def _worse(self, name: str, best: float, seen: Failures, period: Period, level: float) -> str:
        """In words, if the metric is worse than the reference's even at its `best`."""
        reference = self._reference[name]
        before, after = (1 - reference, 1 - best) if name in HIGHER_IS_BETTER else (reference, best)
        if not after > before * (1 + FLOOR):
            return ""
        pvalues = excess_pvalues(*seen, *self._known[name])
        pvalue = float(pvalues.min()) * len(pvalues)
        if pvalue > level or self._seasons.allowed_for(pvalue, self._traits[name], period) > level:
            return ""
        classes = self._task.classes or ()
        return "worse" + (
            f", most clearly for {quoted(str(classes[pvalues.argmin()]))}" if len(pvalues) == len(classes) else ""
        )

    def _finding(self, value: MetricValue, best: float | None, rows: int, claims: dict[str, str]) -> Finding:
        name, is_higher = value.metric, value.metric in HIGHER_IS_BETTER
        if best is None:
            amount = f"is estimated at {value.estimate:.3g} ({value.lower:.3g} to {value.upper:.3g}, no guarantee)"
        elif value.labelled == rows:
            amount = f"is {best:.3g}"
        else:
            bound = "at most" if is_higher else "at least"
            amount = f"is {bound} {best:.3g} whatever the {rows - value.labelled:,} missing labels are"
        text = f"The {METRIC_NAMES.get(name, name)} {amount}, against {value.reference:.3g} in the reference: "
        now = value.estimate if best is None else best
        change = (value.reference - now if is_higher else now - value.reference) / (
            abs(value.reference) + abs(now) or 1
        )
        # A limit is the user's own measure of harm, and the risk speaks for the other metrics.
        harm = _HARM + 2 * ("limit" in claims) + (name == self._task.risk) + 2 * float(np.nan_to_num(max(change, 0)))
        check = "worse" if "limit" not in claims else "estimate" if best is None else "limit"
        return Finding("quality", name, check, text + " and ".join(claims.values()) + ".", harm, "audit")

    def _measured(self, rows: Array) -> Completions:
        truth, answers = self._log.truth[rows], self._log.answers.take(rows)
        found = completions(self._task, truth, answers)
        if self._task.classes is not None:
            return found
        counts = (np.abs(truth - answers.predicted) > self._edges[:, None]).sum(axis=1)
        return found._replace(failures=dict.fromkeys(NUMBER_METRICS, Failures(counts, np.full(len(counts), len(rows)))))

    def _traits_of(self, name: str, rows: Array) -> Traits:
        if self._task.classes is None:
            found = self._measured(rows)
            shares = Traits.of_shares(*(part[:-2] for part in found.failures[name]))
            size = math.log(found.ranges[name][0] + 1e-3 * self._reference[name] + 1e-300)
            return shares.plus(Traits.of_values([size], 1 / len(rows)))
        if (key := (int(rows[0]), int(rows[-1]), len(rows))) not in self._blocks:
            self._blocks[key] = self._measured(rows).failures
        return Traits.of_shares(*self._blocks[key][name])


def _decision(value: MetricValue, limit: float, rows: int, failures: Failures | None, *, is_stub: bool) -> Decision:
    decision = decide_limit(value.metric, value.lower, value.upper, limit)
    if decision != "exceeds_tolerance" or not is_stub:
        return decision
    margin = _STUB_ERRORS / math.sqrt(max(rows if failures is None else float(failures.trials.sum()), 1))
    if value.metric in AMOUNT_METRICS:
        return decision if value.lower * math.exp(-2 * margin) > limit else "undetermined"
    nearest = value.upper if value.metric in HIGHER_IS_BETTER else value.lower
    return decision if 2 * abs(arc(nearest) - arc(limit)) > margin else "undetermined"
