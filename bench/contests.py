"""The speed comparisons, by name. Each is built on demand, since some hold gigabytes."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn.metrics.pairwise import rbf_kernel

import credal_fast as cf
from bench import baselines
from bench.baselines import samples
from bench.timing import Contest

THREADS = 2
ROWS = 8000
PAIRS = 2 * ROWS * ROWS - ROWS
GAUSSIAN_TARGETS = {3: 3.0, 16: 2.2, 128: 1.4, 768: 1.1}

mmd2 = partial(cf.mmd2, threads=THREADS, progress=False, backend="cpp")


def gaussian(width: int, dtype: type, target: float) -> Contest:
    x, y, sigma = samples(ROWS, width, dtype)
    experts = {
        "torch": partial(baselines.tiled_torch, x, y, sigma),
        "NumPy": partial(baselines.tiled_numpy, x, y, sigma),
    }
    libraries = {
        "KeOps": partial(baselines.keops, x, y, sigma),
        "scikit-learn": partial(baselines.sklearn_mmd2, x, y, "rbf", 0.5 / sigma**2),
    }
    return Contest(
        partial(mmd2, x, y, kernel=cf.Gaussian(sigma)), experts, target, libraries if dtype is np.float32 else {}
    )


def sgemm_rate() -> Contest:
    x, y, sigma = samples(ROWS, 768)
    side = 4096
    a, out = samples(side, side)[0], np.empty((side, side), np.float32)
    b = a.copy()
    tensors = [torch.from_numpy(matrix) for matrix in (a, b, out)]
    rivals = {"NumPy": partial(np.matmul, a, b, out=out), "torch": partial(torch.mm, *tensors[:2], out=tensors[2])}
    return Contest(
        partial(mmd2, x, y, kernel=cf.Gaussian(sigma)), rivals, 0.85, tolerance=None, work=PAIRS * 768 / side**3
    )


def laplacian() -> Contest:
    x, y, _ = samples(ROWS, 16)
    rival = partial(baselines.sklearn_mmd2, x, y, "laplacian", 1 / 18)
    return Contest(partial(mmd2, x, y, kernel=cf.Laplacian(18.0)), {"scikit-learn": rival}, 5.0)


def gram() -> Contest:
    x, y, sigma = samples(ROWS, 16)
    ours = partial(cf.gram, x, y, kernel=cf.Gaussian(sigma), threads=THREADS, progress=False, backend="cpp")
    return Contest(ours, {"scikit-learn": partial(rbf_kernel, x, y, gamma=0.5 / sigma**2)}, 3.0)


def linear() -> Contest:
    x, y, sigma = samples(2_000_000, 64)
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), estimator="linear", shuffle=False)
    return Contest(ours, {"NumPy": partial(baselines.linear_numpy, x, y, sigma)}, 3.0)


def block(width: int, shuffle: bool) -> Contest:
    blocks, size = 1000, 256
    x, y, sigma = samples(blocks * size, width)
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), estimator="block", block_size=size, shuffle=shuffle)
    exact = partial(mmd2, x[:ROWS], y[:ROWS], kernel=cf.Gaussian(sigma))
    return Contest(ours, {"exact": exact}, 0.7, tolerance=None, work=blocks * (2 * size * size - size) / PAIRS)


def small(dtype: type) -> Contest:
    x, y, sigma = samples(64, 16, dtype)
    ours = partial(cf.mmd2, x, y, kernel=cf.Gaussian(sigma))
    return Contest(ours, {"NumPy": partial(baselines.plain_numpy, x, y, sigma)}, 1.0)


def import_time() -> Contest:
    def importing(module: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)

    return Contest(importing("credal_fast"), {"NumPy": importing("numpy")}, 0.5, tolerance=None)


def two_threads(width: int) -> Contest:
    x, y, sigma = samples(ROWS, width)
    call = partial(mmd2, x, y, kernel=cf.Gaussian(sigma))
    return Contest(call, {"one thread": partial(call, threads=1)}, 1.8, tolerance=0.0)


def numba(width: int) -> Contest:
    x, y, sigma = samples(ROWS, width)
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), backend="numba")
    return Contest(ours, {"NumPy": partial(baselines.tiled_numpy, x, y, sigma)}, 1.0)


CONTESTS: dict[str, Callable[[], Contest]] = {
    **{f"Gaussian, d = {d}": partial(gaussian, d, np.float32, target) for d, target in GAUSSIAN_TARGETS.items()},
    "Share of the SGEMM rate, d = 768": sgemm_rate,
    **{f"float64, d = {d}": partial(gaussian, d, np.float64, 1.0) for d in GAUSSIAN_TARGETS},
    "Laplacian, d = 16": laplacian,
    "gram, d = 16": gram,
    "Linear estimator, 2 million x 64": linear,
    **{f"Block estimator's pair rate, d = {d}": partial(block, d, True) for d in (16, 64)},
    **{f"Block estimator's pair rate, d = {d}, unshuffled": partial(block, d, False) for d in (16, 64)},
    **{f"64 x 16, {dtype.__name__}": partial(small, dtype) for dtype in (np.float32, np.float64)},
    "Import": import_time,
    **{f"Two threads, d = {d}": partial(two_threads, d) for d in (16, 128)},
    **{f"Numba backend, d = {d}": partial(numba, d) for d in GAUSSIAN_TARGETS},
}
