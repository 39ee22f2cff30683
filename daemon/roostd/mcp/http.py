"""Streamable HTTP, in both eras. Importing this module imports aiohttp."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Mapping
from typing import Any

import aiohttp
from multidict import CIMultiDict

from roost_protocol import limits
from roost_protocol.codec import Notification, encode_line
from roost_protocol.errors import Code
from roost_protocol.framing import Line
from roostd.config.entries import SSE_REMEDY
from roostd.config.launch import Launch
from roostd.mcp import http_errors, network, wire
from roostd.mcp.sse import EventStream, EventTooLarge
from roostd.mcp.transport import TOO_LARGE, Refused, Rejected, Transport, TransportError
from roostd.servers.output import Output

_EVENT_STREAM = "text/event-stream"
_BROKEN = (aiohttp.ClientError, OSError)
_ERROR_BODY_BYTES = 16 * 1024
_COURTESY_SECONDS = 2  # For exchanges whose outcome no caller waits for.
_MOST_COURTESIES = 256
_RESUME_SECONDS = 0.25
_RESUME_FAILURES = 3
_LISTEN_SECONDS = (1, 300)


class HttpTransport(Transport):
    is_http = True

    def __init__(self, launch: Launch, output: Output) -> None:
        super().__init__(launch, output)
        self._http: aiohttp.ClientSession | None = None
        self._session_id: str | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._exchanges: dict[int, asyncio.Task[None]] = {}
        self._listening: asyncio.Task[None] | None = None

    async def open(self) -> None:
        self._http = await network.open_client(self.launch)

    async def close(self) -> None:
        self.lose("it was stopped")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._http:
            if self._session_id:
                await self._courtesy("DELETE")
            await self._http.close()

    def send(
        self, line: bytes, request_id: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        if request_id is not None:
            self._exchanges[request_id] = self._run(self._exchange(request_id, line, headers))
        elif len(self._tasks) - len(self._exchanges) < _MOST_COURTESIES:
            self._run(self._courtesy("POST", line))

    async def announce_initialized(self) -> None:
        # Awaited, since another connection could overtake it with the first request.
        await self._courtesy("POST", encode_line(Notification("notifications/initialized", {})))
        if self._listening:
            self._listening.cancel()
        self._listening = self._run(self._listen())

    def cancel(self, request_id: int) -> None:
        if exchange := self._exchanges.pop(request_id, None):
            exchange.cancel()  # In the stateless era, closing the stream is the signal.
        if self.version in wire.LEGACY_VERSIONS:
            super().cancel(request_id)

    def _run(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _request(
        self, method: str, body: bytes | None = None, extra: Mapping[str, str] | None = None
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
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
            method, self.launch.url, data=body, headers=headers, allow_redirects=False
        )

    async def _courtesy(self, method: str, body: bytes | None = None) -> None:
        with contextlib.suppress(*_BROKEN):
            async with asyncio.timeout(_COURTESY_SECONDS), self._request(method, body) as response:
                await response.content.read(_ERROR_BODY_BYTES)

    async def _exchange(
        self, request_id: int, line: bytes, extra: Mapping[str, str] | None
    ) -> None:
        """Ends only when the request has its reply or its failure."""
        try:
            await self._post(request_id, line, extra)
        except (TransportError, Refused) as error:
            self.fail(request_id, error)
        except EventTooLarge:
            self.fail(request_id, TransportError(TOO_LARGE, Code.LIMIT))
        except Exception as error:
            failure = http_errors.from_exception(error)
            self.fail(request_id, failure)
            # Nothing listens there. Unless other calls still hope for a reply, say so.
            if failure.code is Code.SERVER_UNAVAILABLE and len(self._exchanges) == 1:
                self.lose(str(failure))
        finally:
            self._exchanges.pop(request_id, None)

    async def _post(self, request_id: int, line: bytes, extra: Mapping[str, str] | None) -> None:
        had_session = self._session_id is not None and not _opens_session(extra)
        stream = None
        async with self._request("POST", line, extra) as response:
            if response.status >= 300:
                body = await _read_at_most(response, _ERROR_BODY_BYTES)
                error = http_errors.from_status(
                    response, bytes(body), self.launch, had_session=had_session
                )
                if isinstance(error, Rejected) and _opens_session(extra):
                    await self._refuse_deprecated_transport()
                raise error
            if _opens_session(extra):
                self._session_id = response.headers.get("Mcp-Session-Id")
            if response.content_type == _EVENT_STREAM:
                stream = EventStream()
                await self._read_events(response, stream, request_id)
            elif response.content_type.endswith("json") and response.status == 200:
                body = await _read_at_most(response, limits.MESSAGE_BYTES)
                if len(body) > limits.MESSAGE_BYTES:
                    raise EventTooLarge
                self._receive_text(body, request_id)
        if not self.is_waiting(request_id):
            return
        if stream and self.version not in wire.MODERN_VERSIONS:
            await self._resume(request_id, stream)
        if stream:
            raise TransportError("it closed the stream before it replied", Code.OUTCOME_UNKNOWN)
        raise Rejected(
            f'HTTP {response.status} with no MCP reply ({response.content_type}). Check the "url"',
            Code.OUTCOME_UNKNOWN,
        )

    def _receive_text(self, text: Line, request_id: int | None = None) -> None:
        self.receive(text.replace(b"\n", b" ") if b"\n" in text else text, request_id)

    async def _read_events(
        self, response: aiohttp.ClientResponse, stream: EventStream, request_id: int | None
    ) -> None:
        """Reads on briefly after the reply: only a stream read to its end can be kept alive."""
        stream.restart()
        with contextlib.suppress(*_BROKEN):
            async with asyncio.timeout(None) as deadline:
                while chunk := await response.content.readany():
                    for event in stream.feed(chunk):
                        if event.type == b"message":
                            self._receive_text(event.data)
                    if request_id and not self.is_waiting(request_id) and not deadline.when():
                        deadline.reschedule(self.loop.time() + _COURTESY_SECONDS)

    async def _reopen(self, stream: EventStream, request_id: int | None) -> int | None:
        """Reads the stream of a GET. Returns 200 for a stream, another status, or None."""
        extra = {"Last-Event-ID": stream.last_id} if stream.last_id else None
        with contextlib.suppress(*_BROKEN, ValueError):
            async with self._request("GET", None, extra) as response:
                if response.status != 200:
                    return response.status
                if response.content_type != _EVENT_STREAM:
                    return 415
                await self._read_events(response, stream, request_id)
                return 200
        return None

    async def _resume(self, request_id: int, stream: EventStream) -> None:
        """Asks for the rest of a reply. That never repeats the request."""
        failures = 0
        while self.is_waiting(request_id) and stream.last_id and failures < _RESUME_FAILURES:
            await asyncio.sleep(max(stream.retry_seconds or _RESUME_SECONDS, 0.01))
            last_id = stream.last_id
            status = await self._reopen(stream, request_id)
            if status not in (200, None):
                return
            # A server that sets `retry` means to be polled; the call's deadline bounds that.
            is_polled = status == 200 and stream.retry_seconds is not None
            failures = 0 if is_polled or stream.last_id != last_id else failures + 1

    async def _listen(self) -> None:
        """The handshake era's optional stream, for `list_changed` between calls."""
        stream = EventStream()
        shortest, longest = _LISTEN_SECONDS
        pause = float(shortest)
        with contextlib.suppress(EventTooLarge):
            while True:
                opened = time.monotonic()
                status = await self._reopen(stream, None)
                if status is not None and status != 200 and status < 500:
                    return
                was_steady = status == 200 and time.monotonic() - opened > 10
                pause = shortest if was_steady else min(2 * pause, longest)
                await asyncio.sleep(max(pause, stream.retry_seconds or 0))

    async def _refuse_deprecated_transport(self) -> None:
        """A server of the 2024 transport answers a GET with an `endpoint` event."""
        with contextlib.suppress(*_BROKEN, EventTooLarge):
            async with asyncio.timeout(_COURTESY_SECONDS), self._request("GET") as response:
                stream = EventStream(_ERROR_BODY_BYTES)
                while chunk := await response.content.readany():
                    if any(event.type == b"endpoint" for event in stream.feed(chunk)):
                        raise TransportError(
                            f"it speaks only the deprecated HTTP+SSE transport. {SSE_REMEDY}",
                            passing=False,
                        )


def _opens_session(headers: Mapping[str, str] | None) -> bool:
    return headers is not None and headers.get("Mcp-Method") == "initialize"


async def _read_at_most(response: aiohttp.ClientResponse, limit: int) -> bytearray:
    """Stops once it has more than `limit` bytes."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return body
