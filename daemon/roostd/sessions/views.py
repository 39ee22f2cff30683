"""One server's tools as a session sees them: named, judged, and encoded once for all."""

import functools
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from roost_protocol import schemas
from roost_protocol.records import Parameter, ToolSummary
from roost_protocol.text import did_you_mean
from roostd.masking import Secrets
from roostd.mcp.catalog import Catalog, Tool
from roostd.sessions import naming
from roostd.sessions.policy import Policy, Verdict, is_named

_VIEWS_PER_CATALOG = 8


class Route(Struct, gc=False):
    """Where a name leads. Calls are routed by these, never by taking a name apart."""

    name: str
    server: str
    tool: Tool
    verdict: Verdict | None

    @property
    def is_listed(self) -> bool:
        return self.verdict is None or self.verdict.needs_approval

    def record(self) -> dict[str, Any]:
        own = {"name": self.name, "server": self.server, "tool": self.tool.name}
        return own | self.tool.fields | own


class View:
    def __init__(
        self,
        catalog: Catalog,
        secrets: Secrets,
        server: str,
        all_servers: tuple[str, ...],
        style: naming.Style,
        policy: Policy,
    ) -> None:
        self._secrets = secrets
        names = naming.assign(style, server, catalog.tools, all_servers)
        self.routes = {
            name: Route(name, server, catalog.tools[tool], policy.judge(server, tool, name))
            for tool, name in names.items()
        }
        self.listed = [route for route in self.routes.values() if route.is_listed]
        self.notes = [f"Server '{server}': {secrets.scrub(note)}." for note in catalog.notes]
        wanted = (glob for globs in policy.enabled_tools for glob in globs)
        if absent := next((g for g in wanted if not any(is_named(t, g) for t in names)), None):
            self.notes.append(
                f"Server '{server}' has no tool '{absent}', which its \"enabled_tools\" names."
                + did_you_mean(absent, names)
            )
        folded = (r.name for r in self.listed if (own := server + r.tool.name) != own.lower())
        if style.is_flat and (example := next(folded, None)):
            self.notes.append(
                f"Server '{server}': names are folded to lower case, as in {example}."
            )
        # The gateway's encodings of these tools, by era.
        self.encodings: dict[bool, bytes] = {}

    @functools.cached_property
    def records(self) -> bytes:
        """For `tools.list`."""
        return encode_items(route.record() for route in self.listed)

    @functools.cached_property
    def summaries(self) -> Raw:
        """For `ExtensionRefreshed`. Events are scrubbed, and a description can repeat a secret."""
        return Raw(msgspec.json.encode(list(map(self._summary, self.listed))))

    def _summary(self, route: Route) -> ToolSummary:
        scrub = self._secrets.scrub
        parameters = [
            Parameter(each.name, each.type_name, each.required, scrub(each.description))
            for each in schemas.properties(route.tool.schema())
        ]
        return ToolSummary(route.tool.name, route.name, scrub(route.tool.description()), parameters)


def view_of(
    catalog: Catalog,
    secrets: Secrets,
    server: str,
    all_servers: tuple[str, ...],
    style: naming.Style,
    policy: Policy,
) -> View:
    """Sessions with the same settings share a view, so a CLI call does not pay for naming."""
    key = (all_servers, style, policy)
    view: View | None = catalog.views.pop(key, None)
    catalog.views[key] = view = view or View(catalog, secrets, server, all_servers, style, policy)
    if len(catalog.views) > _VIEWS_PER_CATALOG:
        del catalog.views[next(iter(catalog.views))]
    return view


def encode_items(items: Iterable[object]) -> bytes:
    """The inside of a JSON array, to be joined with others by `join_items`."""
    return msgspec.json.encode(list(items))[1:-1]


def join_items(parts: Iterable[bytes]) -> Raw:
    return Raw(b"[%b]" % b",".join(filter(None, parts)))
