"""Compare credal_fast.compat with the tools it replaces, in values and in speed: python -m bench.parity

The tools pin old versions of NumPy and Numba, so they and this checkout are installed into an environment of their own.
The exit status is 1 if any values disagree.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TOOLS = {
    "scikit-learn": "1.9.1",
    "alibi-detect": "0.13.0",
    "frouros": "0.9.0",
    "geomloss": "0.3.1",
    "pykeops": "2.3",  # what GeomLoss uses above 5,000 rows
    "torchmetrics": "1.9.0",
    "torch": "2.13.0",
}
LOWEST_SPEED_UP = 1 / 1.1

_TURN_SECONDS = 0.05
_SETTLE_SECONDS = 0.12  # the threads of BLAS and OpenMP spin after a call
_SLOW_SECONDS = 1.5  # a call slower than this is timed once


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the comparisons whose names contain one of these")
    parser.add_argument("--environment", type=Path, help="keep the environment here; one that exists is used as it is")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000], help="the sizes of each sample")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if min(arguments.rows) < 20 or min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rows must be at least 20, and --rounds and --threads at least 1")
    return arguments


def interpreter(folder: Path) -> Path:
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
        pins = [f"{name}=={number}" for name, number in TOOLS.items()]
        if subprocess.run([python, "-m", "pip", "install", *pins, ROOT], stdout=sys.stderr).returncode:
            sys.exit(f"The installation failed. Remove {folder} before trying again.")
    return python


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    time.sleep(_SETTLE_SECONDS)
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def measure(pair: Any, rounds: int) -> tuple[float, float]:
    """How far the values differ, and their time over ours: the medians of turns that alternate."""
    from bench.timing import turn_seconds

    (ours, our_first), (theirs, their_first) = timed(pair.ours), timed(pair.theirs)
    difference = pair.difference(ours, theirs)
    del ours, theirs
    if our_first > _SLOW_SECONDS:  # Numba may have been compiling, which is left out as it is for KeOps
        our_first = timed(pair.ours)[1]
    times = [[first] if first > _SLOW_SECONDS else [] for first in (our_first, their_first)]
    quick = [(call, own) for call, own in zip((pair.ours, pair.theirs), times, strict=True) if not own]
    for _ in range(rounds):
        for call, own in quick:
            time.sleep(_SETTLE_SECONDS)
            own.append(turn_seconds(call, _TURN_SECONDS))
    return difference, statistics.median(times[1]) / statistics.median(times[0])


def compare(arguments: argparse.Namespace) -> int:
    import torch
    from threadpoolctl import threadpool_limits

    import credal_fast as cf
    from bench.machine import cpu_name
    from bench.parity_cases import CASES

    if cf.info()["backend"] != "cpp":
        sys.exit(f"The C++ extension is missing; run {sys.executable} -m pip install {ROOT}")
    torch.set_num_threads(arguments.threads)
    libraries = ", ".join(f"{name} {version(name)}" for name in (*TOOLS, "numpy", "scipy"))
    print(f"{cpu_name()}, {cf.info()['isa']}, {arguments.threads} threads; {libraries}\n")
    print("| Call |", *(f"Speed-up, {rows:,} rows |" for rows in arguments.rows), "Largest relative difference |")
    print("|---" * (len(arguments.rows) + 2) + "|")
    failed = False
    with threadpool_limits(arguments.threads):
        for name, build in CASES.items():
            if arguments.words and not any(word in name for word in arguments.words):
                continue
            pairs = [build(rows) for rows in arguments.rows]
            differences, ratios = zip(*(measure(pair, arguments.rounds) for pair in pairs), strict=True)
            agrees = all(found <= pair.tolerance for found, pair in zip(differences, pairs, strict=True))
            failed |= not agrees
            cells = [f"{ratio:.3g}{'' if ratio >= LOWEST_SPEED_UP else ' (slower)'} |" for ratio in ratios]
            print(f"| {name} |", *cells, f"{max(differences):.0e}{'' if agrees else ' (disagrees)'} |", flush=True)
    return int(failed)


def main() -> int:
    arguments = parse()
    if arguments.inside:
        return compare(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        python = interpreter(arguments.environment or Path(scratch))
        return subprocess.run([python, "-m", "bench.parity", "--inside", *sys.argv[1:]], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
