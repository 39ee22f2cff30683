"""Names and numbers from the MCP specification, for both of Roost's roles."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from roost_protocol import __version__

T = TypeVar("T")

# Newest first. The handshake era opens with `initialize`; the stateless era has no opening.
LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
MODERN_VERSIONS = ("2026-07-28",)

IMPLEMENTATION = {"name": "roost", "version": __version__}

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)

LISTEN = "subscriptions/listen"
TOOLS_CHANGED = "notifications/tools/list_changed"
SUBSCRIBED = "notifications/subscriptions/acknowledged"
PROGRESS = "notifications/progress"
CANCELLED = "notifications/cancelled"

NULL = Raw(b"null")
TRUE = Raw(b"true")
FALSE = Raw(b"false")


def read(raw: Raw | None, kind: type[T]) -> T | None:
    """A peer's value if it is there and of that type. Peers get optional parts wrong."""
    try:
        return None if raw is None else msgspec.json.decode(raw, type=kind)
    except (msgspec.DecodeError, RecursionError):
        return None


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_object(raw: Raw) -> bool:
    return memoryview(raw)[0] == 0x7B  # {
