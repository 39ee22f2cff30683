"""The asyncio client. Requests run concurrently; cancelling one cancels it at the server."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

import msgspec

from roost.dial import dial
from roost.exchange import (
    check_version,
    connection_lost,
    result_of,
    session_params,
    typed,
    typed_event,
)
from roost_protocol import limits, paths
from roost_protocol.codec import Notification, Request, encode_line
from roost_protocol.events import Event
from roost_protocol.methods import ServerList, SessionStarted, Subscribed, ToolList, TurnStarted
from roost_protocol.records import Tool

if TYPE_CHECKING:
    from roost.exchange import Json, SessionOptions


class AsyncClient:
    """One connection to the daemon. Open it with `async with`, or with `await connect()`."""

    info: Json

    def __init__(
        self, path: str | None = None, *, env: Mapping[str, str] = os.environ, start: bool = True
    ) -> None:
        self.env = env
        self._path = path or paths.socket_path(env)
        self._start = start
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json | None]] = {}
        self._events: deque[Json] = deque(maxlen=limits.REPLAY_EVENTS)
        self._stirred = asyncio.Event()

    async def connect(self) -> Self:
        connection = await asyncio.to_thread(dial, self._path, self.env, start=self._start)
        reader, self._writer = await asyncio.open_unix_connection(
            sock=connection, limit=sys.maxsize
        )
        self._reading = asyncio.create_task(self._read(reader))
        try:
            self.info = await self.request("daemon.info")
            check_version(self.info)
        except BaseException:
            await self.close()
            raise
        return self

    async def session(self, **options: Unpack[SessionOptions]) -> AsyncSession:
        started = await self.request("session.start", **session_params(options, self.env))
        return AsyncSession(self, typed(started, SessionStarted))

    async def subscribe(
        self,
        *,
        session_id: str | None = None,
        types: list[str] | None = None,
        since: int | None = None,
        instance: str | None = None,
    ) -> Subscribed:
        """Adds other sessions' events to `events()`."""
        params = {"session_id": session_id, "types": types, "since": since, "instance": instance}
        return typed(await self.request("events.subscribe", **params), Subscribed)

    async def events(self) -> AsyncIterator[Event]:
        """Yields events, to one reader, until the connection closes. Only the newest are kept."""
        while self._events or not self._reading.done():
            if not self._events:
                self._stirred.clear()
                await self._stirred.wait()
            elif event := typed_event(self._events.popleft()):
                yield event

    async def request(self, method: str, /, **params: Any) -> Json:
        """Any method of docs/protocol.md, with plain JSON values in and out."""
        if self._reading.done():
            raise connection_lost()
        request_id = next(self._ids)
        self._writer.write(encode_line(Request(request_id, method, params)))
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            response = await reply
        except asyncio.CancelledError:
            self.notify("request.cancel", id=request_id)
            raise
        finally:
            del self._waiting[request_id]
        if response is None:
            raise connection_lost(method)
        return result_of(response)

    def notify(self, method: str, /, **params: Any) -> None:
        """Sends a request that gets no reply."""
        if not self._writer.is_closing():
            self._writer.write(encode_line(Notification(method, params)))

    async def close(self) -> None:
        self._writer.transport.abort()
        await asyncio.wait([self._reading])

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
                while True:
                    self._route(msgspec.json.decode(await reader.readuntil()))
        finally:
            self._writer.close()
            self._stirred.set()
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_result(None)

    def _route(self, message: Json) -> None:
        if message.get("method") == "event":
            self._events.append(message["params"])
            self._stirred.set()
        elif (reply := self._waiting.get(message["id"])) and not reply.done():
            reply.set_result(message)


class AsyncSession:
    """One view of the user's servers: a project, an environment, filters and a naming style."""

    def __init__(self, client: AsyncClient, started: SessionStarted) -> None:
        self.client = client
        self.id = started.session_id
        self.project = started.project
        self.agent = started.agent

    async def servers(self) -> ServerList:
        return typed(await self.request("servers.list"), ServerList)

    async def tools(self, match: str | None = None) -> list[Tool]:
        return typed(await self.request("tools.list", match=match), ToolList).tools

    async def search(self, query: str, limit: int = 10) -> list[Tool]:
        return typed(await self.request("tools.search", query=query, limit=limit), ToolList).tools

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        turn_id: str | None = None,
    ) -> Json:
        """The server's result. A tool's own failure is a result too, with `isError`."""
        return await self.request(
            "tools.call", name=name, arguments=arguments, timeout_seconds=timeout, turn_id=turn_id
        )

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[AsyncTurn]:
        started = typed(await self.request("turn.start"), TurnStarted)
        try:
            yield AsyncTurn(self, started)
        finally:
            self.client.notify("turn.end", session_id=self.id, turn_id=started.turn_id)

    async def request(self, method: str, /, **params: Any) -> Json:
        return await self.client.request(method, session_id=self.id, **params)

    def close(self) -> None:
        self.client.notify("session.end", session_id=self.id)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class AsyncTurn:
    """A frozen list of tools, for the length of one model turn."""

    def __init__(self, session: AsyncSession, started: TurnStarted) -> None:
        self.session = session
        self.id = started.turn_id
        self.tools = started.tools

    async def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, timeout: float | None = None
    ) -> Json:
        return await self.session.call(name, arguments, timeout=timeout, turn_id=self.id)
