"""Finds the columns that a user names: by name in any letter case, by position from 0, or by a range of positions."""

from __future__ import annotations

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence

from credal_fast._cli.files.table import Table
from credal_fast._messages import listing


def key(name: str) -> str:
    """What two spellings of one name share. The # is NumPy's, before a header."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("#\ufeff").replace("_", " ").split())


def by_name(table: Table, name: str) -> list[int]:
    """The exact name, or else its other spellings, or else the parts name[0], name[1], ... of a list column."""
    names, wanted = table.names or (), key(name)
    exact = [i for i, own in enumerate(names) if own == name]
    if exact or not wanted:
        return exact
    keys = list(map(key, names))
    similar = [i for i, own in enumerate(keys) if own == wanted]
    return similar or [i for i, own in enumerate(keys) if re.sub(r"\[\d+\]$", "", own) == wanted]


def by_position(table: Table, text: str, flag: str) -> list[int]:
    """Positions as in Python, or FIRST-LAST with both ends included. Empty if the text is neither."""
    match = re.fullmatch(r"(-?\d+)|(\d+)-(\d+)", text.strip())
    if match is None:
        return []
    first, last = int(match[1] or match[2]), int(match[1] or match[3])
    if not -table.width <= first <= last < table.width:
        raise ValueError(f"{flag} {text} is out of range: the columns of {table.label} are 0 to {table.width - 1}")
    return [position % table.width for position in range(first, last + 1)]


def select(values: Iterable[str], tables: Sequence[Table], flag: str) -> list[list[int]]:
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
                found[0] = by_position(tables[0], item, flag)
            if not any(found):
                raise ValueError(f"{flag}: there is no column {item!r}; {describe_columns(tables[0])}")
            for own, more in zip(chosen, found, strict=True):
                own += more
    return chosen


def select_one(value: str, table: Table, flag: str) -> int:
    (found,) = select([value], [table], flag)
    if len(found) != 1:
        raise ValueError(f"{flag} must name one column, but {value!r} fits {len(found)} in {table.label}")
    return found[0]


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
