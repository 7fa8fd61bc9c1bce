"""Opens a file, undoes its compression and hands it to its reader. The content decides the format, not the name."""

from __future__ import annotations

import io
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

from xopen import xopen

from credal_fast._cli.files import arff, arrays, arrow, bulk, excel, jsonl
from credal_fast._cli.files.delimited import DelimitedReader
from credal_fast._cli.files.records import decode, split_lines
from credal_fast._cli.files.table import FORMATS, Dialect, Table, choose_member

_COMPRESSED = {
    rb"\x1f\x8b": "gz",
    rb"BZh[1-9](1AY&SY|\x17rE8)": "bz2",
    rb"\xfd7zXZ": "xz",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zst",
}
_PICKLE = "a pickle, which is never loaded because it can run code"
_UNSUPPORTED = {
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x89HDF": "an HDF5 file",
    rb"FEA1": "a Feather file of version 1",
    rb"SQLite format": "an SQLite database",
    rb"MATLAB \d": "a MATLAB file",
    rb"%PDF-": "a PDF",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\x00 ]": "an archive that must be unpacked first",
    rb"version https://git-lfs": "a Git LFS pointer, not the data",
    rb"\s*<(\?xml|(?i:!doctype|html|table))": "HTML or XML",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1e]")
_CHUNK_BYTES = 1 << 22


def read_table(label: str, dialect: Dialect) -> Table:
    """Read FILE, FILE:NAME for one of several arrays, sheets or zipped files, a folder, or - for standard input."""
    path, member = split_member(label)
    table: Table | None
    with explained(label):
        if path != "-" and os.path.isdir(os.path.expanduser(path)):
            table = arrow.read_folder(os.path.expanduser(path), label, dialect)
        else:
            with io.BytesIO(sys.stdin.buffer.read()) if path == "-" else open(os.path.expanduser(path), "rb") as file:
                stream = file if file.seekable() else io.BytesIO(file.read())
                limits = dialect.limits.for_file(stream.seek(0, io.SEEK_END))
                table = _read(stream, label, member, replace(dialect, limits=limits))
    assert table is not None
    if table.width == 0 or table.rows == 0:
        raise ValueError(f"{label} is empty: it has no {'rows' if table.width else 'columns'}")
    dialect.limits.require_columns(table.width, label)
    return table


def split_member(label: str) -> tuple[str, str | None]:
    """The path and the NAME of FILE:NAME. A file whose own name has a colon comes first."""
    if not os.path.exists(os.path.expanduser(label)):
        for colon in reversed(list(re.finditer(":", label))):
            if os.path.isfile(os.path.expanduser(label[: colon.start()])):
                return label[: colon.start()], label[colon.end() :]
    return label, None


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Name the file in whatever goes wrong. Each library has errors of its own for a damaged file."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{label} does not fit") from error
    except Exception as error:
        if type(error) in (ValueError, RuntimeError) and label in str(error):
            raise
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise ValueError(f"cannot read {label}: {error.strerror.lower()}") from error
        raise ValueError(f"cannot read {label}, which may be damaged or cut short: {error}") from error


def _read(stream: IO[bytes], label: str, member: str | None, dialect: Dialect, depth: int = 0) -> Table | None:
    dialect.limits.require_depth(depth, label)
    stream.seek(0)
    start = stream.read(512)
    stream.seek(0)
    for signature, kind in _COMPRESSED.items():
        if re.match(signature, start):
            with xopen(stream, "rb", format=kind, threads=0) as packed:
                plain = _unpacked(packed, label, dialect)
            return _read(plain, label, member, dialect, depth + 1)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_zip(stream, label, member, dialect, depth)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return excel.read_excel(stream, label, member, dialect)
    if start[5:9] == b"\0\0\0{":  # the top of a 64-bit length, and the JSON that it measures
        return arrays.read_safetensors(stream, label, member)
    if member is not None:
        raise ValueError(f"{label}: the file holds a single table, so leave out :{member}")
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(stream, label, dialect.limits)
    if start.startswith(b"PAR1\x15"):
        return arrow.read_parquet(stream, label, dialect)
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return arrow.read_ipc(stream, label, dialect, is_file=start.startswith(b"ARROW1"))
    for signature, what in _UNSUPPORTED.items():
        if re.match(signature, start, re.DOTALL):
            raise ValueError(f"{label} is {what}; the formats are {FORMATS}")
    return _read_text(stream, label, dialect)


def _read_text(stream: IO[bytes], label: str, dialect: Dialect) -> Table | None:
    size = stream.seek(0, io.SEEK_END)
    content = stream.read(size - stream.seek(0))  # without a size, it would be copied once more
    start = content[:4096].decode(errors="replace")
    is_other = arff.SIGNATURE.match(start) or jsonl.SIGNATURE.match(start.lstrip("\ufeff")) or _CONTROL.search(start)
    if not is_other and (table := bulk.read_regular(content, label, dialect)):
        return table
    text, is_guess = decode(content, dialect.encoding)
    del content
    control = _CONTROL.search(text, 0, 4096)
    if (at := control.start() if control else text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise ValueError(
            f"{label} has the byte {ord(text[at]):#04x} on line {line}, so it is not text; the formats are {FORMATS}"
        )
    start, lines = text[: 1 << 16], split_lines(text)
    del text
    if arff.SIGNATURE.match(start):
        table = arff.read_arff(lines, label, dialect)
    else:
        table = (jsonl.JsonReader if jsonl.SIGNATURE.match(start) else DelimitedReader)(label, dialect).read(lines)
    remark = f"{label} is not UTF-8 and was read as cp1252; --encoding names another" if is_guess else ""
    return table and replace(table, remark=remark)


def _unpacked(packed: IO[bytes], label: str, dialect: Dialect) -> io.BytesIO:
    plain = io.BytesIO()
    while plain.write(packed.read(_CHUNK_BYTES)):
        dialect.limits.require_size(plain.tell(), label)
    return plain


def _read_zip(stream: IO[bytes], label: str, member: str | None, dialect: Dialect, depth: int) -> Table | None:
    with zipfile.ZipFile(stream) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        is_workbook = "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= set(names)
        if is_workbook or {"format.npy", "shape.npy", "data.npy"} <= set(names):
            dialect.limits.require_size(sum(entry.file_size for entry in archive.infolist()), label)
            dialect.limits.require_size(excel.unpacked_size(archive), label)
            stream.seek(0)
            return (
                excel.read_excel(stream, label, member, dialect) if is_workbook else arrays.read_sparse(stream, label)
            )
        if any(name.endswith("/data.pkl") for name in names):
            raise ValueError(f"{label} is {_PICKLE}; the formats are {FORMATS}")
        if is_npz := bool(names) and all(name.endswith(".npy") for name in names):
            name = choose_member(label, [name.removesuffix(".npy") for name in names], member, "array") + ".npy"
        else:
            name = choose_member(label, names, member, "file")
        dialect.limits.require_size(archive.getinfo(name).file_size, label)
        with archive.open(name) as packed:
            if is_npz:
                return arrays.read_npy(packed, label, dialect.limits)
            plain = _unpacked(packed, label, dialect)
    return _read(plain, label, None, dialect, depth + 1)
