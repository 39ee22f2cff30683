"""Reads what a server sends, and opens its streams again where the handshake era allows that."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping

import aiohttp
from msgspec import Raw

from roost_protocol import limits
from roost_protocol.errors import Code
from roost_protocol.framing import NEWLINE, Line
from roostd.host import memory
from roostd.mcp import wire
from roostd.rpc.errors import NoReply, Rejected
from roostd.rpc.lines import batch_this_turn
from roostd.servers import network
from roostd.servers.channels.base import Reader
from roostd.servers.channels.endpoint import EVENT_STREAM, Endpoint
from roostd.servers.channels.http_errors import broken, is_settled
from roostd.servers.channels.reopening import Reopening
from roostd.servers.channels.sse import EventStream, EventTooLarge, ServerEvent

_READ_BYTES = 64 * 1024
_END_SECONDS = 2  # For a stream to end after its reply.
_FAIR_SECONDS = 0.001
_RESUME_SECONDS = 0.25
_RESUME_FAILURES = 3


def deliver(peer: Reader, text: Line, request_id: int | None) -> None:
    if len(text) > _READ_BYTES:
        memory.tidy_soon()
    if len(peer.waiting) > 1:
        batch_this_turn()
    # Results are passed on as they are spelt, to readers that take one message a line.
    peer.receive(text.replace(b"\n", b" ") if NEWLINE in text else text, request_id)


async def read_events(
    response: aiohttp.ClientResponse, stream: EventStream, on_event: Callable[[ServerEvent], None]
) -> None:
    """Returns when the stream ends or breaks."""
    stream.restart()
    while chunk := await network.read_some(response, _READ_BYTES):
        began = time.perf_counter()
        for event in stream.feed(chunk):
            on_event(event)
        # A read of buffered data gives no one else a turn, so a flood must rest.
        if time.perf_counter() - began > _FAIR_SECONDS:
            await asyncio.sleep(_FAIR_SECONDS)


async def read_reply(
    response: aiohttp.ClientResponse, stream: EventStream, peer: Reader, request_id: int | None
) -> None:
    """Reads on briefly after the reply: only a stream read to its end can be kept alive."""

    def on_event(event: ServerEvent) -> None:
        if event.type == b"message":
            deliver(peer, event.data, request_id)
        elif event.type == b"endpoint" and response.method == "POST":
            raise Rejected(
                "it answers a POST with the opening of an SSE session", Code.OUTCOME_UNKNOWN
            )
        if request_id and request_id not in peer.waiting and not deadline.when():
            deadline.reschedule(asyncio.get_running_loop().time() + _END_SECONDS)

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            await read_events(response, stream, on_event)


async def read_json_reply(
    response: aiohttp.ClientResponse, peer: Reader, request_id: int
) -> NoReply | None:
    """Returns the failure, if the body broke off before it held a whole message."""
    body = bytearray()
    try:
        await network.read_body(response, limits.MESSAGE_BYTES, body)
    except network.BROKEN as error:
        if wire.read(Raw(body), Raw) is None:
            return broken(error)
    if len(body) > limits.MESSAGE_BYTES:
        raise EventTooLarge
    deliver(peer, body, request_id)
    return None


class GetStreams:
    """The GET requests of one session. `headers` name that session."""

    def __init__(self, endpoint: Endpoint, peer: Reader, headers: Mapping[str, str]) -> None:
        self._endpoint = endpoint
        self._peer = peer
        self._headers = headers

    async def resume(self, request_id: int, stream: EventStream) -> None:
        """Asks for the rest of a reply. That never repeats the request."""
        failures = 0
        while request_id in self._peer.waiting and stream.last_id and failures < _RESUME_FAILURES:
            await asyncio.sleep(max(stream.retry_seconds or _RESUME_SECONDS, 0.01))
            last_id = stream.last_id
            status = await self._reopen(stream, request_id)
            if status != 200 and is_settled(status):
                return
            # The call's deadline bounds polling.
            is_fruitful = _is_polled(stream, status) or stream.last_id != last_id
            failures = 0 if is_fruitful else failures + 1

    async def listen(self) -> None:
        """Follows the optional stream on which a server speaks between calls."""
        stream, reopening = EventStream(), Reopening()
        has_worked = False
        with contextlib.suppress(EventTooLarge):
            while True:
                status = await self._reopen(stream, None)
                has_worked |= status == 200
                if status == 200 or not is_settled(status):
                    await reopening.wait(stream.retry_seconds, is_polled=_is_polled(stream, status))
                elif stream.last_id:  # It may only have forgotten that event.
                    stream = EventStream()
                else:
                    break
            if has_worked:  # The session has probably expired, and a list renews it.
                self._peer.relist()

    async def _reopen(self, stream: EventStream, request_id: int | None) -> int | None:
        """Reads the stream of a GET. Returns 200 for a stream, another status, or None."""
        position = {"Last-Event-ID": stream.last_id} if stream.last_id else {}
        try:
            response = await self._endpoint.request("GET", {**self._headers, **position})
        except network.BROKEN:
            return None
        except NoReply as no_credentials:
            return None if no_credentials.passing else 401
        async with response:
            if response.status != 200:
                return response.status
            if response.content_type != EVENT_STREAM:
                return 415
            if not stream.last_id:  # Nothing replays a change from before it opened.
                self._peer.relist()
            await read_reply(response, stream, self._peer, request_id)
            return 200


def _is_polled(stream: EventStream, status: int | None) -> bool:
    """A server that sets `retry` ends its streams on purpose."""
    return status == 200 and stream.retry_seconds is not None
