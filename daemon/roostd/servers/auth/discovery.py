"""Finds the provider that issues a server's tokens, from their metadata (RFC 9728 and 8414)."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from authlib.oauth2 import rfc8414, rfc9728
from msgspec import Struct
from yarl import URL

from roostd.config.launch import Launch
from roostd.rpc.errors import NoReply
from roostd.servers import network
from roostd.servers.auth import web
from roostd.servers.auth.challenge import Challenge, parse_challenge
from roostd.servers.auth.errors import LoginError, Outage

# Not `initialize`, which some servers allow to anyone, and which would open a session.
_HARMLESS_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


class Resource(Struct):
    """The server's metadata."""

    resource: str
    authorization_servers: list[str] | None = None
    scopes_supported: list[str] | None = None


class Provider(Struct):
    """The authorization server's metadata."""

    issuer: str
    token_endpoint: str
    authorization_endpoint: str | None = None
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    grant_types_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    client_id_metadata_document_supported: bool | None = None
    authorization_response_iss_parameter_supported: bool | None = None


class Discovered(NamedTuple):
    resource: Resource
    provider: Provider


async def ask_for_challenge(launch: Launch) -> Challenge:
    """Sends the server a request with no token, to learn what it asks for."""
    try:
        async with (
            await network.open_client(launch.url, launch.baseline) as client,
            asyncio.timeout(web.REQUEST_SECONDS),
            client.request(
                "GET" if launch.is_sse else "POST",
                network.exact_url(launch.url),
                json=None if launch.is_sse else _HARMLESS_REQUEST,
                headers={**launch.headers, "Accept": "application/json, text/event-stream"},
                allow_redirects=False,
            ) as response,
        ):
            return parse_challenge(response.headers.getall("WWW-Authenticate", ()))
    except (NoReply, *network.BROKEN) as error:
        raise web.no_answer("the server", error) from None


async def discover(launch: Launch, challenge: Challenge) -> Discovered:
    resource = await _find_resource(launch, challenge)
    # A server of revision 2025-03-26 has no metadata of its own, and is its own provider.
    listed = resource.authorization_servers or [str(URL(launch.url).origin())]
    provider = await _find_provider(launch, listed)
    for endpoint in (
        provider.token_endpoint,
        provider.authorization_endpoint,
        provider.registration_endpoint,
        provider.revocation_endpoint,
    ):
        if endpoint:
            web.check_address(launch, endpoint)
    return Discovered(resource, provider)


async def _find_resource(launch: Launch, challenge: Challenge) -> Resource:
    origin = str(URL(launch.url).origin())
    canonical = origin + urlsplit(launch.url).path  # A query or a password may be a secret.
    addresses = [rfc9728.get_well_known_url(each, external=True) for each in (canonical, origin)]
    if challenge.resource_metadata:
        addresses.insert(0, challenge.resource_metadata)
    resource = await _first_document(launch, addresses, Resource)
    if resource and not _covers(resource.resource, launch.url):
        raise LoginError(
            f'its metadata is about {resource.resource}, which is not its "url". '
            'If you trust that address, make it the "url"'
        )
    return resource or Resource(origin if canonical == f"{origin}/" else canonical)


def _covers(resource: str, url: str) -> bool:
    """Whether a token for `resource` is meant for `url`: the same origin, and a leading path."""
    try:
        folder, path = URL(resource).raw_path.rstrip("/") + "/", URL(url).raw_path + "/"
        return network.origin_of(resource) == network.origin_of(url) and path.startswith(folder)
    except ValueError:
        return False


async def _find_provider(launch: Launch, listed: list[str]) -> Provider:
    expected = launch.oauth.issuer or None
    if expected is None or expected in listed:
        places = [expected or listed[0]]
    elif launch.oauth.client_secret:
        places = [expected, listed[0]]  # Only the issuer itself can say where its secret may go.
    else:
        places = [listed[0], expected]
    expected = expected or listed[0]

    stranger = None
    for place in places:
        provider = await _first_document(launch, _metadata_addresses(launch, place), Provider)
        # With or without a last slash, an issuer has its metadata at the same address.
        if provider and provider.issuer.removesuffix("/") == expected.removesuffix("/"):
            return provider
        stranger = stranger or provider
    if stranger:
        raise LoginError(
            f"the provider should be {expected}, but calls itself {stranger.issuer}. "
            'If you trust that one, make it "issuer" in the entry\'s "oauth"'
        )
    raise LoginError(
        f"{expected} publishes no OAuth metadata. "
        'If the server takes a fixed token, put that in "headers"'
    )


def _metadata_addresses(launch: Launch, issuer: str) -> list[str]:
    issuer = web.check_address(launch, issuer).removesuffix("/")
    return [
        rfc8414.get_well_known_url(issuer, external=True),
        rfc8414.get_well_known_url(issuer, external=True, suffix="openid-configuration"),
        f"{issuer}/.well-known/openid-configuration",
    ]


async def _first_document[T](launch: Launch, addresses: Iterable[str], kind: type[T]) -> T | None:
    """Asks one address after another, since the order says which document holds."""
    outage = None
    for address in dict.fromkeys(addresses):
        answer = await web.request(launch, address)
        if answer.status == 200 and (document := answer.read(kind)) is not None:
            return document
        if answer.is_outage:
            outage = Outage(f"{answer.summary}. Try again later")
    if outage:
        raise outage
    return None
