"""The names of the metrics, and limits on them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from credal_fast._arrays import scalars
from credal_fast._messages import Message, listing
from credal_fast.bounds._decision import Decision

CLASS_METRICS = ("error", "accuracy", "precision", "recall", "f1", "auc", "average_precision", "cost")
NUMBER_METRICS = ("mae", "rmse")
AMOUNT_METRICS = (*NUMBER_METRICS, "cost")
RANKING_METRICS = ("auc", "average_precision")
HIGHER_IS_BETTER = frozenset(("accuracy", "precision", "recall", "f1", *RANKING_METRICS))


def read_metrics(metrics: Any, argument: str = "metrics") -> tuple[str, ...]:
    if metrics is None:
        return ()
    names = tuple(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    if not names or not (set(names) <= set(CLASS_METRICS) or set(names) <= set(NUMBER_METRICS)):
        template = f"`{argument}` must be some of {{of_classes}} for classes, or of {{of_numbers}} for numbers; "
        shown = {"of_classes": listing(CLASS_METRICS), "of_numbers": listing(NUMBER_METRICS)}
        got = listing(map(repr, names)) or "none"
        raise ValueError(Message("unknown_metric", template + "got {got}", got=got, **shown))
    return names


def read_limits(limits: Any) -> dict[str, float]:
    """The worst allowed value of each metric that `limits` names."""
    if not isinstance(limits := {} if limits is None else limits, Mapping):
        raise TypeError(f"limits must map metrics to their worst allowed values, as {{'f1': 0.6}} does; got {limits!r}")
    return {name: as_limit(limits[name], name, "limits") for name in read_metrics(limits or None, "limits")}


def as_limit(value: object, metric: str, argument: str) -> float:
    limit, is_share = scalars.real(value, argument), metric not in AMOUNT_METRICS
    if limit < 0 or (is_share and limit > 1):
        template = f"`{argument}` must {{allowed}} for the {{metric}}, got {{got:g}}"
        allowed = "lie between 0 and 1" if is_share else "not be negative"
        raise ValueError(Message("out_of_range", template, allowed=allowed, metric=metric, got=limit))
    return limit


def read_costs(costs: Any) -> tuple[float, float] | None:
    if costs is None:
        return None
    if isinstance(costs, (str, Mapping, set)) or not isinstance(costs, Iterable) or len(pair := list(costs)) != 2:
        raise ValueError(Message("bad_costs", "`costs` must be two numbers: that of a false alarm, and that of a miss"))
    false_alarm, miss = (scalars.non_negative(cost, "costs") for cost in pair)
    if not false_alarm + miss:
        raise ValueError(Message("bad_costs", "`costs` must not both be 0"))
    return false_alarm, miss


def decide_limit(metric: str, lower: float, upper: float, limit: float) -> Decision:
    """Whether a metric from `lower` to `upper` is no worse than its limit. An end may be infinite, or NaN."""
    if math.isnan(lower) or math.isnan(upper):
        return "undetermined"
    lower, upper, limit = (-upper, -lower, -limit) if metric in HIGHER_IS_BETTER else (lower, upper, limit)
    if upper <= limit:
        return "within_tolerance"
    return "exceeds_tolerance" if lower > limit else "undetermined"


def verdict(metric: str, decision: Decision | None, limit: float | None, verb: str) -> str:
    """A decision as a sentence, whose `verb` says how sure it is."""
    tolerance = f"the tolerance of {limit:.6g}"
    if decision == "undetermined":
        return f"Undetermined: the {metric} may lie on either side of {tolerance}."
    side = "within" if decision == "within_tolerance" else "below" if metric in HIGHER_IS_BETTER else "above"
    return f"The {metric} {verb} {side} {tolerance}."


def worst_decision(decisions: Iterable[Decision]) -> Decision | None:
    return min(decisions, key=("exceeds_tolerance", "undetermined", "within_tolerance").index, default=None)
