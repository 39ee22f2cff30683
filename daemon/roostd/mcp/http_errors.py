"""What an HTTP failure means: did the request run, may time help, and what should the user do."""

import os
from urllib.parse import urljoin

import aiohttp

from roost_protocol.codec import ErrorBody, decode_message
from roost_protocol.errors import Code, RoostError
from roostd.config.launch import Launch
from roostd.mcp import wire
from roostd.mcp.transport import Refused, Rejected, SessionExpired, TransportError

_WRONG_ERA_STATUSES = (400, 404, 405, 406, 415, 422)


def from_status(
    response: aiohttp.ClientResponse, body: bytes, launch: Launch, *, had_session: bool
) -> Exception:
    status = response.status
    error = _json_rpc_error(body)
    summary = f"HTTP {status} {response.reason or ''}".strip()
    if error:
        summary += f" ({launch.secrets.scrub(error.message)[:200]})"

    if 300 <= status < 400:
        target = urljoin(launch.url, response.headers.get("Location", ""))
        return TransportError(
            f"{summary}: it redirects to {launch.secrets.add_argument(target)}, and Roost follows "
            'no redirect. If you trust that address, make it the "url"',
            passing=False,
        )
    if status in (401, 403):
        return TransportError(
            f'{summary}. Check the token in "headers". Roost does no OAuth: for that, run '
            "`npx mcp-remote URL` as a stdio server",
            passing=False,
        )
    if status >= 500:
        return TransportError(summary, Code.OUTCOME_UNKNOWN)
    if had_session and (status == 404 or (status == 400 and b"session" in body.lower())):
        return SessionExpired(f"{summary}: it no longer knows the session")
    if status not in _WRONG_ERA_STATUSES:
        return TransportError(f"{summary}. Try again later", passing=status in (408, 425, 429))
    if error and (error.code in wire.MODERN_ERRORS or error.code == Code.METHOD_NOT_FOUND):
        return Refused(error)
    return Rejected(summary if error else f'{summary}. Check the "url"', passing=False)


def from_exception(error: Exception) -> TransportError:
    """Never uses the text of an aiohttp error that could hold the URL."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            cause = getattr(error.certificate_error, "verify_message", "not valid")
            return TransportError(
                f"its TLS certificate was refused ({cause}). For a private CA, set SSL_CERT_FILE",
                passing=False,
            )
        case aiohttp.ClientSSLError():
            return TransportError("the TLS handshake failed. Does it serve https?", passing=False)
        case aiohttp.ClientHttpProxyError():
            return TransportError(f"the proxy answered HTTP {error.status}. Check HTTPS_PROXY")
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            return TransportError(f"cannot connect to {error.host}:{error.port}: {cause}")
        case aiohttp.ConnectionTimeoutError():
            return TransportError("the connection attempt timed out")
        case aiohttp.InvalidURL() | ValueError():
            return TransportError('its "url" and "headers" make no valid request', passing=False)
    return TransportError(f"the connection broke ({type(error).__name__})", Code.OUTCOME_UNKNOWN)


def _json_rpc_error(body: bytes) -> ErrorBody | None:
    try:
        return decode_message(body).error
    except RoostError:
        return None
