"""Server entries, in the spellings that other hosts use."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from roost_protocol import limits
from roost_protocol.methods.base import Seconds
from roost_protocol.records import ShownEntry
from roostd.config import jsonc
from roostd.config.locations import Source
from roostd.config.problems import BadEntry, Malformed, explain
from roostd.masking import Secrets

# `roost mcp` takes only options, so in `--chdir ~/roost mcp run` it is a folder and a program.
_GATEWAY_COMMAND = re.compile(
    r"""(?:^|[\s/"'])roost(?:[@=]\S{1,64}+)?["']?\s++mcp(?:\s++(?![a-z])|["']|$)"""
)
_RUN_ELSEWHERE = ("ssh", "docker", "podman", "kubectl")
_STDIO_TYPES = ("stdio", "local")
_HTTP_TYPES = ("http", "streamablehttp", "url", "remote")

SSE_REMEDY = (
    "Use the server's Streamable HTTP endpoint (often /mcp), or run `npx mcp-remote URL` "
    "as a stdio server"
)


class Keys(Struct, frozen=True):
    """An entry as written, placeholders unexpanded."""

    type: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    env_file: str | None = field(default=None, name="envFile")
    inherit_env: bool | tuple[str, ...] = False
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    bearer_token: str | None = field(default=None, name="bearerToken")
    bearer_token_env: str | None = field(default=None, name="bearerTokenEnv")
    disabled: bool = False
    enabled: bool = True
    enabled_tools: tuple[str, ...] = ()
    include_tools: tuple[str, ...] = field(default=(), name="includeTools")
    disabled_tools: tuple[str, ...] = field(default=(), name="disabledTools")
    exclude_tools: tuple[str, ...] = field(default=(), name="excludeTools")
    share: Literal["project", "global", "session"] = "project"
    lifecycle: Literal["eager", "lazy", "keep-alive"] = "eager"
    protocol: Literal["auto", "legacy", "modern"] = "auto"
    timeout_seconds: Seconds | None = None
    startup_timeout_seconds: Seconds | None = None
    linger_seconds: Annotated[float, Meta(ge=0, le=1e9)] | None = None

    @property
    def all_headers(self) -> dict[str, str]:
        token = self.bearer_token or (self.bearer_token_env and f"${{{self.bearer_token_env}}}")
        has_own = any(name.lower() == "authorization" for name in self.headers)
        if not token or has_own:
            return self.headers
        return {**self.headers, "Authorization": f"Bearer {token}"}


# Ignoring a filter for its spelling would expose tools.
_ALIASES = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    "enabledTools": "enabled_tools",
    "disabled_tools": "disabledTools",
    "include_tools": "includeTools",
    "exclude_tools": "excludeTools",
}
KNOWN_KEYS = (*Keys.__struct_encode_fields__, *_ALIASES)
_STDIO_KEYS = ("args", "env", "envFile", "inherit_env", "cwd")
_HTTP_KEYS = ("headers", "bearerToken", "bearerTokenEnv")


class Entry:
    """One named entry of one file. Where it has a `problem`, `entry` is a stand-in."""

    def __init__(self, name: str, source: Source, raw: object) -> None:
        self.name = name
        self.source = source
        self._raw = raw
        self.problem: BadEntry | None = None
        self.keys = Keys()
        try:
            self.keys = _convert(raw)
            _check_transport(self.keys)
        except BadEntry as error:
            self.problem = error
            if isinstance(raw, dict) and (raw.get("disabled") or raw.get("enabled") is False):
                self.keys = msgspec.structs.replace(self.keys, disabled=True)
        self.disabled = self.keys.disabled or not self.keys.enabled
        self.is_gateway = launches_gateway((self.keys.command or "", *self.keys.args))

    @property
    def ignored_keys(self) -> list[str]:
        keys = self._raw if isinstance(self._raw, dict) else ()
        unused = _STDIO_KEYS if self.keys.url else _HTTP_KEYS
        return [key for key in keys if key not in KNOWN_KEYS or key in unused]

    @functools.cached_property
    def digest(self) -> str:
        """Stored in trust records: a change here needs a new format version."""
        canonical = json.dumps([self.name, self._raw], sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()

    @functools.cached_property
    def shown(self) -> ShownEntry:
        return self.mask(Secrets())

    def mask(self, secrets: Secrets) -> ShownEntry:
        """Also teaches `secrets` the literal secrets of this entry."""
        keys = self.keys
        grants = {
            "inherit_env": keys.inherit_env and json.dumps(keys.inherit_env),
            "envFile": keys.env_file,
            "unusable": self.problem and self.problem.cause,
        }
        return ShownEntry(
            name=self.name,
            source=self.source.path,
            command=keys.command and secrets.add_argument(keys.command),
            args=secrets.add_arguments(keys.args),
            cwd=keys.cwd,
            env={name: secrets.add_variable(name, value) for name, value in keys.env.items()},
            url=keys.url and secrets.add_argument(keys.url),
            headers={name: secrets.add_value(value) for name, value in keys.all_headers.items()},
            grants={key: value for key, value in grants.items() if value},
        )


def launches_gateway(argv: Sequence[str]) -> bool:
    """Roost on another machine, or in a container, is a server like any other."""
    is_local = os.path.basename(argv[0]) not in _RUN_ELSEWHERE
    return is_local and _GATEWAY_COMMAND.search(" ".join(argv)) is not None


@functools.lru_cache(maxsize=32)
def parse_entries(source: Source, data: bytes) -> dict[str, Entry]:
    document = jsonc.parse(jsonc.decode_text(data))
    found: dict[str, Entry] = {}
    for wrapper in wrappers_in(document, source):
        servers = servers_under(document, wrapper)
        if len(found) + len(servers) > limits.SERVERS_PER_FILE:
            raise Malformed(
                f"more than the limit of {limits.SERVERS_PER_FILE} servers", "Remove some"
            )
        for name, raw in servers.items():
            if name not in found:
                found[name] = Entry(name, source, raw)
    return found


def wrappers_in(document: dict[str, Any], source: Source) -> list[str]:
    """The keys under which this document keeps servers; [""] if it keeps them at the top."""
    present = [wrapper for wrapper in source.wrappers if wrapper and wrapper in document]
    return present or ([""] if "" in source.wrappers and servers_under(document, "") else [])


def servers_under(document: dict[str, Any], wrapper: str) -> dict[str, Any]:
    if not wrapper:
        return {
            name: raw
            for name, raw in document.items()
            if isinstance(raw, dict) and raw.keys() & KNOWN_KEYS
        }
    servers = document[wrapper] or {}
    if not isinstance(servers, dict):
        raise Malformed(f'"{wrapper}" is not an object', 'Write it as {"NAME": {"command": ...}}')
    return servers


def _convert(raw: object) -> Keys:
    if not isinstance(raw, dict):
        raise BadEntry("the entry is not an object", 'Write it as {"command": ...} or {"url": ...}')
    fields: dict[str, Any] = {}
    for key, value in raw.items():
        name = _ALIASES.get(key) or key
        if isinstance(value, list) and isinstance(fields.get(name), list):
            fields[name] = fields[name] + value
        elif value is not None:
            fields[name] = value
    if isinstance(fields.get("args"), list):
        fields["args"] = list(map(_spelt, fields["args"]))
    for key in ("env", "headers"):
        if isinstance(fields.get(key), dict):
            fields[key] = {name: _spelt(v) for name, v in fields[key].items() if v is not None}
    try:
        return msgspec.convert(fields, Keys, strict=False)
    except msgspec.ValidationError as error:
        raise BadEntry(*explain(error, Keys)) from None
    except UnicodeError:
        raise BadEntry("the entry has half a surrogate pair", r"Correct its \u escape") from None


def _spelt(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _check_transport(keys: Keys) -> None:
    kind = re.sub("[-_]", "", (keys.type or "").lower())
    if kind == "sse":
        raise BadEntry("Roost does not speak the deprecated HTTP+SSE transport", SSE_REMEDY)
    if kind and kind not in _STDIO_TYPES + _HTTP_TYPES:
        raise BadEntry(f'"type" is "{keys.type}"', 'Use "stdio" or "http"')
    if keys.command and keys.url:
        raise BadEntry('the entry has both "command" and "url"', "Keep one")
    if not keys.command and not keys.url:
        raise BadEntry('the entry has neither "command" nor "url"', "Add one")
