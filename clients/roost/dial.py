"""Reaches the daemon's socket, and starts the daemon if none is there."""

import contextlib
import io
import os
import socket
import sys
import time
from collections.abc import Iterator, Mapping
lazy import fcntl
lazy import subprocess

from roost_protocol import paths
from roost_protocol.errors import Code, RoostError
lazy from roost import unit

START_SECONDS = 30
RESTART_COMMAND = "roost daemon stop"

# A daemon listens before it loads its code, which takes far longer than this pause.
_PAUSE_SECONDS = 0.02
_TURN_SECONDS = 1  # The client whose turn it is may be suspended.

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
    return _start_unit(path, env) or _start_detached(path, env)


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
    is_locked = _is_locked(path)
    return was_stopped(path) if is_locked else is_locked is False


def _is_locked(path: str) -> bool | None:
    """Whether a daemon holds the lock. None without a lock file, as for a forwarded socket."""
    try:
        with _open_lock(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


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


def _start_detached(path: str, env: Mapping[str, str]) -> socket.socket:
    """Launches a daemon, or waits for one that another client launches."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < START_SECONDS:
        with _turn(os.path.dirname(path)) as is_my_turn:
            # The lock's holder is about to listen, or still stopping its servers.
            if (is_my_turn or waited > _TURN_SECONDS) and not _is_locked(path):
                _launch(path, env)
            else:
                time.sleep(_PAUSE_SECONDS)
        if connection := _try_connect(path):
            return connection
    raise unavailable(
        f"A daemon holds {paths.lock_file(path)} but does not answer. End the pid in that file."
    )


@contextlib.contextmanager
def _turn(folder: str) -> Iterator[bool]:
    """Gives True to one of the clients that come at once. More launches would only slow it down."""
    with contextlib.ExitStack() as held:
        is_mine = True
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # The launcher says what is wrong with the folder.
            is_mine = not isinstance(error, BlockingIOError)
        yield is_mine


def _launch(path: str, env: Mapping[str, str]) -> None:
    """Runs `roostd --detach`, which returns once its socket listens."""
    launcher = subprocess.run(
        [*_daemon_command(env), "--detach"],
        env={name: env[name] for name in _INHERITED if name in env} | {"ROOST_SOCKET": path},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    if launcher.returncode not in (0, paths.EXIT_ALREADY_RUNNING):
        complaint = launcher.stderr.decode(errors="replace").strip()
        raise unavailable(f"The daemon did not start. {complaint}")


def _daemon_command(env: Mapping[str, str]) -> list[str]:
    """This installation's daemon, or the one on PATH if it has moved since this client started."""
    if os.path.exists(sys.executable) and os.path.exists(__file__):
        return [sys.executable, "-P", "-m", "roostd"]
    for folder in filter(os.path.isabs, os.get_exec_path(env)):
        if os.access(program := os.path.join(folder, "roostd"), os.X_OK):
            return [program]
    raise unavailable("Roost was moved or removed while this program ran. Start it again.")
