"""MCP itself: finds a server's era, lists its tools and calls them."""

import asyncio
import contextlib
import math
import time
from typing import Any

from msgspec import Raw

from roost_protocol import limits
from roost_protocol.codec import Members
from roost_protocol.errors import Code
from roostd.mcp import headers, wire
from roostd.mcp.catalog import Catalog, Tool
from roostd.mcp.transport import (
    OnProgress,
    Refused,
    Rejected,
    SessionExpired,
    Transport,
    TransportError,
)

MOST_ROUNDS = 10
_RESUBSCRIBE_SECONDS = (1, 300)

# Roost declares neither capability, so these only let a server that asks anyway move on.
_INPUT_RESPONSES: dict[str, object] = {
    "elicitation/create": {"action": "cancel"},
    "roots/list": {"roots": []},
}


class McpClient:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.is_modern = False
        self.tools_changed = asyncio.Event()
        self._meta: dict[str, Any] = {}
        self._capabilities: dict[str, Any] = {}
        self._fresh_until = math.inf
        self._has_ttl = False
        self._is_subscribed = False
        self._handshakes = 0
        self._renewing = asyncio.Lock()
        transport.on_notification = self._on_notification

    async def connect(self) -> None:
        """On stdio `initialize` goes first, since many older servers hang or exit on the probe."""
        await self.transport.open()
        pinned = self.transport.launch.definition.entry.protocol
        if pinned != "auto":
            await (self._discover() if pinned == "modern" else self._initialize())
        elif self.transport.is_http:
            try:
                await self._discover()
            except (Refused, Rejected):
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
        listed: list[Raw] = []
        lifetimes: list[float] = []
        cursors: set[str] = set()
        params: dict[str, Any] = {}
        while True:
            try:
                page = await self._request_in_session("tools/list", params)
            except Refused as refusal:
                has_none = refusal.body.code == Code.METHOD_NOT_FOUND
                if cursors or not (has_none or "tools" not in self._capabilities):
                    raise
                break
            listed += wire.read(page.get("tools"), list[Raw]) or []
            lifetimes.append((wire.read(page.get("ttlMs"), float) or 0) / 1000)
            if len(listed) > limits.TOOLS_PER_SERVER:
                reason = f"it lists more than the limit of {limits.TOOLS_PER_SERVER} tools"
                raise TransportError(reason, Code.LIMIT, passing=False)
            cursor = wire.read(page.get("nextCursor"), str)
            if cursor is None or cursor in cursors:
                break
            if not cursor and not self.is_modern:  # Older servers write "" for "no more".
                break
            cursors.add(cursor)
            params = {"cursor": cursor}
        if self.is_modern and lifetimes:
            self._has_ttl = min(lifetimes) > 0
            self._fresh_until = time.monotonic() + min(lifetimes)
        if known and known.listed == listed:
            return known
        return Catalog(listed, mirrors_headers=self.is_modern and self.transport.is_http)

    async def call(self, tool: Tool, arguments: Raw, on_progress: OnProgress) -> Members:
        """Sends a request again only if the server says that it did not run or finish it."""
        transport = self.transport
        continuation: dict[str, Any] = {}
        has_retried = False
        for round_number in range(MOST_ROUNDS):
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
            except SessionExpired:
                if has_retried:
                    raise
                has_retried = True
                await self._renew_session(handshakes)
                continue
            except Refused as refusal:
                if has_retried or not mirrored or refusal.body.code != wire.HEADER_MISMATCH:
                    raise
                has_retried = True
                self.tools_changed.set()
                tool = (await self.list_tools(None)).tools.get(tool.name, tool)
                continue
            if not self.is_modern or not _needs_input(result):
                return result
            continuation = _continuation(result)
            await asyncio.sleep(0.05 * round_number)  # Rounds are also how a server sheds load.
        raise TransportError(f"it was not done after {MOST_ROUNDS} rounds", Code.OUTCOME_UNKNOWN)

    async def stay_subscribed(self) -> None:
        """In the stateless era, `list_changed` comes only to those who ask."""
        if not self.is_modern or not wire.dig(self._capabilities, "tools", "listChanged"):
            return
        shortest, longest = _RESUBSCRIBE_SECONDS
        pause = shortest / 2
        with contextlib.suppress(Refused, Rejected):
            while self.transport.is_usable:
                opened = time.monotonic()
                try:
                    wanted = {"notifications": {"toolsListChanged": True}}
                    await self._request("subscriptions/listen", wanted)
                except TransportError as error:
                    if not error.passing:
                        return
                finally:
                    self._is_subscribed = False
                pause = shortest if time.monotonic() - opened > 10 else min(2 * pause, longest)
                await asyncio.sleep(pause)

    def _on_notification(self, method: str) -> None:
        if method == wire.SUBSCRIBED:
            self._is_subscribed = True
        # A change just before the subscription began would go unannounced.
        if method in (wire.TOOLS_CHANGED, wire.SUBSCRIBED):
            self.tools_changed.set()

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

    async def _renew_session(self, expired_handshake: int) -> None:
        """Of the calls that find the same session expired, only the first opens a new one."""
        async with self._renewing:
            if self._handshakes == expired_handshake:
                try:
                    await self._initialize()
                except (Refused, TransportError) as error:
                    reason = f"its session expired, and a new one failed: {error}"
                    raise TransportError(reason) from None
                self.tools_changed.set()

    async def _request_in_session(self, method: str, params: dict[str, Any]) -> Members:
        handshakes = self._handshakes
        try:
            return await self._request(method, params)
        except SessionExpired:
            await self._renew_session(handshakes)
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


def _needs_input(result: Members) -> bool:
    kind = wire.read(result.get("resultType"), str) or "complete"
    if kind not in ("complete", "input_required"):
        raise TransportError(f"its result has the unknown type '{kind}'", Code.SERVER_ERROR)
    return kind == "input_required"


def _continuation(result: Members) -> dict[str, Any]:
    continuation: dict[str, Any] = {}
    if "requestState" in result:
        continuation["requestState"] = result["requestState"]
    for key, request in (wire.read(result.get("inputRequests"), dict) or {}).items():
        method = str(wire.dig(request, "method"))
        if method not in _INPUT_RESPONSES:
            raise TransportError(
                f"it needs {method}, which Roost does not offer", Code.SERVER_ERROR
            )
        continuation.setdefault("inputResponses", {})[key] = _INPUT_RESPONSES[method]
    return continuation
