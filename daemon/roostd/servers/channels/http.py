"""Streamable HTTP, in both eras. Importing this module imports aiohttp."""

import asyncio
import base64
import contextlib
from collections.abc import Hashable, Mapping

import aiohttp
from multidict import CIMultiDict

from roost_protocol import limits
from roost_protocol.codec import Notification, Outgoing, Request, encode_line
from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import Line
from roostd.config.launch import Launch
from roostd.mcp import eras, headers, kinds, wire
from roostd.rpc.errors import NoReply, Refused, Rejected, code_of
from roostd.rpc.peer import CANCELLED
from roostd.servers.channels import http_errors, network
from roostd.servers.channels.base import TOO_LARGE, ServerChannel
from roostd.servers.channels.http_errors import SessionExpired, SessionInDoubt
from roostd.servers.channels.reopening import Reopening
from roostd.servers.channels.sse import EventStream, EventTooLarge
from roostd.servers.output import Output
from roostd.tasks import Tasks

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


class HttpChannel(ServerChannel):
    is_http = True

    def __init__(self, launch: Launch, output: Output) -> None:
        super().__init__(launch, output)
        self._http: aiohttp.ClientSession | None = None
        self._session_id: str | None = None
        self._is_expired = False
        self._renewing = asyncio.Lock()
        self._tasks = Tasks(launch.entry.name)
        self._notices = Tasks(launch.entry.name)
        self._exchanges: dict[Hashable, asyncio.Task[None]] = {}
        self._subscriptions: set[Hashable] = set()
        self._listening: asyncio.Task[None] | None = None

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
        await self._notices.wait(_COURTESY_SECONDS)  # The last call's cancellation may be one.
        await self._notices.close()
        await self._tasks.close()
        if self._http:
            if self._session_id:
                await self._tell("DELETE", None, _COURTESY_SECONDS)
            await self._http.close()

    def send(self, message: Outgoing, within: Hashable = None) -> None:
        if not self.is_usable:
            return
        if isinstance(message, Request):
            if message.method == wire.LISTEN:
                self._subscriptions.add(message.id)
            self._exchanges[message.id] = self._tasks.start(self._exchange(message))
            return
        if isinstance(message, Notification) and message.method == CANCELLED:
            if exchange := self._exchanges.pop(wire.dig(message.params, "requestId"), None):
                exchange.cancel()
            if self._is_modern:  # Closing the stream is the signal.
                return
        if len(self._notices) < _MOST_NOTICES:
            self._notices.start(self._tell("POST", encode_line(message)))

    async def confirm_handshake(self, message: Notification) -> None:
        if not _is_settled(await self._tell("POST", encode_line(message))):
            raise NoReply("it did not take the end of the handshake")
        if self._listening:
            self._listening.cancel()
        if self.is_usable:
            self._listening = self._tasks.start(self._listen())

    @property
    def _is_modern(self) -> bool:
        return eras.of_version(self.version).is_modern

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

    async def _exchange(self, request: Request) -> None:
        """Ends only when the request has its reply or its failure."""
        try:
            await self._post_in_session(request)
        except (NoReply, Refused, RoostError) as error:
            self._exchanges.pop(request.id, None)
            self.peer.fail(request.id, error)
            if request.method in kinds.USED_BY and self._has_changed_era(error):
                self._give_up(str(error))
        finally:
            self._exchanges.pop(request.id, None)
            self._subscriptions.discard(request.id)

    async def _post_in_session(self, request: Request) -> None:
        """Sends a request again only if the server says that it no longer knows the session."""
        if request.method == wire.INITIALIZE:
            return await self._post(request)
        await self._renew_if_expired()
        session_id = self._session_id
        try:
            return await self._post(request)
        except (SessionExpired, SessionInDoubt) as error:
            if isinstance(error, SessionInDoubt) and request.method not in kinds.LISTED_BY:
                self.peer.relist()  # A list is safe to repeat, and renews a session that is gone.
                raise
            self._is_expired |= session_id == self._session_id
        await self._renew_if_expired()
        return await self._post(request)

    async def _renew_if_expired(self) -> None:
        """Only the first caller opens a new session. If it fails or is cancelled, the next does."""
        if not self._is_expired:
            return
        async with self._renewing:
            if self._is_expired:
                try:
                    await self.peer.renew()
                except (Refused, NoReply) as error:
                    reason = f"its session expired, and a new one failed: {error}"
                    self.loop.call_soon(self._give_up, reason)
                    raise NoReply(reason) from None
                self._is_expired = False

    async def _post(self, request: Request) -> None:
        assert isinstance(request.id, int)
        request_id, response = request.id, None
        extra = self._mirrored_headers(request)
        try:
            async with self._request("POST", encode_line(request), extra) as response:
                if response.status >= 300:
                    raise await self._refusal(response, request_id, _opens_session(extra))
                if _opens_session(extra):
                    self._session_id = response.headers.get("Mcp-Session-Id")
                session_id = self._session_id
                stream = await self._read_reply(response, request_id)
            if stream and not self._is_modern:
                await self._resume(request_id, stream, session_id)
            if request_id in self.peer.waiting:
                cut_short = Rejected("it closed the stream before it replied", Code.OUTCOME_UNKNOWN)
                raise cut_short if stream else http_errors.no_reply(response)
        except (NoReply, Refused):
            raise
        except EventTooLarge:
            raise NoReply(TOO_LARGE, Code.LIMIT) from None
        except Exception as error:
            failure = (http_errors.broken if response else http_errors.from_exception)(error)
            if failure.code is Code.SERVER_UNAVAILABLE:  # Nothing listens there.
                self.loop.call_soon(self._give_up, str(failure))
            raise failure from None

    def _mirrored_headers(self, request: Request) -> dict[str, str] | None:
        if self._is_modern:
            assert isinstance(request.params, dict)
            return headers.for_request(request.method, request.params, self._mirrors_of)
        return None if request.method in kinds.USED_BY else {"Mcp-Method": request.method}

    def _mirrors_of(self, tool: str) -> headers.Mirrors:
        return (self.tools[tool].mirrors or {}) if tool in self.tools else {}

    def _has_changed_era(self, error: Exception) -> bool:
        """What answers at a URL can be upgraded or rolled back between two calls."""
        is_unrun = isinstance(error, Rejected) and error.code is Code.SERVER_UNAVAILABLE
        return (self._is_modern and is_unrun) or code_of(error) == eras.UNSUPPORTED_VERSION

    def _give_up(self, reason: str) -> None:
        """Has the next call connect afresh, unless another still hopes for its reply."""
        if not self.peer.waiting.keys() - self._subscriptions:
            self.lose(reason)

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
        self.peer.receive(text.replace(b"\n", b" ") if b"\n" in text else text, request_id)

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
                    if request_id and request_id not in self.peer.waiting and not deadline.when():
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
                    self.peer.relist()
                await self._read_events(response, stream, request_id)
                return 200
        return None

    async def _resume(self, request_id: int, stream: EventStream, session_id: str | None) -> None:
        """Asks for the rest of a reply. That never repeats the request."""
        failures = 0
        while request_id in self.peer.waiting and stream.last_id and failures < _RESUME_FAILURES:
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
                self.peer.relist()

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
