"""The event stream. Each event is the params of an `event` notification."""

from datetime import UTC, datetime
from typing import Any, Literal, get_args

from msgspec import Struct

from roost_protocol.codec import RequestId
from roost_protocol.records import ServerState, ServerSummary

CallStatus = Literal["ok", "error", "failed", "timeout", "cancelled"]
Direction = Literal["to", "from"]


class BaseEvent(Struct, tag_field="type", tag=True, kw_only=True, gc=False):
    """The daemon fills in these fields when it publishes the event."""

    seq: int = 0
    time: datetime = datetime.fromtimestamp(0, UTC)
    session_id: str | None = None


class SessionStart(BaseEvent):
    """A session began."""

    cwd: str


class SessionEnd(BaseEvent):
    """A session ended."""

    reason: str


class ExtensionRefreshed(BaseEvent):
    """The session's servers and tools: empty at first, whole after warm-up and on each change."""

    mcp_servers: list[ServerSummary]


class InfoBlockStart(BaseEvent):
    """Opens a grouped notice, such as the warm-up's."""

    id: str
    header: str
    loading: bool


class InfoBlockAppend(BaseEvent):
    """Adds a line to a grouped notice. `loading` is false on its last line."""

    id: str
    detail: str
    loading: bool = True


class Info(BaseEvent):
    """A note for the user."""

    message: str


class ServerStateChanged(BaseEvent):
    """One of the session's servers changed state."""

    name: str
    state: ServerState
    error: str | None = None


class ServerLog(BaseEvent):
    """A line of a server's stderr. Private, after `servers.logs` or `copies.logs` with `follow`."""

    name: str
    line: str
    copy_id: str = ""
    is_mark: bool = False


class Trace(BaseEvent):
    """A message to or from a server, with secrets masked. Private, after `trace.start`.

    `text` is JSON unless it `is_cut`. `skipped` counts those left out just before this one.
    """

    server: str
    copy_id: str
    direction: Direction
    size: int
    text: str
    is_cut: bool = False
    skipped: int = 0


class TurnStart(BaseEvent):
    """A turn froze the session's tools."""

    turn_id: str
    tool_count: int


class TurnEnd(BaseEvent):
    """A turn ended."""

    turn_id: str


class ToolStart(BaseEvent):
    """A call passed the rules. `request_id` is the id of the request that made it."""

    call_id: int
    tool: str
    request_id: RequestId | None


class ToolUpdate(BaseEvent):
    """The server reported progress."""

    call_id: int
    tool: str
    request_id: RequestId | None
    progress: float
    total: float | None = None
    message: str | None = None


class ToolEnd(BaseEvent):
    """A call ended. `error` is a result with `isError`; `failed` is no result at all."""

    call_id: int
    tool: str
    status: CallStatus
    duration_ms: float


class ApprovalRequested(BaseEvent):
    """A call waits for `approval.answer`. Private. `agent` is set if the call is an agent's."""

    approval_id: str
    tool: str
    request_id: RequestId | None
    arguments: Any
    agent: str | None = None
    server: str = ""
    project: str = ""


class ElicitationRequested(BaseEvent):
    """A server waits for `elicitation.answer`. Private. `params` are those of its request."""

    elicitation_id: str
    server: str
    request_id: RequestId | None
    params: dict[str, Any]


class QuestionWithdrawn(BaseEvent):
    """The approval or elicitation with this `id` needs no answer any more. Private."""

    id: str


class Goodbye(BaseEvent):
    """The daemon is about to close this connection."""

    reason: str


Event = (
    SessionStart
    | SessionEnd
    | ExtensionRefreshed
    | InfoBlockStart
    | InfoBlockAppend
    | Info
    | ServerStateChanged
    | ServerLog
    | Trace
    | TurnStart
    | TurnEnd
    | ToolStart
    | ToolUpdate
    | ToolEnd
    | ApprovalRequested
    | ElicitationRequested
    | QuestionWithdrawn
    | Goodbye
)

EVENT_TYPES: dict[str, type[BaseEvent]] = {kind.__name__: kind for kind in get_args(Event)}
