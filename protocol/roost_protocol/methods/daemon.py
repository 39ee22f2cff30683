"""Methods about the daemon itself, and about the connection to it."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from roost_protocol.codec import RequestId
from roost_protocol.methods.base import Params


class DaemonStatus(Struct):
    version: str
    protocol: int
    pid: int
    instance: str
    socket: str
    uptime_seconds: float
    sessions: int
    servers: int
    log_file: str | None


class DaemonInfo(Params):
    """Says which daemon this is. `instance` is new at each start."""

    method = "daemon.info"
    result = DaemonStatus


class DaemonShutdown(Params):
    """Stops every server, then the daemon. The connection closes when all are gone."""

    method = "daemon.shutdown"


class Cancelled(Struct):
    cancelled: bool


class CancelRequest(Params, kw_only=True):
    """Cancels a request of this connection, which then fails as CANCELLED."""

    method = "request.cancel"
    result = Cancelled
    id: RequestId


class Subscribed(Struct):
    instance: str
    seq: int
    gap: bool


class Subscribe(Params, kw_only=True):
    """Follows the events of all sessions, or of one, and first replays those after `since`.

    `gap` is true if some of those are gone, or if `since` or `instance` is another daemon's.
    """

    method = "events.subscribe"
    result = Subscribed
    session_id: str | None = None
    types: list[str] | None = None
    since: Annotated[int, Meta(ge=0)] | None = None
    instance: str | None = None


class Discover(Params):
    """Returns an OpenRPC document of this API."""

    method = "rpc.discover"
    result = dict[str, Any]
