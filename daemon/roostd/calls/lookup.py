"""Finds a tool that is not in a session's table yet, or says why there is none."""

from roost_protocol.errors import Code, RoostError
from roost_protocol.text import did_you_mean
from roostd.config.loader import NOT_TRUSTED
from roostd.sessions import naming
from roostd.sessions.session import Session
from roostd.sessions.toolset import Toolset
from roostd.sessions.views import Route


async def discover(session: Session, name: str) -> Route:
    """Starts only the servers that could have the name, and one at a time."""
    failure = None
    for owner in naming.possible_owners(session.style, name, session.members):
        try:
            await _learn_tools(session, owner)
        except RoostError as error:
            failure = failure or error
        if route := session.tools.routes.get(name):
            return route
    raise failure or unknown_tool(session, session.tools, name)


async def _learn_tools(session: Session, server_name: str) -> None:
    while True:
        lease = session.member(server_name).require_lease()
        lease.prepare()
        await lease.server.settled()
        if session.member(server_name).lease is lease:  # Else the config changed meanwhile.
            break
    server = lease.server
    if server.catalog is None:
        raise server.unavailable()
    if server.relister and server.relister.is_behind:
        await server.relister.catch_up()


def unknown_tool(session: Session, tools: Toolset, name: str) -> RoostError:
    hint = did_you_mean(name, (route.name for route in tools.listed()))
    if not hint:
        prefixes = [f"{session.style.prefix(server)}…" for server in list(session.members)[:8]]
        hint = f" Names look like {', '.join(prefixes)}; `roost tools` lists them."
    if not session.members:
        hint = " " + (" ".join(session.config.notes) or "No server is configured: see `roost add`.")
    elif naming.possible_owners(session.style, name, session.config.untrusted_servers):
        hint = f" Its server is skipped: {NOT_TRUSTED}"
    return RoostError(Code.UNKNOWN_TOOL, f"Unknown tool '{name[:200]}'.{hint}")
