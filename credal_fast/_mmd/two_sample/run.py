"""A test on validated samples: its options, its kernel, its method and its warnings."""

from __future__ import annotations

import math
import os
from typing import NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._arrays.device import is_on_device
from credal_fast._arrays.memory import require_memory
from credal_fast._backends.protocol import Groups, Job, Terms
from credal_fast._chunked.lazy import is_on_dask
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._messages import Argument, Message
from credal_fast._mmd import paired
from credal_fast._mmd.degenerate import warn_if_degenerate, warn_if_terms_degenerate
from credal_fast._mmd.exact import without_linear_offset
from credal_fast._mmd.landmarks.basis import require_bounded
from credal_fast._mmd.two_sample import normal, projected, ranks
from credal_fast._mmd.two_sample.dependent import with_like_sizes
from credal_fast._mmd.two_sample.grids import with_grids
from credal_fast._mmd.two_sample.relabel import relabel
from credal_fast._mmd.two_sample.result import MMDTest, Verdict
from credal_fast._mmd.two_sample.units import Bins, Units, check_bins, of_groups, of_rows
from credal_fast._tables.samples import Columns
from credal_fast._warnings import warn

GRID_METHODS = ("fuse", "agg")
PERMUTING_METHODS = ("permutation", *GRID_METHODS, "landmark")
PAIRING_METHODS = ("linear", "block")
METHODS = (*PERMUTING_METHODS, "cross", *PAIRING_METHODS)

_SEED_BYTES = 6  # any reader of JSON holds such a number exactly


class Options(NamedTuple):
    method: str
    permutations: int
    alpha: float
    seed: int
    bins: Bins


def check_options(method: str, permutations: int, alpha: float, seed: int | None, bins: Bins = "auto") -> Options:
    return Options(
        scalars.choice(method, "method", METHODS),
        scalars.integer(permutations, "permutations", 1),
        scalars.probability(alpha, "alpha"),
        int.from_bytes(os.urandom(_SEED_BYTES), "little") if seed is None else scalars.seed(seed),
        check_bins(bins),
    )


def storage_for(method: str) -> Storage:
    """The cross test pools its rows in memory."""
    return {"cross": Storage.MEMORY, "landmark": Storage.CLUSTER}.get(method, Storage.DISK)


def run_test(
    samples: dict[str, Array],
    kernel: Kernel,
    columns: Columns,
    job: Job,
    options: Options,
    groups: list[Groups] | None = None,
) -> MMDTest:
    """`samples` has two entries, under the names that messages use."""
    for name, sample in samples.items():
        if len(sample) < 2:
            template = "{sample} needs at least 2 rows for a test, got {rows}"
            raise ValueError(Message("few_rows", template, sample=Argument(name), rows=len(sample)))
    x, y = samples.values()
    if options.method not in PERMUTING_METHODS and (groups is not None or isinstance(options.bins, int)):
        template = "{option} is for the tests that permute rows, and {method} does not"
        option, method = Argument("bins" if groups is None else "groups"), Argument("method", options.method)
        raise ValueError(Message("no_permutations", template, option=option, method=method))
    if options.method == "landmark":
        require_bounded(kernel)
        if options.bins is None:
            raise ValueError(Message("no_bins", "`method='landmark'` permutes bins, so it cannot take `bins=None`"))
        if len(x) + len(y) <= projected.MOST_EXACT_ROWS and (is_on_dask(x) or is_on_dask(y)):
            x, y = x[:], y[:]
    if groups is not None:
        (x, y), groups = with_like_sizes([x, y], groups, options.seed)
    if options.method == "cross" and not is_on_device(x):
        size = 2 * (len(x) + len(y)) * x.shape[1] * max(x.itemsize, y.itemsize)  # joined, and then shuffled
        require_memory(
            size,
            f"pooling {len(x):,} and {len(y):,} rows",
            Message("remedy", "`method='block'` reads them a chunk at a time"),
        )
    idle = job._replace(report=None)
    if options.method in GRID_METHODS:
        kernel = with_grids(kernel, options.method, [x, y], columns, idle)
    else:
        kernel = fit_kernel(kernel, [x, y], columns, idle, exchangeable=True)
    terms = describe(kernel, columns)
    if options.method in PERMUTING_METHODS:
        if groups is None:
            units = of_rows(len(x), len(y), options.bins, options.seed, idle, few=_projects(options, x, y))
        else:
            units = of_groups(groups[0], groups[1], options.bins, options.seed, idle)
        _warn_of_few_splits(units, groups is not None, options)
        verdict = _by_permutations(terms, kernel.bounded, x, y, units, job, options)
    else:
        verdict = _by_normal_limit(terms, kernel.bounded, samples, job, options)
    statistic, pvalue, threshold, null = verdict
    reject = pvalue <= options.alpha
    return MMDTest(statistic, pvalue, reject, threshold, null, kernel, options.method, options.alpha, options.seed)


