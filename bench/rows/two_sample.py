"""The speed comparisons of the two-sample tests. Each contender returns the observed statistic.

alibi-detect needs an environment of its own; set CREDAL_FAST_ALIBI_PYTHON to its interpreter to include it.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import credal_fast as cf
from bench.baselines import Array, samples
from bench.rows import OPTIONS, THREADS, Contest, Row, mmd2

ALIBI_PYTHON = os.environ.get("CREDAL_FAST_ALIBI_PYTHON")


def ours(x: Array, y: Array, permutations: int, **options: Any) -> float:
    return cf.mmd_test(x, y, permutations=permutations, seed=0, **OPTIONS, **options).statistic


def dense_torch(x: Array, y: Array, sigma: float, permutations: int) -> float:
    """For equal sizes: K from one product and an exp in place, and then one product with all vectors of signs."""
    import torch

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
            arguments = ALIBI_PYTHON, Path(__file__).parents[1] / "alibi_worker.py", path, sigma, permutations
            command = list(map(str, (*arguments, THREADS)))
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


def against_dense_torch(rows: int) -> Contest:
    x, y, sigma = samples(rows, 32)
    rival = partial(dense_torch, x, y, sigma, 999)
    return Contest(partial(ours, x, y, 999, kernel=cf.Gaussian(sigma)), {"dense torch": rival})


def against_alibi(rows: int) -> Contest:
    x, y, sigma = samples(rows, 32)
    rival = Alibi(x, y, sigma, 1000)
    return Contest(partial(ours, x, y, 1000, kernel=cf.Gaussian(sigma)), {"alibi-detect": rival}, close=rival.close)


def fuse(rows: int) -> Contest:
    """Both sides choose their bandwidths. At a ratio of 1, 20 kernels cost 20 tests."""
    x, y, _ = samples(rows, 32)
    single = partial(ours, x, y, 999)
    return Contest(partial(single, method="fuse"), {"one permutation test": single}, tolerance=None, work=20.0)


def large_test(rows: int) -> Contest:
    """The bandwidth's fit is included."""
    x, y, _ = samples(rows, 16)

    def verify(result: Any) -> None:
        np.testing.assert_allclose(result.statistic, mmd2(x, y, kernel=result.kernel), rtol=0, atol=1e-6)

    return Contest(partial(cf.mmd_test, x, y, permutations=199, seed=0, **OPTIONS), {}, verify=verify)


ROWS = [
    Row("Permutation test against dense torch, {rows:,} vs {rows:,}", against_dense_torch, 4000, 3.0),
    *(Row("MMD-FUSE per kernel, {rows:,} vs {rows:,}", fuse, rows, 1.0) for rows in (1000, 4000)),
    Row("Memory of a permutation test, {rows:,} vs {rows:,}", large_test, 50_000, memory=200e6, growth=15),
]
if ALIBI_PYTHON:
    ROWS.append(Row("Permutation test against alibi-detect, {rows:,} vs {rows:,}", against_alibi, 1000, 300.0))
