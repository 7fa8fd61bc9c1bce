"""What a command returns, and the pieces that the commands' reports share."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from credal_fast._cli.files.samples import FileSample, Samples
from credal_fast._messages import counted, listing, printable


class Report(NamedTuple):
    data: dict[str, Any]
    """For --json."""
    text: str
    failure: str = ""
    """Why --check fails, if it does."""
    undetermined: bool = False
    """Whether it fails for want of evidence either way, which has an exit status of its own."""
    warnings: Sequence[str] = ()
    """Those that a result holds, and that `text` shows. They join the JSON's."""


def to_json(data: dict[str, Any]) -> str:
    """Strict JSON, which has no infinity or NaN: they become null."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(strict(data), indent=2, allow_nan=False)


def aligned(entries: Iterable[tuple[str, str]]) -> str:
    rows = list(entries)
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {printable(value)}".rstrip() for label, value in rows)


def rows_data(sample: FileSample, **counts: int) -> dict[str, Any]:
    """What became of a file's rows. `counts` may give those `held_out` and `used`."""
    return {
        "file": sample.label,
        "rows": sample.rows_read,
        "dropped": sample.rows_read - sample.rows,
        **counts,
    }


def rows_entries(data: dict[str, Any]) -> list[tuple[str, str]]:
    """For the `rows_data` under "source" and "target"."""
    entries = []
    for side in ("source", "target"):
        rows = data[side]
        held_out = rows.get("held_out", 0)
        offered = rows["rows"] - rows["dropped"] - held_out
        used = rows.get("used", offered)
        others = {
            "had missing values": rows["dropped"],
            "fitted the kernel": held_out,
            "had no partner": offered - used,
        }
        rest = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
        total = counted(rows["rows"], "row")
        entries.append((side.title(), f"{rows['file']}: " + (f"{used:,} of {total} ({rest})" if rest else total)))
    return entries


def kernel_entry(kernel: dict[str, Any], name: str, args: argparse.Namespace) -> tuple[str, str]:
    if "kernels" in kernel:
        name += f", {len(kernel['kernels'])} bandwidths in all"
    elif "sigma" in kernel:
        name += f", sigma {kernel['sigma']:.6g} ({'given' if args.sigma else 'the median distance'})"
    return "Kernel", name + (", on standardized columns" if "scale" in kernel else "")


def columns_entry(samples: Samples) -> tuple[str, str]:
    return "Columns", f"{len(samples.names):,}: {listing(samples.names, 16)}"


def verdict(decision: str | None, subject: str, max_risk: float | None) -> tuple[str, bool]:
    """A report's `failure` and `undetermined`."""
    if decision == "undetermined":
        return f"{subject} may lie on either side of {max_risk:g}", True
    return f"{subject} is above {max_risk:g}" if decision == "exceeds_tolerance" else "", False
