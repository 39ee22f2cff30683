"""Finds out whether a refusal was about one request, or about its whole session or era.

A tool that has acted can answer with any status and any words. So the only proof that a call did
not run is that a harmless request is refused in the same way.
"""

import asyncio
import enum
import itertools
from collections.abc import Mapping

from roost_protocol.codec import Request, encode_line
from roost_protocol.errors import Code
from roostd.mcp import eras, kinds
from roostd.rpc.errors import NoReply
from roostd.servers import network
from roostd.servers.channels.endpoint import Endpoint
from roostd.servers.channels.http_errors import HARMLESS, Refusal, read_refusal

_PROBE_SECONDS = 5
_numbers = itertools.count(1)


class Finding(enum.Enum):
    OTHERS_PASS = enum.auto()  # Or nothing could be learnt.
    ALL_REFUSED = enum.auto()  # But otherwise: the request may have run, and ended the session.
    ALL_REFUSED_ALIKE = enum.auto()


async def probe(
    endpoint: Endpoint,
    request: Request,
    headers: Mapping[str, str],
    refusal: Refusal,
    *,
    has_tools: bool,
) -> Finding:
    """`headers` are those of the refused request's session."""
    era = eras.of_version(headers.get("MCP-Protocol-Version"))
    # A list that has worked before says more than a ping, which a server may lack or always allow.
    kind = kinds.USED_BY.get(request.method, kinds.TOOLS if has_tools else None)
    if echo := await _refusal_of(endpoint, era, kind.list_method if kind else era.probe, headers):
        is_safe = request.method in HARMLESS or refusal.is_same_as(echo)
        return Finding.ALL_REFUSED_ALIKE if is_safe else Finding.ALL_REFUSED
    # It may give its lists to anyone. Then only the very same error for a ping is proof.
    if kind and refusal.error and not refusal.is_answer:
        echo = await _refusal_of(endpoint, era, era.probe, headers)
        if echo and (echo.status, echo.body) == (refusal.status, refusal.body):
            return Finding.ALL_REFUSED_ALIKE
    return Finding.OTHERS_PASS


async def _refusal_of(
    endpoint: Endpoint, era: eras.Era, method: str, headers: Mapping[str, str]
) -> Refusal | None:
    """The refusal of a harmless request, if that could be about the session."""
    params = era.opening(eras.Hello(), era.versions[0]) if era.is_modern else {}
    request = Request(f"probe-{next(_numbers)}", method, params)
    headers = {**headers, "Mcp-Method": method}
    try:
        async with (
            asyncio.timeout(_PROBE_SECONDS),
            await endpoint.request("POST", headers, encode_line(request)) as response,
        ):
            if response.status < 300:
                return None
            refusal = await read_refusal(response, request.id)
    except (NoReply, *network.BROKEN):
        return None
    lacks_method = refusal.error and refusal.error.code == Code.METHOD_NOT_FOUND
    return refusal if refusal.is_ambiguous and not lacks_method else None
