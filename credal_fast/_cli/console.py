"""Everything that reaches the terminal: the result on stdout, and plain lines on stderr."""

from __future__ import annotations

import io
import os
import re
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TextIO

from credal_fast._warnings import CredalWarning

PROGRAM = "credal-fast"

_PHRASES = {
    "a kernel with a given sigma": "--sigma",
    "a larger sigma, or sigma=None": "a larger --sigma, or none",
    "a smaller sigma, or sigma=None": "a smaller --sigma, or none",
    "standardize=False": "--no-standardize",
    "standardize=True": "--standardize",
    "adapted=True": "--adapted",
    "give the kernel a scale=": "scale the columns in the files",
}
# name, name=, name="word" or name=1.5, but not inside quotes or a path.
_ARGUMENT = re.compile(
    r"""(?<![\w'"/.,-])(?P<name>[a-z_]+)"""
    r"""(?:(?P<equals>=)(?:["'](?P<word>\w+)["']|(?P<number>\d))?|(?![\w'/-]|[.,]\w))"""
)


class Console:
    """Collects warnings while a command runs. They are shown with its result, so that an error stands alone."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._shown = 0
        self._filters = warnings.catch_warnings()

    def __enter__(self) -> Console:
        self._filters.__enter__()
        warnings.simplefilter("always", CredalWarning)
        warnings.showwarning = lambda message, *_, **__: self.note(str(message))
        return self

    def __exit__(self, *exception: Any) -> None:
        self._filters.__exit__(*exception)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def show_notes(self, args: Mapping[str, Any]) -> None:
        for note in self.notes[self._shown :]:
            self.fail(in_flags(note, args), kind="warning")
        self._shown = len(self.notes)

    def show_notes_if_watched(self, args: Mapping[str, Any]) -> None:
        """Before a computation, so that someone at a terminal need not wait for it to learn of a wrong column."""
        if sys.stderr is not None and sys.stderr.isatty():
            self.show_notes(args)

    def fail(self, message: str, kind: str = "error") -> None:
        with suppress(OSError):
            _write(sys.stderr, f"{PROGRAM}: {kind + ': ' if kind else ''}{printable(message)}\n")

    def result(self, text: str) -> None:
        """A reader that has had enough, as `head` has, is no failure."""
        with suppress(BrokenPipeError):
            _write(sys.stdout, text)


def printable(text: str) -> str:
    """One line, in which nothing from a file can steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in re.sub(r"\s*\n\s*", " ", text.strip()))


def in_flags(message: str, args: Mapping[str, Any]) -> str:
    """A message of the library's, with flags in place of its Python arguments."""
    if "--" in message:  # already in the command line's terms, and a column may have any name
        return message
    for phrase, flags in _PHRASES.items():
        message = message.replace(phrase, flags)

    def flag(match: re.Match[str]) -> str:
        if match["name"] not in args or not (match["equals"] or "_" in match["name"]):
            return match[0]
        return f"--{match['name'].replace('_', '-')} {match['word'] or match['number'] or ''}".rstrip()

    return _ARGUMENT.sub(flag, message)


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        # Python flushes again on exit, and would complain then.
        with suppress(io.UnsupportedOperation), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise
