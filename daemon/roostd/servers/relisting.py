"""Keeps one list of a connected server current."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable

from roost_protocol.codec import ErrorBody
from roostd.mcp import kinds
from roostd.mcp.catalog import Listing
from roostd.mcp.kinds import Kind
from roostd.rpc.errors import NoReply, Refused
from roostd.servers.client import McpClient

# The pause folds a burst of `list_changed` into one list, and grows while the burst goes on. It
# grows further for the server that announces a change whenever it is asked.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _LONGEST_ECHO_PAUSE = 0.02, 0.5, 5.0
_PATIENCE_SECONDS = 2


class Relister:
    """Lists again after each change. `on_listing` gets each list, and says if it was news."""

    def __init__(self, client: McpClient, kind: Kind, on_listing: Callable[[Listing], bool]):
        self.is_subscribed = False
        self._client = client
        self._kind = kind
        self._on_listing = on_listing
        self._changed = client.changed[kind]
        self._is_wanted = self._is_listing = self._has_failed = self._has_listed = False
        self._is_asked_for = False  # By a reader who waits, and not by the server's news.
        self._fresh_seconds = self._listed_at = 0.0
        self._listed = asyncio.Event()

    async def fetch(self) -> bool:
        """Lists now, and from now on after each change. True if the list was news."""
        self._is_wanted = True
        listing, self._fresh_seconds = await self._client.fetch_list(self._kind)
        self._listed_at, self._has_listed = time.monotonic(), True
        return self._on_listing(listing)

    def want(self) -> None:
        if not self._is_wanted:
            self._is_wanted = True
            self._changed.set()

    async def run(self, seconds_per_list: float) -> None:
        pause = _SHORTEST_PAUSE
        try:
            while await self._changed.wait():
                if self._has_listed and not self._is_asked_for:
                    await asyncio.sleep(pause)
                self._changed.clear()
                self._is_asked_for = False
                is_news = self._is_wanted and await self._try_to_list(seconds_per_list)
                longest = _LONGEST_PAUSE if is_news else _LONGEST_ECHO_PAUSE
                pause = min(2 * pause, longest) if self._changed.is_set() else _SHORTEST_PAUSE
        finally:
            self._listed.set()

    @property
    def is_behind(self) -> bool:
        return self._is_listing or self._has_failed or self._changed.is_set() or self._is_stale()

    async def catch_up(self) -> None:
        """Waits briefly for a new list. After that, the old one must do."""
        if not (self._is_listing or self._changed.is_set()):
            self._is_asked_for = True
            self._changed.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                has_next = self._is_listing and self._changed.is_set()
                for _ in range(1 + has_next):
                    await self._listed.wait()

    def _is_stale(self) -> bool:
        if self._fresh_seconds == math.inf and self._kind != kinds.TOOLS:
            # Prompts and resources often come from a database or a folder, with no news of changes.
            introduction = self._client.introduction
            return introduction.offers(self._kind) and not introduction.announces(self._kind)
        if self.is_subscribed and not self._fresh_seconds:  # It is taken at its word.
            return False
        return time.monotonic() >= self._listed_at + self._fresh_seconds

    async def _try_to_list(self, seconds: float) -> bool:
        self._is_listing, self._has_failed = True, False
        try:
            async with asyncio.timeout(seconds):
                return await self.fetch()
        except (Refused, NoReply, TimeoutError) as error:
            # Whoever looks next asks again, unless that would only keep them waiting.
            self._has_failed = not isinstance(error, TimeoutError)
            cause = f"could not list its {self._kind.noun}s again: {str(error) or 'it timed out'}"
            self._client.channel.output.note(cause)
            if not self._has_listed:
                refusal = error.body if isinstance(error, Refused) else ErrorBody(message=cause)
                self._on_listing(Listing(self._kind, [], refusal))
            return False
        finally:
            self._is_listing = False
            listed, self._listed = self._listed, asyncio.Event()
            listed.set()
