"""Splits text into records: lines, except that a line break inside quotation marks belongs to its cell.

Files and pipes take the same path. A file is one batch, and a pipe brings a batch whenever its writer pauses.
"""

from __future__ import annotations

import io
import math
import re
import select
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes

from credal_fast._arrays.convert import Array
from credal_fast._cli.files.numbers import TEXT
from credal_fast._cli.files.table import Dialect

_READ_BYTES = 1 << 20
# A writer in full flow pauses for less than the first, and no line waits much longer than the second.
_PAUSE_SECONDS, _BURST_SECONDS = 0.01, 0.2
_WIDE_ENCODINGS = ("utf_16", "utf_32", "utf_16_le", "utf_16_be")
# A cell in a pipe that is still open after so many characters lacks its closing quotation mark.
_LONGEST_OPEN_CELL = 1 << 22

QUOTED = r'"(?:[^"]|"")*"'


class Records(NamedTuple):
    texts: Any
    """An Arrow array, without line ends."""
    lines: Array
    """Where each begins."""

    @classmethod
    def of(cls, texts: Sequence[str], lines: Sequence[int]) -> Records:
        return cls(pa.array(texts, TEXT), np.array(lines, np.int64))

    @property
    def size(self) -> int:
        return len(self.lines)

    def part(self, which: slice | Array) -> Records:
        return Records(self.texts[which] if isinstance(which, slice) else self.texts.filter(which), self.lines[which])

    def followed_by(self, more: Records) -> Records:
        if not self.size or not more.size:
            return self if self.size else more
        return Records(pa.concat_arrays([self.texts, more.texts]), np.concatenate([self.lines, more.lines]))

    def matching(self, pattern: str) -> Array:
        return np.asarray(pc.match_substring_regex(self.texts, pattern))

    def replaced(self, pattern: str, replacement: str) -> Records:
        return Records(pc.replace_substring_regex(self.texts, pattern, replacement), self.lines)


NO_RECORDS = Records.of([], [])


def decode(content: bytes, encoding: str | None) -> tuple[str, bool]:
    """The text, and whether its code page is a guess. Digits are the same in all, so a guess can spoil only words."""
    # The candidates are few and ranked, since a free guess would read two files of one origin differently.
    is_wide = 8 * content.count(0, 0, 4096) > min(len(content), 4096)
    names = [*_WIDE_ENCODINGS * is_wide, "utf_8", encoding or "cp1252", "latin_1"]
    matches = from_bytes(content, cp_isolation=names, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda own: (own.chaos * is_wide, own.encoding != "utf_8", own.encoding == "latin_1"))
    return str(match), encoding is None and not match.encoding.startswith("utf")


def split_lines(text: str, first: int = 1) -> Records:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", "").rstrip("\x1a")  # the marks that begin and end a file
    lines = pc.split_pattern(pa.array([text], TEXT), "\n").flatten()
    lines = lines[:-1] if text[-1:] in ("\n", "") else lines
    return Records(lines, np.arange(first, first + len(lines)))


class Joiner:
    """Joins the lines of a record. It holds back a record whose quoted cell is still open."""

    def __init__(self, separator: str) -> None:
        mark = re.escape(separator)
        lead, gap, pad = (r"[ \t]*", r"[ \t]+", "") if separator == " " else ("", mark, " *")
        bare = r'[^" \t][^ \t]*' if separator == " " else rf' *(?:[^"{mark} ][^{mark}]*)?'
        cell = rf"(?:{pad}{QUOTED}{pad}|{bare})"
        start = rf"^{lead}(?:{cell}{gap})*"
        self._whole, self._open = rf"{start}{cell}?[ \t]*$", rf'{start}{pad}"(?:[^"]|"")*$'
        self._held = NO_RECORDS

    def records(self, lines: Records, is_last: bool) -> tuple[Records, list[int]]:
        """The complete records, and the lines on which a quotation mark is out of place."""
        lines, self._held = self._held.followed_by(lines), NO_RECORDS
        has_quote = np.asarray(pc.match_substring(lines.texts, '"'))
        odd = np.flatnonzero(~lines.matching(self._whole)) if has_quote.any() else np.arange(0)
        if not len(odd):
            return lines, []
        # How each line would end if it began inside a quoted cell.
        inside = lines.replaced("^", '"')
        opens, stays_open, closes = (
            lines.matching(self._open),
            inside.matching(self._open),
            inside.matching(self._whole),
        )
        ends = np.flatnonzero(~stays_open)
        keep, continues, misplaced, end = np.ones(lines.size, bool), np.zeros(lines.size, bool), [], -1
        for start in odd.tolist():
            if start <= end:
                continue
            later = ends[np.searchsorted(ends, start, "right") :]
            if opens[start] and len(later) and closes[later[0]]:
                end = int(later[0])
                continues[start + 1 : end + 1] = True
            elif opens[start] and not (len(later) or is_last or lines.texts[start:].nbytes > _LONGEST_OPEN_CELL):
                self._held, keep[start:] = lines.part(slice(start, None)), False
                break
            else:
                misplaced.append(int(lines.lines[start]))
                keep[start] = False
        starts = np.flatnonzero(~continues)
        groups = pa.LargeListArray.from_arrays(np.append(starts, lines.size), lines.texts)
        joined = Records(pc.binary_join(groups, pa.scalar("\n", TEXT)), lines.lines[starts])
        return joined.part(keep[starts]), misplaced


def arrivals(stream: io.BufferedIOBase, label: str, dialect: Dialect) -> Iterator[tuple[Records, bool]]:
    """The complete lines that each burst of a pipe brings, and whether the input has ended."""
    rest, first, has_ended = bytearray(), 1, False
    limits = dialect.limits.for_file(0)
    while not has_ended:
        arrived, has_ended = _burst(stream)
        rest += arrived
        # A carriage return ends a line too, once the next byte shows that no line feed follows.
        end = len(rest) if has_ended else max(rest.rfind(b"\n"), rest.rstrip(b"\r").rfind(b"\r")) + 1
        content, rest = bytes(rest[:end]), rest[end:]
        limits.require_size(len(rest), f"a line of {label}")
        if content or has_ended:
            lines = split_lines(decode(content, dialect.encoding)[0], first)
            first += lines.size
            yield lines, has_ended


def _burst(stream: io.BufferedIOBase) -> tuple[bytes, bool]:
    """Waits for input, and takes it until the writer pauses. Also returns whether the input has ended."""
    content = bytearray(arrived := stream.read1(_READ_BYTES))
    deadline = time.monotonic() + _BURST_SECONDS
    while arrived and len(content) < _READ_BYTES and time.monotonic() < deadline and _has_more(stream):
        content += (arrived := stream.read1(_READ_BYTES))
    return bytes(content), not arrived


def _has_more(stream: io.BufferedIOBase) -> bool:
    with suppress(OSError):  # Windows cannot wait on a pipe
        return not stream.isatty() and bool(select.select([stream], [], [], _PAUSE_SECONDS)[0])
    return False
