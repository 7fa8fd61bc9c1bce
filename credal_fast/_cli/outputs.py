"""The files that a command writes. A flag's `type` says what is done to its file, and `guarded` protects them all."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from credal_fast._atomic import atomic_write, check_replaceable, check_writable, locked
from credal_fast._cli.wording import flag

_PLOT_FORMATS = ("png", "svg", "pdf")


class Input(str):
    """A file or folder that is read: its path, FILE:NAME, or - for standard input."""


class Output(str):
    """A file that is written."""


class StateFile(Output):
    """A file that is read and written back, by one run at a time."""


class Database(Output):
    """A file that is read and added to. It has its own lock, and its reader refuses any other kind of file."""


@contextmanager
def guarded(args: argparse.Namespace) -> Iterator[None]:
    """Refuses an output that cannot be written or would replace another of the run's files, and locks each state."""
    given = [(name, item) for name, value in vars(args).items() for item in _each(value)]
    if sum(isinstance(label, Input) and label == "-" for _, label in given) > 1:
        raise ValueError("only one file can come from standard input")
    taken = {key: _describe(label) for _, label in given if isinstance(label, Input) for key in _files_read(label)}
    with ExitStack() as locks:
        for name, path in given:
            if isinstance(path, Output):
                check_writable(path)
                if (key := _identity(path)) in taken:
                    raise ValueError(f"{flag(name)} {path} would overwrite {taken[key]}; give it a file of its own")
                taken[key] = f"the file of {flag(name)}"
                if not isinstance(path, (StateFile, Database)):
                    check_replaceable(path)
        for _, path in given:
            if isinstance(path, StateFile):
                locks.enter_context(locked(path))
        yield


def add_plot(parser: argparse._ActionsContainer, when: str = "") -> None:
    parser.add_argument("--plot", type=_plot_file, metavar="FILE", help=f"{when}save a plot as .png, .svg or .pdf")


def save_plot(path: str | None, result: Any, inches: tuple[float, float] = (7.5, 3.2), panels: int = 1) -> None:
    """Does nothing without a path."""
    if path is None:
        return
    from matplotlib.figure import Figure  # not pyplot, which would look for a display

    figure = Figure(figsize=inches, layout="constrained")
    result.plot(figure.subplots(panels))
    with atomic_write(path) as stream:
        figure.savefig(stream, format=_plot_format(path), dpi=150)


def _plot_format(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def _plot_file(path: str) -> Output:
    if _plot_format(path) not in _PLOT_FORMATS:
        raise argparse.ArgumentTypeError(f"must end in .png, .svg or .pdf, got {path!r}")
    return Output(path)


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _describe(label: str) -> str:
    return "the file on standard input" if label == "-" else f"the input {label}"


def _identity(path: str | os.PathLike[str] | int) -> object:
    """Equal for two names of one file, whether through a link or in another letter case."""
    try:
        status = os.stat(path)
    except OSError:
        return path if isinstance(path, int) else os.path.realpath(path)
    return status.st_dev, status.st_ino


def _files_read(label: str) -> Iterator[object]:
    if label == "-":
        with suppress(OSError, AttributeError):  # it may be closed, or no file
            yield _identity(sys.stdin.fileno())
        return
    parts = os.path.expanduser(label).split(":")
    for path in (Path(":".join(parts[:end])) for end in range(1, len(parts) + 1)):  # FILE:NAME, or a colon in a name
        yield from map(_identity, path.rglob("*") if os.path.isdir(path) else [path])
