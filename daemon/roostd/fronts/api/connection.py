"""The socket API's front: one client's requests, sessions and events."""

from collections.abc import Callable, Hashable

from msgspec import Raw

from roost_protocol.events import BaseEvent, Goodbye
from roostd.daemon import Daemon
from roostd.fronts.api.caller import ApiCaller
from roostd.fronts.channel import SocketChannel
from roostd.fronts.front import Front

Dispatch = Callable[["Connection", Hashable, str, Raw], None]


class Connection(Front):
    channel: SocketChannel

    def __init__(self, daemon: Daemon, channel: SocketChannel, dispatch: Dispatch) -> None:
        super().__init__(daemon, channel)
        self._handle = dispatch
        self.callers: dict[str, ApiCaller] = {}  # By session id.

    def dispatch(self, key: Hashable, method: str, params: Raw) -> None:
        self._handle(self, key, method, params)

    def on_notification(self, method: str, params: Raw, within: int | None) -> None:
        """It runs like any request, under a key that no reply goes to."""
        if self.admit(key := object(), method, len(params)):
            self.on_request(key, method, params, within)

    def on_idle(self) -> None:
        if not self.daemon.bus.is_subscribed(self):
            super().on_idle()

    def send_event(self, event: BaseEvent, line: bytes) -> None:
        self.channel.send_event(line)

    def end_session(self, session_id: str, reason: str) -> None:
        if caller := self.callers.pop(session_id, None):
            caller.drop_questions()
            self.daemon.end_session(caller.session, reason)

    def end_sessions(self, reason: str) -> None:
        for session_id in list(self.callers):
            self.end_session(session_id, reason)

    def disconnected(self) -> None:
        self.daemon.bus.unsubscribe(self)
        super().disconnected()

    def say_goodbye(self, reason: str) -> None:
        super().say_goodbye(reason)
        self.daemon.bus.tell(self, Goodbye(reason))
        self.channel.close()
