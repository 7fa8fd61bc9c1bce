"""The types of the public functions' arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray


class Shaped(Protocol):
    """A table, a tensor, or a sparse, CuPy or Dask array."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


Sample: TypeAlias = ArrayLike | Shaped
"""A row for each observation."""

Pair: TypeAlias = Sequence[ArrayLike] | NDArray[Any]
"""Values for the rows of the first sample, and those for the second."""
