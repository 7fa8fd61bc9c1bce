"""Text, from a file or live from a pipe, becomes lines of UTF-8 and goes to the reader of its format."""

from __future__ import annotations

import codecs
import io
import math
import re
import select
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from credal_fast._io import arff, jsonl
from credal_fast._io.delimited import DelimitedReader
from credal_fast._io.settings import FORMATS, Settings

# Left to choose among all code pages, the library takes short Western files for Asian ones.
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_BOMS = (b"\xff\xfe", b"\xfe\xff")
# No Western word has so many special letters in a row, and most words of other scripts do when read as cp1252.
_OTHER_SCRIPT = re.compile(r"[^\x00-\x7f\xa0]{4}")
_CONTROL = rb"[\x00-\x08\x0e-\x19\x1c-\x1f]"
# A binary format, UTF-16, markup, ARFF, or one JSON list: each must be read whole.
_NOT_LINES = re.compile(_CONTROL + rb"|^(\xff[\xfe\xff]|\xfe|BZh|\x28\xb5|\s*([<%]|(?i:@relation)|\[\s*([\[{]|$)))")
# A writer in full flow pauses for less than the first, and no line waits much longer than the second.
_PAUSE_SECONDS, _BURST_SECONDS, _BURST_BYTES = 0.01, 0.2, 1 << 20


def read_text(content: bytes, settings: Settings) -> pd.DataFrame:
    content = _decoded(content, settings)
    control = re.search(_CONTROL, content[:4096])
    if (at := control.start() if control else content.find(b"\0")) >= 0:
        place = f"{content[at]:#04x} on line {len(content[: at + 1].splitlines())}"
        raise settings.refusal(f" has the byte {place}, so it is not text; the formats are {FORMATS}")
    if arff.SIGNATURE.match(content):
        return arff.read_arff(content.decode(), settings)
    (frame,) = _reader(content)(settings, is_live=False).read(content, is_last=True)
    return frame


def is_live(stream: io.BufferedReader) -> bool:
    """Whether it is lines of text that may still be growing. This waits for its first bytes."""
    # A binary signature may hold a line feed. Past that and the first line, a stray byte only makes a bad line.
    start = b"\0" if stream.seekable() else stream.peek(512)[:512]
    return not _NOT_LINES.search(start[:16] + start[16:].partition(b"\n")[0])


def live_frames(stream: io.BufferedReader, settings: Settings) -> Iterator[pd.DataFrame]:
    """A batch ends whenever the writer pauses."""
    rest, arrived, reader = b"", b"first", None
    while arrived:
        rest += (arrived := stream.read1(_BURST_BYTES))
        deadline = time.monotonic() + _BURST_SECONDS
        while arrived and len(rest) < _BURST_BYTES and time.monotonic() < deadline and _has_more(stream):
            rest += (arrived := stream.read1(_BURST_BYTES))
        settings.require_size(len(rest))
        # A carriage return ends a line too, once the next byte shows that no line feed follows.
        end = max(rest.rfind(b"\n"), rest.rstrip(b"\r").rfind(b"\r")) + 1 if arrived else len(rest)
        if not arrived or (end and (reader or rest[:end].strip())):
            content, rest = _decoded(rest[:end], settings), rest[end:]
            reader = reader or _reader(content)(settings, is_live=True)
            yield from reader.read(content, is_last=not arrived)


def _has_more(stream: io.BufferedReader) -> bool:
    with suppress(OSError):  # Windows cannot wait on a pipe
        return not stream.isatty() and bool(select.select([stream], [], [], _PAUSE_SECONDS)[0])
    return False


def _reader(content: bytes) -> type[jsonl.JsonReader] | type[DelimitedReader]:
    return jsonl.JsonReader if jsonl.SIGNATURE.match(content) else DelimitedReader


def _is_utf8(content: bytes) -> bool:
    """Arrow checks it in place. Decoding a large file would take half as long as parsing it."""
    with suppress(pa.ArrowInvalid):
        ends = pa.array([0, len(content)]).buffers()[1]
        return pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(content)).validate(full=True) is None
    return False


def _decoded(content: bytes, settings: Settings) -> bytes:
    """As UTF-8 in which each line ends with a line feed."""
    if settings.encoding:
        try:
            content = content.decode(settings.encoding).encode()
        except (UnicodeError, LookupError) as error:
            raise settings.refusal(" does not fit `encoding`: {error}", error=error) from None
    elif b"\0" in content[:4096] or not _is_utf8(content):
        names = _WIDE if 8 * content.count(0, 0, 4096) > len(content[:4096]) or content[:2] in _BOMS else _NARROW
        matches = from_bytes(content, cp_isolation=names, threshold=math.inf, preemptive_behaviour=False)
        if (match := matches.best()) is None or (match.encoding == "cp1252" and _OTHER_SCRIPT.search(str(match))):
            raise settings.refusal(" is not text in Unicode or cp1252; if it is text, name its `encoding`")
        content = str(match).encode()
    # The marks that begin and end a file. A search for one byte is the quickest.
    content = (content.replace(codecs.BOM_UTF8, b"") if b"\xef" in content else content).rstrip(b"\x1a")
    if b"\r" in content:
        pairs = (np.frombuffer(content, "<u2", (len(content) - shift) // 2, shift) == 0x0A0D for shift in (0, 1))
        quick = content.replace(b"\r", b"")  # right if each stands before a line feed
        is_right = len(content) - len(quick) == sum(map(np.count_nonzero, pairs))
        content = quick if is_right else re.sub(rb"\r\r?\n|\r", b"\n", content)
    return content if content[-1:] in (b"\n", b"") else content + b"\n"
