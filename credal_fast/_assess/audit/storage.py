"""An audit as JSON, for its file and for its pickle."""

from __future__ import annotations

import base64
import copy
import hashlib
import json
import math
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from credal_fast._assess.audit.claim import Claim
from credal_fast._assess.audit.model import Model
from credal_fast._assess.audit.plan import AuditPlan, Guess, Prior
from credal_fast._assess.audit.progress import AuditProgress
from credal_fast._results import NewerFormatError, check_format

_KIND, _FORMAT = "credal_fast.Audit", 2

Stored: TypeAlias = tuple[AuditProgress, dict[str, Any]]
"""With the notes: plain values that a comparison, or the command line, needs in order to go on."""


def to_data(progress: AuditProgress, notes: dict[str, Any]) -> dict[str, Any]:
    plan, guess = progress.plan, progress.plan.guess
    strata = None if guess.strata is None else base64.b64encode(guess.strata.tobytes()).decode()
    changed = {
        "seed": str(plan.seed),
        "guess": {**guess._asdict(), "strata": strata},
        "claim": plan.claim and plan.claim._asdict(),
        "model": plan.model and [plan.model.predicted.tolist(), plan.model.classes],
    }
    data = {
        "kind": _KIND,
        "format": _FORMAT,
        "plan": plan._asdict() | changed,
        "drawn": list(progress.drawn),
        "answers": list(progress.answers.items()),
        "notes": notes,
    }
    return {**data, "checksum": _checksum(data)}


def _checksum(data: dict[str, Any]) -> str:
    content = {key: value for key, value in data.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()


def from_data(data: dict[str, Any], name: str) -> Stored:
    if data["kind"] != _KIND:
        raise ValueError(f"it holds a {data['kind']}")
    check_format(data["format"], _FORMAT, name)
    if (data["format"] != 1 or "checksum" in data) and data["checksum"] != _checksum(data):
        raise ValueError("its checksum does not fit")
    given = data["plan"]["guess"]
    strata = given["strata"] and np.frombuffer(base64.b64decode(given["strata"], validate=True), np.uint8)
    guess = Guess(given["rows"], Prior(*given["prior"]), strata, tuple(given["chances"]))
    low, high = data["plan"]["loss_range"]
    notes, claim = copy.deepcopy(data["notes"]), data["plan"].get("claim")
    model = notes.get("command", {}).pop("predicted", None) if data["format"] == 1 else data["plan"]["model"]
    changed = {
        "seed": int(data["plan"]["seed"]),
        "guess": guess,
        "loss_range": (low, high),
        "claim": claim and Claim(**claim),
        "model": model and Model(np.array(model[0]), model[1] and tuple(model[1])),
    }
    plan = AuditPlan(**data["plan"] | changed)
    drawn, answers = data["drawn"], dict(data["answers"])
    is_whole = (
        guess.sizes.sum() == guess.rows
        and len(guess.sizes) == len(guess.chances)
        and len(set(drawn)) == len(drawn) <= (math.inf if plan.budget is None else plan.budget)
        and all(type(row) is int and 0 <= row < guess.rows for row in drawn)
        and set(drawn).issuperset(answers)
        and all(loss is None or low <= loss <= high for loss in answers.values())
        and 0 < plan.delta < 1
    )
    if not is_whole:
        raise ValueError("its parts contradict each other")
    return AuditProgress(plan, drawn, answers), notes


def read(path: str | os.PathLike[str], advice: str = "") -> Stored:
    content = Path(path).read_bytes()
    try:
        return from_data(json.loads(content), os.fspath(path))
    except NewerFormatError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)} is not a saved audit, or is damaged ({error}){advice}") from None


def read_copy(path: str | os.PathLike[str], identity: str) -> Stored | None:
    """The file's copy of this audit, or None if it holds nothing that could be lost. Anything else is refused."""
    if not os.path.exists(path) or not os.path.getsize(path):
        return None
    advice = ", and is left as it is; save to another file, or delete that one"
    progress, notes = read(path, advice)
    if progress.plan.identity == identity:
        return progress, notes
    if progress.drawn:
        raise ValueError(f"{os.fspath(path)} holds another audit, which Audit.load goes on with{advice}")
    return None
