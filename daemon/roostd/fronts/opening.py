"""Chooses the front that serves a new connection, by the first thing that its client asks for."""

import itertools
from collections.abc import Hashable

from msgspec import Raw

from roost_protocol.codec import Message, decode_message
from roost_protocol.errors import RoostError
from roost_protocol.framing import Line, Oversized
from roost_protocol.methods.daemon import DaemonInfo
from roost_protocol.methods.sessions import AttachGateway
from roostd.daemon import Daemon
from roostd.events import event_line
from roostd.fronts.api.connection import Connection
from roostd.fronts.api.dispatch import decode_params
from roostd.fronts.api.handlers import dispatch
from roostd.fronts.channel import SocketChannel
from roostd.fronts.front import Front
lazy from roostd.fronts.gateway.gateway import Gateway
lazy from roostd.fronts.handover import HandedChannel


class Opening(Front):
    """Answers `daemon.info`. `gateway.attach` gets a gateway, and all else the socket API."""

    channel: SocketChannel

    def __init__(self, daemon: Daemon, channel: SocketChannel) -> None:
        super().__init__(daemon, channel)
        self._unread: list[Line | Oversized] = []

    def receive_lines(self, lines: list[Line | Oversized]) -> None:
        self._unread += lines
        while self._unread and not self.serving:
            if _peek(self._unread[0]).method not in (DaemonInfo.method, AttachGateway.method):
                return self._hand_to(Connection(self.daemon, self.channel, dispatch))
            super().receive_lines([self._unread.pop(0)])
        return None

    def dispatch(self, key: Hashable, method: str, params: Raw) -> None:
        if method == DaemonInfo.method:
            decode_params(DaemonInfo, params)
            return self.reply(key, self.daemon.status())
        request = decode_params(AttachGateway, params)
        handed = HandedChannel(self.channel) if request.spool else None
        gateway = Gateway(self.daemon, handed or self.channel, request)
        # So that a late answer to an earlier daemon's request matches none of this one's.
        gateway.next_id = itertools.count(request.last_request_id + 1).__next__
        if handed:
            handed.front = gateway
            past = request.replay, request.last_request_id
            handed.await_stdio(*past, lambda: gateway.begin(handed.pass_note))
            return self.reply(key, {})
        self.channel.peer = gateway
        self.reply(key, {})
        gateway.begin(lambda note: self.channel.send_event(event_line(note)))
        return self._hand_to(gateway)

    def on_notification(self, method: str, params: Raw, within: int | None) -> None:
        pass

    def on_idle(self) -> None:
        if self.channel.peer is self:
            self.receive_lines([])
        if self.channel.peer is self and not self.serving:
            super().on_idle()

    def end_sessions(self, reason: str) -> None:
        pass

    def say_goodbye(self, reason: str) -> None:
        super().say_goodbye(reason)
        Connection(self.daemon, self.channel, dispatch).say_goodbye(reason)

    def _hand_to(self, front: Front) -> None:
        self.channel.peer = front
        lines, self._unread = self._unread, []
        front.receive_lines(lines)
        if self.has_input_ended:
            front.end_of_input()


def _peek(line: Line | Oversized) -> Message:
    try:
        return Message() if isinstance(line, Oversized) else decode_message(line)
    except RoostError:
        return Message()
