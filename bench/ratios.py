"""Print the table of speed ratios: python -m bench.ratios [--rounds N] [--experts-only] [--list] [WORD ...]"""

from __future__ import annotations

import argparse
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

import torch
from threadpoolctl import threadpool_limits

import credal_fast as cf
from bench import contests, contests_dask, contests_gradient, contests_monitor, contests_two_sample, permutation_memory
from bench.contests import THREADS
from bench.machine import cpu_name
from bench.timing import Contest, duration, interleaved_seconds

CONTESTS = {
    name: build
    for module in (contests, contests_two_sample, contests_monitor, contests_gradient, contests_dask)
    for name, build in module.CONTESTS.items()
}


def machine() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "scikit-learn", "numba"))
    return f"{cpu_name()}, {cf.info()['isa']}, {THREADS} threads; {libraries}"


def table_row(name: str, contest: Contest, rounds: int) -> str:
    contenders = contest.contenders()
    seconds = interleaved_seconds(contest.rivals, rounds) if contest.rivals_first else {}
    ours = contest.ours()
    for rival, call in contenders.items():  # also compiles and warms up
        contest.check(rival, call(), ours)
    seconds |= interleaved_seconds({who: call for who, call in contenders.items() if who not in seconds}, rounds)
    ratio = contest.work * min(seconds[rival] for rival in contest.rivals) / seconds["ours"]
    theirs = ", ".join(f"{rival} {duration(time)}" for rival, time in seconds.items() if rival != "ours")
    verdict = "" if ratio >= contest.target else " (missed)"
    return f"| {name} | {duration(seconds['ours'])} | {theirs} | {ratio:.2f} | {contest.target:g}{verdict} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the comparisons whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--experts-only", action="store_true", help="leave out KeOps and scikit-learn where only shown")
    parser.add_argument("--list", action="store_true", help="print the names and run nothing")
    arguments = parser.parse_args()
    names = [*CONTESTS, permutation_memory.NAME]
    for word in arguments.words:
        if not any(word in name for name in names):
            parser.error(f"no name contains {word!r}; see --list. alibi-detect needs CREDAL_FAST_ALIBI_PYTHON")
    names = [name for name in names if not arguments.words or any(word in name for word in arguments.words)]
    if arguments.list:
        print(*names, sep="\n")
        return
    torch.set_num_threads(THREADS)
    print(f"{machine()}\n\n| Comparison | Ours | Theirs | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    with threadpool_limits(THREADS):
        for name in names:
            if name == permutation_memory.NAME:
                subprocess.run([sys.executable, "-m", permutation_memory.__name__], check=True)
                continue
            with closing(CONTESTS[name]()) as contest:
                if arguments.experts_only:
                    contest.others = {}
                print(table_row(name, contest, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
