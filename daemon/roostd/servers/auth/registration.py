"""Gives Roost an identity at a provider: the entry's, a published one, or a new registration."""

import json

from msgspec import Struct

from roostd.config.launch import Launch
from roostd.servers.auth import web
from roostd.servers.auth.discovery import Provider
from roostd.servers.auth.errors import LoginError
from roostd.servers.auth.store import Client, Login

_SECRET_METHODS = ("client_secret_basic", "client_secret_post")
_REGISTER_BY_HAND = (
    'Register an app with the provider, and put its "client_id" (and any "client_secret") '
    'in the entry\'s "oauth"'
)


class _Registered(Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


def entrys_client(launch: Launch, provider: Provider, earlier: Login | None) -> Client | None:
    """The client that the user registered by hand. It is shown to no provider but its first."""
    oauth = launch.oauth
    if not oauth.client_id:
        return None
    is_known = earlier and earlier.grant.client.id == oauth.client_id
    if earlier and is_known and earlier.grant.issuer != provider.issuer and not oauth.issuer:
        raise LoginError(
            f'its provider is now {provider.issuer}, but its "client_id" belongs to '
            f'{earlier.grant.issuer}. If you trust the new one, make it "issuer" in "oauth"'
        )
    return _client(provider, oauth.client_id, oauth.client_secret)


async def new_client(launch: Launch, provider: Provider, redirect_uri: str, scope: str) -> Client:
    """Registers for each login: a provider prunes old registrations, and tells only the browser."""
    document = launch.oauth.client_metadata_url
    if document and provider.client_id_metadata_document_supported:
        return Client(document)
    if not provider.registration_endpoint:
        raise LoginError(f"{provider.issuer} has no dynamic registration. {_REGISTER_BY_HAND}")

    method = _first_supported(provider, "none", *_SECRET_METHODS)
    grants = provider.grant_types_supported
    can_refresh = not grants or "refresh_token" in grants
    description = {
        "client_name": "Roost",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "response_types": ["code"],
        "grant_types": ["authorization_code", *(["refresh_token"] if can_refresh else [])],
        "token_endpoint_auth_method": method,
        **({"scope": scope} if scope else {}),
    }
    headers = {"Content-Type": "application/json"}
    answer = await web.request(
        launch, provider.registration_endpoint, json.dumps(description), headers
    )
    try:
        given = answer.result(_Registered)
    except LoginError as error:
        remedy = "Try again later" if answer.is_outage else _REGISTER_BY_HAND
        raise LoginError(f"the provider did not register Roost: {error}. {remedy}") from None
    if given.token_endpoint_auth_method in ("none", *_SECRET_METHODS):
        return Client(given.client_id, given.client_secret, given.token_endpoint_auth_method)
    return _client(provider, given.client_id, given.client_secret)


def _client(provider: Provider, client_id: str, secret: str | None) -> Client:
    if not secret:
        return Client(client_id)
    return Client(client_id, secret, _first_supported(provider, *_SECRET_METHODS, "none"))


def _first_supported(provider: Provider, *methods: str) -> str:
    supported = provider.token_endpoint_auth_methods_supported or ()
    return next((each for each in methods if each in supported), methods[0])
