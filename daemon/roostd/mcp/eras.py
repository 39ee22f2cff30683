"""All that differs between MCP's two eras, towards servers and towards agents. No I/O.

In the legacy era a conversation opens with `initialize`, and a server may send requests. In the
modern era each request says who sends it, and a server asks by answering `input_required`.
"""

import functools
import math
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Raw

from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.mcp import kinds, wire

# Newest first.
LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
MODERN_VERSIONS = ("2026-07-28",)

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"

HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)

COMPLETE = Raw(b'"complete"')
INPUT_REQUIRED = Raw(b'"input_required"')

_REQUEST_KEYS = (VERSION_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY)
_CACHEABLE = {*kinds.LISTED_BY, kinds.READ, wire.DISCOVER}
# Asking again is cheap, and an edit to the config can change an answer at any time.
_UNCACHED = {"ttlMs": Raw(b"0"), "cacheScope": Raw(b'"private"')}
_NEWEST = wire.encode(MODERN_VERSIONS[0])


class Hello(NamedTuple):
    """What a server is told of its client. Without a `version`, Roost finds the server's era."""

    capabilities: bytes = b"{}"
    client: bytes = bytes(wire.encode(wire.IMPLEMENTATION))
    version: str | None = None

    @classmethod
    def of(cls, capabilities: object, client: object = None, version: str | None = None) -> Hello:
        """Spells equal values alike, so that clients which say the same get equal hellos."""
        spell = functools.partial(msgspec.json.encode, order="sorted")
        declared = capabilities if isinstance(capabilities, dict) else {}
        named = client if isinstance(client, dict) else wire.IMPLEMENTATION
        return cls(spell(declared), spell(named), version)

    @property
    def is_modern(self) -> bool:
        return self.version in MODERN_VERSIONS

    def declared(self) -> dict[str, Any]:
        return wire.read(Raw(self.capabilities), dict) or {}

    def without(self, capability: str) -> Hello:
        kept = {name: value for name, value in self.declared().items() if name != capability}
        return self._replace(capabilities=Hello.of(kept).capabilities)


class Era:
    """The legacy era. `Modern` overrides what the stateless revision changed."""

    name: Literal["legacy", "modern"] = "legacy"
    is_modern = False
    versions: tuple[str, ...] = LEGACY_VERSIONS
    opens_with = wire.INITIALIZE
    # A harmless request that any live server answers.
    probe = wire.PING
    missing_resource = -32002
    # The other era's methods.
    lacks = frozenset({wire.LISTEN})

    def opening(self, hello: Hello, version: str) -> dict[str, Any]:
        """The params of the request that opens a conversation with a server."""
        return {
            "protocolVersion": version,
            "capabilities": Raw(hello.capabilities),
            "clientInfo": Raw(hello.client),
        }

    def request_meta(self, meta: dict[str, Any], hello: Hello) -> dict[str, Any]:
        """A caller's `_meta` as a server of this era must get it."""
        if VERSION_KEY not in meta and LOG_LEVEL_KEY not in meta:
            return meta
        return {key: value for key, value in meta.items() if key not in _REQUEST_KEYS}

    def next_cursor(self, page: Members) -> str | None:
        return wire.read(page.get("nextCursor"), str) or None  # Some write "" for "no more".

    def fresh_seconds(self, page: Members) -> float:
        """How long a list may be kept without news of a change."""
        return math.inf

    def server_info(self, introduction: Members) -> Raw | None:
        return introduction.get("serverInfo")

    def introduce(self, version: str, server_info: object, **common: Any) -> dict[str, Any]:
        """The answer to an agent's opening request."""
        return {"protocolVersion": version, "serverInfo": server_info, **common}

    def signature(self) -> dict[str, Any]:
        """The members with which Roost signs a result of its own."""
        return {}

    def dress(self, method: str, result: dict[str, Any]) -> dict[str, Any]:
        """Gives a result of either era the envelope that an agent of this era expects."""
        if result.pop("resultType", None) is not None:
            for key in _UNCACHED if method in _CACHEABLE else ():
                result.pop(key, None)
        return result


