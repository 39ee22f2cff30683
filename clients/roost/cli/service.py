"""`roost service install` and `uninstall`."""

import contextlib
import os
import re
import subprocess
import sys
from argparse import Namespace
from importlib import resources

from roost.cli import daemon
from roost.cli.output import note
from roost.cli.shared import trust_if_asked
from roost.dial import unavailable, unit_folder
from roost_protocol import paths

_UNITS = ("roost.socket", "roost.service")


def run(options: Namespace) -> int:
    _systemctl("show", "--property=Version")  # Nothing changes unless a user manager answers.
    trust_if_asked(options)
    folder = unit_folder(os.environ)
    if options.action == "install":
        _install(folder)
    else:
        _uninstall(folder)
    return 0


def unit_command() -> str:
    """This installation's daemon, quoted as systemd.syntax(7) asks."""
    python = re.sub(r'([\\"])', r"\\\1", sys.executable).replace("%", "%%")
    return f'ExecStart="{python}" -P -m roostd'


def _install(folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    for name in _UNITS:
        text = (resources.files("roost") / "units" / name).read_text()
        with open(os.path.join(folder, name), "w") as file:
            file.write(re.sub(r"(?m)^ExecStart=.*", lambda _: unit_command(), text))
    _systemctl("daemon-reload")
    _systemctl("stop", *_UNITS)
    socket_path = paths.default_socket_path()
    if daemon.stop(socket_path):
        note("Stopped the daemon that ran outside systemd.")
    _systemctl("enable", "--now", "roost.socket")
    print(f"Installed the units in {folder}. The first client of {socket_path} starts the daemon.")
    if paths.socket_path() != socket_path:
        note("ROOST_SOCKET is set to another path. Unset it to use the service.")


def _uninstall(folder: str) -> None:
    if not any(os.path.exists(os.path.join(folder, name)) for name in _UNITS):
        print("The units are not installed.")
        return
    _systemctl("disable", "--now", *_UNITS)
    for name in _UNITS:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, name))
    _systemctl("daemon-reload")
    print("Removed the units. Clients now start the daemon themselves.")


def _systemctl(*words: str) -> None:
    try:
        done = subprocess.run(["systemctl", "--user", *words], capture_output=True, text=True)
        complaint = done.stderr.strip() if done.returncode else None
    except FileNotFoundError:
        complaint = "there is no systemctl"
    if complaint is not None:
        raise unavailable(
            f"`systemctl --user {words[0]}` failed: {complaint}\n"
            "Roost works without systemd: clients start the daemon themselves."
        )
