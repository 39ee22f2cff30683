"""Finds the tool or prompt that a person means, by any name that is unambiguous."""

import asyncio
import contextlib
from collections.abc import Iterable

from roost_protocol.errors import Code, RoostError
from roost_protocol.text import did_you_mean
from roostd.calls import lookup
from roostd.mcp import kinds
from roostd.mcp.kinds import Kind
from roostd.sessions import naming
from roostd.sessions.session import Session
from roostd.sessions.views import Route

_STYLES = (naming.QUALIFIED, naming.FLAT, naming.GATEWAY)


async def find_route(session: Session, kind: Kind, name: str) -> Route:
    """Raises RoostError unless exactly one item is meant."""
    if route := lookup.known_route(session, kind, name):
        return route
    routes = await _candidates(session, kind, name)
    routes = [route for route in routes if route.is_listed] or routes[:1]
    if len(routes) > 1:
        names = ", ".join(route.name for route in routes[:10])
        message = f"Several {kind.noun}s are called '{name[:200]}'. Say which you mean: {names}"
        raise RoostError(Code.INVALID_PARAMS, message)
    return routes[0]


async def tools_meant(session: Session, name: str) -> list[Route]:
    """The tools of the server that has this name, or else those that have it themselves."""
    for server in session.leases:
        if name in (server, f"mcp__{server}"):
            await lookup.learn(session, kinds.TOOLS, server)
            return [route for route in session.tools.listed() if route.server == server]
    routes = await _candidates(session, kinds.TOOLS, name)
    if not (listed := [route for route in routes if route.is_listed]):
        lookup.refuse_unless_listed(kinds.TOOLS, routes[0].name, routes[0].verdict)
    return listed


async def _candidates(session: Session, kind: Kind, name: str) -> list[Route]:
    """One or more. A name that says its server starts only that one, and beats a bare name."""
    servers = list(session.leases)
    owners = [server for server in servers if name.startswith(f"{server}.")]
    may_be_bare = not (owners or name.startswith("mcp__"))
    for style in (session.style, *_STYLES):
        owners += naming.possible_owners(style, name, servers)
    failure = None
    for owner in dict.fromkeys(owners):
        try:
            await _learn(session, kind, owner, name)
        except RoostError as error:
            failure = failure or error
        if route := session.offer(kind).routes.get(name):
            return [route]
    routes = _spelt_otherwise(session, kind, name, dict.fromkeys(owners))
    # With an owner that has failed, another server's tool could pass for the one that is meant.
    if not routes and may_be_bare and not (failure and _is_enabled(session, owners)):
        await asyncio.gather(*(_try_to_learn(session, kind, each) for each in servers))
        routes = [route for route in session.offer(kind).routes.values() if route.item.key == name]
    if not routes:
        raise failure or _unknown(session, kind, name)
    return routes


def _unknown(session: Session, kind: Kind, name: str) -> RoostError:
    """It suggests a name of the form that was typed."""
    offer, hint = session.offer(kind), ""
    if not name.startswith("mcp__"):
        form = "{}.{}" if "." in name else "{1}"
        hint = did_you_mean(name, (form.format(e.server, e.item.key) for e in offer.listed()))
        if not hint and any(lease.error for lease in session.leases.values()):
            hint = " A server that has failed may have it: see `roost status`."
    return lookup.unknown(session, kind, offer, name, hint)


def _is_enabled(session: Session, servers: list[str]) -> bool:
    return any(session.lease(server).state != "disabled" for server in servers)


def _spelt_otherwise(session: Session, kind: Kind, name: str, owners: Iterable[str]) -> list[Route]:
    found: list[Route] = []
    for view in session.offer(kind).views:
        if view.server in owners:
            keys = {name.removeprefix(f"{view.server}.")} - {name}
            for style in _STYLES:
                names = naming.assign(style, view.server, view.listing.items, session.leases)
                keys.update(key for key, spelt in names.items() if spelt == name)
            found += (route for route in view.routes.values() if route.item.key in keys)
    return found


async def _learn(session: Session, kind: Kind, server: str, name: str) -> None:
    """Only a server that lacks the name is asked again, in case it has added to its list."""
    await lookup.learn(session, kind, server)
    is_known = name in session.offer(kind).routes or _spelt_otherwise(session, kind, name, [server])
    if not is_known:
        await session.lease(server).look_again(kind)


async def _try_to_learn(session: Session, kind: Kind, server: str) -> None:
    with contextlib.suppress(RoostError):
        lease = session.lease(server)
        lease.use()  # Another session may have fetched its lists already.
        if session.view(server, kind) is None or lease.state == "connecting":
            await lookup.learn(session, kind, server)
