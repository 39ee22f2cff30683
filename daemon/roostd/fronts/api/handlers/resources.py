"""Handles the methods that list and fetch resources and prompts."""

import asyncio

from roost_protocol.methods.resources import GetPrompt, ListPrompts, ListResources, ReadResource
from roostd.calls import guessing
from roostd.fronts.api.dispatch import Request, handler
from roostd.mcp import kinds, wire
from roostd.sessions import resources
from roostd.sessions.session import Session
from roostd.sessions.views import Route


@handler
async def list_resources(request: Request, params: ListResources) -> object:
    session, both = request.session(params), (kinds.RESOURCES, kinds.TEMPLATES)
    found = await asyncio.gather(*(_listed(session, kind, params.server) for kind in both))
    known = session.resources()
    listed, templates = (
        [route.record(kind) | {kind.key: known.shown(route)} for route in routes]
        for kind, routes in zip(both, found, strict=True)
    )
    return {"resources": listed, "templates": templates}


@handler
def read_resource(request: Request, params: ReadResource) -> None:
    caller = request.caller(params)
    call = caller.new_call(request.key, kinds.READ, params.uri, {"uri": params.uri})
    call.seconds = params.timeout_seconds
    if params.server:
        call.server, call.key = params.server, resources.own_uri(params.server, params.uri)
    caller.forward(call)


@handler
async def list_prompts(request: Request, params: ListPrompts) -> object:
    routes = await _listed(request.session(params), kinds.PROMPTS, params.server)
    return {"prompts": [route.record(kinds.PROMPTS) for route in routes]}


@handler
async def get_prompt(request: Request, params: GetPrompt) -> None:
    caller, name = request.caller(params), params.name
    if params.loose:
        name = (await guessing.find_route(caller.session, kinds.PROMPTS, name)).name
    sent = {"name": name, "arguments": wire.encode(params.arguments)}
    call = caller.new_call(request.key, kinds.GET, name, sent)
    call.seconds = params.timeout_seconds
    caller.forward(call)


async def _listed(session: Session, kind: kinds.Kind, server: str | None) -> list[Route]:
    offer = await session.current(kind, None if server is None else [server])
    if server is not None and (lease := session.lease(server)).catalog is None:
        raise lease.unavailable()
    return [route for route in offer.listed() if server in (None, route.server)]
