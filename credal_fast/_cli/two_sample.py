"""Test whether two samples come from one distribution.

An automatic bandwidth and the columns' scales are fitted on the pooled rows, which keeps a permutation test exact.
Without --kernel and --sigma, fuse and agg try Gaussian and Laplacian kernels at ten bandwidths each.
"""

from __future__ import annotations

import argparse
from functools import partial

import credal_fast as cf
from credal_fast._cli import duration, inputs, options
from credal_fast._cli.report import Report, reported

SUMMARY = "a p-value for whether SOURCE and TARGET have one distribution"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_files(parser)
    parser.add_argument(
        "--method",
        choices=("permutation", "fuse", "agg", "learned", "landmark", "cross", "linear", "block"),
        default="permutation",
        help="fuse and agg find fine shifts, learned names columns, landmark is for large files",
    )
    parser.add_argument("--permutations", type=options.whole(1), default=999, metavar="B", help="default: 999")
    parser.add_argument("--alpha", type=options.probability, default=0.05, help="the level")
    parser.add_argument("--check", action="store_true", help="exit with 3 if the test rejects, and 4 if it never could")
    options.add_kernel(parser, bounded=False)
    options.add_computation(parser, precision=True)
    parser.set_defaults(kernel=None)


def run(args: argparse.Namespace) -> Report:
    kernel = options.kernel(args) if args.kernel or args.sigma else None
    samples = inputs.load(args)
    settings = {"kernel": kernel, "method": args.method, "alpha": args.alpha, **options.comparison(args)}
    if args.method not in ("linear", "block", "landmark", "learned"):
        # Permutations of bins cost next to nothing on large samples, but would weigh on the probe.
        probe = partial(cf.mmd_test, permutations=1, progress=False, **settings)
        duration.announce(args, samples, probe, "--method landmark takes linear time")
    result = cf.mmd_test(*(sample.data for sample in samples), permutations=args.permutations, **settings)
    report = reported(args, result, samples, *check(result))
    for side, rows in zip(("source", "target"), report.data["rows"], strict=True):
        report.data[side]["used"] = rows
    return report


def check(result: cf.MMDTest) -> tuple[str, bool]:
    """A report's `failure` and `undetermined`."""
    if not result.can_reject:
        return f"there are too few rows or permutations for any drift to be found at the level {result.alpha:g}", True
    return f"drift: the p-value is {result.pvalue:.4g}, at most {result.alpha:g}" if result.reject else "", False
