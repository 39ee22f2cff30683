"""Permission rules, the off switch and Roost's own settings."""

import functools
from collections.abc import Iterable
from typing import Annotated, Any
lazy from difflib import get_close_matches

import msgspec
from msgspec import Meta, Struct, field

from roost_protocol.records import AgentSettings, NamingStyle
from roostd.config import jsonc
from roostd.config.problems import Malformed, explain
lazy from roostd.config.splice import values_at

_GUARDS = ("deny", "ask")


class Permissions(Struct, frozen=True):
    deny: tuple[Any, ...] | None = None
    ask: tuple[Any, ...] | None = None
    allow: tuple[Any, ...] | None = None


class Switch(Struct, frozen=True):
    enabled: bool | None = None


class SharedSettings(Struct, frozen=True):
    """What Roost reads from a file that belongs to another program."""

    permissions: Permissions | None = None
    mcp: Switch | None = None

    def rules(self, kind: str) -> list[str]:
        """Rules such as `Bash(rm *)` are another program's."""
        written = getattr(self.permissions, kind, None) or ()
        return [rule.strip() for rule in written if isinstance(rule, str) and "(" not in rule]


class Settings(SharedSettings, frozen=True):
    naming: NamingStyle = "qualified"
    linger_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 600
    history: bool = True
    agent: AgentSettings = field(default_factory=AgentSettings)


@functools.lru_cache(maxsize=8)
def parse_shared_settings(data: bytes) -> SharedSettings:
    return _convert(_parse(data), SharedSettings)


@functools.lru_cache(maxsize=8)
def parse_settings(data: bytes) -> Settings:
    document = _parse(data)
    settings = _convert(document, Settings)
    _refuse_near_misses(document, ("permissions",))
    _refuse_near_misses(document.get("permissions") or (), _GUARDS)
    return settings


def _parse(data: bytes) -> dict[str, Any]:
    """Rules under a repeated key add up: a pasted block must not switch off those above it."""
    text = jsonc.decode_text(data)
    document = jsonc.parse(text)
    permissions = document.get("permissions") or {}
    may_repeat = any(text.count(key) > 1 for key in ("permissions", *_GUARDS))
    if may_repeat and isinstance(permissions, dict):
        document["permissions"] = permissions
        for kind in _GUARDS:
            spelt = ",".join(values_at(text, ("permissions", kind)))
            lists = jsonc.parse(f"{{all: [{spelt}]}}")["all"]
            if isinstance(permissions.get(kind), list | None):  # Else it is refused.
                permissions[kind] = [rule for each in lists if type(each) is list for rule in each]
    return document


def _refuse_near_misses(keys: Iterable[str], guards: tuple[str, ...]) -> None:
    """To ignore such a key would switch off the rules under it."""
    for key in keys:
        if key not in guards and (meant := get_close_matches(key.lower(), guards, 1, 0.75)):
            raise Malformed(f'the key "{key}" looks misspelt', f'Write "{meant[0]}"')


def _convert[T: Struct](document: dict[str, Any], kind: type[T]) -> T:
    given = {key: value for key, value in document.items() if value is not None}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Malformed(*explain(error, kind)) from None
