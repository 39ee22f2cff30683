"""Gathers the pages of `tools/list`, within bounds."""

import math

from msgspec import Raw

from roost_protocol import limits
from roost_protocol.codec import Members
from roost_protocol.errors import Code
from roostd.mcp import wire
from roostd.servers.channels.transport import TransportError

MOST_PAGES = 2000


class Pages:
    def __init__(self, *, is_modern: bool) -> None:
        self.tools: list[Raw] = []
        self.count = 0
        self.fresh_seconds = math.inf
        self._is_modern = is_modern
        self._seen: set[tuple[str, bytes]] = set()
        self._size = 0

    def add(self, page: Members) -> str | None:
        """Returns the cursor of the next page, if there is one."""
        listed = page.get("tools", wire.NULL)
        tools = wire.read(listed, list[Raw])
        if tools is None and listed != wire.NULL:  # Null is Go's empty list.
            raise TransportError("its list of tools is not a list", Code.SERVER_ERROR)
        cursor = wire.read(page.get("nextCursor"), str)
        if cursor is not None:
            # A cursor may come again with new tools. With the same ones, the pages go in a circle.
            if (whole := (cursor, bytes(listed))) in self._seen:
                return None
            self._seen.add(whole)
        self.tools += tools or []
        self.count += 1
        self._size += sum(map(len, page.values()))
        self.fresh_seconds = min(
            self.fresh_seconds, (wire.read(page.get("ttlMs"), float) or 0) / 1000
        )
        self._check_bounds()
        # Older servers write "" for "no more"; the stateless era makes it a cursor like any other.
        return cursor if cursor or self._is_modern else None

    def _check_bounds(self) -> None:
        for amount, limit, unit in (
            (len(self.tools), limits.TOOLS_PER_SERVER, "tools"),
            (self.count, MOST_PAGES, "pages"),
            (self._size / limits.MIB, limits.MESSAGE_BYTES // limits.MIB, "MiB"),
        ):
            if amount > limit:
                reason = f"it lists more than the limit of {limit} {unit}"
                raise TransportError(reason, Code.LIMIT, passing=False)
