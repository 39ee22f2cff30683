"""Finds and ends a server's tree: the processes with its tag, and all of their descendants."""

import asyncio
import contextlib
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple

from roostd.host import procfs, tags
lazy from roostd.host.cgroups import Cgroup

# What is sent, and how long the tree then has. First nothing: its stdin has just closed.
_STEPS = ((0, 2.0), (signal.SIGTERM, 2.0), (signal.SIGKILL, 5.0))

_MOST_LISTINGS = 8

# Out of descriptors, /proc cannot be read, and out of tasks no thread starts. Both pass.
_SHORTAGE = (OSError, RuntimeError)


class Process(NamedTuple):
    """A process, told from a later one with the same pid by its start time."""

    pid: int
    started: int

    @classmethod
    def at(cls, pid: int) -> Process:
        return cls(pid, procfs.stat(pid).started)

    def stat(self) -> procfs.Stat | None:
        """None once the process has ended."""
        with contextlib.suppress(*procfs.GONE):
            stat = procfs.stat(self.pid)
            if stat.is_alive and stat.started == self.started:
                return stat
        return None


class _Question(NamedTuple):
    tags: range
    known: Iterable[Process]
    cgroup: Cgroup | None
    answer: asyncio.Future[set[Process]]


class Trees:
    """Looks at /proc in a thread. All who wait share one scan, or a shutdown would be quadratic."""

    def __init__(self, threads: Executor) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = threads
        self._questions: list[_Question] = []
        self._scanning = asyncio.Lock()

    async def end(
        self,
        tags: range,
        known: Iterable[Process] = (),
        ask_to_exit: Callable[[], None] = lambda: None,
        cgroup: Cgroup | None = None,
    ) -> bool:
        """Asks and waits, then terminates, then kills. False if something outlasted even that."""
        members = set(known)
        # Before anything exits: a process that has shed its tag is known only by its parent.
        with contextlib.suppress(*_SHORTAGE):
            members = await self._members(tags, members, cgroup)
        ask_to_exit()
        has_ended = await self._escalate(tags, members, cgroup)
        if cgroup:
            with contextlib.suppress(*_SHORTAGE):
                await self._loop.run_in_executor(self._threads, cgroup.remove)
        return has_ended

    async def memory(self, tags: range) -> dict[int, int]:
        """The resident bytes of each tag's tree."""
        try:
            return await self._loop.run_in_executor(self._threads, _memory_by_tag, tags)
        except _SHORTAGE:  # That is when a user most needs the rest of the status.
            return {}

    async def kill_descendants(self) -> None:
        """Kills all that descends from this process, whatever its tag."""
        with contextlib.suppress(*_SHORTAGE):  # A timeout is one too.
            async with asyncio.timeout(2):
                own = Process.at(os.getpid())
                while others := await self._members(range(0), [own]) - {own}:
                    _send(signal.SIGKILL, others)
                    await asyncio.sleep(0.002)

    async def _escalate(self, tags: range, members: set[Process], cgroup: Cgroup | None) -> bool:
        for signal_number, seconds in _STEPS:
            deadline = time.monotonic() + seconds
            signalled: set[Process] = set()
            pause = 0.002
            while time.monotonic() < deadline:
                with contextlib.suppress(*_SHORTAGE):
                    if not (members := await self._members(tags, members, cgroup)):
                        return True
                    # Until SIGKILL, what is forked meanwhile may be part of an orderly exit.
                    is_due = signal_number == signal.SIGKILL or members.isdisjoint(signalled)
                    if signal_number and is_due:
                        _send(signal_number, members)
                        signalled = members
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.05)
        return False

    async def _members(
        self, tags: range, known: Iterable[Process], cgroup: Cgroup | None = None
    ) -> set[Process]:
        answer: asyncio.Future[set[Process]] = self._loop.create_future()
        self._questions.append(_Question(tags, known, cgroup, answer))
        async with self._scanning:
            if not answer.done():
                # If this scan fails or is cancelled, the next to get the lock asks them again.
                asked = list(self._questions)
                try:
                    found = await self._loop.run_in_executor(self._threads, _answer, asked)
                except BaseException:
                    self._questions = [q for q in self._questions if q.answer is not answer]
                    raise
                del self._questions[: len(asked)]
                for question, members in zip(asked, found, strict=True):
                    question.answer.set_result(members)
        return await answer


def _memory_by_tag(among: range) -> dict[int, int]:
    return {
        tag: sum(stat.resident_bytes for stat in _with_descendants(tagged).values())
        for tag, tagged in _find_tagged(among).items()
    }


def _answer(questions: list[_Question]) -> list[set[Process]]:
    asked = [question.tags for question in questions if question.tags]
    tagged = {}
    if asked:
        tagged = _find_tagged(range(min(t.start for t in asked), max(t.stop for t in asked)))
    answers = []
    for wanted, known, cgroup, _ in questions:
        found = wanted if len(wanted) < len(tagged) else filter(wanted.__contains__, tagged)
        roots = [*known, *(process for tag in found for process in tagged.get(tag, ()))]
        for pid in cgroup.pids() if cgroup else ():
            with contextlib.suppress(*procfs.GONE):
                roots.append(Process.at(pid))
        answers.append(set(_with_descendants(roots)))
    return answers


def _find_tagged(among: range) -> dict[int, list[Process]]:
    tagged = defaultdict(list)
    for pid in _other_pids():
        if tag := tags.tag_of(pid, among):
            with contextlib.suppress(*procfs.GONE):
                process = Process.at(pid)
                if tags.tag_of(pid, among) == tag:  # Or the pid has passed on in between.
                    tagged[tag].append(process)
    return tagged


def _other_pids() -> Iterator[int]:
    """Lists again until nothing is new: a listed process may fork and exit before it is asked."""
    seen = {os.getpid()}  # The daemon itself carries a tag for the moment in which it spawns.
    for _ in range(_MOST_LISTINGS):
        if not (new := procfs.pids() - seen):
            return
        seen |= new
        yield from new


def _with_descendants(roots: Iterable[Process]) -> dict[Process, procfs.Stat]:
    """The live processes among and below these, with or without a tag: `ulimit` can reset it."""
    found = {}
    pending = list(roots)
    while pending:
        process = pending.pop()
        if process not in found and (stat := process.stat()):
            found[process] = stat
            pending += _children(process.pid)
    return found


def _children(parent: int) -> Iterator[Process]:
    with contextlib.suppress(*procfs.GONE):
        for pid in procfs.children(parent):
            with contextlib.suppress(*procfs.GONE):
                if pid != os.getpid() and (stat := procfs.stat(pid)).parent == parent:
                    yield Process(pid, stat.started)


def _send(signal_number: int, processes: set[Process]) -> None:
    for process in processes:
        with contextlib.suppress(*procfs.GONE):
            if process.stat():  # The pid is still this process's.
                os.kill(process.pid, signal_number)
