"""The table of two-sample tests. A new method needs a row here, and a line in `mmd_test`'s docstring."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from credal_fast._chunked.storage import Storage
from credal_fast._kernels.base import Kernel
from credal_fast._kernels.families import Gaussian, Laplacian, Mixture
from credal_fast._mmd.two_sample import grids, learned, normal, permuting, projected
from credal_fast._mmd.two_sample.trial import Trial, Verdict

_TWO_FAMILIES = Mixture([Gaussian(), Laplacian()])


class Method(NamedTuple):
    decide: Callable[[Trial], Verdict]
    prepare: Callable[[Trial], Trial] = Trial.with_median_bandwidth
    """Resolves the kernel, and takes away any rows that this spends."""
    permutes: bool = True
    """Whether it takes `permutations`, `bins` and `groups`, and is exact."""
    searches: bool = False
    """Whether it looks for a better bandwidth than the median distance."""
    scales: bool = False
    """Whether it starts from scaled columns by default, even those of a bare array."""
    default_kernel: Kernel = Gaussian()
    storage: Storage = Storage.DISK
    """Where its samples may lie."""


METHODS = {
    "permutation": Method(permuting.single_kernel_test),
    "fuse": Method(
        permuting.fuse_test, partial(grids.with_grids, grids.FUSE), searches=True, default_kernel=_TWO_FAMILIES
    ),
    "agg": Method(
        permuting.agg_test, partial(grids.with_grids, grids.AGG), searches=True, default_kernel=_TWO_FAMILIES
    ),
    "learned": Method(permuting.single_kernel_test, learned.with_learned_scales, scales=True),
    "landmark": Method(projected.landmark_test, projected.prepared, storage=Storage.CLUSTER),
    "cross": Method(normal.cross_test, permutes=False, storage=Storage.MEMORY),
    "linear": Method(normal.paired_test, permutes=False),
    "block": Method(normal.paired_test, permutes=False),
}
