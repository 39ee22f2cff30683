"""What the two kinds of gateway have in common: an agent's requests, and the answers' envelopes."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Protocol

from msgspec import Struct

from roost_protocol.codec import Members
from roostd.mcp.call import Call
from roostd.mcp.eras import Era
from roostd.mcp.kinds import Kind
from roostd.sessions.session import Session


class Asked(Struct, gc=False):
    """One request of an agent. `params` and `meta` are split into members, and no further."""

    key: Hashable
    method: str
    params: Members
    meta: Members
    era: Era


class Conversation(Protocol):
    """What a stand-in needs of its gateway."""

    session: Session
    # The revision that the agent speaks.
    version: str

    def new_call(self, asked: Asked) -> Call: ...

    def forward(self, call: Call) -> None: ...

    def answer(self, asked: Asked, work: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        """Replies with what `work` returns, in the envelope of the request's era."""

    def forward_own(self, call: Call) -> None:
        """Forwards a call of the gateway's own, whose outcome is not for the agent."""

    async def result_of(self, call: Call) -> Members:
        """Does the same, and waits for the result."""


class StandIn(Protocol):
    """The MCP server that the agent sees: one of the user's servers, or all of them as one."""

    async def ready(self) -> None:
        """Waits until `announces` can be answered."""

    async def introduce(self, asked: Asked, version: str) -> dict[str, Any]: ...

    def is_known_as_legacy(self) -> bool:
        """Whether `server/discover` can be refused without starting a server."""

    async def list(self, asked: Asked, kind: Kind) -> dict[str, Any] | None:
        """None has the request forwarded like any other."""

    def offer_of(self, kind: Kind) -> object:
        """A value that changes whenever the agent's list of that kind does."""

    def announces(self, kind: Kind) -> bool: ...

    def aim(self, call: Call) -> None:
        """Sends on a call for anything that the gateway does not answer itself."""

    def result_for(self, call: Call) -> Members:
        """The ended call's result as the agent gets it. Raises RoostError for an error."""
