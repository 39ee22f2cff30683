"""What an HTTP failure means: did the request run, may time help, and what should the user do.

What an error message says never decides that.
"""

import asyncio
import contextlib
import re
from typing import NamedTuple
from urllib.parse import urljoin

import aiohttp
from msgspec import Raw

from roost_protocol import limits
from roost_protocol.codec import ErrorBody, Message, decode_message
from roost_protocol.errors import Code, RoostError
from roostd.config.launch import Launch
from roostd.masking import Secrets
from roostd.mcp import eras, kinds, wire
from roostd.rpc.errors import NoReply, Refused, Rejected
from roostd.servers import network
from roostd.servers.auth.challenge import Challenge
from roostd.servers.auth.credentials import Credentials
from roostd.servers.channels.endpoint import EVENT_STREAM, challenge_of
from roostd.servers.channels.sse import EventStream

# These change nothing on a server, so it does not matter whether one ran.
HARMLESS = frozenset(
    {"GET", wire.PING, wire.DISCOVER, wire.INITIALIZE, wire.LISTEN, *kinds.LISTED_BY}
)

_BODY_SECONDS = 2
_PASSING = (408, 409, 425, 429)
# No server says with these that it has lost a session. It might with any other 4xx.
_ABOUT_HTTP = (401, 403, 405, 406, 407, 408, 411, 413, 414, 415, 421, 425, 426, 429, 431)
_SEND_IT_ELSEWHERE = (307, 308)  # The other redirects may follow a POST that has acted.
_NOT_IMPLEMENTED = 501
# With its quotes: one id is a number, and another is text.
_WORD_WITH_DIGIT = re.compile(rb'"?(?<![\w.+-])[A-Za-z_.+-]*+\d[\w.+-]*+"?')


class Refusal(NamedTuple):
    """A response whose status is not 2xx."""

    status: int
    body: bytes
    is_whole: bool
    error: ErrorBody | None
    is_answer: bool  # Whether the body is JSON-RPC with the request's own id.
    is_challenge: bool  # Whether it is a 401 or 403 with `WWW-Authenticate`.
    challenge: Challenge
    location: str

    @property
    def is_ambiguous(self) -> bool:
        """Whether it could be about the whole session or era as well as about this request."""
        return 400 <= self.status < 500 and self.status not in _ABOUT_HTTP

    def leaves_doubt(self, method: str) -> bool:
        """Whether the request may have had an effect: a tool can pass on any status that it met."""
        is_turned_away = self.is_challenge or self.status in _SEND_IT_ELSEWHERE
        return method not in HARMLESS and not is_turned_away

    @property
    def may_hide_expiry(self) -> bool:
        """Whether it speaks of credentials or a fault, as some servers do of an unknown session."""
        is_denial = self.status in (401, 403) and not self.challenge.wants_more_scope
        return is_denial or self.status >= 500

    def is_same_as(self, other: Refusal) -> bool:
        """Whether the two differ in nothing but ids and times."""
        mine, theirs = (
            (each.status, each.error and each.error.code, _without_ids(each.body))
            for each in (self, other)
        )
        return self.is_whole and mine == theirs


async def read_refusal(response: aiohttp.ClientResponse, request_id: object) -> Refusal:
    data, is_whole = bytearray(), False
    with contextlib.suppress(*network.BROKEN):
        async with asyncio.timeout(_BODY_SECONDS):
            await network.read_body(response, limits.MIB, data)
            is_whole = len(data) <= limits.MIB
    text = body = bytes(data)
    if response.content_type == EVENT_STREAM and (events := EventStream().feed(body)):
        text = bytes(events[-1].data)
    try:
        reply = decode_message(text)
    except RoostError:
        reply = Message()
    is_answer = request_id is not None and str(reply.id).removesuffix(".0") == str(request_id)
    challenge, location = challenge_of(response), response.headers.get("Location", "")
    status = response.status
    is_challenge = status in (401, 403) and "WWW-Authenticate" in response.headers
    return Refusal(
        status, body, is_whole, reply.error, is_answer, is_challenge, challenge, location
    )


