"""An HTTP client with the proxy and CA settings of the client that asked for the server."""

import asyncio
import os
import socket
import ssl
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from roost_protocol import __version__, limits
from roostd.config.launch import Launch, is_loopback
from roostd.rpc.errors import NoReply

_CONNECT_SECONDS = 30
# Node and uvicorn close an idle connection after 5 s. A call sent just then would have an unknown
# outcome, so Roost lets go first.
_KEEP_ALIVE_SECONDS = 4
_URL_PUNCTUATION = "%/?:@!$&'()*+,;=[]"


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


async def open_client(launch: Launch) -> aiohttp.ClientSession:
    env = launch.baseline
    tls: ssl.SSLContext | bool = True
    if urlsplit(launch.url).scheme == "https":
        try:
            tls = await asyncio.to_thread(_tls_context, env)
        except OSError as error:
            raise NoReply(
                f"the CA certificates could not be loaded ({error.strerror}). "
                "Check SSL_CERT_FILE and NODE_EXTRA_CA_CERTS",
                passing=False,
            ) from None
    proxy = proxy_for(launch.url, env)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            ssl=tls, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, socket_factory=_probing_socket
        ),
        # A call has its own deadline; aiohttp's default would end it after five minutes.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        # A proxy is sent these too, so the entry's headers go on each request instead.
        headers={"User-Agent": f"roost/{__version__}"},
        proxy=proxy,
        # Each server has its own jar. Load balancers keep a session on one node with cookies.
        cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),
        read_bufsize=limits.MIB,
    )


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
    import urllib.request

    exceptions = {"no": _first(env, "no_proxy", "NO_PROXY") or ""}
    host = parts.netloc.rpartition("@")[2]
    if urllib.request.proxy_bypass_environment(host, exceptions):  # type: ignore[attr-defined]
        return None
    if proxy.startswith("socks"):
        raise NoReply(
            "Roost cannot use a SOCKS proxy. Set HTTPS_PROXY to an HTTP proxy", passing=False
        )
    return proxy if "://" in proxy else f"http://{proxy}"


def _first(env: Mapping[str, str], *names: str) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)
