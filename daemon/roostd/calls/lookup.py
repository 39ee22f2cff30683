"""Finds the server behind a call's name or URI and the verdict on it, or says why there is none."""

import asyncio
from collections.abc import Iterable

from roost_protocol.errors import Code, RoostError
from roost_protocol.text import did_you_mean
from roostd.mcp import kinds
from roostd.mcp.call import Call
from roostd.mcp.kinds import Kind
from roostd.sessions import naming, resources
from roostd.sessions.offer import Offer
from roostd.sessions.policy import Verdict
from roostd.sessions.session import Session
from roostd.sessions.views import Route

_UNKNOWN = {kinds.TOOLS: Code.UNKNOWN_TOOL, kinds.PROMPTS: Code.UNKNOWN_PROMPT}


def locate(session: Session, call: Call) -> bool:
    """Sets the call's `server` and `key` from what the session knows now. False if that fails."""
    if call.server:  # Its caller has named the server.
        session.lease(call.server)
        call.key = call.key or call.name
        return True
    if call.turn_id is not None:
        route: Route | None = _route_in_turn(session, session.turns[call.turn_id], call.name)
    elif call.method == kinds.CALL:
        route = session.tools.routes.get(call.name)
    elif call.method == kinds.GET:
        route = session.offer(kinds.PROMPTS).routes.get(call.name)
    else:
        route = None
    if route:
        call.server, call.key = route.server, route.item.key
    return route is not None


async def discover(session: Session, call: Call) -> None:
    """Does what `locate` could not, by asking servers."""
    call.server, call.key = await find(session, kinds.USED_BY[call.method], call.name)


async def find(session: Session, kind: Kind, name: str) -> tuple[str, str]:
    """The server of a name or URI, and its own spelling of that."""
    if not kind.is_named:
        return await _find_resource(session, name)
    route = await find_route(session, kind, name)
    return route.server, route.item.key


async def find_route(session: Session, kind: Kind, name: str) -> Route:
    """Starts only the servers that could have the name, and one at a time."""
    if route := known_route(session, kind, name):
        return route
    failure = None
    for owner in naming.possible_owners(session.style, name, session.leases):
        try:
            await learn(session, kind, owner)
            if name not in session.offer(kind).routes:
                await session.lease(owner).look_again(kind)
        except RoostError as error:
            if owner in session.leases or session.has_ended:  # Else it was removed meanwhile.
                failure = failure or error
        if route := session.offer(kind).routes.get(name):
            return route
    raise failure or unknown(session, kind, session.offer(kind), name)


def known_route(session: Session, kind: Kind, name: str) -> Route | None:
    """None also while its server restarts, since it may come back with another schema."""
    route = session.offer(kind).routes.get(name)
    return route if route and session.lease(route.server).state != "connecting" else None


def judge(session: Session, call: Call) -> Verdict | None:
    """Raises RoostError for a call that is denied, and returns the verdict on one to ask about.

    A route may be older than the config: rules, trust and removals are never frozen.
    """
    lease = session.leases.get(call.server)
    source = lease and lease.launch.entry.source
    if call.source is None:
        frozen = call.turn_id and session.turns[call.turn_id].sources.get(call.server)
        call.source = frozen or source
    # Another file's entry of the same name may have been uncovered. That is another server.
    if source is None or source != call.source:
        raise RoostError(
            Code.UNKNOWN_TOOL,
            f"Tool '{call.name}' is gone: server '{call.server}' was removed, "
            "replaced or lost its trust.",
        )
    kind = kinds.USED_BY.get(call.method)
    verdict = session.policy(call.server).judge_item(kind, call.server, call.key, call.name)
    if verdict is None:
        return None
    refuse_unless_listed(kind, call.name or call.method, verdict)
    return verdict if call.method in kinds.ACTIONS else None


def refuse_unless_listed(kind: Kind | None, name: str, verdict: Verdict | None) -> None:
    if verdict is not None and not verdict.needs_approval:
        noun = kind.noun.capitalize() if kind else "Method"
        verb = "called" if kind in (kinds.TOOLS, None) else "used"
        raise RoostError(Code.DENIED, f"{noun} '{name}' cannot be {verb}: {verdict.reason}.")


async def learn(session: Session, kind: Kind, server: str) -> None:
    """Gets a server's list, and starts the server if need be. Raises RoostError if it fails."""
    while True:
        lease = session.lease(server)
        lease.require_lender()
        lease.prepare((kinds.TOOLS, kind))
        await lease.settled()
        if session.lease(server) is lease:  # Else the config changed meanwhile.
            break
    if lease.catalog is None:
        raise lease.unavailable()
    await session.current(kind, [server])


async def _find_resource(session: Session, uri: str) -> tuple[str, str]:
    await asyncio.gather(session.current(kinds.RESOURCES), session.current(kinds.TEMPLATES))
    known = session.resources()
    if found := known.unalias(uri):
        return found
    owners = known.owners(uri) or known.sole_provider()
    if len(owners) == 1:
        return owners[0], uri
    hint = "No server lists it. `roost resources` shows what they offer."
    if owners:
        aliases = ", ".join(resources.alias(owner, uri) for owner in owners)
        hint = f"Several servers have it. Say which you mean: {aliases}"
    raise RoostError(Code.UNKNOWN_RESOURCE, f"Cannot read '{uri[:500]}'. {hint}", {"uri": uri})


def _route_in_turn(session: Session, frozen: Offer, name: str) -> Route:
    if route := frozen.routes.get(name):
        return route
    if name in session.tools.routes:
        message = f"Tool '{name}' arrived after this turn began. It is in the next turn."
        raise RoostError(Code.UNKNOWN_TOOL, message)
    raise unknown(session, kinds.TOOLS, frozen, name)


def unknown(session: Session, kind: Kind, offer: Offer, name: str, hint: str = "") -> RoostError:
    config, style = session.config, session.style

    def is_meant(servers: Iterable[str]) -> bool:
        servers = list(servers)
        is_dotted = any(name.startswith(f"{server}.") for server in servers)
        return is_dotted or bool(naming.possible_owners(style, name, servers))

    hint = hint or did_you_mean(name, (route.name for route in offer.listed()))
    if not hint:
        prefixes = [f"{style.prefix(server)}…" for server in list(session.leases)[:8]]
        hint = f" Names look like {', '.join(prefixes)}; `roost {kind.noun}s` lists them."
    if cause := config.hint_for(is_meant):
        hint = f" {cause}"
    elif not session.leases:
        hint = " " + (" ".join(config.notes) or "No server is configured: see `roost add`.")
    return RoostError(_UNKNOWN[kind], f"Unknown {kind.noun} '{name[:200]}'.{hint}")
