"""Reads and writes the lines of clients and servers, in batches that do not hog the loop."""

import asyncio
from collections import deque
from typing import cast

from roost_protocol.framing import Line, LineBuffer, Oversized

LINES_PER_TURN = 64
# With more, the other end would stand idle while the daemon works through a batch.
_PARTS_PER_WRITE = 16

Parts = list[bytes | memoryview]


class _Batch:
    """What is written while several lines are being handled, by transport."""

    def __init__(self) -> None:
        self.is_open = False
        self.unwritten: dict[asyncio.WriteTransport, Parts] = {}


_batch = _Batch()


def write(transport: asyncio.WriteTransport, parts: Parts) -> None:
    """What a batch of lines gives rise to shares its system calls, and its wake-ups."""
    if _batch.is_open:
        waiting = _batch.unwritten.setdefault(transport, [])
        waiting += parts
        if len(waiting) >= _PARTS_PER_WRITE:
            write_now(transport)
    elif not transport.is_closing():
        transport.writelines(parts)


def write_now(transport: asyncio.WriteTransport) -> None:
    """Writes what is waiting for the end of the batch."""
    if (parts := _batch.unwritten.pop(transport, None)) and not transport.is_closing():
        transport.writelines(parts)


def batch_this_turn() -> None:
    """For messages that are handled one by one, but of which more may be ready."""
    if not _batch.is_open:
        _batch.is_open = True
        asyncio.get_running_loop().call_soon(_end_batch)


def _end_batch() -> None:
    _batch.is_open = False
    for transport in list(_batch.unwritten):
        write_now(transport)


class LineReader(asyncio.Protocol):
    """Of a flood it handles a batch each loop turn, and reads no more until all is handled."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._buffer = LineBuffer()
        self._backlog: deque[Line | Oversized] = deque()
        self._is_held = False

    def lines_received(self, lines: list[Line | Oversized]) -> None:
        raise NotImplementedError

    def read_ahead(self) -> bytes:
        """More of a line that has not ended, if there is a faster way to it than the transport."""
        return b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        lines = self._buffer.feed(data) or self._buffer.feed(self.read_ahead())
        if self._backlog or len(lines) > LINES_PER_TURN:
            if not self._backlog:
                self.loop.call_soon(self._work_off_backlog)
            self._backlog += lines
            self._update_reading()
        elif len(lines) > 1:
            self._handle_batch(lines)
        elif lines:
            self.lines_received(lines)

    @property
    def unhandled_bytes(self) -> int:
        """How much of the end of the input has not been through `lines_received`."""
        count = len(self._buffer.partial)
        if self._backlog:
            count += sum(len(line) + 1 for line in self._backlog if not isinstance(line, Oversized))
        return count

    def hold(self, is_held: bool) -> None:
        """Stops or resumes taking input, for backpressure."""
        was_held, self._is_held = self._is_held, is_held
        if was_held and not is_held and self._backlog:
            self.loop.call_soon(self._work_off_backlog)
        self._update_reading()

    def flush(self) -> None:
        """At the end of input: handles what waits, and a last line that lacks its newline."""
        lines = [*self._backlog, *self._buffer.feed(b"\n")]
        self._backlog.clear()
        self.lines_received(lines)

    def discard_input(self) -> None:
        self._backlog.clear()
        self._buffer = LineBuffer()

    def _handle_batch(self, lines: list[Line | Oversized]) -> None:
        _batch.is_open = True
        try:
            self.lines_received(lines)
        finally:
            _end_batch()

    def _work_off_backlog(self) -> None:
        if self._is_held or not self._backlog:
            return
        count = min(len(self._backlog), LINES_PER_TURN)
        self._handle_batch([self._backlog.popleft() for _ in range(count)])
        if self._backlog:
            self.loop.call_soon(self._work_off_backlog)
        self._update_reading()

    def _update_reading(self) -> None:
        if self.transport.is_closing():
            return
        if self._is_held or self._backlog:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()
