"""The lifetime lock: one daemon per socket, released by the kernel however the daemon ends."""

import contextlib
import fcntl
import os
import time

from roost_protocol import paths


class Lock:
    """Takes the lock. If another daemon has it, this waits or raises BlockingIOError.

    The file's lines are the daemon's pid, the first of its tags while it may have servers, and a
    word that says when it is stopping.
    """

    def __init__(self, socket_path: str, *, wait: bool = False) -> None:
        self._path = path = paths.lock_file(socket_path)
        self._is_new = not os.path.lexists(path)
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        if os.fstat(self._descriptor).st_uid != os.getuid():
            raise PermissionError(f"{path} belongs to another user")
        self._take(wait)
        match os.read(self._descriptor, 100).split():
            case [_pid, tag, *_] if tag.isdigit() and int(tag) >> 32:
                self.inherited_tag: int | None = int(tag)
            case _:
                self.inherited_tag = None
        self._first_tag = self.inherited_tag
        self._state = ""

    def record(self, first_tag: int | None) -> None:
        self._first_tag = first_tag
        # One write of a fixed length, so that no crash leaves half a record.
        text = f"{os.getpid():<10}\n{first_tag or '':<20}\n{self._state:<10}\n"
        with contextlib.suppress(OSError):  # A full disk stops no server.
            os.pwrite(self._descriptor, text.encode(), 0)

    def record_stopping(self) -> None:
        """Keeps waiting clients off the socket, where systemd would start a daemon for them."""
        self._state = paths.LOCK_STOPPING
        self.record(self._first_tag)

    def withdraw(self) -> None:
        """Removes a file that this process made. Unheld, it would say that no daemon serves."""
        if self._is_new:
            os.unlink(self._path)

    def _take(self, wait: bool) -> None:
        while True:
            try:
                return fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                # A client that looks for a daemon shares the lock for a moment. This raises
                # if the holder is a daemon.
                fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
                time.sleep(0.001)
