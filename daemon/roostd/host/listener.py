"""The listening socket: private to its user, or handed over by systemd."""

import contextlib
import os
import socket
import stat

from roost_protocol import paths

_FIRST_ACTIVATED_DESCRIPTOR = 3


def activated_socket() -> socket.socket | None:
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or os.environ.get("LISTEN_FDS") != "1":
        return None
    os.set_inheritable(_FIRST_ACTIVATED_DESCRIPTOR, False)
    return socket.socket(fileno=_FIRST_ACTIVATED_DESCRIPTOR)


def prepare_folder(path: str) -> None:
    if len(os.fsencode(path)) > paths.SOCKET_PATH_BYTES:
        raise OSError(f"the path is longer than {paths.SOCKET_PATH_BYTES} bytes")
    folder = os.path.dirname(path)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    # A folder that the user chose is theirs to arrange. Roost's own may be in /tmp, where
    # anyone could have made it first.
    if path == paths.default_socket_path():
        status = os.lstat(folder)
        if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
            raise PermissionError(f"{folder} is not a folder that you own")
        os.chmod(folder, 0o700)


def listen(path: str) -> socket.socket:
    """Only the lock's holder may call this: it replaces the socket that a dead daemon left.

    Raises BlockingIOError if something listens there without the lock, as systemd does.
    """
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise FileExistsError("a file that is not a socket is in the way")
        with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(ConnectionRefusedError):
            probe.setblocking(False)
            probe.connect(path)
            raise BlockingIOError
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    os.fchmod(listener.fileno(), 0o600)  # Linux gives the file this mode from its first moment.
    listener.bind(path)
    listener.listen(socket.SOMAXCONN)
    return listener
