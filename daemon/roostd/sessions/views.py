"""One list of one server as a session sees it: named, judged, and encoded once for all."""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from roost_protocol import schemas
from roost_protocol.records import Parameter, ToolSummary
from roost_protocol.text import did_you_mean
from roostd.config.launch import Launch
from roostd.mcp import kinds, wire
from roostd.mcp.catalog import Item, Listing
from roostd.sessions import naming
from roostd.sessions.policy import Policy, Verdict, is_named

_VIEWS_PER_LISTING = 8


class Route(Struct, gc=False):
    """Where a name or URI leads. Calls are routed by these, never by taking a name apart."""

    name: str
    server: str
    item: Item
    verdict: Verdict | None

    @property
    def is_listed(self) -> bool:
        return self.verdict is None or self.verdict.needs_approval

    @property
    def is_for_model(self) -> bool:
        """False for a tool that only its server's own app is meant to call."""
        meta = wire.read(self.item.fields.get("_meta"), dict)
        audience = wire.dig(meta, "ui", "visibility")
        return not isinstance(audience, list) or "model" in audience

    def record(self, kind: kinds.Kind = kinds.TOOLS) -> dict[str, Any]:
        """The item as the socket API lists it."""
        own = {kind.key: self.name, "server": self.server}
        if kind.is_named:
            own[kind.noun] = self.item.key
        return own | self.item.fields | own


class Outlook(NamedTuple):
    """All that a view depends on, besides the list."""

    all_servers: tuple[str, ...]
    style: naming.Style
    policy: Policy


class View:
    def __init__(self, listing: Listing, launch: Launch, server: str, outlook: Outlook) -> None:
        all_servers, style, policy = outlook
        self.listing = listing
        self.kind = kind = listing.kind
        self.server = server
        self._launch = launch
        items = listing.items
        names = dict(zip(items, items, strict=True))
        if kind.is_named:
            names = naming.assign(style, server, items, all_servers)
        self.routes = {
            name: Route(name, server, items[key], policy.judge_item(kind, server, key, name))
            for key, name in names.items()
        }
        self.listed = [route for route in self.routes.values() if route.is_listed]
        self.notes = [f"Server '{server}': {launch.secrets.scrub(note)}." for note in listing.notes]
        if kind == kinds.TOOLS:
            self.notes += self._notes_on_names(style, policy)
        # A gateway's encodings of these items.
        self.encodings: dict[Hashable, bytes] = {}

    @functools.cached_property
    def records(self) -> bytes:
        """For the socket API's lists."""
        return encode_items(route.record(self.kind) for route in self.listed)

    @functools.cached_property
    def summaries(self) -> Raw:
        """For `ExtensionRefreshed`. Events are scrubbed, and a description can repeat a secret."""
        return wire.encode([self._summary(r, self._launch.secrets.scrub) for r in self.listed])

    @functools.cached_property
    def summaries_for_others(self) -> Raw:
        """Mostly the very same as `summaries`."""
        secrets, echoes = self._launch.secrets, self._launch.echoes
        text = bytes(self.summaries).decode()
        if echoes.for_others(text, len(text)) == text:
            return self.summaries

        def scrub(description: str) -> str:
            return echoes.for_others(secrets.scrub(description))

        return wire.encode([self._summary(route, scrub) for route in self.listed])

    def _summary(self, route: Route, scrub: Callable[[str], str]) -> ToolSummary:
        parameters = [
            Parameter(each.name, each.type_name, each.required, scrub(each.description))
            for each in schemas.properties(route.item.schema())
        ]
        return ToolSummary(route.item.key, route.name, scrub(route.item.description()), parameters)

    def _notes_on_names(self, style: naming.Style, policy: Policy) -> Iterable[str]:
        server, tools = self.server, self.listing.items
        wanted = (glob for globs in policy.enabled_tools for glob in globs)
        if absent := next((g for g in wanted if not any(is_named(t, g) for t in tools)), None):
            yield (
                f"Server '{server}' has no tool '{absent}', which its \"enabled_tools\" names."
                + did_you_mean(absent, tools)
            )
        folded = (r.name for r in self.listed if (own := server + r.item.key) != own.lower())
        if style.is_flat and (example := next(folded, None)):
            yield f"Server '{server}': names are folded to lower case, as in {example}."


def view_of(listing: Listing, launch: Launch, server: str, outlook: Outlook) -> View:
    """Sessions with the same outlook share a view, so a CLI call does not pay for naming."""
    view: View | None = listing.views.pop(outlook, None)
    listing.views[outlook] = view = view or View(listing, launch, server, outlook)
    if len(listing.views) > _VIEWS_PER_LISTING:
        del listing.views[next(iter(listing.views))]
    return view


def encode_items(items: Iterable[object]) -> bytes:
    """The inside of a JSON array, to be joined with others by `join_items`."""
    return msgspec.json.encode(list(items))[1:-1]


def join_items(parts: Iterable[bytes]) -> Raw:
    return Raw(b"[%b]" % b",".join(filter(None, parts)))
