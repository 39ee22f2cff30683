"""Writes files so that a crash leaves the old content or the new, never a mix."""

import contextlib
import os
from collections.abc import Callable


def write_atomically(
    path: str, data: bytes, *, mode: int = 0o600, last_check: Callable[[], None] | None = None
) -> None:
    """`last_check` runs just before the file is replaced, and may raise to prevent that."""
    import tempfile

    folder, name = os.path.split(os.path.realpath(path))  # Through a symlink, not over it.
    os.makedirs(folder, mode=0o700, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=folder, prefix=f".{name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        if last_check:
            last_check()
        os.replace(temporary, os.path.join(folder, name))
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
    _sync_folder(folder)


def _sync_folder(folder: str) -> None:
    """Makes the rename durable, so that a backup is on disk before the edit that needs it."""
    with contextlib.suppress(OSError):  # Not every file system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
