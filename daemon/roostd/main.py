"""`roostd`: takes the lock and listens, and only then loads the rest, while clients queue."""

import argparse
import functools
import gc
import os
import socket
import sys

from roost_protocol import __version__, paths
from roostd.host import heritage, listener
from roostd.host.lock import Lock
lazy from roostd.service import Role, serve


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="roostd",
        description="The Roost daemon. Clients start it when they need it.",
        # To ask the terminal for its width would import shutil.
        formatter_class=functools.partial(argparse.HelpFormatter, width=80),
    )
    parser.add_argument("--version", action="version", version=f"roostd {__version__}")
    parser.add_argument(
        "--detach", action="store_true", help="go on in the background, and log to a file"
    )
    parser.add_argument(
        "--delegated",
        action="store_true",
        help="give each server a cgroup inside this one, for a systemd unit with Delegate=",
    )
    options = parser.parse_args()
    if not sys.platform.startswith("linux"):
        sys.exit("roostd: the daemon runs on Linux only.")

    heritage.shed()
    activated = listener.activated_socket()
    path = activated.getsockname() if activated else paths.socket_path()
    log_file = paths.log_file() if options.detach else None
    try:
        lock, listening = _take_socket(path, activated)
    except BlockingIOError:
        print(f"roostd: a daemon already serves {path}. See `roost daemon stop`.", file=sys.stderr)
        sys.exit(paths.EXIT_ALREADY_RUNNING)
    except OSError as error:
        sys.exit(f"roostd: cannot listen on {path}: {error}. Set ROOST_SOCKET to another path.")
    if log_file:
        _detach(log_file)
    lock.record(lock.inherited_tag)
    os.chdir("/")

    gc.disable()  # The rest is imported next, and makes no garbage. `serve` turns it on again.
    serve(listening, lock, Role(activated is None, options.delegated, log_file))


def _take_socket(path: str, activated: socket.socket | None) -> tuple[Lock, socket.socket]:
    listener.prepare_folder(path)
    if activated:
        # A daemon that has lost its socket to systemd's lets go once its servers have stopped.
        return Lock(path, wait=True), activated
    lock = Lock(path)
    try:
        return lock, listener.listen(path)
    except BlockingIOError:
        lock.withdraw()
        raise


def _detach(log_file: str) -> None:
    try:
        os.makedirs(os.path.dirname(log_file), mode=0o700, exist_ok=True)
        log = os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        sys.exit(f"roostd: cannot write its log: {error}. Set XDG_STATE_HOME to another folder.")
    if os.fork():
        os._exit(0)
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for source, target in ((nothing, 0), (nothing, 1), (log, 2)):
        os.dup2(source, target)
    os.close(nothing)
    os.close(log)
