"""All of a session's items of one kind, at one moment. A turn is an offer of tools, kept."""

import functools
from collections.abc import Iterable, Mapping

from msgspec import Raw

from roostd.config.locations import Source
from roostd.sessions import naming
from roostd.sessions.policy import first_match, split_globs
from roostd.sessions.views import Route, View, join_items


class Offer:
    """`sources` has the file that each server's entry came from."""

    def __init__(self, views: Iterable[View], sources: Mapping[str, Source]) -> None:
        self.views = tuple(views)
        self.sources = sources
        self.count = sum(len(view.listed) for view in self.views)

    @functools.cached_property
    def routes(self) -> dict[str, Route]:
        """Also the items that are not listed, so that a call to one can be told why."""
        routes: dict[str, Route] = {}
        for view in self.views:
            routes |= view.routes
        return routes

    def listed(self) -> list[Route]:
        return [route for view in self.views for route in view.listed]

    def records(self) -> Raw:
        return join_items(view.records for view in self.views)

    def matching(self, globs: str) -> list[Route]:
        """The items that fit names or globs. A server's name, or an item's own, fits as well."""
        wanted = split_globs([globs])
        if route := self.routes.get(globs):
            return [route] if route.is_listed else []
        return [route for route in self.listed() if first_match(wanted, _handles(route))]


def _handles(route: Route) -> tuple[str, ...]:
    server, key = route.server, route.item.key
    plain = (style.prefix(server) + style.clean(key) for style in naming.STYLES.values())
    return (route.name, server, f"mcp__{server}", key, *plain)
