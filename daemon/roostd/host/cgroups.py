"""Gives each server a cgroup of its own, inside the one that systemd delegates to the daemon.

systemd-oomd kills one leaf cgroup, and a task limit holds for a whole cgroup. So in a single
one, a server that eats memory or forks without end would take the daemon and all others along.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

_CONTROLLERS = ("memory", "pids")
_TASK_SHARE = 0.15  # Of the system's limit, which is what systemd gives a unit by default.
_EMPTYING_SECONDS = 1


class Cgroup:
    """A server is worth more than a cgroup: if this cannot be made, it runs beside the daemon."""

    def __init__(self, folder: Path, most_tasks: int | str = "max") -> None:
        self._folder = folder
        self._most_tasks = most_tasks
        self._procs = os.fsencode(folder / "cgroup.procs")

    @contextlib.contextmanager
    def created(self) -> Iterator[None]:
        """Makes the cgroup, and removes it again if the block fails."""
        with contextlib.suppress(OSError):
            self._folder.mkdir()
        _write(self._folder / "pids.max", self._most_tasks)
        try:
            yield
        except BaseException:
            self.remove()
            raise

    def enter(self) -> None:
        """Moves this process in. It takes no lock, so it may run between fork and exec."""
        with contextlib.suppress(OSError):
            descriptor = os.open(self._procs, os.O_WRONLY)
            try:
                os.write(descriptor, b"0")
            finally:
                os.close(descriptor)

    def pids(self) -> list[int]:
        try:
            return [int(pid) for pid in (self._folder / "cgroup.procs").read_bytes().split()]
        except FileNotFoundError:
            return []

    def remove(self) -> None:
        """Kills what is left, even if it runs as another user, and waits for that. It blocks."""
        _write(self._folder / "cgroup.kill", 1)
        deadline = time.monotonic() + _EMPTYING_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):  # It is busy until its last process has gone.
                for folder, _, _ in os.walk(self._folder, topdown=False):
                    os.rmdir(folder)
                return
            time.sleep(0.01)


class Cgroups:
    """Arranges `root`. The daemon moves to a leaf, as a cgroup with a process cannot limit others.

    Raises OSError if `root` is not a cgroup that the daemon may arrange.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        offered = (root / "cgroup.controllers").read_text().split()
        (root / "daemon").mkdir(exist_ok=True)
        Cgroup(root / "daemon").enter()
        for controller in filter(offered.__contains__, _CONTROLLERS):
            _write(root / "cgroup.subtree_control", f"+{controller}")
        ceilings = (
            Path("/proc/sys/kernel", name).read_text() for name in ("pid_max", "threads-max")
        )
        self._most_tasks = int(min(map(int, ceilings)) * _TASK_SHARE)

    def of(self, tag: int) -> Cgroup:
        return Cgroup(self._root / f"server-{tag}", self._most_tasks)


def own_folder() -> Path:
    """This process's cgroup, where the unified hierarchy is the one in use."""
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    return Path("/sys/fs/cgroup", own)


def _write(path: Path, value: object) -> None:
    with contextlib.suppress(OSError):  # Not every kernel or manager offers every file.
        path.write_text(str(value))
