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


class RoostError(Exception):
    """A failure whose message names the cause and the remedy."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def to_wire(self) -> dict[str, object]:
        error = {"code": int(self.code), "message": self.message}
        return error if self.data is None else {**error, "data": self.data}
