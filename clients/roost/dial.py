"""Reaches the daemon's socket, and starts the daemon if none is there."""

import os
import socket
import sys
import time
from collections.abc import Mapping

from roost_protocol import paths
from roost_protocol.errors import Code, RoostError

START_SECONDS = 30
RESTART_COMMAND = "roost daemon stop"

# All that a detached daemon inherits: where the user's folders are, and what Python needs.
_INHERITED = ("HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "PYTHONPATH", "LD_LIBRARY_PATH")


class NotRunning(RoostError):
    pass


class NoAnswer(RoostError):
    pass


def dial(path: str, env: Mapping[str, str], *, start: bool) -> socket.socket:
    if len(os.fsencode(path)) > paths.SOCKET_PATH_BYTES:
        raise unavailable(
            f"The socket's path {path} is longer than {paths.SOCKET_PATH_BYTES} bytes. "
            "Set ROOST_SOCKET to a shorter one."
        )
    if connection := _try_connect(path):
        return connection
    if not start:
        raise NotRunning(Code.DAEMON_UNAVAILABLE, f"No daemon is running at {path}.")
    return _start_unit(path, env) or _start_detached(path, env)


def unavailable(message: str) -> RoostError:
    return RoostError(Code.DAEMON_UNAVAILABLE, message)


def no_answer() -> RoostError:
    """systemd holds the socket open even for a daemon that cannot start."""
    return NoAnswer(
        Code.DAEMON_UNAVAILABLE,
        f"The daemon did not answer within {START_SECONDS} s. Under systemd, `journalctl --user -u "
        "roost` has the cause, and `roost service install` mends a unit whose Roost has moved. "
        "Otherwise end the pid in the lock file beside the socket.",
    )


def unit_folder(env: Mapping[str, str]) -> str:
    return os.path.join(paths.config_home(env), "systemd", "user")


def _try_connect(path: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        raise unavailable(
            f"Cannot connect to {path}: {error.strerror}. Set ROOST_SOCKET to a path of your own."
        ) from None
    # A session hands over the whole environment, so make sure of who is listening.
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    _pid, uid, _gid = memoryview(credentials).cast("I")
    if uid != os.getuid():
        connection.close()
        raise unavailable(
            f"{path} is served by another user (uid {uid}). Set ROOST_SOCKET to a path of your own."
        )
    return connection


def _start_unit(path: str, env: Mapping[str, str]) -> socket.socket | None:
    installed = os.path.exists(os.path.join(unit_folder(env), "roost.socket"))
    if not installed or path != paths.default_socket_path(env):
        return None
    import subprocess

    runtime = os.path.dirname(os.path.dirname(path))
    # A unit whose socket file was removed still counts as started.
    for action in ("start", "restart"):
        try:
            subprocess.run(
                ["systemctl", "--user", action, "roost.socket"],
                env={**env, "XDG_RUNTIME_DIR": runtime},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=START_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        if connection := _try_connect(path):
            return connection
    return None


def _start_detached(path: str, env: Mapping[str, str]) -> socket.socket:
    deadline = time.monotonic() + START_SECONDS
    pause = 0.02
    while time.monotonic() < deadline:
        status, complaint = _run_launcher(path, env)
        if connection := _try_connect(path):
            return connection
        if status not in (0, paths.EXIT_ALREADY_RUNNING):
            raise unavailable(f"The daemon did not start. {complaint}")
        time.sleep(pause)  # The lock's holder is about to listen, or still stopping its servers.
        pause = min(2 * pause, 0.5)
        if connection := _try_connect(path):
            return connection
    raise unavailable(
        f"A daemon holds {path}.lock but does not answer. End the pid that the file names."
    )


def _run_launcher(path: str, env: Mapping[str, str]) -> tuple[int, str]:
    """`roostd --detach` returns once its socket listens."""
    import subprocess

    launcher = subprocess.run(
        [sys.executable, "-P", "-m", "roostd", "--detach"],
        env={name: env[name] for name in _INHERITED if name in env} | {"ROOST_SOCKET": path},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    return launcher.returncode, launcher.stderr.decode(errors="replace").strip()
