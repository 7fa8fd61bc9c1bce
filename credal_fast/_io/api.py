"""`read` and `batches`."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd

from credal_fast._io import containers
from credal_fast._io.settings import MAX_COLUMNS, MAX_NESTING, Settings
from credal_fast._io.text import is_live, live_frames
from credal_fast._messages import message_of
from credal_fast._tables.summaries import closing_summary

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def read(
    file: File,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    text: bool | Collection[str | int] = (),
    like: Any = None,
    lines: bool = False,
    keep_empty_rows: bool = False,
    keep_total: bool = False,
    max_unpacked: float | None = None,
    max_columns: int = MAX_COLUMNS,
    max_nesting: int = MAX_NESTING,
) -> Any:
    """A file's table as a pandas frame, or the array that it holds, which may be memory-mapped or sparse.

    Parameters
    ----------
    file : path or binary stream
        CSV, TSV, JSON Lines, ARFF, Excel, Parquet (also a folder), Arrow, .npy, .npz or safetensors, compressed or not.
        "FILE:NAME" picks one of several sheets, arrays or zipped files, and "-" is standard input.
    header, separator, decimal, encoding : optional
        Found from the file by default. If it can be read in two ways, the error names the argument to give.
    text : names or positions, or True
        Columns that stay text although they look like numbers, such as 007. True gives every cell as it is written.
    like : frame, optional
        A table of the same kind. Its text columns stay text here, and its values tell a footnote from a row.
    lines : bool
        Index a text file's rows by their line numbers, so that later messages can name them. A Parquet index
        then stays among the columns, listed in `attrs["index"]`.
    keep_empty_rows, keep_total : bool
        Whether a line of empty cells is a row of missing values, and whether unlabelled totals or means are a row.
    max_unpacked, max_columns, max_nesting
        Limits: in megabytes (by default 100 times the file's size, and at least 256), in columns, and in levels of
        archives or fields inside each other.

    Examples
    --------
    >>> import io
    >>> read(io.BytesIO(b"price;city\\n1.234,5;Bern\\n17,25;Graz\\n"))
         price  city
    0  1234.50  Bern
    1    17.25  Graz
    """
    (source, label), limits = located(file), (max_unpacked, max_columns, max_nesting)
    text = [text] if isinstance(text, str) else text
    settings = Settings(label, header, separator, decimal, encoding, text, like, keep_empty_rows, keep_total, *limits)
    with _explained(settings):
        table = containers.read_path(source, settings) if isinstance(source, str) else containers.read(source, settings)
    if 0 in table.shape:
        raise settings.refusal(f" is empty: it has no {'rows' if table.shape[1] else 'columns'}", "empty_file")
    settings.require_columns(table.shape[1])
    return _presented(table, settings, lines)


def batches(file: File, *, lines: bool = False, **options: Any) -> Iterator[Any]:
    """The rows of a pipe as they arrive, in the form that `read` gives.

    Delimited text and JSON Lines are read live: a batch ends when the writer pauses. The first rows fix the layout. A
    line that does not fit it raises, once the rows above it are out. Any other input is one batch.

    Parameters
    ----------
    file, lines, options
        As in `read`.
    """
    source, label = located(file)
    if isinstance(source, str) and Path(source).is_fifo():
        with open(source, "rb") as stream:
            yield from batches(stream, lines=lines, **options)
    elif isinstance(source, io.BufferedReader) and is_live(source):
        settings = Settings(label, **options).for_size(0)
        with _explained(settings):
            yield from (_presented(frame, settings, lines) for frame in live_frames(source, settings))
    else:
        yield read(file, lines=lines, **options)


def located(file: File) -> tuple[str | IO[bytes], str]:
    """The path or the stream, and what messages call it."""
    if file == "-":
        return sys.stdin.buffer, "standard input"
    if isinstance(file, (str, os.PathLike)):
        return os.path.expanduser(file), os.fspath(file)
    if not hasattr(file, "readinto"):
        raise TypeError(f"file must be a path or a binary stream, got {type(file).__name__}")
    return file, name if isinstance(name := getattr(file, "name", None), str) else "the stream"


@contextmanager
def _explained(settings: Settings) -> Iterator[None]:
    """Names the file in whatever goes wrong. Each library has errors of its own for a damaged file."""
    try:
        yield
    except Exception as error:
        if message_of(error) or isinstance(error, MemoryError) or getattr(error, "filename", None):
            raise
        raise ValueError(f"cannot read {settings.label}, which may be damaged or cut short: {error}") from error


def _presented(table: Any, settings: Settings, lines: bool) -> Any:
    """Readers index their frames by line, and leave a saved index among the columns."""
    # A spreadsheet may be of this size. Sent through a pipe, it is the first batch.
    if getattr(table, "attrs", {}).get("lines_of") and 5 < len(table) < 100_000 and table.index[0] < 100:
        what, count, is_sure = closing_summary(table)
        then = "skipped it" if (skips := is_sure and not settings.keep_total) else "if it is a total, delete it"
        if what:
            settings.note(f"line {table.index[-count]} is the {what} of the rows above; {then}")
            table = table[:-count] if skips else table
    if lines or not isinstance(table, pd.DataFrame):
        return table
    index, table.attrs = table.attrs.get("index", []), {}
    return table.set_index(index) if 0 < len(index) < table.shape[1] else table.reset_index(drop=True)
