"""One login by a user: from the address for the browser to the stored tokens."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from roostd.config.launch import Launch
from roostd.servers import network
from roostd.servers.auth import grants, registration
from roostd.servers.auth.account import account_for, is_unattended
from roostd.servers.auth.callback import DEFAULT_REDIRECT_URI, Callback
from roostd.servers.auth.challenge import Challenge
from roostd.servers.auth.discovery import Provider, ask_for_challenge, discover
from roostd.servers.auth.errors import Declined, LoginError, explain
from roostd.servers.auth.store import Grant, Login

LOGIN_SECONDS = 600


class Flow:
    """It starts when it is made. Until it succeeds, the earlier login stays as it is."""

    def __init__(self, launch: Launch, on_success: Callable[[], None]) -> None:
        self.launch = launch
        self.account = account_for(launch)
        self._on_success = on_success
        self._state = secrets.token_urlsafe(32)
        self._verifier = secrets.token_urlsafe(64)
        loop = asyncio.get_running_loop()
        self._address: asyncio.Future[str] = loop.create_future()
        self._redirect: asyncio.Future[dict[str, str]] = loop.create_future()
        self._outcome: asyncio.Future[Login | LoginError] = loop.create_future()
        self._work = asyncio.create_task(self._log_in())
        self._callback = Callback(
            launch.oauth.redirect_uri or DEFAULT_REDIRECT_URI, self._answer_page
        )
        self.ended = asyncio.create_task(self._conclude())

    async def address(self) -> str | None:
        """What the user must open. None if the login needed no user, and is done."""
        signs: list[asyncio.Future[Any]] = [self._address, self.ended]
        await asyncio.wait(signs, return_when=asyncio.FIRST_COMPLETED)
        if self._address.done():
            return self._address.result()
        await self.wait()
        return None

    async def wait(self) -> Login:
        """Returns once nothing listens any more."""
        await asyncio.shield(self.ended)
        if isinstance(outcome := self._outcome.result(), LoginError):
            raise outcome.with_traceback(None)
        return outcome

    def take_pasted(self, url: str) -> bool:
        """False if that is not the provider's answer to this login, which then stays open."""
        query = url.strip().strip("\"'<>").split("?", 1)[-1].partition("#")[0]
        return self._take_redirect(query)

    def cancel(self) -> None:
        """Too late once the provider has answered: its tokens would be left unrevoked."""
        if not self._redirect.done():
            self._work.cancel()

    async def abandon(self) -> None:
        self.cancel()
        await asyncio.shield(self.ended)

    def _take_redirect(self, query: str) -> bool:
        fields = dict(parse_qsl(query, keep_blank_values=True))
        is_ours = secrets.compare_digest(ascii(fields.get("state")), ascii(self._state))
        # The address that begins the login has the state too.
        if not is_ours or not (fields.get("code") or fields.get("error")):
            return False
        if not self._redirect.done():
            self._redirect.set_result(fields)
        return True

    async def _conclude(self) -> None:
        try:
            await asyncio.wait([self._work])
            self._outcome.set_result(self._work.result())
            self._on_success()
        except LoginError as error:
            self._outcome.set_result(error)
        except asyncio.CancelledError:
            self._outcome.set_result(LoginError("it was cancelled, or another one began"))
        finally:
            self._outcome.cancel()
            await self._callback.close()

    async def _log_in(self) -> Login:
        launch, account = self.launch, self.account
        account.reload()
        challenge = await ask_for_challenge(launch)
        if challenge == Challenge():  # It may guard only some of its tools.
            challenge = account.challenge or challenge
        if is_unattended(launch):
            missed = account.missed_scopes
            login = await grants.log_in_unattended(launch, challenge, account.login, missed)
        else:
            login = await self._ask_user(challenge)
        await account.log_in(login)
        return login

    async def _ask_user(self, challenge: Challenge) -> Login:
        launch = self.launch
        found = await discover(launch, challenge)
        provider = found.provider
        if "S256" not in (provider.code_challenge_methods_supported or ()):
            raise LoginError(f"{provider.issuer} does not offer PKCE, which a safe login needs")
        scopes = grants.choose_scope(launch, challenge, found, self.account.missed_scopes)
        # Alone, `offline_access` would displace the provider's default scope.
        if scopes and "offline_access" in set(provider.scopes_supported or ()) - set(scopes):
            scopes.append("offline_access")
        scope = " ".join(scopes)

        await self._callback.open()
        redirect_uri = self._callback.redirect_uri
        client = registration.entrys_client(launch, provider, self.account.login)
        client = client or await registration.new_client(launch, provider, redirect_uri, scope)
        grant = grants.describe_grant(launch, found, client, scope)
        self._address.set_result(self._authorization_address(provider, grant))

        code = await self._code(provider)
        try:
            return await grants.redeem(
                launch,
                grant,
                grant_type="authorization_code",
                code=code,
                code_verifier=self._verifier,
                redirect_uri=redirect_uri,
            )
        except Declined as error:
            raise LoginError(f"the provider issued no token: {error}") from None

    def _authorization_address(self, provider: Provider, grant: Grant) -> str:
        if not provider.authorization_endpoint:
            raise LoginError(
                f'{provider.issuer} has no login page. Try "grant": "client_credentials" in "oauth"'
            )
        return prepare_grant_uri(
            str(network.exact_url(provider.authorization_endpoint)),
            grant.client.id,
            "code",
            self._callback.redirect_uri,
            grant.scope,
            self._state,
            code_challenge=create_s256_code_challenge(self._verifier),
            code_challenge_method="S256",
            resource=grant.resource,
            # OpenID Connect grants `offline_access` only with this.
            prompt="consent" if "offline_access" in grant.scope.split() else None,
        )

    async def _code(self, provider: Provider) -> str:
        try:
            fields = await asyncio.wait_for(self._redirect, LOGIN_SECONDS)
        except TimeoutError:
            raise LoginError(f"it was not finished in {LOGIN_SECONDS // 60} minutes") from None
        # RFC 9207. It comes first: not even the error of another issuer may be shown.
        unnamed = (
            None if provider.authorization_response_iss_parameter_supported else provider.issuer
        )
        if fields.get("iss", unnamed) != provider.issuer:
            raise LoginError(f"the answer does not name {provider.issuer} as its issuer (`iss`)")
        if fields.get("error"):
            self.account.take_missed()
            refusal = Declined(fields["error"], fields.get("error_description"))
            raise LoginError(f"the provider refused it: {refusal}")
        return fields["code"]

    async def _answer_page(self, query: str) -> tuple[bool, str]:
        if not self._take_redirect(query):
            return False, "This page belongs to another login than the one that Roost waits for."
        if isinstance(outcome := await asyncio.shield(self._outcome), LoginError):
            return False, f"Roost did not log in: {explain(self.launch, outcome)}"
        return True, f"Roost is logged in to {self.launch.entry.name}. You can close this page."
