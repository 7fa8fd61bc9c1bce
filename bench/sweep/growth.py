"""Do time and memory at ten times the rows grow no faster than the algorithm needs?"""

from __future__ import annotations

from typing import Any

from bench import memory
from bench.sweep.plan import BACKENDS, Task

Record = dict[str, Any]

FACTOR = 10
# Room for noise and for leaving a cache. An extra factor of √n in the work, which is 3.2 here, still fails.
TIME_SLACK = 2.0
MEMORY_SLACK = 1.5
# Below this, a call's fixed costs decide the ratio.
SHORTEST_SECONDS = 1e-3

TOO_FAST = "grows too fast"
_SERIES = tuple(key for key in (*Task._fields, "contender", "threads") if key != "rows")


def judge(results: list[Record]) -> list[Record]:
    """One verdict for each of our cases that also ran at a tenth of the rows."""
    ours = {
        (tuple(result[key] for key in _SERIES), result["rows"]): result
        for result in results
        if result["status"] == "ok" and result["contender"] in BACKENDS
    }
    return [
        _verdict(small, ours[series, rows * FACTOR])
        for (series, rows), small in sorted(ours.items())
        if (series, rows * FACTOR) in ours
    ]


def _verdict(small: Record, large: Record) -> Record:
    work, time = large["pairs"] / small["pairs"], large["seconds"] / small["seconds"]
    verdict = {key: large[key] for key in (*_SERIES, "rows")} | {"work_ratio": work, "time_ratio": time}
    if small["seconds"] < SHORTEST_SECONDS:
        verdict["time"] = "too short to judge"
    else:
        verdict["time"] = "ok" if time <= TIME_SLACK * work else TOO_FAST
    if small["peak_bytes"] is None or large["peak_bytes"] is None:
        return verdict | {"memory_ratio": None, "memory": "not measured"}
    # No estimator needs more than a fixed number of bytes a row.
    ratio = memory.growth(small["peak_bytes"], large["peak_bytes"])
    return verdict | {"memory_ratio": ratio, "memory": "ok" if ratio <= MEMORY_SLACK * FACTOR else TOO_FAST}
