"""The one path of a tool call, for the socket API and the gateway alike."""

import asyncio
import itertools
import time

from msgspec import Raw

from roost_protocol.codec import EMPTY_OBJECT, Members, RequestId
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import CallStatus, ToolEnd, ToolStart, ToolUpdate
from roostd.calls import lookup
from roostd.mcp import wire
from roostd.servers.channels.transport import Progress
from roostd.sessions.policy import Verdict
from roostd.sessions.session import Session
from roostd.sessions.toolset import Toolset
from roostd.sessions.views import Route

_next_call_id = itertools.count(1).__next__
_LONGEST_PROGRESS_MESSAGE = 500


async def call_tool(
    session: Session,
    request_id: RequestId | None,
    name: str,
    arguments: Raw,
    turn_id: str | None = None,
    timeout_seconds: float | None = None,
) -> Members:
    if not wire.is_object(arguments):
        if arguments != wire.NULL:
            raise RoostError(Code.INVALID_PARAMS, "`arguments` must be a JSON object.")
        arguments = EMPTY_OBJECT

    if turn_id is None:
        route = session.tools.routes.get(name) or await lookup.discover(session, name)
        tools, verdict = session.tools, route.verdict
    else:
        tools = session.turn(turn_id)
        route = _route_in_turn(session, tools, name)
        verdict = _judge_now(session, tools, route)
    if verdict is not None:
        refuse_unless_listed(route, verdict)
        entry = session.member(route.server).entry
        await session.approvals.obtain(entry, route, verdict, arguments, request_id)
        # The user may have taken long.
        refuse_unless_listed(route, _judge_now(session, tools, route))

    member = session.members[route.server]
    lease = member.require_lease()
    lease.use()
    seconds = timeout_seconds or member.entry.keys.timeout_seconds or session.config.call_seconds
    call_id = _next_call_id()

    def on_progress(update: Progress) -> None:
        message = update.message and lease.launch.secrets.scrub(update.message)
        message = message and message[:_LONGEST_PROGRESS_MESSAGE]
        session.emit(ToolUpdate(call_id, name, request_id, update.progress, update.total, message))

    session.emit(ToolStart(call_id, name, request_id))
    task = asyncio.current_task()
    assert task
    started = time.monotonic()
    session.deadlines.begin(task, started + seconds)
    status: CallStatus = "failed"
    try:
        result = await lease.server.call(route.tool, arguments, on_progress)
        status = "error" if result.get("isError") == wire.TRUE else "ok"
        return result
    except asyncio.CancelledError:
        status = "cancelled" if session.deadlines.end(task) else "timeout"
        if status == "timeout":
            raise _timed_out(route, seconds) from None
        raise
    finally:
        session.deadlines.end(task)
        session.emit(ToolEnd(call_id, name, status, (time.monotonic() - started) * 1000))


def refuse_unless_listed(route: Route, verdict: Verdict | None) -> None:
    if verdict is not None and not verdict.needs_approval:
        raise RoostError(Code.DENIED, f"Tool '{route.name}' cannot be called: {verdict.reason}.")


def _route_in_turn(session: Session, frozen: Toolset, name: str) -> Route:
    if route := frozen.routes.get(name):
        return route
    if name in session.tools.routes:
        message = f"Tool '{name}' arrived after this turn began. It is in the next turn."
        raise RoostError(Code.UNKNOWN_TOOL, message)
    raise lookup.unknown_tool(session, frozen, name)


def _judge_now(session: Session, tools: Toolset, route: Route) -> Verdict | None:
    """A route may be older than the config: rules, trust and removals are never frozen."""
    member = session.members.get(route.server)
    # Another file's entry of the same name may have been uncovered. That is another server.
    if member is None or member.entry.source != tools.sources.get(route.server):
        raise RoostError(
            Code.UNKNOWN_TOOL,
            f"Tool '{route.name}' is gone: server '{route.server}' was removed, "
            "replaced or lost its trust.",
        )
    if session.tools.routes.get(route.name) is route:
        return route.verdict
    return member.policy.judge(route.server, route.tool.name, route.name)


def _timed_out(route: Route, seconds: float) -> RoostError:
    return RoostError(
        Code.TIMEOUT,
        f"The call to '{route.name}' timed out after {seconds:g} s. Server '{route.server}' was "
        'told to cancel, but may have acted. For longer, use --timeout, "timeout_seconds" or '
        "ANTE_MCP_TOOL_TIMEOUT.",
    )
