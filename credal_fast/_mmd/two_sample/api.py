"""`mmd_test`, and the same on samples that are already validated."""

from __future__ import annotations

import math

from numpy.typing import ArrayLike

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Groups, Job
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.families import as_kernel
from credal_fast._kernels.holdout import pooled_scaling
from credal_fast._messages import Argument, Message
from credal_fast._mmd.mmd import open_call
from credal_fast._mmd.two_sample.dependent import read_groups, with_like_sizes
from credal_fast._mmd.two_sample.methods import METHODS
from credal_fast._mmd.two_sample.result import MMDTest
from credal_fast._mmd.two_sample.trial import Options, StoredBins, Trial
from credal_fast._mmd.two_sample.units import Bins, check_bins
from credal_fast._tables.samples import Columns


def mmd_test(
    X: Sample,
    Y: Sample,
    *,
    kernel: Kernel | None = None,
    method: str = "permutation",
    permutations: int = 999,
    alpha: float = 0.05,
    seed: int | None = None,
    bins: Bins = "auto",
    groups: tuple[ArrayLike, ArrayLike] | None = None,
    standardize: bool | None = None,
    missing: str = "error",
    backend: str = "auto",
    threads: int | None = None,
    precision: str | None = None,
    progress: Progress = None,
) -> MMDTest:
    """Test whether the independent rows of X and Y come from one distribution.

    Parameters
    ----------
    X : sample
        A row for each observation.
    Y : sample
        A row for each observation, with the columns of the first sample.
    kernel : Kernel, optional
        By default `Gaussian()`; an automatic bandwidth is the median distance among the pooled rows. "fuse" and "agg"
        try each member of a `Mixture` apart, with ten bandwidths in place of an automatic one and a given one as it
        is. Their default is `Mixture([Gaussian(), Laplacian()])`.
    method : "permutation", "fuse", "agg", "learned", "landmark", "cross", "linear" or "block"
        The first five are exact at any size: the permutation test; MMD-FUSE and MMDAgg, which also find shifts far
        finer than the median distance; a test that learns a scale for each column on half the rows, and so finds and
        names a change in a few columns of many; and the landmark test, which takes linear time. The others take no
        permutations and rely on a normal limit: cross-MMD, and the tests on `mmd2`'s linear and block estimates.
    permutations : int
        B, for the first five methods. With b of them reaching the statistic, the p-value is (b + 1) / (B + 1).
    alpha : float
        The level.
    seed : int, optional
        By default a fresh one, which the result records. A seed gives the same permutations on every backend.
    bins : "auto", int or None
        Each sample's rows go at random into bins of one size, which are permuted whole. That changes neither the
        statistic nor the level, and makes permutations nearly free. A number says how many bins the smaller sample
        fills at least; None permutes single rows. "auto" takes about 256 bins in all, from 2,049 rows on.
    groups : (labels of X's rows, labels of Y's rows), optional
        For rows that depend on one another within a group, such as a user or a day. Whole groups are permuted, and
        `bins` then holds groups. No label may be in both samples. Groups are thinned at random until their sizes are
        spread alike in the two samples, with a warning if that takes over a quarter of a sample's rows.
    standardize, missing
        See `credal_fast`.
    backend, threads, precision, progress
        See `credal_fast`.

    Returns
    -------
    MMDTest

    Examples
    --------
    >>> import credal_fast as cf
    >>> result = cf.mmd_test(range(20), range(1000, 1020), kernel=cf.Gaussian(10.0), permutations=99, seed=0)
    >>> result.pvalue, result.reject
    (0.01, True)
    """
    options = check_options(method, permutations, alpha, seed, bins)
    kernel = METHODS[method].default_kernel if kernel is None else as_kernel(kernel)
    samples, storage = {"X": X, "Y": Y}, METHODS[method].storage
    with open_call(
        samples, kernel, standardize, missing, backend, threads, precision, progress, storage=storage
    ) as call:
        x, y = call.samples
        if METHODS[method].scales and standardize is None and not (kernel.resolved or kernel.scale):
            standardize = None if call.columns.is_table else True
        kernel = pooled_scaling(kernel, standardize, call)  # so that permutations stay exact
        grouped = read_groups(groups, samples, [len(x), len(y)])
        return run_test({"X": x, "Y": y}, kernel, call.columns, call.job, options, grouped)


def check_options(method: str, permutations: int, alpha: float, seed: int | None, bins: Bins = "auto") -> Options:
    return Options(
        scalars.choice(method, "method", METHODS),
        scalars.integer(permutations, "permutations", 1),
        scalars.probability(alpha, "alpha"),
        scalars.given_or_fresh_seed(seed),
        check_bins(bins),
    )


def run_test(
    samples: dict[str, Array],
    kernel: Kernel,
    columns: Columns,
    job: Job,
    options: Options,
    groups: list[Groups] | None = None,
    stored: StoredBins | None = None,
) -> MMDTest:
    """`samples` has two entries, under the names that messages use."""
    for name, sample in samples.items():
        if len(sample) < 2:
            template = "{sample} needs at least 2 rows for a test, got {rows}"
            raise ValueError(Message("few_rows", template, sample=Argument(name), rows=len(sample)))
    (x, y), method = samples.values(), METHODS[options.method]
    if not method.permutes and (groups is not None or isinstance(options.bins, int)):
        template = "{option} is for the tests that permute rows, and {method} does not"
        option, chosen = Argument("bins" if groups is None else "groups"), Argument("method", options.method)
        raise ValueError(Message("no_permutations", template, option=option, method=chosen))
    if groups is not None:
        (x, y), groups = with_like_sizes([x, y], groups, options.seed)
    trial = method.prepare(Trial(x, y, tuple(samples), groups, kernel, columns, job, options, stored))
    verdict = method.decide(trial)
    reject = verdict.pvalue <= options.alpha
    return MMDTest(
        verdict.statistic,
        verdict.pvalue,
        reject,
        verdict.threshold,
        verdict.null,
        trial.kernel,
        options.method,
        options.alpha,
        options.seed,
        permutations=options.permutations if method.permutes else None,
        can_reject=reject or (verdict.enough_splits and verdict.threshold < math.inf),
        rows=verdict.rows or (len(trial.x), len(trial.y)),
        columns=columns.names,
        relevance=trial.relevance,
    )
