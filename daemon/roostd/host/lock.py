"""The lifetime lock: one daemon per socket, released by the kernel however the daemon ends."""

import fcntl
import os


class Lock:
    """Takes the lock, or raises BlockingIOError if it is held.

    The file holds the daemon's pid and, while it may have servers, the first of its process tags.
    """

    def __init__(self, socket_path: str, *, is_detached: bool = False) -> None:
        self.is_detached = is_detached
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        self._descriptor = os.open(f"{socket_path}.lock", flags, 0o600)
        if os.fstat(self._descriptor).st_uid != os.getuid():
            raise PermissionError(f"{socket_path}.lock belongs to another user")
        fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        match os.read(self._descriptor, 100).split():
            case [_pid, tag] if tag.isdigit() and int(tag) >> 32:
                self.inherited_tag: int | None = int(tag)
            case _:
                self.inherited_tag = None

    def record(self, first_tag: int | None) -> None:
        # One write of a fixed length, so that no crash leaves half a record.
        os.pwrite(self._descriptor, f"{os.getpid():<10}\n{first_tag or '':<20}\n".encode(), 0)
