"""JSON-RPC with a server, whatever carries it: ids, replies, progress and cancellation."""

import asyncio
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from msgspec import Raw, Struct

from roost_protocol import limits
from roost_protocol.codec import (
    ErrorBody,
    Failure,
    Members,
    Message,
    Notification,
    Request,
    RequestId,
    Response,
    decode_message,
    encode_line,
)
from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import Line, salvage_id
from roostd.config.launch import Launch
from roostd.mcp import wire
from roostd.servers.output import Output

TOO_LARGE = f"its reply is larger than the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB"

_KIND_OF_MESSAGE = re.compile(rb'"(method|result|error)"')
_MOST_UNREAD_ANSWERS = 256  # Or a server that asks and never reads would fill memory.


class Progress(Struct, rename="camel"):
    progress_token: RequestId
    progress: float
    total: float | None = None
    message: str | None = None


OnProgress = Callable[[Progress], None]


class TransportError(Exception):
    """No reply came. `code` says whether the request may have run; `passing`, if time may help."""

    def __init__(
        self, reason: str, code: Code = Code.SERVER_UNAVAILABLE, *, passing: bool = True
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.passing = passing


class Rejected(TransportError):
    """The server did not take the request as MCP, just as a server of the other era would not."""


class SessionExpired(TransportError):
    """The server no longer knows the session, and did not run the request."""


class Refused(Exception):
    """The server answered with a JSON-RPC error."""

    def __init__(self, body: ErrorBody) -> None:
        super().__init__(f"{body.message} (error {body.code})")
        self.body = body


class SessionInDoubt(Refused):
    """Either the session has expired, or a tool that ran speaks of a session of its own."""


class Transport(ABC):
    # On HTTP the spec has clients try the stateless era first, and mirror parameters in headers.
    is_http: ClassVar[bool] = False

    def __init__(self, launch: Launch, output: Output) -> None:
        self.launch = launch
        self.output = output
        self.loop = asyncio.get_running_loop()
        self.next_id = itertools.count(1).__next__
        self.version: str | None = None
        self.on_notification: Callable[[str, Raw], None] = lambda _method, _params: None
        self.is_usable = True
        self.lost: asyncio.Future[str] = self.loop.create_future()
        self.writable = asyncio.Event()
        self.writable.set()
        self._waiting: dict[RequestId | None, asyncio.Future[Members]] = {}
        self._progress: dict[RequestId, OnProgress | None] = {}
        self._subscription_id = 0
        self._unread_answers = 0

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Releases everything, in bounded time. Safe after a failed or cancelled `open`."""

    @abstractmethod
    def send(
        self, line: bytes, request_id: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None: ...

    async def announce_initialized(self) -> None:
        self.send(encode_line(Notification("notifications/initialized", {})))

    def cancel(self, request_id: int, method: str) -> None:
        if method != "initialize":  # The spec forbids cancelling that.
            self.send(encode_line(Notification(wire.CANCELLED, {"requestId": request_id})))

    async def request(
        self,
        request_id: int,
        method: str,
        params: Mapping[str, Any],
        headers: Mapping[str, str] | None = None,
        on_progress: OnProgress | None = None,
    ) -> Members:
        while not self.writable.is_set():
            await self.writable.wait()
        if not self.is_usable:
            raise TransportError(await asyncio.shield(self.lost))
        reply: asyncio.Future[Members] = self.loop.create_future()
        self._waiting[request_id] = reply
        self._progress[request_id] = on_progress
        if method == wire.LISTEN:
            self._subscription_id = request_id
        try:
            self.send(encode_line(Request(request_id, method, params)), request_id, headers)
            return await reply
        except asyncio.CancelledError:
            if reply.cancelled() and self.is_usable:
                self.cancel(request_id, method)
            raise
        finally:
            del self._waiting[request_id], self._progress[request_id]

    def receive(self, line: Line, answers: int | None = None) -> None:
        """`answers` is the request that a reply without a usable id is about, if that is known."""
        try:
            message = decode_message(line)
        except RoostError as error:
            self._receive_unusual(line, error, answers)
            return
        if message.method is not None:
            self._receive_call(message.method, message)
        elif message.error is not None:
            if not self.fail(_addressee(message.id, answers), Refused(message.error)):
                self.output.note(f"error for no waiting request: {message.error.message}")
        elif message.result is None or (reply := self._waiting.get(message.id)) is None:
            self._receive_stray(line, message, answers)
        elif not reply.done():
            reply.set_result(message.result)

    def is_waiting(self, request_id: RequestId | None) -> bool:
        return request_id in self._waiting and not self._waiting[request_id].done()

    def fail(self, request_id: RequestId | None, error: Exception) -> bool:
        if is_waiting := self.is_waiting(request_id):
            self._waiting[request_id].set_exception(error)
        return is_waiting

    def lose(self, reason: str) -> None:
        """The connection is over: whatever was sent and not answered has an unknown outcome."""
        self.is_usable = False
        self.writable.set()
        if not self.lost.done():
            self.lost.set_result(reason)
            for request_id in self._waiting:
                self.fail(request_id, TransportError(reason, Code.OUTCOME_UNKNOWN))

    def give_up(self, reason: str) -> None:
        """Has the next call connect afresh, unless another still hopes for its reply."""
        if not any(map(self.is_waiting, self._waiting.keys() - {self._subscription_id})):
            self.lose(reason)

    def _receive_call(self, method: str, message: Message) -> None:
        if message.id is not None:
            unknown = RoostError(Code.METHOD_NOT_FOUND, "Method not found").to_wire()
            answer = Response(message.id, {}) if method == "ping" else Failure(message.id, unknown)
            self._unread_answers = 0 if self.writable.is_set() else self._unread_answers + 1
            if self._unread_answers <= _MOST_UNREAD_ANSWERS:
                self.send(encode_line(answer))
        elif method == wire.PROGRESS:
            progress = wire.read(message.params, Progress)
            if progress and (on_progress := self._progress.get(progress.progress_token)):
                on_progress(progress)
        elif method == "notifications/message":
            self.output.note(str(wire.dig(wire.read(message.params, dict), "data")))
        elif method == wire.CANCELLED and self.version in wire.MODERN_VERSIONS:
            ended = wire.dig(wire.read(message.params, dict), "requestId")
            if isinstance(ended, int):  # How a server ends a subscription.
                self.fail(ended, TransportError("it cancelled the request", Code.OUTCOME_UNKNOWN))
        else:
            self.on_notification(method, message.params)

    def _receive_stray(self, line: Line, message: Message, answers: int | None) -> None:
        if message.result is None and message.id is None:
            self.output.note_skipped(line)
        elif message.result is None:
            self._fail_as_broken(_addressee(message.id, answers), "has no result")
        elif not isinstance(message.id, int):  # Else it is the late reply to a cancelled request.
            self.output.note_skipped(line)
            self._fail_as_broken(_addressee(message.id, answers), "does not have the request's id")

    def _receive_unusual(self, line: Line, error: RoostError, answers: int | None) -> None:
        if line.startswith(b"[") and (batch := wire.read(Raw(bytes(line)), list[Raw])):
            for member in filter(wire.is_object, batch):  # Revision 2025-03-26 allows batches.
                self.receive(bytes(member), answers)
        elif line.strip():
            self.output.note_skipped(line)
            kind = _KIND_OF_MESSAGE.search(line[:256])
            # A logged copy of the request has the same id, but is no reply.
            if not kind or kind[1] != b"method":
                addressee = _addressee(salvage_id(line), answers if kind else None)
                self._fail_as_broken(addressee, f"is {error.message}")

    def _fail_as_broken(self, request_id: int | None, fault: str) -> None:
        self.fail(request_id, TransportError(f"its reply {fault}", Code.SERVER_ERROR))


def _addressee(reply_id: RequestId | None, answers: int | None) -> int | None:
    """Roost's ids are numbers, which some servers turn into text."""
    if isinstance(reply_id, int):
        return reply_id
    return int(reply_id) if reply_id and re.fullmatch("[0-9]{1,18}", reply_id) else answers
