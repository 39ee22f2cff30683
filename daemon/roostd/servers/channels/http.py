"""Streamable HTTP, in both eras. Importing this module imports aiohttp."""

import asyncio
import base64
import contextlib
from collections.abc import Coroutine, Mapping
from typing import Any

import aiohttp
from multidict import CIMultiDict

from roost_protocol import limits
from roost_protocol.codec import EMPTY_OBJECT, Notification, encode_line
from roost_protocol.errors import Code
from roost_protocol.framing import Line
from roostd.config.launch import Launch
from roostd.mcp import wire
from roostd.servers.channels import http_errors, network
from roostd.servers.channels.reopening import Reopening
from roostd.servers.channels.sse import EventStream, EventTooLarge
from roostd.servers.channels.transport import (
    TOO_LARGE,
    Refused,
    Rejected,
    Transport,
    TransportError,
)
from roostd.servers.output import Output

_EVENT_STREAM = "text/event-stream"
_BROKEN = (aiohttp.ClientError, OSError, ValueError)  # ValueError: a header that cannot be sent.
_ERROR_BODY_BYTES = 16 * 1024
_COURTESY_SECONDS = 2  # For what Roost can do without, such as the body of an error.
_NOTICE_SECONDS = 10  # For the server to accept a notification or a response.
_MOST_NOTICES = 256
_RESUME_SECONDS = 0.25
_RESUME_FAILURES = 3
_STREAM_READ_BYTES = 64 * 1024
_FLOOD_EVENTS = 16


