"""Sorts a client's variables by name: those that every server gets, and those of no consequence."""

import functools
import os
import re

from roostd import regex
from roostd.masking import is_secret_name

_NETWORK = (
    r"(?i:(?:https?|all|no)_proxy)"
    r"|SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
_ORDINARY = (
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|TEMP|TMP|XDG_\w+"
    r"|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|SSH_AUTH_SOCK"
)
# Without these a server would act on the default cluster, account or region, and say nothing.
_TARGET = (
    r"KUBE(?:CONFIG|_CONTEXT|_NAMESPACE)|HELM_(?:KUBECONTEXT|NAMESPACE)|TALOSCONFIG"
    r"|AWS_(?:(?:DEFAULT_)?(?:PROFILE|REGION)|(?:CONFIG|SHARED_CREDENTIALS)_FILE|CA_BUNDLE)"
    r"|AWS_ENDPOINT_URL\w*|CLOUDSDK_(?:CONFIG|ACTIVE_CONFIG_NAME|CORE_(?:PROJECT|ACCOUNT))"
    r"|CLOUDSDK_COMPUTE_(?:REGION|ZONE)|GOOGLE_CLOUD_(?:(?:QUOTA_)?PROJECT|LOCATION|REGION)"
    r"|GCLOUD_PROJECT|GOOGLE_APPLICATION_CREDENTIALS|AZURE_CONFIG_DIR"
    r"|(?:AZURE|ARM)_(?:SUBSCRIPTION|TENANT)_ID|CLOUDFLARE_ACCOUNT_ID|OS_CLOUD|OCI_CLI_PROFILE"
    r"|DATABRICKS_(?:HOST|CONFIG_(?:PROFILE|FILE))|(?:VAULT|NOMAD)_(?:ADDR|NAMESPACE)"
    r"|CONSUL_HTTP_ADDR|TF_WORKSPACE|PULUMI_STACK|GH_(?:HOST|REPO|CONFIG_DIR)|GITLAB_HOST"
    r"|PG(?:HOST|PORT|DATABASE|USER|SERVICE|SSLMODE)|CONTAINER_(?:HOST|CONNECTION)|GNUPGHOME"
    r"|AWS_(?:SDK_LOAD_CONFIG|ROLE_(?:ARN|SESSION_NAME))|AZURE_DEFAULTS_(?:GROUP|LOCATION)"
    r"|CLOUDSDK_(?:AUTH_IMPERSONATE_SERVICE_ACCOUNT|BILLING_QUOTA_PROJECT|CONTAINER_CLUSTER)"
    r"|\w+_EMULATOR_HOST|(?:MINIKUBE|SCW|DBT)_PROFILE|(?:DIGITALOCEAN|HCLOUD)_CONTEXT|DD_SITE"
    r"|(?:FLY|HEROKU)_APP|VERCEL_(?:ORG|PROJECT)_ID|OP_ACCOUNT|ARGOCD_SERVER|OS_REGION_NAME"
    r"|OCI_CLI_(?:REGION|CONFIG_FILE)|SNOWFLAKE_(?:ACCOUNT|ROLE|WAREHOUSE|DATABASE|SCHEMA)"
    r"|MYSQL_(?:HOST|TCP_PORT|UNIX_PORT)|PG(?:HOSTADDR|SERVICEFILE)|TEMPORAL_(?:ADDRESS|NAMESPACE)"
    r"|CONTAINERD_(?:ADDRESS|NAMESPACE)|COMPOSE_PROJECT_NAME|TF_CLI_CONFIG_FILE|OLLAMA_HOST"
    r"|GIT_(?:CONFIG_GLOBAL|(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL))"
)
_TOOLCHAIN = (
    r"VIRTUAL_ENV|CONDA_(?:PREFIX|DEFAULT_ENV)|(?:PY|RB|NOD)ENV_(?:ROOT|VERSION)|PIPX_HOME"
    r"|UV_(?:PYTHON|(?:CACHE|TOOL|PYTHON_INSTALL)_DIR|(?:DEFAULT_)?INDEX(?:_URL)?)|PIP_INDEX_URL"
    r"|NVM_DIR|(?:VOLTA|PNPM|JAVA|CARGO|RUSTUP|GEM|ANDROID)_HOME|BUN_INSTALL|DENO_DIR|GEM_PATH"
    r"|(?i:npm_config_(?:registry|prefix))|ASDF_(?:DIR|DATA_DIR|\w+_VERSION)"
    r"|MISE_(?:ENV|DATA_DIR|\w+_VERSION)|GO(?:PATH|ROOT|TOOLCHAIN|PROXY)|RUSTUP_TOOLCHAIN"
    r"|DOTNET_ROOT|PLAYWRIGHT_BROWSERS_PATH"
)
# DOCKER_PASSWORD and its like are tokens, which no server gets unasked.
_DOCKER = r"DOCKER_(?!\w*(?:PASS|TOKEN|SECRET|AUTH|PAT$|KEY$))\w+"

# With another window's value, a server would act on that pane or in that conversation's name.
_WINDOW_HANDLE = (
    r"(?:TMUX|WEZTERM)_PANE|(?:ZELLIJ_PANE|KITTY_WINDOW|ITERM_SESSION)_ID|WINDOW(?:ID)?"
    r"|CLAUDE_(?:CODE_(?:\w*SESSION\w*|SSE_PORT|MESSAGING_\w+|CHILD_NOTES_DIR)|PID)"
    r"|CODEX_(?:THREAD|SESSION)_ID|OPENCODE_(?:PID|RUN_ID)"
)
_WINDOW = (
    r"_|(?:OLD)?PWD|SHLVL|COLUMNS|LINES|(?:SSH_|GPG_)?TTY|SSH_(?:CLIENT|CONNECTION|AGENT_PID)"
    r"|TMUX|STY|WINDOWPATH|ZELLIJ\w*|(?:COLOR)?TERM|TERM_\w+|LC_TERMINAL\w*"
    r"|(?:KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|GNOME_TERMINAL|TERMINATOR|TILIX|ITERM|WT)_\w+"
    r"|VTE_VERSION|INSIDE_EMACS|VSCODE_(?!\w*TOKEN)\w+|CURSOR_TRACE_ID|ZED_TERM"
    r"|XDG_(?:SESSION_(?:ID|PATH|CLASS)|SEAT\w*|VTNR|ACTIVATION_TOKEN)|DESKTOP_STARTUP_ID"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|MANAGERPID|WSL_INTEROP|FNM_MULTISHELL_PATH"
    r"|(?:STARSHIP|ATUIN|MCFLY|P9K|_P9K|__MISE|DIRENV)_\w+|CLAUDE_CODE_ENTRYPOINT"
)

# A shell changes these from one command to the next, so a server does not inherit them.
SHELL_BOOKKEEPING = frozenset({"_", "PWD", "OLDPWD", "SHLVL"})

_remembered = functools.lru_cache(maxsize=2048)
is_network = re.compile(_NETWORK).fullmatch
is_baseline = _remembered(
    re.compile("|".join((_ORDINARY, _NETWORK, _DOCKER, _TARGET, _TOOLCHAIN))).fullmatch
)
is_window_handle = _remembered(re.compile(_WINDOW_HANDLE).fullmatch)
_describes_a_window = _remembered(re.compile(_WINDOW).fullmatch)
_PLAIN_WORDS = regex.lazy(r"EDITOR|VISUAL|PAGER|BROWSER|HOSTNAME|USERNAME|DESKTOP_SESSION|NODE_ENV")
_HOLDS_SECRET = regex.lazy(r"://[^/@]*:[^/@]*@|https?://[^/@]+@|\A\s*\{")


def names_a_window(name: str) -> bool:
    return bool(is_window_handle(name) or _describes_a_window(name))


def sets_servers_apart(name: str) -> bool:
    """Of a variable that a server gets: whether clients that differ in it need a server each."""
    return bool(is_window_handle(name) or not _describes_a_window(name))


def is_for_every_server(name: str, value: str) -> bool:
    """A registry's URL with a password in it is a token. A proxy's is needed to get anywhere."""
    return bool(is_baseline(name) and (is_network(name) or not _HOLDS_SECRET.search(value)))


def is_harmless(name: str, value: str) -> bool:
    """Of an inherited variable: to mask it would only black out paths and ordinary words."""
    is_path = value.startswith("/") and os.path.exists(value.partition(":")[0])
    is_label = names_a_window(name) and not is_secret_name(name)
    return bool(is_path or is_label or _PLAIN_WORDS.fullmatch(name))
