"""Progress, cancellation, fork and memory."""

import os
import sys
import threading

import numpy as np
import pytest

import credal_fast as cf
from credal_fast._backends.protocol import Groups
from tests.backends.engine import normal
from tests.backends.process import run_on

posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")

LONG = ("gram", "cross_sum", "self_sums", "self_moments", "product", "packed", "linear", "block", "median", "groups")


def long_call(engine, name):
    """A call of many minutes in little memory: its rows are overlapping windows on one vector."""
    kernel = cf.Laplacian(1e3)

    def rows(count, width):
        return np.lib.stride_tricks.sliding_window_view(normal(0, count + width - 1, 1)[:, 0], width)

    x, ones = rows(400_000, 64), np.ones((400_000, 1))
    return {
        "gram": lambda: engine.gram(kernel, rows(3000, 300_000)),
        "cross_sum": lambda: engine.cross_sum(kernel, x, x),
        "self_sums": lambda: engine.self_sums(kernel, x),
        "self_moments": lambda: engine.self_moments(kernel, x),
        "product": lambda: engine.product(kernel, x, None, ones),
        "packed": lambda: engine.packed(kernel, x, x[:100_000], ones[:100_000]),
        "linear": lambda: engine.linear_terms(kernel, rows(2_000_000, 100_000), rows(2_000_000, 100_000)),
        "block": lambda: engine.block_sums(kernel, x, x, 200_000),
        "groups": lambda: engine.group_sums(kernel, x, Groups(np.full(100, 4000))),
        "median": lambda: engine.median_distance("manhattan", x),
    }[name]


class StopError(Exception):
    pass


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LONG)
def test_an_exception_from_the_callback_ends_the_call(engine, name, threads):
    seen = []

    def report(fraction):
        seen.append((fraction, threading.get_ident()))
        raise StopError

    with pytest.raises(StopError):
        long_call(engine.using(threads=threads, report=report), name)()
    ((fraction, thread),) = seen
    assert 0 <= fraction < 0.5
    assert thread == threading.get_ident()
    assert engine.cross_sum(cf.Linear(), np.ones((3000, 1)), np.ones((3000, 1))) == 9e6


def test_progress_rises_during_a_call(backend):
    seen = []

    def report(fraction):
        seen.append(fraction)
        if len(set(seen)) == 4:
            raise StopError

    x = normal(0, 400_000, 4)
    with pytest.raises(StopError):
        cf.mmd2(x, x, kernel=cf.Gaussian(1.0), backend=backend, threads=2, progress=report)
    assert seen == sorted(seen)
    assert 0 <= seen[0] < seen[-1] < 1


def test_a_callback_may_itself_compute(backend):
    inner = []

    def report(fraction):
        inner.append(cf.mmd2(x[:2000], x[:2000] + 1, **options))
        raise StopError

    x, options = normal(0, 400_000, 4), {"kernel": cf.Gaussian(1.0), "backend": backend, "threads": 2}
    with pytest.raises(StopError):
        cf.mmd2(x, x, progress=report, **options)
    assert inner == [cf.mmd2(x[:2000], x[:2000] + 1, **options)]


@posix_only
def test_ctrl_c_ends_a_call_of_minutes(backend_target):
    """The signal comes from a Python thread, which only runs if the call has released the GIL."""
    script = """
        import os, signal, threading
        from tests.backends.test_long_calls import LONG, long_call

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = normal(0, 3000, 3)
        before = engine.cross_sum(cf.Gaussian(1.0), x, x), engine.linear_terms(cf.Gaussian(1.0), x, x).sum()
        for index, name in enumerate(LONG):
            call = long_call(engine.using(threads=1 + index % 2), name)
            timer = threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT))
            try:
                timer.start()
                call()
            except KeyboardInterrupt:
                print(name)
            timer.join()
        assert before == (engine.cross_sum(cf.Gaussian(1.0), x, x), engine.linear_terms(cf.Gaussian(1.0), x, x).sum())
    """
    assert run_on(backend_target, script).split() == list(LONG)


@posix_only
def test_a_forked_child_computes_the_same(backend_target):
    script = """
        import os, signal, threading

        x, y = normal(0, 2500, 8), normal(1, 2500, 8)

        def compute():
            return cf.mmd2(x, y, kernel=cf.Gaussian(3.0), backend=backend, threads=2)

        def fork(generations):
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                os._exit(int(compute() != expected or (generations > 1 and fork(generations - 1) != 0)))
            return os.waitpid(child, 0)[1]

        def keep_busy():
            while busy:
                compute()

        expected, busy = compute(), True
        print(fork(2))
        other = threading.Thread(target=keep_busy)
        other.start()
        print(*(fork(1) for _ in range(3)))  # in the middle of the other thread's calls
        busy = False
        other.join()
        print(compute() == expected)
    """
    assert run_on(backend_target, script).split() == ["0", "0", "0", "0", "True"]


MEMORY_SCRIPT = """
    def megabytes(field):
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1000

    def compute(x, y):
        options = dict(backend=backend, threads=2)
        {calls}

    x, y = normal(0, {rows}, {width}, "float32"), normal(1, {rows}, {width}, "float32")
    compute(x[:50], y[:50])
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = megabytes("VmRSS")
    compute(x, y)
    print(megabytes("VmHWM") - before)
"""


@linux_only
def test_no_matrix_of_all_pairs_is_held(backend_target):
    """One would take 1,600 MB, and the distances behind the exact median 256 MB."""
    calls = (
        "cf.mmd2(x, y, **options), cf.witness(x[:9], y, x, **options),"
        "cf.median_bandwidth(x[:8000], max_rows=None, **options)"
    )
    assert float(run_on(backend_target, MEMORY_SCRIPT.format(rows=20_000, width=2, calls=calls))) < 100


@linux_only
@pytest.mark.slow
def test_100000_rows_need_under_100_megabytes(backend_target):
    script = MEMORY_SCRIPT.format(rows=100_000, width=16, calls="cf.mmd2(x, y, **options)")
    assert float(run_on(backend_target, script)) < 100
