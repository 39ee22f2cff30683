"""Keeps a connected server's catalog current."""

import asyncio
from collections.abc import Callable

from roostd.mcp.catalog import Catalog
from roostd.servers.channels.transport import Refused, TransportError
from roostd.servers.client import McpClient

# The pause folds a burst of `list_changed` into one list. It grows while lists bring no news,
# for the server that announces a change whenever it is asked.
_PAUSE_SECONDS = (0.02, 5.0)
_PATIENCE_SECONDS = 2


class Relister:
    def __init__(
        self, client: McpClient, catalog: Catalog, on_catalog: Callable[[Catalog], None]
    ) -> None:
        self._client = client
        self._catalog = catalog
        self._on_catalog = on_catalog
        self._is_listing = False
        self._has_failed = False
        self._listed = asyncio.Event()

    async def run(self, seconds_per_list: float) -> None:
        shortest, longest = _PAUSE_SECONDS
        pause = shortest
        changed = self._client.tools_changed
        try:
            while await changed.wait():
                await asyncio.sleep(pause)
                changed.clear()
                known = self._catalog
                await self._list(seconds_per_list)
                is_echo = changed.is_set() and self._catalog is known
                pause = min(2 * pause, longest) if is_echo else shortest
        finally:
            self._listed.set()

    @property
    def is_behind(self) -> bool:
        client = self._client
        is_due = self._has_failed or client.tools_changed.is_set() or client.are_tools_stale
        return self._is_listing or is_due

    async def catch_up(self) -> None:
        """Waits briefly for a list that is due. After that, the old one must do."""
        if not self._is_listing:
            self._client.tools_changed.set()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                has_next = self._is_listing and self._client.tools_changed.is_set()
                for _ in range(1 + has_next):
                    await self._listed.wait()
        except TimeoutError:
            pass

    async def _list(self, seconds: float) -> None:
        self._is_listing = True
        try:
            async with asyncio.timeout(seconds):
                self._catalog = await self._client.list_tools(self._catalog)
            self._has_failed = False
            self._on_catalog(self._catalog)
        except (Refused, TransportError, TimeoutError) as error:
            # Whoever looks next asks again, unless that would only keep them waiting.
            self._has_failed = not isinstance(error, TimeoutError)
            cause = str(error) or "it timed out"
            self._client.transport.output.note(f"could not list its tools again: {cause}")
        finally:
            self._is_listing = False
            listed, self._listed = self._listed, asyncio.Event()
            listed.set()
