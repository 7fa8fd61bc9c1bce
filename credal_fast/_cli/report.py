"""What a command returns, and the pieces that the commands' reports share."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from credal_fast._cli.console import printable
from credal_fast._cli.files.samples import Samples
from credal_fast._cli.files.table import listing


class Report(NamedTuple):
    data: dict[str, Any]
    """For --json."""
    text: str
    failure: str = ""
    """Why --check fails, if it does."""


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


def columns_entry(samples: Samples) -> tuple[str, str]:
    return "Columns", f"{len(samples.names):,}: {listing(samples.names, 16)}"
