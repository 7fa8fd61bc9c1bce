"""Bound a model's risk on the target, from its losses on source rows that it was not trained on."""

from __future__ import annotations

import argparse
from functools import partial

import credal_fast as cf
from credal_fast._cli import duration, inputs, options, outputs
from credal_fast._cli.report import Report, reported, risk_verdict

SUMMARY = "an interval for a model's risk on TARGET"

_PASSED_ON = ("rkhs_norm", "kl", "delta", "side", "max_risk", "method", "estimator", "slack", "adapted")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_files(parser)

    rows = parser.add_argument_group("values for each row; a column named here is never a feature, in either file")
    options.add_losses(rows, "SOURCE", required=True)
    labelled = rows.add_mutually_exclusive_group()
    labelled.add_argument(
        "--target-losses", type=outputs.Input, metavar="FILE", help="the loss on each target row; NA where unlabelled"
    )
    labelled.add_argument("--target-loss-column", metavar="NAME", help="the same, as a column of TARGET")
    confidence = rows.add_mutually_exclusive_group()
    confidence.add_argument(
        "--confidence",
        nargs=2,
        type=outputs.Input,
        metavar="FILE",
        help="the model's confidence on each source row, and each target row",
    )
    confidence.add_argument("--confidence-column", metavar="NAME", help="the same, as a column of both files")

    bound = parser.add_argument_group("the bound")
    bound.add_argument(
        "--loss-range", nargs=2, type=options.real, default=(0.0, 1.0), metavar=("LOW", "HIGH"), help="default: 0 1"
    )
    bound.add_argument("--method", choices=("auto", "ball", "reweighted", "paper"), default="auto", help="of the bound")
    bound.add_argument(
        "--estimator", choices=options.ESTIMATORS, default="biased", help="linear and block are for large files"
    )
    bound.add_argument("--delta", type=options.probability, default=0.05, help="the chance that the bound fails")
    bound.add_argument("--side", choices=("both", "upper"), default="both", help="the ends to bound")
    bound.add_argument(
        "--kl", type=options.non_negative, help="for a posterior's losses: its divergence from the prior"
    )
    bound.add_argument(
        "--slack", type=options.non_negative, default=0.0, help="the change in risk that the kernel cannot see"
    )
    bound.add_argument("--adapted", action="store_true", help="the model was adapted on these target rows")

    outcome = parser.add_argument_group("the decision")
    options.add_risk(outcome)
    outcome.add_argument("--check", action="store_true", help="exit with 3 if the risk is above R, and 4 if undecided")
    outputs.add_plot(outcome)

    options.add_kernel(parser, bounded=True)
    options.add_computation(parser)


def run(args: argparse.Namespace) -> Report:
    options.require(args, allow_estimated="check")
    if args.check and args.max_risk is None:
        raise ValueError("--check needs --max-risk, the risk to check against")
    if args.rkhs_norm is not None and args.sigma is None:
        raise ValueError("--rkhs-norm needs --sigma: a norm belongs to one kernel")
    if args.sigma is not None and options.given(args, "confidence", "confidence_column"):
        raise ValueError("a confidence joins an automatic kernel only, so leave out --sigma")
    kernel = options.kernel(args)
    source, target = samples = inputs.load(args)
    reweights = args.method == "reweighted" or (args.method == "auto" and args.kl is None and not args.adapted)
    # Reweighting sums in float64, and with a fitted norm it takes landmarks instead.
    if args.estimator in ("biased", "unbiased") and not (reweights and args.rkhs_norm is None):
        settings = {"missing": "indicator", "precision": "float64" if reweights else None, **options.computation(args)}
        probe = partial(cf.mmd2, kernel=kernel, progress=False, **settings)
        duration.announce(args, samples, probe, "--method ball --estimator block is quicker, for a wider interval")
    result = cf.certify(
        source.data,
        target.data,
        source.values["losses"].T,  # a posterior's draws come first
        kernel=kernel,
        loss_range=tuple(args.loss_range),
        confidence=(source.values["confidence"], target.values["confidence"])
        if "confidence" in source.values
        else None,
        target_losses=target.values.get("target_losses"),
        **options.given(args, *_PASSED_ON),
        **options.comparison(args),
    )
    outputs.save_plot(args.plot, result)
    return reported(args, result, samples, *(_check(result, args) if args.check else ("", False)))


def _check(result: cf.Certificate, args: argparse.Namespace) -> tuple[str, bool]:
    """A report's `failure` and `undetermined`."""
    if result.labels_refuted or (result.norm_refuted and result.status != "audited"):
        return "the data refute an assumption on which the interval rests", True
    if result.status == "unproven":
        return "--method paper has no proof, and decides nothing", True
    return risk_verdict(result, "the risk", args.max_risk, result.loss_range[1], args.allow_estimated)
