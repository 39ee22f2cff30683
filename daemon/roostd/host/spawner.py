"""Starts the daemon's children, tags them, and reaps them and their orphans."""

import asyncio
import contextlib
import ctypes
import itertools
import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import psutil
import structlog

from roostd.host import warden
from roostd.host.lock import Lock
from roostd.host.trees import RLIMIT_LOCKS, TAGS_PER_DAEMON

log = structlog.get_logger()

_PR_SET_CHILD_SUBREAPER = 36
_WARDEN_RETRY_SECONDS = 0.5


class Child(NamedTuple):
    pid: int
    tag: int
    exited: asyncio.Future[int]


class Spawner:
    def __init__(self, lock: Lock) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = lock
        first_tag = (int.from_bytes(os.urandom(4)) // 4 + 1) * TAGS_PER_DAEMON  # Below 2**63.
        self.tags = range(first_tag, first_tag + TAGS_PER_DAEMON)
        self._unused_tags = itertools.count(first_tag)
        self._children: dict[int, tuple[subprocess.Popen[bytes], asyncio.Future[int]]] = {}
        # Held from making a server's pipes to spawning it, so a queue of them holds no descriptors.
        self.turn = asyncio.Semaphore(2)
        self._spawning = asyncio.Lock()
        self._may_reap = True
        self._warden: Child | None = None
        self._warden_pipe: int | None = None
        self._guarding: asyncio.Task[None] | None = None
        # What a daemon left that was killed together with its warden.
        self._sweeping = asyncio.create_task(self._sweep(lock.inherited_tag))

        # Orphans come to the daemon, so none stays a zombie under an init that does not reap.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # Not add_signal_handler: uvloop reserves SIGCHLD for a subprocess API that Roost avoids.
        signal.signal(signal.SIGCHLD, lambda *_: self._loop.call_soon_threadsafe(self._reap))

    async def spawn(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], stdio: Sequence[int]
    ) -> Child:
        """Must not be cancelled: the caller would never learn of the process."""
        await self._sweeping
        await self._post_warden()
        stdin, stdout, stderr = stdio
        async with self._spawning:
            tag = next(self._unused_tags)
            return await self._start(
                tag, argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr
            )

    async def close(self) -> None:
        """After every server has stopped: ends whatever is left, then the warden."""
        await self._sweeping
        if self._guarding:
            await warden.sweep(self.tags.start)
            self._guarding.cancel()
            with contextlib.suppress(OSError):  # A timeout is one too.
                async with asyncio.timeout(2):
                    await _kill_descendants()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # The handler needs the loop, which ends.
        self._lock.record(None)

    async def _sweep(self, first_tag: int | None) -> None:
        if first_tag is not None:
            await warden.sweep(first_tag)

    async def _post_warden(self) -> None:
        async with self._spawning:
            if self._warden and not self._warden.exited.done():
                return
            self._lock.record(self.tags.start)
            if self._warden_pipe is not None:
                os.close(self._warden_pipe)
                self._warden_pipe = None
            reading_end, self._warden_pipe = os.pipe()
            try:
                command = warden.command(self.tags.start)
                self._warden = await self._start(
                    None, command, cwd="/", stdin=reading_end, stdout=subprocess.DEVNULL
                )
            finally:
                os.close(reading_end)
            self._guarding = asyncio.create_task(self._replace_warden(self._warden))

    async def _replace_warden(self, current: Child) -> None:
        await asyncio.wait([current.exited])
        log.warning("the warden was killed; starting another")
        while True:
            with contextlib.suppress(OSError):  # Out of descriptors or memory; that passes.
                return await self._post_warden()
            await asyncio.sleep(_WARDEN_RETRY_SECONDS)

    async def _start(self, tag: int | None, argv: Sequence[str], **options: Any) -> Child:
        self._may_reap = False  # Or a child could be reaped before it is on the books.
        try:
            process = await asyncio.to_thread(_popen, tag, argv, options)
        finally:
            self._may_reap = True
            self._loop.call_soon(self._reap)
        exited = self._loop.create_future()
        self._children[process.pid] = (process, exited)
        return Child(process.pid, tag or 0, exited)

    def _reap(self) -> None:
        if not self._may_reap:
            return
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if child := self._children.pop(reaped[0], None):
                    process, exited = child
                    process.returncode = os.waitstatus_to_exitcode(reaped[1])
                    exited.set_result(process.returncode)


async def _kill_descendants() -> None:
    """The warden, and any orphan that shed its tag and then lost its parent."""
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        await asyncio.sleep(0.005)


def _popen(tag: int | None, argv: Sequence[str], options: Any) -> subprocess.Popen[bytes]:
    """The child inherits the tag from the daemon: set afterwards, it could miss an early fork."""
    soft, hard = resource.getrlimit(RLIMIT_LOCKS)
    if tag is not None:
        if hard != resource.RLIM_INFINITY:
            raise ValueError("Roost tracks processes by their file-lock limit; lift `ulimit -Hx`")
        resource.setrlimit(RLIMIT_LOCKS, (tag, hard))
    try:
        return subprocess.Popen(argv, start_new_session=True, **options)
    finally:
        resource.setrlimit(RLIMIT_LOCKS, (soft, hard))
