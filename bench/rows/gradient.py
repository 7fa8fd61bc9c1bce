"""The speed of the torch loss, forward plus backward, against autograd through dense matrices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import credal_fast as cf
from bench.baselines import samples
from bench.rows import OPTIONS, THREADS, Contest, Row

if TYPE_CHECKING:
    from torch import Tensor

PROBLEMS = 256


def by_expansion(a: Tensor, b: Tensor) -> Tensor:
    return ((a * a).sum(1, keepdim=True) + (b * b).sum(1)).addmm(a, b.T, alpha=-2)


def dense(squares: Callable[..., Tensor], sigma: float, x: Tensor, y: Tensor) -> Tensor:
    """For equal sizes."""
    n = len(x)
    xx, yy, xy = ((squares(a, b) * (-0.5 / sigma**2)).exp().sum() for a, b in ((x, x), (y, y), (x, y)))
    return (xx + yy - 2 * n) / (n * (n - 1)) - xy * (2 / n**2)


def forward_and_backward(rows: int, width: int, mapped: bool = False) -> Contest:
    """Each contender returns its gradients by both samples, whose largest entry is about 1 / (100 rows)."""
    import torch

    from credal_fast.torch import mmd2

    def by_cdist(a: Tensor, b: Tensor) -> Tensor:
        return torch.cdist(a, b).square()

    *arrays, sigma = samples(rows * (PROBLEMS if mapped else 1), width)
    leaves = [
        torch.from_numpy(array.reshape(-1, rows, width) if mapped else array).requires_grad_() for array in arrays
    ]

    def step(loss: Callable[..., Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        total = (lambda *batches: torch.vmap(loss)(*batches).sum()) if mapped else loss
        return lambda: torch.autograd.grad(total(*leaves), leaves)

    ours = partial(mmd2, kernel=cf.Gaussian(sigma), **OPTIONS)
    rivals = {"dense torch": partial(dense, by_expansion, sigma), "torch.cdist": partial(dense, by_cdist, sigma)}
    return Contest(step(ours), {name: step(loss) for name, loss in rivals.items()}, tolerance=2e-7 / rows)


def mapped_forward(is_product: bool, rows: int) -> Contest:
    """The loss or a kernel product, under `vmap` and with no backward pass."""
    import torch

    from credal_fast.torch import gram_matvec, mmd2

    *arrays, sigma = samples(rows * PROBLEMS, 16)
    x, y = (torch.from_numpy(array.reshape(PROBLEMS, rows, 16)) for array in arrays)

    def dense_product(a: Tensor, b: Tensor, v: Tensor) -> Tensor:
        return (by_expansion(a, b) * (-0.5 / sigma**2)).exp() @ v

    inputs = (x, y, y[:, :, :1] / rows) if is_product else (x, y)
    ours = partial(gram_matvec if is_product else mmd2, kernel=cf.Gaussian(sigma), threads=THREADS)
    theirs = dense_product if is_product else partial(dense, by_expansion, sigma)
    mapped = [partial(torch.vmap(function), *inputs) for function in (ours, theirs)]
    return Contest(mapped[0], {"dense torch": mapped[1]}, tolerance=2e-6)


def row(name: str, rows: int, width: int, target: float, mapped: bool = False) -> Row:
    contest = partial(forward_and_backward, width=width, mapped=mapped)
    return Row(f"{name}, {{rows:,}} vs {{rows:,}}, d = {width:,}", contest, rows, target)


HEADLINES = (4000, 64, 3.0), (128, 64, 1.0), (128, 2048, 1.5), (1024, 512, 1.5)
WIDE = (32, 512, 1.0), (32, 2048, 1.0), (128, 512, 1.5), (1024, 2048, 1.5), (4096, 512, 1.5), (4096, 2048, 1.5)
ROWS = [
    *(row("Forward and backward", *size) for size in HEADLINES),
    *(row("Wide loss", *size) for size in WIDE),
    row(f"Loss under vmap, {PROBLEMS} problems", 32, 16, 1.0, mapped=True),
    Row(f"Loss under vmap, forward only, {PROBLEMS} problems", partial(mapped_forward, False), 32, 1.0),
    Row(f"Product under vmap, {PROBLEMS} problems", partial(mapped_forward, True), 32, 1.0),
]
