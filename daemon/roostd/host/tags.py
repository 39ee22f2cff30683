"""Tags mark every process that descends from a server.

Parentage does not survive a double fork, nor a process group `setsid`, nor a variable `env -i`.
A resource limit survives them all, and Linux has one that it has not enforced since 2.4.25:
RLIMIT_LOCKS. Each server is started with a unique value for it, its tag.
"""

import os
import resource

from roostd.host import procfs

RLIMIT_LOCKS = 10
_RLIMIT_RTTIME = 15

# The limits that can carry a tag, best first. The others stand in where `ulimit -Hx` is finite:
# Linux ignores RLIMIT_RSS too, and a tag is decades of RLIMIT_RTTIME.
_CARRIERS = (RLIMIT_LOCKS, resource.RLIMIT_RSS, _RLIMIT_RTTIME)

# One daemon's tags differ only in their last digits, so that the warden can grep for them.
_SERIAL_DIGITS = 9


def new_block() -> range:
    """The tags of one daemon: nineteen digits each, and below 2**63."""
    prefix = 10**9 + int.from_bytes(os.urandom(4))
    return block_at(prefix * 10**_SERIAL_DIGITS)


def block_at(first: int) -> range:
    return range(first, first + 10**_SERIAL_DIGITS)


def pattern(block: range) -> str:
    """An extended regular expression for a /proc/PID/limits that has one of these tags."""
    return f" {block.start // 10**_SERIAL_DIGITS}[0-9]{{{_SERIAL_DIGITS}}} "


def choose_carrier() -> int | None:
    """The limit in which this daemon can give its children a tag."""
    free = (each for each in _CARRIERS if resource.getrlimit(each)[1] == resource.RLIM_INFINITY)
    return next(free, None)


def tag_of(pid: int, among: range) -> int | None:
    """None also for a process that is gone, or that this user may not signal."""
    try:
        try:
            values = [resource.prlimit(pid, carrier)[0] for carrier in _CARRIERS]
        except PermissionError:  # Another user's, or under another group, as ssh-agent is.
            os.kill(pid, 0)
            limits = procfs.limits(pid)
            values = [limits[carrier][0] for carrier in _CARRIERS]
    except procfs.GONE:
        return None
    return next(filter(among.__contains__, values), None)
