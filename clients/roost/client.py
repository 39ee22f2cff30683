"""The blocking client. It imports only the standard library until a typed result is asked for."""

import contextlib
import io
import os
import select
import socket
import time
from collections import deque
lazy from collections.abc import Callable, Iterator, Mapping
lazy from typing import Any, Self, Unpack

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
from roost.redial import ATTACHING, GREETING, Redial
from roost_protocol import limits, paths
from roost_protocol.errors import RoostError
lazy from roost.options import SessionOptions
lazy from roost_protocol.events import Event
lazy from roost_protocol.methods.daemon import Subscribed
lazy from roost_protocol.methods.resources import PromptList, ResourceList
lazy from roost_protocol.methods.servers import ServerList
lazy from roost_protocol.methods.tools import ToolList
lazy from roost_protocol.records import AgentSettings, Prompt, Tool


class Client:
    """One connection to the daemon, for one thread and one request at a time.

    `on_event` sees each event's params as they arrive, also during a request, which is cancelled
    if it raises. Without it, the newest events are kept for `events()`.
    """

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
        self._events: deque[Json] = deque(maxlen=limits.REPLAY_EVENTS)
        self._on_event = on_event or self._events.append
        self._last_id = 0
        # More than one only while `on_event` makes a request of its own.
        self._waiting: dict[int, Json | None] = {}
        self._read_ahead: deque[bytes] = deque()
        self._path = path or paths.socket_path(env)
        self._start = start
        self._any_version = any_version
        self._connect()

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        return Session(self, self.request("session.start", **session_params(options, self.env)))

    def subscribe(
        self,
        *,
        session_id: str | None = None,
        types: list[str] | None = None,
        since: int | None = None,
        instance: str | None = None,
    ) -> Subscribed:
        """Adds other sessions' events to `events()`."""
        params = {"session_id": session_id, "types": types, "since": since, "instance": instance}
        return typed(self.request("events.subscribe", **params), Subscribed)

    def events(self) -> Iterator[Event]:
        """Yields events until the daemon closes the connection."""
        while self._events or self.receive() is not None:
            if self._events and (event := typed_event(self._events.popleft())):
                yield event

    def request(self, method: str, /, **params: Any) -> Json:
        """Any method of docs/protocol.md, with plain JSON values in and out."""
        return parse(self.request_json(method, **params))

    def request_json(self, method: str, /, **params: Any) -> bytes:
        """The result as it was spelt: decoding takes time, and rounds numbers."""
        return (self._attach if method in ATTACHING else self._result)(method, params)

    def notify(self, method: str, /, **params: Any) -> None:
        """Sends a request that gets no reply, not even an error."""
        self._send(encode(method, params))

    def receive(self) -> Json | None:
        """Waits for one message. None once the connection has closed."""
        line = self._read_ahead.popleft() if self._read_ahead else self._read_line()
        if not line.endswith(b"\n"):
            return None
        message = decode(line)
        if "method" not in message:
            for request_id, reply in self._waiting.items():
                if not reply and (message.get("id") == request_id or is_anonymous_refusal(message)):
                    self._waiting[request_id] = message
        elif message["method"] == "event":
            self._on_event(message["params"])
        return message

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> None:
        redial = Redial(GREETING)
        while True:
            self.socket = dial(self._path, self.env, start=self._start)
            self.reader = io.BufferedReader(io.FileIO(self.socket.fileno(), closefd=False), 65536)
            self._read_ahead.clear()
            try:
                return self._greet()
            except RoostError as error:
                time.sleep(redial.pause_after(error))

    def _greet(self) -> None:
        try:
            self.info = parse(self._result(GREETING, {}, START_SECONDS))
            if not self._any_version:
                check_version(self.info)
        except BaseException:
            self.close()
            raise

    def _attach(self, method: str, params: Json) -> bytes:
        """Opens a session, on the next daemon if this one gives way."""
        redial = Redial(method)
        while True:
            try:
                return self._result(method, params)
            except RoostError as error:
                time.sleep(redial.pause_after(error))
            self.close()
            self._connect()

    def _result(self, method: str, params: Json, seconds: float | None = None) -> bytes:
        """Sends a request and waits for its result. `seconds` bounds the wait for a first byte."""
        if self.reader.closed:
            raise not_connected()
        request_id = self._last_id = self._last_id + 1
        line = encode(method, params, request_id)
        self._waiting[request_id] = None
        try:
            was_sent = self._send(line)
            if seconds and not self._poll(select.POLLIN, seconds * 1000):
                raise no_answer()
            while not (reply := self._waiting[request_id]) and self.receive() is not None:
                pass
        except BaseException:
            self._cancel(request_id)
            raise
        finally:
            del self._waiting[request_id]
        if reply is None:
            raise connection_lost(method if was_sent else None)
        if is_anonymous_refusal(reply):
            self._cancel(request_id)
        return result_of(reply, method)

    def _cancel(self, request_id: int) -> None:
        # The newline ends a request that was interrupted halfway out.
        self._send(b"\n" + encode("request.cancel", {"id": request_id}))

    def _send(self, line: bytes) -> bool:
        """Writes a line. False if the connection closed before all of it was out."""
        rest = memoryview(line)
        while rest:
            try:
                rest = rest[self.socket.send(rest, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                self._wait_for_room()
            except OSError as error:
                if isinstance(error, ConnectionError) or self.reader.closed:
                    return False
                raise
        return True

    def _wait_for_room(self) -> None:
        """Waits to write, and reads meanwhile: the daemon ignores a client that is far behind."""
        if self._poll(select.POLLIN | select.POLLOUT)[0][1] == select.POLLIN:
            self._read_ahead.append(self._read_line())

    def _poll(self, events: int, milliseconds: float | None = None) -> list[tuple[int, int]]:
        poll = select.poll()
        poll.register(self.socket, events)
        return poll.poll(milliseconds)

    def _read_line(self) -> bytes:
        try:
            return b"" if self.reader.closed else self.reader.readline()
        except ConnectionError:
            return b""


class Session:
    """One view of the user's servers: a project, an environment, filters and a naming style."""

    def __init__(self, client: Client, started: Json) -> None:
        self.client = client
        self.id: str = started["session_id"]
        self.project: str = started["project"]
        self._started = started

    @property
    def agent(self) -> AgentSettings:
        return typed(self._started["agent"], AgentSettings)

    def servers(self) -> ServerList:
        return typed(self.request("servers.list"), ServerList)

    def tools(self, match: str | None = None) -> list[Tool]:
        return _tools(self.request("tools.list", match=match))

    def search(self, query: str, limit: int = 10) -> list[Tool]:
        return _tools(self.request("tools.search", query=query, limit=limit))

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        turn_id: str | None = None,
    ) -> Json:
        """The server's result. A tool's own failure is a result too, with `isError`."""
        return self.request(
            "tools.call", name=name, arguments=arguments, timeout_seconds=timeout, turn_id=turn_id
        )

    def resources(self, server: str | None = None) -> ResourceList:
        return typed(self.request("resources.list", server=server), ResourceList)

    def read(self, uri: str, *, server: str | None = None, timeout: float | None = None) -> Json:
        return self.request("resources.read", uri=uri, server=server, timeout_seconds=timeout)

    def prompts(self, server: str | None = None) -> list[Prompt]:
        return typed(self.request("prompts.list", server=server), PromptList).prompts

    def prompt(
        self, name: str, arguments: Mapping[str, str] | None = None, *, timeout: float | None = None
    ) -> Json:
        given = arguments or {}
        return self.request("prompts.get", name=name, arguments=given, timeout_seconds=timeout)

    @contextlib.contextmanager
    def turn(self) -> Iterator[Turn]:
        started = self.request("turn.start")
        try:
            yield Turn(self, started["turn_id"], _tools(started))
        finally:
            self.client.notify("turn.end", session_id=self.id, turn_id=started["turn_id"])

    def request(self, method: str, /, **params: Any) -> Json:
        return self.client.request(method, session_id=self.id, **params)

    def request_json(self, method: str, /, **params: Any) -> bytes:
        return self.client.request_json(method, session_id=self.id, **params)

    def close(self) -> None:
        self.client.notify("session.end", session_id=self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Turn:
    """A frozen list of tools, for the length of one model turn."""

    def __init__(self, session: Session, turn_id: str, tools: list[Tool]) -> None:
        self.session = session
        self.id = turn_id
        self.tools = tools

    def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, timeout: float | None = None
    ) -> Json:
        return self.session.call(name, arguments, timeout=timeout, turn_id=self.id)


def _tools(result: Json) -> list[Tool]:
    return typed(result, ToolList).tools
