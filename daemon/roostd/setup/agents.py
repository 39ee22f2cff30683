"""Each agent as data: where it keeps its servers, and how it spells and starts them."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from roostd.setup.consent import ClaudeConsent, CodexConsent, Consent, GeminiConsent

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_CONFIG_HOME = "${XDG_CONFIG_HOME:-${HOME}/.config}"
_COMMON_KEYS = {key: key for key in ("command", "args", "env", "url", "headers")}
_EDITOR_PLACEHOLDER = re.compile(rf"\$\{{(?:env:(?P<name>{_NAME})|(?P<editor>[^{{}}]+))\}}")
_NOTHING = re.compile("(?!)")


class Agent(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    title: str

    # Its files, each beaten by the next. A new entry goes to the last user file that exists.
    user_files: tuple[str, ...]
    project_files: tuple[str, ...]
    servers_key: str = "mcpServers"
    # The key of a user file under which it also keeps servers for single projects.
    local_key: str | None = None
    # Whether entries of one name in several files are merged key by key.
    merges: bool = False
    # Whether it saves a user file only while it holds the folder FILE.lock.
    locks: bool = False
    consent: type[Consent] = Consent

    # The keys that define a server, with Roost's name for each. All others are the agent's own.
    keys: Mapping[str, str]
    # Keys that only the agent can honour, with the values that mean nothing.
    unsupported: Mapping[str, tuple[object, ...]] = {}
    # Where it refuses a stdio entry for a key of URL entries: the keys that suit both.
    shared_keys: tuple[str, ...] | None = None
    stdio_type: str | None = None
    has_one_command_list: bool = False
    # Groups: a variable's `name` or `bare` name and `default`; a `file`; an `editor`'s own value.
    placeholder: re.Pattern[str] = _NOTHING
    # How to write a variable in its entries, with %s for the name.
    variable: str | None = None
    # The keys, by Roost's names, in which it makes an unset variable empty.
    unset_is_empty: tuple[str, ...] = ()
    expands_tilde: bool = False

    # Matches the NAME=value that it keeps from a server, unless the entry asks for it.
    withholds: re.Pattern[str] = _NOTHING
    asks_by: Literal["env", "env_vars"] = "env"
    # Names that it does not simply set, when they stand in an entry's `env`.
    special_variables: re.Pattern[str] = _NOTHING

    @property
    def env_key(self) -> str:
        return next(key for key, meaning in self.keys.items() if meaning == "env")


CLAUDE = Agent(
    name="claude",
    title="Claude Code",
    user_files=("${CLAUDE_CONFIG_DIR:-${HOME}}/.claude.json",),
    project_files=(".mcp.json",),
    local_key="projects",
    locks=True,
    consent=ClaudeConsent,
    keys=_COMMON_KEYS | {"oauth": "oauth", "headersHelper": "headersHelper"},
    stdio_type="stdio",
    placeholder=re.compile(rf"\$\{{(?P<name>{_NAME})(?::-(?P<default>[^}}]*))?\}}"),
    variable="${%s}",
)

CODEX = Agent(
    name="codex",
    title="Codex",
    user_files=("${CODEX_HOME:-${HOME}/.codex}/config.toml",),
    project_files=(".codex/config.toml",),
    servers_key="mcp_servers",
    merges=True,
    consent=CodexConsent,
    keys={
        **{key: key for key in ("command", "args", "env", "cwd", "url", "oauth", "scopes")},
        "http_headers": "headers",
        "env_http_headers": "env_http_headers",
        "bearer_token_env_var": "bearerTokenEnv",
    },
    unsupported={"environment_id": ("local",), "experimental_environment": ("local",)},
    shared_keys=(
        *("name", "enabled", "required", "tools", "enabled_tools", "disabled_tools"),
        *("startup_timeout_sec", "startup_timeout_ms", "startup_readiness", "tool_timeout_sec"),
        *("default_tools_approval_mode", "supports_parallel_tool_calls", "omit_tools_from"),
        *("tool_input_schema_max_bytes", "environment_id", "transport"),
    ),
    withholds=re.compile("(?!(?:HOME|LOGNAME|PATH|SHELL|USER|LANG|LC_ALL|TERM|TMPDIR|TZ)=)"),
    asks_by="env_vars",
)

GEMINI = Agent(
    name="gemini",
    title="Gemini CLI",
    user_files=("${GEMINI_CLI_HOME:-${HOME}}/.gemini/settings.json",),
    project_files=(".gemini/settings.json",),
    consent=GeminiConsent,
    keys=_COMMON_KEYS | {"cwd": "cwd", "httpUrl": "url", "oauth": "oauth"},
    unsupported={"authProviderType": ("dynamic_discovery",), "tcp": ()},
    placeholder=re.compile(
        rf"\$(?:(?P<bare>{_NAME})|\{{(?P<name>{_NAME})(?::-(?P<default>[^}}]*))?\}})"
    ),
    variable="${%s}",
    unset_is_empty=("env", "headers"),
    withholds=re.compile(
        r"(?!GEMINI_CLI_|GIT_CONFIG_)\w*(?:TOKEN|SECRET|PASSW(?:OR)?D|KEY|AUTH|CRED(?:ENTIAL|S)"
        r"|PRIVATE|CERT)\w*="
        r"|(?:(?:AZURE_)?CLIENT_ID|AZURE_TENANT_ID|DB_URI|DATABASE_URL|CONNECTION_STRING"
        r"|AWS_DEFAULT_REGION|SLACK_WEBHOOK_URL|TWILIO_ACCOUNT_SID|FIREBASE_PROJECT_ID"
        r"|GOOGLE_CLOUD_(?:PROJECT|ACCOUNT))="
        r"|.*(?:-----BEGIN |(?:https?|ftp|smtp)://[^:\s]{1,1024}:[^@\s]{1,1024}@|xox[abpr]-\w"
        r"|(?:gh[opusr]|github_pat)_\w{36}|AIzaSy[\w-]{33}|AKIA\w{16}|[sr]k_(?:live|test)_\w{24}"
        r"|eyJ[\w-]{0,10240}\.[\w-]{0,10240}\.)",
        re.IGNORECASE | re.DOTALL,
    ),
    special_variables=re.compile(
        r"(?:BASH_)?ENV|CLASSPATH|(?:_FORCE_)?NODE_(?:OPTIONS|PATH|CLI_FLAGS)|ELECTRON_RUN_AS_NODE"
        r"|PYTHON(?:PATH|STARTUP)|RUBY(?:OPT|LIB)|PERL5(?:OPT|LIB|DB)|(?:LD|DYLD|CORECLR)_\w+"
        r"|JAVA_TOOL_OPTIONS|_JAVA_OPTIONS|DOTNET_STARTUP_HOOKS",
        re.IGNORECASE,
    ),
)

OPENCODE = Agent(
    name="opencode",
    title="opencode",
    user_files=tuple(
        f"{_CONFIG_HOME}/opencode/{name}"
        for name in ("config.json", "opencode.json", "opencode.jsonc")
    ),
    project_files=tuple(
        f"{folder}opencode.{ending}"
        for folder in ("", ".opencode/")
        for ending in ("json", "jsonc")
    ),
    servers_key="mcp",
    merges=True,
    keys={key: key for key in ("command", "cwd", "url", "headers", "oauth")}
    | {"environment": "env"},
    stdio_type="local",
    has_one_command_list=True,
    placeholder=re.compile(rf"\{{(?:env:(?P<name>{_NAME})|file:(?P<file>[^}}]+))\}}"),
    variable="{env:%s}",
    unset_is_empty=("command", "env", "cwd", "url", "headers", "oauth"),
)

CURSOR = Agent(
    name="cursor",
    title="Cursor",
    user_files=("${HOME}/.cursor/mcp.json",),
    project_files=(".cursor/mcp.json",),
    keys=_COMMON_KEYS | {"cwd": "cwd", "envFile": "envFile", "auth": "oauth"},
    stdio_type="stdio",
    placeholder=_EDITOR_PLACEHOLDER,
    variable="${env:%s}",
)

VSCODE = Agent(
    name="vscode",
    title="VS Code",
    user_files=tuple(f"{_CONFIG_HOME}/{app}/User/mcp.json" for app in ("Code - Insiders", "Code")),
    project_files=(".vscode/mcp.json",),
    servers_key="servers",
    keys=_COMMON_KEYS | {"cwd": "cwd", "envFile": "envFile", "oauth": "oauth"},
    unsupported={"sandboxEnabled": (), "dev": ()},
    stdio_type="stdio",
    placeholder=_EDITOR_PLACEHOLDER,
    variable="${env:%s}",
    unset_is_empty=("command", "args", "env", "envFile", "cwd", "url", "headers"),
    expands_tilde=True,
    special_variables=re.compile("PATH", re.IGNORECASE),
)

ZED = Agent(
    name="zed",
    title="Zed",
    user_files=(f"{_CONFIG_HOME}/zed/settings.json",),
    project_files=(".zed/settings.json",),
    servers_key="context_servers",
    keys=_COMMON_KEYS | {"oauth": "oauth"},
    unsupported={"remote": ()},
)

AGENTS = {agent.name: agent for agent in (CLAUDE, CODEX, GEMINI, OPENCODE, CURSOR, VSCODE, ZED)}
