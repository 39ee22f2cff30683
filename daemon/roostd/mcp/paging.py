"""Gathers the pages of a list, within bounds."""

import math

from msgspec import Raw

from roost_protocol import limits
from roost_protocol.codec import Members
from roost_protocol.errors import Code
from roostd.mcp import wire
from roostd.mcp.catalog import Page
from roostd.mcp.eras import Era
from roostd.mcp.kinds import Kind
from roostd.rpc.errors import NoReply


class Paging:
    def __init__(self, kind: Kind, era: Era) -> None:
        self.pages: list[Page] = []
        self.cursor: str | None = None
        self.fresh_seconds = math.inf
        self._kind = kind
        self._era = era
        self._seen: set[tuple[str, bytes]] = set()
        self._count = self._size = 0

    def add(self, result: Members) -> bool:
        """Takes the result for `cursor`. True if there is another page; `cursor` then names it."""
        self._size += sum(map(len, result.values()))
        listed = result.pop(self._kind.field, wire.NULL)
        items = self._split(listed)
        cursor = self._era.next_cursor(result)
        if cursor is not None:
            # A cursor may come again with new items. With the same ones, the pages go in a circle.
            if (whole := (cursor, bytes(listed))) in self._seen:
                return False
            self._seen.add(whole)
        self.pages.append(Page(self.cursor, items, result))
        self.cursor = cursor
        self._count += len(items)
        self.fresh_seconds = min(self.fresh_seconds, self._era.fresh_seconds(result))
        self._check_bounds()
        return cursor is not None

    def _split(self, listed: Raw) -> list[Raw]:
        items = wire.read(listed, list[Raw])
        if items is None and listed != wire.NULL:  # Null is Go's empty list.
            raise NoReply(f"its list of {self._kind.noun}s is not a list", Code.SERVER_ERROR)
        return items or []

    def _check_bounds(self) -> None:
        for amount, limit, unit in (
            (self._count, limits.ITEMS_PER_LIST, f"{self._kind.noun}s"),
            (len(self.pages), limits.PAGES_PER_LIST, "pages"),
            (self._size / limits.MIB, limits.MESSAGE_BYTES // limits.MIB, "MiB"),
        ):
            if amount > limit:
                reason = f"it lists more than the limit of {limit} {unit}"
                raise NoReply(reason, Code.LIMIT, passing=False)
