"""Each case runs in a new process, so that no earlier case leaves it memory, threads or a crash."""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
import sys
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench import memory
from bench.baselines import Array
from bench.sweep import contenders
from bench.sweep.error import WrongValue, over_draws
from bench.sweep.plan import PEERS, Case
from bench.sweep.problems import Problem
from bench.timing import SLOW_SECONDS, once, turns

_CONTEXT = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_SLOW_IMPORTS = {"torch": "torch", "sklearn": "sklearn.metrics.pairwise", "numba": "numba"}
# Arrays cross the pipe in pieces, so that receiving them leaves no peak of its own.
_PIECE_BYTES = 1 << 18
_WARM_UP_ROWS = 64
_TURNS = 3


def preload(names: Iterable[str]) -> None:
    """Import these contenders once, in the idle process from which workers are forked."""
    _CONTEXT.set_forkserver_preload([__name__, *(_SLOW_IMPORTS[name] for name in names if name in _SLOW_IMPORTS)])


def run(case: Case, problem: Problem, seconds: float) -> dict[str, Any]:
    """The outcome: "status" is "ok", with a time, or "wrong", "error" or "skipped" with a "reason"."""
    if reason := contenders.reason_to_skip(case):
        return {"status": "skipped", "reason": reason}
    arrays = [problem.x, problem.y, *(problem.orders if case.contender in PEERS else ())]
    layouts = [(array.shape, array.dtype) for array in arrays]
    here, there = _CONTEXT.Pipe()
    process = _CONTEXT.Process(
        target=_work, args=(there, case, layouts, problem.sigma, problem.expected, seconds), daemon=True
    )
    process.start()
    try:
        there.close()
        for piece in _pieces(arrays):
            here.send_bytes(piece)
        return here.recv()
    except (EOFError, ConnectionError):
        process.join()
        return {"status": "error", "reason": f"its process ended with code {process.exitcode}"}
    finally:
        process.kill()
        process.join()
        here.close()


def _pieces(arrays: list[Array]) -> Iterable[memoryview]:
    for array in arrays:
        content = memoryview(array).cast("B")
        yield from (content[start : start + _PIECE_BYTES] for start in range(0, len(content), _PIECE_BYTES))


def _work(pipe: Connection, case: Case, layouts: list[Any], sigma: float, expected: float, seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # KeOps narrates its compilation
    arrays = [np.empty(*layout) for layout in layouts]
    for piece in _pieces(arrays):
        pipe.recv_bytes_into(piece)
    try:
        pipe.send({"status": "ok", **_measure(case, arrays, sigma, expected, seconds)})
    except WrongValue as error:
        pipe.send({"status": "wrong", "reason": str(error)})
    except Exception as error:
        pipe.send({"status": "error", "reason": " ".join(f"{type(error).__name__}: {error}".split())})


def _measure(case: Case, arrays: list[Array], sigma: float, expected: float, seconds: float) -> dict[str, Any]:
    function, tolerance = contenders.function(case, sigma), contenders.tolerance(case)

    def checked() -> float:
        value = float(function(*arrays))
        if not abs(value - expected) <= tolerance:
            raise WrongValue(f"got {value:.13g}, expected {expected:.13g} within {tolerance:g}")
        return value

    # A few rows load and compile what is needed, and leave the buffers of the real size to the measured call.
    x, y = (sample[:_WARM_UP_ROWS] for sample in arrays[:2])
    function(x, y, *(np.arange(len(x)) for _ in arrays[2:]))
    with threadpool_limits(case.threads):
        peak = memory.watch()
        value, first = once(checked)
        peak_bytes, times = peak(), [first]
        if first < SLOW_SECONDS:
            times = turns({"": checked}, _TURNS if first < seconds else 1, repeat_for=seconds / _TURNS, pause=0)[""]
        error = over_draws(function, case.task, case.draws) if case.draws else {}
    return {"value": value, "seconds": statistics.median(times), "turns": times, "peak_bytes": peak_bytes, **error}
