"""Starts the daemon's children, tags them, and reaps them and their orphans."""

import asyncio
import contextlib
import os
import resource
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Struct

from roostd.host import tags
from roostd.host.heritage import Heritage
from roostd.host.libc import libc
from roostd.host.lock import Lock
from roostd.host.trees import Process, Trees
from roostd.host.warden import Warden
from roostd.tasks import Tasks
lazy from roostd.host.cgroups import Cgroup, Cgroups

_PR_SET_CHILD_SUBREAPER = 36


class Child(Struct, frozen=True):
    pid: int
    tag: int
    exited: asyncio.Future[int]
    _trees: Trees
    _cgroup: Cgroup | None

    async def end(self, ask_to_exit: Callable[[], None] = lambda: None) -> bool:
        """Ends the child and all that descends from it. False if something survived SIGKILL."""
        itself = []  # It may have shed its tag.
        with contextlib.suppress(OSError):
            itself = [] if self.exited.done() else [Process.at(self.pid)]
        own_tag = range(self.tag, self.tag + 1)
        return await self._trees.end(own_tag, itself, ask_to_exit, self._cgroup)


class Spawner:
    def __init__(self, lock: Lock) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = lock
        # Whether a client started this daemon, so that the next client would start another.
        self.is_replaceable = False
        self.cgroups: Cgroups | None = None
        self.tags = tags.new_block()
        self._unused_tags = iter(self.tags)
        self._carrier = tags.choose_carrier()
        self._own = Heritage.of(os.getpid())
        self._children: dict[int, tuple[subprocess.Popen[bytes], asyncio.Future[int]]] = {}
        # Held from making a server's pipes to spawning it, so a queue of them holds no descriptors.
        self.turn = asyncio.Semaphore(2)
        self._spawning = asyncio.Lock()
        self._has_spawned = False
        # One spawns and one scans. Not the loop's own threads, which other work may fill.
        self._threads = ThreadPoolExecutor(2)
        self._trees = Trees(self._threads)
        self._warden = Warden(self.tags, self._start_warden)
        self._tasks = Tasks("spawner")
        self._sweeping = self._tasks.start(self._sweep_inherited())

        # Orphans come to the daemon, so none stays a zombie under an init that does not reap.
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # Not add_signal_handler: uvloop reserves SIGCHLD for a subprocess API that Roost avoids.
        signal.signal(signal.SIGCHLD, lambda *_: self._loop.call_soon_threadsafe(self._reap))

    def can_grant(self, heritage: Heritage) -> bool:
        """False if a daemon started by that client would come nearer to its heritage."""
        return not self.is_replaceable or self._own.covers(heritage)

    def owns(self, pid: int) -> bool:
        """Whether the process descends from one of this daemon's servers."""
        with contextlib.suppress(OSError):
            return pid not in (0, os.getpid()) and tags.tag_of(pid, self.tags) is not None
        return False

    async def memory(self) -> dict[int, int]:
        """The resident bytes of each child and its descendants, by the child's tag."""
        return await self._trees.memory(self.tags) if self._has_spawned else {}

    async def spawn(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        stdio: Sequence[int],
        heritage: Heritage | None = None,
    ) -> Child:
        """Starts a child. Do not cancel this: the caller would never learn of the process."""
        await self._sweeping
        if not self._has_spawned:
            self._lock.record(self.tags.start)
            self._has_spawned = True
        await self._warden.post()
        tag = next(self._unused_tags)
        options = dict(zip(("stdin", "stdout", "stderr"), stdio, strict=True), cwd=cwd, env=env)
        cgroup = self.cgroups.of(tag) if self.cgroups else None
        pid, exited = await self._start(
            lambda: self._popen_tagged(argv, options, tag, heritage or self._own, cgroup)
        )
        return Child(pid, tag, exited, self._trees, cgroup)

    async def close(self) -> None:
        """Ends whatever is left after every server has stopped, and then the warden."""
        await self._sweeping
        if self._has_spawned:
            await self._trees.end(self.tags)
            await self._warden.stop_replacing()
            await self._trees.kill_descendants()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # The handler needs the loop, which ends.
        self._lock.record(None)

    async def _sweep_inherited(self) -> None:
        """Ends what a daemon left that was killed together with its warden."""
        if self._lock.inherited_tag is not None:
            await self._trees.end(tags.block_at(self._lock.inherited_tag))

    async def _start_warden(self, argv: Sequence[str], **options: Any) -> asyncio.Future[int]:
        _, exited = await self._start(lambda: _popen(argv, **options))
        return exited

    async def _start(
        self, popen: Callable[[], subprocess.Popen[bytes]]
    ) -> tuple[int, asyncio.Future[int]]:
        async with self._spawning:
            try:
                process = await self._loop.run_in_executor(self._threads, popen)
            finally:
                self._loop.call_soon(self._reap)
            exited = self._loop.create_future()
            self._children[process.pid] = (process, exited)
        return process.pid, exited

    def _popen_tagged(
        self,
        argv: Sequence[str],
        options: dict[str, Any],
        tag: int,
        heritage: Heritage,
        cgroup: Cgroup | None,
    ) -> subprocess.Popen[bytes]:
        """The child has its tag before it runs: set afterwards, it could miss an early fork."""
        carrier, tagged = self._carrier, (tag, resource.RLIM_INFINITY)
        if carrier is not None and not cgroup and heritage.differs_only_in_umask(self._own):
            # The usual case, in which Popen can use vfork, whose cost does not grow with memory.
            untagged = resource.prlimit(0, carrier, tagged)
            try:
                return _popen(argv, umask=heritage.umask, **options)
            finally:
                resource.setrlimit(carrier, untagged)

        def prepare() -> None:
            """Runs between fork and exec, where it may take no lock."""
            if cgroup:
                cgroup.enter()
            if carrier is not None:
                resource.setrlimit(carrier, tagged)
            heritage.assume(but=carrier)

        with cgroup.created() if cgroup else contextlib.nullcontext():
            return _popen(argv, umask=heritage.umask, preexec_fn=prepare, **options)

    def _reap(self) -> None:
        if self._spawning.locked():  # Or a child could be reaped before it is on the books.
            return
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if child := self._children.pop(reaped[0], None):
                    process, exited = child
                    process.returncode = os.waitstatus_to_exitcode(reaped[1])
                    exited.set_result(process.returncode)


def _popen(argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    return subprocess.Popen(argv, start_new_session=True, **options)
