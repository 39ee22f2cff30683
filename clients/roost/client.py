"""The blocking client. It imports only the standard library until a typed result is asked for."""

from __future__ import annotations

import contextlib
import io
import json
import os
from collections import deque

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

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Any, Self, Unpack

    from roost.exchange import Json, SessionOptions
    from roost_protocol.events import Event
    from roost_protocol.methods import ServerList, Subscribed
    from roost_protocol.records import Tool


class Client:
    """One connection to the daemon, for one thread and one request at a time.

    `on_event` sees each event's params as they arrive, also during a request. Without it, the
    newest events are kept for `events()`.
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
        self.socket = dial(path or paths.socket_path(env), env, start=start)
        self.reader = io.BufferedReader(io.FileIO(self.socket.fileno(), closefd=False), 64 * 1024)
        self._events: deque[Json] = deque(maxlen=limits.REPLAY_EVENTS)
        self._on_event = on_event or self._events.append
        self._last_id = 0
        self._last_response = b""
        try:
            self.info = self.request("daemon.info")
            if not any_version:
                check_version(self.info)
        except BaseException:
            self.close()
            raise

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
        from roost_protocol.methods import Subscribed

        params = {"session_id": session_id, "types": types, "since": since, "instance": instance}
        return typed(self.request("events.subscribe", **params), Subscribed)

    def events(self) -> Iterator[Event]:
        """Yields events until the daemon closes the connection."""
        while self._events or self.receive() is not None:
            if self._events and (event := typed_event(self._events.popleft())):
                yield event

    def request(self, method: str, /, **params: Any) -> Json:
        """Any method of docs/protocol.md, with plain JSON values in and out."""
        self._last_id += 1
        request_id = self._last_id
        self._send({"id": request_id, "method": method, "params": params})
        try:
            while (message := self.receive()) is not None:
                if "method" not in message and message.get("id") in (request_id, None):
                    return result_of(message)
        except KeyboardInterrupt:
            self.notify("request.cancel", id=request_id)
            raise
        raise connection_lost(method)

    def notify(self, method: str, /, **params: Any) -> None:
        """Sends a request that gets no reply, and so is safe to use inside `on_event`."""
        self._send({"method": method, "params": params})

    def receive(self) -> Json | None:
        """Waits for one message. None once the daemon has closed the connection."""
        try:
            line = self.reader.readline()
        except ConnectionError:
            return None
        if not line.endswith(b"\n"):
            return None
        message: Json = json.loads(line)
        if message.get("method") == "event":
            self._on_event(message["params"])
        else:
            self._last_response = line
        return message

    def last_result_text(self) -> str:
        """The last result as the daemon spelt it: decoding would round its numbers."""
        return self._last_response.partition(b'"result":')[2].rstrip()[:-1].decode()

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, message: Json) -> None:
        text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False)
        with contextlib.suppress(ConnectionError):  # The read that follows reports it.
            self.socket.sendall(f"{text}\n".encode(errors="backslashreplace"))


class Session:
    """One view of the user's servers: a project, an environment, filters and a naming style."""

    def __init__(self, client: Client, started: Json) -> None:
        self.client = client
        self.id: str = started["session_id"]
        self.project: str = started["project"]

    def servers(self) -> ServerList:
        from roost_protocol.methods import ServerList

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

    @contextlib.contextmanager
    def turn(self) -> Iterator[Turn]:
        started = self.request("turn.start")
        try:
            yield Turn(self, started["turn_id"], _tools(started))
        finally:
            self.client.notify("turn.end", session_id=self.id, turn_id=started["turn_id"])

    def request(self, method: str, /, **params: Any) -> Json:
        return self.client.request(method, session_id=self.id, **params)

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
    from roost_protocol.methods import ToolList

    return typed(result, ToolList).tools
