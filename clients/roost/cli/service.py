"""`roost service install` and `uninstall` put the daemon under systemd, and take it back."""

import contextlib
import os
import re
import sys
from argparse import Namespace
from importlib import resources
from pathlib import Path

from roost import unit
from roost.cli import daemon
from roost.cli.output import note
from roost.cli.shared import trust_if_asked
from roost.dial import unavailable
from roost_protocol import paths

_UNITS = (unit.SOCKET, unit.SERVICE)


def run(options: Namespace) -> int:
    try:
        folder = Path(unit.folder(os.environ))  # Nothing changes unless a user manager answers.
        trust_if_asked(options)
        if options.action == "install":
            _install(folder)
        else:
            _uninstall(folder)
    except unit.SystemctlError as error:
        raise unavailable(
            f"Cannot {options.action} the units: {str(error).strip()}\n"
            "Roost works without systemd: clients start the daemon themselves."
        ) from None
    return 0


def unit_command() -> str:
    """The unit's line that runs this installation's daemon, quoted as systemd.syntax(7) asks."""
    python = re.sub(
        r'[^ -~]|["\\]',
        lambda odd: f"\\x{ord(odd[0]):02x}",
        os.fsencode(sys.executable).decode("latin-1"),
    )
    python = python.replace("%", "%%").replace("$", "$$")
    # As an argument, because systemd refuses a program whose path has a quote or a backslash.
    return f"""ExecStart=/bin/sh -c 'exec "$$0" "$$@"' "{python}" -P -m roostd --delegated"""


def _install(folder: Path) -> None:
    socket_path = paths.default_socket_path()
    folder.mkdir(parents=True, exist_ok=True)
    is_new = not _is_installed(folder)
    try:
        for name in _UNITS:
            text = (resources.files("roost") / "units" / name).read_text()
            (folder / name).unlink(missing_ok=True)  # A masked unit is a link to /dev/null.
            (folder / name).write_text(re.sub(r"(?m)^ExecStart=.*", lambda _: unit_command(), text))
        unit.systemctl("daemon-reload")
        unit.systemctl("stop", *_UNITS)
        if daemon.stop(socket_path):
            note("Stopped the daemon that ran outside systemd.")
        with contextlib.suppress(unit.SystemctlError):  # It fails for units that are not loaded.
            unit.systemctl("reset-failed", *_UNITS)
        unit.systemctl("enable", "--now", unit.SOCKET)
    except BaseException:
        if is_new:
            with contextlib.suppress(unit.SystemctlError):
                unit.systemctl("disable", unit.SOCKET)
            with contextlib.suppress(unit.SystemctlError):
                _remove(folder)
        raise
    print(f"Installed the units in {folder}. The first client of {socket_path} starts the daemon.")
    if paths.socket_path() != socket_path:
        note("ROOST_SOCKET is set to another path. Unset it to use the service.")


def _uninstall(folder: Path) -> None:
    if not _is_installed(folder):
        print("The units are not installed.")
        return
    unit.systemctl("disable", "--now", *(name for name in _UNITS if (folder / name).exists()))
    _remove(folder)
    print("Removed the units. Clients now start the daemon themselves.")


def _is_installed(folder: Path) -> bool:
    return any((folder / name).exists() for name in _UNITS)


def _remove(folder: Path) -> None:
    for name in _UNITS:
        (folder / name).unlink(missing_ok=True)
    unit.systemctl("daemon-reload")
