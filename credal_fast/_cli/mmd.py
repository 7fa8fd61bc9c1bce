"""Estimate the maximum mean discrepancy between two samples, with a confidence interval.

An automatic bandwidth and --standardize are fitted on a few source rows, which are then left out of every number.
"""

from __future__ import annotations

import argparse
import warnings
from typing import Any, NamedTuple

from credal_fast._arrays.convert import Array
from credal_fast._call import Call
from credal_fast._chunked.storage import Storage
from credal_fast._cli import duration, inputs, options
from credal_fast._cli.files.samples import Sample, Samples
from credal_fast._cli.files.table import counted
from credal_fast._cli.report import Report, aligned, columns_entry
from credal_fast._kernels.base import Kernel, describe
from credal_fast._kernels.holdout import hold_out, standardized
from credal_fast._kernels.registry import kernel_to_dict
from credal_fast._mmd import bracket, paired
from credal_fast._mmd.degenerate import warn_if_degenerate
from credal_fast._mmd.exact import exact_mmd2, exact_sums
from credal_fast._mmd.mmd import ESTIMATORS, mmd2

SUMMARY = "how far TARGET has moved from SOURCE"


class _Estimate(NamedTuple):
    mmd2: float
    ends: bracket.Bracket | None
    """None for an unbounded kernel."""
    kernel: Kernel
    held_out: int
    used: tuple[int, int]
    size: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    parser.add_argument(
        "--estimator",
        choices=ESTIMATORS,
        default="unbiased",
        help="linear and block are for large files (default: unbiased)",
    )
    parser.add_argument(
        "--block-size", type=options.whole(2), metavar="ROWS", help="default: the square root of the smaller row count"
    )
    parser.add_argument(
        "--bound", choices=bracket.BOUNDS, default="hoeffding", help="of the interval (default: hoeffding)"
    )
    parser.add_argument(
        "--delta", type=options.probability, default=0.05, help="the chance that the interval misses (default: 0.05)"
    )
    parser.add_argument("--check", action="store_true", help="exit with 3 on drift: when the lower end is above 0")
    options.add_kernel(parser, bounded=False)
    options.add_computation(parser)


def run(args: argparse.Namespace) -> Report:
    kernel = options.kernel(args)
    if args.check and not kernel.bounded:
        raise ValueError(f"--check needs an interval, and --kernel {args.kernel} is unbounded and has none")
    samples = inputs.load(args, standardized=bool(args.standardize))
    duration.announce(samples, kernel, args)
    result = _estimate(samples, kernel, args)
    ends = result.ends
    data = {
        "mmd2": result.mmd2,
        "mmd": ends.mmd if ends else max(result.mmd2, 0.0) ** 0.5,
        "lower": ends and ends.lower,
        "upper": ends and ends.upper,
        "drift": ends and ends.lower > 0,
        "delta": ends and args.delta,
        "bound": ends and args.bound,
        "estimator": args.estimator,
        "block_size": result.size if args.estimator == "block" else None,
        "seed": args.seed,
        "kernel": kernel_to_dict(result.kernel),
        "columns": samples.names,
        "source": _rows(samples.source, result.used[0], result.held_out),
        "target": _rows(samples.target, result.used[1], 0),
    }
    failure = f"drift: the MMD is at least {data['lower']:.4g}" if data["drift"] else ""
    return Report(data, _text(data, samples, args), failure)


