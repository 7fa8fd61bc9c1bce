"""Decides which columns of two files are the features, which goes with which, and which of them are text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from credal_fast._cli.files.indexes import index_columns
from credal_fast._cli.files.picks import select, spelled
from credal_fast._cli.files.table import Dialect, Problems, Table, key
from credal_fast._messages import counted, listing
from credal_fast._warnings import warn

Kind = Literal["number", "text", "category"]
"""Of text, the library decides whether it is categories, or dates, identifiers or free text to leave out."""


@dataclass(frozen=True)
class Reading:
    """How the user wants the files read."""

    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    missing: str = "error"
    dialect: Dialect = field(default_factory=Dialect)
    categorical: Sequence[str] = ()


class Features(NamedTuple):
    """Positions in each file, matched one to one in the source's order, and a name and a kind for each pair."""

    positions: tuple[list[int], list[int]]
    names: list[str]
    kinds: list[Kind]

    def numeric(self) -> Features:
        chosen = [i for i, kind in enumerate(self.kinds) if kind == "number"]
        source, target = ([own[i] for i in chosen] for own in self.positions)
        return Features((source, target), [self.names[i] for i in chosen], ["number"] * len(chosen))


class _Side(NamedTuple):
    table: Table
    indexes: set[int]
    reserved: set[int]
    dropped: set[int]
    wanted: set[int]
    categorical: set[int]


_Column = tuple[_Side, int]


def match_features(
    tables: Sequence[Table], reading: Reading, reserved: Sequence[Collection[int]], problems: Problems
) -> Features:
    """`reserved` holds each file's columns of losses and the like. Neither they nor their twins are ever features.

    A column with a problem is left out of the result.
    """
    lists = {"--drop": reading.drop, "--columns": reading.columns, "--categorical": reading.categorical}
    chosen = [select(values, tables, flag, problems) for flag, values in lists.items()]
    sides = [
        _Side(table, index_columns(table), set(reserved[i]), *(set(own[i]) for own in chosen))
        for i, table in enumerate(tables)
    ]
    source, target = sides
    has_columns = bool(reading.columns)
    by_name = source.table.names is not None and target.table.names is not None
    pairs: list[tuple[int, int]] = []
    with problems.gathered():
        pairs = _pair_by_name(source.table, target.table) if by_name else _pair_by_position(source, target, has_columns)
    if not (pairs or by_name):
        problems.require_none()

    matched: list[list[_Column]] = []
    unmatched: list[_Column] = []
    for pair in [*pairs, *_leftovers(pairs, source.table.width, target.table.width)]:
        present = [(side, column) for side, column in zip(sides, pair, strict=True) if column is not None]
        is_wanted = any(column in side.wanted for side, column in present)
        is_asked = is_wanted or any(column in side.categorical for side, column in present)
        table, column = present[0][0].table, present[0][1]
        if any(column in side.dropped for side, column in present):
            continue
        if any(column in side.reserved for side, column in present):
            if is_wanted:
                problems.append(f"--columns includes {table.name(column)!r}, which another flag uses")
        elif has_columns and not is_wanted:
            continue
        elif not is_asked and any(column in side.indexes for side, column in present):
            warn(f"left out column {table.name(column)!r} of {table.label}, a row index; --columns can keep it")
        elif len(present) == 1:
            unmatched += present
        else:
            matched.append(present)
    _report_unmatched(sides, unmatched, problems)
    if not matched and not problems:
        problems.append(f"no column of {source.table.label} is left to compare")
    if (source.table.names is None) != (target.table.names is None):
        nameless = source.table if source.table.names is None else target.table
        warn(f"{nameless.label} has no column names, so columns are matched by position")
    return _typed(matched, problems)


def _typed(matched: Sequence[Sequence[_Column]], problems: Problems) -> Features:
    features = Features(([], []), [], [])
    faults: dict[int, str] = {}
    counts: Counter[str] = Counter()
    may_be_categories = False
    for pair in matched:
        (source, i), (target, j) = pair
        kind = _kind(pair)
        misfits = [
            (side.table, column, fault)
            for side, column in pair
            if (fault := side.table.faults.get(column)) and (kind == "number" or fault.kind == "unusable")
        ]
        if misfits:
            table, column, fault = misfits[0]
            faults[i] = f"{table.name(column)!r} in {table.label} ({fault.what})"
            may_be_categories |= fault.kind != "unusable"
            continue
        name = target.table.name(j) if source.table.names is None and target.table.names else source.table.name(i)
        counts[name] += 1
        features.positions[0].append(i)
        features.positions[1].append(j)
        features.names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
        features.kinds.append(kind)
    if faults:
        advice = "; if the values are categories, name the column in --categorical" if may_be_categories else ""
        advice += f"; to leave out, pass {spelled(source.table, faults)}" if features.names else ""
        subject = "a column is" if len(faults) == 1 else "some columns are"
        problems.append(f"{subject} not numeric: {listing(faults.values(), 20)}{advice}")
    return features


