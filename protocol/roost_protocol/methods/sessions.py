"""Methods that begin and end a session, and answer its questions."""

from typing import Any, Literal

from msgspec import Struct

from roost_protocol.methods.base import InSession, Params
from roost_protocol.records import (
    AgentSettings,
    Decision,
    NamingStyle,
)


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


class ServerInstructions(Struct):
    instructions: dict[str, str]


class ListInstructions(InSession):
    """Returns what each of the session's servers says about its use, by server. Starts none."""

    method = "servers.instructions"
    result = ServerInstructions


class StartSession(SessionOptions, kw_only=True):
    """Starts a session. The connection gets its `events`: by default all but ToolStart and ToolEnd.

    A project's `one_shot` sessions count as one, whose servers linger. `approvals` and
    `elicitation` say which questions the client answers; with `approves_for_agents` it is also
    asked for agents that cannot ask their user. `client` names the program.
    """

    method = "session.start"
    result = SessionStarted
    warm_up: Literal["background", "wait", "none"] = "background"
    approvals: bool = False
    elicitation: bool = False
    approves_for_agents: bool = False
    client: str | None = None
    one_shot: bool = False
    events: list[str] | None = None


class EndSession(InSession):
    """Ends a session and cancels its calls."""

    method = "session.end"


class AnswerApproval(Params, kw_only=True):
    """Answers an ApprovalRequested event."""

    method = "approval.answer"
    approval_id: str
    decision: Decision


class AnswerElicitation(Params, kw_only=True):
    """Answers an ElicitationRequested event. A field that is left out gets its default."""

    method = "elicitation.answer"
    elicitation_id: str
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None


class AttachGateway(SessionOptions, kw_only=True):
    """Opens the connection as an MCP server for a new session, as `roost mcp` does.

    Only `daemon.info` may come before it. With `server`, it stands in for that one server. After a
    reconnect, `replay` holds the lines with which the agent set up its conversation, and
    `last_request_id` is the id of the last request that an earlier daemon sent to the agent.
    `spool` is for `roost mcp` alone, which then hands its stdin and stdout to the daemon.
    """

    method = "gateway.attach"
    server: str | None = None
    search: bool = False
    replay: list[str] = []
    last_request_id: int = 0
    spool: Literal[1] | None = None
