"""The estimators of MMD², and the Gram matrix."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec

import numpy as np

import credal_fast as cf
from bench import baselines
from bench.baselines import Array, samples
from bench.rows import OPTIONS, THREADS, Contest, Row, mmd2

EXACT_ROWS, BYTE_ROWS = 8000, 12_000
GAUSSIAN_TARGETS = {3: 3.0, 16: 2.2, 128: 1.4, 768: 1.1}


def pairs(rows: int) -> int:
    """The kernel values that an exact MMD² needs, with symmetric ones once."""
    return 2 * rows * rows - rows


def gaussian(width: int, dtype: type, rows: int) -> Contest:
    x, y, sigma = samples(rows, width, dtype)
    experts = {
        "torch": partial(baselines.tiled_torch, x, y, sigma),
        "NumPy": partial(baselines.tiled_numpy, x, y, sigma),
    }
    libraries = {
        "KeOps": partial(baselines.keops, x, y, sigma),
        "scikit-learn": partial(baselines.sklearn_mmd2, x, y, "rbf", 0.5 / sigma**2),
    }
    return Contest(partial(mmd2, x, y, kernel=cf.Gaussian(sigma)), experts, libraries if dtype is np.float32 else {})


@cache
def wide_samples(rows: int, shift: float) -> tuple[Array, Array, float, Callable[[], float]]:
    """With their float64 MMD², on demand."""
    x, y, sigma = samples(rows, 768)
    y += np.float32(shift - baselines.SHIFT)
    return x, y, sigma, cache(partial(mmd2, x, y, kernel=cf.Gaussian(sigma), precision="float64"))


def sgemm_rate(shift: float, precision: str | None, rows: int) -> Contest:
    import torch

    x, y, sigma, exact = wide_samples(rows, shift)
    side = min(rows, 3072)
    a, out = samples(side, side)[0], np.empty((side, side), np.float32)
    b = a.copy()
    tensors = [torch.from_numpy(matrix) for matrix in (a, b, out)]
    rivals = {"NumPy": partial(np.matmul, a, b, out=out), "torch": partial(torch.mm, *tensors[:2], out=tensors[2])}
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), precision=precision)
    return Contest(ours, rivals, tolerance=None, work=pairs(rows) * 768 / side**3, exact=exact)


def rounding_rivals(rows: int) -> Contest:
    x, y, sigma, exact = wide_samples(rows, baselines.SHIFT)
    rivals = {"bfloat16 torch": partial(baselines.bfloat16_torch, x, y, sigma)}
    if find_spec("numkong"):
        rivals["NumKong"] = partial(baselines.numkong, x, y, sigma, THREADS)
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), precision="int8")
    return Contest(ours, rivals, tolerance=1e-4, exact=exact)


def narrow_input(dtype: str, estimator: str, rows: int) -> Contest:
    """Whole numbers, which every one of these types holds exactly."""
    import torch

    x, y, sigma = samples(rows, 128)
    wide = [torch.from_numpy(np.rint(16 * sample)) for sample in (x, y)]
    call = partial(mmd2, kernel=cf.Gaussian(16 * sigma), estimator=estimator)
    ours = partial(call, *(sample.to(getattr(torch, dtype)) for sample in wide))
    return Contest(ours, {"float32": partial(call, *wide)}, tolerance=0.0)


def laplacian(rows: int) -> Contest:
    x, y, _ = samples(rows, 16)
    rival = partial(baselines.sklearn_mmd2, x, y, "laplacian", 1 / 18)
    return Contest(partial(mmd2, x, y, kernel=cf.Laplacian(18.0)), {"scikit-learn": rival})


def gram(rows: int) -> Contest:
    from sklearn.metrics.pairwise import rbf_kernel

    x, y, sigma = samples(rows, 16)
    ours = partial(cf.gram, x, y, kernel=cf.Gaussian(sigma), **OPTIONS)
    return Contest(ours, {"scikit-learn": partial(rbf_kernel, x, y, gamma=0.5 / sigma**2)})


def linear(rows: int) -> Contest:
    x, y, sigma = samples(rows, 64)
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), estimator="linear", shuffle=False)
    return Contest(ours, {"NumPy": partial(baselines.linear_numpy, x, y, sigma)})


def block(width: int, shuffle: bool, rows: int) -> Contest:
    size, few = min(rows // 2, 256), min(rows, EXACT_ROWS)
    x, y, sigma = samples(rows, width)
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), estimator="block", block_size=size, shuffle=shuffle)
    exact = partial(mmd2, x[:few], y[:few], kernel=cf.Gaussian(sigma))
    return Contest(ours, {"exact": exact}, tolerance=None, work=rows // size * pairs(size) / pairs(few))


def small(dtype: type, rows: int) -> Contest:
    x, y, sigma = samples(rows, 16, dtype)
    ours = partial(cf.mmd2, x, y, kernel=cf.Gaussian(sigma))
    return Contest(ours, {"NumPy": partial(baselines.plain_numpy, x, y, sigma)})


def import_time(rows: int) -> Contest:
    def importing(module: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)

    return Contest(importing("credal_fast"), {"NumPy": importing("numpy")}, tolerance=None)


def two_threads(width: int, rows: int) -> Contest:
    x, y, sigma = samples(rows, width)
    call = partial(mmd2, x, y, kernel=cf.Gaussian(sigma))
    return Contest(call, {"one thread": partial(call, threads=1)}, tolerance=0.0)


def numba(width: int, rows: int) -> Contest:
    x, y, sigma = samples(rows, width)
    ours = partial(mmd2, x, y, kernel=cf.Gaussian(sigma), backend="numba")
    return Contest(ours, {"NumPy": partial(baselines.tiled_numpy, x, y, sigma)})


ROWS = [
    *(Row(f"Gaussian, d = {d}", partial(gaussian, d, np.float32), EXACT_ROWS, t) for d, t in GAUSSIAN_TARGETS.items()),
    Row("Pair rate over SGEMM's, no shift", partial(sgemm_rate, 0, None), BYTE_ROWS, 2.5, growth=15),
    Row("Pair rate over SGEMM's, a large shift", partial(sgemm_rate, baselines.SHIFT, None), BYTE_ROWS, 1.25),
    Row("Pair rate over SGEMM's, a large shift, int8", partial(sgemm_rate, baselines.SHIFT, "int8"), BYTE_ROWS, 2.5),
    Row("int8 beside other rounding", rounding_rivals, 6000, 1.0),
    *(
        Row(f"{dtype} input, {estimator}", partial(narrow_input, dtype, estimator), rows, 0.95)
        for estimator, rows in (("unbiased", EXACT_ROWS), ("linear", 500_000))
        for dtype in ("int8", "float16", "bfloat16")
    ),
    *(Row(f"float64, d = {d}", partial(gaussian, d, np.float64), EXACT_ROWS, 1.0) for d in GAUSSIAN_TARGETS),
    Row("Laplacian, d = 16", laplacian, EXACT_ROWS, 5.0),
    Row("gram, d = 16", gram, EXACT_ROWS, 3.0),
    Row("Linear estimator, 2 million x 64", linear, 2_000_000, 3.0),
    *(
        Row(f"Block estimator's pair rate, d = {d}{note}", partial(block, d, shuffle), 256_000, 0.7)
        for shuffle, note in ((True, ""), (False, ", unshuffled"))
        for d in (16, 64)
    ),
    *(Row(f"64 x 16, {dtype.__name__}", partial(small, dtype), 64, 1.0) for dtype in (np.float32, np.float64)),
    Row("Import", import_time, 0, 0.5),
    *(Row(f"Two threads, d = {d}", partial(two_threads, d), EXACT_ROWS, 1.8) for d in (16, 128)),
    *(Row(f"Numba backend, d = {d}", partial(numba, d), EXACT_ROWS, 1.0) for d in GAUSSIAN_TARGETS),
]
