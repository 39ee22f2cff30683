"""The sessions that use a server, and which of them its requests and notifications are for."""

import contextlib
import time
from typing import Protocol

from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.mcp import kinds, wire
from roostd.mcp.call import Call
from roostd.servers.roots import Roots

# A server may go on working on a call that was cancelled, and then ask about it.
_CANCELLED_SECONDS = 10

_AMBIGUOUS = RoostError(
    Code.METHOD_NOT_FOUND,
    'Roost cannot tell which of the sessions that share this server to ask. Without "share" in '
    "the server's entry, each session has a server of its own.",
)


class User(Protocol):
    """A session's lease, as its server sees it."""

    def notify(self, method: str, params: Members, call: Call | None) -> None: ...

    async def ask(self, method: str, params: Members, call: Call | None) -> Members: ...

    def adopt(self, audience: Audience) -> bool:
        """Claims the server that has this audience. False if the session cannot."""


class Audience:
    """Routes what one server says to a session. Until one joins, that is its `starter`."""

    def __init__(self, starter: User) -> None:
        self.starter = starter
        self.users: list[User] = []
        self.is_private = False
        self.calls: dict[Call, User] = {}
        self.subscribers: dict[str, set[User]] = {}
        self.roots = Roots()
        # It asked something as a spare, with nobody to answer, so no session should get it.
        self.is_spoiled = False
        self._cancelled: dict[User, float] = {}

    def join(self, user: User, *, is_private: bool) -> None:
        self.users.append(user)
        self.is_private = is_private

    def leave(self, user: User) -> None:
        self.users.remove(user)

    def unsubscribe(self, user: User, uri: str) -> bool:
        """True if that was the URI's last subscriber."""
        subscribers = self.subscribers.get(uri, set())
        was_last = subscribers == {user}
        subscribers.discard(user)
        if was_last:
            del self.subscribers[uri]
        return was_last

    def note_cancelled(self, user: User) -> None:
        self._cancelled = self._still_cancelled() | {user: time.monotonic() + _CANCELLED_SECONDS}

    def notify(self, method: str, params: Members, call: Call | None) -> None:
        if self.is_private and len(self.users) == 1:
            readers = self.users
        elif method == wire.UPDATED:
            readers = list(self.subscribers.get(wire.read(params.get("uri"), str) or "", ()))
        elif method in kinds.CHANGED_BY:
            readers = self.users or [self.starter]
        elif method == wire.PROGRESS:  # Its call has ended.
            readers = []
        else:
            readers = list(filter(None, [self._addressee(call)]))
        for user in readers:
            user.notify(method, params, call or self._newest_call(user))

    async def answer(self, method: str, params: Members, call: Call | None) -> Members:
        """Has the session that caused a server's request answer it. It never guesses which."""
        if method == wire.PING:
            return {}
        if method == wire.LIST_ROOTS and call is None:
            # Sessions that declare roots share a server only if they have the same.
            giver = self.users[0] if self.users else self.starter
            return await self.roots.give(giver.ask(method, params, self._newest_call(giver)))
        if not self.users and method in wire.NEEDS:
            # An answer must not end up in another session's server.
            self.is_spoiled = not self.starter.adopt(self)
        if self.is_spoiled or (user := self._addressee(call)) is None:
            raise _AMBIGUOUS
        with contextlib.ExitStack() as clocks:
            # Without a `call`, any of the session's may be the one that waits for the answer.
            for each in [call] if call else [c for c, its in self.calls.items() if its is user]:
                clocks.enter_context(each.waiting_for_caller())
            return await user.ask(method, params, call or self._newest_call(user))

    def _addressee(self, call: Call | None) -> User | None:
        if call in self.calls:
            return self.calls[call] if call else None
        suspects = {*self.calls.values(), *self._still_cancelled()}
        if not suspects:
            suspects = {*self.users} or {self.starter}
        return suspects.pop() if len(suspects) == 1 else None

    def _newest_call(self, user: User) -> Call | None:
        """One that can carry a question to a modern agent comes first."""
        calls = (call for call, its in reversed(self.calls.items()) if its is user)
        return max(calls, key=lambda call: call.method in kinds.ACTIONS, default=None)

    def _still_cancelled(self) -> dict[User, float]:
        now = time.monotonic()
        return {user: until for user, until in self._cancelled.items() if until > now}
