"""Tells an agent what it has asked to hear of: changed lists, updated resources, logs, progress."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Hashable
from typing import Any

from roost_protocol import limits
from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.fronts.front import Front
from roostd.fronts.gateway.conversation import Asked, Conversation, StandIn
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import Call
from roostd.mcp.kinds import Kind
from roostd.servers.lease import Lease

_FROM_LAST_DAEMON = object()
_MOST_HELD = 256
_TOO_MANY = RoostError(Code.LIMIT, f"An agent may have {limits.SUBSCRIPTIONS} subscriptions.")


class _Stream:
    """A modern agent's open `subscriptions/listen`."""

    def __init__(self, news: "News", key: Hashable) -> None:
        self.granted: dict[str, Any] = {}
        self.opening: asyncio.Task[None] | None = None
        self._news, self._key = news, key

    @property
    def uris(self) -> list[str]:
        return self.granted.get("resourceSubscriptions", [])  # type: ignore[no-any-return]

    def cancel(self) -> None:
        if self.opening:
            self.opening.cancel()
        self._news.close_stream(self._key)


class News:
    METHODS = (wire.LISTEN, wire.SET_LEVEL, kinds.SUBSCRIBE, kinds.UNSUBSCRIBE)

    def __init__(
        self, front: Front, conversation: Conversation, stand_in: StandIn, *, is_verbatim: bool
    ) -> None:
        self.log_level: str | None = None
        self._front = front
        self._conversation = conversation
        self._session = conversation.session
        self._stand_in = stand_in
        self._is_verbatim = is_verbatim
        self._era: eras.Era | None = None
        # What servers said before the agent had finished its handshake.
        self._held: deque[tuple[str, str, Members]] = deque(maxlen=_MOST_HELD)
        self._streams: dict[Hashable, _Stream] = {}
        self._resumed: set[Hashable] = set()
        # By the agent's URI: the lease that was subscribed through, and the server's own URI.
        self._subscribed: dict[str, tuple[Lease, str]] = {}
        # What each list that the agent has was made from.
        self._listed: dict[Kind, object] = {}
        self._is_scheduled = False
        self._session.on_change = self._schedule

    def open(self, era: eras.Era) -> None:
        self._era = era
        while self._held:
            self.pass_on(*self._held.popleft(), None)
        self._schedule()

    def resume(self, request_id: Hashable) -> None:
        """The agent made that request of an earlier daemon, and has that daemon's lists."""
        self._resumed.add(request_id)
        self._listed = dict.fromkeys(kinds.KINDS, _FROM_LAST_DAEMON)

    def note_listed(self, kind: Kind) -> None:
        self._listed[kind] = self._stand_in.offer_of(kind)

    def serve(self, asked: Asked) -> bool:
        """False for a request that is the server's to answer."""
        if asked.era.is_modern != (asked.method == wire.LISTEN):
            return False
        if asked.method == wire.SET_LEVEL:
            return self._set_level(asked)
        if asked.method == wire.LISTEN:
            wanted = wire.read(asked.params.get("notifications"), dict)
            if wanted is None:
                raise RoostError(
                    Code.INVALID_PARAMS, "Invalid params: `notifications` is no object."
                )
            stream = self._front.serving[asked.key] = _Stream(self, asked.key)
            stream.opening = self._front.tasks.start(self._open_stream(asked, stream, wanted))
        else:
            call = self._conversation.new_call(asked)
            if asked.method == kinds.SUBSCRIBE and len(self._subscribed) >= limits.SUBSCRIPTIONS:
                raise _TOO_MANY
            call.on_end.append(self._note_subscription)
            self._stand_in.aim(call)
        return True

    def pass_on(self, server: str, method: str, params: Members, call: Call | None) -> None:
        if self._era is None:
            self._held.append((server, method, params))
        elif method in kinds.CHANGED_BY:
            if self._is_verbatim:  # Else it is announced once the list has really changed.
                self._announce(kinds.CHANGED_BY[method][0])
        elif method == wire.UPDATED:
            self._pass_on_update(server, params)
        elif method != wire.LOG or self._wants_log(params, call):
            if method == wire.LOG and not self._is_verbatim:
                params = {"logger": wire.encode(server)} | params
            is_open = call is not None and self._front.serving.get(call.id) is call
            if is_open or not self._era.is_modern:
                self._front.notify(method, params, call.id if call and is_open else None)

    def close_stream(self, key: Hashable) -> None:
        if stream := self._streams.pop(key, None):
            kept = {uri for other in self._streams.values() for uri in other.uris}
            for uri in {*stream.uris} - kept:
                self._front.tasks.start(self._request(kinds.UNSUBSCRIBE, uri))

    def end_streams(self) -> None:
        self._streams.clear()
        for key, work in list(self._front.serving.items()):
            if isinstance(work, _Stream):
                self._front.cancel(key)

    def _set_level(self, asked: Asked) -> bool:
        """Agents set it as they start, which is no reason to claim a server."""
        level = wire.read_text(asked.params.get("level"))
        leases = self._session.leases.values()
        logs = (e.introduction and "logging" in e.introduction.capabilities for e in leases)
        if self._is_verbatim and not (level in wire.LOG_LEVELS and all(logs)):
            return False
        if level not in wire.LOG_LEVELS:
            raise RoostError(
                Code.INVALID_PARAMS, f"The level is one of {', '.join(wire.LOG_LEVELS)}."
            )
        self.log_level = level
        for lease in leases:
            if lease.has_claimed and lease.server:
                lease.server.set_log_level(level)
        self._front.reply(asked.key, {})
        return True

    def _wants_log(self, params: Members, call: Call | None) -> bool:
        is_modern = call.era.is_modern if call else self._era is eras.MODERN
        wanted = call and call.log_level if is_modern else self.log_level
        level = wire.read_text(params.get("level"))
        if wanted not in wire.LOG_LEVELS or level not in wire.LOG_LEVELS:
            return not is_modern
        is_servers_choice = self._is_verbatim and not is_modern
        return is_servers_choice or wire.LOG_LEVELS.index(level) >= wire.LOG_LEVELS.index(wanted)

    async def _open_stream(self, asked: Asked, stream: _Stream, wanted: dict[str, Any]) -> None:
        await self._stand_in.ready()
        for kind in filter(self._stand_in.announces, kinds.KINDS):
            if wanted.get(kind.filter):
                stream.granted[kind.filter] = True
        uris = wanted.get("resourceSubscriptions")
        for uri in uris if isinstance(uris, list) else ():
            has_room = len(self._subscribed) < limits.SUBSCRIPTIONS
            if isinstance(uri, str) and has_room and await self._request(kinds.SUBSCRIBE, uri):
                stream.granted.setdefault("resourceSubscriptions", []).append(uri)
        self._streams[asked.key] = stream
        if asked.key in self._resumed:
            self._listed = dict.fromkeys(kinds.KINDS, _FROM_LAST_DAEMON)
            self._schedule()
        else:
            self._notify_stream(asked.key, wire.SUBSCRIBED, {"notifications": stream.granted})
        self._resumed.discard(asked.key)

    async def _request(self, method: str, uri: str) -> bool:
        """Subscribes or unsubscribes in the agent's name. False if that fails."""
        call = self._conversation.new_call(
            Asked(None, method, {"uri": wire.encode(uri)}, {}, eras.LEGACY)
        )
        call.server = self._session.client.only or ""
        call.on_end.append(self._note_subscription)
        with contextlib.suppress(RoostError):
            await self._conversation.result_of(call)
        return call.error is None

    def _note_subscription(self, call: Call) -> None:
        if call.method == kinds.UNSUBSCRIBE:
            self._subscribed.pop(call.name, None)
        elif call.error is None and call.server in self._session.leases:
            self._subscribed[call.name] = (self._session.leases[call.server], call.key)

    def _pass_on_update(self, server: str, params: Members) -> None:
        """The URI may be that of a part of the resource that was subscribed to."""
        uri = wire.read_text(params.get("uri"))
        meta = wire.members(params.pop("_meta", None) if self._era is eras.MODERN else None)
        shown = {
            name: name + uri.removeprefix(own)
            for name, (lease, own) in self._subscribed.items()
            if lease.name == server and uri.startswith(own)
        }
        params = params | {"uri": wire.encode(next(iter(shown.values()), uri))}
        if self._era is eras.LEGACY:
            self._front.notify(wire.UPDATED, eras.without_subscription(params))
        for key, stream in self._streams.items():
            if not shown.keys().isdisjoint(stream.uris):
                self._notify_stream(key, wire.UPDATED, params, meta)

    def _schedule(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._review)

    def _review(self) -> None:
        self._is_scheduled = False
        # An agent that heard of a change would list again, and so start the next daemon.
        if self._era is None or self._session.has_ended or self._front.daemon.stop_requested.done():
            return
        if not any(lease.state == "connecting" for lease in self._session.leases.values()):
            self._listed.setdefault(kinds.TOOLS, self._stand_in.offer_of(kinds.TOOLS))
        for kind, listed in list(self._listed.items()):
            is_moot = listed is _FROM_LAST_DAEMON and not self._session.offer(kind).views
            if (kind == kinds.TOOLS or not is_moot) and self._has_changed(kind):
                self._announce(kind)
        for name, (lease, _) in list(self._subscribed.items()):
            if lease.has_ended:  # An edit has replaced its server.
                del self._subscribed[name]
                self._front.tasks.start(self._request(kinds.SUBSCRIBE, name))

    def _has_changed(self, kind: Kind) -> bool:
        return self._listed[kind] != self._stand_in.offer_of(kind)

    def _announce(self, kind: Kind) -> None:
        for each in kinds.CHANGED_BY[kind.changed]:
            if each in self._listed:
                self.note_listed(each)
        if self._era is eras.LEGACY:
            self._front.notify(kind.changed, {})
        for key, stream in self._streams.items():
            if kind.filter in stream.granted:
                self._notify_stream(key, kind.changed, {})

    def _notify_stream(
        self, key: Hashable, method: str, params: dict[str, Any], meta: Members | None = None
    ) -> None:
        self._front.notify(
            method, params | {"_meta": {**(meta or {}), eras.SUBSCRIPTION_KEY: key}}, key
        )
