"""Tells an agent what it has asked to hear of: changed lists, updated resources, logs, progress."""

import asyncio
from collections import deque
from collections.abc import Hashable

from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.fronts.front import Front
from roostd.fronts.gateway.conversation import Asked, Conversation, StandIn
from roostd.fronts.gateway.streams import Streams
from roostd.fronts.gateway.subscriptions import Subscriptions
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import Call
from roostd.mcp.kinds import Kind

_FROM_LAST_DAEMON = sentinel("_FROM_LAST_DAEMON")
_MOST_HELD = 256


class News:
    METHODS = (wire.LISTEN, wire.SET_LEVEL, kinds.SUBSCRIBE, kinds.UNSUBSCRIBE)

    def __init__(self, front: Front, conversation: Conversation, stand_in: StandIn) -> None:
        self.log_level: str | None = None
        self._front = front
        self._session = conversation.session
        self._stand_in = stand_in
        self._is_verbatim = self._session.client.only is not None
        self._era: eras.Era | None = None
        # What servers said before the agent had finished its handshake.
        self._held: deque[tuple[str, str, Members]] = deque(maxlen=_MOST_HELD)
        self._resumed: set[Hashable] = set()
        self._subscriptions = Subscriptions(conversation)
        self.streams = Streams(front, conversation, stand_in, self._subscriptions)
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
        if asked.method == wire.SET_LEVEL:
            return self._set_level(asked)
        if asked.method == wire.LISTEN:
            is_resumed = asked.key in self._resumed
            self._resumed.discard(asked.key)
            self.streams.listen(asked, self._announce_all if is_resumed else None)
        else:
            self._stand_in.aim(self._subscriptions.new_call(asked))
        return True

    def pass_on(self, server: str, method: str, params: Members, call: Call | None) -> None:
        if self._era is None:
            self._held.append((server, method, params))
        elif method in kinds.CHANGED_BY:
            if self._is_verbatim:  # Else it is announced once the list has really changed.
                self._announce(kinds.CHANGED_BY[method][0])
                for kind in kinds.CHANGED_BY[method]:  # Or the new list would be news again.
                    self._listed.pop(kind, None)
        elif method == wire.UPDATED:
            self._pass_on_update(server, params)
        elif call and call.method == wire.LISTEN and method != wire.LOG:
            self.streams.pass_on_extension(method, params, call)
        elif method != wire.LOG or self._wants_log(server, params, call):
            if method == wire.LOG and not self._is_verbatim:
                params = {"logger": wire.encode(server)} | params
            is_open = call is not None and self._front.serving.get(call.id) is call
            if is_open or not self._era.is_modern:
                self._front.notify(method, params, call.id if call and is_open else None)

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

    def _wants_log(self, server: str, params: Members, call: Call | None) -> bool:
        is_modern = call.era.is_modern if call else self._era is eras.MODERN
        wanted = call and call.log_level if is_modern else self.log_level
        level = wire.read_text(params.get("level"))
        if wanted not in wire.LOG_LEVELS or level not in wire.LOG_LEVELS:
            return not is_modern
        lease = self._session.leases.get(server)
        is_servers_choice = (
            self._is_verbatim and not is_modern and bool(lease and lease.has_claimed)
        )
        return is_servers_choice or wire.LOG_LEVELS.index(level) >= wire.LOG_LEVELS.index(wanted)

    def _pass_on_update(self, server: str, params: Members) -> None:
        uri = wire.read_text(params.get("uri"))
        shown = self._subscriptions.covering(server, uri)
        rest = eras.without_subscription(params)
        if self._era is eras.LEGACY:
            self._front.notify(wire.UPDATED, rest | {"uri": next(iter(shown.values()), uri)})
        self.streams.pass_on_update(shown, rest)

    def _announce_all(self) -> None:
        self._listed = dict.fromkeys(kinds.KINDS, _FROM_LAST_DAEMON)
        self._schedule()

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
        for uri in self._subscriptions.take_lapsed():
            self._front.tasks.start(self._subscriptions.request(kinds.SUBSCRIBE, uri))

    def _has_changed(self, kind: Kind) -> bool:
        return self._listed[kind] != self._stand_in.offer_of(kind)

    def _announce(self, kind: Kind) -> None:
        for each in kinds.CHANGED_BY[kind.changed]:
            if each in self._listed:
                self.note_listed(each)
        if self._era is eras.LEGACY:
            self._front.notify(kind.changed, {})
        self.streams.announce(kind)
