"""Estimate the maximum mean discrepancy between two samples, with a confidence interval.

An automatic bandwidth and the columns' scales are fitted on a few source rows, which are then left out of every number.
The landmark estimator has no interval, and fits them on all rows.
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import credal_fast as cf
from credal_fast._cli import duration, inputs, options, two_sample
from credal_fast._cli.report import Report, reported

SUMMARY = "how far TARGET has moved from SOURCE"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_files(parser)
    parser.add_argument(
        "--estimator",
        choices=(*options.ESTIMATORS, "landmark"),
        default="unbiased",
        help="for large files, landmark nearly gives the unbiased value, and linear and block an interval",
    )
    parser.add_argument(
        "--tolerance", type=options.non_negative, metavar="ERROR", help="the largest standard error of landmark's MMD^2"
    )
    parser.add_argument(
        "--block-size", type=options.whole(2), metavar="ROWS", help="default: the square root of the smaller row count"
    )
    parser.add_argument(
        "--bound",
        choices=("hoeffding", "bernstein", "normal"),
        help="normal is narrow but asymptotic (default: hoeffding, or normal for an unbounded kernel)",
    )
    parser.add_argument("--delta", type=options.probability, default=0.05, help="the chance that the interval misses")
    parser.add_argument("--check", action="store_true", help="also test for drift: exit with 3 if there is any")
    options.add_kernel(parser, bounded=False)
    options.add_computation(parser, precision=True)


def run(args: argparse.Namespace) -> Report:
    is_landmark, is_exact = args.estimator == "landmark", args.estimator in ("biased", "unbiased")
    if args.tolerance is not None and not is_landmark:
        raise ValueError("--tolerance applies only to --estimator landmark")
    if is_landmark and (args.block_size or args.bound):
        raise ValueError("--block-size and --bound do not apply to --estimator landmark")
    shared = {"kernel": options.kernel(args), **options.comparison(args)}
    samples = inputs.load(args)
    x, y = (sample.data for sample in samples)
    if is_exact:
        advice = "--estimator landmark nearly gives the same value, and --estimator block a wider interval"
        duration.announce(args, samples, partial(cf.mmd2, progress=False, **shared), advice)
    data: dict[str, Any] = dict.fromkeys(("lower", "upper", "delta", "bound", "block_size", "drift"))
    data |= {"estimator": args.estimator, "seed": args.seed}
    if is_landmark:
        result: Any = cf.landmark_mmd2(x, y, tolerance=args.tolerance, **shared)
    else:
        bound = args.bound or ("hoeffding" if shared["kernel"].bounded else "normal")
        result = cf.mmd_interval(x, y, bound=bound, **options.given(args, "estimator", "block_size", "delta"), **shared)
        data["drift"] = result.lower > 0
    found, text, *_ = reported(args, result, samples, "", False)
    data |= found
    for side, rows, held_out in zip(("source", "target"), data["rows"], (data.get("held_out", 0), 0), strict=True):
        data[side] |= {"held_out": held_out, "used": rows}
    if data["drift"] or not args.check:
        return Report(data, text, f"drift: the MMD is at least {data['lower']:.4g}" if data["drift"] else "")
    # An interval that holds for any distributions is slow to exclude 0, so that alone would pass plain shifts.
    test = cf.mmd_test(x, y, method="permutation" if is_exact else "landmark", alpha=args.delta, **shared)
    return Report(data | {"drift": test.reject, "pvalue": test.pvalue}, f"{text}\n\n{test}", *two_sample.check(test))
