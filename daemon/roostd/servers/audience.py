"""The sessions that use a server, and which of them its requests and notifications are for."""

import asyncio
import contextlib
import time
from typing import Protocol

from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.mcp import kinds, wire
from roostd.mcp.call import Call

# A server may go on working on a call that was cancelled, and then ask about it.
_CANCELLED_SECONDS = 10
_ROOTS_PATIENCE_SECONDS = 2

_AMBIGUOUS = RoostError(
    Code.METHOD_NOT_FOUND,
    'Roost cannot tell which of the sessions that share this server to ask. Without "share" in '
    "the server's entry, each session has a server of its own.",
)


class User(Protocol):
    """A session's lease, as its server sees it."""

    def notify(self, method: str, params: Members, call: Call | None) -> None: ...

    async def ask(self, method: str, params: Members, call: Call | None) -> Members: ...

    def claim(self) -> object:
        """Takes a server for this session."""


class Audience:
    """`starter` is the session that the server was started for. It counts until another joins."""

    def __init__(self, starter: User) -> None:
        self.starter = starter
        self.users: list[User] = []
        self.is_private = False
        self.calls: dict[Call, User] = {}
        self.subscribers: dict[str, set[User]] = {}
        # A server keeps the roots that it was given, so it then suits only clients with the same.
        self.has_asked_for_roots = False
        self.roots: Members | None = None
        self.roots_given_at = 0.0
        self._giving_roots = asyncio.Lock()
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

    def fits(self, roots: Members | None) -> bool:
        return not self.has_asked_for_roots or self.roots == roots

    async def roots_settled(self) -> None:
        """Waits while the server's request for roots is open, but not for a mute client."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ROOTS_PATIENCE_SECONDS), self._giving_roots:
                pass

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
            return await self._give_roots(params)
        if not self.users and method in wire.NEEDS:
            self.starter.claim()  # Its answer must not end up in another session's server.
            if not self.users:
                raise _AMBIGUOUS
        if (user := self._addressee(call)) is None:
            raise _AMBIGUOUS
        return await self._ask(user, method, params, call)

    async def _give_roots(self, params: Members) -> Members:
        self.has_asked_for_roots = True
        # Sessions that declare roots share a server only if they have the same.
        user = self.users[0] if self.users else self.starter
        async with self._giving_roots:
            self.roots = await self._ask(user, wire.LIST_ROOTS, params, None)
            self.roots_given_at = time.monotonic()
        return self.roots

    async def _ask(self, user: User, method: str, params: Members, call: Call | None) -> Members:
        """Without a `call`, any of the session's may be the one that waits for the answer."""
        with contextlib.ExitStack() as clocks:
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
