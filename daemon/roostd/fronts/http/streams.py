"""The messages on their way to one HTTP response, and the writing of that response."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Mapping

from aiohttp import web

from roost_protocol import limits

_KEEP_ALIVE_SECONDS = 15
_EVENT_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}


class Stream:
    """Holds lines of JSON until they are written. A reader that lags loses the oldest."""

    def __init__(self) -> None:
        self.has_ended = False
        self._status = 200
        self._reply: bytes | None = None
        self._lines: deque[bytes] = deque()
        self._size = 0
        self._changed = asyncio.Event()

    def put(self, line: bytes) -> None:
        while self._size > limits.BACKLOG_EVENT_BYTES:
            self._take()
        self._lines.append(line)
        self._size += len(line)
        self._changed.set()

    def end(self, reply: bytes | None = None, status: int = 200) -> None:
        self.has_ended, self._reply, self._status = True, reply, status
        self._changed.set()

    async def respond(
        self, request: web.BaseRequest, headers: Mapping[str, str]
    ) -> web.StreamResponse:
        """A reply that comes soon and alone is plain JSON. Anything else takes events."""
        await self._wait()
        if self._reply is None or self._lines:
            return await self.respond_with_events(request, headers)
        return web.Response(
            body=self._reply, status=self._status, headers=headers, content_type="application/json"
        )

    async def respond_with_events(
        self, request: web.BaseRequest, headers: Mapping[str, str]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={**_EVENT_HEADERS, **headers})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while self._lines or not self.has_ended:
                if self._lines:
                    await response.write(_event(self._take()))
                elif not await self._wait():
                    await response.write(b":\n\n")
            await response.write_eof(_event(self._reply) if self._reply else b"")
        return response

    async def _wait(self) -> bool:
        """False if nothing happened for a while."""
        if not (self._lines or self.has_ended):
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _KEEP_ALIVE_SECONDS)
        return bool(self._lines or self.has_ended)

    def _take(self) -> bytes:
        self._size -= len(self._lines[0])
        return self._lines.popleft()


def _event(line: bytes) -> bytes:
    return b"event: message\ndata: %b\n" % line
