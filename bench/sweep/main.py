"""Check, then time, Gaussian MMD² on this machine, against the peers that are installed.

Exit status: 1 for a wrong value or a failure of ours, 2 for bad options, 3 for too fast a growth.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from importlib.util import find_spec
from pathlib import Path

from bench import machine
from bench.sweep import contenders, growth, problems, table, worker
from bench.sweep.growth import Record
from bench.sweep.options import Options, checked
from bench.sweep.options import add_arguments as add_arguments
from bench.sweep.plan import BACKENDS, Case, Task
from credal_fast._atomic import atomic_write

FORMAT_VERSION = 1

# The BLAS threads that worked out the expected value spin for a while, and would compete with the first case.
_SETTLE_SECONDS = 0.1
_BUSY_SHARE = 0.75


def run(arguments: argparse.Namespace) -> int:
    """Run the cases, saving the report after each."""
    options = checked(arguments)
    cases = [case for group in options.tasks.values() for case in group]
    can_plot = find_spec("matplotlib") is not None
    report: Record = {
        "format_version": FORMAT_VERSION,
        "mode": options.mode,
        "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "complete": False,
        "planned": len(cases),
        "hardware": machine.hardware(),
        "versions": machine.versions(),
        "notes": options.notes + ([] if can_plot else ["No plots: matplotlib is not installed."]),
        "peaks": [],
        "results": [],
        "growth": [],
    }
    if (load := report["hardware"]["load_at_start"] or 0) > _BUSY_SHARE * report["hardware"]["cores"]:
        report["notes"].append(
            f"The machine was busy at the start (load average {load:.1f}). Do not quote these times: "
            "other work slows the peers' threads far more than ours."
        )
    print(table.machine(report), *report["notes"], sep="\n", flush=True)
    worker.preload({case.contender for case in cases})
    try:
        _save(report, options.output)
        peaks = {}
        for dtype, threads in sorted({(case.task.dtype, case.threads) for case in cases}):
            peaks[dtype, threads] = machine.peak_flops(dtype, threads, 2 * options.seconds)
            report["peaks"].append({"dtype": dtype, "threads": threads, "flops": peaks[dtype, threads]})
        for task, group in options.tasks.items():
            for case, outcome in _outcomes(task, group, options):
                report["results"].append(_record(case, outcome, peaks[task.dtype, case.threads]))
                _save(report, options.output)
                print(f"[{len(report['results'])}/{len(cases)}] {table.line(report['results'][-1])}", flush=True)
        report["complete"] = True
    except KeyboardInterrupt:
        print("\nInterrupted. The finished cases are kept.")
    _save(report, options.output)
    files = ["results.json", "results.md"]
    if can_plot:
        from bench.sweep import plots

        files += plots.draw(report, options.output)
    print(f"\nWrote {', '.join(files)} in {options.output}")
    return _conclude(report)


def _outcomes(task: Task, cases: list[Case], options: Options) -> Iterator[tuple[Case, Record]]:
    try:
        problem = problems.build(task, options.fashion_folder)
    except (MemoryError, ValueError) as error:
        yield from ((case, {"status": "error", "reason": f"no input: {error}"}) for case in cases)
        return
    time.sleep(min(_SETTLE_SECONDS, options.seconds))
    for case in cases:
        yield case, {"sigma": problem.sigma, "expected": problem.expected, **worker.run(case, problem, options.seconds)}


def _record(case: Case, outcome: Record, peak_flops: float) -> Record:
    task = case.task
    record = task._asdict() | {"contender": case.contender, "threads": case.threads, "draws": case.draws}
    record |= {"pairs": task.pairs, "tolerance": contenders.tolerance(case), **outcome}
    if outcome["status"] == "ok":
        # A pair costs a multiplication and an addition per column. Memory bounds "linear", and the peak is the CPU's.
        comparable = task.estimator != "linear" and case.contender != "cuda"
        record["share_of_peak"] = (
            2 * task.columns * task.pairs / outcome["seconds"] / peak_flops if comparable else None
        )
    return record


def _save(report: Record, folder: Path) -> None:
    report["growth"] = growth.judge(report["results"])
    texts = {"results.json": json.dumps(report, indent=1, allow_nan=False) + "\n", "results.md": table.markdown(report)}
    for name, text in texts.items():
        with atomic_write(folder / name) as stream:
            stream.write(text.encode())


def _conclude(report: Record) -> int:
    results, too_fast = report["results"], table.growth_lines(report)
    untimed = [result for result in results if result["status"] != "ok"]
    print(f"{len(results) - len(untimed)} of {report['planned']} cases passed their check and were timed.")
    for result in untimed:
        print(f"  {table.line(result)}")
    if report["growth"]:
        judged = sum(v[what] in ("ok", growth.TOO_FAST) for v in report["growth"] for what in ("time", "memory"))
        print(f"At ten times the rows, {judged - len(too_fast)} of {judged} times and memory peaks are within bounds.")
    for text in too_fast:
        print(f"  {text}")
    if any(result["status"] == "wrong" or result["contender"] in BACKENDS for result in untimed):
        return 1
    return 130 if not report["complete"] else 3 if too_fast else 0
