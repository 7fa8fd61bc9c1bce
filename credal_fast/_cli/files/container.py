"""Opens a file, undoes its compression and hands it to its reader. The content decides the format, not the name."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from credal_fast._cli.files import arrays
from credal_fast._cli.files.delimited import read_delimited
from credal_fast._cli.files.excel import read_excel
from credal_fast._cli.files.parquet import read_parquet
from credal_fast._cli.files.table import Dialect, Table, choose_member, optional_module

_PICKLE = "a pickle, which is never loaded because it can run code"
_UNSUPPORTED = {
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1|FEA1": "an Arrow file",
    rb"SQLite format": "an SQLite database",
    rb"MATLAB \d": "a MATLAB file",
    rb"%PDF-": "a PDF",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\x00 ]": "an archive that must be unpacked first",
    rb"version https://git-lfs": "a Git LFS pointer, not the data",
    rb'\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"\s*<(\?xml|(?i:!doctype|html|table))": "HTML or XML",
}
_MAX_NESTING = 3


def read_table(label: str, dialect: Dialect | None = None) -> Table:
    """Read FILE, FILE:NAME for one of several arrays, sheets or zipped files, or - for standard input."""
    path, member = split_member(label)
    with _explained(label):
        if path == "-":
            table = _read(io.BytesIO(sys.stdin.buffer.read()), label, member, dialect or Dialect())
        else:
            with open(os.path.expanduser(path), "rb") as file:
                stream = file if file.seekable() else io.BytesIO(file.read())
                table = _read(stream, label, member, dialect or Dialect())
    if table.width == 0 or table.rows == 0:
        raise ValueError(f"{label} is empty: it has no {'rows' if table.width else 'columns'}")
    return table


def split_member(label: str) -> tuple[str, str | None]:
    """The path and the NAME of FILE:NAME. A file whose own name has a colon comes first."""
    if not os.path.exists(os.path.expanduser(label)):
        for colon in reversed(list(re.finditer(":", label))):
            if os.path.isfile(os.path.expanduser(label[: colon.start()])):
                return label[: colon.start()], label[colon.end() :]
    return label, None


@contextmanager
def _explained(label: str) -> Iterator[None]:
    """Name the file in whatever goes wrong. Each library has errors of its own for a damaged file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if type(error) in (ValueError, RuntimeError) and label in str(error):
            raise
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise ValueError(f"cannot read {label}: {error.strerror.lower()}") from error
        raise ValueError(f"cannot read {label}, which may be damaged or cut short: {error}") from error


def _read(stream: BinaryIO, label: str, member: str | None, dialect: Dialect, depth: int = 0) -> Table:
    if depth > _MAX_NESTING:
        raise ValueError(f"{label} is compressed too many times over; unpack it first")
    start = stream.read(512)
    stream.seek(0)
    plain = _decompress(start, stream, label)
    if plain is not None:
        return _read(io.BytesIO(plain), label, member, dialect, depth + 1)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_zip(stream, label, member, dialect, depth)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return read_excel(stream, label, member, dialect)
    if start[5:9] == b"\0\0\0{":  # the top of a 64-bit length, and the JSON that it measures
        return arrays.read_safetensors(stream, label, member)
    if member is not None:
        raise ValueError(f"{label}: the file holds a single table, so leave out :{member}")
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(stream, label)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(stream, label)
    for signature, what in _UNSUPPORTED.items():
        if re.match(signature, start, re.DOTALL):
            raise _unsupported(label, what)
    return read_delimited(stream.read(), label, dialect)


def _decompress(start: bytes, stream: BinaryIO, label: str) -> bytes | None:
    if start.startswith(b"\x1f\x8b"):
        return gzip.decompress(stream.read())
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8)", start):
        return bz2.decompress(stream.read())
    if start.startswith(b"\xfd7zXZ"):
        return lzma.decompress(stream.read())
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        zstandard = optional_module("zstandard", "zstd", f"reading {label}")
        # Frame by frame, because the streaming reader takes a file that was cut short for a whole one.
        parts, rest = [], stream.read()
        while rest:
            frame = zstandard.ZstdDecompressor().decompressobj()
            parts.append(frame.decompress(rest))
            if not frame.eof:
                raise EOFError("the compressed data ends early")
            rest = frame.unused_data
        return b"".join(parts)
    return None


def _read_zip(stream: BinaryIO, label: str, member: str | None, dialect: Dialect, depth: int) -> Table:
    with zipfile.ZipFile(stream) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        if "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= set(names):
            stream.seek(0)
            return read_excel(stream, label, member, dialect)
        if any(name.endswith("/data.pkl") for name in names):
            raise _unsupported(label, _PICKLE)
        if {"format.npy", "shape.npy", "data.npy"} <= set(names):
            raise ValueError(f"{label} is a sparse matrix; save its .toarray() instead")
        if names and all(name.endswith(".npy") for name in names):
            key = choose_member(label, [name.removesuffix(".npy") for name in names], member, "array")
            with archive.open(f"{key}.npy") as array:
                return arrays.read_npy(array, label)
        content = archive.read(choose_member(label, names, member, "file"))
    return _read(io.BytesIO(content), label, None, dialect, depth + 1)


def _unsupported(label: str, what: str) -> ValueError:
    return ValueError(f"{label} is {what}; the formats are .npy, .npz, CSV, TSV, Parquet, Excel and safetensors")
