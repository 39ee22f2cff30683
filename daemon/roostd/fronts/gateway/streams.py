"""A modern agent's open `subscriptions/listen` requests, which carry its notifications."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any

from roost_protocol import limits
from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.fronts.front import Front
from roostd.fronts.gateway.conversation import Asked, Conversation, StandIn
from roostd.fronts.gateway.subscriptions import Subscriptions
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import Call

_URIS = "resourceSubscriptions"
_OWN_FILTERS = {_URIS, *(kind.filter for kind in kinds.KINDS)}
_FOR_EVER = 1e9


class _Stream:
    def __init__(self, key: Hashable, on_cancel: Callable[[], None]) -> None:
        self.key = key
        self.cancel = on_cancel
        self.opening: asyncio.Task[None] | None = None
        self.granted: dict[str, Any] = {}  # Empty until it is acknowledged.
        self.uris: dict[str, None] = {}  # Also those that it is still subscribing to.
        # The server's own stream for an extension's filters, such as `taskIds`.
        self.extension: Call | None = None
        self.extension_granted: asyncio.Future[dict[str, Any]] = asyncio.Future()


class Streams:
    def __init__(
        self, front: Front, conversation: Conversation, stand_in: StandIn, held: Subscriptions
    ) -> None:
        self._front = front
        self._conversation = conversation
        self._stand_in = stand_in
        self._subscriptions = held
        self._open: dict[Hashable, _Stream] = {}
        self._by_extension: dict[Call, _Stream] = {}

    def listen(self, asked: Asked, on_resumed: Callable[[], None] | None) -> None:
        """One that an earlier daemon has acknowledged gets `on_resumed` in place of that."""
        wanted = wire.read(asked.params.get("notifications"), dict)
        if wanted is None:
            raise RoostError(Code.INVALID_PARAMS, "Invalid params: `notifications` is no object.")
        stream = _Stream(asked.key, lambda: self._close(stream))
        self._front.serving[asked.key] = self._open[asked.key] = stream
        stream.opening = self._front.tasks.start(self._grant(stream, asked, wanted, on_resumed))

    def announce(self, kind: kinds.Kind) -> None:
        for stream in self._open.values():
            if kind.filter in stream.granted:
                self._notify(stream, kind.changed, {})

    def pass_on_update(self, spellings: dict[str, str], params: dict[str, Any]) -> None:
        for stream in self._open.values():
            uri = next((spellings[name] for name in spellings if name in stream.uris), None)
            if uri and stream.granted:
                self._notify(stream, wire.UPDATED, params | {"uri": uri})

    def pass_on_extension(self, method: str, params: Members, call: Call) -> None:
        """Takes what came on a server's own stream."""
        if stream := self._by_extension.get(call):
            if method != wire.SUBSCRIBED:
                # After the acknowledgement, which may have come in the same read.
                later = asyncio.get_running_loop().call_soon
                later(self._notify, stream, method, eras.without_subscription(params))
            elif not stream.extension_granted.done():
                granted = wire.read(params.get("notifications"), dict) or {}
                stream.extension_granted.set_result(granted)

    def end(self) -> None:
        streams, self._open = self._open, {}
        for key in streams:
            self._front.cancel(key)

    async def _grant(
        self,
        stream: _Stream,
        asked: Asked,
        wanted: dict[str, Any],
        on_resumed: Callable[[], None] | None,
    ) -> None:
        await self._stand_in.ready()
        uris = wanted.get(_URIS)
        for uri in uris[: limits.SUBSCRIPTIONS] if isinstance(uris, list) else ():
            if isinstance(uri, str):
                stream.uris[uri] = None
                if not await self._subscriptions.request(kinds.SUBSCRIBE, uri):
                    del stream.uris[uri]
        granted = await self._extend(stream, asked, wanted)
        announced = filter(self._stand_in.announces, kinds.KINDS)
        granted |= {kind.filter: True for kind in announced if wanted.get(kind.filter)}
        stream.granted = granted | ({_URIS: list(stream.uris)} if stream.uris else {})
        if on_resumed:
            on_resumed()
        else:
            self._notify(stream, wire.SUBSCRIBED, {"notifications": stream.granted})

    async def _extend(
        self, stream: _Stream, asked: Asked, wanted: dict[str, Any]
    ) -> dict[str, Any]:
        """Under `roost mcp NAME`, filters that Roost does not know are the server's to grant."""
        session = self._conversation.session
        unknown = {name: value for name, value in wanted.items() if name not in _OWN_FILTERS}
        if not unknown or session.era_of(session.client.only or "") is not eras.MODERN:
            return {}

        def note_end(call: Call) -> None:
            del self._by_extension[call]
            if not stream.extension_granted.done():
                stream.extension_granted.set_result({})
            elif self._front.serving.get(stream.key) is stream:  # The agent may listen again.
                self._front.reply(stream.key, asked.era.dress(asked.method, _meta_of(stream, {})))
                self._close(stream)

        params = {"notifications": wire.encode(unknown)}
        own = Asked(None, asked.method, params, asked.meta, asked.era)
        call = stream.extension = self._conversation.new_call(own)
        call.server, call.seconds, call.is_verbatim = session.client.only or "", _FOR_EVER, True
        call.on_end.append(note_end)
        self._by_extension[call] = stream
        self._conversation.forward_own(call)
        return await stream.extension_granted

    def _close(self, stream: _Stream) -> None:
        if stream.opening:
            stream.opening.cancel()
        if stream.extension:
            stream.extension.cancel()
        if self._open.pop(stream.key, None):
            kept = {uri for other in self._open.values() for uri in other.uris}
            for uri in stream.uris.keys() - kept:
                self._front.tasks.start(self._subscriptions.request(kinds.UNSUBSCRIBE, uri))

    def _notify(self, stream: _Stream, method: str, params: dict[str, Any]) -> None:
        if self._open.get(stream.key) is stream:
            self._front.notify(method, params | _meta_of(stream, params), stream.key)


def _meta_of(stream: _Stream, params: dict[str, Any]) -> dict[str, Any]:
    return {"_meta": params.get("_meta", {}) | {eras.SUBSCRIPTION_KEY: stream.key}}
