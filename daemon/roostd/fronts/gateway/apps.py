"""The `ui://` resources that tools name as their apps. A server need not list those."""

from typing import Any
from weakref import WeakKeyDictionary

from roostd.mcp import wire
from roostd.sessions import resources
from roostd.sessions.session import Session
from roostd.sessions.views import View

_by_view: WeakKeyDictionary[View, set[str]] = WeakKeyDictionary()


def owners(session: Session) -> dict[str, list[str]]:
    """The servers whose tools name each URI."""
    found: dict[str, list[str]] = {}
    for view in session.tools.views:
        if view not in _by_view:
            metas = (wire.read(route.item.fields.get("_meta"), dict) for route in view.listed)
            _by_view[view] = {holder[key] for meta in metas for holder, key in _places(meta)}
        for uri in _by_view[view]:
            found.setdefault(uri, []).append(view.server)
    return found


def contested(session: Session) -> set[str]:
    return {uri for uri, servers in owners(session).items() if len(servers) > 1}


def with_alias(tool: dict[str, Any], server: str, uris: set[str]) -> dict[str, Any]:
    """Gives a tool's app an alias, if it is among those URIs."""
    meta = wire.read(tool.get("_meta"), dict)
    for holder, key in _places(meta):
        if holder[key] in uris:
            holder[key] = resources.alias(server, holder[key])
            tool["_meta"] = meta
    return tool


def _places(meta: Any) -> list[tuple[dict[str, Any], str]]:
    spellings = ((wire.dig(meta, "ui"), "resourceUri"), (meta, "ui/resourceUri"))
    return [(holder, key) for holder, key in spellings if isinstance(wire.dig(holder, key), str)]
