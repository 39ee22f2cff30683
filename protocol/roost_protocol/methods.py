"""Every method of the socket API: a params type that names the method and its result.

The daemon's dispatch, `rpc.discover` and the tables of docs/protocol.md are all made from these.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Raw, Struct, field

from roost_protocol.codec import EMPTY_OBJECT, RequestId
from roost_protocol.records import (
    AgentSettings,
    Decision,
    Finding,
    NamingStyle,
    ServerStatus,
    ShownEntry,
    Tool,
)

Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class Done(Struct):
    """An empty result."""


class Params(Struct, kw_only=True):
    method: ClassVar[str]
    result: ClassVar[Any] = Done


class InSession(Params, kw_only=True):
    """`session_id` may be left out on a connection that has exactly one session."""

    session_id: str | None = None


class AboutServer(InSession, kw_only=True):
    name: str


class DaemonStatus(Struct):
    version: str
    protocol: int
    pid: int
    instance: str
    socket: str
    uptime_seconds: float
    sessions: int
    servers: int
    log_file: str | None


class DaemonInfo(Params):
    """Says which daemon this is. `instance` is new at each start."""

    method = "daemon.info"
    result = DaemonStatus


class DaemonShutdown(Params):
    """Stops every server, then the daemon. The connection closes when all are gone."""

    method = "daemon.shutdown"


class SessionOptions(Params, kw_only=True, forbid_unknown_fields=True):
    """Unknown fields are refused: a misspelt filter would expose tools."""

    cwd: str
    env: dict[str, str]
    config: str | None = None
    naming: NamingStyle | None = None
    tools: list[str] | None = None
    include_tools: list[str] = []
    exclude_tools: list[str] = []


class SessionStarted(Struct):
    session_id: str
    project: str
    agent: AgentSettings


class StartSession(SessionOptions, kw_only=True):
    """Starts a session. The connection gets its `events`: by default all but ToolStart and ToolEnd.

    A project's `one_shot` sessions count as one for servers with `"share": "session"`.
    """

    method = "session.start"
    result = SessionStarted
    warm_up: Literal["background", "wait", "none"] = "background"
    approvals: bool = False
    one_shot: bool = False
    events: list[str] | None = None


class EndSession(InSession):
    """Ends a session and cancels its calls."""

    method = "session.end"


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


class Edited(Struct):
    file: str
    backup: str | None
    uncovered: str | None
    notes: list[str]


class AddServer(AboutServer, kw_only=True):
    """Writes `entry` to the user's file, the project's, or the session's `config` file."""

    method = "servers.add"
    result = Edited
    entry: dict[str, Any]
    project: bool = False


class RemoveServer(AboutServer):
    """Removes the entry in force. `uncovered` names the file whose entry now applies, if any."""

    method = "servers.remove"
    result = Edited


class LogLines(Struct):
    lines: list[str]


class ServerLogs(AboutServer, kw_only=True):
    """Returns a server's recent stderr. With `follow`, later lines come as ServerLog events."""

    method = "servers.logs"
    result = LogLines
    follow: bool = False


class ToolList(Struct):
    tools: list[Tool]


class ListTools(InSession, kw_only=True):
    """Lists the session's tools, or a turn's; with `match`, those that fit a name or glob."""

    method = "tools.list"
    result = ToolList
    turn_id: str | None = None
    match: str | None = None


class DescribeTool(InSession, kw_only=True):
    """Returns one tool, starting only the server that has it."""

    method = "tools.describe"
    result = Tool
    name: str


class SearchTools(InSession, kw_only=True):
    """Finds tools by words in their names, descriptions and parameters, best first."""

    method = "tools.search"
    result = ToolList
    query: str
    limit: Annotated[int, Meta(ge=1, le=1000)] = 10


class CallTool(InSession, kw_only=True, forbid_unknown_fields=True):
    """Calls a tool and returns the server's result, untouched."""

    method = "tools.call"
    result = dict[str, Any]
    name: str
    arguments: Raw = field(default_factory=lambda: EMPTY_OBJECT)
    turn_id: str | None = None
    timeout_seconds: Seconds | None = None


class TurnStarted(Struct):
    turn_id: str
    tools: list[Tool]


class StartTurn(InSession):
    """Freezes the names and schemas of the session's tools."""

    method = "turn.start"
    result = TurnStarted


class EndTurn(InSession, kw_only=True):
    """Ends a turn; without `turn_id`, the newest."""

    method = "turn.end"
    turn_id: str | None = None


class Cancelled(Struct):
    cancelled: bool


class CancelRequest(Params, kw_only=True):
    """Cancels a request of this connection, which then fails as CANCELLED."""

    method = "request.cancel"
    result = Cancelled
    id: RequestId


class AnswerApproval(Params, kw_only=True):
    """Answers an ApprovalRequested event."""

    method = "approval.answer"
    approval_id: str
    decision: Decision


class AboutProject(Params, kw_only=True):
    """`project` is any folder in it. `env` locates the user's files; default: the session's."""

    project: str
    env: dict[str, str] | None = None


class ProjectTrust(Struct):
    project: str
    digest: str
    trusted: bool
    servers: list[ShownEntry]
    # The servers that are new or changed since the project was trusted.
    changed: list[str]


class ShowTrust(AboutProject):
    """Shows what a project's files would run, with the digest that `trust.grant` needs."""

    method = "trust.show"
    result = ProjectTrust


class GrantTrust(AboutProject, kw_only=True):
    """Trusts the entries that were shown. Fails if they have changed since."""

    method = "trust.grant"
    result = ProjectTrust
    digest: str


class Revoked(Struct):
    project: str
    revoked: bool


class RevokeTrust(AboutProject):
    """Forgets a project's trust. Its servers finish their calls and stop."""

    method = "trust.revoke"
    result = Revoked


class Findings(Struct):
    findings: list[Finding]


class CheckConfig(Params, kw_only=True):
    """Examines the config as a session would read it. Starts no server."""

    method = "config.check"
    result = Findings
    cwd: str
    env: dict[str, str]
    config: str | None = None


class Subscribed(Struct):
    instance: str
    seq: int
    gap: bool


class Subscribe(Params, kw_only=True):
    """Follows the events of all sessions, or of one, and first replays those after `since`.

    `gap` is true if some of those are gone, or if `instance` is another daemon's.
    """

    method = "events.subscribe"
    result = Subscribed
    session_id: str | None = None
    types: list[str] | None = None
    since: Annotated[int, Meta(ge=0)] | None = None
    instance: str | None = None


class AttachGateway(SessionOptions, kw_only=True):
    """Starts a session and turns the connection into an MCP server for it, as `roost mcp` does.

    `replay` holds the agent's `initialize` and `subscriptions/listen` lines after a reconnect.
    """

    method = "gateway.attach"
    search: bool = False
    replay: list[str] = []


class Discover(Params):
    """Returns an OpenRPC document of this API."""

    method = "rpc.discover"
    result = dict[str, Any]


METHODS: dict[str, type[Params]] = {
    kind.method: kind
    for kind in list(globals().values())
    if isinstance(kind, type) and issubclass(kind, Params) and "method" in vars(kind)
}