class HttpTransport(Transport):
    is_http = True

    def __init__(self, launch: Launch, output: Output) -> None:
        super().__init__(launch, output)
        self._http: aiohttp.ClientSession | None = None
        self._session_id: str | None = None
        self._tasks: set[asyncio.Task[object]] = set()
        self._notices: set[asyncio.Task[object]] = set()
        self._exchanges: dict[int, asyncio.Task[object]] = {}
        self._listening: asyncio.Task[object] | None = None

    async def open(self) -> None:
        try:
            self._url = network.exact_url(self.launch.url)
        except ValueError:
            raise http_errors.invalid_request() from None
        if self._url.user or self._url.password:  # A server could echo them as they are sent.
            credentials = f"{self._url.user or ''}:{self._url.password or ''}"
            sent = base64.b64encode(credentials.encode("latin-1", "replace"))
            self.launch.secrets.add_value(sent.decode())
        self._http = await network.open_client(self.launch)

    async def close(self) -> None:
        self.lose("it was stopped")
        if self._notices:  # The last call's cancellation may be among them.
            await asyncio.wait(self._notices, timeout=_COURTESY_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._http:
            if self._session_id:
                await self._tell("DELETE", None, _COURTESY_SECONDS)
            await self._http.close()

    def send(
        self, line: bytes, request_id: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        if request_id is not None:
            self._exchanges[request_id] = self._run(self._exchange(request_id, line, headers))
        elif self.is_usable and len(self._notices) < _MOST_NOTICES:
            notice = self._run(self._tell("POST", line))
            self._notices.add(notice)
            notice.add_done_callback(self._notices.discard)

    async def announce_initialized(self) -> None:
        # Awaited, since another connection could overtake it with the first request.
        line = encode_line(Notification("notifications/initialized", {}))
        if not _is_settled(await self._tell("POST", line)):
            raise TransportError("it did not take the end of the handshake")
        if self._listening:
            self._listening.cancel()
        if self.is_usable:
            self._listening = self._run(self._listen())

    def cancel(self, request_id: int, method: str) -> None:
        if exchange := self._exchanges.pop(request_id, None):
            exchange.cancel()  # In the stateless era, closing the stream is the signal.
        if self.version in wire.LEGACY_VERSIONS:
            super().cancel(request_id, method)

    def _run(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _request(
        self, method: str, body: bytes | None = None, extra: Mapping[str, str] | None = None
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """aiohttp repeats a GET or DELETE on a stale connection, and never a POST."""
        assert self._http
        headers = CIMultiDict(self.launch.headers)
        headers["Accept"] = (
            _EVENT_STREAM if method == "GET" else f"application/json, {_EVENT_STREAM}"
        )
        if body:
            headers["Content-Type"] = "application/json"
        if self.version and not _opens_session(extra):
            headers["MCP-Protocol-Version"] = self.version
        if self._session_id and not _opens_session(extra):
            headers["Mcp-Session-Id"] = self._session_id
        headers.update(extra or {})
        return self._http.request(
            method, self._url, data=body, headers=headers, allow_redirects=False
        )

    async def _tell(
        self, method: str, body: bytes | None, seconds: int = _NOTICE_SECONDS
    ) -> int | None:
        """Returns the status, if one came."""
        with contextlib.suppress(*_BROKEN):
            async with asyncio.timeout(seconds), self._request(method, body) as response:
                return response.status
        return None

    async def _exchange(
        self, request_id: int, line: bytes, extra: Mapping[str, str] | None
    ) -> None:
        """Ends only when the request has its reply or its failure."""
        response = None
        try:
            async with self._request("POST", line, extra) as response:
                if response.status >= 300:
                    raise await self._refusal(response, request_id, _opens_session(extra))
                if _opens_session(extra):
                    self._session_id = response.headers.get("Mcp-Session-Id")
                session_id = self._session_id
                stream = await self._read_reply(response, request_id)
            if stream and self.version not in wire.MODERN_VERSIONS:
                await self._resume(request_id, stream, session_id)
            if self.is_waiting(request_id):
                cut_short = Rejected("it closed the stream before it replied", Code.OUTCOME_UNKNOWN)
                raise cut_short if stream else http_errors.no_reply(response)
        except (TransportError, Refused) as error:
            self.fail(request_id, error)
        except EventTooLarge:
            self.fail(request_id, TransportError(TOO_LARGE, Code.LIMIT))
        except Exception as error:
            failure = (http_errors.broken if response else http_errors.from_exception)(error)
            self.fail(request_id, failure)
            if failure.code is Code.SERVER_UNAVAILABLE:  # Nothing listens there.
                self.give_up(str(failure))
        finally:
            self._exchanges.pop(request_id, None)

    async def _refusal(
        self, response: aiohttp.ClientResponse, request_id: int, opens_session: bool
    ) -> Exception:
        body = b""
        with contextlib.suppress(*_BROKEN):
            async with asyncio.timeout(_COURTESY_SECONDS):
                body = bytes(await _read_at_most(response, _ERROR_BODY_BYTES))
        error = http_errors.from_status(response, body, self.launch, request_id)
        if opens_session and isinstance(error, Rejected) and await self._offers_endpoint():
            return http_errors.deprecated_transport()
        return error

    async def _read_reply(
        self, response: aiohttp.ClientResponse, request_id: int
    ) -> EventStream | None:
        """Returns the stream, if the response was one."""
        if response.content_type == _EVENT_STREAM:
            stream = EventStream()
            await self._read_events(response, stream, request_id)
            return stream
        if response.content_type.endswith("json"):
            body = await _read_at_most(response, limits.MESSAGE_BYTES)
            if len(body) > limits.MESSAGE_BYTES:
                raise EventTooLarge
            self._receive_text(body, request_id)
        return None

    def _receive_text(self, text: Line, request_id: int | None) -> None:
        # Results are passed on as they are spelt, to readers that take one message a line.
        self.receive(text.replace(b"\n", b" ") if b"\n" in text else text, request_id)

    async def _read_events(
        self, response: aiohttp.ClientResponse, stream: EventStream, request_id: int | None
    ) -> None:
        """Reads on briefly after the reply: only a stream read to its end can be kept alive."""
        stream.restart()
        with contextlib.suppress(*_BROKEN):
            async with asyncio.timeout(None) as deadline:
                while chunk := await response.content.read(_STREAM_READ_BYTES):
                    events = stream.feed(chunk)
                    for event in events:
                        if event.type == b"message":
                            self._receive_text(event.data, request_id)
                        elif event.type == b"endpoint" and response.method == "POST":
                            raise http_errors.deprecated_transport()
                    if request_id and not self.is_waiting(request_id) and not deadline.when():
                        deadline.reschedule(self.loop.time() + _COURTESY_SECONDS)
                    if len(events) > _FLOOD_EVENTS:
                        await asyncio.sleep(0)  # A read of buffered data gives no one else a turn.

    async def _reopen(self, stream: EventStream, request_id: int | None) -> int | None:
        """Reads the stream of a GET. Returns 200 for a stream, another status, or None."""
        extra = {"Last-Event-ID": stream.last_id} if stream.last_id else None
        with contextlib.suppress(*_BROKEN):
            async with self._request("GET", None, extra) as response:
                if response.status != 200:
                    return response.status
                if response.content_type != _EVENT_STREAM:
                    return 415
                if not stream.last_id:  # Nothing replays a change from before it opened.
                    self.on_notification(wire.TOOLS_CHANGED, EMPTY_OBJECT)
                await self._read_events(response, stream, request_id)
                return 200
        return None

    async def _resume(self, request_id: int, stream: EventStream, session_id: str | None) -> None:
        """Asks for the rest of a reply. That never repeats the request."""
        failures = 0
        while self.is_waiting(request_id) and stream.last_id and failures < _RESUME_FAILURES:
            await asyncio.sleep(max(stream.retry_seconds or _RESUME_SECONDS, 0.01))
            if session_id != self._session_id:  # Event ids mean nothing in another session.
                return
            last_id = stream.last_id
            status = await self._reopen(stream, request_id)
            if status != 200 and _is_settled(status):
                return
            # The call's deadline bounds polling.
            failures = (
                0 if _is_polled(stream, status) or stream.last_id != last_id else failures + 1
            )

    async def _listen(self) -> None:
        """The handshake era's optional stream, for `list_changed` between calls."""
        stream, reopening = EventStream(), Reopening()
        has_worked = False
        with contextlib.suppress(EventTooLarge):
            while True:
                status = await self._reopen(stream, None)
                has_worked |= status == 200
                if status == 200 or not _is_settled(status):
                    await reopening.wait(stream.retry_seconds, is_polled=_is_polled(stream, status))
                elif stream.last_id:  # It may only have forgotten that event.
                    stream = EventStream()
                else:
                    break
            if has_worked:  # The session has probably expired, and a list renews it.
                self.on_notification(wire.TOOLS_CHANGED, EMPTY_OBJECT)

    async def _offers_endpoint(self) -> bool:
        """A server of the 2024 transport answers a GET with an `endpoint` event."""
        with contextlib.suppress(*_BROKEN, EventTooLarge):
            async with asyncio.timeout(_COURTESY_SECONDS), self._request("GET") as response:
                stream = EventStream(_ERROR_BODY_BYTES)
                while chunk := await response.content.readany():
                    if events := stream.feed(chunk):
                        return events[0].type == b"endpoint"
        return False


def _is_settled(status: int | None) -> bool:
    """Whether the server gave its verdict, as opposed to trouble that may pass."""
    return status is not None and status < 500 and status not in http_errors.PASSING_STATUSES


def _is_polled(stream: EventStream, status: int | None) -> bool:
    """A server that sets `retry` ends its streams on purpose."""
    return status == 200 and stream.retry_seconds is not None


def _opens_session(headers: Mapping[str, str] | None) -> bool:
    return headers is not None and headers.get("Mcp-Method") == "initialize"


async def _read_at_most(response: aiohttp.ClientResponse, limit: int) -> bytearray:
    """Stops once it has more than `limit` bytes."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return body
