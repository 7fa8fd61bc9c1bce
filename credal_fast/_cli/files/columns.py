"""Decides which columns of two files are the features, and which goes with which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from credal_fast._cli.files.indexes import index_columns, suspected_identifiers
from credal_fast._cli.files.picks import key, select, spelled
from credal_fast._cli.files.table import Table
from credal_fast._messages import counted, listing
from credal_fast._warnings import warn


class Features(NamedTuple):
    """Positions in each file, matched one to one in the source's order, and a name for each pair."""

    source: list[int]
    target: list[int]
    names: list[str]


class _Side(NamedTuple):
    table: Table
    indexes: set[int]
    reserved: set[int]
    dropped: set[int]
    wanted: set[int]


def match_features(
    tables: Sequence[Table], columns: Sequence[str], drop: Sequence[str], reserved: Sequence[Collection[int]]
) -> Features:
    """`reserved` holds each file's columns of losses and the like. Neither they nor their twins are ever features."""
    wanted, dropped = select(columns, tables, "--columns"), select(drop, tables, "--drop")
    sides = [
        _Side(table, index_columns(table), set(own), set(out), set(kept))
        for table, own, out, kept in zip(tables, reserved, dropped, wanted, strict=True)
    ]
    source, target = sides
    by_name = source.table.names is not None and target.table.names is not None
    pairs = _pair_by_name(source.table, target.table) if by_name else _pair_by_position(source, target, bool(columns))

    features, indexes, unmatched = [], [], []
    for pair in [*pairs, *_leftovers(pairs, source.table.width, target.table.width)]:
        present = [(side, column) for side, column in zip(sides, pair, strict=True) if column is not None]
        is_wanted = any(column in side.wanted for side, column in present)
        if any(column in side.dropped for side, column in present):
            continue
        if any(column in side.reserved for side, column in present):
            if is_wanted:
                name = present[0][0].table.name(present[0][1])
                raise ValueError(f"--columns includes {name!r}, which is in use for losses or confidence")
        elif columns and not is_wanted:
            continue
        elif not is_wanted and any(column in side.indexes for side, column in present):
            indexes.append(present[0])
        elif len(present) == 1:
            unmatched.append(present[0])
        else:
            features.append((present[0][1], present[1][1]))
    if unmatched:
        raise _mismatch(sides, unmatched)
    if not features:
        raise ValueError(f"no column of {source.table.label} is left to compare")
    own, other = map(list, zip(*features, strict=True))
    _require_numbers(source.table, own, target.table, other)
    for side, column in indexes:
        warn(f"left out column {side.table.name(column)!r} of {side.table.label}, a row index; --columns can keep it")
    if not columns and (suspects := suspected_identifiers(source.table, own)):
        warn(
            f"{source.table.label}: {listing(repr(source.table.name(column)) for column in suspects)} may only "
            f"identify rows; if so, pass {spelled(source.table, suspects)}"
        )
    if (source.table.names is None) != (target.table.names is None):
        nameless = source.table if source.table.names is None else target.table
        warn(f"{nameless.label} has no column names, so columns are matched by position")
    named = [
        target.table.name(j) if source.table.names is None and target.table.names else source.table.name(i)
        for i, j in features
    ]
    return Features(own, other, named)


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


def _mismatch(sides: Sequence[_Side], unmatched: Sequence[tuple[_Side, int]]) -> ValueError:
    faults, flags = [], []
    for side in sides:
        table, own = side.table, [column for owner, column in unmatched if owner is side]
        counts = Counter(key(table.name(column)) for column in own)
        if repeated := [table.name(column) for column in own if counts[key(table.name(column))] > 1]:
            return ValueError(f"{table.label} has the column name {repeated[0]!r} more than once; rename one")
        if unnamed := [column for column in own if table.names and not table.names[column]]:
            return ValueError(f"{table.label}: column {unnamed[0]} has no name to match it by; name it or delete it")
        if own:
            faults.append(f"only {table.label} has {listing(repr(table.name(column)) for column in own)}")
            flags.append(spelled(table, own))
    if any(sum(owner is side for owner, _ in unmatched) == side.table.width for side in sides) or len(unmatched) > 24:
        advice = "rename them, or choose with --columns"
    else:
        advice = f"rename them, or leave them out with {' '.join(flags)}"
    remarks = "".join(f" ({side.table.remark})" for side in sides if side.table.remark)
    return ValueError(f"columns are matched by name, and {', and '.join(faults)}; {advice}{remarks}")


def _require_numbers(source: Table, own: list[int], target: Table, other: list[int]) -> None:
    faults, columns = [], []
    for i, j in zip(own, other, strict=True):
        table, column = (source, i) if i in source.faults else (target, j)
        if column in table.faults:
            faults.append(f"{table.name(column)!r} in {table.label} ({table.faults[column]})")
            columns.append(i)
    if faults:
        advice = f"; to leave out, pass {spelled(source, columns)}" if len(columns) < len(own) else ""
        raise ValueError(
            f"{'a column is' if len(faults) == 1 else 'some columns are'} not numeric: {listing(faults, 6)}{advice}"
        )
