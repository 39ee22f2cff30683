"""What all channels to a server have in common. A channel moves messages, and says when it ends."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import ClassVar, Protocol

from roost_protocol import limits
from roost_protocol.codec import Notification, Outgoing
from roost_protocol.errors import Code
from roost_protocol.framing import Line, Oversized
from roostd.config.launch import Launch
from roostd.host.spawner import Child
from roostd.mcp.catalog import Item
from roostd.rpc.errors import NoReply
from roostd.servers.output import Output

TOO_LARGE = f"its reply is larger than the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB"


class Reader(Protocol):
    """What a channel needs of the peer that it serves."""

    @property
    def waiting(self) -> Mapping[Hashable, object]:
        """The requests that have no reply yet, by id."""

    def receive_lines(self, lines: list[Line | Oversized]) -> None: ...

    def receive(self, line: Line, within: int | None = None) -> None: ...

    def fail(self, request_id: Hashable, error: Exception) -> bool: ...

    def hang_up(self, error: Exception) -> None: ...

    def relist(self) -> None:
        """Has the server's lists fetched again, since news of a change may have been missed."""

    async def renew(self) -> None:
        """Repeats the handshake, for a server that has forgotten its session."""


class ServerChannel(ABC):
    is_http: ClassVar[bool] = False

    peer: Reader

    def __init__(self, launch: Launch, output: Output) -> None:
        self.launch = launch
        self.output = output
        self.loop = asyncio.get_running_loop()
        self.child: Child | None = None
        # The revision in use, and the server's tools: HTTP repeats parts of both in headers.
        self.version: str | None = None
        self.tools: Mapping[str, Item] = {}
        # False from the first sign of the end. `lost` follows, with the reason.
        self.is_usable = True
        self.lost: asyncio.Future[NoReply] = self.loop.create_future()
        self.writable = asyncio.Event()
        self.writable.set()

    @abstractmethod
    async def open(self) -> None:
        """Raises NoReply."""

    @abstractmethod
    async def close(self) -> None:
        """Releases everything, in bounded time. Safe after a failed or cancelled `open`."""

    @abstractmethod
    def send(self, message: Outgoing, within: Hashable = None) -> None: ...

    async def confirm_handshake(self, message: Notification) -> None:
        """Sends the handshake's last message, and returns once no request can overtake it."""
        self.send(message)

    def lose(self, reason: str, *, needs_login: bool = False) -> None:
        """The connection is over: whatever was sent and not answered has an unknown outcome."""
        self.is_usable = False
        self.writable.set()
        if not self.lost.done():
            # An outage of the network passes, and no call may come to find that out.
            self.lost.set_result(NoReply(reason, passing=self.is_http, needs_login=needs_login))
            self.peer.hang_up(NoReply(reason, Code.OUTCOME_UNKNOWN))
