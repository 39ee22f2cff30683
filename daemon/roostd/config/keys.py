"""The keys of an entry, read from the spellings that other hosts use."""

import json
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from roost_protocol.methods.base import Seconds
from roostd.config.problems import BadEntry, explain

_TYPES = ("", "stdio", "local", "http", "streamablehttp", "url", "remote", "sse")


class OAuth(Struct, frozen=True):
    """How to log in to a URL server. Every key is optional; `"oauth": false` clears `enabled`."""

    enabled: bool = True
    client_id: str | None = None
    client_secret: str | None = None
    client_metadata_url: str | None = None
    scope: str | None = None
    redirect_uri: str | None = None
    issuer: str | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    send_resource: bool = True

    @property
    def texts(self) -> dict[str, str]:
        """The keys that are given and may hold placeholders."""
        given = msgspec.structs.asdict(self).items()
        return {key: value for key, value in given if isinstance(value, str) and key != "grant"}


class Keys(Struct, frozen=True):
    """An entry as written, placeholders unexpanded."""

    type: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    env_file: str | None = field(default=None, name="envFile")
    inherit_env: bool | tuple[str, ...] = False
    cwd: str | None = None
    watch: tuple[str, ...] = ()
    url: str | None = None
    headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    headers_helper: str | None = field(default=None, name="headersHelper")
    bearer_token: str | None = field(default=None, name="bearerToken")
    bearer_token_env: str | None = field(default=None, name="bearerTokenEnv")
    oauth: OAuth = OAuth()
    disabled: bool = False
    enabled: bool = True
    enabled_tools: tuple[str, ...] = ()
    include_tools: tuple[str, ...] = field(default=(), name="includeTools")
    disabled_tools: tuple[str, ...] = field(default=(), name="disabledTools")
    exclude_tools: tuple[str, ...] = field(default=(), name="excludeTools")
    share: Literal["auto", "project", "global", "session"] = "auto"
    max_concurrent_calls: Annotated[int, Meta(ge=1)] | None = None
    lifecycle: Literal["eager", "lazy", "keep-alive"] = "eager"
    protocol: Literal["auto", "legacy", "modern"] = "auto"
    timeout_seconds: Seconds | None = None
    startup_timeout_seconds: Seconds | None = None
    linger_seconds: Annotated[float, Meta(ge=0, le=1e9)] | None = None

    @property
    def transport(self) -> str:
        """`type`, without the differences in spelling."""
        return _folded(self.type or "")

    @property
    def all_headers(self) -> dict[str, str]:
        named = {name: f"${{{variable}:-}}" for name, variable in self.env_http_headers.items()}
        headers = named | self.headers
        token = self.bearer_token or (self.bearer_token_env and f"${{{self.bearer_token_env}}}")
        if token and not any(name.lower() == "authorization" for name in headers):
            headers["Authorization"] = f"Bearer {token}"
        return headers


# Ignoring a filter for its spelling would expose tools.
_ALIASES = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    "environment": "env",
    "env_file": "envFile",
    "env_vars": "inherit_env",
    "http_headers": "headers",
    "bearer_token": "bearerToken",
    "bearer_token_env_var": "bearerTokenEnv",
    "enabledTools": "enabled_tools",
    "disabled_tools": "disabledTools",
    "include_tools": "includeTools",
    "exclude_tools": "excludeTools",
    "tool_timeout_sec": "timeout_seconds",
    "startup_timeout_sec": "startup_timeout_seconds",
}
KNOWN_KEYS = (*Keys.__struct_encode_fields__, *_ALIASES, "auth", "scopes")
_STDIO_KEYS = ("args", "env", "envFile", "inherit_env", "cwd", "watch")
_HTTP_KEYS = (
    *("headers", "env_http_headers", "headersHelper", "bearerToken", "bearerTokenEnv"),
    *("oauth", "auth", "scopes"),
)

