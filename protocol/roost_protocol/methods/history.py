"""Methods that read the history of finished calls. They need no session."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from roost_protocol.methods.base import Params

Outcome = Literal["ok", "error", "failed", "timeout", "cancelled", "denied"]


class PastCall(Struct, kw_only=True):
    """`time` is when it ended. `tool` is the server's own name for the tool or prompt."""

    id: int
    time: datetime
    agent: str
    project: str
    server: str
    method: str
    tool: str
    status: Outcome
    duration_ms: float
    request_bytes: int
    result_bytes: int


class PastCalls(Struct):
    """Pass `cursor` as the next request's `after`. `notes` says why calls may be missing."""

    calls: list[PastCall]
    cursor: int
    notes: list[str]


class AboutHistory(Params, kw_only=True, forbid_unknown_fields=True):
    """`agent`, `server` and `tool` may be globs."""

    agent: str | None = None
    project: str | None = None
    server: str | None = None
    tool: str | None = None
    status: list[Outcome] | None = None
    since: Annotated[datetime, Meta(tz=True)] | None = None


class ListHistory(AboutHistory, kw_only=True):
    """Returns the newest calls that fit the filters, newest last.

    With `after`, it returns the first ones after that cursor, and with `wait` it waits for one.
    """

    method = "history.list"
    result = PastCalls
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 50
    after: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    wait: bool = False


class ToolStats(Struct, kw_only=True):
    """`errors` counts every status but ok."""

    server: str
    tool: str
    calls: int
    errors: int
    mean_ms: float
    longest_ms: float
    result_bytes: int


class HistoryStats(Struct):
    tools: list[ToolStats]
    notes: list[str]


class SumHistory(AboutHistory, kw_only=True):
    """Sums up the calls that fit the filters, by tool, the most called first."""

    method = "history.stats"
    result = HistoryStats
