"""Methods that begin and end a session, and answer its questions."""

from typing import Literal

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


class AnswerApproval(Params, kw_only=True):
    """Answers an ApprovalRequested event."""

    method = "approval.answer"
    approval_id: str
    decision: Decision


class AttachGateway(SessionOptions, kw_only=True):
    """Starts a session and turns the connection into an MCP server for it, as `roost mcp` does.

    `replay` holds the agent's `initialize` and `subscriptions/listen` lines after a reconnect.
    """

    method = "gateway.attach"
    search: bool = False
    replay: list[str] = []
