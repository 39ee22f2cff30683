"""What every front does as the peer of a client, whichever methods it serves."""

from collections import deque
from collections.abc import Hashable
from typing import Protocol

from msgspec import Raw

from roost_protocol.codec import Message, RequestId
from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import Line, Oversized, salvage_id
from roost_protocol.ledger import Ledger
from roostd.daemon import Daemon
from roostd.rpc import refusals
from roostd.rpc.errors import NoReply
from roostd.rpc.peer import Channel, Peer


class ClientChannel(Channel, Protocol):
    pid: int

    def close(self) -> None:
        """Closes once all that was sent is out. The front is then told `disconnected`."""


class Front(Peer):
    channel: ClientChannel

    def __init__(self, daemon: Daemon, channel: ClientChannel) -> None:
        super().__init__(channel)
        self.daemon = daemon
        self.ledger: Ledger | None = None  # Kept for a conversation that outlives the daemon.
        self.has_input_ended = self._awaits_config = False
        self._backlog: deque[tuple[_Place, Hashable, str, Raw]] = deque()

    def dispatch(self, key: Hashable, method: str, params: Raw) -> None:
        """Replies at once, or puts the work that will reply in `serving`. May raise RoostError."""
        raise NotImplementedError

    def end_sessions(self, reason: str) -> None:
        raise NotImplementedError

    def receive_lines(self, lines: list[Line | Oversized]) -> None:
        self.daemon.watcher.check()  # A request made right after a save must see that save.
        super().receive_lines(lines)

    def on_request(self, key: Hashable, method: str, params: Raw, within: int | None) -> None:
        if self.ledger and isinstance(key, RequestId):
            self.ledger.note_request(key, method, params)
        # Requests begin in the order in which they came, so that one may rely on the one before.
        is_held = self._backlog or self.unstarted or self.daemon.watcher.is_settling
        if is_held and method != "request.cancel":
            place = self.serving[key] = _Place()
            self._backlog.append((place, key, method, params))
            self._work_off_backlog()
        else:
            self.serving[key] = _DISPATCHING
            self._dispatch(key, method, params)

    def cancel(self, key: Hashable, error: RoostError | None = None) -> bool:
        if self.ledger and error is None:
            self.ledger.note_end(key)
        return super().cancel(key, error)

    def note_started(self) -> None:
        super().note_started()
        self._work_off_backlog()

    def on_unreadable(self, line: Line | Oversized, error: RoostError, within: int | None) -> None:
        if isinstance(line, Oversized):
            self.refuse_unread(line.id, error)
        else:
            unreadable = f"The request is {error.message}. Send one JSON object a line."
            self.refuse_unread(salvage_id(line), RoostError(error.code, unreadable))

    def on_stray(self, line: Line, message: Message, within: int | None) -> None:
        if not self.settle(message.id, message) and message.result is None and not message.error:
            problem = 'The request has no "method". `rpc.discover` lists the methods.'
            request_id = message.id if isinstance(message.id, RequestId) else None
            self.refuse_unread(request_id, RoostError(Code.INVALID_REQUEST, problem))

    def refuse_unread(self, request_id: RequestId | None, error: RoostError) -> None:
        self.send(refusals.failure(request_id, error))

    def end_of_input(self) -> None:
        self.has_input_ended = True
        for request_id in list(self.waiting):
            self.fail(request_id, NoReply("The client has gone."))
        if not self.serving:
            self.on_idle()

    def on_idle(self) -> None:
        if self.has_input_ended:
            self.channel.close()

    def disconnected(self) -> None:
        self.hang_up(NoReply("The client has gone."))
        self.end_sessions("its client disconnected")

    def say_goodbye(self, reason: str) -> None:
        for key in list(self.serving):
            self.cancel(key, RoostError(Code.DAEMON_UNAVAILABLE, reason))
        self.end_sessions("the daemon stopped")

    def _dispatch(self, key: Hashable, method: str, params: Raw) -> None:
        try:
            self.dispatch(key, method, params)
        except Exception as error:
            self.refuse(key, refusals.for_error(method, error))

    def _work_off_backlog(self) -> None:
        while self._backlog and not self.unstarted and not self._awaits_config:
            if self.daemon.watcher.is_settling:
                self._awaits_config = True
                self.tasks.start(self._await_config())
            else:
                place, key, method, params = self._backlog.popleft()
                if self.serving.get(key) is place:  # Else it was cancelled while it waited.
                    self._dispatch(key, method, params)

    async def _await_config(self) -> None:
        await self.daemon.watcher.settled.wait()
        self._awaits_config = False
        self._work_off_backlog()


class _Place:
    """Stands in `serving` for a request on which no work has begun."""

    def cancel(self) -> None:
        pass


_DISPATCHING = _Place()
