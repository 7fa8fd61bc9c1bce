"""What each method of `mmd_test` is given, and what it hands back."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

from credal_fast._arrays.convert import Array
from credal_fast._backends.protocol import Groups, GroupSums, Job, Terms
from credal_fast._kernels.base import Kernel, describe, fit_kernel
from credal_fast._messages import Argument, Message
from credal_fast._mmd.two_sample.units import Bins
from credal_fast._tables.samples import Columns

StoredBins: TypeAlias = dict[Hashable, tuple[Groups, GroupSums]]
"""What a `Reference` keeps between tests: bins of its rows and the sums between them, by arithmetic and bin size."""


class Options(NamedTuple):
    method: str
    permutations: int
    alpha: float
    seed: int
    bins: Bins


class Trial(NamedTuple):
    """Two validated samples of at least 2 rows, and how to test them."""

    x: Array
    y: Array
    names: tuple[str, ...]
    """What messages call the two samples."""
    groups: list[Groups] | None
    kernel: Kernel
    columns: Columns
    job: Job
    options: Options
    stored: StoredBins | None = None
    """If x is a `Reference`'s, with this kernel."""
    relevance: dict[Hashable, float] | None = None

    @property
    def terms(self) -> Terms:
        return describe(self.kernel, self.columns)

    def require_bounded(self) -> None:
        if not self.kernel.bounded:
            template = "{method} needs a Gaussian, Laplacian, Matern or RationalQuadratic `kernel`; got {given}"
            method = Argument("method", self.options.method)
            raise ValueError(Message("unbounded_kernel", template, method=method, given=repr(self.kernel)))

    def with_median_bandwidth(self) -> Trial:
        """The median is that of the pooled rows as a set, so a permutation test stays exact."""
        quiet = self.job._replace(report=None)
        return self._replace(kernel=fit_kernel(self.kernel, [self.x, self.y], self.columns, quiet, exchangeable=True))


class Verdict(NamedTuple):
    """`statistic > threshold` exactly when `pvalue <= alpha`."""

    statistic: float
    pvalue: float
    threshold: float
    null: Array | None = None
    enough_splits: bool = True
    """Whether the rows can be split in the 1/alpha ways that a rejection needs."""
    rows: tuple[int, int] | None = None
    """How many rows of each sample were used, if not all."""
