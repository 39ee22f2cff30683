"""What Linux lets a program ask of a socket or a pipe."""

import contextlib
import fcntl
import socket
import struct
from typing import IO

from roost_protocol import limits


def credentials(connection: socket.socket) -> tuple[int, int]:
    """The peer's pid and uid. The pid is 0 if the peer is outside this pid namespace."""
    answer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _gid = struct.unpack("iII", answer)
    return pid, uid


def widen_pipe(pipe: int | IO[bytes]) -> None:
    """Speeds up large messages. Use it sparingly: a user's pipes share a budget of 64 MiB."""
    with contextlib.suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, limits.MIB)
