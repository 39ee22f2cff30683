"""Methods that show and steer a session's servers."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_protocol.methods.base import AboutServer, InSession
from roost_protocol.records import Copy, LogEntry, ServerStatus

LineCount = Annotated[int, Meta(ge=0)]


class ServerList(Struct):
    """`others` run in the project from another config than the session's."""

    servers: list[ServerStatus]
    notes: list[str]
    others: list[Copy] = []


class ListServers(InSession, kw_only=True):
    """Lists every configured server, with its copies in the project. Starts none."""

    method = "servers.list"
    result = ServerList
    used_by: str | None = None


class AboutCopies(AboutServer, kw_only=True):
    """Every copy of a server in the project, or the one that the session `used_by` uses."""

    used_by: str | None = None


class RestartServer(AboutCopies, kw_only=True):
    """Stops a server's copies, starts them again and waits for the outcome.

    Calls in flight fail. If some copies are failed or stuck, the others keep their state unless
    `all` is set. The result's `copies` are those that were restarted.
    """

    method = "servers.restart"
    result = ServerStatus
    all: bool = False


class Stopped(Struct):
    stopped: list[Copy]


class StopServer(AboutCopies):
    """Stops a server's copies until a call or a new session needs one. Calls in flight fail."""

    method = "servers.stop"
    result = Stopped


class LogLines(Struct):
    """`entries` has the same lines with their times, and the marks between runs."""

    lines: list[str]
    entries: list[LogEntry]


class ServerLogs(AboutCopies, kw_only=True):
    """Returns a server's recent stderr. With `follow`, later lines come as ServerLog events."""

    method = "servers.logs"
    result = LogLines
    follow: bool = False
    last: LineCount | None = None