def _kind(pair: Sequence[_Column]) -> Kind:
    """The source decides, unless its column has no value at all."""
    if any(column in side.categorical or column in side.table.categories for side, column in pair):
        return "category"
    (source, i), (target, j) = pair
    fault = source.table.faults.get(i)
    if fault is None and j in target.table.faults and np.isnan(source.table.column(i)).all():
        fault = target.table.faults[j]
    if fault is None or fault.kind != "text":
        return "number"
    return "category" if i in source.wanted or j in target.wanted else "text"


def _pair_by_name(source: Table, target: Table) -> list[tuple[int, int]]:
    """Exact names first, so that x and X may both be columns. A repeated name matches nothing."""
    assert source.names is not None
    assert target.names is not None
    if list(map(key, source.names)) == list(map(key, target.names)) and (
        source.names == target.names or sorted(source.names) != sorted(target.names)
    ):
        return [(i, i) for i in range(source.width)]
    pairs: dict[int, int] = {}
    for spelling in (str, key):
        taken = set(pairs.values())
        own = {i: spelling(name) for i, name in enumerate(source.names) if i not in pairs}
        other = {j: spelling(name) for j, name in enumerate(target.names) if j not in taken}
        own_count, other_count = Counter(own.values()), Counter(other.values())
        position = {name: j for j, name in other.items()}
        pairs |= {i: position[name] for i, name in own.items() if own_count[name] == other_count[name] == 1}
    return sorted(pairs.items())


def _pair_by_position(source: _Side, target: _Side, has_columns: bool) -> list[tuple[int, int]]:
    """In order, once each file is rid of as few of the columns that are no features as makes the widths agree."""

    def remaining(side: _Side) -> list[list[int]]:
        everything = set(range(side.table.width))
        unwanted = everything - side.wanted if has_columns and side.wanted else set()
        aside = side.indexes | side.reserved
        steps: tuple[set[int], ...] = (
            aside,
            side.indexes,
            set(),
            aside | side.dropped,
            aside | side.dropped | unwanted,
        )
        return [sorted(everything - (step - side.wanted)) for step in steps]

    for own, other in zip(remaining(source), remaining(target), strict=True):
        if len(own) == len(other):
            if source.table.width != target.table.width and source.dropped & set(own):
                lacks = listing(source.table.name(i) for i in range(source.table.width) if i not in own) or "none"
                warn(f"of the columns of {source.table.label}, {target.table.label} is taken to lack only: {lacks}")
            return list(zip(own, other, strict=True))
    counts = [
        f"{side.table.label} has {counted(len(remaining(side)[-1]), 'feature column')}" for side in (source, target)
    ]
    raise ValueError(f"{' and '.join(counts)}; without names in both, they must have the same columns in one order")


def _leftovers(pairs: list[tuple[int, int]], source_width: int, target_width: int) -> list[tuple[int | None, ...]]:
    own, other = {i for i, _ in pairs}, {j for _, j in pairs}
    return [
        *((i, None) for i in range(source_width) if i not in own),
        *((None, j) for j in range(target_width) if j not in other),
    ]


def _report_unmatched(sides: Sequence[_Side], unmatched: Sequence[_Column], problems: Problems) -> None:
    """Columns that only the target has are left out, unless they were asked for or may be the source's, renamed."""
    alone = [[column for owner, column in unmatched if owner is side] for side in sides]
    faults, flags = [], []
    for side, own in zip(sides, alone, strict=True):
        table = side.table
        repeated = [table.name(i) for i in own if len(table.spellings.get((1, key(table.name(i))), ())) > 1]
        if repeated and alone[0]:
            problems.append(f"{table.label} has the column name {repeated[0]!r} more than once; rename one")
            return
        if own:
            names = (
                repr(table.name(i)) if not table.names or table.names[i] else f"the unnamed column {i}" for i in own
            )
            faults.append(f"only {table.label} has {listing(names)}")
            flags.append(spelled(table, own[:25]))
    if alone[0] or sides[1].wanted.intersection(alone[1]):
        is_hopeless = len(unmatched) > 24 or any(
            len(own) == side.table.width for side, own in zip(sides, alone, strict=True)
        )
        advice = "choose with --columns" if is_hopeless else f"leave them out with {' '.join(flags)}"
        remarks = "".join(f" ({side.table.remark})" for side in sides if side.table.remark)
        problems.append(f"columns are matched by name, and {', and '.join(faults)}; rename them, or {advice}{remarks}")
    elif faults:
        warn(f"left out the columns that {sides[0].table.label} lacks: {faults[0]}")
