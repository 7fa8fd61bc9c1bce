"""The speed of the torch loss, forward plus backward, against autograd through dense matrices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import credal_fast as cf
from bench.baselines import samples
from bench.rows import OPTIONS, Contest, Row

if TYPE_CHECKING:
    from torch import Tensor

WIDTH = 64


def by_expansion(a: Tensor, b: Tensor) -> Tensor:
    return ((a * a).sum(1, keepdim=True) + (b * b).sum(1)).addmm(a, b.T, alpha=-2)


def dense(squares: Callable[..., Tensor], sigma: float, x: Tensor, y: Tensor) -> Tensor:
    """For equal sizes."""
    n = len(x)
    xx, yy, xy = ((squares(a, b) * (-0.5 / sigma**2)).exp().sum() for a, b in ((x, x), (y, y), (x, y)))
    return (xx + yy - 2 * n) / (n * (n - 1)) - xy * (2 / n**2)


def forward_and_backward(rows: int) -> Contest:
    """Each contender returns its gradients by both samples, whose largest entry is about 1 / (100 rows)."""
    import torch

    from credal_fast.torch import mmd2

    def by_cdist(a: Tensor, b: Tensor) -> Tensor:
        return torch.cdist(a, b).square()

    *arrays, sigma = samples(rows, WIDTH)
    leaves = [torch.from_numpy(array).requires_grad_() for array in arrays]

    def step(loss: Callable[..., Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        return lambda: torch.autograd.grad(loss(*leaves), leaves)

    ours = partial(mmd2, kernel=cf.Gaussian(sigma), **OPTIONS)
    rivals = {"dense torch": partial(dense, by_expansion, sigma), "torch.cdist": partial(dense, by_cdist, sigma)}
    return Contest(step(ours), {name: step(loss) for name, loss in rivals.items()}, tolerance=2e-7 / rows)


ROWS = [
    Row("Forward and backward, {rows:,} vs {rows:,}", forward_and_backward, rows, target)
    for rows, target in ((4000, 3.0), (128, 1.0))
]
