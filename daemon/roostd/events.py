"""Numbers events, keeps the recent ones for replay, and hands them to their readers."""

import time
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from roost_protocol import limits
from roost_protocol.codec import Notification, encode_line
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import EVENT_TYPES, BaseEvent
from roost_protocol.text import did_you_mean

Kinds = frozenset[type[BaseEvent]]


_EPOCH = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
_NUMBERS_PER_SECOND = 1_000_000


class Listener(Protocol):
    def send_event(self, event: BaseEvent, line: bytes) -> None: ...


class Interest(NamedTuple):
    session_id: str | None
    kinds: Kinds

    def covers(self, event: BaseEvent) -> bool:
        return type(event) in self.kinds and self.session_id in (None, event.session_id)


def kinds_named(names: list[str] | None) -> Kinds:
    for name in names or ():
        if name not in EVENT_TYPES:
            hint = did_you_mean(name, EVENT_TYPES) or f" The types are {', '.join(EVENT_TYPES)}."
            raise RoostError(Code.INVALID_PARAMS, f"Unknown event type '{name}'.{hint}")
    return frozenset(EVENT_TYPES[name] for name in (EVENT_TYPES if names is None else names))


def event_line(event: BaseEvent) -> bytes:
    return encode_line(Notification("event", event))


def _line_at(timestamp: float, event: BaseEvent) -> bytes:
    """Most events are never read, and so never need their time spelt out."""
    event.time = datetime.fromtimestamp(timestamp, UTC)
    return event_line(event)


class EventBus:
    def __init__(self) -> None:
        # Numbers begin at the clock, and grow more slowly than it, so no daemon repeats another's.
        self.seq = self._first_seq = max(int((time.time() - _EPOCH) * _NUMBERS_PER_SECOND), 0)
        self._subscribers: dict[Listener, dict[str | None, Kinds]] = {}  # By session, or None.
        self._recent: deque[tuple[float, BaseEvent]] = deque(maxlen=limits.REPLAY_EVENTS)
        self._bulky: deque[tuple[int, int]] = deque()  # seq and size
        self._bulky_bytes = 0

    def publish(
        self, event: BaseEvent, owner: Listener | None, size: int, own: BaseEvent | None
    ) -> None:
        """An event is encoded once if anyone reads it. `size` is for those that may be large.

        `own` is what the owner gets in its place, if it may know more than the others.
        """
        event.seq = self.seq = self.seq + 1
        now = time.time()
        self._recent.append((now, event))
        if size:
            self._bound_memory(size)
        if owner is None and not self._subscribers:
            return
        readers = []
        if owner and own:
            own.session_id = event.session_id
            self.tell(owner, own)
        elif owner:
            readers.append(owner)
        kind = type(event)
        for listener, wanted in self._subscribers.items():
            is_wanted = kind in wanted.get(None, ()) or kind in wanted.get(event.session_id, ())
            if is_wanted and listener is not owner:
                readers.append(listener)
        if readers:
            line = _line_at(now, event)
            for reader in readers:
                reader.send_event(event, line)

    def tell(self, listener: Listener, event: BaseEvent) -> None:
        """A private event: never replayed, and with the `seq` of the last public one."""
        event.seq = self.seq
        listener.send_event(event, _line_at(time.time(), event))

    def can_replay(self, since: int) -> bool:
        """0 stands for this daemon's start."""
        return self.seq - len(self._recent) <= (since or self._first_seq) <= self.seq

    def subscribe(self, listener: Listener, interest: Interest) -> None:
        wanted = self._subscribers.setdefault(listener, {})
        wanted[interest.session_id] = interest.kinds.union(wanted.get(interest.session_id, ()))

    def replay(self, listener: Listener, interest: Interest, since: int) -> None:
        for then, event in self._recent:
            if event.seq > since and interest.covers(event):
                listener.send_event(event, _line_at(then, event))

    def is_subscribed(self, listener: Listener) -> bool:
        return listener in self._subscribers

    def unsubscribe(self, listener: Listener) -> None:
        self._subscribers.pop(listener, None)

    def _bound_memory(self, size: int) -> None:
        self._bulky.append((self.seq, size))
        self._bulky_bytes += size
        while self._bulky_bytes > limits.REPLAY_BYTES or len(self._bulky) > limits.REPLAY_EVENTS:
            seq, freed = self._bulky.popleft()
            self._bulky_bytes -= freed
            while self._recent and self._recent[0][1].seq <= seq:
                self._recent.popleft()
