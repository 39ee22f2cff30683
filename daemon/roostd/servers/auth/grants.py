"""Asks a provider for tokens, and revokes them. Importing this module imports Authlib."""

import contextlib
import time
from collections.abc import Iterable, Mapping
from urllib.parse import urlencode

from authlib.oauth2 import ClientAuth
from msgspec import Struct, structs

from roostd import masking
from roostd.config.keys import OAuth
from roostd.config.launch import Launch
from roostd.servers.auth import registration, web
from roostd.servers.auth.challenge import Challenge
from roostd.servers.auth.discovery import Discovered, ask_for_challenge, discover
from roostd.servers.auth.errors import LoginError
from roostd.servers.auth.store import FORMAT_VERSION, Client, Grant, Login, Tokens

_EARLY_SECONDS = 5  # A token must still be valid when its request arrives.


class _Issued(Struct):
    access_token: str
    token_type: str | None = None
    refresh_token: str | None = None
    # An odd one of these must not cost the tokens that came with it.
    expires_in: object = None
    scope: object = None


def choose_scope(
    launch: Launch, challenge: Challenge, found: Discovered, missed: Iterable[str]
) -> list[str]:
    """The entry's scope, else the challenge's, else the server's list; then what calls `missed`."""
    written = (launch.oauth.scope or "").split()
    first = written or challenge.scopes or found.resource.scopes_supported or ()
    return list(dict.fromkeys((*first, *missed)))


def describe_grant(launch: Launch, found: Discovered, client: Client, scope: str) -> Grant:
    provider = found.provider
    return Grant(
        issuer=provider.issuer,
        token_endpoint=provider.token_endpoint,
        revocation_endpoint=provider.revocation_endpoint,
        client=client,
        # Exactly as the server spells it: Entra refuses even an added slash.
        resource=found.resource.resource if launch.oauth.send_resource else None,
        scope=scope,
    )


async def redeem(launch: Launch, grant: Grant, **proof: str) -> Login:
    """`proof` is the `grant_type`, and what goes with it."""
    asked_at = time.time()
    fields = proof | ({"resource": grant.resource} if grant.resource else {})
    form = _form(launch.entry.name, launch.oauth, grant, fields)
    issued = (await web.request(launch, grant.token_endpoint, *form)).result(_Issued)
    token = issued.access_token
    if not token or not token.isascii() or not token.isprintable():
        raise LoginError("the provider issued a token that no HTTP header can carry")
    if (issued.token_type or "").lower() == "dpop":  # Slack's bearer tokens have the type "user".
        raise LoginError("the provider issued a DPoP token, and Roost uses only bearer tokens")
    renew_at = None
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(str(issued.expires_in))) < 1e10:
            renew_at = asked_at + seconds - min(seconds / 10, _EARLY_SECONDS)
    # It may be less than was asked for, or the provider's default (RFC 6749, section 3.3).
    if isinstance(issued.scope, str) and issued.scope:
        grant = structs.replace(grant, scope=issued.scope)
    tokens = Tokens(token, issued.refresh_token or proof.get("refresh_token"), renew_at)
    return Login(FORMAT_VERSION, launch.entry.name, grant, tokens)


async def log_in_unattended(
    launch: Launch, challenge: Challenge | None, earlier: Login | None, missed: Iterable[str]
) -> Login:
    """The client credentials grant, which needs no user."""
    challenge = challenge or await ask_for_challenge(launch)
    found = await discover(launch, challenge)
    client = registration.entrys_client(launch, found.provider, earlier)
    if client is None:
        raise LoginError('the grant "client_credentials" needs a "client_id" in "oauth"')
    scope = " ".join(choose_scope(launch, challenge, found, missed))
    grant = describe_grant(launch, found, client, scope)
    asked = {"scope": scope} if scope else {}
    return await redeem(launch, grant, grant_type="client_credentials", **asked)


async def revoke(
    name: str, oauth: OAuth, grant: Grant, tokens: Tokens, env: Mapping[str, str]
) -> None:
    """It needs no entry, since the provider's addresses were checked at the login."""
    if not grant.revocation_endpoint:
        raise LoginError(f"{grant.issuer} offers no revocation")
    failures = []
    for kind, token in (("refresh_token", tokens.refresh), ("access_token", tokens.access)):
        if token:
            form = _form(name, oauth, grant, {"token": token, "token_type_hint": kind})
            answer = await web.request_checked(env, grant.revocation_endpoint, *form)
            failures.append(None if 200 <= answer.status < 300 else answer.failure())
    if failures[0]:  # Many cannot revoke an access token, which soon expires by itself.
        raise failures[0]


def _form(
    name: str, oauth: OAuth, grant: Grant, fields: dict[str, str]
) -> tuple[str, Mapping[str, str]]:
    """The body and the headers of a POST to the provider, with the client's proof."""
    client = grant.client
    # The entry has the newer secret, if the user has changed it since the login.
    secret = (oauth.client_id == client.id and oauth.client_secret) or client.secret
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    _, headers, body = ClientAuth(client.id, secret, client.auth_method).prepare(
        "POST", grant.token_endpoint, form, urlencode(fields)
    )
    # The provider's error, which is shown, can repeat what it was sent.
    sent = (fields.get(key) for key in ("code", "code_verifier", "refresh_token", "token"))
    for value in filter(None, (secret, headers.get("Authorization"), *sent)):
        masking.learn((name, grant.issuer), value)
    return body, headers
