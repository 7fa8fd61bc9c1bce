"""Dask workers against as many local threads."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import credal_fast as cf
from bench.baselines import Array, samples
from bench.rows import THREADS, Contest, Row, mmd2

WIDTH, CHUNK_ROWS = 64, 10_000


def on_a_new_cluster(stack: ExitStack, *arrays: Array) -> list[Any]:
    """The arrays, held by one-thread workers in chunks that must be cut anew. `stack` ends the cluster."""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    cluster = LocalCluster(
        n_workers=THREADS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
    )
    stack.enter_context(Client(stack.enter_context(cluster)))
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        held = [da.from_array(array, chunks=(CHUNK_ROWS, WIDTH)).persist() for array in arrays]
    wait(held)
    return held


def one_thread_workers(rows: int) -> Contest:
    """Even an idle cluster takes a few percent of the cores, so it starts after the local threads are timed."""
    x, y, sigma = samples(rows, WIDTH)
    call, stack = partial(mmd2, kernel=cf.Gaussian(sigma)), ExitStack()
    held = cache(lambda: on_a_new_cluster(stack, x, y))

    def ours() -> float:
        return call(*held(), threads=None)

    rivals = {"local threads": partial(call, x, y)}
    return Contest(ours, rivals, tolerance=1e-6, rivals_first=True, close=stack.close)


ROWS = [Row("Dask, two one-thread workers, {rows:,} vs {rows:,}, d = 64", one_thread_workers, 50_000, 0.8)]
if not find_spec("distributed"):
    ROWS = []
