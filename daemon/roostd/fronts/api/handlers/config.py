"""Handles the methods that edit, trust and check the config.

Edits wait for the disk, and for other programs that write the file, so they run in a thread.
"""

import asyncio
from collections.abc import Callable

from roost_protocol.methods.base import AboutServer
from roost_protocol.methods.config import (
    AddServer,
    CheckConfig,
    DisableServer,
    Edited,
    EnableServer,
    Findings,
    GrantTrust,
    ProjectTrust,
    RemoveServer,
    Revoked,
    RevokeTrust,
    ShowTrust,
)
from roostd.config import trust
from roostd.config.entries import Entry
from roostd.config.files import Files, unwatched
from roostd.config.loader import Config
from roostd.fronts.api.dispatch import Request, handler
lazy from roostd.config import edits
lazy from roostd.config.doctor import examine
lazy from roostd.servers.auth.logout import notes_on_removal
lazy from roostd.setup.faults import left_without


@handler
async def add_server(request: Request, params: AddServer) -> Edited:
    config = request.session(params).config
    options = {"to_project": params.project, "replace": params.replace}
    return await _edit(request, lambda: edits.add(config, params.name, params.entry, **options))


@handler
async def remove_server(request: Request, params: RemoveServer) -> Edited:
    config, entry = _in_force(request, params)
    edited = await _edit(request, lambda: edits.remove(config, entry))
    edited.notes += await asyncio.to_thread(left_without, entry, config.locations.state)
    if entry.keys.url:
        edited.notes += await notes_on_removal(config, entry.name, bool(edited.uncovered))
    return edited


@handler
async def enable_server(request: Request, params: EnableServer) -> Edited:
    config, entry = _in_force(request, params)
    return await _edit(request, lambda: edits.switch(config, entry, is_on=True))


@handler
async def disable_server(request: Request, params: DisableServer) -> Edited:
    config, entry = _in_force(request, params)
    return await _edit(request, lambda: edits.switch(config, entry, is_on=False))


@handler
async def show_trust(request: Request, params: ShowTrust) -> ProjectTrust:
    return trust.show(request.locations(params))


@handler
async def grant_trust(request: Request, params: GrantTrust) -> ProjectTrust:
    locations = request.locations(params)
    return await _edit(request, lambda: trust.grant(locations, params.digest))


@handler
async def revoke_trust(request: Request, params: RevokeTrust) -> Revoked:
    locations = request.locations(params)
    return Revoked(locations.project, await _edit(request, lambda: trust.revoke(locations)))


@handler
async def check_config(request: Request, params: CheckConfig) -> Findings:
    config = Config(params.cwd, params.env, params.config, Files(unwatched))
    return Findings(examine(config, request.connection.daemon.pool.last_failure))


def _in_force(request: Request, params: AboutServer) -> tuple[Config, Entry]:
    session = request.session(params)
    return session.config, session.lease(params.name).launch.entry


async def _edit[T](request: Request, edit: Callable[[], T]) -> T:
    result = await asyncio.to_thread(edit)
    request.connection.daemon.apply_edits()
    return result
