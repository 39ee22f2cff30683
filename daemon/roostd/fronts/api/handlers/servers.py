"""Handles the methods that show and steer a session's servers."""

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
    tags = request.connection.daemon.spawner.tags
    servers = await status.describe(list(session.members.values()), tags)
    return ServerList(servers, session.notes())


@handler
async def restart_server(request: Request, params: RestartServer) -> object:
    session = request.session(params)
    if session.member(params.name).lease is None:
        session.reload()  # Its command may have been installed since.
    member = session.member(params.name)
    lease = member.require_lease()
    lease.use()
    await lease.server.restart()
    if lease.server.state != "connected":
        raise lease.server.unavailable()
    return (await status.describe([member], request.connection.daemon.spawner.tags))[0]


@handler
async def server_logs(request: Request, params: ServerLogs) -> LogLines:
    session = request.session(params)
    lease = session.member(params.name).require_lease()
    if params.follow:
        session.follow(params.name)
    return LogLines(lease.server.output.recent())
