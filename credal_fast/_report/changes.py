"""How a flagged column differs from the reference, in words and as the numbers behind a picture."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from credal_fast._arrays.convert import Array
from credal_fast._messages import listing, quoted
from credal_fast._report.pool import KernelView
from credal_fast._report.tally import CategoryTally, NumberTally, Tally, share_pvalues

# A kind of change is named if it is this significant, and at least this share of the largest kind.
_LEVEL, _SHARE = 1e-3, 0.4
_DESCRIBED_ROWS, _SHOWN_LEVELS, _BARS = 50_000, 8, 30


class Change(NamedTuple):
    kinds: list[str]
    detail: str


class Shares(NamedTuple):
    """Of the reference and of the flagged rows."""

    levels: list[tuple[str, float, float]]
    histogram: tuple[Array, Array, Array] | None = None
    """Its edges, and the shares between them."""


def describe(column: Tally | KernelView, reference: Array, rows: Array) -> Change:
    if not isinstance(column, Tally):
        return Change(["distribution"], "its vectors differ from the reference's")
    reference = reference[:_DESCRIBED_ROWS] if isinstance(column, NumberTally) else reference
    before, after = column.counts(reference), column.counts(rows)
    found: dict[str, tuple[float, str]] = {}
    if share_pvalues(after[-1], after.sum(), before[-1], before.sum()) < _LEVEL:
        old, new = before[-1] / before.sum(), after[-1] / after.sum()
        found["nulls"] = math.inf, f"empty in {_percent(new)} of the rows, against {_percent(old)}"
    filled = before[:-1], after[:-1]
    moved = share_pvalues(filled[1], filled[1].sum(), filled[0], filled[0].sum()).min(initial=1) < _LEVEL / len(before)
    if all(own.any() for own in filled) and (moved or not found):
        if isinstance(column, NumberTally):
            found |= _of_numbers(column.values[reference], column.values[rows[:_DESCRIBED_ROWS]])
        elif isinstance(column, CategoryTally):
            found |= _of_categories(column, reference, rows)
    largest = max((size for size, _ in found.values() if size < math.inf), default=0.0)
    named = {kind: text for kind, (size, text) in found.items() if size >= _SHARE * largest}
    return Change(list(named) or ["distribution"], "; ".join(named.values()) or "its values are spread differently")


def shares(column: Tally, reference: Array, rows: Array) -> Shares:
    if isinstance(column, CategoryTally):
        before, after = (
            np.append(column.level_counts(own), column.counts(own)[-1]) / len(own) for own in (reference, rows)
        )
        shown = np.argsort(-np.abs(after - before), kind="stable")[:_SHOWN_LEVELS]
        shown = shown[(before + after)[shown] > 0]
        return Shares([([*column.levels, "(empty)"][place], before[place], after[place]) for place in shown])
    assert isinstance(column, NumberTally)
    sides = [own[~np.isnan(own)] for own in (column.values[own].astype(float) for own in (reference, rows))]
    gaps = 1 - len(sides[0]) / len(reference), 1 - len(sides[1]) / len(rows)
    empty = [("(empty)", *gaps)] if any(gaps) else []
    if not all(map(len, sides)):
        return Shares(empty)
    ends = np.clip([np.quantile(own, [0.005, 0.995], method="nearest") for own in sides], -1e150, 1e150)
    low, high, pad = ends.min(), ends.max(), max(1e-9 * np.abs(ends).max(), 1e-12)
    is_whole = high - low < 2 * _BARS and all((own == np.round(own)).all() for own in sides) and pad < 0.1
    edges = np.arange(low - 0.5, high + 1) if is_whole else np.linspace(low - pad, high + pad, _BARS + 1)
    before, after = (np.histogram(np.clip(own, low, high), edges)[0] / len(own) for own in sides)
    return Shares(empty, (edges, before, after))


def _of_numbers(before: Array, after: Array) -> dict[str, tuple[float, str]]:
    """Sizes are on the scale of the reference's spread, with each side's extreme hundredth pulled in."""
    sides = [np.clip(own[~np.isnan(own)].astype(float), -1e150, 1e150) for own in (before, after)]
    tamed = [np.clip(own, *np.quantile(own, [0.01, 0.99])) for own in sides]
    means, spreads = [own.mean() for own in tamed], [own.std() for own in tamed]
    floor = max(spreads) / 20 or abs(means[1] - means[0]) / 20 or 1.0
    level = min(abs(means[1] - means[0]) / max(spreads[0], floor), 3.0)
    spread = abs(math.log(max(spreads[1], floor) / max(spreads[0], floor)))
    low, high = sides[0].min(), sides[0].max()
    if (outside := np.mean((sides[1] < low) | (sides[1] > high))) * len(sides[0]) > 10 and max(level, spread) < 0.2:
        return {
            "spread": (1, f"{_percent(outside)} of the values lie outside the earlier range, {low:.4g} to {high:.4g}")
        }
    if max(level, spread) < 0.03:
        return {}
    is_stuck = np.ptp(sides[1]) == 0
    return {
        "level": (level, f"the mean went from {_number(sides[0].mean(), floor)} to {_number(sides[1].mean(), floor)}"),
        "spread": (
            spread * 1.5,
            f"stuck at {sides[1][0]:.6g}" if is_stuck else f"the spread went from {spreads[0]:.3g} to {spreads[1]:.3g}",
        ),
    }


def _of_categories(column: CategoryTally, reference: Array, rows: Array) -> dict[str, tuple[float, str]]:
    before, after = (counts / counts.sum() for counts in map(column.level_counts, (reference, rows)))
    found = {}
    if column.novelty_pvalues(reference, [rows])[0] < 0.05:
        new = np.flatnonzero((before == 0) & (after > 0))
        names = listing((quoted(column.levels[place]) for place in new[np.argsort(-after[new], kind="stable")]), 3)
        found["new categories"] = math.inf, f"new in {_percent(after[new].sum())} of the rows: {names}"
    gaps = np.where(before > 0, np.abs(after / max(after[before > 0].sum(), 1e-300) - before), 0)
    place = int(gaps.argmax())
    if not found or gaps[place] > max(0.05, 3 / math.sqrt(len(rows))):
        found["shares"] = (
            1,
            f"{quoted(column.levels[place])} went from {_percent(before[place])} to {_percent(after[place])}",
        )
    return found


def _percent(share: float) -> str:
    return f"{share:.0%}" if share == 0 or 0.1 <= share <= 0.99 or share == 1 else f"{share:.1%}"


def _number(value: float, resolution: float) -> str:
    digits = math.floor(math.log10(max(abs(value), resolution) / resolution)) + 2
    return f"{round(value, 1 - math.floor(math.log10(resolution))) + 0.0:,.{max(min(digits, 15), 6)}g}"
