"""The socket API: one handler for each params type of `roost_protocol.methods`."""

import os
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Raw, Struct

from roost_protocol import PROTOCOL_VERSION, __version__, limits, methods
from roost_protocol.codec import EMPTY_OBJECT, Members, Message, RequestId
from roost_protocol.errors import Code, RoostError
from roost_protocol.methods import Done
from roost_protocol.text import did_you_mean
from roostd.api.connection import Connection
from roostd.config import trust
from roostd.config.files import Files, unwatched
from roostd.config.loader import Config
from roostd.config.locations import Locations
from roostd.events import Interest, kinds_named
from roostd.sessions import calls, lookup, status
from roostd.sessions.session import Session


class Caller(Struct, gc=False):
    connection: Connection
    request_id: RequestId | None

    def session(self, params: methods.InSession) -> Session:
        sessions = self.connection.sessions
        if params.session_id in sessions:
            return sessions[params.session_id or ""]
        if params.session_id is None and len(sessions) == 1:
            return next(iter(sessions.values()))
        raise RoostError(
            Code.UNKNOWN_SESSION,
            "No such session on this connection. Pass the `session_id` that session.start gave.",
        )

    def locations(self, params: methods.AboutProject) -> Locations:
        if not os.path.isabs(params.project) or not os.path.isdir(params.project):
            raise RoostError(Code.INVALID_PARAMS, "`project` must be a folder's absolute path.")
        session_envs = (session.config.env for session in self.connection.sessions.values())
        return Locations(params.project, params.env or next(session_envs, os.environ))


Handler = TypeVar("Handler", bound=Callable[[Caller, Any], Awaitable[object]])
_HANDLERS: dict[str | None, tuple[Callable[[Raw], Any], Callable[..., Awaitable[object]]]] = {}
_NO_PARAMS = (Raw(b"null"), Raw(b"[]"))


def handler(function: Handler) -> Handler:
    kind = get_type_hints(function)["params"]
    _HANDLERS[kind.method] = (msgspec.json.Decoder(kind).decode, function)
    return function


def dispatch(connection: Connection, message: Message) -> Awaitable[object]:
    if message.method not in _HANDLERS:
        name = (message.method or "")[:100]
        hint = did_you_mean(name, methods.METHODS) or " `rpc.discover` lists the methods."
        raise RoostError(Code.METHOD_NOT_FOUND, f"Unknown method '{name}'.{hint}")
    decode, function = _HANDLERS[message.method]
    try:
        params = decode(EMPTY_OBJECT if message.params in _NO_PARAMS else message.params)
    except msgspec.DecodeError as error:
        raise RoostError(
            Code.INVALID_PARAMS, f"Bad params for {message.method}: {error}."
        ) from None
    return function(Caller(connection, message.id), params)


@handler
def call_tool(caller: Caller, params: methods.CallTool) -> Awaitable[Members]:
    return calls.call_tool(
        caller.session(params),
        caller.request_id,
        params.name,
        params.arguments,
        params.turn_id,
        params.timeout_seconds,
    )


@handler
async def list_tools(caller: Caller, params: methods.ListTools) -> object:
    session = caller.session(params)
    tools = session.turn(params.turn_id) if params.turn_id else await session.current_tools()
    if params.match is None:
        return {"tools": tools.records()}
    return {"tools": [route.record() for route in tools.matching(params.match)]}


@handler
async def describe_tool(caller: Caller, params: methods.DescribeTool) -> object:
    session = caller.session(params)
    route = session.tools.routes.get(params.name) or await lookup.discover(session, params.name)
    calls.refuse_unless_listed(route, route.verdict)
    return route.record()


@handler
async def search_tools(caller: Caller, params: methods.SearchTools) -> object:
    from roostd.sessions.search import search

    found = await search(await caller.session(params).current_tools(), params.query, params.limit)
    return {"tools": [route.record() for route in found]}


@handler
async def start_turn(caller: Caller, params: methods.StartTurn) -> object:
    session = caller.session(params)
    tools = await session.current_tools()
    return {"turn_id": session.start_turn(tools), "tools": tools.records()}


@handler
async def end_turn(caller: Caller, params: methods.EndTurn) -> Done:
    session = caller.session(params)
    session.end_turn(params.turn_id or next(reversed(session.turns), ""))
    return Done()


@handler
async def start_session(caller: Caller, params: methods.StartSession) -> methods.SessionStarted:
    connection = caller.connection
    if len(connection.sessions) >= limits.SESSIONS:
        raise RoostError(Code.LIMIT, f"A connection may have {limits.SESSIONS} sessions. End one.")
    session = connection.daemon.start_session(params, connection)
    connection.sessions[session.id] = session
    if params.warm_up == "wait":
        try:
            await session.announcer.warm.wait()
        except BaseException:
            connection.end_session(session, "its start was cancelled")
            raise
    config = session.config
    return methods.SessionStarted(session.id, config.locations.project, config.settings.agent)


