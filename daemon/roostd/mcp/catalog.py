"""A server's tools, checked once and otherwise kept as the server spelt them."""

from collections.abc import Hashable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from roost_protocol.codec import Members
from roost_protocol.text import count
from roostd.mcp import headers, wire

_MOST_NOTES = 5


class Tool(Struct, gc=False):
    name: str
    fields: Members
    mirrors: headers.Mirrors | None = None

    def description(self) -> str:
        return wire.read(self.fields.get("description"), str) or ""

    def schema(self) -> dict[str, Any]:
        return wire.read(self.fields["inputSchema"], dict) or {}


class Catalog:
    """Never changes: a new list of tools is a new catalog."""

    def __init__(self, listed: list[Raw], *, mirrors_headers: bool) -> None:
        self.listed = listed
        self.mirrors_headers = mirrors_headers
        self.tools: dict[str, Tool] = {}
        # What sessions have made of these tools, for the next session with the same settings.
        self.views: dict[Hashable, Any] = {}
        faults = []
        for position, raw in enumerate(listed, 1):
            fields = wire.read(raw, Members) or {}
            name = wire.read(fields.get("name"), str)
            try:
                tool = self._check(name, fields)
            except ValueError as fault:
                faults.append(f"skipped tool {repr(name) if name else f'#{position}'}: {fault}")
            else:
                self.tools[tool.name] = tool
        self.notes = faults[:_MOST_NOTES]
        if len(faults) > _MOST_NOTES:
            self.notes.append(f"skipped {count(len(faults) - _MOST_NOTES, 'more faulty tool')}")

    def _check(self, name: str | None, fields: Members) -> Tool:
        if not name:
            raise ValueError("it has no name")
        if name in self.tools:
            raise ValueError("an earlier tool has the same name")
        try:
            schema = msgspec.json.decode(fields["inputSchema"], type=dict)
            msgspec.json.decode(fields.get("description", b"null"), type=str | None)
        except KeyError:
            raise ValueError("it has no inputSchema") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"its inputSchema or description is malformed ({error})") from None
        return Tool(name, fields, headers.find_mirrors(schema) if self.mirrors_headers else None)
