"""The ways in which a request to a peer can fail."""

from roost_protocol.codec import ErrorBody
from roost_protocol.errors import Code


class Refused(Exception):
    """The peer answered with a JSON-RPC error."""

    def __init__(self, body: ErrorBody) -> None:
        super().__init__(f"{body.message} (error {body.code})")
        self.body = body


class NoReply(Exception):
    """No reply came. `code` says whether the request may have run; `passing`, if time may help."""

    def __init__(
        self,
        reason: str,
        code: Code = Code.SERVER_UNAVAILABLE,
        *,
        passing: bool = True,
        needs_login: bool = False,
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.passing = passing and not needs_login
        self.needs_login = needs_login


class Rejected(NoReply):
    """The server did not take the request as MCP, just as a server of the other era would not."""


def code_of(error: Exception) -> int | None:
    """The JSON-RPC code that the peer gave, if it gave one."""
    return error.body.code if isinstance(error, Refused) else None
