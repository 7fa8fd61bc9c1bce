"""Finds the columns that a user names: by name in any letter case, by position from 0, or by a range of positions."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence

from credal_fast._cli.files.table import Problems, Table, key
from credal_fast._messages import listing


def by_name(table: Table, name: str) -> list[int]:
    """The exact name, or else its other spellings, or else the parts name[0], name[1], ... of a list column."""
    entries = [(0, name), (1, key(name)), (2, key(name))] if key(name) else [(0, name)]
    return next((list(table.spellings[entry]) for entry in entries if entry in table.spellings), [])


def by_position(table: Table, text: str, flag: str) -> list[int]:
    """Positions as in Python, or FIRST-LAST with both ends included. Empty if the text is neither."""
    match = re.fullmatch(r"(-?\d+)|(\d+)-(\d+)", text.strip())
    if match is None:
        return []
    first, last = int(match[1] or match[2]), int(match[1] or match[3])
    if not -table.width <= first <= last < table.width:
        raise ValueError(f"{flag} {text} is out of range: the columns of {table.label} are 0 to {table.width - 1}")
    return [position % table.width for position in range(first, last + 1)]


def select(values: Iterable[str], tables: Sequence[Table], flag: str, problems: Problems) -> list[list[int]]:
    """For each table, the columns that these comma-separated lists name. A position counts in the first table."""
    chosen: list[list[int]] = [[] for _ in tables]
    for value in values:
        is_one_name = any(by_name(table, value) for table in tables)
        for item in [value] if is_one_name else [item for item in value.split(",") if item.strip()] or [value]:
            found = [by_name(table, item) for table in tables]
            exact = [[i for i in own if table.name(i) == item] for table, own in zip(tables, found, strict=True)]
            if any(exact):  # x must not take X along from a file that has no x
                found = exact
            elif not any(found):
                with problems.gathered():
                    found[0] = by_position(tables[0], item, flag)
                    if not found[0]:
                        raise ValueError(f"{flag}: there is no column {item!r}; {describe_columns(tables[0])}")
            for own, more in zip(chosen, found, strict=True):
                own += more
    return chosen


def describe_columns(table: Table) -> str:
    if table.names is None:
        return f"{table.label} has no column names, so give positions from 0 to {table.width - 1}"
    names = listing((repr(name) for name in table.names), 20)
    return f"{table.label} has {names}" + (f" ({table.remark})" if table.remark else "")


def spelled(table: Table, columns: Iterable[int], flag: str = "--drop") -> str:
    """The arguments that name these columns, ready to paste into a shell."""
    items: list[str] = []
    for column in columns:
        name = table.name(column)
        usable = by_name(table, name) == [column] and "," not in name and name.isprintable() and name[0] != "-"
        items.append(name if usable else str(column))
    return f"{flag} {shlex.quote(','.join(items))}"
