"""Reaches the daemon's socket, and starts the daemon if none is there."""

import contextlib
import fcntl
import io
import os
import socket
import sys
import time
from collections.abc import Mapping

from roost_protocol import paths
from roost_protocol.errors import Code, RoostError

START_SECONDS = 30
RESTART_COMMAND = "roost daemon stop"

_PAUSE_SECONDS = 0.02
_WAITS_FOR_TURN = 50

# All that a detached daemon inherits: where the user's folders are, and what Python needs.
_INHERITED = ("HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "PYTHONPATH", "LD_LIBRARY_PATH")


class NotRunning(RoostError):
    pass


class NoAnswer(RoostError):
    pass


def dial(path: str, env: Mapping[str, str], *, start: bool) -> socket.socket:
    """Connects to the daemon. With `start=False` it starts none, not even through systemd."""
    if len(os.fsencode(path)) > paths.SOCKET_PATH_BYTES:
        raise unavailable(
            f"The socket's path {path} is longer than {paths.SOCKET_PATH_BYTES} bytes. "
            "Set ROOST_SOCKET to a shorter one."
        )
    if (start or not _is_vacant(path)) and (connection := _try_connect(path)):
        return connection
    if not start:
        raise NotRunning(Code.DAEMON_UNAVAILABLE, f"No daemon is running at {path}.")
    return _start_unit(path, env) or _start_in_turn(path, env)


def unavailable(message: str) -> RoostError:
    return RoostError(Code.DAEMON_UNAVAILABLE, message)


def no_answer() -> RoostError:
    """The error for a socket that is open, but whose daemon is stuck or cannot start."""
    return NoAnswer(
        Code.DAEMON_UNAVAILABLE,
        f"The daemon did not answer within {START_SECONDS} s. Under systemd, `journalctl --user -u "
        "roost` has the cause, and `roost service install` mends a unit whose Roost has moved. "
        "Otherwise end the pid in the lock file beside the socket.",
    )


def unit_folder(env: Mapping[str, str]) -> str:
    from roost import unit

    try:
        return unit.folder(env)
    except unit.SystemctlError:
        return os.path.join(paths.config_home(env), "systemd", "user")


def was_stopped(path: str) -> bool:
    """Whether the last daemon left on purpose, as opposed to being killed."""
    with contextlib.suppress(OSError), _open_lock(path) as lock:
        return paths.LOCK_STOPPING.encode() in (lock.read(100) or b"")
    return False


def _is_vacant(path: str) -> bool:
    """Whether the lock shows that no daemon serves. To connect would make systemd start one."""
    try:
        with _open_lock(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return was_stopped(path)
    except OSError:
        return False  # A forwarded socket has no lock file.
    return True


def _open_lock(path: str) -> io.FileIO:
    # Neither a link nor a FIFO: the folder may be in /tmp, and not yet known to be the user's.
    return io.FileIO(os.open(paths.lock_file(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))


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
    """Starts the socket unit, unless it is not installed or its daemon cannot start."""
    # Asking the manager for its folder would slow every start without the units.
    homes = (paths.config_home(env), os.path.join(paths.home(env), ".config"))
    installed = any(os.path.exists(f"{home}/systemd/user/roost.socket") for home in homes)
    if not installed or path != paths.default_socket_path(env):
        return None
    from roost import unit

    try:
        if unit.has_failed(env):
            return None
        # A unit whose socket file was removed still counts as started.
        for action in ("start", "restart"):
            unit.systemctl(action, unit.SOCKET, env=env)
            if connection := _try_connect(path):
                return connection
    except unit.SystemctlError:
        pass
    return None


def _start_in_turn(path: str, env: Mapping[str, str]) -> socket.socket:
    """Of the clients that come at once, one launches the daemon. More would only slow it down."""
    folder = os.path.dirname(path)
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # The launcher says what is wrong with the folder.
            os.makedirs(folder, mode=0o700, exist_ok=True)
            turn = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            held.callback(os.close, turn)
            for _ in range(_WAITS_FOR_TURN):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(_PAUSE_SECONDS)
                if connection := _try_connect(path):
                    return connection
        return _try_connect(path) or _start_detached(path, env)


def _start_detached(path: str, env: Mapping[str, str]) -> socket.socket:
    deadline = time.monotonic() + START_SECONDS
    pause = _PAUSE_SECONDS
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
        f"A daemon holds {paths.lock_file(path)} but does not answer. End the pid in that file."
    )


def _run_launcher(path: str, env: Mapping[str, str]) -> tuple[int, str]:
    """Runs `roostd --detach`, which returns once its socket listens."""
    import subprocess

    launcher = subprocess.run(
        [*_daemon_command(env), "--detach"],
        env={name: env[name] for name in _INHERITED if name in env} | {"ROOST_SOCKET": path},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    return launcher.returncode, launcher.stderr.decode(errors="replace").strip()


def _daemon_command(env: Mapping[str, str]) -> list[str]:
    """This installation's daemon, or the one on PATH if it has moved since this client started."""
    if os.path.exists(sys.executable) and os.path.exists(__file__):
        return [sys.executable, "-P", "-m", "roostd"]
    for folder in filter(os.path.isabs, os.get_exec_path(env)):
        if os.access(program := os.path.join(folder, "roostd"), os.X_OK):
            return [program]
    raise unavailable("Roost was moved or removed while this program ran. Start it again.")
