"""Handles the methods that are about the daemon itself, and the connection to it."""

from roost_protocol.methods.base import Done
from roost_protocol.methods.daemon import (
    Cancelled,
    CancelRequest,
    DaemonInfo,
    DaemonShutdown,
    DaemonStatus,
    Discover,
    Subscribe,
    Subscribed,
)
from roostd.events import Interest, kinds_named
from roostd.fronts.api.dispatch import Request, handler
from roostd.rpc import refusals
lazy from roost_protocol import openrpc


@handler
def cancel_request(request: Request, params: CancelRequest) -> None:
    request.reply(Cancelled(request.connection.cancel(params.id, refusals.CANCELLED)))


@handler
def subscribe(request: Request, params: Subscribe) -> None:
    connection, since = request.connection, params.since
    daemon, bus = connection.daemon, connection.daemon.bus
    interest = Interest(params.session_id, kinds_named(params.types))
    is_other_daemon = params.instance not in (None, daemon.instance)
    gap = since is not None and (is_other_daemon or not bus.can_replay(since))
    bus.subscribe(connection, interest)
    request.reply(Subscribed(daemon.instance, bus.seq, gap))
    if since is not None and not is_other_daemon:
        bus.replay(connection, interest, since)


@handler
async def daemon_info(request: Request, params: DaemonInfo) -> DaemonStatus:
    return request.connection.daemon.status()


@handler
async def shut_down(request: Request, params: DaemonShutdown) -> Done:
    request.connection.daemon.request_stop("a client asked for it")
    return Done()


@handler
async def discover(request: Request, params: Discover) -> object:
    return openrpc.document()
