"""Handles the methods that find and call tools, also within a turn."""

from roost_protocol.codec import EMPTY_OBJECT
from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.base import Done
from roost_protocol.methods.tools import (
    CallTool,
    DescribeTool,
    EndTurn,
    ListTools,
    SearchTools,
    StartTurn,
)
from roostd.calls import guessing, lookup
from roostd.fronts.api.dispatch import Request, handler
from roostd.mcp import kinds, wire
lazy from roostd.sessions.search import search


@handler
def call_tool(request: Request, params: CallTool) -> None:
    caller, arguments = request.caller(params), params.arguments
    if not wire.is_object(arguments):
        if arguments != wire.NULL:
            raise RoostError(Code.INVALID_PARAMS, "`arguments` must be a JSON object.")
        arguments = EMPTY_OBJECT
    sent = {"name": params.name, "arguments": arguments}
    call = caller.new_call(request.key, kinds.CALL, params.name, sent)
    call.turn_id, call.seconds = params.turn_id, params.timeout_seconds
    caller.forward(call)


@handler
async def list_tools(request: Request, params: ListTools) -> object:
    session = request.session(params)
    if params.start and params.match:
        routes = await guessing.tools_meant(session, params.match)
        return {"tools": [route.record() for route in routes]}
    tools = session.turns[params.turn_id] if params.turn_id else await session.current(kinds.TOOLS)
    if params.match is None:
        return {"tools": tools.records()}
    return {"tools": [route.record() for route in tools.matching(params.match)]}


@handler
async def describe_tool(request: Request, params: DescribeTool) -> object:
    caller = request.caller(params)
    find_route = guessing.find_route if params.loose else lookup.find_route
    route = await find_route(caller.session, kinds.TOOLS, params.name)
    if params.to_call and not route.is_listed:
        caller.forward(caller.new_call(request.key, kinds.CALL, route.name, {}))  # It is refused.
    lookup.refuse_unless_listed(kinds.TOOLS, route.name, route.verdict)
    return route.record()


@handler
async def search_tools(request: Request, params: SearchTools) -> object:
    tools = await request.session(params).current(kinds.TOOLS)
    return {"tools": [route.record() for route in await search(tools, params.query, params.limit)]}


@handler
async def start_turn(request: Request, params: StartTurn) -> object:
    session = request.session(params)
    tools = await session.current(kinds.TOOLS)
    for_model = [route.record() for route in tools.listed() if route.is_for_model]
    return {"turn_id": session.turns.start(tools), "tools": for_model}


@handler
async def end_turn(request: Request, params: EndTurn) -> Done:
    request.session(params).turns.end(params.turn_id)
    return Done()
