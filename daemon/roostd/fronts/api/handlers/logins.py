"""Handles the methods that log in to a server, and out. The work is imported at first need."""

import functools
import os

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.base import AboutServer, Done
from roost_protocol.methods.logins import (
    AboutLogin,
    AwaitLogin,
    CancelLogin,
    EndLogin,
    LoggedIn,
    LoggedOut,
    LoginStarted,
    PasteRedirect,
    StartLogin,
)
from roostd.config.launch import Launch
from roostd.fronts.api.dispatch import Request, handler
lazy from roostd.servers.auth import commands, logout
lazy from roostd.servers.auth.account import account_for, why_no_oauth
lazy from roostd.servers.auth.errors import reported
lazy from roostd.servers.auth.flow import Flow

_MOST_LOGINS = 64

# By login id. One that has ended stays until its connection closes, for a late `login.wait`.
_flows: dict[str, Flow] = {}


@handler
async def start_login(request: Request, params: StartLogin) -> LoginStarted:
    url, launch = await _find(request, params)
    if reason := why_no_oauth(launch):
        raise RoostError(Code.CONFIG, f"Server '{params.name}' has no login: {reason}.")
    # The new login may need the port of the one that it replaces.
    account = account_for(launch)
    while rivals := [f for f in _flows.values() if f.account is account and not f.ended.done()]:
        await rivals[0].abandon()
    _make_room()

    pool, login_id = request.connection.daemon.pool, os.urandom(8).hex()
    flow = _flows[login_id] = Flow(launch, lambda: pool.revive(params.name, url))
    request.connection.channel.closed.add_done_callback(lambda _: _forget(login_id))
    try:
        with reported(launch):
            return LoginStarted(login_id, await flow.address())
    except BaseException:
        _forget(login_id)
        raise


@handler
async def await_login(request: Request, params: AwaitLogin) -> LoggedIn:
    flow = _flow(params)
    with reported(flow.launch):
        login = await flow.wait()
    return LoggedIn(login.name, login.grant.issuer, login.grant.scope)


@handler
async def paste_redirect(request: Request, params: PasteRedirect) -> Done:
    if not _flow(params).take_pasted(params.url):
        raise RoostError(
            Code.INVALID_PARAMS,
            "That address is not the end of this login. After you have logged in, copy the whole "
            "address from the browser's address bar, even if its page does not load.",
        )
    return Done()


@handler
async def cancel_login(request: Request, params: CancelLogin) -> Done:
    await _flow(params).abandon()
    return Done()


@handler
async def end_login(request: Request, params: EndLogin) -> LoggedOut:
    session, daemon = request.session(params), request.connection.daemon
    config, heritage = session.config, session.client.heritage
    if params.name not in session.leases and not await logout.stored_logins(config, params.name):
        raise session.unknown(params.name)
    complete = functools.partial(commands.complete, spawner=daemon.spawner, heritage=heritage)
    return await logout.log_out(params, config, complete, daemon.pool.restart_all)


async def _find(request: Request, params: AboutServer) -> tuple[str, Launch]:
    """The server's URL as the pool knows it, and its launch with its commands' outputs."""
    session = request.session(params)
    lease = session.lease(params.name)
    lease.require_lender()  # Its entry is trusted, enabled and valid.
    launch, spawner = lease.launch, request.connection.daemon.spawner
    if not launch.url:
        return "", launch
    with reported(launch):
        return launch.url, await commands.complete(launch, spawner, session.client.heritage)


def _flow(params: AboutLogin) -> Flow:
    if params.login_id not in _flows:
        raise RoostError(Code.INVALID_PARAMS, "No such login. Begin one with login.start.")
    return _flows[params.login_id]


def _make_room() -> None:
    if len(_flows) >= _MOST_LOGINS:
        ended = next((key for key, flow in _flows.items() if flow.ended.done()), None)
        if ended is None:
            raise RoostError(Code.LIMIT, f"{_MOST_LOGINS} logins are open. Finish one first.")
        del _flows[ended]


def _forget(login_id: str) -> None:
    if flow := _flows.get(login_id):
        flow.cancel()
        flow.ended.add_done_callback(lambda _: _flows.pop(login_id, None))
