"""What a default `certify` costs on large samples, in units of one exact MMD and in memory."""

import resource
import sys

import numpy as np

import credal_fast as cf
from bench.timing import once


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def add_arguments(parser):
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--columns", type=int, default=64)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--threads", type=int)


def run(args):
    common = {"backend": args.backend, "threads": args.threads}

    rng = np.random.default_rng(0)
    source, target = rng.standard_normal((2, args.rows, args.columns), dtype=args.dtype)
    target[:, 0] += 0.5
    losses = rng.random(args.rows) < 0.15 + 0.1 * np.tanh(source[:, 0])
    cf.certify(source[:2100], target[:100], losses[:2100], **common)  # loads and compiles what is needed

    kernel = cf.Gaussian().fit(source, **common)
    _, one_mmd = once(lambda: cf.mmd2(source, target, kernel=kernel, **common))
    result, seconds = once(lambda: cf.certify(source, target, losses, **common))
    print(result)
    print(f"\n{args.rows:,} x {args.rows:,} rows, {args.columns} columns, {args.dtype}")
    print(f"true risk {0.15 + 0.1 * np.tanh(target[:, 0]).mean():.3f}")
    print(
        f"MMD {result.mmd:.4f}, after weights {result.radius:.4f}; {result.effective_sample_size:,.0f} effective rows"
    )
    print(f"one exact MMD {one_mmd:.2f} s; certify {seconds:.2f} s, or {seconds / one_mmd:.1f} times that")
    print(f"peak memory of the whole process {peak_megabytes():.0f} MB")
