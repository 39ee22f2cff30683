"""Handles the methods that are about the daemon itself, and the connection to it."""

import os
import time

from roost_protocol import PROTOCOL_VERSION, __version__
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


@handler
async def cancel_request(request: Request, params: CancelRequest) -> Cancelled:
    return Cancelled(request.connection.cancel(params.id))


@handler
async def subscribe(request: Request, params: Subscribe) -> None:
    connection, since = request.connection, params.since
    daemon = connection.daemon
    interest = Interest(params.session_id, kinds_named(params.types))
    is_other_daemon = params.instance not in (None, daemon.instance)
    gap = since is not None and (is_other_daemon or not daemon.bus.can_replay(since))
    connection.reply(request.request_id, Subscribed(daemon.instance, daemon.bus.seq, gap))
    daemon.bus.subscribe(connection, interest, None if is_other_daemon else since)


@handler
async def daemon_info(request: Request, params: DaemonInfo) -> DaemonStatus:
    daemon = request.connection.daemon
    return DaemonStatus(
        version=__version__,
        protocol=PROTOCOL_VERSION,
        pid=os.getpid(),
        instance=daemon.instance,
        socket=daemon.socket_path,
        uptime_seconds=round(time.monotonic() - daemon.started, 3),
        sessions=len(daemon.sessions),
        servers=sum(slot.server.is_running for slot in daemon.pool.slots.values()),
        log_file=daemon.log_file,
    )


@handler
async def shut_down(request: Request, params: DaemonShutdown) -> Done:
    request.connection.daemon.request_stop("a client asked for it")
    return Done()


@handler
async def discover(request: Request, params: Discover) -> object:
    from roost_protocol import openrpc

    return openrpc.document()
