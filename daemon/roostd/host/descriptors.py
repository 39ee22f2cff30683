"""What Linux lets a program ask of a socket or a pipe."""

import contextlib
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Callable
from typing import IO

from roost_protocol import limits

DEFAULT_PIPE_BYTES = 64 * 1024


def credentials(connection: socket.socket) -> tuple[int, int]:
    """The peer's pid and uid. The pid is 0 if the peer is outside this pid namespace."""
    answer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _gid = struct.unpack("iII", answer)
    return pid, uid


def widen_pipe(pipe: int | IO[bytes]) -> None:
    """Speeds up large messages. Use it sparingly: a user's pipes share a budget of 64 MiB."""
    with contextlib.suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, limits.MIB)


def empty_pipe(pipe: int) -> bytes:
    """What is in it now. A plain read would lock the writer out while it copies."""
    with contextlib.ExitStack() as stack:
        try:
            reading, writing = os.pipe()
            stack.callback(os.close, reading)
            stack.callback(os.close, writing)
            widen_pipe(writing)
            count = os.splice(pipe, writing, limits.MIB, flags=os.SPLICE_F_NONBLOCK)
        except OSError:  # It is empty, or descriptors are short. The next read takes over.
            return b""
        data = b""
        while len(data) < count:  # A writer that has set O_DIRECT is read a page at a time.
            data += os.read(reading, count)
        return data


def receive_descriptors[T](connection: int, most: int, owner: Callable[[list[int]], T]) -> T:
    """Gives `owner` the descriptors that come with the next byte. If that fails, closes them."""
    borrowed = socket.socket(fileno=connection)
    try:
        _, extras, flags, _ = borrowed.recvmsg(
            1, socket.CMSG_LEN(4 * most), socket.MSG_CMSG_CLOEXEC | socket.MSG_DONTWAIT
        )
    finally:
        borrowed.detach()
    descriptors = [each for *_, packed in extras for each in memoryview(packed).cast("i")]
    with contextlib.ExitStack() as on_failure:
        for descriptor in descriptors:
            on_failure.callback(os.close, descriptor)
        if flags & socket.MSG_CTRUNC:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        owned = owner(descriptors)
        on_failure.pop_all()
    return owned
