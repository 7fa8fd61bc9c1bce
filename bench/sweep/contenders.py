"""Who is measured: our backends and the installed peers, each as a function of the two samples."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

import credal_fast as cf
from bench import baselines, machine
from bench.baselines import Array
from bench.sweep.plan import BACKENDS, PEERS, Case

# Ours is held to the documented accuracy of MMD², and a peer to that of one kernel value.
_OUR_TOLERANCE = {"float32": 1e-6, "float64": 1e-12}
_PEER_TOLERANCE = {"float32": 2e-5, "float64": 1e-11}


def absent() -> dict[str, str]:
    """The backends and peers that cannot run here, with the reason."""
    backends = cf.info()["backends"]
    reasons = {name: backends[name]["reason"] for name in BACKENDS if not backends[name]["available"]}
    return reasons | {
        name: f"{peer.module} is not installed" for name, peer in PEERS.items() if not find_spec(peer.module)
    }


def tolerance(case: Case) -> float:
    return (_OUR_TOLERANCE if case.contender in BACKENDS else _PEER_TOLERANCE)[case.task.dtype]


def reason_to_skip(case: Case) -> str | None:
    matrix = case.task.rows**2 * np.dtype(case.task.dtype).itemsize
    if case.contender == "sklearn" and matrix > (machine.memory_bytes() or 8e9) / 4:
        return f"its kernel matrix of {matrix / 1e9:,.1f} GB is over a quarter of this machine's memory"
    return None


def function(case: Case, sigma: float) -> Callable[..., float]:
    """A function of x, y and the problem's orders, if any. For the worker: it changes the process's settings."""
    task = case.task
    if case.contender in BACKENDS:
        options = {"estimator": task.estimator, "shuffle": task.shuffle, "threads": case.threads}
        ours = partial(cf.mmd2, kernel=cf.Gaussian(sigma), backend=case.contender, progress=False, **options)
        return lambda x, y, *orders: ours(x, y)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # peers are listed by their CPU threads, and KeOps would take a GPU
    if task.estimator != "unbiased":
        return partial(_paired_numpy, case, sigma)
    if case.contender == "sklearn":
        return partial(baselines.sklearn_mmd2, metric="rbf", gamma=0.5 / sigma**2)
    if case.contender == "torch":
        import torch

        torch.set_num_threads(case.threads)
    peers = {"numpy": baselines.tiled_numpy, "torch": baselines.tiled_torch, "keops": baselines.keops}
    return partial(peers[case.contender], sigma=sigma)


def _paired_numpy(case: Case, sigma: float, x: Array, y: Array, *orders: Array) -> float:
    """NumPy is given the shuffled order for nothing, and only has to gather the rows."""

    def rows(start: int, stop: int) -> list[Array]:
        if orders:
            return [sample.take(order[start:stop], axis=0) for sample, order in zip((x, y), orders, strict=True)]
        return [x[start:stop], y[start:stop]]

    size = case.task._replace(rows=len(x)).block_size
    used = len(x) // size * size
    if case.task.estimator == "linear":
        return baselines.linear_numpy(*rows(0, used), sigma)
    return float(np.mean([baselines.tiled_numpy(*rows(i, i + size), sigma) for i in range(0, used, size)]))
