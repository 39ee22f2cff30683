"""What a child inherits from its parent besides variables: umask, limits, niceness and CPUs.

A server gets its client's heritage. The daemon sheds its own, which is its first client's.
"""

import contextlib
import dataclasses
import os
import resource
import signal
import sys

from roostd.host import procfs
from roostd.host.procfs import Limit
from roostd.host.tags import RLIMIT_LOCKS

_UNLIMITED = resource.RLIM_INFINITY
_DEFAULT_DESCRIPTORS = 1024
_MOST_DESCRIPTORS = 1 << 20

# The limits that could stop the daemon's own work. Linux sets none of them by default.
_HINDRANCES = (resource.RLIMIT_CPU, resource.RLIMIT_FSIZE, resource.RLIMIT_DATA, resource.RLIMIT_AS)


@dataclasses.dataclass(frozen=True, slots=True)
class Heritage:
    """Two clients with equal heritages would have started a server alike."""

    umask: int
    limits: tuple[tuple[int, Limit], ...]  # By resource number.
    niceness: int
    cpus: frozenset[int]
    # No daemon can give a child these, so they are no reason for a second copy of a server.
    groups: frozenset[bytes] = dataclasses.field(compare=False)
    is_confined: bool = dataclasses.field(compare=False)  # Sandboxes set no_new_privs.

    @classmethod
    def of(cls, pid: int) -> Heritage:
        """The daemon's own for a process that is gone, or in another pid namespace (pid 0)."""
        try:
            return cls._read(pid)
        except OSError, KeyError:  # A zombie has no umask.
            return _own[0] if _own else cls._read(os.getpid())

    @classmethod
    def _read(cls, pid: int) -> Heritage:
        status = procfs.status(pid)
        limits = dict(enumerate(procfs.limits(pid)))
        del limits[RLIMIT_LOCKS]
        soft, hard = limits[resource.RLIMIT_NOFILE]
        # Node raises this limit to its ceiling and passes that on, where other agents pass on
        # the default. Nobody chose either, so both get the ceiling and can share a server.
        if soft == _DEFAULT_DESCRIPTORS or soft >= min(hard - 1, _MOST_DESCRIPTORS):
            limits[resource.RLIMIT_NOFILE] = (min(hard, _MOST_DESCRIPTORS), hard)
        return cls(
            umask=int(status[b"Umask"], 8),
            limits=tuple(limits.items()),
            niceness=os.getpriority(os.PRIO_PROCESS, pid),
            cpus=frozenset(os.sched_getaffinity(pid)),
            groups=frozenset(status[b"Groups"].split() + status[b"Gid"].split()),
            is_confined=status.get(b"NoNewPrivs") == b"1",
        )

    def covers(self, other: Heritage) -> bool:
        """Whether a daemon started by `other` would be freer than this one in nothing."""
        return (
            self.niceness <= max(other.niceness, 0)
            and self.groups >= other.groups
            and self.is_confined <= other.is_confined
            and all(
                hard >= wanted
                for (_, (_, hard)), (_, (_, wanted)) in zip(self.limits, other.limits, strict=True)
            )
        )

    def differs_only_in_umask(self, other: Heritage) -> bool:
        return dataclasses.replace(self, umask=other.umask) == other

    def assume(self, but: int | None) -> None:
        """Gives this process the niceness, CPUs and limits, or the nearest that it may have.

        `but` is a limit to leave as it is.
        """
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, self.niceness)
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, self.cpus)
        for number, limit in self.limits:
            if number != but:
                _set_nearest(number, limit)


_own: list[Heritage] = []  # Kept, because it must be known when /proc cannot be opened.


def shed() -> None:
    """Frees the daemon of what its first client was under. Call it before any thread starts."""
    os.umask(os.umask(0o077) & 0o077 | 0o022)  # A private umask stays private.
    for number in _HINDRANCES:
        _set_nearest(number, (_UNLIMITED, _UNLIMITED))
    for number in (resource.RLIMIT_NPROC, resource.RLIMIT_NOFILE):
        hard = resource.getrlimit(number)[1]
        soft = min(hard, _MOST_DESCRIPTORS) if number == resource.RLIMIT_NOFILE else hard
        _set_nearest(number, (soft, hard))
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, min(os.getpriority(os.PRIO_PROCESS, 0), 0))
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Popen resets those.
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != _UNLIMITED:
        sys.dont_write_bytecode = True  # Python would keep a cut file, and then fail to import it.
    _own[:] = [Heritage.of(os.getpid())]


def largest_file(wanted: int) -> int:
    """That many bytes, or fewer if the daemon is under a `ulimit -f` that it could not shed."""
    return min(wanted, resource.getrlimit(resource.RLIMIT_FSIZE)[0])


def _set_nearest(number: int, limit: Limit) -> None:
    try:
        resource.setrlimit(number, limit)
    except ValueError, OSError:  # Only a privileged process may raise a hard limit.
        ceiling = resource.getrlimit(number)[1]
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(number, (min(limit[0], ceiling), min(limit[1], ceiling)))
