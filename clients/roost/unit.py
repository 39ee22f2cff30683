"""Asks systemd's user manager about Roost's units, and starts them."""

import os
import re
import subprocess
from collections.abc import Mapping

from roost_protocol import paths

SOCKET = "roost.socket"
SERVICE = "roost.service"

_SECONDS = 60  # Stopping the service may take 30.


class SystemctlError(Exception):
    pass


def systemctl(*words: str, env: Mapping[str, str] = os.environ) -> str:
    # Agents strip this variable, and systemctl finds the manager by it.
    runtime = os.path.dirname(os.path.dirname(paths.default_socket_path(env)))
    try:
        done = subprocess.run(
            ["systemctl", "--user", *words],
            env={**env, "XDG_RUNTIME_DIR": runtime},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except FileNotFoundError:
        raise SystemctlError("there is no systemctl") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SystemctlError(error) from None
    if done.returncode:
        raise SystemctlError(f"`systemctl --user {words[0]}` failed: {os.fsdecode(done.stderr)}")
    return os.fsdecode(done.stdout).strip()


def folder(env: Mapping[str, str]) -> str:
    """Where the manager looks for the user's units, by its own XDG_CONFIG_HOME, not the shell's."""
    search_path = systemctl("show", "--value", "--property=UnitPath", env=env)
    # The first entry is that folder's name and `.control`, quoted for a shell if it needs to be.
    if first := re.match(r'("?)(.*?/systemd/user)\.control', search_path):
        return re.sub(r"\\(.)", r"\1", first[2]) if first[1] else first[2]
    return os.path.join(paths.config_home(env), "systemd", "user")


def has_failed(env: Mapping[str, str]) -> bool:
    """Whether systemd has closed the socket, because the unit's daemon cannot start."""
    return systemctl("show", "--value", "--property=Result", SOCKET, env=env) == "trigger-limit-hit"
