"""Test whether two samples come from one distribution.

An automatic bandwidth and --standardize are fitted on the pooled rows, which keeps a permutation test exact. Without
--kernel and --sigma, fuse and agg try Gaussian and Laplacian kernels at ten bandwidths each.
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

from credal_fast._call import Call
from credal_fast._chunked.lazy import pooled
from credal_fast._cli import duration, inputs, options
from credal_fast._cli.files.samples import Sample, Samples
from credal_fast._cli.files.table import counted
from credal_fast._cli.report import Report, aligned, columns_entry
from credal_fast._kernels.families import Mixture
from credal_fast._kernels.holdout import standardized
from credal_fast._kernels.registry import kernel_to_dict
from credal_fast._mmd import paired
from credal_fast._mmd.two_sample.grids import DEFAULT_KERNELS
from credal_fast._mmd.two_sample.result import MMDTest
from credal_fast._mmd.two_sample.run import (
    GRID_METHODS,
    METHODS,
    PERMUTING_METHODS,
    check_options,
    run_test,
    storage_for,
)

SUMMARY = "a p-value for whether SOURCE and TARGET have one distribution"

_PERMUTATIONS = 999


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    parser.add_argument(
        "--method",
        choices=METHODS,
        default="permutation",
        help="fuse and agg also find fine-grained shifts; the last three are for large files (default: permutation)",
    )
    parser.add_argument(
        "--permutations",
        type=options.whole(1),
        metavar="B",
        help=f"for permutation, fuse and agg (default: {_PERMUTATIONS})",
    )
    parser.add_argument("--alpha", type=options.probability, default=0.05, help="the level (default: 0.05)")
    parser.add_argument("--check", action="store_true", help="exit with 3 on drift: when the test rejects")
    options.add_kernel(parser, bounded=False, standardize_over="both files")
    options.add_computation(parser)
    parser.set_defaults(kernel=None)


def run(args: argparse.Namespace) -> Report:
    both_families = args.method in GRID_METHODS and args.kernel is None and args.sigma is None
    args.kernel = "gaussian and laplacian" if both_families else args.kernel or "gaussian"
    kernel = DEFAULT_KERNELS if both_families else options.kernel(args)
    chosen = check_options(args.method, args.permutations or _PERMUTATIONS, args.alpha, args.seed)
    samples = inputs.load(args, standardized=bool(args.standardize))
    named = {"the source": samples.source.features, "the target": samples.target.features}
    duration.announce_test(samples, kernel, chosen, args)
    with Call(named, args.backend, args.threads, None, None, storage=storage_for(args.method)) as call:
        if args.standardize:  # a scale from the source alone would depend on which sample a row is in
            kernel = standardized(kernel, pooled(*call.samples), call.columns)
        result = run_test(dict(zip(named, call.samples, strict=True)), kernel, call.columns, call.job, chosen)
    if args.check and result.threshold == np.inf:
        lacking = "--permutations" if args.method in PERMUTING_METHODS else f"rows for --method {args.method}"
        raise ValueError(f"--check could never fail: there are too few {lacking} to reject at --alpha {args.alpha:g}")
    m, n = map(len, named.values())
    if args.method in ("linear", "block"):
        m = n = paired.rows_used(m, n, paired.check_block_size(None, args.method, m, n))
    data = {
        "statistic": result.statistic,
        "pvalue": result.pvalue,
        "reject": result.reject,
        "threshold": result.threshold,
        "method": args.method,
        "permutations": chosen.permutations if args.method in PERMUTING_METHODS else None,
        "alpha": args.alpha,
        "seed": result.seed,
        "kernel": kernel_to_dict(result.kernel),
        "columns": samples.names,
        "source": _rows(samples.source, m),
        "target": _rows(samples.target, n),
    }
    failure = f"drift: the p-value is {result.pvalue:.4g}, at most {args.alpha:g}" if result.reject else ""
    return Report(data, _text(data, result, samples, args), failure)


def _rows(sample: Sample, used: int) -> dict[str, Any]:
    dropped = sample.rows_read - len(sample.features)
    return {"file": sample.label, "rows": sample.rows_read, "dropped": dropped, "used": used}


def _text(data: dict[str, Any], result: MMDTest, samples: Samples, args: argparse.Namespace) -> str:
    how = counted(data["permutations"], "permutation") if data["permutations"] else "a normal approximation"
    level = f"at level {args.alpha:g}, for independent rows"
    meaning = "a score over kernels" if args.method in GRID_METHODS else "an estimate of MMD^2"
    kernel = args.kernel
    if isinstance(result.kernel, Mixture):
        kernel += f", {len(result.kernel.kernels)} bandwidths in all"
    elif "sigma" in data["kernel"]:
        kernel += f", sigma {data['kernel']['sigma']:.6g} ({'given' if args.sigma else 'the median distance'})"
    entries = [
        ("p-value", f"{result.pvalue:.4g} ({args.method} test, from {how})"),
        ("Drift", f"yes, {level}" if result.reject else f"not shown {level}"),
        ("Statistic", f"{result.statistic:.6g} ({meaning}; the test rejects above {result.threshold:.6g})"),
        ("Kernel", kernel + (", on standardized columns" if args.standardize else "")),
        *((side.title(), _rows_text(data[side])) for side in ("source", "target")),
    ]
    return aligned([*entries, columns_entry(samples)])


def _rows_text(rows: dict[str, Any]) -> str:
    others = {"had missing values": rows["dropped"], "had no partner": rows["rows"] - rows["dropped"] - rows["used"]}
    rest = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
    total = counted(rows["rows"], "row")
    return f"{rows['file']}: " + (f"{rows['used']:,} of {total} ({rest})" if rest else total)
