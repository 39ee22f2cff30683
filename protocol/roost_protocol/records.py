"""Wire types that several methods and events share."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

ServerState = Literal["idle", "connecting", "connected", "failed", "disabled"]
NamingStyle = Literal["qualified", "flat"]
Role = Literal["spare", "claimed", "shared"]
Decision = Literal["once", "session", "deny"]


class Tool(Struct, rename="camel"):
    """A tool as a session sees it. Any further field that the server sent is passed on too."""

    name: str
    server: str
    tool: str
    input_schema: dict[str, Any]
    description: str | None = None
    title: Any = None
    output_schema: Any = None
    annotations: Any = None


class ShownEntry(Struct, kw_only=True):
    """A config entry as written: placeholders unexpanded, secrets masked."""

    name: str
    source: str
    command: str | None = None
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    # Other keys that decide what the server gets to see, such as `inherit_env`.
    grants: dict[str, str] = {}


class Prompt(Struct):
    """A prompt as a session sees it. Any further field that the server sent is passed on too."""

    name: str
    server: str
    prompt: str
    description: Any = None
    title: Any = None
    arguments: Any = None


class Resource(Struct, rename="camel"):
    """A resource, or a template with `uriTemplate`. Any further field is passed on too."""

    server: str
    uri: str | None = None
    uri_template: str | None = None
    name: Any = None
    description: Any = None
    title: Any = None
    mime_type: Any = None


class Copy(Struct, kw_only=True):
    """One process or connection of an entry. Its `id` lasts through restarts.

    `project` is null if all projects share it, and `source` is its entry's file. `sessions` has the
    ids of those that rely on it, and `agents` their clients' names. `calls` counts those that
    ended, and `errors` those that were not ok.
    """

    id: str
    name: str
    project: str | None
    state: ServerState
    role: Role
    source: str = ""
    error: str | None = None
    needs_login: bool = False
    protocol: str | None = None
    pid: int | None = None
    memory_bytes: int | None = None
    uptime_seconds: float | None = None
    restarts: int = 0
    tool_count: int = 0
    calls: int = 0
    errors: int = 0
    calls_in_flight: int = 0
    sessions: list[str] = []
    agents: list[str] = []


class LogEntry(Struct):
    """A line of a server's log. A mark is Roost's own, and says why a run began or ended."""

    time: datetime
    copy_id: str
    line: str
    is_mark: bool = False


class ServerStatus(ShownEntry, kw_only=True):
    """A configured server and what it is doing. `copies` has all that run in the project."""

    state: ServerState
    tool_count: int = 0
    error: str | None = None
    needs_trust: bool = False
    needs_login: bool = False
    protocol: str | None = None
    era: Literal["legacy", "modern"] | None = None
    pid: int | None = None
    uptime_seconds: float | None = None
    restarts: int = 0
    sessions: int = 0
    memory_bytes: int | None = None
    copies: list[Copy] = []


class Parameter(Struct):
    """One top-level property of a tool's input schema."""

    name: str
    param_type: str
    required: bool
    description: str


class ToolSummary(Struct):
    """`name` is the server's own; `qualified_name` is the one to call in this session."""

    name: str
    qualified_name: str
    description: str
    parameters: list[Parameter]


class ServerSummary(Struct):
    """A server and the tools that it gives this session."""

    name: str
    state: ServerState
    command: str | None
    args: list[str]
    url: str | None
    tools: list[ToolSummary]


class AgentSettings(Struct):
    """The `agent` block of Roost's settings."""

    model: str | None = None
    base_url: str | None = None
    max_steps: int | None = None


class Finding(Struct):
    """One line of `roost doctor`."""

    level: Literal["ok", "note", "fault"]
    subject: str
    message: str
    remedy: str | None = None
