"""What `servers.list` reports. Reading it never starts or retries a server."""

import asyncio
import time

import msgspec

from roost_protocol.records import ServerStatus
from roostd.host import trees
from roostd.sessions.member import Member


async def describe(members: list[Member], tags: range) -> list[ServerStatus]:
    has_processes = any(member.lease and member.lease.server.child for member in members)
    memory = await asyncio.to_thread(trees.memory_by_tag, tags) if has_processes else {}
    return [_describe(member, memory) for member in members]


def _describe(member: Member, memory: dict[int, int]) -> ServerStatus:
    status = ServerStatus(
        **msgspec.structs.asdict(member.entry.shown),
        state=member.state,
        error=member.error,
        needs_trust=member.configured.needs_trust,
        tool_count=len(member.view.listed) if member.view else 0,
    )
    if member.lease:
        server = member.lease.server
        status.sessions = member.lease.slot.users
        status.restarts = max(server.runs - 1, 0)
        if server.child:
            status.pid = server.child.pid
            status.memory_bytes = memory.get(server.child.tag)
        if server.client:
            status.protocol = server.client.transport.version
            status.era = "modern" if server.client.is_modern else "legacy"
            status.uptime_seconds = round(time.monotonic() - server.connected_at, 3)
    return status
