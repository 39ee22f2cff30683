"""Writes files so that a crash leaves the old content or the new, never a mix."""

import contextlib
import errno
import os
from collections.abc import Callable
lazy import shutil


def write_atomically(
    path: str, data: bytes, *, mode: int = 0o600, last_check: Callable[[], None] | None = None
) -> None:
    """`last_check` runs just before the file is replaced, and may raise to prevent that."""
    _replace(path, data, lambda temporary: os.chmod(temporary, mode), last_check)


def write_over(path: str, data: bytes, *, last_check: Callable[[], None]) -> None:
    """Changes the content of a user's file, and keeps its mode, owner, xattrs and links.

    A file that a new one cannot stand in for (it has a hard link or another owner, or is a mount
    point) is written in place. That is not atomic, so make a backup first.
    """
    status = os.stat(path)

    def copy_attributes(temporary: str) -> None:
        os.chown(temporary, status.st_uid, status.st_gid)
        shutil.copystat(path, temporary)
        os.utime(temporary)

    if status.st_nlink == 1:
        try:
            _replace(path, data, copy_attributes, last_check)
            return
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EACCES, errno.EBUSY, errno.EINVAL):
                raise
    last_check()
    _write_in_place(path, data)


def _replace(
    path: str, data: bytes, prepare: Callable[[str], None], last_check: Callable[[], None] | None
) -> None:
    folder, name = os.path.split(os.path.realpath(path))  # Through a symlink, not over it.
    os.makedirs(folder, mode=0o700, exist_ok=True)
    # Not tempfile, which brings three compression libraries into every daemon.
    temporary = os.path.join(folder, f".{name}.{os.urandom(6).hex()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            prepare(temporary)
            os.fsync(descriptor)
        if last_check:
            last_check()
        os.replace(temporary, os.path.join(folder, name))
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
    _sync_folder(folder)


def _write_in_place(path: str, data: bytes) -> None:
    with open(path, "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        try:  # Room first, so that a full disk leaves the old content whole.
            growth = b" " * (len(data) - size)
            if os.write(file.fileno(), growth) < len(growth):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(file.fileno())
        except OSError:
            os.ftruncate(file.fileno(), size)
            raise
        file.seek(0)
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _sync_folder(folder: str) -> None:
    """Makes the rename durable, so that a backup is on disk before the edit that needs it."""
    with contextlib.suppress(OSError):  # Not every file system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
