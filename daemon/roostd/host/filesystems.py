"""Asks the kernel about a file: whether it is local, and whether a program is writing it."""

import contextlib
import ctypes
import fcntl
import os
import signal
import time
lazy import glob

from roostd.host.libc import libc

_RECENT_SECONDS = 300

# `f_type` in statfs(2). Any other kind may be changed from elsewhere, unknown to this kernel.
_LOCAL = {
    0xEF53: "ext",
    0x58465342: "xfs",
    0x9123683E: "btrfs",
    0x2FC12FC1: "zfs",
    0xF2F52010: "f2fs",
    0xCA451A4E: "bcachefs",
    0x01021994: "tmpfs",
    0x858458F6: "ramfs",
    0x794C7630: "overlay",
    0xF15F: "ecryptfs",
    0x73717368: "squashfs",
    0xE0F5E1E2: "erofs",
}


def is_local(path: str) -> bool:
    """Of a missing file, whether the folder that it would be made in is."""
    status = (ctypes.c_ulong * 32)()  # Larger than struct statfs, whose first field is the kind.
    while libc.statfs(os.fsencode(path), status) != 0 and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return status[0] in _LOCAL


def has_writer(path: str) -> bool:
    """Whether a process of this machine has the file open for writing."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError:
        return False
    try:
        if is_local(path):  # NFS refuses leases for reasons of its own.
            # A writer that arrives during the lease raises a signal, and SIGIO would be fatal.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return False
    except BlockingIOError:
        return True
    except OSError:  # Only a file's owner gets a lease.
        pass
    finally:
        os.close(descriptor)
    return _has_writer_in_proc(os.path.realpath(path))


def _has_writer_in_proc(path: str) -> bool:
    """Slow, so it is asked only about a file that has just changed."""
    with contextlib.suppress(OSError):
        if time.time() - os.stat(path).st_mtime > _RECENT_SECONDS:
            return False
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(link) == path and os.lstat(link).st_mode & 0o200:
                return True
    return False
