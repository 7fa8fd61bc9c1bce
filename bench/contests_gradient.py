"""The speed of the torch loss, forward plus backward, against autograd through dense matrices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

import credal_fast as cf
from bench.baselines import samples
from bench.contests import THREADS
from bench.timing import Contest
from credal_fast.torch import mmd2

WIDTH = 64


def by_expansion(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.addmm((a * a).sum(1, keepdim=True) + (b * b).sum(1), a, b.T, alpha=-2)


def by_cdist(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.cdist(a, b).square()


def dense(squares: Callable[..., torch.Tensor], sigma: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """For equal sizes."""
    n = len(x)
    xx, yy, xy = ((squares(a, b) * (-0.5 / sigma**2)).exp().sum() for a, b in ((x, x), (y, y), (x, y)))
    return (xx + yy - 2 * n) / (n * (n - 1)) - xy * (2 / n**2)


def forward_and_backward(rows: int, target: float) -> Contest:
    """Each contender returns its gradients by both samples, whose largest entry is about 1 / (100 rows)."""
    *arrays, sigma = samples(rows, WIDTH)
    leaves = [torch.from_numpy(array).requires_grad_() for array in arrays]

    def step(loss: Callable[..., torch.Tensor]) -> Callable[[], tuple[torch.Tensor, ...]]:
        return lambda: torch.autograd.grad(loss(*leaves), leaves)

    ours = partial(mmd2, kernel=cf.Gaussian(sigma), threads=THREADS, progress=False, backend="cpp")
    rivals = {"dense torch": partial(dense, by_expansion, sigma), "torch.cdist": partial(dense, by_cdist, sigma)}
    return Contest(step(ours), {name: step(loss) for name, loss in rivals.items()}, target, tolerance=2e-7 / rows)


CONTESTS: dict[str, Callable[[], Contest]] = {
    f"Forward and backward, {rows:,} vs {rows:,}": partial(forward_and_backward, rows, target)
    for rows, target in ((4000, 3.0), (128, 1.0))
}
