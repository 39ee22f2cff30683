"""One login, shared by every server of the same entry name and URL. It alone refreshes it."""

import asyncio
import time
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import msgspec

from roostd import log
from roostd.config.keys import OAuth
from roostd.config.launch import Launch
from roostd.servers.auth.challenge import Challenge
from roostd.servers.auth.errors import Declined, LoginError
from roostd.servers.auth.store import Login, LoginFile, Tokens, path_for
lazy from roostd.servers.auth import grants

_MOST_MISSED_SCOPES = 100
_SETTLE_SECONDS = 10

_accounts: dict[str, Account] = {}


def account_for(launch: Launch) -> Account:
    """`launch` has its commands' outputs in it, so that the key is where a token really goes."""
    # A "Host" header chooses the site behind an address, just as the URL does.
    key = [launch.entry.name, launch.url]
    key += (value for name, value in launch.headers.items() if name.lower() == "host")
    if is_unattended(launch):
        key += (launch.oauth.client_id or "", launch.oauth.scope or "")
    return account_at(path_for(launch.state_folder, *key))


def account_at(path: str) -> Account:
    if path not in _accounts:
        _accounts[path] = Account(LoginFile(path))
    return _accounts[path]


def is_unattended(launch: Launch) -> bool:
    return launch.oauth.grant == "client_credentials"


def why_no_oauth(launch: Launch) -> str | None:
    """What in the entry rules a login out, if anything does."""
    if not launch.url:
        return 'it is not reached by a "url". Such a server takes its token in "env"'
    if not launch.oauth.enabled:
        return 'its entry has "oauth": false. Remove that to log in'
    if "@" in urlsplit(launch.url).netloc:
        return 'its "url" has a user name. Remove that to log in'
    if "authorization" in map(str.lower, launch.headers):
        return "its entry sets the Authorization header. Remove that to log in"
    return None


class Account:
    def __init__(self, file: LoginFile) -> None:
        self.login: Login | None = None
        self.challenge: Challenge | None = None  # The server's latest.
        self.missed_scopes: list[str] = []  # What the next login must ask for.
        self.on_login: set[Callable[[], None]] = set()
        self.urls: set[str] = set()  # Of the servers that have used it, as the pool knows them.
        self._file = file
        self._saved: Login | None = None
        self._renewal: asyncio.Task[LoginError | None] | None = None

    @property
    def tokens(self) -> Tokens | None:
        return self.login.tokens if self.login else None

    def is_due(self, launch: Launch) -> bool:
        """Whether new tokens are needed, and can be had without the user."""
        if not self.login or not (tokens := self.login.tokens):
            return is_unattended(launch)
        has_expired = tokens.renew_at is not None and time.time() >= tokens.renew_at
        if is_unattended(launch):
            return has_expired or not set(self.missed_scopes) <= set(self.login.grant.scope.split())
        return has_expired and tokens.refresh is not None

    def reload(self) -> None:
        """Takes up what another daemon, or the user, has done to the file."""
        if (saved := self._file.read()) != self._saved:
            self.login = self._saved = saved

    def note_challenge(self, challenge: Challenge) -> None:
        self.challenge = challenge
        if challenge.wants_more_scope:
            held = self.login.grant.scope.split() if self.login else []
            wanted = dict.fromkeys((*held, *challenge.scopes, *self.missed_scopes))
            self.missed_scopes = list(wanted)[:_MOST_MISSED_SCOPES]

    def take_missed(self) -> list[str]:
        """They are asked for once, or a scope that the provider refuses would fail every login."""
        missed, self.missed_scopes = self.missed_scopes, []
        return missed

    async def renew(self, launch: Launch, stale: Tokens | None) -> None:
        """Replaces `stale`, unless that has been done. All who ask meanwhile share one request."""
        if self._renewal is None and self.tokens == stale:
            self._renewal = asyncio.create_task(self._renew(launch, stale))
        # Never cancelled: the provider may have spent the refresh token, and sent its successor.
        if self._renewal and (failure := await asyncio.shield(self._renewal)):
            raise failure.with_traceback(None)

    async def settle(self) -> None:
        """Waits for a refresh that is under way, whose tokens a stopping daemon would lose."""
        if self._renewal:
            await asyncio.wait([self._renewal], timeout=_SETTLE_SECONDS)

    async def log_in(self, login: Login) -> None:
        """Replaces the earlier login. To revoke that could end this one too (RFC 7009, 2.1)."""
        async with self._file.locked():
            await self._save(login)
        self.missed_scopes = []
        for listener in self.on_login:
            listener()

    async def log_out(self, oauth: OAuth, env: Mapping[str, str]) -> tuple[bool, LoginError | None]:
        """Returns whether there was a login, and why the provider did not revoke it."""
        self.reload()
        if self.login is None:
            return False, None
        async with self._file.locked():
            self.reload()
            login = self.login
            await self._save(None)
        self.missed_scopes = []
        if login is None or login.tokens is None:
            return False, None
        try:
            await grants.revoke(login.name, oauth, login.grant, login.tokens, env)
        except LoginError as error:
            return True, error
        return True, None

    async def _renew(self, launch: Launch, stale: Tokens | None) -> LoginError | None:
        try:
            async with self._file.locked():
                self.reload()
                if self.tokens == stale:
                    await self._keep(await self._fetch(launch))
        except LoginError as error:
            return error
        finally:
            self._renewal = None
        return None

    async def _fetch(self, launch: Launch) -> Login:
        login = self.login
        if is_unattended(launch):
            return await grants.log_in_unattended(launch, self.challenge, login, self.take_missed())
        if not login or not login.tokens or not login.tokens.refresh:
            raise LoginError("its login has expired")
        try:
            proof = {"grant_type": "refresh_token", "refresh_token": login.tokens.refresh}
            return await grants.redeem(launch, login.grant, **proof)
        except Declined as error:
            if error.code == "invalid_grant":  # Only this says that the token is of no more use.
                await self._keep(msgspec.structs.replace(login, tokens=None))
            raise LoginError(f"the provider did not renew its login: {error}") from None

    async def _keep(self, login: Login) -> None:
        """Saves what a refresh gave before it is used. A full disk must not end the login."""
        try:
            await self._save(login)
        except LoginError as error:
            log.warning("a login lasts only while the daemon runs", cause=str(error))
            self.login = login

    async def _save(self, login: Login | None) -> None:
        await self._file.write(login)
        self.login = self._saved = login
