"""The speed comparisons of the two-sample tests. Each contender returns the observed statistic.

alibi-detect needs an environment of its own; set CREDAL_FAST_ALIBI_PYTHON to its interpreter to include it.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import credal_fast as cf
from bench import contests
from bench.baselines import Array
from bench.timing import Contest

ALIBI_PYTHON = os.environ.get("CREDAL_FAST_ALIBI_PYTHON")


def ours(x: Array, y: Array, permutations: int, **options: Any) -> float:
    common = {"seed": 0, "threads": contests.THREADS, "progress": False, "backend": "cpp"}
    return cf.mmd_test(x, y, permutations=permutations, **common, **options).statistic


def dense_torch(x: Array, y: Array, sigma: float, permutations: int) -> float:
    """For equal sizes: K from one product and an exp in place, and then one product with all vectors of signs."""
    n, gamma = len(x), 0.5 / sigma**2
    z = torch.from_numpy(np.concatenate([x, y]))
    norms = -gamma * (z * z).sum(1, keepdim=True)
    ones = torch.ones_like(norms)
    matrix = (torch.hstack([2 * gamma * z, norms, ones]) @ torch.hstack([z, ones, norms]).T).exp_().fill_diagonal_(0)
    signs = np.tile(np.repeat(np.float32([1, -1]), n), (permutations + 1, 1))
    np.random.default_rng(0).permuted(signs[1:], axis=1, out=signs[1:])
    vectors = torch.from_numpy(signs)
    forms, total = (vectors @ matrix).mul_(vectors).sum(1).double(), matrix.sum(1).double().sum()
    return float(((total + forms) / (2 * n * (n - 1)) - (total - forms) / (2 * n * n))[0])


class Alibi:
    """A detector that waits in another process, so that a call costs its test and not its imports."""

    def __init__(self, x: Array, y: Array, sigma: float, permutations: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder) / "samples.npz", x=x, y=y)
            arguments = ALIBI_PYTHON, Path(__file__).with_name("alibi_worker.py"), path, sigma, permutations
            command = list(map(str, (*arguments, contests.THREADS)))
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            self._answer()

    def _answer(self) -> str:
        for line in self._process.stdout:  # its libraries print there too
            if line.startswith("answer:"):
                return line.removeprefix("answer:")
        raise RuntimeError(f"alibi-detect failed under {ALIBI_PYTHON}")

    def __call__(self) -> float:
        print(file=self._process.stdin, flush=True)
        return float(self._answer())

    def close(self) -> None:
        self._process.communicate()


def against_dense_torch() -> Contest:
    x, y, sigma = contests.samples(4000, 32)
    rival = partial(dense_torch, x, y, sigma, 999)
    return Contest(partial(ours, x, y, 999, kernel=cf.Gaussian(sigma)), {"dense torch": rival}, 3.0)


def against_alibi() -> Contest:
    x, y, sigma = contests.samples(1000, 32)
    rival = Alibi(x, y, sigma, 1000)
    return Contest(
        partial(ours, x, y, 1000, kernel=cf.Gaussian(sigma)), {"alibi-detect": rival}, 300.0, close=rival.close
    )


def fuse(rows: int) -> Contest:
    """Both sides choose their bandwidths. At a ratio of 1, 20 kernels cost 20 tests."""
    x, y, _ = contests.samples(rows, 32)
    single = partial(ours, x, y, 999)
    return Contest(partial(single, method="fuse"), {"one permutation test": single}, 1.0, tolerance=None, work=20.0)


CONTESTS: dict[str, Callable[[], Contest]] = {
    "Permutation test against dense torch, 4,000 vs 4,000": against_dense_torch,
    **({"Permutation test against alibi-detect, 1,000 vs 1,000": against_alibi} if ALIBI_PYTHON else {}),
    **{f"MMD-FUSE per kernel, {rows:,} vs {rows:,}": partial(fuse, rows) for rows in (1000, 4000)},
}
