"""The asyncio client. Requests run concurrently; cancelling one cancels it at the server."""

import asyncio
import contextlib
import itertools
import json
import os
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self, Unpack

import msgspec

from roost.dial import START_SECONDS, dial, no_answer
from roost.exchange import (
    Json,
    check_version,
    connection_lost,
    decode,
    encode,
    is_anonymous_refusal,
    not_connected,
    parse,
    result_of,
    session_params,
    typed,
    typed_event,
)
from roost.redial import ATTACHING, GREETING, Redial, gives_way
from roost_protocol import limits, paths
from roost_protocol.errors import RoostError
from roost_protocol.events import Event
from roost_protocol.methods.daemon import Subscribed
from roost_protocol.methods.resources import PromptList, ResourceList
from roost_protocol.methods.servers import ServerList
from roost_protocol.methods.sessions import SessionStarted
from roost_protocol.methods.tools import ToolList, TurnStarted
from roost_protocol.records import Prompt, Tool
lazy from roost.options import SessionOptions


class AsyncClient:
    """One connection to the daemon. Open it with `async with`, or with `await connect()`.

    `on_event` sees each event's params as they arrive; what it raises goes to the loop's exception
    handler. Without it, the newest events are kept for `events()`.
    """

    info: Json

    def __init__(
        self,
        path: str | None = None,
        *,
        env: Mapping[str, str] = os.environ,
        start: bool = True,
        any_version: bool = False,
        on_event: Callable[[Json], None] | None = None,
    ) -> None:
        self.env = env
        self._path = path or paths.socket_path(env)
        self._start = start
        self._any_version = any_version
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json | None]] = {}
        self._events: deque[Json] = deque(maxlen=limits.REPLAY_EVENTS)
        self._on_event = on_event or self._events.append
        self._stirred = asyncio.Event()
        self._redialling = asyncio.Lock()
        self._writer: asyncio.StreamWriter | None = None
        self._reading: asyncio.Task[None] | None = None

    async def connect(self) -> Self:
        """Connects, or connects again after the daemon has gone. Old sessions do not come back."""
        redial = Redial(GREETING)
        while True:
            await self.close()
            connection = await asyncio.to_thread(dial, self._path, self.env, start=self._start)
            try:
                await self._greet(connection)
                return self
            except RoostError as error:
                await asyncio.sleep(redial.pause_after(error))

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
        while self._events or self._is_open:
            if not self._events:
                self._stirred.clear()
                await self._stirred.wait()
            elif event := typed_event(self._events.popleft()):
                yield event

    async def request(self, method: str, /, **params: Any) -> Json:
        """Any method of docs/protocol.md, with plain JSON values in and out."""
        return parse(await self.request_json(method, **params), _loads)

    async def request_json(self, method: str, /, **params: Any) -> bytes:
        """The result as it was spelt: decoding takes time, and rounds numbers."""
        return await (self._attach if method in ATTACHING else self._request)(method, params)

    def notify(self, method: str, /, **params: Any) -> None:
        """Sends a request that gets no reply, not even an error."""
        if self._writer and not self._writer.is_closing():
            self._writer.write(encode(method, params))

    async def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.transport.abort()
        if self._reading:
            await asyncio.wait([self._reading])

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def _is_open(self) -> bool:
        return self._redialling.locked() or bool(self._reading and not self._reading.done())

    async def _greet(self, connection: socket.socket) -> None:
        # Sent by hand: after a failed write asyncio would not read why a full daemon hung up.
        request_id = next(self._ids)
        with contextlib.suppress(ConnectionError):
            connection.sendall(encode(GREETING, {}, request_id))
        reader, self._writer = await asyncio.open_unix_connection(
            sock=connection, limit=sys.maxsize
        )
        self._reading = asyncio.create_task(self._read(reader, self._writer))
        try:
            async with asyncio.timeout(START_SECONDS):
                self.info = parse(await self._result(GREETING, request_id))
            if not self._any_version:
                check_version(self.info)
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise no_answer() from None
            raise

    async def _attach(self, method: str, params: Json) -> bytes:
        """Opens a session, on the next daemon if this one gives way."""
        redial = Redial(method)
        while True:
            connection = self._reading
            try:
                return await self._request(method, params)
            except RoostError as error:
                async with self._redialling:
                    try:
                        if self._reading is connection:  # Else another task has dialled again.
                            await asyncio.sleep(redial.pause_after(error))
                            await self.connect()
                    finally:
                        self._stirred.set()

    async def _request(self, method: str, params: Json) -> bytes:
        if self._writer is None:
            raise not_connected()
        if self._writer.is_closing():
            raise connection_lost()
        request_id = next(self._ids)
        self._writer.write(encode(method, params, request_id))
        return await self._result(method, request_id)

    async def _result(self, method: str, request_id: int) -> bytes:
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
        if is_anonymous_refusal(response):
            self.notify("request.cancel", id=request_id)
        return result_of(response, method)

    async def _read(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
                while True:
                    message = decode(await reader.readuntil(), _loads)
                    self._route(message)
                    if "error" in message and gives_way(message["error"]):
                        break  # Its goodbye is not for a client that goes on with the next daemon.
        finally:
            writer.transport.abort()
            self._stirred.set()
            self._answer_all(None)

    def _route(self, message: Json) -> None:
        if message.get("method") == "event":
            try:
                self._on_event(message["params"])
            except Exception as error:
                context = {"message": "A Roost client's on_event raised", "exception": error}
                asyncio.get_running_loop().call_exception_handler(context)
            self._stirred.set()
        elif "method" in message:
            return  # The daemon's own requests have ids of their own.
        elif is_anonymous_refusal(message):
            self._answer_all(message)
        elif (reply := self._waiting.get(message.get("id", 0))) and not reply.done():
            reply.set_result(message)

    def _answer_all(self, response: Json | None) -> None:
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(response)


def _loads(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError, RecursionError:
        return json.loads(text)  # It takes more, such as a number beyond a float's range.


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

    async def resources(self, server: str | None = None) -> ResourceList:
        return typed(await self.request("resources.list", server=server), ResourceList)

    async def read(
        self, uri: str, *, server: str | None = None, timeout: float | None = None
    ) -> Json:
        return await self.request("resources.read", uri=uri, server=server, timeout_seconds=timeout)

    async def prompts(self, server: str | None = None) -> list[Prompt]:
        return typed(await self.request("prompts.list", server=server), PromptList).prompts

    async def prompt(
        self, name: str, arguments: Mapping[str, str] | None = None, *, timeout: float | None = None
    ) -> Json:
        given = arguments or {}
        return await self.request(
            "prompts.get", name=name, arguments=given, timeout_seconds=timeout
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

    async def request_json(self, method: str, /, **params: Any) -> bytes:
        return await self.client.request_json(method, session_id=self.id, **params)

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