def _estimate(samples: Samples, kernel: Kernel, args: argparse.Namespace) -> _Estimate:
    """Every number comes from one kernel and one set of rows."""
    source, target = samples.source, samples.target
    fewest = bracket.rows_needed(args.estimator, args.bound)
    given = {"the source": len(source.features), "the target": len(target.features)}
    bracket.require_rows(given, args.estimator, args.bound)
    size = paired.check_block_size(args.block_size, args.estimator, *given.values())
    with Call(
        {"the source": source.features, "the target": target.features},
        args.backend,
        args.threads,
        None,
        None,
        storage=Storage.DISK,
    ) as call:
        x, y = call.samples
        if kernel.bounded:
            holdout = hold_out(
                kernel,
                x,
                call.columns,
                call.job,
                seed=args.seed,
                standardize=bool(args.standardize),
                name="the source",
                keep=args.block_size or fewest,
            )
            kernel, x = holdout.kernel, holdout.rest(x)
        elif args.standardize:  # no confidence level is stated, so no row need be left out
            kernel = standardized(kernel, x, call.columns)
        size = paired.check_block_size(args.block_size, args.estimator, len(x), len(y))
        plan = bracket.Plan(args.estimator, args.bound, args.delta, "both", size, args.seed)
        value, ends = _measure(x, y, kernel, plan, call, args)
    used = (len(x), len(y))
    if args.estimator in ("linear", "block"):
        used = (paired.rows_used(*used, size),) * 2
    return _Estimate(value, ends, kernel, len(source.features) - len(x), used, size)


def _measure(
    x: Array, y: Array, kernel: Kernel, plan: bracket.Plan, call: Call, args: argparse.Namespace
) -> tuple[float, bracket.Bracket | None]:
    terms, ends = describe(kernel, call.columns), None
    if kernel.bounded and plan.estimator in ("unbiased", "biased") and plan.bound == "hoeffding":
        sums = exact_sums(terms, x, y, call.job)
        warn_if_degenerate(sums, terms, x, y, call.job)
        return exact_mmd2(sums, plan.estimator, terms), bracket.from_sums(sums, None, len(x), len(y), call.job, plan)
    if kernel.bounded:
        ends = bracket.bracket(terms, x, y, call.job, plan)
        if ends.mmd > 0:  # otherwise the root has lost a negative estimate, and a second pass must find it
            return ends.mmd**2, ends
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the .* estimator takes")  # the report says which rows
        value = mmd2(
            x, y, kernel=kernel, estimator=plan.estimator, block_size=args.block_size, **options.computation(args)
        )
    return value, ends


def _rows(sample: Sample, used: int, held_out: int) -> dict[str, Any]:
    dropped = sample.rows_read - len(sample.features)
    return {"file": sample.label, "rows": sample.rows_read, "dropped": dropped, "held_out": held_out, "used": used}


def _text(data: dict[str, Any], samples: Samples, args: argparse.Namespace) -> str:
    how = f"{args.estimator} estimate" + (f", blocks of {data['block_size']:,}" if data["block_size"] else "")
    noise = "; it can fall below 0 by chance" if data["mmd2"] < 0 else ""
    entries = [("MMD^2", f"{data['mmd2']:.6g} ({how}{noise})"), ("MMD", f"{data['mmd']:.6g}")]
    if data["lower"] is None:
        entries.append(("Interval", f"none, because the {args.kernel} kernel is unbounded"))
    else:
        level = f"{100 * (1 - args.delta):.10g}% confidence, for independent rows"
        entries.append(("Interval", f"{data['lower']:.6g} to {data['upper']:.6g} for the MMD ({level})"))
        entries.append(
            ("Drift", "yes: the interval excludes 0" if data["drift"] else "not shown: the interval includes 0")
        )
    kernel = args.kernel
    if "sigma" in data["kernel"]:
        kernel += f", sigma {data['kernel']['sigma']:.6g} ({'given' if args.sigma else 'the median distance'})"
    entries.append(("Kernel", kernel + (", on standardized columns" if args.standardize else "")))
    entries += [(side.title(), _rows_text(data[side])) for side in ("source", "target")]
    return aligned([*entries, columns_entry(samples)])


def _rows_text(rows: dict[str, Any]) -> str:
    spare = rows["rows"] - rows["dropped"] - rows["held_out"] - rows["used"]
    others = {"had missing values": rows["dropped"], "fitted the kernel": rows["held_out"], "had no partner": spare}
    rest = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
    total = counted(rows["rows"], "row")
    return f"{rows['file']}: " + (f"{rows['used']:,} of {total} ({rest})" if rest else total)
