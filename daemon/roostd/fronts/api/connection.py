"""One client's connection: concurrent requests, exactly one reply each, and bounded memory."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from roost_protocol import limits
from roost_protocol.codec import (
    Failure,
    Message,
    RequestId,
    decode_message,
    encode_line,
    encode_response,
)
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import BaseEvent, Goodbye
from roost_protocol.framing import Line, Oversized, salvage_id
from roostd.daemon import Daemon
from roostd.host import memory
from roostd.host.hangups import Hangups
from roostd.rpc.lines import LineReader
from roostd.sessions.session import Session

log = structlog.get_logger()

Dispatch = Callable[["Connection", Message], Awaitable[object]]

# These end other requests, so they must get through when the limit is reached.
_ALWAYS_ADMITTED = {"request.cancel", "notifications/cancelled", "approval.answer", "session.end"}

_CANCELLED = RoostError(Code.CANCELLED, "The request was cancelled.")
_TOO_LARGE = RoostError(
    Code.LIMIT, f"The message is larger than the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB."
)
_TOO_MANY = RoostError(
    Code.LIMIT,
    f"This connection has reached its limit of {limits.REQUESTS_IN_FLIGHT} requests or "
    f"{limits.REQUEST_BYTES_IN_FLIGHT // limits.MIB} MiB in flight. Wait for some replies.",
)
_ID_TOO_LONG = RoostError(
    Code.LIMIT,
    f"The request's id is longer than the limit of {limits.REQUEST_ID_CHARS} characters.",
)


class Connection(LineReader):
    def __init__(self, daemon: Daemon, dispatch: Dispatch, hangups: Hangups, pid: int) -> None:
        super().__init__()
        self.daemon = daemon
        self.dispatch = dispatch
        self.pid = pid
        self.sessions: dict[str, Session] = {}
        self.closed: asyncio.Future[None] = self.loop.create_future()
        self._hangups = hangups
        # By request id. A notification has none, so it is kept under a key of its own.
        self._pending: dict[object, asyncio.Task[None]] = {}
        self._bytes_in_flight = 0
        self._is_behind = False
        self._event_bytes_behind = 0
        self._has_input_ended = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._descriptor = transport.get_extra_info("socket").fileno()
        self.transport.set_write_buffer_limits(high=limits.BACKLOG_PAUSE_BYTES)

    def lines_received(self, lines: list[Line | Oversized]) -> None:
        self.daemon.watcher.check()
        for line in lines:
            if isinstance(line, Oversized):
                self.send_failure(line.id, _TOO_LARGE)
                continue
            try:
                message = decode_message(line)
            except RoostError as error:
                if line.strip():
                    unreadable = f"The request is {error.message}. Send one JSON object a line."
                    self.send_failure(salvage_id(line), RoostError(error.code, unreadable))
                continue
            self._admit(message, len(line))

    def reply(self, request_id: RequestId | None, result: object) -> None:
        """For a handler that has more to send after its reply. What it returns is then ignored."""
        if request_id in self._pending:
            del self._pending[request_id]
            self.send(*encode_response(request_id, result))

    def cancel(self, request_id: RequestId, *, replies: bool = True) -> bool:
        task = self._pending.pop(request_id, None)
        if task:
            self._cancel_soon(task)
            if replies:
                self.send_failure(request_id, _CANCELLED)
        return task is not None

    def send(self, *parts: bytes | memoryview) -> None:
        if self.transport.is_closing():
            return
        self.transport.writelines(parts)
        if self._is_behind and self.transport.get_write_buffer_size() > limits.BACKLOG_BYTES:
            self._drop("replies")

    def send_failure(self, request_id: RequestId | None, error: RoostError) -> None:
        self.send(failure_line(request_id, error))

    def send_event(self, event: BaseEvent, line: bytes) -> None:
        if self._is_behind:
            self._event_bytes_behind += len(line)
            if self._event_bytes_behind > limits.BACKLOG_EVENT_BYTES:
                self._drop("events")
        self.send(line)

    def say_goodbye(self, reason: str) -> None:
        for session in list(self.sessions.values()):
            self.end_session(session, "the daemon stopped")
        for request_id in list(self._pending):
            if isinstance(request_id, int | str):
                self.cancel(request_id, replies=False)
                self.send_failure(request_id, RoostError(Code.DAEMON_UNAVAILABLE, reason))
        self.daemon.bus.tell(self, Goodbye(reason))
        self.transport.close()

    def end_session(self, session: Session, reason: str) -> None:
        self.sessions.pop(session.id, None)
        self.daemon.end_session(session, reason)

    def pause_writing(self) -> None:
        """A client that does not read its replies gets no more requests taken."""
        self._is_behind = True
        self.hold(True)

    def resume_writing(self) -> None:
        self._is_behind = False
        self._event_bytes_behind = 0
        self.hold(False)

    def eof_received(self) -> bool:
        if not self._has_input_ended:
            self._has_input_ended = True
            self.flush()
            self._hangups.watch(self._descriptor, self.transport.abort)
            self._close_if_done()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.discard_input()
        self._hangups.forget(self._descriptor)
        self.daemon.bus.unsubscribe(self)
        for task in self._pending.values():
            self._cancel_soon(task)
        self._pending.clear()
        for session in list(self.sessions.values()):
            self.end_session(session, "its client disconnected")
        self.closed.set_result(None)
        memory.tidy_soon()

    def _admit(self, message: Message, size: int) -> None:
        key = object() if message.id is None else message.id
        if message.method is None:
            if message.result is None and message.error is None:
                problem = 'The request has no "method". `rpc.discover` lists the methods.'
                self.send_failure(message.id, RoostError(Code.INVALID_REQUEST, problem))
        elif type(key) is str and len(key) > limits.REQUEST_ID_CHARS:  # Events keep a call's id.
            self.send_failure(key, _ID_TOO_LONG)
        elif key in self._pending:
            problem = f"A request with id {key!r} is still in flight. Give each its own id."
            self.send_failure(message.id, RoostError(Code.INVALID_REQUEST, problem))
        elif (
            len(self._pending) >= limits.REQUESTS_IN_FLIGHT
            or self._bytes_in_flight + size > limits.REQUEST_BYTES_IN_FLIGHT
        ) and message.method not in _ALWAYS_ADMITTED:
            if message.id is not None:
                self.send_failure(message.id, _TOO_MANY)
        else:
            self._bytes_in_flight += size
            self._pending[key] = self.loop.create_task(self._serve(message, key, size))

    async def _serve(self, message: Message, key: object, size: int) -> None:
        task = self._pending.get(key)
        try:
            if task is None:
                return
            if self.daemon.watcher.is_settling:
                await self.daemon.watcher.settled.wait()
                if self._pending.get(key) is not task:  # Its cancellation is still on the way.
                    return
            answer = encode_response(message.id, await self.dispatch(self, message))
        except RoostError as error:
            answer = [failure_line(message.id, error)]
        except asyncio.CancelledError:
            answer = [failure_line(message.id, _CANCELLED)]
        except Exception as error:
            answer = [failure_line(message.id, _unexpected(message, error))]
        finally:
            self._bytes_in_flight -= size
        if self._pending.get(key) is task:
            del self._pending[key]
            if message.id is not None:
                self.send(*answer)
        if self._has_input_ended:
            self._close_if_done()

    def _cancel_soon(self, task: asyncio.Task[None]) -> None:
        """A task that is cancelled before its first step never reaches its `finally`."""
        self.loop.call_soon(task.cancel)

    def _close_if_done(self) -> None:
        if not self._pending and not self.daemon.bus.is_subscribed(self):
            self.transport.close()

    def _drop(self, what: str) -> None:
        if not self.transport.is_closing():
            log.warning("dropped a client that does not read", pid=self.pid, unread=what)
            self.transport.abort()


def failure_line(request_id: RequestId | None, error: RoostError) -> bytes:
    memory.tidy_soon()  # The traceback holds the request.
    # A file's name in the message need not be Unicode.
    message = error.message.encode(errors="replace").decode()
    return encode_line(Failure(request_id, error.to_wire() | {"message": message}))


def _unexpected(message: Message, error: Exception) -> RoostError:
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        return RoostError(Code.INTERNAL_ERROR, f"{message.method} failed: {error.strerror}{place}.")
    log.exception("request failed", method=message.method)
    return RoostError(
        Code.INTERNAL_ERROR,
        f"{message.method} failed with {type(error).__name__}. This is a bug in Roost; "
        "`roost daemon status` names the log that has the details.",
    )
