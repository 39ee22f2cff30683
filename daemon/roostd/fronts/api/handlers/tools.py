"""Handles the methods that find and call tools, also within a turn."""

from collections.abc import Awaitable

from roost_protocol.codec import Members
from roost_protocol.methods.base import Done
from roost_protocol.methods.tools import (
    CallTool,
    DescribeTool,
    EndTurn,
    ListTools,
    SearchTools,
    StartTurn,
)
from roostd.calls import forward, lookup
from roostd.fronts.api.dispatch import Request, handler


@handler
def call_tool(request: Request, params: CallTool) -> Awaitable[Members]:
    return forward.call_tool(
        request.session(params),
        request.request_id,
        params.name,
        params.arguments,
        params.turn_id,
        params.timeout_seconds,
    )


@handler
async def list_tools(request: Request, params: ListTools) -> object:
    session = request.session(params)
    tools = session.turn(params.turn_id) if params.turn_id else await session.current_tools()
    if params.match is None:
        return {"tools": tools.records()}
    return {"tools": [route.record() for route in tools.matching(params.match)]}


@handler
async def describe_tool(request: Request, params: DescribeTool) -> object:
    session = request.session(params)
    route = session.tools.routes.get(params.name) or await lookup.discover(session, params.name)
    forward.refuse_unless_listed(route, route.verdict)
    return route.record()


@handler
async def search_tools(request: Request, params: SearchTools) -> object:
    from roostd.sessions.search import search

    found = await search(await request.session(params).current_tools(), params.query, params.limit)
    return {"tools": [route.record() for route in found]}


@handler
async def start_turn(request: Request, params: StartTurn) -> object:
    session = request.session(params)
    tools = await session.current_tools()
    return {"turn_id": session.start_turn(tools), "tools": tools.records()}


@handler
async def end_turn(request: Request, params: EndTurn) -> Done:
    session = request.session(params)
    session.end_turn(params.turn_id or next(reversed(session.turns), ""))
    return Done()
