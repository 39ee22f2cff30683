"""What `servers.list` reports. Reading it never starts or retries a server."""

import time
from collections.abc import Iterable

import msgspec

from roost_protocol.records import Copy, ServerStatus
from roostd.host.spawner import Spawner
from roostd.mcp import kinds
from roostd.servers import states
from roostd.servers.lease import Lease
from roostd.servers.server import Server
from roostd.sessions.session import Session


async def describe(session: Session, names: Iterable[str], spawner: Spawner) -> list[ServerStatus]:
    leases = [session.lease(name) for name in names]
    has_processes = any(server.child for lease in leases for server in lease.copies())
    memory = await spawner.memory() if has_processes else {}
    return [_describe(session, lease, memory) for lease in leases]


def _describe(session: Session, lease: Lease, memory: dict[int, int]) -> ServerStatus:
    """The row is that of the session's own copy, or else of the liveliest that another has."""
    copies = lease.copies()
    main = lease.server or max(copies, key=lambda server: server.is_running, default=None)
    status = ServerStatus(
        **msgspec.structs.asdict(lease.launch.entry.shown),
        state=lease.state,
        error=lease.error,
        needs_trust=lease.launch.needs_trust,
        copies=[_copy(server, lease, memory) for server in copies],
    )
    if main:
        row = _copy(main, lease, memory)
        status.state, status.error, status.needs_login = row.state, row.error, main.needs_login
        status.pid, status.memory_bytes, status.sessions = (
            row.pid,
            row.memory_bytes,
            len(row.sessions),
        )
        status.uptime_seconds, status.restarts = row.uptime_seconds, row.restarts
        if row.uptime_seconds is not None and main.introduction:
            status.protocol, status.era = main.introduction.version, main.introduction.era.name
    if session.leases.get(lease.name) is lease and (view := session.view(lease.name, kinds.TOOLS)):
        status.tool_count = len(view.listed)
    elif main and main.catalog and (tools := main.catalog.of(kinds.TOOLS)):
        status.tool_count = len(tools.items)
    return status


def _copy(server: Server, lease: Lease, memory: dict[int, int]) -> Copy:
    child = server.child
    is_up = server.state in (states.State.CONNECTED, states.State.STUCK)
    return Copy(
        id="",
        name=server.name,
        project=lease.launch.project,
        state=states.PUBLIC[server.state],
        role=lease.lender.role_of(server) if lease.lender else "spare",
        error=server.error,
        pid=child.pid if child else None,
        memory_bytes=memory.get(child.tag) if child else None,
        uptime_seconds=round(time.monotonic() - server.connected_at, 3) if is_up else None,
        restarts=max(server.runs - 1, 0),
        sessions=lease.lender.sessions_of(server) if lease.lender else [],
    )
