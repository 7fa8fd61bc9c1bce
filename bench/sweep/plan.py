"""What a case is, and which cases each mode runs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

BACKENDS = ("cpp", "numba", "cuda")
EXACT = ("unbiased", "biased")
FASHION_MNIST = "Fashion-MNIST"


class Peer(NamedTuple):
    module: str
    estimators: tuple[str, ...] = ("unbiased",)


PEERS = {
    "numpy": Peer("numpy", ("unbiased", "linear", "block")),
    "torch": Peer("torch"),
    "keops": Peer("pykeops"),
    "sklearn": Peer("sklearn"),
}


class Task(NamedTuple):
    """One Gaussian MMD² between two samples of `rows` rows each."""

    estimator: str
    rows: int
    columns: int
    dtype: str
    shuffle: bool = True
    data: str = "normal"

    @property
    def block_size(self) -> int:
        """The rows of each sample in one term of the estimator."""
        return {"linear": 2, "block": max(2, math.isqrt(self.rows))}.get(self.estimator, self.rows)

    @property
    def pairs(self) -> int:
        """The kernel values that the estimator needs, counting symmetric ones once."""
        size = self.block_size
        return self.rows // size * (4 if self.estimator == "linear" else 2 * size * size - size)


class Case(NamedTuple):
    """`draws` is the number of fresh samples on which the estimator's statistical error is measured."""

    task: Task
    contender: str
    threads: int
    draws: int = 0


def grid(
    estimators: Sequence[str],
    rows: Sequence[int],
    contenders: Sequence[str],
    threads: Sequence[int],
    columns: Sequence[int] = (16,),
    dtypes: Sequence[str] = ("float32",),
    *,
    shuffle: bool = True,
    data: str = "normal",
    draws: int = 0,
) -> list[Case]:
    """Every combination, but for estimators that a peer lacks. Only the first contender draws, on the most threads."""
    return [
        Case(
            Task(estimator, n, d, dtype, shuffle, data),
            who,
            count,
            draws * (who == contenders[0] and count == max(threads)),
        )
        for estimator, dtype, d, n, count, who in product(estimators, dtypes, columns, rows, threads, contenders)
        if who in BACKENDS or estimator in PEERS[who].estimators
    ]


def fashion(
    rows: Sequence[int], contenders: Sequence[str], threads: Sequence[int], dtypes: Sequence[str]
) -> list[Case]:
    return grid(["unbiased"], rows, contenders, threads, [784], dtypes, data=FASHION_MNIST)


def quick(backends: list[str], peers: list[str], cores: int) -> list[Case]:
    """One axis at a time around d = 16 in float32, since the full product would take an hour."""
    main, threads = backends[:1], [cores]
    fast = backends + [peer for peer in peers if peer in ("numpy", "torch")]
    return [
        *grid(["unbiased"], [2000, 6000], backends + peers, threads),
        *grid(["unbiased"], [20_000], fast, threads),
        *grid(["unbiased"], [6000], fast, [1]),
        *grid(["unbiased"], [4000], fast, threads, [3, 128, 768]),
        *grid(["unbiased"], [4000], fast, threads, [16, 128], ["float64"]),
        *grid(["block"], [10_000, 100_000], fast, threads),
        *grid(["block"], [1_000_000], backends, threads),
        *grid(["linear"], [200_000, 2_000_000], fast, threads),
        *grid(EXACT, [200, 600, 2000, 6000], main, threads, draws=16),
        *grid(["block"], [1000, 10_000, 100_000], main, threads, draws=16),
        *grid(["linear"], [5000, 30_000, 200_000], main, threads, draws=16),
    ]


def large(backends: list[str], peers: list[str], cores: int) -> list[Case]:
    """The largest sizes run on the first backend and on a GPU; the others stop at a tenth of them."""
    main, threads = backends[:1], [cores]
    fastest = main + [backend for backend in backends[1:] if backend == "cuda"]
    numpy = [peer for peer in peers if peer == "numpy"]
    return [
        *grid(["unbiased"], [2500, 25_000], backends + peers, threads),
        *grid(["unbiased"], [250_000], fastest, threads),
        *grid(["block", "linear"], [100_000, 1_000_000], backends + numpy, threads),
        *grid(["block", "linear"], [10_000_000], fastest, threads),
        *grid(EXACT, [250, 2500, 10_000], main, threads, draws=16),
        *grid(["block"], [1000, 10_000, 100_000], main, threads, draws=16),
        *grid(["linear"], [10_000, 100_000, 1_000_000], main, threads, draws=16),
        *fashion([3000], backends + [peer for peer in peers if peer != "keops"], threads, ["float32"]),
        *fashion([30_000], fastest + numpy, threads, ["float32"]),
    ]


def by_task(cases: Iterable[Case]) -> dict[Task, list[Case]]:
    """The cases that share each input, each once."""
    tasks: dict[Task, dict[Case, Case]] = {}
    for case in cases:
        same, key = tasks.setdefault(case.task, {}), case._replace(draws=0)
        same[key] = max(same.get(key, case), case)
    return {task: list(same.values()) for task, same in tasks.items()}