def _projects(options: Options, x: Array, y: Array) -> bool:
    return options.method == "landmark" and len(x) + len(y) > projected.MOST_EXACT_ROWS


def _warn_of_few_splits(units: Units, grouped: bool, options: Options) -> None:
    count, marked = len(units.given), int(units.given.sum())
    if (grouped or not units.single_rows) and count * options.alpha < 2:
        splits = math.comb(count, marked) // (1 + (2 * marked == count and not len(units.fixed)))
        if splits < 1 / options.alpha:
            template = "{first} and {second} {units} can be split in only {splits} ways, too few to reject at {alpha}"
            what = Argument("groups" if grouped and not isinstance(options.bins, int) else "bins")
            fields = {"first": marked, "second": count - marked, "units": what, "splits": splits}
            warn(Message("never_rejects", template, alpha=Argument("alpha", options.alpha), **fields))


def _by_permutations(
    terms: Terms, bounded: bool, x: Array, y: Array, units: Units, job: Job, options: Options
) -> Verdict:
    method, permutations, alpha, seed, _ = options
    if not ranks.rejecting_ranks(permutations, alpha):
        template = (
            "with {given} the p-value is at least {least:.3g}, so the test can never reject at {alpha}; "
            "use at least {needed}"
        )
        given, level = Argument("permutations", permutations), Argument("alpha", alpha)
        needed = ranks.fewest_permutations(alpha)
        warn(Message("never_rejects", template, given=given, least=1 / (permutations + 1), alpha=level, needed=needed))
    separate = method in GRID_METHODS
    weights = np.array([term.weight for term in terms] if separate else [1.0])
    members = tuple(term._replace(weight=1.0) for term in terms) if separate else terms
    # For each split: its bits, twice while they are stacked, and some eight float64 values for each kernel.
    size = (permutations + 1) * (8 * math.ceil(len(units.given) / 32) + 64 * len(weights))
    require_memory(
        size,
        f"permutations={permutations} of {len(x) + len(y):,} rows",
        Message("remedy", "use fewer, or `method='cross'`"),
    )
    if not units.single_rows or _projects(options, x, y):
        runs = len(units.groups.sizes)
        require_memory(32 * len(weights) * runs**2, f"the sums of {runs:,} bins", Message("remedy", "use fewer `bins`"))
    if _projects(options, x, y):
        splits = projected.relabel_projected(terms, x, y, job, permutations, seed, units)
        warn_if_terms_degenerate(float(np.abs(splits.mmd2).max()), terms, x, y, job)
        return ranks.single(splits, alpha)
    splits = relabel(members, separate, x, y, job, permutations, seed, units)
    if bounded:
        warn_if_degenerate(splits.given_sums(len(x), len(y), weights), terms, x, y, job)
    if method == "fuse":
        # The marked rows on average, which are the same in every split unless groups vary in size.
        moving, fixed = np.split(units.groups.sizes, [len(units.given)])
        ones = int(moving.sum()) * int(units.given.sum()) // len(moving) + int(fixed[units.fixed].sum())
        return ranks.fuse(splits, weights, ones, len(x) + len(y) - ones, alpha)
    return ranks.aggregate(splits, weights, alpha) if method == "agg" else ranks.single(splits, alpha)


def _by_normal_limit(terms: Terms, bounded: bool, samples: dict[str, Array], job: Job, options: Options) -> Verdict:
    method, _, alpha, seed, _ = options
    x, y = samples.values()
    x, y, job = without_linear_offset(terms, x, y, job)
    if method == "cross":
        estimate = normal.cross_estimate(terms, x, y, job, alpha, seed)
    else:
        size = paired.check_block_size(None, method, len(x), len(y))
        paired.announce_unused_rows(method, {name: len(sample) for name, sample in samples.items()}, size, True)
        estimate = normal.paired_estimate(terms, method, x, y, size, job, seed)
    verdict = normal.verdict(estimate, alpha)
    if bounded:
        warn_if_terms_degenerate(estimate.error, terms, x, y, job)
    if estimate.largest_z <= normal.critical_z(alpha):
        verdict = verdict._replace(threshold=math.inf, pvalue=max(verdict.pvalue, math.nextafter(alpha, 1)))
        template = "with {m} and {n} rows the {method} test can never reject at {alpha}; use `method='permutation'`"
        warn(Message("never_rejects", template, m=len(x), n=len(y), method=method, alpha=Argument("alpha", alpha)))
    return verdict
