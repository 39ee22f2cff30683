"""Requests to the addresses that a server's metadata names, which are untrusted input."""

import asyncio
import contextlib
import ipaddress
import socket
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from roost_protocol import limits
from roostd.config.launch import Launch, is_loopback
from roostd.rpc.errors import NoReply
from roostd.servers import network
from roostd.servers.auth.errors import Declined, LoginError, Outage

REQUEST_SECONDS = 30
_DOCUMENT_BYTES = limits.MIB
_PASSING_ERRORS = ("temporarily_unavailable", "server_error", "slow_down")


class _Error(Struct):
    error: str
    error_description: object = None


class Answer(NamedTuple):
    host: str
    status: int
    body: bytes

    @property
    def summary(self) -> str:
        return f"{self.host} answered {network.status_text(self.status)}"

    @property
    def is_outage(self) -> bool:
        return self.status >= 500 or self.status in (408, 429)

    def read[T](self, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self.body, type=kind, strict=False)
        except msgspec.DecodeError, UnicodeError, RecursionError:
            return None

    def result[T](self, kind: type[T]) -> T:
        """Raises `Declined` only for the provider's own verdict, and `Outage` for anything else."""
        if 200 <= self.status < 300 and (found := self.read(kind)) is not None:
            return found
        raise self.failure()

    def failure(self) -> LoginError:
        error = self.read(_Error)  # GitHub and Slack send theirs with status 200.
        if error is None:
            return Outage(f"{self.summary}, with no OAuth answer")
        declined = Declined(error.error, error.error_description)
        if self.is_outage or error.error in _PASSING_ERRORS:
            return Outage(f"{self.summary}: {declined}")
        return declined


async def request(
    launch: Launch, url: str, body: str | None = None, headers: Mapping[str, str] | None = None
) -> Answer:
    """A GET, or with a body a POST. It has none of the entry's headers, and follows no redirect."""
    return await request_checked(launch.baseline, check_address(launch, url), body, headers)


async def request_checked(
    env: Mapping[str, str], url: str, body: str | None, headers: Mapping[str, str] | None
) -> Answer:
    """`request`, for an address that has passed `check_address`. `env` has the proxy and CAs."""
    host = urlsplit(url).netloc
    data = bytearray()
    try:
        async with (
            await network.open_client(url, env) as client,
            asyncio.timeout(REQUEST_SECONDS),
            client.request(
                "GET" if body is None else "POST",
                network.exact_url(url),
                data=body,
                headers={"Accept": "application/json", **(headers or {})},
                allow_redirects=False,
            ) as response,
        ):
            await network.read_body(response, _DOCUMENT_BYTES, data)
    except (NoReply, *network.BROKEN) as error:
        raise no_answer(host, error) from None
    if len(data) > _DOCUMENT_BYTES:
        raise Outage(f"{host} answered with more than the limit of 1 MiB")
    return Answer(host, response.status, bytes(data))


def no_answer(host: str, error: Exception) -> Outage:
    cause = network.why_unreachable(error) or f"the connection broke ({type(error).__name__})"
    if type(error) is TimeoutError:
        cause = f"it took more than {REQUEST_SECONDS} s"
    return Outage(f"{host} gave no answer: {cause}")


def check_address(launch: Launch, url: str) -> str:
    """Returns `url` if it is https. Only a server on this machine may name this machine."""
    try:
        parts, host = urlsplit(url), network.exact_url(url).raw_host
    except ValueError:
        host = None
    # URL parsers disagree on backslashes, spaces and user names, and so could on the host.
    if not host or not url.isprintable() or {"\\", " "} & set(url) or "@" in parts.netloc:
        raise LoginError(f"its metadata names {url!r}, which is not a valid address")
    if _is_this_machine(host) and not _is_this_machine(urlsplit(launch.url).hostname or ""):
        raise LoginError(f"its metadata names {url}, which is on this machine")
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(host)):
        raise LoginError(f"its metadata names {url}, which is not https")
    return url


def _is_this_machine(host: str) -> bool:
    host = host.rstrip(".")
    with contextlib.suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # 127.1 and 0x7f000001 are addresses too.
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
