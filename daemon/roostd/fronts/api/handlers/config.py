"""Handles the methods that edit, trust and check the config."""

from roost_protocol.methods.config import (
    AddServer,
    CheckConfig,
    Edited,
    Findings,
    GrantTrust,
    ProjectTrust,
    RemoveServer,
    Revoked,
    RevokeTrust,
    ShowTrust,
)
from roostd.config import trust
from roostd.config.files import Files, unwatched
from roostd.config.loader import Config
from roostd.fronts.api.dispatch import Request, handler


@handler
async def add_server(request: Request, params: AddServer) -> Edited:
    from roostd.config import edits

    config = request.session(params).config
    edited = edits.add(config, params.name, params.entry, to_project=params.project)
    request.connection.daemon.apply_edits()
    return edited


@handler
async def remove_server(request: Request, params: RemoveServer) -> Edited:
    from roostd.config import edits

    session = request.session(params)
    edited = edits.remove(session.config, session.member(params.name).entry)
    request.connection.daemon.apply_edits()
    return edited


@handler
async def show_trust(request: Request, params: ShowTrust) -> ProjectTrust:
    return trust.show(request.locations(params))


@handler
async def grant_trust(request: Request, params: GrantTrust) -> ProjectTrust:
    granted = trust.grant(request.locations(params), params.digest)
    request.connection.daemon.apply_edits()
    return granted


@handler
async def revoke_trust(request: Request, params: RevokeTrust) -> Revoked:
    locations = request.locations(params)
    was_trusted = trust.revoke(locations)
    request.connection.daemon.apply_edits()
    return Revoked(locations.project, was_trusted)


@handler
async def check_config(request: Request, params: CheckConfig) -> Findings:
    from roostd.config.doctor import examine

    config = Config(params.cwd, params.env, params.config, Files(unwatched))
    return Findings(examine(config, request.connection.daemon.pool.last_failure))
