"""Stable error codes, and the exception that carries one across the socket."""

from enum import IntEnum


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603

    # Roost's own lie outside the range that JSON-RPC and MCP reserve.
    CONFIG = 1001
    UNKNOWN_SESSION = 1002
    UNKNOWN_SERVER = 1003
    UNKNOWN_TOOL = 1004
    UNKNOWN_TURN = 1005
    DENIED = 1006
    APPROVAL_REQUIRED = 1007
    SERVER_UNAVAILABLE = 1008
    SERVER_ERROR = 1009
    OUTCOME_UNKNOWN = 1010
    TIMEOUT = 1011
    CANCELLED = 1012
    LIMIT = 1013
    DAEMON_UNAVAILABLE = 1014
    UNKNOWN_PROMPT = 1015
    UNKNOWN_RESOURCE = 1016


# What docs/protocol.md and `rpc.discover` say about each code.
MEANINGS = {
    Code.PARSE_ERROR: "The line is not JSON.",
    Code.INVALID_REQUEST: "The line is not one JSON-RPC request, or its id is still in flight.",
    Code.METHOD_NOT_FOUND: "The daemon has no such method.",
    Code.INVALID_PARAMS: "A parameter is missing, unknown or of the wrong type or value.",
    Code.INTERNAL_ERROR: "The system refused the daemon something, or Roost has a bug.",
    Code.CONFIG: "A config file cannot be read or edited, or has changed since it was shown.",
    Code.UNKNOWN_SESSION: "This connection has no such session.",
    Code.UNKNOWN_SERVER: "The session's config has no server of that name.",
    Code.UNKNOWN_TOOL: "The session, or the turn, has no tool of that name.",
    Code.UNKNOWN_TURN: "The session has no such open turn.",
    Code.UNKNOWN_PROMPT: "The session has no prompt of that name.",
    Code.UNKNOWN_RESOURCE: "No server of the session has that URI, or several have.",
    Code.DENIED: "A filter, a deny rule or the user refused the call. It did not run.",
    Code.APPROVAL_REQUIRED: "An ask rule covers the tool, and the session cannot be asked.",
    Code.SERVER_UNAVAILABLE: "The server is disabled, failed or out of reach. No call ran.",
    Code.SERVER_ERROR: "The server answered with an error, or with something that is no result.",
    Code.OUTCOME_UNKNOWN: "The call may have run, but its answer was lost. It is not sent again.",
    Code.TIMEOUT: "The deadline passed. The server was told to cancel, but may have acted.",
    Code.CANCELLED: "The request was cancelled, or its session ended. A call may have acted.",
    Code.LIMIT: "A message is too large or too deep, or too many of something are open.",
    Code.DAEMON_UNAVAILABLE: "The daemon is stopping, out of reach or of another protocol version.",
}


class RoostError(Exception):
    """A failure whose message names the cause and the remedy."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def __reduce__(self) -> tuple[object, ...]:
        """`args` lacks the code, so pickle and copy could not rebuild the error from it."""
        return type(self), (self.code, self.message, self.data)

    def to_wire(self) -> dict[str, object]:
        error = {"code": int(self.code), "message": self.message}
        return error if self.data is None else {**error, "data": self.data}