def from_refusal(
    refusal: Refusal, method: str, credentials: Credentials, *, is_for_all: bool = False
) -> NoReply | Refused:
    """`is_for_all` says that a harmless request has had the same refusal."""
    status, error, launch = refusal.status, refusal.error, credentials.latest.launch
    summary = network.status_text(status)
    if error:
        summary += f" ({launch.secrets.scrub(error.message)[:200]})"
    is_harmless = method in HARMLESS
    may_have_run = refusal.leaves_doubt(method) and not is_for_all
    code = Code.OUTCOME_UNKNOWN if may_have_run else Code.SERVER_UNAVAILABLE

    if 300 <= status < 400:
        return NoReply(
            f"{summary}: it redirects to {_redirect_target(launch, refusal.location)}, and Roost "
            'follows no redirect. If you trust that address, make it the "url"',
            code,
            passing=False,
        )
    wants_rights = status == 403 and (is_harmless or refusal.challenge.wants_more_scope)
    if wants_rights or (status == 401 and not may_have_run):
        return credentials.refusal(summary, status, refusal.challenge)
    if error and _is_verdict(refusal, error, is_harmless):
        return Refused(error)
    if status >= 500:
        kind = Rejected if status == _NOT_IMPLEMENTED else NoReply
        return kind(summary, Code.OUTCOME_UNKNOWN)
    if status in (401, 403):
        denial = credentials.refusal(summary, status, refusal.challenge)
        return NoReply(str(denial), code, passing=False) if may_have_run else denial
    if may_have_run:
        return NoReply(summary, code, passing=False)
    if status in _PASSING:
        return NoReply(f"{summary}. Try again later")
    return Rejected(summary if error else f'{summary}. Check the "url"', passing=False)


def not_resent(refusal: Refusal) -> NoReply | Refused:
    """For a 401 that a tool may have passed on, when there are new credentials to try."""
    if refusal.error and refusal.is_answer:
        return Refused(refusal.error)
    reason = f"{network.status_text(refusal.status)}. The next call will have new credentials"
    return NoReply(reason, Code.OUTCOME_UNKNOWN)


def is_settled(status: int | None) -> bool:
    """Whether the server gave its verdict, as opposed to trouble that may pass."""
    return status is not None and status < 500 and status not in _PASSING


def no_reply(response: aiohttp.ClientResponse) -> NoReply:
    reason = f'HTTP {response.status} with no MCP reply ({response.content_type}). Check the "url"'
    # A login or error page says nothing of the server behind it.
    kind = NoReply if response.content_type == "text/html" else Rejected
    return kind(reason, Code.OUTCOME_UNKNOWN)


def broken(error: Exception) -> NoReply:
    return NoReply(f"the connection broke ({type(error).__name__})", Code.OUTCOME_UNKNOWN)


def _is_verdict(refusal: Refusal, error: ErrorBody, is_harmless: bool) -> bool:
    """Whether the error is the server's answer to the request, whatever status came with it."""
    if error.code in (*eras.MODERN_ERRORS, Code.METHOD_NOT_FOUND):  # These may come with no id.
        return True
    # A handshake or a list that met passing trouble is tried again.
    return refusal.is_answer and (is_settled(refusal.status) or not is_harmless)


def _without_ids(body: bytes) -> bytes:
    """What stays the same from one request to the next: all but the words that have digits."""
    value = wire.read(Raw(body.decode(errors="replace")), object)
    text = body if value is None else bytes(wire.encode(value))  # An escape has digits too.
    return _WORD_WITH_DIGIT.sub(b"", text)


def _redirect_target(launch: Launch, location: str) -> str:
    try:
        target = urljoin(launch.url, location)
    except ValueError:
        return "an invalid address"
    # The target can hold secrets of its own, which must not pile up among the entry's.
    return Secrets().add_argument(launch.secrets.scrub(target))[:500]
