"""Keeps a run of a server telling Roost of changes: to its lists, and to subscribed resources."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from roost_protocol.errors import Code, RoostError
from roostd.mcp import kinds, wire
from roostd.mcp.call import Call
from roostd.mcp.kinds import Kind
from roostd.rpc.errors import NoReply, Refused
from roostd.servers.audience import User
from roostd.servers.channels.reopening import Reopening
from roostd.servers.client import McpClient
from roostd.servers.delivery import Delivery
from roostd.servers.relisting import Relister


class Subscriptions:
    """Holds one subscription to a URI for all its subscribers, until the last has left."""

    def __init__(self, client: McpClient, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._tasks = tasks
        self._subscribers = client.audience.subscribers
        # For a modern server: each URI's open `subscriptions/listen`, and whether it was granted.
        self._streams: dict[str, tuple[asyncio.Task[None], asyncio.Future[bool]]] = {}
        client.on_renewed = self.restore

    def restore(self) -> None:
        """Subscribes again for those who had subscribed to an earlier run or HTTP session."""
        for uri in self._subscribers:
            if self._client.era.is_modern:
                self._stream_of(uri)
            else:
                self._tasks.create_task(self._tell(kinds.SUBSCRIBE, uri))

    async def follow_lists(self, relisters: Mapping[Kind, Relister]) -> None:
        """A modern server sends `list_changed` only to those who ask."""
        announced = list(filter(self._client.introduction.announces, relisters))

        def on_granted(granted: dict[str, Any] | None) -> None:
            for kind in announced:
                relisters[kind].is_subscribed = wire.dig(granted, kind.filter) is True
                if granted is not None:  # A change just before it began would go unannounced.
                    self._client.changed[kind].set()

        if announced and self._client.era.is_modern:
            await self._listen({kind.filter: True for kind in announced}, on_granted)

    def subscribe(self, call: Call, user: User) -> None:
        if call.era.is_modern:  # That era has no such method, as the server will say.
            return Delivery(self._client, call).send(call)
        uri = call.key

        def undo_on_failure(call: Call) -> None:
            if call.error:
                self.drop(user, uri, says_so=False)

        if user not in self._subscribers.setdefault(uri, set()):
            self._subscribers[uri].add(user)
            call.on_end.append(undo_on_failure)
        if self._client.era.is_modern:
            return call.after(self._require(uri), lambda call: call.succeed({}))
        return Delivery(self._client, call).send(call)

    def unsubscribe(self, call: Call, user: User) -> None:
        if not call.era.is_modern:
            self.drop(user, call.key, says_so=False)
            if self._client.era.is_modern or call.key in self._subscribers:
                return call.succeed({})
        return Delivery(self._client, call).send(call)

    def drop(self, user: User, uri: str, *, says_so: bool = True) -> None:
        if not self._client.audience.unsubscribe(user, uri):
            return
        if stream := self._streams.pop(uri, None):
            stream[0].cancel()
        elif says_so:
            self._client.tasks.start(self._tell(kinds.UNSUBSCRIBE, uri))

    async def _tell(self, method: str, uri: str) -> None:
        with contextlib.suppress(Refused, NoReply):
            await self._client.query(method, {"uri": uri})

    async def _require(self, uri: str) -> None:
        if not await asyncio.shield(self._stream_of(uri)):
            raise RoostError(Code.METHOD_NOT_FOUND, "The server takes no subscription to that URI.")

    def _stream_of(self, uri: str) -> asyncio.Future[bool]:
        if uri not in self._streams:
            is_granted: asyncio.Future[bool] = asyncio.Future()

            def on_granted(granted: dict[str, Any] | None) -> None:
                if not is_granted.done():
                    is_granted.set_result(bool(wire.dig(granted, "resourceSubscriptions")))

            listening = self._listen({"resourceSubscriptions": [uri]}, on_granted)
            self._streams[uri] = (self._tasks.create_task(listening), is_granted)
        return self._streams[uri][1]

    async def _listen(
        self, wanted: dict[str, Any], on_granted: Callable[[dict[str, Any] | None], None]
    ) -> None:
        """Opens the stream again whenever it ends. `on_granted` gets None at each end."""
        client, reopening = self._client, Reopening()
        while client.channel.is_usable:
            request_id = client.next_id()
            client.on_subscribed[request_id] = on_granted
            try:
                await client.query(wire.LISTEN, {"notifications": wanted}, request_id)
            except Refused:
                return
            except NoReply as error:
                if not error.passing:
                    return
            finally:
                del client.on_subscribed[request_id]
                on_granted(None)
            await reopening.wait()
