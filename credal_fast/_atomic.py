"""The one way to write an output file."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, and not after a long computation, if `atomic_write` could not write there."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {os.fspath(path)}: it is not a regular file")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {os.fspath(path)}: its folder does not exist")
    if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ValueError(f"cannot write {os.fspath(path)}: permission denied")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary stream whose content replaces `path` in one step when the block ends, and not at all if it fails.

    A symbolic link is written through, and a file that is replaced keeps its permissions.
    """
    check_writable(path)
    target = Path(os.path.realpath(path))
    # Beside the target, since a rename is atomic only within one file system.
    draft = target.with_name(f".credal_fast-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
