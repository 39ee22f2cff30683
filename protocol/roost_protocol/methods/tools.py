"""Methods that find and call tools, also within a turn."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from roost_protocol.codec import EMPTY_OBJECT
from roost_protocol.methods.base import InSession, Seconds
from roost_protocol.records import (
    Tool,
)


class ToolList(Struct):
    tools: list[Tool]


class ListTools(InSession, kw_only=True):
    """Lists the session's tools, or a turn's; with `match`, those that fit a name or glob.

    With `start`, it first starts the servers that the name in `match` could mean.
    """

    method = "tools.list"
    result = ToolList
    turn_id: str | None = None
    match: str | None = None
    start: bool = False


class DescribeTool(InSession, kw_only=True):
    """Returns one tool, starting only the server that has it.

    With `loose`, any unambiguous name will do: `server.tool`, either style, or the tool's own,
    which may start every server. With `to_call`, a denial enters the history as that of a call.
    """

    method = "tools.describe"
    result = Tool
    name: str
    loose: bool = False
    to_call: bool = False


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
