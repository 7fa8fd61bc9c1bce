"""The tests that rank the given split of the pooled rows among random ones. Their level is exact."""

from __future__ import annotations

import math

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._arrays.memory import require_memory
from credal_fast._messages import Argument, Message
from credal_fast._mmd.degenerate import warn_if_terms_degenerate
from credal_fast._mmd.two_sample import ranks, stored
from credal_fast._mmd.two_sample.relabel import Splits, relabel
from credal_fast._mmd.two_sample.trial import Trial, Verdict
from credal_fast._mmd.two_sample.units import Units, of_groups, of_rows
from credal_fast._warnings import warn


def single_kernel_test(trial: Trial) -> Verdict:
    units, splits, _ = _relabelled(trial, separate=False)
    return checked(ranks.single(splits, trial.options.alpha), units, trial)


def fuse_test(trial: Trial) -> Verdict:
    units, splits, weights = _relabelled(trial, separate=True)
    # The marked rows on average, which are the same in every split unless groups vary in size.
    moving, fixed = np.split(units.groups.sizes, [len(units.given)])
    marked = int(moving.sum()) * int(units.given.sum()) // len(moving) + int(fixed[units.fixed].sum())
    others = len(trial.x) + len(trial.y) - marked
    return checked(ranks.fuse(splits, weights, marked, others, trial.options.alpha), units, trial)


def agg_test(trial: Trial) -> Verdict:
    units, splits, weights = _relabelled(trial, separate=True)
    return checked(ranks.aggregate(splits, weights, trial.options.alpha), units, trial)


def _relabelled(trial: Trial, separate: bool) -> tuple[Units, Splits, Array]:
    """With `separate`, each of the kernel's terms is a kernel of its own. The array holds the kernels' weights."""
    x, y, job, terms = trial.x, trial.y, trial.job, trial.terms
    weights = np.array([term.weight for term in terms] if separate else [1.0])
    members = tuple(term._replace(weight=1.0) for term in terms) if separate else terms
    units = units_of(trial, len(weights))
    if stored.applies(trial):
        splits = stored.relabel(trial, terms, units)
    else:
        splits = relabel(members, separate, x, y, job, trial.options.permutations, trial.options.seed, units)
    if not trial.relevance:  # with no shift to find, learning may end at any bandwidth
        warn_if_terms_degenerate(splits.mmd2, terms, x, y, job)
    return units, splits, weights


def units_of(trial: Trial, kernels: int, *, few: bool = False) -> Units:
    """What the test permutes, if the sums for that many kernels fit in memory. `few` is as in `of_rows`."""
    _, permutations, _, seed, bins = trial.options
    m, n, quiet = len(trial.x), len(trial.y), trial.job._replace(report=None)
    if stored.applies(trial):
        units = stored.units_of(trial)
    elif trial.groups is None:
        units = of_rows(m, n, bins, seed, quiet, few=few)
    else:
        units = of_groups(trial.groups[0], trial.groups[1], bins, seed, quiet)
    # For each split: its bits, twice while they are stacked, and some eight float64 values for each kernel.
    size = (permutations + 1) * (8 * math.ceil(len(units.given) / 32) + 64 * kernels)
    remedy = Message("remedy", "use fewer, or `method='cross'`")
    require_memory(size, f"permutations={permutations} of {m + n:,} rows", remedy)
    if few or not units.single_rows:
        runs = len(units.groups.sizes)
        require_memory(32 * kernels * runs**2, f"the sums of {runs:,} bins", Message("remedy", "use fewer `bins`"))
    return units


def checked(verdict: Verdict, units: Units, trial: Trial) -> Verdict:
    """Warns if there are too few permutations, bins or groups ever to reject."""
    _, permutations, alpha, _, bins = trial.options
    level = Argument("alpha", alpha)
    if verdict.threshold == math.inf:
        template = (
            "with {given} the p-value is at least {least:.3g}, so the test can never reject at {alpha}; "
            "use at least {needed}"
        )
        given, needed = Argument("permutations", permutations), ranks.fewest_permutations(alpha)
        warn(Message("never_rejects", template, given=given, least=1 / (permutations + 1), alpha=level, needed=needed))
    count, marked = len(units.given), int(units.given.sum())
    if count * alpha >= 2:  # there are at least count / 2 splits
        return verdict
    splits = math.comb(count, marked) // (1 + (2 * marked == count and not len(units.fixed)))
    if splits < 1 / alpha and (trial.groups is not None or not units.single_rows):
        template = "{first} and {second} {units} can be split in only {splits} ways, too few to reject at {alpha}"
        what = Argument("bins" if trial.groups is None or isinstance(bins, int) else "groups")
        fields = {"first": marked, "second": count - marked, "units": what, "splits": splits}
        warn(Message("never_rejects", template, alpha=level, **fields))
    return verdict._replace(enough_splits=splits >= 1 / alpha)
