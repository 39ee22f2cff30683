"""Handles the methods that show and steer the servers of a session's project."""

import asyncio
import shlex
from collections.abc import Collection

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.servers import (
    AboutCopies,
    ListServers,
    LogLines,
    RestartServer,
    ServerList,
    ServerLogs,
    Stopped,
    StopServer,
)
from roost_protocol.records import LogEntry, ServerStatus
from roostd.calls.trace import Listening
from roostd.fronts.api.dispatch import Request, handler
from roostd.servers.server import Server
from roostd.sessions import status


@handler
async def list_servers(request: Request, params: ListServers) -> ServerList:
    session, servers = request.session(params), request.connection.daemon.server_status
    rows = await servers.rows(servers.copies_for(session, None, params.used_by))
    others = [row for row in rows.values() if row.name not in session.leases]
    notes = session.notes()
    for path, names in session.config.moved_servers().items():
        if unlisted := ", ".join(sorted({*names} - {row.name for row in others})):
            command = f"roost status --config {shlex.quote(path)}"
            notes.append(f"Your agents also have {unlisted} here: see `{command}`.")
    return ServerList(status.describe(session, session.leases, rows), notes, others)


@handler
async def restart_server(request: Request, params: RestartServer) -> ServerStatus:
    session, servers = request.session(params), request.connection.daemon.server_status
    if not _chosen(request, params):
        if session.lease(params.name).lender is None:
            session.reload()  # Its command may have been installed since.
        lease = session.lease(params.name)
        lease.use()
        lease.require_lender().start_spare(lease)
    copies = _chosen(request, params)
    needed = {
        server: sharing
        for server, sharing in copies.items()
        if sharing.sessions_of(server) or sharing.role_of(server) == "claimed"
    }
    if needed:
        for server in copies.keys() - needed:
            server.stop(for_good=True)
    copies = needed or copies
    ailing = {each: home for each, home in copies.items() if each.error or each.is_silent}
    if ailing and not params.all:
        copies = ailing
    await restart(copies)
    return status.describe(session, [params.name], await servers.rows(copies))[0]


@handler
async def stop_server(request: Request, params: StopServer) -> Stopped:
    servers, copies = request.connection.daemon.server_status, _chosen(request, params)
    rows = await servers.rows({each: home for each, home in copies.items() if each.is_running})
    await stop(_chosen(request, params))
    return Stopped(list(rows.values()))


@handler
def server_logs(request: Request, params: ServerLogs) -> None:
    connection, session, name = request.connection, request.session(params), params.name
    roster, servers = connection.daemon.roster, connection.daemon.server_status
    crashed = [] if params.used_by else roster.crashed_log(name, status.home_of(session, name))
    copies = servers.copies_for(session, name, None) if crashed else _chosen(request, params)
    if not (copies or crashed):
        session.lease(name).require_lender()

    def covers(server: Server) -> bool:
        if params.used_by:
            return server in copies
        return server.name == name and server in servers.copies_for(session, name, None)

    if params.follow:
        connection.follow(session.id, name, Listening(covers, session.tell))
    request.reply(log_lines(roster.log_of(copies, crashed), params.last))


async def restart(servers: Collection[Server]) -> None:
    """Raises RoostError if one of them fails to start."""
    for server in servers:
        server.restart()
    await asyncio.gather(*(server.settled() for server in servers))
    for server in servers:
        if server.error:
            raise server.unavailable()


async def stop(copies: status.Copies) -> None:
    """Returns once their processes are gone."""
    for server, sharing in copies.items():
        sharing.stop([server])
    await asyncio.gather(*(server.wait_gone() for server in copies))


def log_lines(entries: list[LogEntry], last: int | None) -> LogLines:
    if last is not None:
        entries = entries[max(len(entries) - last, 0) :]
    return LogLines([entry.line for entry in entries if not entry.is_mark], entries)


def _chosen(request: Request, params: AboutCopies) -> status.Copies:
    """Raises RoostError if there is no such server. One that is not running has no copies."""
    session, name, used_by = request.session(params), params.name, params.used_by
    copies = request.connection.daemon.server_status.copies_for(session, name, used_by)
    if not copies:
        session.lease(name)
        if used_by:
            message = f"Session {used_by} uses no copy of '{name}' in this project."
            raise RoostError(Code.UNKNOWN_SERVER, f"{message} `roost status` shows who does.")
    return copies
