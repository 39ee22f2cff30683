"""All of a session's tools at one moment. A turn is one of these, kept."""

import functools
from collections.abc import Collection

from msgspec import Raw

from roostd.sessions import naming
from roostd.sessions.member import Member
from roostd.sessions.policy import first_match, split_globs
from roostd.sessions.views import Route, join_items


class Toolset:
    def __init__(self, members: Collection[Member]) -> None:
        self.views = tuple(filter(None, (member.view for member in members)))
        self.sources = {member.name: member.entry.source for member in members}
        self.count = sum(len(view.listed) for view in self.views)

    @functools.cached_property
    def routes(self) -> dict[str, Route]:
        """Also the tools that are not listed, so that a call to one can be told why."""
        routes: dict[str, Route] = {}
        for view in self.views:
            routes |= view.routes
        return routes

    def listed(self) -> list[Route]:
        return [route for view in self.views for route in view.listed]

    def records(self) -> Raw:
        return join_items(view.records for view in self.views)

    def matching(self, globs: str) -> list[Route]:
        """Looser than a filter: a server's name, or a tool's own, will do as well."""
        wanted = split_globs([globs])
        if route := self.routes.get(globs):
            return [route] if route.is_listed else []
        return [route for route in self.listed() if first_match(wanted, _handles(route))]


def _handles(route: Route) -> tuple[str, ...]:
    server, tool = route.server, route.tool.name
    plain = (style.prefix(server) + style.clean(tool) for style in naming.STYLES.values())
    return (route.name, server, f"mcp__{server}", tool, *plain)
