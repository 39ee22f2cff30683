"""Reads what /proc says of a process. Each function raises OSError if the process is gone."""

import contextlib
import os
import resource
from typing import NamedTuple

Limit = tuple[int, int]  # Soft and hard, as `resource` has them.

# What a process that has ended raises. Any other error, such as EMFILE, says nothing about it.
GONE = (FileNotFoundError, ProcessLookupError, PermissionError)

_LIMIT_NAME_WIDTH = 26
_UNLIMITED = b"%d" % resource.RLIM_INFINITY
_PAGE_BYTES = resource.getpagesize()


class Stat(NamedTuple):
    parent: int
    started: int
    resident_bytes: int
    is_alive: bool


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def stat(pid: int) -> Stat:
    fields = _read(f"{pid}/stat").rpartition(b")")[2].split()
    # A process whose first thread has exited shows as a zombie while its others run.
    is_alive = fields[0] not in b"ZX" or int(fields[17]) > 1
    return Stat(int(fields[1]), int(fields[19]), int(fields[21]) * _PAGE_BYTES, is_alive)


def status(pid: int) -> dict[bytes, bytes]:
    rows = (line.partition(b":") for line in _read(f"{pid}/status").split(b"\n"))
    return {name: value.strip() for name, _, value in rows}


def limits(pid: int) -> list[Limit]:
    """Every resource limit, by its number. Unlike prlimit(2), this may look across groups."""
    rows = _read(f"{pid}/limits").replace(b"unlimited", _UNLIMITED).splitlines()[1:]
    if not rows:
        raise ProcessLookupError(pid)
    columns = (row[_LIMIT_NAME_WIDTH:].split() for row in rows)
    return [(int(soft), int(hard)) for soft, hard, *_unit in columns]


def children(pid: int) -> list[int]:
    found: list[int] = []
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(*GONE):
            found += map(int, _read(f"{pid}/task/{thread}/children").split())
    return found


def _read(path: str) -> bytes:
    with open(f"/proc/{path}", "rb", buffering=0) as file:
        return file.read()
