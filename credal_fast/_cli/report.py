"""What a command returns. A result prints and serialises itself, and the command adds the files' row counts."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple


class Report(NamedTuple):
    data: dict[str, Any]
    """For --json."""
    text: str
    failure: str = ""
    """Why --check does not pass, if it does not."""
    undetermined: bool = False
    """Whether that is for want of evidence either way, which has an exit status of its own."""
    warnings: Sequence[str] = ()
    """Those that a result holds, and that `text` shows. They join the JSON's."""


def reported(args: argparse.Namespace, result: Any, samples: Sequence[Any], failure: str, undetermined: bool) -> Report:
    data, warnings = result.to_dict(), getattr(result, "warnings", ())
    for side, sample in zip(("source", "target"), samples, strict=True):
        data[side] = {"file": sample.file, "rows": sample.rows + sample.dropped, "dropped": sample.dropped}
    data |= {"columns": [*map(str, data["columns"] or samples[0].names)]} if "columns" in data else {}
    shown = replace(result, warnings=tuple(map(args.console.worded, warnings))) if warnings else result
    return Report(data, str(shown), failure, undetermined, warnings)


def risk_verdict(
    result: Any, subject: str, max_risk: float, top_loss: float, allow_estimated: bool
) -> tuple[str, bool]:
    """A report's `failure` and `undetermined`, for a certificate or a monitor's result whose assumptions stand."""
    if result.decision == "exceeds_tolerance":
        return f"{subject} is above {max_risk:g}", False
    if max_risk >= top_loss:
        return f"no loss exceeds --max-risk {max_risk:g}, so the risk could never be found too high", True
    if result.decision == "undetermined":
        return f"{subject} may lie on either side of {max_risk:g}", True
    if result.decision == "within_tolerance" and result.status == "estimated" and not allow_estimated:
        return "the interval rests on a fitted norm and has no confidence level; --allow-estimated accepts that", True
    return "", False
