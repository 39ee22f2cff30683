"""Ends logins by their name, also when their entry is disabled, broken or gone."""

import asyncio
import contextlib
import shlex
from collections.abc import Callable

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.logins import EndLogin, LoggedOut
from roostd.config.keys import OAuth
from roostd.config.launch import Launch
from roostd.config.loader import Config
from roostd.rpc.errors import NoReply
from roostd.servers.auth.account import account_at, account_for
from roostd.servers.auth.commands import Complete
from roostd.servers.auth.errors import LoginError, explain
from roostd.servers.auth.store import paths_named


async def stored_logins(config: Config, name: str) -> list[str]:
    return await asyncio.to_thread(paths_named, config.locations.state, name)


async def log_out(
    params: EndLogin, config: Config, complete: Complete, restart: Callable[[str, str], None]
) -> LoggedOut:
    """Ends the entry's login. With no entry to say which that is, the only one of its name.

    `restart` gets the name and the URL of the servers that were using it.
    """
    name = params.name
    stored = set(map(account_at, await stored_logins(config, name)))
    launch = await _expanded(config.servers.get(name), complete)
    own = account_for(launch) if launch else None
    if own is None and len(stored) > 1 and not params.all:
        raise RoostError(
            Code.INVALID_PARAMS,
            f"{len(stored)} logins are named '{name}', and no entry here says which you mean. "
            f"Run this where its entry applies, or end them all: `{_command(name, all=True)}`.",
        )
    chosen = {own} if own else set()
    if params.all or own is None:
        chosen |= stored

    was_logged_in, why_not_revoked = False, None
    for account in chosen:
        # The entry's secret is for its own provider alone.
        oauth = launch.oauth if launch and account is own else OAuth()
        try:
            had_tokens, failure = await account.log_out(oauth, config.baseline)
        except LoginError as error:
            message = f"The logout from '{name}' failed: {explain(launch, error)}"
            raise RoostError(Code.SERVER_UNAVAILABLE, message) from None
        if had_tokens:
            was_logged_in = True
            for url in account.urls:
                restart(name, url)
        if failure:
            why_not_revoked = explain(launch, failure)
    revoked = was_logged_in and not why_not_revoked
    notes = [_remains(name, all=True)] if stored - chosen else []
    return LoggedOut(name, was_logged_in, revoked, why_not_revoked, notes)


async def notes_on_removal(config: Config, name: str, is_replaced: bool) -> list[str]:
    """A login outlives an entry, since other projects and agents may have one like it."""
    stored = await stored_logins(config, name)
    may_mean_another = is_replaced or config.explicit is not None or len(stored) > 1
    return [_remains(name, all=may_mean_another)] if stored else []


async def _expanded(launch: Launch | None, complete: Complete) -> Launch | None:
    """None unless the entry says which login is its own. A disabled one runs no command."""
    if launch is None or launch.problem or launch.entry.problem or not launch.entry.keys.url:
        return None
    if launch.entry.disabled:
        launch = launch.as_if_enabled()
        return None if launch.problem or launch.commands or launch.headers_helper else launch
    with contextlib.suppress(NoReply):
        return await complete(launch)
    return None


def _remains(name: str, *, all: bool) -> str:
    return (
        f"A login named '{name}' remains, for any project or agent that uses it. "
        f"`{_command(name, all=all)}` revokes and forgets {'each of that name' if all else 'it'}."
    )


def _command(name: str, *, all: bool) -> str:
    return f"roost logout {shlex.quote(name)}{' --all' if all else ''}"
