"""Permission rules, the off switch and Roost's own settings."""

import functools
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from roost_protocol.records import AgentSettings, NamingStyle
from roostd.config import jsonc
from roostd.config.problems import Malformed, explain

T = TypeVar("T", bound=Struct)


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
    agent: AgentSettings = field(default_factory=AgentSettings)


@functools.lru_cache(maxsize=8)
def parse_shared_settings(data: bytes) -> SharedSettings:
    return _parse(data, SharedSettings)


@functools.lru_cache(maxsize=8)
def parse_settings(data: bytes) -> Settings:
    return _parse(data, Settings)


def _parse(data: bytes, kind: type[T]) -> T:
    document = jsonc.parse(jsonc.decode_text(data))
    given = {key: value for key, value in document.items() if value is not None}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Malformed(*explain(error, kind)) from None
