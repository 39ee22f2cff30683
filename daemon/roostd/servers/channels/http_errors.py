"""What an HTTP failure means: did the request run, may time help, and what should the user do."""

import os
import re
from http import HTTPStatus
from urllib.parse import urljoin

import aiohttp

from roost_protocol.codec import ErrorBody, Message, decode_message
from roost_protocol.errors import Code, RoostError
from roostd.config.entries import SSE_REMEDY
from roostd.config.launch import Launch
from roostd.masking import Secrets
from roostd.mcp import eras
from roostd.rpc.errors import NoReply, Refused, Rejected

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_WRONG_ERA_STATUSES = (400, 404, 405, 406, 415, 422)
_TOOL_ERRORS = (Code.INVALID_PARAMS, Code.INTERNAL_ERROR)
_NO_SUCH_SESSION = re.compile(
    r"(bad request: )?((no valid|invalid|unknown)( or expired)? session( id)?( provided)?"
    r"|session (not found|expired))\.?",
    re.IGNORECASE,
)
PASSING_STATUSES = (408, 409, 425, 429)


class SessionExpired(NoReply):
    """The server no longer knows the session, and did not run the request."""


class SessionInDoubt(Refused):
    """Either the session has expired, or a tool that ran speaks of a session of its own."""


def from_status(
    response: aiohttp.ClientResponse, body: bytes, launch: Launch, request_id: int
) -> Exception:
    status = response.status
    reply = _json_rpc(body)
    error = reply.error
    summary = f"HTTP {status} {_PHRASES.get(status, '')}".strip()
    if error:
        summary += f" ({launch.secrets.scrub(error.message)[:200]})"

    if 300 <= status < 400:
        target = _redirect_target(launch, response.headers.get("Location", ""))
        return NoReply(
            f"{summary}: it redirects to {target}, and Roost follows "
            'no redirect. If you trust that address, make it the "url"',
            passing=False,
        )
    if status in (401, 403):
        return NoReply(
            f'{summary}. Check the token in "headers". Roost does no OAuth: for that, run '
            "`npx mcp-remote URL` as a stdio server",
            passing=False,
        )
    if status >= 500:
        return NoReply(summary, Code.OUTCOME_UNKNOWN)
    if status in PASSING_STATUSES:
        return NoReply(f"{summary}. Try again later")
    if status not in _WRONG_ERA_STATUSES:
        return NoReply(summary, passing=False)

    is_answer = reply.id == request_id
    blames_session = status == 404 or (status == 400 and b"session" in body.lower())
    if blames_session and "Mcp-Session-Id" in response.request_info.headers:
        if error and is_answer and _may_be_from_tool(status, error):
            return SessionInDoubt(error)
        return SessionExpired(f"{summary}: it no longer knows the session")
    # The stateless era sends ordinary errors with 400 or 404.
    if error and (is_answer or error.code in (*eras.MODERN_ERRORS, Code.METHOD_NOT_FOUND)):
        return Refused(error)
    return Rejected(summary if error else f'{summary}. Check the "url"', passing=False)


def no_reply(response: aiohttp.ClientResponse) -> NoReply:
    reason = f'HTTP {response.status} with no MCP reply ({response.content_type}). Check the "url"'
    # A login or error page says nothing of the server behind it.
    kind = NoReply if response.content_type == "text/html" else Rejected
    return kind(reason, Code.OUTCOME_UNKNOWN)


def deprecated_transport() -> NoReply:
    reason = f"it speaks only the deprecated HTTP+SSE transport. {SSE_REMEDY}"
    return NoReply(reason, passing=False)


def from_exception(error: Exception) -> NoReply:
    """For a failure before any response. An aiohttp error's own text can hold the URL."""
    match error:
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
            return NoReply("the connection attempt timed out")
        case aiohttp.InvalidURL() | ValueError():
            return invalid_request()
    return broken(error)


def invalid_request() -> NoReply:
    reason = 'its "url", "headers" and HTTPS_PROXY make no valid request. Check each'
    return NoReply(reason, passing=False)


def broken(error: Exception) -> NoReply:
    return NoReply(f"the connection broke ({type(error).__name__})", Code.OUTCOME_UNKNOWN)


def _may_be_from_tool(status: int, error: ErrorBody) -> bool:
    is_plain_expiry = status == 404 or _NO_SUCH_SESSION.fullmatch(error.message)
    return error.code in _TOOL_ERRORS or not is_plain_expiry


def _redirect_target(launch: Launch, location: str) -> str:
    try:
        target = urljoin(launch.url, location)
    except ValueError:
        return "an invalid address"
    # The target can hold secrets of its own, which must not pile up among the entry's.
    return Secrets().add_argument(launch.secrets.scrub(target))[:500]


def _json_rpc(body: bytes) -> Message:
    try:
        return decode_message(body)
    except RoostError:
        return Message()
