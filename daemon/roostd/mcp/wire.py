"""Names from the MCP specification, and the means to read a peer's undecoded JSON."""

from typing import Any

import msgspec
from msgspec import Raw

from roost_protocol import __version__
from roost_protocol.codec import Members

IMPLEMENTATION = {"name": "roost", "version": __version__}

INITIALIZE = "initialize"
DISCOVER = "server/discover"
PING = "ping"
LISTEN = "subscriptions/listen"
COMPLETE = "completion/complete"
SET_LEVEL = "logging/setLevel"

ELICIT = "elicitation/create"
SAMPLE = "sampling/createMessage"
LIST_ROOTS = "roots/list"
# The capability that a client needs for each of a server's requests.
NEEDS = {ELICIT: "elicitation", SAMPLE: "sampling", LIST_ROOTS: "roots"}

INITIALIZED = "notifications/initialized"
SUBSCRIBED = "notifications/subscriptions/acknowledged"
PROGRESS = "notifications/progress"
LOG = "notifications/message"
UPDATED = "notifications/resources/updated"
ROOTS_CHANGED = "notifications/roots/list_changed"

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

NULL = Raw(b"null")
TRUE = Raw(b"true")
FALSE = Raw(b"false")

_decode_members = msgspec.json.Decoder(Members).decode
_decode_text = msgspec.json.Decoder(str).decode
_decode_id = msgspec.json.Decoder(int | float | str).decode
_encode = msgspec.json.Encoder().encode


def read[T](raw: Raw | None, kind: type[T]) -> T | None:
    """A peer's value if it is there and of that type. Peers get optional parts wrong."""
    try:
        return None if raw is None else msgspec.json.decode(raw, type=kind)
    except msgspec.DecodeError, RecursionError:
        return None


def members(raw: Raw | None) -> Members:
    """An object's members, each undecoded. Anything but an object has none."""
    try:
        return {} if raw is None else _decode_members(raw)
    except msgspec.DecodeError, RecursionError:
        return {}


def read_text(raw: Raw | None) -> str:
    """A string, or "" for anything else."""
    try:
        return "" if raw is None else _decode_text(raw)
    except msgspec.DecodeError:
        return ""


def read_id(members: Members, key: str) -> int | float | str | None:
    """A member that identifies something, such as a request or a progress token."""
    try:
        return _decode_id(members[key]) if key in members else None
    except msgspec.DecodeError:
        return None


def encode(value: object) -> Raw:
    return Raw(_encode(value))


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_object(raw: Raw) -> bool:
    return memoryview(raw)[0] == 0x7B  # {