_OAUTH_ALIASES = {name.replace("_", ""): name for name in OAuth.__struct_fields__} | {
    "scopes": "scope",
    "granttype": "grant",
    "redirecturl": "redirect_uri",
    "callbackurl": "redirect_uri",
    "callbackport": "callback_port",
}


def read_keys(raw: object) -> Keys:
    """Raises BadEntry."""
    if not isinstance(raw, dict):
        raise BadEntry("the entry is not an object", 'Write it as {"command": ...} or {"url": ...}')
    try:
        json.dumps(raw, ensure_ascii=False).encode()
        return msgspec.convert(_respelt(raw), Keys, strict=False)
    except msgspec.ValidationError as error:
        raise BadEntry(*explain(error, Keys)) from None
    except UnicodeError:
        raise BadEntry("the entry has half a surrogate pair", r"Correct its \u escape") from None


def check_transport(keys: Keys) -> None:
    if keys.transport not in _TYPES:
        raise BadEntry(f'"type" is "{keys.type}"', 'Use "stdio", "http" or "sse"')
    if keys.command and keys.url:
        raise BadEntry('the entry has both "command" and "url"', "Keep one")
    if not keys.command and not keys.url:
        raise BadEntry('the entry has neither "command" nor "url"', "Add one")


def ignored_keys(raw: dict[str, Any], keys: Keys) -> list[str]:
    unused = _STDIO_KEYS if keys.url else _HTTP_KEYS
    ignored = [key for key in raw if key not in KNOWN_KEYS or _ALIASES.get(key, key) in unused]
    for block in ("auth", "oauth"):
        if keys.url and isinstance(raw.get(block), dict):
            ignored += (f"{block}.{k}" for k in raw[block] if _folded(k) not in _OAUTH_ALIASES)
    return ignored


def _respelt(raw: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in raw.items():
        name = _ALIASES.get(key, key)
        earlier = fields.get(name)
        if isinstance(value, list) and isinstance(earlier, list):
            fields[name] = earlier + value
        elif isinstance(value, dict) and isinstance(earlier, dict):
            fields[name] = earlier | value
        elif value is not None and earlier is not True:
            fields[name] = value

    command, arguments = fields.get("command"), fields.get("args", [])
    if command and isinstance(command, list) and isinstance(arguments, list):
        fields["command"], *fields["args"] = command + arguments
    if isinstance(fields.get("args"), list):
        fields["args"] = list(map(_spelt, fields["args"]))
    for key in ("env", "headers"):
        if isinstance(fields.get(key), dict):
            fields[key] = {name: _spelt(v) for name, v in fields[key].items() if v is not None}
    if isinstance(names := fields.get("inherit_env"), list):  # Codex's may be {"name": ...}.
        fields["inherit_env"] = [n.get("name") if isinstance(n, dict) else n for n in names]
    if isinstance(fields.get("watch"), str):
        fields["watch"] = [fields["watch"]]
    if fields.keys() & {"oauth", "auth", "scopes"}:
        fields["oauth"] = _respelt_oauth(fields)
    return fields


def _respelt_oauth(fields: dict[str, Any]) -> object:
    oauth, auth = fields.get("oauth", {}), fields.get("auth")
    if isinstance(oauth, bool):
        oauth = {"enabled": oauth}
    if not isinstance(oauth, dict):
        return oauth
    written = {"scopes": fields.get("scopes")} | (auth if isinstance(auth, dict) else {}) | oauth
    given = {_OAUTH_ALIASES.get(_folded(k), ""): v for k, v in written.items() if v is not None}
    if auth is False:
        given.setdefault("enabled", False)
    if isinstance(scopes := given.get("scope"), list):
        given["scope"] = " ".join(map(str, scopes)) or None
    if port := given.get("callback_port"):
        given.setdefault("redirect_uri", f"http://localhost:{port}/callback")
    if "client_id" in given:
        given["client_id"] = _spelt(given["client_id"])
    return given


def _spelt(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _folded(word: str) -> str:
    return re.sub("[-_]", "", word.lower())
