"""Opens the conversation with a server, and so finds its era."""

import asyncio

from roost_protocol.codec import ErrorBody, Members
from roost_protocol.errors import Code
from roostd.mcp import eras, wire
from roostd.mcp.catalog import Introduction
from roostd.rpc.errors import NoReply, Refused, Rejected, code_of
from roostd.servers.client import McpClient

_IF_OLDER = '. If it is older than MCP 2026-07-28, set "protocol": "legacy"'
_PROBE_SECONDS = 3
_NO_SUCH_METHOD = ErrorBody(Code.METHOD_NOT_FOUND, "Method not found")


class DiedOnProbe(Exception):
    """An older stdio server exited at `server/discover`. It must be started again without that."""


async def shake_hands(client: McpClient, pinned: str, *, may_probe: bool) -> Introduction:
    """Tries first the era of the agent that Roost stands in for, if there is one.

    Otherwise HTTP starts with the modern era, as the specification asks, and stdio with the
    legacy one, since many older servers hang or exit on anything else.
    """
    if pinned != "auto":
        try:
            return await (_discover if pinned == "modern" else _initialize)(client)
        except (Refused, Rejected) as error:
            reason = f'{error}. Its "protocol" is "{pinned}": without that, Roost tries both eras'
            raise NoReply(reason, passing=False) from None
    wanted, is_http = client.hello.version, client.channel.is_http
    if not (eras.of_version(wanted).is_modern if wanted else is_http):
        return await _legacy_first(client)
    if not may_probe:
        return await _initialize(client, _NO_SUCH_METHOD)
    return await (_modern_first if is_http else _modern_first_on_stdio)(client)


async def _legacy_first(client: McpClient) -> Introduction:
    try:
        return await _initialize(client)
    except (Refused, Rejected) as refusal:
        try:
            return await _discover(client, _body_of(refusal))
        except Refused, NoReply:
            if code_of(refusal) in eras.MODERN_ERRORS:
                raise
            raise refusal from None


async def _modern_first(client: McpClient) -> Introduction:
    client.advice = _IF_OLDER
    try:
        return await _discover(client)
    except (Refused, Rejected) as error:
        if code_of(error) in (eras.HEADER_MISMATCH, eras.MISSING_CAPABILITY):
            raise  # Only a stateless server says these.
        refusal = _body_of(error)
    except NoReply as error:
        if error.code is not Code.OUTCOME_UNKNOWN:
            raise
        raise NoReply(f"{error}{_IF_OLDER}") from None
    finally:
        client.advice = ""
    return await _initialize(client, refusal)


async def _modern_first_on_stdio(client: McpClient) -> Introduction:
    """A server that is silent may be old or only slow, so it gets both openings and picks one."""
    probe = asyncio.ensure_future(_discover(client))
    try:
        await asyncio.wait([probe], timeout=_PROBE_SECONDS)
        if probe.done() and not probe.exception():
            return probe.result()
        try:
            legacy = await _initialize(client)
        except Refused:
            if not probe.done() or probe.exception():
                raise
            client.era, client.channel.version = eras.MODERN, probe.result().version
            return probe.result()
        except NoReply:
            if client.channel.is_usable:
                raise
            raise DiedOnProbe from None
        if probe.done() and not probe.exception():
            return legacy
        refusal = _body_of(probe.exception() if probe.done() else None)
        return Introduction(legacy.version, legacy.result, refusal)
    finally:
        if not probe.cancel():
            probe.exception()


async def _initialize(client: McpClient, refusal: ErrorBody | None = None) -> Introduction:
    wanted = client.hello.version
    offered = wanted if wanted and wanted in eras.LEGACY_VERSIONS else eras.LEGACY_VERSIONS[0]
    try:
        result = await client.open(eras.LEGACY, offered)
    except Refused as error:
        others = tuple(each for each in eras.LEGACY_VERSIONS if each != offered)
        if (other := eras.mutual(others, _supported(error))) is None:
            raise
        result = await client.open(eras.LEGACY, other)
    version = wire.read(result.get("protocolVersion"), str)
    if version is None or version not in eras.LEGACY_VERSIONS:
        raise _no_common_version(version)
    await client.confirm(version)
    return Introduction(version, result, refusal)


async def _discover(client: McpClient, refusal: ErrorBody | None = None) -> Introduction:
    version = eras.MODERN_VERSIONS[0]
    result: Members
    try:
        result = await client.open(eras.MODERN, version)
    except Refused as error:
        supported = _supported(error)
        if error.body.code != eras.UNSUPPORTED_VERSION:
            raise
        if not eras.mutual(eras.MODERN_VERSIONS + eras.LEGACY_VERSIONS, supported):
            raise _no_common_version(supported) from None
        if not eras.mutual(eras.MODERN_VERSIONS, supported):
            raise
        result = await client.open(eras.MODERN, version)
    supported = wire.read(result.get("supportedVersions"), list)
    if not eras.mutual(eras.MODERN_VERSIONS, supported):
        raise Rejected(str(_no_common_version(supported)), passing=False)
    return Introduction(version, result, refusal)


def _supported(error: Refused) -> object:
    return wire.dig(wire.read(error.body.data, dict), "supported")


def _body_of(error: BaseException | None) -> ErrorBody:
    return error.body if isinstance(error, Refused) else _NO_SUCH_METHOD


def _no_common_version(theirs: object) -> NoReply:
    span = f"{eras.LEGACY_VERSIONS[-1]} to {eras.MODERN_VERSIONS[0]}"
    reason = f"it speaks MCP {theirs}, and Roost speaks {span}. Upgrade the older of the two"
    return NoReply(reason, passing=False)
