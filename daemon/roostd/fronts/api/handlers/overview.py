"""Handles the methods that show and steer the whole daemon."""

import asyncio
import heapq
import time

from roost_protocol import limits
from roost_protocol.methods.base import Done
from roost_protocol.methods.overview import (
    CopyLogs,
    LiveCall,
    LiveSession,
    Overview,
    RestartCopy,
    ShowCatalog,
    ShowOverview,
    StartTrace,
    StopCopy,
    StopTrace,
    UnfollowCopy,
)
from roost_protocol.records import Copy
from roostd.calls.forward import Forwarder
from roostd.calls.history import shown_name
from roostd.calls.trace import Listening
from roostd.daemon import Daemon
from roostd.fronts.api.dispatch import Request, handler
from roostd.fronts.api.handlers.servers import log_lines, restart, stop
from roostd.mcp import kinds
from roostd.mcp.call import Call
from roostd.servers.server import Server
from roostd.sessions.views import Route


@handler
async def show_overview(request: Request, params: ShowOverview) -> Overview:
    daemon = request.connection.daemon
    rows = await daemon.server_status.rows(daemon.roster.copies())
    forwarders = daemon.forwarders.values()
    calls = [(call, forwarder) for forwarder in forwarders for call in forwarder.calls]
    oldest = heapq.nsmallest(limits.CALLS_SHOWN, calls, key=lambda pair: pair[0].started)
    tallies = [daemon.ended_sessions, *(each.tally for each in forwarders)]
    return Overview(
        daemon=daemon.status(),
        servers=list(rows.values()),
        sessions=list(map(_live_session, forwarders)),
        calls=[_live_call(daemon, *pair) for pair in oldest],
        calls_in_flight=len(calls),
        total_calls=sum(each.calls for each in tallies),
        total_errors=sum(each.errors for each in tallies),
    )


@handler
async def restart_copy(request: Request, params: RestartCopy) -> Copy:
    daemon = request.connection.daemon
    server, sharing = daemon.roster.find(params.id)
    await restart([server])
    if row := (await daemon.server_status.rows({server: sharing})).get(server):
        return row
    raise server.unavailable()


@handler
async def stop_copy(request: Request, params: StopCopy) -> Done:
    await stop(dict([request.connection.daemon.roster.find(params.id)]))
    return Done()


@handler
def copy_logs(request: Request, params: CopyLogs) -> None:
    connection, roster = request.connection, request.connection.daemon.roster
    server, _ = roster.find(params.id)
    if params.follow:
        listening = Listening(lambda each: each.id == params.id, connection.tell)
        connection.follow(params.id, "", listening)
    request.reply(log_lines(roster.log_of([server]), params.last))


@handler
async def unfollow_copy(request: Request, params: UnfollowCopy) -> Done:
    request.connection.unfollow(params.id)
    return Done()


@handler
async def show_catalog(request: Request, params: ShowCatalog) -> object:
    server, _ = request.connection.daemon.roster.find(params.id)
    await asyncio.gather(*(_fetch(server, kind) for kind in kinds.KINDS))
    catalog = server.catalog
    found: dict[str, object] = {
        "instructions": catalog.introduction.instructions if catalog else ""
    }
    for kind in kinds.KINDS:
        items = listing.items if catalog and (listing := catalog.of(kind)) else {}
        routes = (Route(key, server.name, item, None) for key, item in items.items())
        found[f"{kind.noun}s"] = [route.record(kind) for route in routes]
    return found


@handler
def start_trace(request: Request, params: StartTrace) -> None:
    connection = request.connection

    def covers(server: Server) -> bool:
        is_global = server.launch.entry.keys.share == "global"
        return (
            params.server in (None, server.name)
            and params.copy_id in (None, server.id)
            and (is_global or params.project in (None, server.launch.project))
        )

    connection.trace(Listening(covers, connection.tell, params.most_per_second))
    request.reply(Done())


@handler
def stop_trace(request: Request, params: StopTrace) -> None:
    request.connection.trace(None)
    request.reply(Done())


def _live_session(forwarder: Forwarder) -> LiveSession:
    session = forwarder.session
    return LiveSession(
        id=session.id,
        agent=session.agent,
        project=session.config.locations.project,
        is_agent=session.config.is_agent,
        calls=forwarder.tally.calls,
        errors=forwarder.tally.errors,
    )


def _live_call(daemon: Daemon, call: Call, forwarder: Forwarder) -> LiveCall:
    lease = forwarder.session.leases.get(call.server)
    server = lease.server if lease else None
    return LiveCall(
        session_id=forwarder.session.id,
        agent=forwarder.session.agent,
        server=call.server,
        copy_id=server.id if server and call in server.audience.calls else None,
        method=call.method,
        tool=shown_name(call),
        seconds=round(time.monotonic() - call.started, 3),
    )


async def _fetch(server: Server, kind: kinds.Kind) -> None:
    """Brings a list up to date, if the server runs and offers it."""
    relister, catalog = server.relister(kind), server.catalog
    if relister and catalog and catalog.introduction.offers(kind):
        relister.want()
        if relister.is_behind:
            await relister.catch_up()
