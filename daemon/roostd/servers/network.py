"""Makes HTTP requests with the proxy and CA settings of the client that asked for the server.

Importing this module imports aiohttp.
"""

import asyncio
import contextlib
import ipaddress
import os
import socket
import ssl
from collections.abc import Mapping
from http import HTTPStatus
from urllib.parse import SplitResult, quote, urlsplit
lazy import urllib.request

import aiohttp
from yarl import URL

from roost_protocol import __version__, limits
from roostd.config.launch import is_loopback
from roostd.rpc.errors import NoReply
from roostd.servers.resolver import Resolver

BROKEN = (aiohttp.ClientError, OSError, ValueError)  # ValueError: a header that cannot be sent.

_CONNECT_SECONDS = 30
# Node and uvicorn close an idle connection after 5 s. A call sent just then would have an unknown
# outcome, so Roost lets go first.
_KEEP_ALIVE_SECONDS = 4
_URL_PUNCTUATION = "%/?:@!$&'()*+,;=[]"
# Cookies and security policies outgrow aiohttp's 8 KB. Browsers take 256 KiB.
_HEADER_BYTES = 256 * 1024
_MOST_HEADERS = 512
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def exact_url(url: str) -> URL:
    """aiohttp would respell escapes such as %2F, which breaks a signed URL."""
    parsed, parts = URL(url), urlsplit(url)
    return URL.build(
        scheme=parsed.scheme,
        authority=parsed.raw_authority,
        path=quote(parts.path, safe=_URL_PUNCTUATION),
        query_string=quote(parts.query, safe=_URL_PUNCTUATION),
        encoded=True,
    )


def origin_of(url: str) -> tuple[str, str | None, int | None]:
    """Equal for two spellings of one origin. Raises ValueError."""
    parsed = URL(url)
    return parsed.scheme, parsed.host, parsed.port


async def open_client(url: str, env: Mapping[str, str]) -> aiohttp.ClientSession:
    tls: ssl.SSLContext | bool = True
    if urlsplit(url).scheme == "https":
        try:
            tls = await asyncio.to_thread(_tls_context, env)
        except OSError as error:
            raise NoReply(
                f"the CA certificates could not be loaded ({error.strerror}). "
                "Check SSL_CERT_FILE and NODE_EXTRA_CA_CERTS",
                passing=False,
            ) from None
    proxy = proxy_for(url, env)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            ssl=tls,
            limit=0,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
            socket_factory=_probing_socket,
            resolver=Resolver(),
        ),
        # A call has its own deadline; aiohttp's default would end it after five minutes.
        timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
        # A proxy is sent these too, so the entry's headers go on each request instead.
        headers={"User-Agent": f"roost/{__version__}"},
        proxy=proxy,
        # Each server has its own jar. Load balancers keep a session on one node with cookies.
        cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),
        read_bufsize=limits.MIB,
        max_line_size=_HEADER_BYTES,
        max_field_size=_HEADER_BYTES,
        max_headers=_MOST_HEADERS,
    )


async def read_some(response: aiohttp.ClientResponse, most: int) -> bytes:
    """The next part of the body, or nothing once it has ended or broken off."""
    try:
        return await response.content.read(most)
    except BROKEN:
        return _ahead_of_break(response, most)


async def read_body(response: aiohttp.ClientResponse, limit: int, body: bytearray) -> None:
    """Fills `body`, which keeps its part after a break. Stops once it has more than `limit`."""
    content = response.content
    try:
        while len(body) <= limit and not content.at_eof():
            body += await content.readany()
    except BROKEN:
        body += _ahead_of_break(response)
        raise


def _ahead_of_break(response: aiohttp.ClientResponse, most: int = -1) -> bytes:
    """aiohttp reports a break before what arrived ahead of it, and has no public way to that."""
    return response.content._read_nowait(most)


def status_text(status: int) -> str:
    return f"HTTP {status} {_PHRASES.get(status, '')}".strip()


def why_unreachable(error: Exception) -> NoReply | None:
    """Explains a failure that came before the request was sent. None if it may have been sent.

    An aiohttp error's own text is never used, since it can hold the URL.
    """
    match error:
        case NoReply():
            return error
        case aiohttp.ClientConnectorCertificateError():
            cause = getattr(error.certificate_error, "verify_message", "not valid")
            return NoReply(
                f"its TLS certificate was refused ({cause}). For a private CA, set SSL_CERT_FILE",
                passing=False,
            )
        case aiohttp.ClientSSLError():
            return NoReply("the TLS handshake failed. Does it serve https?", passing=False)
        case aiohttp.ClientHttpProxyError():
            return NoReply(f"the proxy answered HTTP {error.status}. Check HTTPS_PROXY")
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            role = "the proxy " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            return NoReply(f"cannot connect to {role}{error.host}:{error.port}: {cause}")
        case aiohttp.ConnectionTimeoutError():
            return NoReply(f"it could not be looked up and reached in {_CONNECT_SECONDS} s")
        case aiohttp.InvalidURL() | ValueError():
            reason = 'its "url", "headers" and HTTPS_PROXY make no valid request. Check each'
            return NoReply(reason, passing=False)
    return None


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A quiet stream that a NAT or a suspend has cut would otherwise look open for ever."""
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 15)
    return connection


def _tls_context(env: Mapping[str, str]) -> ssl.SSLContext:
    """Not `create_default_context`, which would read the daemon's own variables."""
    system = ssl.get_default_verify_paths()
    bundle = _first(env, "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    if bundle is None and os.path.isfile(system.openssl_cafile):
        bundle = system.openssl_cafile
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(bundle, _first(env, "SSL_CERT_DIR") or system.openssl_capath)
    if extra := _first(env, "NODE_EXTRA_CA_CERTS"):
        context.load_verify_locations(extra)
    return context


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """Only https leaves the machine, so only its proxy matters."""
    proxy = _first(env, "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
    parts = urlsplit(url)
    if proxy is None or is_loopback(parts.hostname or ""):
        return None
    if _is_exempt(parts, _first(env, "no_proxy", "NO_PROXY") or ""):
        return None
    if proxy.startswith("socks"):
        raise NoReply(
            "Roost cannot use a SOCKS proxy. Set HTTPS_PROXY to an HTTP proxy", passing=False
        )
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt(url: SplitResult, no_proxy: str) -> bool:
    """urllib knows names and suffixes. Go and curl add `*.domain` and address ranges."""
    exceptions = [each.removeprefix("*.") for each in no_proxy.replace(",", " ").split()]
    for each in exceptions:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(url.hostname or "") in ipaddress.ip_network(each, strict=False):
                return True
    host, proxies = url.netloc.rpartition("@")[2], {"no": ",".join(exceptions)}
    return bool(urllib.request.proxy_bypass_environment(host, proxies))  # type: ignore[attr-defined]


def _first(env: Mapping[str, str], *names: str) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)
