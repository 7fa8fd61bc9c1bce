"""The SQLite file that keeps each period's record from run to run. docs/reference/formats.md lists its tables.

A run is one transaction, which it opens before it reads. So a kill leaves the file as it was, and a second run waits
for the first. The product reads only `settings` and `records`; the other tables repeat them for dashboards.
"""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import pandas as pd

from credal_fast._atomic import check_writable
from credal_fast._messages import Message, listing
from credal_fast._report.changes import Shares
from credal_fast._report.record import ColumnVerdict, Finding, MetricValue, Record, SegmentVerdict
from credal_fast._results import check_format, hashable, plain

_FORMAT, _APPLICATION = 1, 0x63665250
_WAIT_SECONDS = 3600
_TABLES = {
    "settings": "name TEXT PRIMARY KEY, value TEXT",
    "records": "number REAL PRIMARY KEY, record TEXT, checksum TEXT",
    "periods": "period REAL PRIMARY KEY, start, rows INTEGER, labelled INTEGER, closed INTEGER, mmd REAL, pvalue REAL, "
    "decision TEXT",
    "metrics": "period REAL, start, segmented_by, segment TEXT, metric TEXT, reference REAL, estimate REAL, "
    "lower REAL, upper REAL, realised REAL, labelled INTEGER",
    "findings": "start, kind TEXT, subject, segmented_by, segment TEXT, text TEXT, state TEXT, harm REAL, advice TEXT",
}


class History:
    def __init__(self, connection: sqlite3.Connection, path: str) -> None:
        self._connection, self._path = connection, path
        application, version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if application != _APPLICATION:
            if application or connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                raise ValueError(
                    f"{path} is a database, but not the history of a report; give the history its own file"
                )
            for name, columns in _TABLES.items():
                connection.execute(f"CREATE TABLE {name} ({columns})")
            connection.execute("CREATE INDEX metrics_by_period ON metrics (period)")
            connection.execute(f"PRAGMA application_id = {_APPLICATION}")
            connection.execute(f"PRAGMA user_version = {_FORMAT}")
        check_format(version, _FORMAT, path)
        rows = connection.execute("SELECT record, checksum FROM records ORDER BY number").fetchall()
        try:
            self.settings = {name: json.loads(value) for name, value in connection.execute("SELECT * FROM settings")}
        except (ValueError, TypeError):
            raise self._damaged() from None
        if self.settings.pop("records", 0) != len(rows) or any(_checksum(str(text)) != stored for text, stored in rows):
            raise self._damaged()
        self.records = [_record(json.loads(text)) for text, _ in rows]

    def require(self, settings: Mapping[str, Any]) -> None:
        """Refuses settings other than those of the first run, which it stores."""
        given = json.loads(json.dumps(plain(settings)))
        if not self.settings.keys() & given.keys():
            if self.records:
                raise self._damaged()
            self._insert("settings", [(name, json.dumps(value)) for name, value in given.items()])
        elif changed := [name for name in given if given[name] != self.settings.get(name)]:
            shown = [f"{name} {self.settings.get(name)!r}" for name in changed if name != "reference"]
            what = f"other settings: it has {listing(shown)}" if shown else "another reference"
            template = "{path} was made with {what}. Run it as before, or start another `state`"
            raise ValueError(Message("other_history", template, path=self._path, what=what, names=changed))

    def save(self, changed: Sequence[Record], count: int, findings: pd.DataFrame) -> None:
        """`count` and `findings` are those of the whole history."""
        for record in changed:
            raised = record.raised | {f.key: max(f.harm, record.raised.get(f.key, 0)) for f in record.findings}
            text = json.dumps(vars(record) | {"raised": [*raised.items()]}, default=plain, separators=(",", ":"))
            summary = record.rows, record.labelled, record.closed, record.mmd, record.pvalue, record.decision
            self._insert("records", [(record.number, text, _checksum(text))])
            self._insert("periods", [(record.number, record.start, *summary)])
            self._connection.execute("DELETE FROM metrics WHERE period = ?", [record.number])
            self._insert("metrics", [(record.number, record.start, *value) for value in record.metrics])
        self._insert("settings", [("records", str(count))])
        self._connection.execute("DELETE FROM findings")
        names = ["start", "kind", "subject", "by", "segment", "text", "state", "harm", "advice"]
        self._insert("findings", findings[names].itertuples(index=False))

    def _insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        if cells := [[_cell(value) for value in row] for row in rows]:
            self._connection.executemany(
                f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(cells[0]))})", cells
            )

    def _damaged(self) -> ValueError:
        return ValueError(f"{self._path} is damaged; restore it from a copy, or start another history")


@contextmanager
def opened(path: str | os.PathLike[str] | None) -> Iterator[History | None]:
    """What the block saves is kept only if it ends without an error."""
    if path is None:
        yield None
        return
    check_writable(name := os.path.expanduser(os.fspath(path)))
    with suppress(FileExistsError):  # its findings quote the user's values
        os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    try:
        with closing(sqlite3.connect(os.path.abspath(name), timeout=1, isolation_level=None)) as connection:
            _patiently(connection, "BEGIN IMMEDIATE")
            yield History(connection, name)
            _patiently(connection, "COMMIT")
    except sqlite3.Error as error:
        raise ValueError(f"cannot use {name} as the history of a report: {error}") from None


def _patiently(connection: sqlite3.Connection, statement: str) -> None:
    """SQLite's own wait is deaf to Ctrl-C, so it is kept short and repeated."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute(statement)
            return
        except sqlite3.OperationalError as error:  # it has no code before Python 3.11
            if str(error) != "database is locked" or time.monotonic() > deadline:
                raise


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _cell(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return json.dumps(value) if isinstance(value, list) else value


def _record(values: dict[str, Any]) -> Record:
    for name in ("start", "last"):
        values[name] = pd.Timestamp(values[name]).as_unit("us") if isinstance(values[name], str) else values[name]
    columns = [ColumnVerdict(*hashable(column)) for column in values["columns"]]
    values["columns"] = [column._replace(picture=column.picture and Shares(*column.picture)) for column in columns]
    for name, kind in (("segments", SegmentVerdict), ("metrics", MetricValue), ("findings", Finding)):
        values[name] = [kind(*hashable(item)) for item in values[name]]
    return Record(**{**values, "head": tuple(values["head"]), "raised": dict(hashable(values["raised"]))})
