"""What is kept of a period once it has been judged. A history stores it as JSON, so it holds only plain values."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from credal_fast._report.changes import Shares
from credal_fast.bounds._decision import Decision

Kind: TypeAlias = Literal["quality", "outputs", "data", "drift"]
KINDS: tuple[Kind, ...] = ("quality", "outputs", "data", "drift")
Advice: TypeAlias = Literal["mend the feed", "check the model", "retrain", "audit", "nothing"]
Cause: TypeAlias = Literal["inputs", "link", "model"]


class Finding(NamedTuple):
    kind: Kind
    subject: Hashable
    """A metric, a column, "rows" or None."""
    check: str
    """What was found, such as "volume" or "limit"."""
    text: str
    harm: float
    """For ranking. From 100 up the model is worse, 10 is a lost period, and 1 a key column that moved by its spread."""
    advice: Advice = "mend the feed"
    cause: Cause | None = None
    by: Hashable = None
    segment: str | None = None

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for the findings of one incident in successive periods."""
        return self.kind, self.subject, self.check if self.kind == "data" else None, self.by, self.segment


class ColumnVerdict(NamedTuple):
    name: Hashable
    pvalue: float = 1.0
    """Scaled so that a finding has at most `alpha`. It is 1 for a shift under the floor."""
    size: float = 0.0
    change: tuple[str, ...] = ()
    """Empty unless it is a finding."""
    detail: str = ""
    picture: Shares | None = None


class SegmentVerdict(NamedTuple):
    by: Hashable
    segment: str
    rows: int
    mmd: float
    pvalue: float
    columns: tuple[Hashable, ...]


class MetricValue(NamedTuple):
    by: Hashable
    segment: str | None
    metric: str
    reference: float
    estimate: float
    lower: float
    upper: float
    realised: float
    labelled: int


@dataclass
class Record:
    number: float
    start: Any
    last: Any
    rows: int
    closed: bool = False
    fullness: float = 1.0
    """Its rows over those of the periods just before it."""
    timeless: int = 0
    """How many rows beside its own in the log have no time."""
    labelled: int = 0
    labels_digest: int = 0
    head: tuple[int, int] = (0, 0)
    """Without a calendar: a number of leading rows and their digest, by which a later log finds its place."""
    profile: list[int] = field(default_factory=list)
    """Its rows by `Period.ticks`."""
    sketch: list[int] = field(default_factory=list)
    """The smallest few of its rows' hashes."""
    mmd: float = math.nan
    pvalue: float = 1.0
    scores: list[float] = field(default_factory=list)
    """Quantiles of the model's first numeric output."""
    guesses: dict[str, float] = field(default_factory=dict)
    """The estimates, before any label corrected them."""
    decision: Decision | None = None
    warnings: list[tuple[str, str]] = field(default_factory=list)
    """The kind and the text of each doubt about the estimates."""
    columns: list[ColumnVerdict] = field(default_factory=list)
    segments: list[SegmentVerdict] = field(default_factory=list)
    metrics: list[MetricValue] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    raised: dict[tuple[Any, ...], float] = field(default_factory=dict)
    """The key of each finding that an earlier run gave it, and its greatest harm."""

    @property
    def is_stub(self) -> bool:
        """Whether it has only begun, and has too few rows to stand for a period."""
        return not self.closed and self.fullness < 0.5

    @property
    def moved(self) -> tuple[Hashable, ...]:
        """The columns that drifted in the period as a whole, the most harmful first."""
        found = sorted(self.findings, key=lambda finding: -finding.harm)
        return tuple(f.subject for f in found if f.kind == "drift" and f.segment is None and f.subject is not None)

    def has(self, *kinds: Kind) -> bool:
        return any(finding.kind in kinds for finding in self.findings)
