"""The roots that a server was given. It keeps them, so it then suits only clients with the same."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from urllib.parse import unquote, urlsplit

from roost_protocol.codec import Members
from roostd.mcp import wire

# A client that takes longer than this to name its roots holds up no call.
PATIENCE_SECONDS = 2
# A server takes a moment to act on its first roots, and no message says when it has.
_ACTING_SECONDS = 0.1


class Roots:
    def __init__(self) -> None:
        self.were_asked_for = False
        # True from a run's first request for them until the server has had time to act on them.
        self.are_settling = False
        self._given: Members | None = None  # None while they are in doubt.
        self._is_first_of_run = True
        self._answered = asyncio.Event()
        self._settled_at = 0.0

    def begin_run(self) -> None:
        self._is_first_of_run, self.are_settling = True, False

    def doubt(self) -> None:
        """Its client's roots have changed, and the server is about to ask again."""
        self._given = None

    def fit(self, roots: Members | None) -> bool:
        return not self.were_asked_for or (roots is not None and roots == self._given)

    def paths(self) -> list[str]:
        listed = wire.read((self._given or {}).get("roots"), list) or []
        return [unquote(urlsplit(str(wire.dig(root, "uri"))).path) for root in listed]

    async def give(self, answer: Awaitable[Members]) -> Members:
        self.were_asked_for, self._given = True, None
        self.are_settling |= self._is_first_of_run
        self._is_first_of_run = False
        self._answered.clear()
        try:
            self._given = await answer
            return self._given
        finally:
            self._settled_at = time.monotonic() + _ACTING_SECONDS
            self._answered.set()

    async def settled(self) -> None:
        if self.are_settling:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), PATIENCE_SECONDS)
            if (pause := self._settled_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            self.are_settling = False
