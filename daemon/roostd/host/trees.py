"""Finds and ends every process that descends from a server.

Parentage does not survive a double fork, nor a process group `setsid`, nor a variable `env -i`.
A resource limit survives them all, and Linux has one that it has not enforced since 2.4.25:
RLIMIT_LOCKS. Each server is started with a unique value for it, its tag.
"""

import asyncio
import contextlib
import glob
import os
import resource
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import psutil

RLIMIT_LOCKS = 10

# One daemon's tags are a block of this size, at a random multiple of it.
TAGS_PER_DAEMON = 1 << 32

# What is sent, and how long the tree then has. First nothing: its stdin has just closed.
_STEPS = ((None, 2.0), (signal.SIGTERM, 2.0), (signal.SIGKILL, 5.0))

_MOST_LISTINGS = 8


def tag_of(pid: int) -> int | None:
    try:
        return resource.prlimit(pid, RLIMIT_LOCKS)[0]
    except OSError:  # Gone, or another user's.
        return None


def find_trees(tags: range) -> dict[int, set[psutil.Process]]:
    """The live processes of each tag, with any child of theirs that has shed it."""
    trees: defaultdict[int, set[psutil.Process]] = defaultdict(set)
    for pid in _other_pids():
        tag = tag_of(pid)
        if tag is not None and tag in tags:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                # Asked again, since the pid may have passed on before psutil noted its start time.
                if tag_of(pid) == tag and _is_alive(process):
                    trees[tag] |= {process, *_strays(pid, tag)}
    return trees


async def end_trees(tags: range, ask_to_exit: Callable[[], None] = lambda: None) -> bool:
    """Asks and waits, then terminates, then kills. False if something outlasted even that."""
    members: set[psutil.Process] = set()
    # Before anything exits: a process that has shed its tag is known only by its parent.
    with contextlib.suppress(OSError):
        members = await _find_members(tags)
    ask_to_exit()
    for signal_number, seconds in _STEPS:
        deadline = time.monotonic() + seconds
        signalled: set[psutil.Process] = set()
        pause = 0.002
        while time.monotonic() < deadline:
            # Out of descriptors, /proc cannot be read; that passes.
            with contextlib.suppress(OSError):
                members = set(filter(_is_alive, members))
                # Until SIGKILL, what is forked meanwhile may be part of an orderly exit.
                if not members or not signalled or signal_number == signal.SIGKILL:
                    members |= await _find_members(tags)
                if not members:
                    return True
                for process in members - signalled if signal_number else ():
                    with contextlib.suppress(psutil.Error):
                        process.send_signal(signal_number or 0)  # psutil refuses a reused pid.
                signalled |= members
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.05)
    return False


def memory_by_tag(tags: range) -> dict[int, int]:
    try:
        return {tag: sum(map(_resident_bytes, tree)) for tag, tree in find_trees(tags).items()}
    except OSError:  # Out of descriptors, which is when a user most needs the rest of the status.
        return {}


class _SharedScan:
    """All who ask in one loop turn share a scan: one each would be quadratic at shutdown."""

    def __init__(self) -> None:
        self._wanted: list[range] = []

    async def members(self, tags: range) -> set[psutil.Process]:
        if not self._wanted:
            self._next = asyncio.create_task(self._scan())
        self._wanted.append(tags)
        trees = await asyncio.shield(self._next)
        found = tags if len(tags) < len(trees) else filter(tags.__contains__, trees)
        return {process for tag in found for process in trees.get(tag, ())}

    async def _scan(self) -> dict[int, set[psutil.Process]]:
        wanted, self._wanted = self._wanted, []
        return find_trees(range(min(t.start for t in wanted), max(t.stop for t in wanted)))


_find_members = _SharedScan().members


def _other_pids() -> Iterator[int]:
    """Lists again until nothing is new: a listed process may fork and exit before it is asked."""
    seen = {os.getpid()}  # The daemon itself carries a tag for the moment in which it spawns.
    for _ in range(_MOST_LISTINGS):
        if not (new := set(psutil.pids()) - seen):
            return
        seen |= new
        yield from new


def _strays(pid: int, tag: int) -> list[psutil.Process]:
    """Descendants whose limits were reset, as `su` does."""
    found = []
    for listing in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError, psutil.Error), open(listing) as file:
            for child in map(int, file.read().split()):
                if tag_of(child) != tag and (process := psutil.Process(child)).ppid() == pid:
                    found += [process, *process.children(recursive=True)]
    return list(filter(_is_alive, found))


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A process whose first thread has exited shows as a zombie while its others run.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
