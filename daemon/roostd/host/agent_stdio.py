"""An agent's end of `roost mcp`, as a transport whose every byte passes through a spool.

The agent's parent may share stdin and stdout, so their flags are left as they are, and not
relied on.
"""

import asyncio
import contextlib
import errno
import mmap
import os
import select
import socket
from collections.abc import Iterable
from typing import Any

from roost_protocol import limits
from roost_protocol.spool import Spool, is_socket
from roostd.host.descriptors import DEFAULT_PIPE_BYTES, widen_pipe
from roostd.host.huge_pages import HUGE_PAGE_BYTES, reserve_huge_pages
from roostd.host.readiness import Readiness

_READ_BYTES = 256 * 1024
_SPENT_BYTES = 16 * 1024
_KEEP_SECONDS = 1


class AgentStdio(asyncio.Transport):
    """What is written stays in the outbox until `deliver`."""

    def __init__(self, spool: Spool, readiness: Readiness, protocol: asyncio.Protocol) -> None:
        super().__init__()
        self.spool = spool
        self.received = self.written = 0
        self._loop = asyncio.get_running_loop()
        self._readiness = readiness
        self._protocol = protocol
        self._deliverable = self._delivered = 0
        self._freed = dict.fromkeys((spool.inbox, spool.outbox), 0)
        self._is_paused = self._has_input_ended = self._is_blocked = self._is_behind = False
        self._is_closing = self._is_closed = False
        self._freeing: asyncio.TimerHandle | None = None
        self._room = select.poll()
        self._socket_bytes = 0
        if is_socket(spool.stdout):
            self._room.register(spool.stdout, select.POLLOUT)
            self._socket_bytes = _widen_socket(spool.stdout) // 2

    def start(self) -> None:
        self._readiness.watch(self.spool.stdout, 0, self.abort)
        self._watch_input()
        self._take(os.fstat(self.spool.inbox).st_size)

    def is_closing(self) -> bool:
        return self._is_closing

    def pause_reading(self) -> None:
        self._is_paused = True
        self._loop.remove_reader(self.spool.stdin)

    def resume_reading(self) -> None:
        if self._is_paused and not self._has_input_ended:
            self._is_paused = False
            self._watch_input()

    def get_write_buffer_size(self) -> int:
        return self.written - self._delivered

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        """Raises OSError if there is no memory for it."""
        if self._freeing:
            self._free_kept()
        for part in list_of_data:
            if len(part) > DEFAULT_PIPE_BYTES:
                widen_pipe(self.spool.stdout)
                reserve_huge_pages(self.spool.outbox, self.written, len(part))
            if os.pwrite(self.spool.outbox, part, self.written) < len(part):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self.written += len(part)

    def deliver(self) -> None:
        self._deliverable = self.written
        if not self._is_blocked:
            self._write()
        if not self._is_behind and self.written - self._delivered > limits.BACKLOG_PAUSE_BYTES:
            self._is_behind = True
            self._protocol.pause_writing()

    @property
    def has_spent_input(self) -> bool:
        return self.received - self._freed[self.spool.inbox] > _SPENT_BYTES

    def free_input(self, handled: int) -> None:
        if not self._is_closed:
            self._free(self.spool.inbox, handled, self.received)

    def close(self) -> None:
        self._is_closing = True
        self.pause_reading()
        if self._delivered == self._deliverable:
            self.abort()

    def abort(self, error: OSError | None = None) -> None:
        """With an `error`, the agent is still there, and the spool is of no more use."""
        if not self._is_closed:
            self._is_closing = self._is_closed = True
            self._loop.remove_reader(self.spool.stdin)
            self._readiness.forget(self.spool.stdout)
            self._loop.call_soon(self._protocol.connection_lost, error)

    def _watch_input(self) -> None:
        """On the loop itself, which is sooner than `Readiness`, but makes it non-blocking."""
        was_blocking = os.get_blocking(self.spool.stdin)
        self._loop.add_reader(self.spool.stdin, self._read)
        os.set_blocking(self.spool.stdin, was_blocking)

    def _read(self) -> None:
        spool = self.spool
        try:
            source = spool.stdin
            if not spool.pipe or _move(source, spool.pipe[1], _READ_BYTES):
                source = spool.pipe[0] if spool.pipe else source
                if count := _move(source, spool.inbox, _READ_BYTES, self.received):
                    if count == DEFAULT_PIPE_BYTES:
                        widen_pipe(source)
                    return self._take(count)
        except BlockingIOError:
            return None
        except ConnectionError:
            pass
        except OSError as error:
            return self.abort(error)
        self._has_input_ended = True
        self._loop.remove_reader(spool.stdin)
        # A last line without its end would look like one that has not been acted on.
        self._take(os.pwrite(spool.inbox, b"\n", self.received))
        self._protocol.eof_received()
        return None

    def _take(self, count: int) -> None:
        data = os.pread(self.spool.inbox, count, self.received)
        self.received += count
        self._protocol.data_received(data)

    def _write(self) -> None:
        spool = self.spool
        try:
            while rest := self._deliverable - self._delivered:
                if not self._socket_bytes:
                    self._delivered += _move(spool.outbox, spool.stdout, rest)
                elif self._room.poll(0):  # Then three quarters of its buffer are free.
                    rest = min(rest, self._socket_bytes)
                    self._delivered += os.sendfile(spool.stdout, spool.outbox, None, rest)
                else:
                    break
        except BlockingIOError:
            pass
        except OSError:
            return self.abort()
        if self._delivered - self._freed[spool.outbox] < HUGE_PAGE_BYTES:
            self._free(spool.outbox, self._delivered, self.written)
        elif not self._freeing:
            self._freeing = self._loop.call_later(_KEEP_SECONDS, self._free_kept)
        if rest and not self._is_blocked:
            self._readiness.watch(spool.stdout, select.EPOLLOUT, self._write)
        elif not rest and self._is_blocked:
            self._readiness.watch(spool.stdout, 0, self.abort)
        self._is_blocked = bool(rest)
        if self._is_closing and not rest:
            self.abort()
        elif self._is_behind and not rest:
            self._is_behind = False
            self._protocol.resume_writing()
        return None

    def _free_kept(self) -> None:
        """Huge pages are kept until the next write, for which the kernel then has them at hand."""
        if self._freeing:
            self._freeing.cancel()
        self._freeing = None
        if not self._is_closed:
            self._free(self.spool.outbox, self._delivered, self.written)

    def _free(self, file: int, spent: int, end: int) -> None:
        """Offsets only grow: pages are never written twice, since a reader may still have them."""
        if spent - self._freed[file] <= _SPENT_BYTES:
            return
        if spent == end:
            os.ftruncate(file, 0)
            self._freed[file] = end
        elif spent - self._freed[file] > limits.BACKLOG_PAUSE_BYTES:
            # A pipe refers to these pages, and to free a part of a huge page would zero that part.
            start, stop = (at - at % HUGE_PAGE_BYTES for at in (self._freed[file], spent))
            with mmap.mmap(file, stop - start, offset=start) as pages:
                pages.madvise(mmap.MADV_REMOVE)
            self._freed[file] = stop


def _move(source: int, target: int, count: int, offset: int | None = None) -> int:
    return os.splice(source, target, count, None, offset, os.SPLICE_F_NONBLOCK)


def _widen_socket(descriptor: int) -> int:
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        with contextlib.suppress(OSError):
            copy.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, limits.MIB)
        return copy.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
