"""The HTTP+SSE transport of 2024: one GET carries all that the server says.

Its first event names the address to which the client posts its own messages.
"""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp

from roostd.rpc.errors import NoReply
from roostd.servers import network
from roostd.servers.channels import http_errors, streams
from roostd.servers.channels.base import TOO_LARGE, Reader
from roostd.servers.channels.endpoint import EVENT_STREAM, Endpoint
from roostd.servers.channels.sse import EventStream, EventTooLarge, ServerEvent
from roostd.tasks import Tasks

# A server of the newer transport may answer the GET with a stream that stays silent.
_GREETING_SECONDS = 5
_ENDED = "its event stream ended"


async def connect(
    endpoint: Endpoint, peer: Reader, tasks: Tasks, on_end: Callable[[str], None]
) -> str | None:
    """Opens the stream, and returns the address for messages. None if it is no such server."""
    try:
        response = await endpoint.request("GET", {})
    except network.BROKEN as error:
        raise network.why_unreachable(error) or NoReply(str(http_errors.broken(error))) from None
    if response.status != 200 or response.content_type != EVENT_STREAM:
        async with response:
            if response.status == 401 or not http_errors.is_settled(response.status):
                refusal = await http_errors.read_refusal(response, None)
                raise http_errors.from_refusal(refusal, "GET", endpoint.credentials)
            return None

    greeting: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    reading = tasks.start(_read(response, greeting, peer))
    reading.add_done_callback(lambda _: response.close())
    address = None
    try:
        signs: list[asyncio.Future[Any]] = [greeting, reading]
        await asyncio.wait(signs, timeout=_GREETING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if greeting.done():
            address = _message_address(endpoint.url, greeting.result().decode(errors="replace"))
            reading.add_done_callback(
                lambda _: on_end(_ENDED if reading.cancelled() else reading.result())
            )
    finally:
        if address is None:
            reading.cancel()
    return address


async def _read(
    response: aiohttp.ClientResponse, greeting: asyncio.Future[bytes], peer: Reader
) -> str:
    """Returns why the stream is over. Its session ends with it, so it cannot be resumed."""

    def on_event(event: ServerEvent) -> None:
        if greeting.done() and event.type == b"message":
            streams.deliver(peer, event.data, None)
        elif not greeting.done() and event.type == b"endpoint":
            greeting.set_result(bytes(event.data))

    try:
        await streams.read_events(response, EventStream(), on_event)
    except EventTooLarge:
        return TOO_LARGE
    return _ENDED


def _message_address(url: str, named: str) -> str:
    """The entry's credentials go there, so it must be on the entry's own origin."""
    try:
        address = urljoin(url, named.strip())
        if network.origin_of(address) == network.origin_of(url):
            return urlsplit(address)._replace(netloc=urlsplit(url).netloc).geturl()
    except ValueError:
        pass
    raise NoReply(
        'it asks for messages at another host than that of its "url", and Roost sends none there',
        passing=False,
    )
