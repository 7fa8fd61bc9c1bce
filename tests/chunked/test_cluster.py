"""A real cluster: two worker processes on the loopback interface."""

import logging
import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import credal_fast as cf
from credal_fast._chunked import graphs
from tests import oracle

KERNEL = cf.Gaussian(8.0)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "local_directory": str(tmp_path_factory.mktemp("dask")),
        "silence_logs": logging.CRITICAL,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def test_results_are_the_local_ones(client, small_chunks, pair):
    x, y = (da.from_array(sample, chunks=(60, 4)).persist() for sample in pair)
    losses = (pair[0][:, 0] > 3) * 1.0
    assert cf.mmd2(x, pair[1], kernel=KERNEL) == pytest.approx(oracle.mmd2(KERNEL, *pair), abs=1e-12)
    assert cf.mmd2(x, y, estimator="block") == pytest.approx(cf.mmd2(*pair, estimator="block"), abs=1e-12)
    assert cf.mmd_interval(x, y).upper == pytest.approx(cf.mmd_interval(*pair).upper, abs=1e-10)
    assert cf.certify(x, y, losses).radius == pytest.approx(cf.certify(*pair, losses, method="ball").radius, abs=1e-10)


def test_an_error_on_a_worker_reaches_the_caller(client, small_chunks, pair):
    with pytest.raises(ValueError, match="overflow"):
        cf.mmd2(da.from_array(pair[0] * 1e200), pair[1], kernel=cf.Polynomial(3, gamma=1.0), progress=lambda _: None)


def test_an_interrupt_cancels_the_tasks(client, small_chunks, pair):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as held:
        cf.mmd2(da.from_array(pair[0]), pair[1], kernel=KERNEL, progress=interrupt)
    deadline = time.monotonic() + 30
    while any("credal_fast" in str(key) for key in list(client.cluster.scheduler.tasks)):
        assert time.monotonic() < deadline, held
        time.sleep(0.05)


def test_a_killed_worker_changes_no_bit(client, monkeypatch):
    monkeypatch.setattr(graphs, "FEWEST_ROWS", 300)
    random = da.random.default_rng(0)
    x, y = (random.normal(mean, 3, (3000, 6), chunks=(500, 6)) for mean in (0, 1))
    expected = cf.mmd2(x, y, kernel=KERNEL)
    victim, killed = min(client.run(os.getpid).values()), []

    def kill(fraction):
        if not killed and 0.55 < fraction < 0.9:
            os.kill(victim, signal.SIGKILL)
            killed.append(fraction)

    assert cf.mmd2(x, y, kernel=KERNEL, progress=kill) == expected
    assert killed
    assert expected == pytest.approx(cf.mmd2(np.asarray(x), np.asarray(y), kernel=KERNEL), abs=1e-12)
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()
