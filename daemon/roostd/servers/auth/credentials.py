"""What a channel asks: with which URL and headers a request goes out, and what a 401 means."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from roostd import masking
from roostd.config.launch import Launch
from roostd.rpc.errors import NoReply
from roostd.servers.auth.account import Account, account_for, is_unattended, why_no_oauth
from roostd.servers.auth.challenge import Challenge
from roostd.servers.auth.commands import Complete
from roostd.servers.auth.errors import LoginError, Outage, explain
from roostd.servers.auth.store import Tokens


class Proof(NamedTuple):
    """The credentials of one request."""

    launch: Launch
    tokens: Tokens | None

    @property
    def headers(self) -> dict[str, str]:
        if self.tokens is None:
            return self.launch.headers
        return self.launch.headers | {"Authorization": f"Bearer {self.tokens.access}"}


class Credentials:
    """Those of one server. `on_login` is called when its user has logged in anew."""

    def __init__(self, launch: Launch, complete: Complete, on_login: Callable[[], None]) -> None:
        self._written = launch
        self._complete = complete
        self._on_login = on_login
        self._proof = Proof(launch, None)
        self._account: Account | None = None
        self._completing = asyncio.Lock()

    @property
    def latest(self) -> Proof:
        """As they are, though perhaps expired."""
        tokens = self._account.tokens if self._account else None
        if tokens is not self._proof.tokens:
            self._proof = self._proof._replace(tokens=tokens)
            if tokens:
                masking.learn(self._account, tokens.access)
        return self._proof

    @property
    def are_fixed(self) -> bool:
        """Whether a 401 leaves nothing to renew: no token, and no command."""
        return self.latest.tokens is None and self._proof.launch is self._written

    async def open(self) -> None:
        """Runs the entry's commands, and finds its login."""
        launch = await self._complete(self._written)
        self._leave_account()
        self._proof = Proof(launch, None)
        self._account = None if why_no_oauth(launch) else account_for(launch)
        if self._account:
            self._account.on_login.add(self._on_login)
            self._account.urls.add(self._written.url)
            with contextlib.suppress(LoginError):  # It matters only after a 401, which tells of it.
                self._account.reload()

    async def close(self) -> None:
        self._leave_account()
        if self._account:
            await self._account.settle()

    def current(self) -> Proof | None:
        """None if a new token is needed first, and can be had with `renewed`."""
        return None if self._account and self._account.is_due(self._proof.launch) else self.latest

    async def renewed(self) -> Proof:
        assert self._account
        with self._explaining():
            await self._account.renew(self._proof.launch, self._account.tokens)
        return self.latest

    async def replace(self, refused: Proof, challenge: Challenge) -> Proof | None:
        """After a 401: other credentials, or None if there are none to try."""
        async with self._completing:
            # Of the requests that were refused together, the first runs the commands.
            if self._proof.launch is refused.launch is not self._written:
                await self.open()
        if account := self._account:
            account.note_challenge(challenge)
            with self._explaining():
                account.reload()
                if refused.tokens:
                    await account.renew(self._proof.launch, refused.tokens)
        proof = self.latest
        is_same = (proof.launch.url, proof.headers) == (refused.launch.url, refused.headers)
        return None if is_same else proof

    def refusal(self, summary: str, status: int, challenge: Challenge) -> NoReply:
        """Words a 401 or 403 that stands."""
        launch, account = self._proof.launch, self._account
        if account is None:
            key = "headersHelper" if launch.headers_helper else "headers"
            return NoReply(f'{summary}. Check the token in "{key}"', passing=False)
        if status == 401 or challenge.wants_more_scope:
            account.note_challenge(challenge)
        if is_unattended(launch):
            return NoReply(f'{summary}. Check "client_id" and "scope" in "oauth"', passing=False)
        if challenge.wants_more_scope:
            scope = " ".join(challenge.scopes)[:200] or "that it does not name"
            return self._needs_login(f"{summary}: its login lacks the scope {scope}.")
        if account.tokens and status == 403:
            return NoReply(
                f"{summary}. The account that is logged in may lack a permission", passing=False
            )
        is_oauth = account.login or challenge.resource_metadata or launch.oauth.texts
        if status == 401 and (is_oauth or not launch.headers):
            return self._needs_login(f"it needs a login ({summary}).")
        return NoReply(
            f'{summary}. Check the token in "headers", or run {self._command}', passing=False
        )

    @property
    def _command(self) -> str:
        return f"`roost login {self._written.in_commands}`"

    def _needs_login(self, sentence: str) -> NoReply:
        return NoReply(f"{sentence} Run {self._command}", needs_login=True)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except LoginError as error:
            cause = explain(self._written, error)
            if isinstance(error, Outage):
                reason = f"its token could not be renewed just now: {cause} The login is kept"
                raise NoReply(reason) from None
            if is_unattended(self._written):
                reason = f'it got no token with its "client_id" and "client_secret": {cause}'
                raise NoReply(reason, passing=False) from None
            raise self._needs_login(cause) from None

    def _leave_account(self) -> None:
        if self._account:
            self._account.on_login.discard(self._on_login)
