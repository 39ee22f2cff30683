"""The files in memory through which the daemon serves an agent, and which `roost mcp` also holds.

Whenever the daemon dies, they tell exactly how far it had got. What the agent sends is moved to
the end of the inbox, and what it is sent leaves the outbox at that file's position: the kernel
moves the bytes and counts them in one step. The rest is in a record, of which there are two
copies, so that one is always whole.
"""

import mmap
import os
import stat
lazy import ctypes

from roost_protocol import limits

VERSION = 1

_COPY_BYTES = 16 * limits.MIB  # Only the pages that are written take memory.
_LENGTH_BYTES = 4
_MFD_CLOEXEC = 1


class Spool:
    """`descriptors` are the agent's stdin and stdout, the three files, and perhaps a pipe."""

    def __init__(self, descriptors: list[int]) -> None:
        self.descriptors = descriptors
        # A socket's bytes can be moved to a file only by way of a pipe.
        self.stdin, self.stdout, self.inbox, self.outbox, records, *self.pipe = descriptors
        self._records = mmap.mmap(records, 2 * _COPY_BYTES)

    @classmethod
    def create(cls, stdin: int, stdout: int) -> Spool:
        files = [memory_file(f"roost-{name}") for name in ("inbox", "outbox", "records")]
        os.ftruncate(files[-1], 2 * _COPY_BYTES)
        return cls([stdin, stdout, *files, *(os.pipe() if is_socket(stdin) else ())])

    def save(self, record: bytes) -> None:
        copy = 1 - self._records[0]
        start = copy * _COPY_BYTES + 1
        sized = len(record).to_bytes(_LENGTH_BYTES) + record
        self._records[start : start + len(sized)] = sized
        self._records[0] = copy

    def load(self) -> bytes:
        start = self._records[0] * _COPY_BYTES + 1 + _LENGTH_BYTES
        length = int.from_bytes(self._records[start - _LENGTH_BYTES : start])
        return self._records[start : start + length]

    def close(self) -> None:
        self._records.close()
        for descriptor in self.descriptors:
            os.close(descriptor)


def memory_file(name: str) -> int:
    """A descriptor that is not inherited. conda's Python, built for an old libc, lacks the call."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def is_socket(descriptor: int) -> bool:
    return stat.S_ISSOCK(os.fstat(descriptor).st_mode)