class Modern(Era):
    name = "modern"
    is_modern = True
    versions = MODERN_VERSIONS
    opens_with = probe = wire.DISCOVER
    missing_resource = Code.INVALID_PARAMS
    lacks = frozenset(
        {wire.INITIALIZE, wire.PING, wire.SET_LEVEL, kinds.SUBSCRIBE, kinds.UNSUBSCRIBE}
    )

    def opening(self, hello: Hello, version: str) -> dict[str, Any]:
        return {"_meta": self.request_meta({}, hello)}

    def request_meta(self, meta: dict[str, Any], hello: Hello) -> dict[str, Any]:
        if meta.get(VERSION_KEY) == _NEWEST:
            return meta
        return meta | {
            VERSION_KEY: _NEWEST,
            CLIENT_INFO_KEY: Raw(hello.client),
            CAPABILITIES_KEY: Raw(hello.capabilities),
        }

    def next_cursor(self, page: Members) -> str | None:
        return wire.read(page.get("nextCursor"), str)

    def fresh_seconds(self, page: Members) -> float:
        return (wire.read(page.get("ttlMs"), float) or 0) / 1000

    def server_info(self, introduction: Members) -> Raw | None:
        return wire.members(introduction.get("_meta")).get(SERVER_INFO_KEY)

    def introduce(self, version: str, server_info: object, **common: Any) -> dict[str, Any]:
        meta = {SERVER_INFO_KEY: server_info}
        return {"supportedVersions": MODERN_VERSIONS, "_meta": meta, **common}

    def signature(self) -> dict[str, Any]:
        return {"_meta": {SERVER_INFO_KEY: wire.IMPLEMENTATION}}

    def dress(self, method: str, result: dict[str, Any]) -> dict[str, Any]:
        if "resultType" not in result:
            result["resultType"] = COMPLETE
            if method in _CACHEABLE:
                return _UNCACHED | result
        return result


LEGACY, MODERN = Era(), Modern()


def of_version(version: str | None) -> Era:
    return MODERN if version in MODERN_VERSIONS else LEGACY


def of_request(meta: Members) -> Era:
    """The era of an agent's request, told by its `_meta`. Raises RoostError if that is unsound."""
    spelt = meta.get(VERSION_KEY)
    if spelt is None:
        if CAPABILITIES_KEY in meta:
            raise RoostError(Code.INVALID_PARAMS, f"_meta lacks {VERSION_KEY}")
        return LEGACY
    if spelt != _NEWEST and (version := wire.read(spelt, str)) not in MODERN_VERSIONS:
        if version in LEGACY_VERSIONS:
            return LEGACY
        if version is None:
            raise RoostError(Code.INVALID_PARAMS, f"{VERSION_KEY} must be a string")
        raise unsupported(version)
    if CAPABILITIES_KEY not in meta:
        raise RoostError(Code.INVALID_PARAMS, f"_meta lacks {CAPABILITIES_KEY}")
    return MODERN


def unsupported(version: str) -> RoostError:
    data = {"supported": MODERN_VERSIONS, "requested": version}
    return RoostError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)


def without_tasks(capabilities: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in capabilities.items() if name != "tasks"}
    if isinstance(extensions := kept.get("extensions"), dict):
        kept["extensions"] = {k: v for k, v in extensions.items() if k != TASKS_EXTENSION}
    return kept


def without_subscription(params: Members) -> dict[str, Any]:
    """A modern server's notification, less the id of the stream on which Roost got it."""
    rest: dict[str, Any] = dict(params)
    meta = wire.members(rest.pop("_meta", None))
    meta.pop(SUBSCRIPTION_KEY, None)
    return rest | {"_meta": meta} if meta else rest


def mutual(ours: tuple[str, ...], theirs: object) -> str | None:
    """The newest of our versions that is in a peer's list."""
    return next((each for each in ours if isinstance(theirs, list) and each in theirs), None)


def requests_in(result: Members) -> dict[str, tuple[str, Members]]:
    """The method and params of each request in an `input_required` result, by its key."""
    found = {
        key: wire.members(raw) for key, raw in wire.members(result.get("inputRequests")).items()
    }
    return {
        key: (str(wire.read(each.get("method"), str)), wire.members(each.get("params")))
        for key, each in found.items()
    }


def input_required(state: str, requests: dict[str, tuple[str, Any]]) -> dict[str, Any]:
    """The result that puts requests to a modern agent."""
    spelt = {
        key: {"method": method, "params": params} for key, (method, params) in requests.items()
    }
    return {"resultType": INPUT_REQUIRED, "inputRequests": spelt, "requestState": state}
