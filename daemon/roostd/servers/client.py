"""MCP itself: finds a server's era, lists its tools and calls them."""

import asyncio
import math
import time
from typing import Any

from msgspec import Raw

from roost_protocol.codec import Members
from roost_protocol.errors import Code
from roostd.mcp import headers, rounds, wire
from roostd.mcp.catalog import Catalog, Tool
from roostd.mcp.paging import Pages
from roostd.servers.channels.reopening import Reopening
from roostd.servers.channels.transport import (
    OnProgress,
    Refused,
    Rejected,
    SessionExpired,
    SessionInDoubt,
    Transport,
    TransportError,
)

_IF_OLDER = '. If it is older than MCP 2026-07-28, set "protocol": "legacy"'


class McpClient:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.is_modern = False
        self.tools_changed = asyncio.Event()
        self.advice = ""  # For the user, should the request in flight get no answer.
        self._meta: dict[str, Any] = {}
        self._capabilities: dict[str, Any] = {}
        self._fresh_until = math.inf
        self._has_ttl = False
        self._is_subscribed = False
        self._handshakes = 0
        self._is_expired = False
        self._renewing = asyncio.Lock()
        transport.on_notification = self._on_notification

    async def connect(self) -> None:
        """On stdio `initialize` goes first, since many older servers hang or exit on the probe."""
        pinned = self.transport.launch.entry.keys.protocol
        if pinned != "auto":
            try:
                await (self._discover() if pinned == "modern" else self._initialize())
            except (Refused, Rejected) as error:
                reason = (
                    f'{error}. Its "protocol" is "{pinned}": without that, Roost tries both eras'
                )
                raise TransportError(reason, passing=False) from None
        elif self.transport.is_http:
            if not await self._probe():
                await self._initialize()
        else:
            try:
                await self._initialize()
            except Refused as refusal:
                try:
                    await self._discover()
                except (Refused, TransportError):
                    if refusal.body.code in wire.MODERN_ERRORS:
                        raise
                    raise refusal from None

    @property
    def are_tools_stale(self) -> bool:
        """A server that gives no lifetime but promises to notify is taken at its word."""
        if self._is_subscribed and not self._has_ttl:
            return False
        return time.monotonic() >= self._fresh_until

    async def list_tools(self, known: Catalog | None) -> Catalog:
        """Returns `known` itself if nothing has changed."""
        pages = Pages(is_modern=self.is_modern)
        try:
            cursor = pages.add(await self._request_in_session("tools/list", {}))
        except Refused as refusal:
            if refusal.body.code != Code.METHOD_NOT_FOUND and "tools" in self._capabilities:
                raise
            cursor = None
        while cursor is not None:
            cursor = pages.add(await self._request_in_session("tools/list", {"cursor": cursor}))
        if self.is_modern:
            self._has_ttl = pages.fresh_seconds > 0
            self._fresh_until = time.monotonic() + pages.fresh_seconds
        mirrors_headers = self.is_modern and self.transport.is_http
        if known and (known.listed, known.mirrors_headers) == (pages.tools, mirrors_headers):
            return known
        return Catalog(pages.tools, mirrors_headers=mirrors_headers)

    async def call(self, tool: Tool, arguments: Raw, on_progress: OnProgress) -> Members:
        """Sends a request again only if the server says that it did not run or finish it."""
        transport = self.transport
        continuation: dict[str, Any] = {}
        has_retried = False
        for round_number in range(rounds.MOST_ROUNDS):
            if self._is_expired:
                await self._renew_session()
            request_id = transport.next_id()
            meta = {"progressToken": request_id, **self._meta}
            params = {"name": tool.name, "arguments": arguments, "_meta": meta, **continuation}
            mirrored = None
            if transport.is_http and self.is_modern:
                mirrored = headers.call_headers(tool.name, tool.mirrors or {}, arguments)
            handshakes = self._handshakes
            try:
                result = await transport.request(
                    request_id, "tools/call", params, mirrored, on_progress
                )
            except (Refused, TransportError) as error:
                if isinstance(error, SessionExpired):
                    self._is_expired |= handshakes == self._handshakes
                    if has_retried:
                        raise
                elif mirrored and not has_retried and _code_of(error) == wire.HEADER_MISMATCH:
                    self.tools_changed.set()
                    tool = (await self.list_tools(None)).tools.get(tool.name, tool)
                else:
                    raise self._final(error, has_begun=bool(continuation)) from None
                has_retried = True
                continue
            if not self.is_modern or rounds.is_complete(result):
                return result
            continuation = rounds.continuation(result)
            await asyncio.sleep(0.05 * round_number)  # Rounds are also how a server sheds load.
        reason = f"it was not done after {rounds.MOST_ROUNDS} rounds"
        raise TransportError(reason, Code.OUTCOME_UNKNOWN)

    async def stay_subscribed(self) -> None:
        """In the stateless era, `list_changed` comes only to those who ask."""
        if not self.is_modern or not wire.dig(self._capabilities, "tools", "listChanged"):
            return
        reopening = Reopening()
        while self.transport.is_usable:
            try:
                await self._request(wire.LISTEN, {"notifications": {"toolsListChanged": True}})
            except Refused:
                return
            except TransportError as error:
                if not error.passing:
                    return
            finally:
                self._is_subscribed = False
            await reopening.wait()

    def _final(self, error: Refused | TransportError, *, has_begun: bool) -> Exception:
        """The failure of a call that is not tried again."""
        if isinstance(error, SessionInDoubt):
            self.tools_changed.set()  # A list is safe to repeat, and renews a session that is gone.
        is_unrun = isinstance(error, TransportError) and error.code is Code.SERVER_UNAVAILABLE
        is_other_era = self.is_modern and is_unrun and isinstance(error, Rejected)
        # What answers at a URL can be upgraded or rolled back between two calls.
        if self.transport.is_http and (is_other_era or _code_of(error) == wire.UNSUPPORTED_VERSION):
            self.transport.give_up(str(error))
        return TransportError(str(error), Code.OUTCOME_UNKNOWN) if has_begun and is_unrun else error

    def _on_notification(self, method: str, params: Raw) -> None:
        if method == wire.SUBSCRIBED:
            granted = wire.dig(wire.read(params, dict), "notifications", "toolsListChanged")
            self._is_subscribed = granted is True
        # A change just before the subscription began would go unannounced.
        if method in (wire.TOOLS_CHANGED, wire.SUBSCRIBED):
            self.tools_changed.set()

    async def _probe(self) -> bool:
        """Whether an HTTP server is of the stateless era."""
        self.advice = _IF_OLDER
        try:
            await self._discover()
        except (Refused, Rejected) as error:
            if _code_of(error) in (wire.HEADER_MISMATCH, wire.MISSING_CAPABILITY):
                raise  # Only a stateless server says these.
            return False
        except TransportError as error:
            if error.code is not Code.OUTCOME_UNKNOWN:
                raise
            raise TransportError(f"{error}{_IF_OLDER}") from None
        finally:
            self.advice = ""
        return True

    async def _initialize(self) -> None:
        if self.is_modern:  # The probe failed.
            self.is_modern, self._meta, self.transport.version = False, {}, None
        params = {"capabilities": {}, "clientInfo": wire.IMPLEMENTATION}
        offered = wire.LEGACY_VERSIONS[0]
        try:
            result = await self._request("initialize", {"protocolVersion": offered, **params})
        except Refused as refusal:
            older = _mutual(wire.LEGACY_VERSIONS[1:], wire.dig(refusal.body.data, "supported"))
            if older is None:
                raise
            result = await self._request("initialize", {"protocolVersion": older, **params})
        version = wire.read(result.get("protocolVersion"), str)
        if version not in wire.LEGACY_VERSIONS:
            raise _no_common_version(version)
        self.transport.version = version
        self._capabilities = wire.read(result.get("capabilities"), dict) or {}
        await self.transport.announce_initialized()
        self._handshakes += 1

    async def _discover(self) -> None:
        self.is_modern = True
        version = self.transport.version = wire.MODERN_VERSIONS[0]
        self._meta = {
            wire.VERSION_KEY: version,
            wire.CLIENT_INFO_KEY: wire.IMPLEMENTATION,
            wire.CAPABILITIES_KEY: {},
        }
        try:
            result = await self._request("server/discover", {})
        except Refused as refusal:
            supported = wire.dig(refusal.body.data, "supported")
            if refusal.body.code != wire.UNSUPPORTED_VERSION:
                raise
            if not _mutual(wire.MODERN_VERSIONS + wire.LEGACY_VERSIONS, supported):
                raise _no_common_version(supported) from None
            if not _mutual(wire.MODERN_VERSIONS, supported):
                raise
            result = await self._request("server/discover", {})
        supported = wire.read(result.get("supportedVersions"), list)
        if not _mutual(wire.MODERN_VERSIONS, supported):
            raise Rejected(str(_no_common_version(supported)), passing=False)
        self._capabilities = wire.read(result.get("capabilities"), dict) or {}

    async def _renew_session(self) -> None:
        """Only the first caller opens a new session. If it fails or is cancelled, the next does."""
        async with self._renewing:
            if self._is_expired:
                try:
                    await self._initialize()
                except (Refused, TransportError) as error:
                    reason = f"its session expired, and a new one failed: {error}"
                    self.transport.give_up(reason)
                    raise TransportError(reason) from None
                self._is_expired = False
                self.tools_changed.set()

    async def _request_in_session(self, method: str, params: dict[str, Any]) -> Members:
        await self._renew_session()
        handshakes = self._handshakes
        try:
            return await self._request(method, params)
        except (SessionExpired, SessionInDoubt):
            self._is_expired |= handshakes == self._handshakes
            await self._renew_session()
            return await self._request(method, params)

    async def _request(self, method: str, params: dict[str, Any]) -> Members:
        if self._meta:
            params = {**params, "_meta": self._meta}
        request_id = self.transport.next_id()
        return await self.transport.request(request_id, method, params, {"Mcp-Method": method})


def _mutual(ours: tuple[str, ...], theirs: object) -> str | None:
    return next((each for each in ours if isinstance(theirs, list) and each in theirs), None)


def _no_common_version(theirs: object) -> TransportError:
    span = f"{wire.LEGACY_VERSIONS[-1]} to {wire.MODERN_VERSIONS[0]}"
    reason = f"it speaks MCP {theirs}, and Roost speaks {span}. Upgrade the older of the two"
    return TransportError(reason, passing=False)


def _code_of(error: Exception) -> int | None:
    return error.body.code if isinstance(error, Refused) else None
