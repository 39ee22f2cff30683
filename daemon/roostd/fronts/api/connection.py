"""The socket API's front: one client's requests, sessions and events."""

from collections.abc import Callable, Hashable

from msgspec import Raw

from roost_protocol.events import BaseEvent, Goodbye
from roostd.calls.trace import Listening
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
        self._taps = daemon.taps
        self.callers: dict[str, ApiCaller] = {}  # By session id.
        self._followed: dict[str, set[str]] = {}

    def dispatch(self, key: Hashable, method: str, params: Raw) -> None:
        self._handle(self, key, method, params)

    def on_notification(self, method: str, params: Raw, within: int | None) -> None:
        """It runs like any request, under a key that no reply goes to."""
        if self.admit(key := object(), method, len(params)):
            self.on_request(key, method, params, within)

    def on_idle(self) -> None:
        follows_copy = self._followed.keys() - self.callers
        if not (self.daemon.bus.is_subscribed(self) or self in self._taps.traces or follows_copy):
            super().on_idle()

    def send_event(self, event: BaseEvent, line: bytes) -> None:
        self.channel.send_event(line)

    def tell(self, event: BaseEvent) -> None:
        self.daemon.bus.tell(self, event)

    def trace(self, listening: Listening | None) -> None:
        """Begins, replaces or ends this connection's trace."""
        before = self._taps.traces.pop(self, None)
        if listening:
            self._taps.traces[self] = listening
        if before or listening:
            self._taps.update()

    def follow(self, owner: str, name: str, listening: Listening) -> None:
        """Sends a log until its `owner`, a session's id or a copy's, is unfollowed."""
        self._followed.setdefault(owner, set()).add(name)
        self._taps.logs[self, owner, name] = listening
        self._taps.update()

    def unfollow(self, owner: str) -> None:
        if names := self._followed.pop(owner, None):
            for name in names:
                del self._taps.logs[self, owner, name]
            self._taps.update()

    def end_session(self, session_id: str, reason: str) -> None:
        self.unfollow(session_id)
        if caller := self.callers.pop(session_id, None):
            caller.drop_questions()
            self.daemon.end_session(caller.session, reason)

    def end_sessions(self, reason: str) -> None:
        for session_id in list(self.callers):
            self.end_session(session_id, reason)

    def disconnected(self) -> None:
        self.daemon.bus.unsubscribe(self)
        self.trace(None)
        for owner in list(self._followed):
            self.unfollow(owner)
        super().disconnected()

    def say_goodbye(self, reason: str) -> None:
        super().say_goodbye(reason)
        self.tell(Goodbye(reason))
        self.channel.close()
