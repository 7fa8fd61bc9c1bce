"""Opens a file, undoes its compression and hands it to its reader. The content decides the format, not the name."""

from __future__ import annotations

import io
import os
import re
import zipfile
from typing import IO, Any

from xopen import xopen

from credal_fast._io import arrays, arrow, excel, text
from credal_fast._io.settings import FORMATS, Settings

_PICKLE = "a pickle, which is never loaded because it can run code"
_UNSUPPORTED = {
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x89HDF|FEA1|SQLite format|MATLAB \d|%PDF-": "an HDF5, Feather 1, SQLite, MATLAB or PDF file",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\x00 ]|.\x2a\x4d\x18": "an archive that must be unpacked first",
    rb"version https://git-lfs": "a Git LFS pointer, not the data",
    rb"\s*<(\?xml|(?i:!doctype|html|table))": "HTML or XML",
}


def read_path(path: str, settings: Settings) -> Any:
    """FILE, FILE:NAME or a folder. A file whose own name has a colon comes first."""
    if os.path.isdir(path):
        return arrow.read_folder(path, settings)
    colons = [] if os.path.exists(path) else [colon.start() for colon in re.finditer(":", path)]
    end = max((end for end in colons if os.path.isfile(path[:end])), default=len(path))
    with open(path[:end], "rb") as file:
        return read(file, settings, path[end + 1 :] or None)


def read(stream: IO[bytes], settings: Settings, member: str | None = None, depth: int = 0) -> Any:
    stream = stream if stream.seekable() and not stream.tell() else io.BytesIO(stream.read())
    settings = settings.for_size(size := stream.seek(0, io.SEEK_END))
    settings.require_depth(depth)
    stream.seek(0)
    start = stream.read(512)
    stream.seek(0)
    if (packed := xopen(stream, "rb", threads=0)) is not stream:
        with packed:
            return read(_unpacked(packed, settings), settings, member, depth + 1)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_zip(stream, settings, member, depth)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return excel.read_workbook(stream, settings, member)
    if start[5:9] == b"\0\0\0{":  # the top of a 64-bit length, and the JSON that it measures
        return arrays.read_safetensors(stream, settings, member)
    if member is not None:
        raise settings.refusal(": the file holds a single table, so leave out :{member}", member=member)
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(stream, settings)
    if start.startswith(b"PAR1\x15"):
        return arrow.read_parquet(stream, settings)
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return arrow.read_ipc(stream.read(), settings)
    for signature, what in _UNSUPPORTED.items():
        if re.match(signature, start, re.DOTALL):
            raise settings.refusal(f" is {what}; the formats are {FORMATS}")
    return text.read_text(stream.read(size), settings)  # without a size, it would be copied once more


def _unpacked(packed: IO[bytes], settings: Settings) -> io.BytesIO:
    plain = io.BytesIO()
    while plain.write(packed.read(1 << 22)):
        settings.require_size(plain.tell())
    return io.BytesIO(plain.getvalue())  # at its start, and not copied


def _read_zip(stream: IO[bytes], settings: Settings, member: str | None, depth: int) -> Any:
    with zipfile.ZipFile(stream) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        is_workbook = "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= set(names)
        if is_workbook or {"format.npy", "shape.npy", "data.npy"} <= set(names):
            settings.require_size(sum(entry.file_size for entry in archive.infolist()))
            settings.require_size(excel.unpacked_size(archive))
            stream.seek(0)
            return (excel.read_workbook if is_workbook else arrays.read_sparse)(stream, settings, member)
        if any(name.endswith("/data.pkl") for name in names):
            raise settings.refusal(f" is {_PICKLE}; the formats are {FORMATS}")
        suffix, noun = (".npy", "array") if all(name.endswith(".npy") for name in names) else ("", "file")
        name = settings.choose([name.removesuffix(suffix) for name in names], member, noun) + suffix
        settings.require_size(archive.getinfo(name).file_size)
        with archive.open(name) as packed:
            if suffix:
                return arrays.read_npy(packed, settings)
            return read(_unpacked(packed, settings), settings, None, depth + 1)