@handler
async def end_session(caller: Caller, params: methods.EndSession) -> Done:
    caller.connection.end_session(caller.session(params), "its client ended it")
    return Done()


@handler
async def list_servers(caller: Caller, params: methods.ListServers) -> methods.ServerList:
    session = caller.session(params)
    tags = caller.connection.daemon.spawner.tags
    servers = await status.describe(list(session.members.values()), tags)
    return methods.ServerList(servers, session.notes())


@handler
async def restart_server(caller: Caller, params: methods.RestartServer) -> object:
    session = caller.session(params)
    if session.member(params.name).lease is None:
        session.reload()  # Its command may have been installed since.
    member = session.member(params.name)
    lease = member.require_lease()
    lease.use()
    await lease.server.restart()
    if lease.server.state != "connected":
        raise lease.server.unavailable()
    return (await status.describe([member], caller.connection.daemon.spawner.tags))[0]


@handler
async def server_logs(caller: Caller, params: methods.ServerLogs) -> methods.LogLines:
    session = caller.session(params)
    lease = session.member(params.name).require_lease()
    if params.follow:
        session.follow(params.name)
    return methods.LogLines(lease.server.output.recent())


@handler
async def add_server(caller: Caller, params: methods.AddServer) -> methods.Edited:
    from roostd.config import edits

    config = caller.session(params).config
    edited = edits.add(config, params.name, params.entry, to_project=params.project)
    caller.connection.daemon.apply_edits()
    return edited


@handler
async def remove_server(caller: Caller, params: methods.RemoveServer) -> methods.Edited:
    from roostd.config import edits

    session = caller.session(params)
    edited = edits.remove(session.config, session.member(params.name).definition)
    caller.connection.daemon.apply_edits()
    return edited


@handler
async def show_trust(caller: Caller, params: methods.ShowTrust) -> methods.ProjectTrust:
    return trust.show(caller.locations(params))


@handler
async def grant_trust(caller: Caller, params: methods.GrantTrust) -> methods.ProjectTrust:
    granted = trust.grant(caller.locations(params), params.digest)
    caller.connection.daemon.apply_edits()
    return granted


@handler
async def revoke_trust(caller: Caller, params: methods.RevokeTrust) -> methods.Revoked:
    locations = caller.locations(params)
    was_trusted = trust.revoke(locations)
    caller.connection.daemon.apply_edits()
    return methods.Revoked(locations.project, was_trusted)


@handler
async def check_config(caller: Caller, params: methods.CheckConfig) -> methods.Findings:
    from roostd.config.doctor import examine

    config = Config(params.cwd, params.env, params.config, Files(unwatched))
    return methods.Findings(examine(config, caller.connection.daemon.pool.last_failure))


@handler
async def cancel_request(caller: Caller, params: methods.CancelRequest) -> methods.Cancelled:
    return methods.Cancelled(caller.connection.cancel(params.id))


@handler
async def answer_approval(caller: Caller, params: methods.AnswerApproval) -> Done:
    for session in caller.connection.sessions.values():
        if session.approvals.answer(params.approval_id, params.decision):
            return Done()
    message = f"No call of this connection waits for approval '{params.approval_id}'."
    raise RoostError(Code.INVALID_PARAMS, message)


@handler
async def subscribe(caller: Caller, params: methods.Subscribe) -> None:
    connection, since = caller.connection, params.since
    daemon = connection.daemon
    interest = Interest(params.session_id, kinds_named(params.types))
    is_other_daemon = params.instance not in (None, daemon.instance)
    gap = since is not None and (is_other_daemon or not daemon.bus.can_replay(since))
    connection.reply(caller.request_id, methods.Subscribed(daemon.instance, daemon.bus.seq, gap))
    daemon.bus.subscribe(connection, interest, None if is_other_daemon else since)


@handler
async def attach_gateway(caller: Caller, params: methods.AttachGateway) -> None:
    from roostd.api.gateway import Gateway

    gateway = Gateway(caller.connection, params)
    caller.connection.reply(caller.request_id, Done())
    gateway.take_over(params.replay)


@handler
async def daemon_info(caller: Caller, params: methods.DaemonInfo) -> methods.DaemonStatus:
    daemon = caller.connection.daemon
    return methods.DaemonStatus(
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
async def shut_down(caller: Caller, params: methods.DaemonShutdown) -> Done:
    caller.connection.daemon.request_stop("a client asked for it")
    return Done()


@handler
async def discover(caller: Caller, params: methods.Discover) -> object:
    from roost_protocol import openrpc

    return openrpc.document()
