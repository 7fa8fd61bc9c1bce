"""Time each speed target against its rival, and print the table of ratios."""

from __future__ import annotations

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from threadpoolctl import threadpool_limits

from bench import machine, memory
from bench.cli import BadOptions, at_least
from bench.rows import THREADS, Contest, Row, all_rows
from bench.timing import Calls, duration, median_seconds

_FEWEST_ROWS = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="*", help="run only the comparisons whose names contain one of these")
    add("--rounds", type=at_least(1), default=5)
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
    print("\n| Comparison | Ours | Theirs | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    for name in names:
        row = rows[name]._replace(rows=max(rows[name].rows // arguments.shrink, _FEWEST_ROWS))
        with closing(row.build(row.rows)) as contest:
            if arguments.experts_only:
                contest.others = {}
            seconds = _times(contest, arguments.rounds)
        print(f"| {name} | {' | '.join(_cells(name, row, contest, seconds))} |", flush=True)


def _times(contest: Contest, rounds: int) -> dict[str, float]:
    def limited(calls: Calls) -> dict[str, float]:
        """The limits reach only the libraries that are loaded, so they are set after the first calls."""
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(THREADS)
        with threadpool_limits(THREADS):
            return median_seconds(calls, rounds)

    theirs = {**contest.rivals, **contest.others}
    seconds = limited(contest.rivals) if contest.rivals_first else {}
    contest.check(contest.ours(), theirs)
    return seconds | limited(
        {who: call for who, call in {"ours": contest.ours, **theirs}.items() if who not in seconds}
    )


def _cells(name: str, row: Row, contest: Contest, seconds: dict[str, float]) -> list[str]:
    ours, ratios, targets = [duration(seconds["ours"])], [], []
    if contest.rivals:
        ratio = contest.work * min(seconds[rival] for rival in contest.rivals) / seconds["ours"]
        ratios.append(f"{ratio:.2f}")
        if row.target:
            targets.append(_verdict(f"{row.target:g}", ratio >= row.target))
    if row.memory or row.growth:
        # The tenth runs twice, so that what a first call imports or compiles does not hide the growth.
        sizes = [row.rows // 10, row.rows // 10, row.rows] if row.growth else [row.rows]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
            peaks = new_process.submit(_peaks, name, sizes).result()
        ours.append("memory not measurable here" if None in peaks else f"{peaks[-1] / 1e6:.0f} MB")
        if row.memory and None not in peaks:
            targets.append(_verdict(f"under {row.memory / 1e6:g} MB", peaks[-1] < row.memory))
        if row.growth and None not in peaks:
            growth = memory.growth(*peaks[1:])
            ours.append(f"{growth:.1f} times the memory at a tenth of the rows")
            targets.append(_verdict(f"at most {row.growth:g} times", growth <= row.growth))
    theirs = [f"{who} {duration(time)}" for who, time in seconds.items() if who != "ours"]
    return [", ".join(parts) for parts in (ours, theirs, ratios, targets)]


def _verdict(target: str, met: bool) -> str:
    return target if met else f"{target} (missed)"


def _peaks(name: str, sizes: list[int]) -> list[int | None]:
    """The memory of our call at each size. It needs a new process, where no earlier row has left buffers."""
    peaks = []
    for rows in sizes:
        with closing(all_rows()[name].build(rows)) as contest, threadpool_limits(THREADS):
            peak = memory.watch()
            contest.ours()
            peaks.append(peak())
    return peaks
