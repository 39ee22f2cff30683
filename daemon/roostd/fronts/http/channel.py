"""One agent's conversation over HTTP: a gateway, and the streams that carry its messages."""

import contextlib
import itertools
import time
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from roost_protocol.codec import (
    Failure,
    Message,
    Notification,
    Outgoing,
    RequestId,
    Response,
    encode_line,
)
from roost_protocol.errors import Code
from roost_protocol.methods.sessions import AttachGateway
from roostd.daemon import Daemon
from roostd.fronts.gateway.gateway import Gateway
from roostd.fronts.http.streams import Stream
from roostd.mcp import eras, wire
from roostd.rpc.peer import CANCELLED

_MODERN_STATUSES = {Code.METHOD_NOT_FOUND: 404, **dict.fromkeys(eras.MODERN_ERRORS, 400)}


class HttpChannel:
    """Chooses each message's stream. It numbers requests anew, as modern clients share one."""

    def __init__(self, daemon: Daemon, pid: int, request: AttachGateway, era: eras.Era) -> None:
        self.pid = pid
        self.era = era
        self.used_at = time.monotonic()
        self.has_answered = False  # With a result: else the agent has no session to keep.
        # For what belongs to no request. It waits here while the agent has no GET open.
        self._news = Stream()
        self._is_heard = False
        self._discovery = 0
        self._keys = itertools.count(1)
        self._open: dict[Hashable, tuple[RequestId, Stream]] = {}
        self.gateway = Gateway(daemon, self, request)

    @property
    def is_busy(self) -> bool:
        return self._is_heard or bool(self.gateway.serving or self.gateway.calls)

    @contextlib.contextmanager
    def serving(self, request_id: RequestId, message: Message, size: int) -> Iterator[Stream]:
        """Yields the stream for a request. To leave it early cancels only in the modern era."""
        key, stream, method = next(self._keys), Stream(), message.method or ""
        self._open[key] = (request_id, stream)
        if method == wire.DISCOVER:
            self._discovery = key
        if self.gateway.admit(key, method, size):
            self.gateway.on_request(key, method, message.params, None)
        try:
            yield stream
        finally:
            self.used_at = time.monotonic()
            if self.era.is_modern:
                self._cancel(key)
            stream.end()

    def take(self, message: Message) -> None:
        """Takes a notification, or the reply to a request of the server's."""
        if message.method is None:
            self.gateway.settle(message.id, message)
        elif message.method != CANCELLED:
            self.gateway.on_notification(message.method, message.params, None)
        else:
            wanted = wire.read_id(wire.members(message.params), "requestId")
            for key in [key for key, (theirs, _) in self._open.items() if theirs == wanted]:
                self._cancel(key)

    @contextlib.contextmanager
    def hearing(self) -> Iterator[Stream]:
        """Yields the stream for a GET. A second one takes over from the first."""
        if self._is_heard:
            self._news.end()
            self._news = Stream()
        stream, self._is_heard = self._news, True
        try:
            yield stream
        finally:
            self.used_at = time.monotonic()
            self._is_heard = stream is not self._news

    def send(self, message: Outgoing, within: Hashable = None) -> None:
        if isinstance(message, Response | Failure):
            self.has_answered |= isinstance(message, Response)
            if found := self._open.pop(message.id, None):
                line = encode_line(replace(message, id=found[0]))
                found[1].end(line, self._status_of(message))
        elif (found := self._open.get(within)) and not found[1].has_ended:
            found[1].put(encode_line(_as_subscription_of(found[0], message)))
        elif not self.era.is_modern:
            self._news.put(encode_line(message))

    def close(self) -> None:
        self._news.end()
        for key in list(self._open):
            self._cancel(key)
        self.gateway.disconnected()

    def _cancel(self, key: Hashable) -> None:
        if found := self._open.pop(key, None):
            self.gateway.cancel(key)
            found[1].end()

    def _status_of(self, reply: Response | Failure) -> int:
        if not (isinstance(reply, Failure) and self.era.is_modern):
            return 200
        if reply.id == self._discovery:  # As from a legacy server: the agent tries `initialize`.
            return 400
        return _MODERN_STATUSES.get(wire.dig(reply.error, "code"), 200)


def _as_subscription_of(request_id: RequestId, message: Outgoing) -> Outgoing:
    """A subscription goes by the id that the agent gave its request."""
    if isinstance(message, Notification) and isinstance(params := message.params, dict):
        meta = params.get("_meta")
        if isinstance(meta, dict) and eras.SUBSCRIPTION_KEY in meta:
            meta = meta | {eras.SUBSCRIPTION_KEY: request_id}
            return replace(message, params=params | {"_meta": meta})
    return message
