"""Time each speed target against its rival, and print the table of ratios."""

from __future__ import annotations

import argparse
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from bench import machine, memory
from bench.cli import BadOptions, at_least
from bench.rows import THREADS, Contest, Row, all_rows
from bench.timing import duration, median_seconds, once

_FEWEST_ROWS = 32

# The tables of docs/performance.md, by their headings. Each has the comparisons whose names start with these words.
PAGE = {
    "The exact MMD": (
        "Gaussian",
        "float64, d = 16",
        "float64, d = 128",
        "Numba backend, d = 16",
        "Numba backend, d = 128",
    ),
    "Bytes": ("Pair rate over", "int8 beside"),
    "Narrow input": ("int8 input", "float16 input", "bfloat16 input"),
    "The torch loss": ("Forward and backward", "Wide loss", "Loss under vmap", "Product under vmap"),
    "Other calls": (
        "Permutation test against dense",
        "Laplacian, d",
        "gram",
        "Linear estimator",
        "64 x 16, float32",
        "Monitor's",
        "Dask",
    ),
    "Large samples": (
        "Landmark estimator,",
        "Landmark test",
        "Default test",
        "MMD-FUSE, ",
        "Default certify",
        "assess",
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="*", help="run only the comparisons whose names contain one of these")
    add("--page", action="store_true", help="print the tables of docs/performance.md; implies --experts-only")
    add("--rounds", type=at_least(1), help="by default 5, or 3 with --page")
    add("--experts-only", action="store_true", help="leave out KeOps and scikit-learn where only shown")
    add("--list", action="store_true", help="print the names and run nothing")
    add("--shrink", type=at_least(1), default=1, metavar="N", help="divide the sizes by N, to try the code")


def run(arguments: argparse.Namespace) -> None:
    rows = all_rows()
    for word in arguments.words:
        if not any(word in name for name in rows):
            raise BadOptions(f"no name contains {word!r}; see --list. alibi-detect needs CREDAL_FAST_ALIBI_PYTHON")
    names = [name for name in rows if any(word in name for word in arguments.words or [""])]
    if arguments.list:
        print(*names, sep="\n")
        return
    print(machine.summary(THREADS))
    if arguments.shrink > 1:
        print(f"The sizes are divided by {arguments.shrink}, so the names and targets do not apply.")
    page, tables = arguments.page, {"": names}
    if page:
        tables = {
            f"\n## {heading}\n": [n for start in starts for n in names if n.startswith(start)]
            for heading, starts in PAGE.items()
        }
    columns = ["Comparison", "Ours", "Theirs", "Ratio", "Target"][: 4 if page else 5]
    for heading, chosen in tables.items():
        print(f"{heading}\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
        for name in chosen:
            row = rows[name]._replace(rows=max(rows[name].rows // arguments.shrink, _FEWEST_ROWS))
            with closing(row.build(row.rows)) as contest:
                if arguments.experts_only or page:
                    contest.others = {}
                seconds, errors = _measure(contest, arguments.rounds or (3 if page else 5))
            cells = [name, *_cells(name, row, contest, seconds, errors)]
            print(f"| {' | '.join(cells[: len(columns)])} |", flush=True)


def _measure(contest: Contest, rounds: int) -> tuple[dict[str, float], dict[str, float]]:
    """Each contender's time, and its error if the exact value is known."""

    def limited(measure: Callable[[], Any]) -> Any:
        """The limits reach only the libraries that are loaded, so they are set anew each time."""
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(THREADS)
        with threadpool_limits(THREADS):
            return measure()

    theirs = {**contest.rivals, **contest.others}
    calls = {"ours": contest.ours, **theirs}
    seconds = limited(partial(median_seconds, contest.rivals, rounds)) if contest.rivals_first else {}
    first = {who: limited(partial(once, call)) for who, call in calls.items()}
    contest.check(first["ours"][0], {who: lambda who=who: first[who][0] for who in theirs})
    seconds |= limited(
        partial(median_seconds, {who: call for who, call in calls.items() if who not in seconds}, rounds)
    )
    comparable = calls if contest.tolerance is not None else ["ours"]
    errors = {who: abs(first[who][0] - contest.exact()) for who in comparable} if contest.exact else {}
    return {who: seconds[who] for who in calls}, errors


def _cells(name: str, row: Row, contest: Contest, seconds: dict[str, float], errors: dict[str, float]) -> list[str]:
    shown = {
        who: duration(took) + (f" (off by {errors[who]:.0e})" if who in errors else "") for who, took in seconds.items()
    }
    ours, ratios, targets = [shown.pop("ours")], [], []
    if contest.rivals:
        ratio = contest.work * min(seconds[rival] for rival in contest.rivals) / seconds["ours"]
        ratios.append(f"{ratio:.2f}")
        if row.target:
            targets.append(_verdict(f"{row.target:g}", ratio >= row.target))
    if row.memory or row.growth:
        # The tenth runs twice, so that what a first call imports or compiles does not hide the growth.
        sizes = [row.rows // 10, row.rows // 10, row.rows] if row.growth else [row.rows]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
            peaks, times = zip(*new_process.submit(_peaks, name, sizes).result(), strict=True)
        ours.append("memory not measurable here" if None in peaks else f"{peaks[-1] / 1e6:.0f} MB")
        if row.memory and None not in peaks:
            targets.append(_verdict(f"under {row.memory / 1e6:g} MB", peaks[-1] < row.memory))
        if row.growth and None not in peaks:
            growth = memory.growth(*peaks[1:])
            ours.append(f"growth ×{times[2] / times[1]:.0f} and ×{growth:.1f}")
            targets.append(_verdict(f"memory at most ×{row.growth:g}", growth <= row.growth))
    return [", ".join(parts) for parts in (ours, [f"{who} {cell}" for who, cell in shown.items()], ratios, targets)]


def _verdict(target: str, met: bool) -> str:
    return target if met else f"{target} (missed)"


def _peaks(name: str, sizes: list[int]) -> list[tuple[int | None, float]]:
    """The memory and the time of our call at each size. It needs a process where nothing has left buffers."""
    peaks = []
    for rows in sizes:
        with closing(all_rows()[name].build(rows)) as contest, threadpool_limits(THREADS):
            peak = memory.watch()
            seconds = once(contest.ours)[1]
            peaks.append((peak(), seconds))
    return peaks
