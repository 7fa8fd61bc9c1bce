"""Print the table of speed ratios: python -m bench.ratios [--rounds N] [--experts-only] [WORD ...]"""

from __future__ import annotations

import argparse
from importlib.metadata import version

import torch
from threadpoolctl import threadpool_limits

import credal_fast as cf
from bench.contests import CONTESTS, THREADS
from bench.machine import cpu_name
from bench.timing import Contest, duration, interleaved_seconds


def machine() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "scikit-learn", "numba"))
    return f"{cpu_name()}, {cf.info()['isa']}, {THREADS} threads; {libraries}"


def table_row(name: str, contest: Contest, rounds: int) -> str:
    contenders = contest.contenders()
    ours = contest.ours()
    for rival, call in contenders.items():  # also compiles and warms up
        contest.check(rival, call(), ours)
    seconds = interleaved_seconds(contenders, rounds)
    ratio = contest.work * min(seconds[rival] for rival in contest.rivals) / seconds["ours"]
    theirs = ", ".join(f"{rival} {duration(time)}" for rival, time in seconds.items() if rival != "ours")
    verdict = "" if ratio >= contest.target else " (missed)"
    return f"| {name} | {duration(seconds['ours'])} | {theirs} | {ratio:.2f} | {contest.target:g}{verdict} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the comparisons whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--experts-only", action="store_true", help="leave out KeOps and scikit-learn where only shown")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    print(f"{machine()}\n\n| Comparison | Ours | Theirs | Ratio | Target |\n|---|---|---|---|---|")
    with threadpool_limits(THREADS):
        for name, build in CONTESTS.items():
            if not arguments.words or any(word in name for word in arguments.words):
                contest = build()
                if arguments.experts_only:
                    contest.others = {}
                print(table_row(name, contest, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
