"""Methods that show and steer the whole daemon. They need no session."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_protocol.methods.base import Params
from roost_protocol.methods.daemon import DaemonStatus
from roost_protocol.methods.servers import LineCount, LogLines
from roost_protocol.records import Copy, Prompt, Resource, Tool


class LiveSession(Struct, kw_only=True):
    """`agent` is its client's name. `is_agent`: it came through `roost mcp`."""

    id: str
    agent: str | None
    project: str
    is_agent: bool
    calls: int
    errors: int


class LiveCall(Struct, kw_only=True):
    """A call in flight. `copy_id` is null until it has reached a server."""

    session_id: str
    agent: str | None
    server: str
    copy_id: str | None
    method: str
    tool: str
    seconds: float


class Overview(Struct, kw_only=True):
    """`calls` has the oldest of those in flight. The totals count from the daemon's start."""

    daemon: DaemonStatus
    servers: list[Copy]
    sessions: list[LiveSession]
    calls: list[LiveCall]
    calls_in_flight: int
    total_calls: int
    total_errors: int


class ShowOverview(Params):
    """Lists the servers of all projects, the sessions, and the calls in flight."""

    method = "daemon.overview"
    result = Overview


class AboutCopy(Params, kw_only=True):
    id: str


class RestartCopy(AboutCopy):
    """Stops one copy of a server, starts it again and waits for the outcome."""

    method = "copies.restart"
    result = Copy


class StopCopy(AboutCopy):
    """Stops one copy of a server until a call or a new session needs it."""

    method = "copies.stop"


class CopyLogs(AboutCopy, kw_only=True):
    """Returns one copy's recent stderr. With `follow`, later lines come as ServerLog events."""

    method = "copies.logs"
    result = LogLines
    follow: bool = False
    last: LineCount | None = None


class UnfollowCopy(AboutCopy):
    """Ends the `follow` of `copies.logs`."""

    method = "copies.unfollow"


class CopyCatalog(Struct):
    tools: list[Tool]
    resources: list[Resource]
    templates: list[Resource]
    prompts: list[Prompt]
    instructions: str


class ShowCatalog(AboutCopy):
    """Returns all that one copy offers, under the server's own names. Starts nothing."""

    method = "copies.catalog"
    result = CopyCatalog


class StartTrace(Params, kw_only=True, forbid_unknown_fields=True):
    """Sends each message to and from servers as a Trace event, in place of any earlier trace.

    It covers every server that fits all the filters given, also one that starts later.
    """

    method = "trace.start"
    server: str | None = None
    project: str | None = None
    copy_id: str | None = None
    most_per_second: Annotated[int, Meta(ge=1)] | None = None


class StopTrace(Params):
    """Ends this connection's trace."""

    method = "trace.stop"
