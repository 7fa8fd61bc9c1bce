"""The one way to write an output file, and the lock on a file that is read, changed and written back."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

# Long enough for another process to finish a save, and short enough to refuse a second run at once.
_WAIT_SECONDS = 1.0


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
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Keeps every other process and thread from locking `path`, or writing it with `atomic_write`. Blocks may nest.

    The lock ends with the process, however that ends. It is held on a hidden empty file, which stays beside `path`.
    """
    import filelock

    check_writable(path)
    try:
        held = filelock.FileLock(_lock_file(path), is_singleton=True).acquire(timeout=_WAIT_SECONDS)
    except filelock.Timeout:
        raise ValueError(
            f"{os.fspath(path)} is in use by another run; wait for that to end, or give each run a file of its own"
        ) from None
    with held:
        yield


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary stream whose content replaces `path` in one step when the block ends, and not at all if it fails.

    A symbolic link is written through, and a file that is replaced keeps its permissions. The draft that a killed
    writer leaves is removed by the next write to the same file.
    """
    check_writable(path)
    target = Path(os.path.realpath(path))
    # Beside the target, since a rename is atomic only within one file system.
    prefix = f".credal_fast-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"
    draft = target.with_name(f"{prefix}{secrets.token_hex(8)}.tmp")
    with locked(path) if _lock_file(path).exists() else nullcontext():
        version, other_drafts = _version(target), list(target.parent.glob(f"{prefix}*.tmp"))
        try:
            with draft.open("xb") as stream:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            try:
                os.replace(draft, target)
            except FileNotFoundError:
                # A writer that overlapped with this one has finished and removed this draft. It counts as the later.
                if _version(target) in (version, None):
                    raise
                return
        finally:
            draft.unlink(missing_ok=True)
        for other in other_drafts:
            with suppress(OSError):  # another user's, in a shared folder
                other.unlink()


def _lock_file(path: str | os.PathLike[str]) -> Path:
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.lock")


def _version(target: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = target.stat()
        return status.st_ino, status.st_mtime_ns
    return None
