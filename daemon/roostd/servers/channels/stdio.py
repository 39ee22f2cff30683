"""A server as a child process, spoken to over its stdin and stdout."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Hashable
from typing import Any, cast

from roost_protocol.codec import Outgoing, encode_parts
from roost_protocol.framing import Line, Oversized
from roostd import log
from roostd.config.launch import Launch
from roostd.host import memory
from roostd.host.descriptors import DEFAULT_PIPE_BYTES, empty_pipe, widen_pipe
from roostd.host.heritage import Heritage
from roostd.host.spawner import Spawner
from roostd.rpc.errors import NoReply
from roostd.rpc.lines import LineReader, write
from roostd.servers.channels.base import ServerChannel
from roostd.servers.output import Output
from roostd.tasks import Tasks
lazy from roostd.servers.auth.commands import complete

# An exit, the last reply and the last of stderr arrive in any order, and a grandchild can hold a
# pipe open for good. So the first sign of the end waits this long for the others.
_LAST_WORDS_SECONDS = 0.2

_STDERR_FLOOD_PAUSE_SECONDS = 0.005


class StdioChannel(ServerChannel):
    def __init__(
        self, launch: Launch, output: Output, spawner: Spawner, heritage: Heritage
    ) -> None:
        super().__init__(launch, output)
        self._spawner = spawner
        self._heritage = heritage
        self._opening: asyncio.Task[None] | None = None
        self._tasks = Tasks(launch.entry.name)
        self._pipes: list[Any] = []
        self._stdout = _Stdout(self)
        self._stderr = _Stderr(output)
        self._are_pipes_wide = False

    async def open(self) -> None:
        launch = self.launch
        if launch.commands:
            launch = await complete(launch, self._spawner, self._heritage)
        try:
            async with self._spawner.turn:
                self._opening = asyncio.create_task(self._spawn(launch))
                await asyncio.shield(self._opening)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            hint = " Check its #! line." if isinstance(error, FileNotFoundError) else ""
            raise NoReply(f"could not be started: {cause}.{hint}") from None

    async def close(self) -> None:
        self.lose("it was stopped")
        if self._opening:
            await asyncio.gather(self._opening, return_exceptions=True)
        if self.child:
            if not await self.child.end(self._stdin.close):
                log.error("a process survived SIGKILL", server=self.launch.entry.name)
            await asyncio.wait([self._stderr.ended], timeout=_LAST_WORDS_SECONDS)
            self._stdin.abort()
        for pipe in self._pipes:
            pipe.close()
        self._stdout.discard_input()
        await self._tasks.close()

    def send(self, message: Outgoing, within: Hashable = None) -> None:
        if not self.is_usable:
            return
        parts = encode_parts(message)
        if len(parts) > 1:
            self.widen_pipes()
            memory.tidy_soon()
        write(self._stdin, parts)

    def widen_pipes(self) -> None:
        """Only for servers with large messages: a user's pipes share a budget of 64 MiB."""
        if not self._are_pipes_wide:
            self._are_pipes_wide = True
            for pipe in self._pipes[:2]:
                if not pipe.is_closing():
                    widen_pipe(pipe.get_extra_info("pipe"))

    def notice_end(self, _cause: object = None) -> None:
        if self.is_usable:
            self.is_usable = False
            self._tasks.start(self._report_end())

    async def _spawn(self, launch: Launch) -> None:
        with contextlib.ExitStack() as childs_ends:
            stdio = [
                await self._pipe(self.loop.connect_write_pipe, _Stdin(self), "wb", childs_ends),
                await self._pipe(self.loop.connect_read_pipe, self._stdout, "rb", childs_ends),
                await self._pipe(self.loop.connect_read_pipe, self._stderr, "rb", childs_ends),
            ]
            self._stdin = cast(asyncio.WriteTransport, self._pipes[0])
            env = launch.baseline | launch.env
            self.child = await self._spawner.spawn(
                launch.argv, launch.cwd, env, stdio, self._heritage
            )
        self.child.exited.add_done_callback(self.notice_end)

    async def _pipe(
        self,
        connect: Callable[..., Any],
        protocol: asyncio.BaseProtocol,
        mode: str,
        childs_ends: contextlib.ExitStack,
    ) -> int:
        """A real pipe: uvloop's subprocesses get sockets, on which `>/dev/stderr` fails."""
        ours, theirs = os.pipe() if mode == "rb" else reversed(os.pipe())
        childs_ends.callback(os.close, theirs)
        # libuv closes the descriptor, and uvloop then closes the file. Were the file to own it,
        # that second close could hit whatever another thread has just opened under its number.
        file = open(ours, mode, buffering=0, closefd=False)  # noqa: SIM115
        pipe, _ = await connect(lambda: protocol, file)
        self._pipes.append(pipe)
        return theirs

    async def _report_end(self) -> None:
        if self._opening:
            await asyncio.wait([self._opening])
        if self.child is None:
            return
        exited = self.child.exited
        signs: list[asyncio.Future[Any]] = [exited, self._stdout.ended, self._stderr.ended]
        await asyncio.wait(signs, timeout=_LAST_WORDS_SECONDS)
        self._stdout.flush()
        if exited.done():
            reason = _describe_exit(exited.result())
        else:
            reason = f"it closed its {'stdout' if self._stdout.ended.done() else 'stdin'}"
        self.lose(reason + self.output.last_words())


class _Stdin(asyncio.BaseProtocol):
    def __init__(self, owner: StdioChannel) -> None:
        self._owner = owner

    def pause_writing(self) -> None:
        if self._owner.is_usable:
            self._owner.writable.clear()

    def resume_writing(self) -> None:
        self._owner.writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._owner.notice_end()


class _Stdout(LineReader):
    def __init__(self, owner: StdioChannel) -> None:
        super().__init__()
        self._owner = owner
        self.ended = self.loop.create_future()

    def lines_received(self, lines: list[Line | Oversized]) -> None:
        self._owner.peer.receive_lines(lines)

    def read_ahead(self) -> bytes:
        if self.unhandled_bytes < DEFAULT_PIPE_BYTES:
            return b""
        self._owner.widen_pipes()
        memory.tidy_soon()
        return empty_pipe(self.transport.get_extra_info("pipe").fileno())

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set_result(None)
        self._owner.notice_end()


class _Stderr(asyncio.Protocol):
    def __init__(self, output: Output) -> None:
        self._output = output
        self._loop = asyncio.get_running_loop()
        self.ended = self._loop.create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._pipe = cast(asyncio.ReadTransport, transport)

    def data_received(self, data: bytes) -> None:
        self._output.feed(data)
        # A flood then slows its writer down, and not the daemon.
        if len(data) >= DEFAULT_PIPE_BYTES // 8 or self._output.is_flooding:
            self._pipe.pause_reading()
            self._loop.call_later(_STDERR_FLOOD_PAUSE_SECONDS, self._resume)

    def connection_lost(self, exc: Exception | None) -> None:
        self._output.end_line()
        self.ended.set_result(None)

    def _resume(self) -> None:
        if not self._pipe.is_closing():
            self._pipe.resume_reading()


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"it exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"it was killed by {names.get(-status, f'signal {-status}')}"
