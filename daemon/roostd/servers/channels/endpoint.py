"""Sends HTTP requests to one server, with its credentials."""

import base64
import functools
from collections.abc import Awaitable, Callable, Mapping

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from roostd.config.launch import Launch
from roostd.servers import network
from roostd.servers.auth.challenge import Challenge, parse_challenge
from roostd.servers.auth.credentials import Credentials, Proof

EVENT_STREAM = "text/event-stream"
SESSION = "Mcp-Session-Id"

_EITHER = f"application/json, {EVENT_STREAM}"


class Endpoint:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._http: aiohttp.ClientSession | None = None
        # Most requests have both in common with the one before.
        self._address = functools.lru_cache(maxsize=2)(_address)
        self._headers = functools.lru_cache(maxsize=4)(_headers)

    @property
    def url(self) -> str:
        return self.credentials.latest.launch.url

    async def open(self) -> None:
        await self.credentials.open()
        launch = self.credentials.latest.launch
        self._http = await network.open_client(launch.url, launch.baseline)

    async def close(self) -> None:
        if self._http:
            await self._http.close()
        await self.credentials.close()

    async def request(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        url: str | None = None,
        before_resend: Callable[[aiohttp.ClientResponse, Proof], Awaitable[None]] | None = None,
    ) -> aiohttp.ClientResponse:
        """A request that gets a 401 is sent once more, if there are new credentials.

        `before_resend` gets that response and the old credentials, and raises to prevent it.
        """
        if method == "DELETE":  # A goodbye is not worth a refresh, or a password prompt.
            return await self.request_once(method, headers, body, url)
        proof = self.credentials.current() or await self.credentials.renewed()
        response = await self._send(proof, method, headers, body, url)
        if response.status != 401:
            return response
        try:
            fresh = await self.credentials.replace(proof, challenge_of(response))
        except BaseException:
            response.close()
            raise
        if fresh is None:
            return response
        async with response:
            if before_resend:
                await before_resend(response, proof)
        return await self._send(fresh, method, headers, body, url)

    async def request_once(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        url: str | None = None,
        proof: Proof | None = None,
    ) -> aiohttp.ClientResponse:
        """Sends `proof`, or the credentials as they are, and renews none."""
        return await self._send(proof or self.credentials.latest, method, headers, body, url)

    def _send(
        self,
        proof: Proof,
        method: str,
        own_headers: Mapping[str, str],
        body: bytes | None,
        url: str | None,
    ) -> Awaitable[aiohttp.ClientResponse]:
        """aiohttp repeats a GET or DELETE on a stale connection, and never a POST."""
        assert self._http
        address = self._address(proof.launch, url)
        headers = self._headers(proof, method, *own_headers.items())
        data = body and aiohttp.BytesPayload(body, content_type="application/json")
        return self._http.request(
            method, address, data=data, headers=headers, allow_redirects=False
        )


def _address(launch: Launch, url: str | None) -> URL:
    address = network.exact_url(url or launch.url)
    if address.user or address.password:  # A server could echo them as they are sent.
        pair = f"{address.user or ''}:{address.password or ''}".encode("latin-1", "replace")
        launch.secrets.remember(base64.b64encode(pair).decode())
    return address


def _headers(proof: Proof, method: str, *own: tuple[str, str]) -> CIMultiDict[str]:
    headers = CIMultiDict(proof.headers)
    headers["Accept"] = EVENT_STREAM if method == "GET" else _EITHER
    headers.popall("Content-Type", None)  # The body brings its own.
    headers.update(own)
    return headers


def challenge_of(response: aiohttp.ClientResponse) -> Challenge:
    return parse_challenge(response.headers.getall("WWW-Authenticate", ()))
