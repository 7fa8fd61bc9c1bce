"""Estimate a model's quality on TARGET, which needs no labels, from its labels on SOURCE.

The model must not have been trained on SOURCE. The result is an estimate; credal-fast audit gives a guarantee.
"""

from __future__ import annotations

import argparse
from typing import Any

import credal_fast as cf
from credal_fast._cli import inputs, model, options, outputs
from credal_fast._cli.report import Report, reported

SUMMARY = "estimate a model's error, F1, AUC or MAE on TARGET, without its labels"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_files(parser, missing="indicator")
    add_estimate(parser)
    group = parser.add_argument_group("the decision")
    model.add_limits(group)
    group.add_argument("--delta", type=options.probability, default=0.05, help="a smaller one widens the ranges")
    group.add_argument(
        "--check", action="store_true", help="exit with 3 if a range is past its limit, and 4 if it holds it"
    )
    outputs.add_plot(group)


def add_estimate(parser: argparse.ArgumentParser) -> None:
    model.add_arguments(parser, "the true class or number, in SOURCE")
    options.add_standardize(parser, "on, except for an embedding")
    options.add_computation(parser)


def estimate(args: argparse.Namespace, **decision: Any) -> tuple[cf.Assessment, Any]:
    if args.label is None or not options.given(args, "prediction", "probability"):
        raise ValueError("name the columns: --label, and --prediction or --probability or both")
    source, target = samples = inputs.load(args)
    pairs = {name: (source.values[name], values) for name, values in target.values.items()}
    result = cf.assess(
        source.data,
        target.data,
        labels=source.values["label"],
        predictions=pairs.get("prediction"),
        probabilities=pairs.get("probability"),
        **model.task_options(args),
        **options.comparison(args),
        **decision,
    )
    return result, samples


def run(args: argparse.Namespace) -> Report:
    if args.check and args.max_risk is None and not args.limits:
        raise ValueError("--check needs --max-risk or --limit, to check against")
    result, samples = estimate(args, max_risk=args.max_risk, limits=args.limits, delta=args.delta)
    outputs.save_plot(args.plot, result, (7.5, 1.4 + 0.4 * len(result.metrics)))
    worst = [name for name, decision in result.decisions.items() if decision == result.decision != "within_tolerance"]
    is_open = result.decision == "undetermined"
    verb = "may lie on either side of" if is_open else "is past"
    failure = "; ".join(f"the estimated {name} {verb} {result.limits[name]:g}" for name in worst)
    return reported(args, result, samples, failure, is_open)
