"""Methods that show and steer a session's servers."""

from msgspec import Struct

from roost_protocol.methods.base import AboutServer, InSession
from roost_protocol.records import (
    ServerStatus,
)


class ServerList(Struct):
    servers: list[ServerStatus]
    notes: list[str]


class ListServers(InSession):
    """Lists every configured server. Starts none."""

    method = "servers.list"
    result = ServerList


class RestartServer(AboutServer):
    """Stops a server, starts it again and waits for the outcome. Calls in flight fail."""

    method = "servers.restart"
    result = ServerStatus


class LogLines(Struct):
    lines: list[str]


class ServerLogs(AboutServer, kw_only=True):
    """Returns a server's recent stderr. With `follow`, later lines come as ServerLog events."""

    method = "servers.logs"
    result = LogLines
    follow: bool = False
