"""What a server offers: its introduction and its lists, kept as the server spelt them.

None of these ever changes. A new list is a new listing, in a new catalog.
"""

import functools
from collections.abc import Hashable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from roost_protocol.codec import ErrorBody, Members
from roost_protocol.text import count
from roostd.mcp import eras, headers, kinds, wire
from roostd.mcp.kinds import Kind

_MOST_NOTES = 5


class Introduction(Struct, frozen=True, dict=True):
    """A server's answer to the request that opened the conversation."""

    version: str
    result: Members
    # How it refused the other era's opening, if that was tried first.
    refusal: ErrorBody | None = None

    @functools.cached_property
    def era(self) -> eras.Era:
        return eras.of_version(self.version)

    @functools.cached_property
    def capabilities(self) -> dict[str, Any]:
        return wire.read(self.result.get("capabilities"), dict) or {}

    @property
    def instructions(self) -> str:
        return wire.read(self.result.get("instructions"), str) or ""

    def offers(self, kind: Kind) -> bool:
        return kind.capability in self.capabilities

    def announces(self, kind: Kind) -> bool:
        """Whether the server promises to say when this list changes."""
        return bool(wire.dig(self.capabilities, kind.capability, "listChanged"))


class Item(Struct, gc=False):
    """A tool, prompt, resource or template. `key` is its name or its URI."""

    key: str
    fields: Members
    mirrors: headers.Mirrors | None = None

    def description(self) -> str:
        return wire.read(self.fields.get("description"), str) or ""

    def schema(self) -> dict[str, Any]:
        return wire.read(self.fields.get("inputSchema"), dict) or {}


class Page(Struct, gc=False):
    """One result of a list request: the cursor that asked for it, its items, and the rest."""

    cursor: str | None
    items: list[Raw]
    envelope: Members


class Listing(Struct, dict=True):
    """A server's list of one kind, or its refusal to give that list."""

    kind: Kind
    pages: list[Page]
    refusal: ErrorBody | None = None
    mirrors_headers: bool = False

    @functools.cached_property
    def views(self) -> dict[Hashable, Any]:
        """What sessions have made of these items, for the next session with the same settings."""
        return {}

    @property
    def items(self) -> dict[str, Item]:
        """The items that are sound, by key."""
        return self._checked[0]

    @property
    def notes(self) -> list[str]:
        """Says which items are not."""
        faults = self._checked[1]
        more = count(len(faults) - _MOST_NOTES, f"more faulty {self.kind.noun}")
        return faults[:_MOST_NOTES] + ([f"skipped {more}"] if faults[_MOST_NOTES:] else [])

    @functools.cached_property
    def _checked(self) -> tuple[dict[str, Item], list[str]]:
        items: dict[str, Item] = {}
        faults = []
        for position, raw in enumerate((raw for page in self.pages for raw in page.items), 1):
            fields = wire.members(raw)
            key = wire.read(fields.get(self.kind.key), str)
            try:
                if not key:
                    raise ValueError(f"it has no {self.kind.key}")
                if key in items:
                    raise ValueError(f"an earlier {self.kind.noun} has the same {self.kind.key}")
                items[key] = self._item(key, fields)
            except ValueError as fault:
                which = repr(key) if key else f"#{position}"
                faults.append(f"skipped {self.kind.noun} {which}: {fault}")
        return items, faults

    def _item(self, key: str, fields: Members) -> Item:
        if self.kind != kinds.TOOLS:
            return Item(key, fields)
        try:
            schema = msgspec.json.decode(fields["inputSchema"], type=dict)
            msgspec.json.decode(fields.get("description", b"null"), type=str | None)
        except KeyError:
            raise ValueError("it has no inputSchema") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"its inputSchema or description is malformed ({error})") from None
        return Item(key, fields, headers.find_mirrors(schema) if self.mirrors_headers else None)


class Catalog(Struct, eq=False):
    """Tools are always listed. The other kinds are, once a session has wanted them."""

    introduction: Introduction
    listings: dict[str, Listing]

    def of(self, kind: Kind) -> Listing | None:
        return self.listings.get(kind.field)

    def with_listing(self, listing: Listing) -> Catalog:
        """Returns this very catalog if the list is not news."""
        if listing == self.of(listing.kind):
            return self
        return Catalog(self.introduction, self.listings | {listing.kind.field: listing})
