"""An HTTP client with the proxy and CA settings of the client that asked for the server."""

import asyncio
import functools
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

import aiohttp

from roost_protocol import __version__, limits
from roostd.config.launch import Launch, is_loopback
from roostd.mcp.transport import TransportError

_CONNECT_SECONDS = 30
_KEEP_ALIVE_SECONDS = 30


async def open_client(launch: Launch) -> aiohttp.ClientSession:
    env = launch.baseline
    tls: ssl.SSLContext | bool = True
    if urlsplit(launch.url).scheme == "https":
        bundle = _first(env, "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        try:
            tls = await asyncio.to_thread(
                _tls_context, bundle, _first(env, "SSL_CERT_DIR"), env.get("NODE_EXTRA_CA_CERTS")
            )
        except OSError as error:
            raise TransportError(
                f"the CA certificates could not be loaded ({error.strerror}). "
                "Check SSL_CERT_FILE and NODE_EXTRA_CA_CERTS",
                passing=False,
            ) from None
    proxy = _proxy_for(launch.url, env)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
        # A call has its own deadline; aiohttp's default would end it after five minutes.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        headers={"User-Agent": f"roost/{__version__}"},
        proxy=proxy,
        # Each server has its own jar. Load balancers keep a session on one node with cookies.
        cookie_jar=aiohttp.CookieJar(unsafe=True),
        read_bufsize=limits.MIB,
    )


@functools.lru_cache(maxsize=4)
def _tls_context(bundle: str | None, folder: str | None, extra: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=bundle, capath=folder)
    if extra:
        context.load_verify_locations(extra)
    return context


def _proxy_for(url: str, env: Mapping[str, str]) -> str | None:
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
        raise TransportError(
            "Roost cannot use a SOCKS proxy. Set HTTPS_PROXY to an HTTP proxy", passing=False
        )
    return proxy if "://" in proxy else f"http://{proxy}"


def _first(env: Mapping[str, str], *names: str) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)
