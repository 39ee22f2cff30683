"""Where the socket and the user's folders are."""

import os
from collections.abc import Mapping
lazy import pwd

SOCKET_PATH_BYTES = 107  # sockaddr_un.sun_path, less its terminator

# roostd's exit status when another daemon holds the lock.
EXIT_ALREADY_RUNNING = 3

# The last word of the lock file while its daemon is stopping.
LOCK_STOPPING = "stopping"


def socket_path(env: Mapping[str, str] = os.environ) -> str:
    chosen = env.get("ROOST_SOCKET")
    return os.path.abspath(chosen) if chosen else default_socket_path(env)


def default_socket_path(env: Mapping[str, str] = os.environ) -> str:
    runtime = env.get("XDG_RUNTIME_DIR", "")
    if not os.path.isabs(runtime):
        runtime = f"/run/user/{os.getuid()}"
        if not os.path.isdir(runtime):
            # Not $TMPDIR: agents strip it, and every client must arrive at the same path.
            return f"/tmp/roost-{os.getuid()}/roost.sock"
    return os.path.join(runtime, "roost", "roost.sock")


def lock_file(socket: str) -> str:
    return f"{socket}.lock"


def home(env: Mapping[str, str] = os.environ) -> str:
    return env.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir


def config_home(env: Mapping[str, str] = os.environ) -> str:
    return _xdg(env, "XDG_CONFIG_HOME", ".config")


def state_folder(env: Mapping[str, str] = os.environ) -> str:
    return os.path.join(_xdg(env, "XDG_STATE_HOME", ".local/state"), "roost")


def cache_folder(env: Mapping[str, str] = os.environ) -> str:
    return os.path.join(_xdg(env, "XDG_CACHE_HOME", ".cache"), "roost")


def log_file(env: Mapping[str, str] = os.environ) -> str:
    return os.path.join(state_folder(env), "log", "roostd.log")


def _xdg(env: Mapping[str, str], variable: str, default: str) -> str:
    folder = env.get(variable, "")
    return folder if os.path.isabs(folder) else os.path.join(home(env), default)
