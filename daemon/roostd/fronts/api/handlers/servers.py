"""Handles the methods that show and steer a session's servers."""

import asyncio

from roost_protocol.methods.servers import (
    ListServers,
    LogLines,
    RestartServer,
    ServerList,
    ServerLogs,
)
from roostd.fronts.api.dispatch import Request, handler
from roostd.sessions import status


@handler
async def list_servers(request: Request, params: ListServers) -> ServerList:
    session = request.session(params)
    servers = await status.describe(session, session.leases, request.connection.daemon.spawner)
    return ServerList(servers, session.notes())


@handler
async def restart_server(request: Request, params: RestartServer) -> object:
    session = request.session(params)
    if session.lease(params.name).lender is None:
        session.reload()  # Its command may have been installed since.
    lease = session.lease(params.name)
    lease.require_lender()
    lease.use()
    for server in lease.copies():
        server.restart()
    if not lease.copies():
        lease.require_lender().start_spare(lease)
    copies = lease.copies()
    await asyncio.gather(*(server.settled() for server in copies))
    for server in copies:
        if server.error:
            raise server.unavailable()
    return (await status.describe(session, [params.name], request.connection.daemon.spawner))[0]


@handler
async def server_logs(request: Request, params: ServerLogs) -> LogLines:
    session = request.session(params)
    copies = session.lease(params.name).require_lender().copies()
    if params.follow:
        session.follow(params.name)
    return LogLines([line for server in copies for line in server.output.recent()], [])
